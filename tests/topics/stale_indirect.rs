//! What a step reaches through a wrapper or Python's search path, and what is said of results that are out of date.

use crate::sources::shell;
use crate::stale::{build_library, is_an_edit, run, study, with_library, with_solver, write_solver};
use crate::support::wait_until;

#[test]
fn a_library_counts_that_only_a_wrapper_leads_to() {
    for wrapper in [
        "export LD_LIBRARY_PATH=\"DIR/lib:$LD_LIBRARY_PATH\"\nexec \"DIR/app\"",
        "top=\"$(cd \"$(dirname \"${BASH_SOURCE[0]}\")\" && pwd)\"\nLD_LIBRARY_PATH=$top/lib \"$top/app\"",
        "cd \"$(dirname \"$0\")\"; . ./env.sh; ./app",
    ] {
        let mut study = with_library("[run]\nbinary = 'run.sh'\ncommand = '{{binary}}'\nrepeat = 2");
        shell(&study, "cc src/main.c -o app -Llib -lsolver");
        study.write("env.sh", "export LD_LIBRARY_PATH=lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\n");
        study.write(
            "run.sh",
            &format!("#!/bin/bash\n{}\n", wrapper.replace("DIR", study.dir.to_str().unwrap())),
        );
        is_an_edit(&mut study, "", 2, "library libsolver.so changed", |study, it| build_library(study, it));
    }
}

#[test]
fn a_python_module_counts_behind_a_wrapper_an_added_folder_or_inline_code() {
    for (command, module) in [
        (r#""DIR/run.sh""#, "model.py"),
        (r#"cd "DIR"; python3 -c "import os, main""#, "model.py"),
        (r#"python3 "DIR/far.py""#, "src/py/model.py"),
    ] {
        let mut study =
            study(&format!("[run]\ncommand = '{command}'\nrepeat = 2\nenv.PATH = '/usr/bin:/bin'"));
        let main =
            "import os, model\nprint(f't={model.T}')\nopen(os.environ['LEDGER'], 'a').write('run\\n')\n";
        let add = "import os, sys\nsys.path.insert(0, os.path.join(os.path.dirname(__file__), 'src', 'py'))";
        study.write("main.py", main);
        study.write("far.py", &format!("{add}\n{main}"));
        study.write("run.sh", "#!/bin/sh\ncd \"$(dirname \"$0\")\"\npython3 main.py\n");
        study.env.insert("PYTHONDONTWRITEBYTECODE".to_owned(), "1".to_owned());
        is_an_edit(&mut study, "", 2, &format!("Python module {module} changed"), |study, seconds| {
            study.write(module, &format!("T = {seconds}\n"));
            study.write("old/model.py", &format!("# {}\n", rand::random::<u32>()));
        });
    }
}

#[test]
fn resume_says_when_the_binary_or_the_source_has_changed() {
    let study = study("[run]\nbinary = 'solver.sh'\ncommand = '{{binary}}'");
    write_solver(&study, 100);
    let built = with_solver("[build]\nsource = 'src'\ncommand = 'true'");
    built.write("src/app.c", "1");
    for (study, path, name) in [(study, "solver.sh", "solver.sh"), (built, "src/app.c", "app.c")] {
        run(&study, "");
        assert!(!study.ok("resume study.toml").stderr.contains("out of date"));
        study.write(path, &(study.read(path) + "\n"));
        study.ok("resume study.toml").says(&format!("out of date: {name}"));
        assert!(study.ledger().is_empty());
    }
}

#[test]
fn keep_gives_the_old_answer_until_something_new_has_run() {
    let study = with_solver("matrix.threads = [1, 2]");
    run(&study, "");
    write_solver(&study, 50);
    let kept = study.ok("run study.toml --keep").says("out of date").says("Use 1 thread");
    assert!(!(kept.stdout + &kept.stderr).contains("mixed"));
    study.edit("[1, 2]", "[1, 2, 3]");
    study.ok("run study.toml --keep").says("old and new runs are mixed").says("Nothing is concluded");
}

#[test]
fn a_run_that_was_alone_is_like_the_others_whatever_jobs_allowed() {
    let study = study("[run]\ncommand = 'echo run >>\"$LEDGER\"; echo t=1'\nmatrix.threads = [1, 2]");
    run(&study, "");
    study.edit("[1, 2]", "[1, 2, 3]");
    assert_eq!(run(&study, "--jobs 2 --keep"), 1);
    let plain = study.ok("run study.toml");
    assert!(!(plain.stdout + &plain.stderr).contains("mixed"));
    assert!(study.ledger().is_empty());
    study.edit("[1, 2, 3]", "[1, 2, 3, 4, 5]");
    study.ok("run study.toml --jobs 2 --keep").says("mixed_provenance");
}

#[test]
fn a_program_named_by_its_path_draws_no_advice() {
    let study = crate::support::Study::in_folder("plain", "");
    study.write("study.toml", &format!("[run]\ncommand = '{}/solver.sh'", study.dir.display()));
    write_solver(&study, 100);
    assert!(!study.ok("plan study.toml").stderr.contains("`binary`"));
    study.write("study.toml", "[run]\ncommand = './solver.sh'");
    study.scalerun("run study.toml").exits(2).says(r#"add binary = "./solver.sh" to [run]"#);
    assert!(!study.dir.join("campaigns").exists());
}

const WAITS: &str = r#"echo run >>"$LEDGER"; until [[ -e $LEDGER.go ]]; do sleep 0.05; done; sleep 0.1"#;

#[test]
fn a_file_that_changes_during_its_last_run_is_named_as_taken_for_an_output() {
    let study = study(&format!("[run]\ncommand = 'cat \"DIR/deck\"; {WAITS}'"));
    study.write("deck", "t=100\n");
    let running = study.start("run study.toml");
    wait_until("the run has started", || !study.ledger().is_empty());
    study.write("deck", "t=25\n");
    study.write("../ledger.go", "");
    running
        .finish()
        .exits(0)
        .says("taken for an output")
        .says("/deck; if it is an input, name it in `inputs`");
    assert!(!study.ok("run study.toml").stderr.contains("taken for an output"));
}

#[test]
fn an_edit_during_a_run_uses_no_retry() {
    let study = study(&format!("[run]\ncommand = 'bash \"DIR/solver.sh\"; {WAITS}'"));
    write_solver(&study, 100);
    let running = study.start("run study.toml");
    wait_until("the script has ended", || study.ledger().len() == 2);
    write_solver(&study, 25);
    study.write("../ledger.go", "");
    running.finish().exits(1).says("solver.sh changed while it was in use");
    assert_eq!(study.view("runs")[0]["attempts"], 1);
    study.ok("resume study.toml");
    assert_eq!(study.values("t"), [25.0]);
}

#[test]
fn the_systems_compiler_is_named() {
    let mut study = with_solver("[build]\ncommand = 'gcc --version'");
    run(&study, "");
    study.stand_in("gcc", "[[ $1 != --version ]] || exec echo other 1.2.3\nexec /usr/bin/gcc \"$@\"");
    study.ok("plan study.toml").says("compiler gcc changed: the system's GCC ");
}
