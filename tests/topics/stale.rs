//! What a step uses beyond its spec: a change of it is an edit, and nothing else is.

use crate::sources::shell;
use crate::support::{Study, in_private_mounts, wait_until};

const METRIC: &str = "\n[metrics]\nt = { regex = 't=(\\d+)', unit = 's' }\n[analyze]\nmetric = 't'\n";

/// `DIR` stands for the study's folder.
pub fn study(spec: &str) -> Study {
    let study = Study::in_folder("a study", "");
    study.write("study.toml", &(spec.replace("DIR", study.dir.to_str().unwrap()) + METRIC));
    study
}

/// Runs the study, and returns how many steps noted that they ran.
#[track_caller]
pub fn run(study: &Study, flags: &str) -> usize {
    study.ok(&format!("run study.toml {flags}"));
    study.take_ledger().len()
}

pub fn write_solver(study: &Study, seconds: u32) {
    study.write("solver.sh", &format!("#!/bin/bash\necho run >>\"$LEDGER\"; echo t={seconds}\n"));
}

pub fn with_solver(more: &str) -> Study {
    let study = study(&format!("[run]\ncommand = 'bash \"DIR/solver.sh\"'\nrepeat = 2\n{more}"));
    write_solver(&study, 100);
    study
}

pub fn build_library(study: &Study, seconds: u32) {
    let source = format!("int seconds(void) {{ return {seconds}; }}");
    shell(study, &format!("mkdir -p lib; echo '{source}' | cc -shared -fPIC -x c - -o lib/libsolver.so"));
}

const MAIN: &str = r#"#include <stdio.h>
#include <stdlib.h>
int seconds(void);
int main(void) { printf("t=%d\n", seconds()); return system("echo run >>\"$LEDGER\""); }
"#;

/// The program `lib/app` has its work in a library beside it.
pub fn with_library(spec: &str) -> Study {
    let study = study(spec);
    study.write("src/main.c", MAIN);
    build_library(&study, 100);
    shell(&study, "cc src/main.c -o lib/app -Llib -lsolver -Wl,-rpath,'$ORIGIN'");
    study
}

/// Changes the study from 100 s to 25 s and back. It has `steps` that note their running.
#[track_caller]
pub fn is_an_edit(
    study: &mut Study,
    flags: &str,
    steps: usize,
    named: &str,
    change: impl Fn(&mut Study, u32),
) {
    change(study, 100);
    assert_eq!(run(study, flags), steps, "{named}");
    change(study, 100);
    assert_eq!(run(study, flags), 0, "{named}: the same contents with a new time");
    change(study, 25);
    study.ok(&format!("plan study.toml {flags}")).says(named);
    assert_eq!(run(study, flags), steps, "{named}");
    assert_eq!(study.values("t"), [25.0; 2], "{named}");
    for seconds in [100, 25] {
        change(study, seconds);
        study.ok(&format!("plan study.toml {flags}")).says("Nothing to run");
        assert_eq!(run(study, flags), 0, "{named}: undone");
        assert_eq!(study.values("t"), [f64::from(seconds); 2], "{named}");
    }
}

#[test]
fn a_script_or_file_counts_however_the_command_names_it() {
    let commands = [
        r#"command = 'bash "DIR/solver.sh"'"#,
        r#"command = '"DIR/solver.sh" 1'"#,
        r#"command = 'cd "DIR" && ./solver.sh'"#,
        r#"command = 'timeout 60 env A=1 bash -e ~/solver.sh'"#,
        r#"command = '''bash -c '. "$HOME/solver.sh"' '''"#,
        r#"command = 'bash <"DIR/solver.sh"'"#,
        r#"command = '"DIR/wrapper"'"#,
        "command = 'bash \"$WHERE/solver.sh\"'\nenv.WHERE = 'DIR'",
        "command = 'solver.sh'\nbefore = 'export PATH=\"DIR:$PATH\"'",
    ];
    for command in commands {
        let mut study = study(&format!("[run]\nrepeat = 2\n{command}"));
        study.env.insert("HOME".to_owned(), study.dir.display().to_string());
        study.write("wrapper", "#!/bin/sh\nexec \"$(dirname \"$0\")/solver.sh\"\n");
        is_an_edit(&mut study, "", 2, "solver.sh changed", |study, seconds| write_solver(study, seconds));
    }
}

#[test]
fn the_program_is_the_one_that_the_path_leads_to() {
    let mut study = study("[run]\ncommand = 'solver'\nrepeat = 2");
    is_an_edit(&mut study, "", 2, "program solver changed", |study, seconds| {
        let folder = study.dir.join(format!("bin-{}", rand::random::<u32>()));
        write_solver(study, seconds);
        std::fs::create_dir(&folder).unwrap();
        std::fs::rename(study.dir.join("solver.sh"), folder.join("solver")).unwrap();
        study.env.insert("PATH".to_owned(), format!("{}:/usr/bin:/bin", folder.display()));
    });
}

#[test]
fn a_library_counts_for_a_prebuilt_a_named_and_a_built_program() {
    let build = r#"[build]
        source = "src"
        command = 'cc main.c -o app -L"DIR/lib" -lsolver -Wl,-rpath,"DIR/lib"'
        binary = "app""#;
    for spec in [
        "[run]\nbinary = 'lib/app'\ncommand = '{{binary}}'".to_owned(),
        "[run]\ncommand = '\"DIR/lib/app\"'".to_owned(),
        format!("{build}\n[run]\ncommand = '{{{{binary}}}}'"),
    ] {
        let mut study = with_library(&format!("{spec}\nrepeat = 2"));
        is_an_edit(&mut study, "", 2, "library libsolver.so changed", |study, it| build_library(study, it));
    }
    // Nothing looks at a program that a detached campaign has built, until the next command.
    let study = with_library(&format!("{build}\n[run]\ncommand = '{{{{binary}}}}'"));
    study.ok("run study.toml --detach");
    wait_until("the run has ended", || study.states() == "succeeded=1");
    build_library(&study, 25);
    study.ok("run study.toml").says("library libsolver.so changed");
    assert_eq!(study.values("t"), [25.0]);
}

#[test]
fn what_a_python_script_imports_counts_and_its_other_neighbours_do_not() {
    for command in ["python3 \"DIR/main.py\"", "cd \"DIR\"; python3 -m main"] {
        let mut study =
            study(&format!("[run]\ncommand = '{command}'\nrepeat = 2\nenv.PATH = '/usr/bin:/bin'"));
        study.write(
            "main.py",
            "import os, solver.api as api\nopen(os.environ['LEDGER'], 'a').write('run\\n')\n",
        );
        study.write("solver/api.py", "from constants import SECONDS\nprint(f't={SECONDS}')\n");
        study.env.insert("PYTHONDONTWRITEBYTECODE".to_owned(), "1".to_owned());
        is_an_edit(&mut study, "", 2, "Python module constants.py changed", |study, seconds| {
            study.write("constants.py", &format!("SECONDS = {seconds}\n"));
            study.write("plot.py", &format!("# {}\n", rand::random::<u32>()));
        });
    }
}

#[test]
fn another_compiler_builds_again_and_does_not_hold_up_a_resume_that_needs_none() {
    let install = |study: &mut Study, seconds: u32| {
        let program = format!("echo run >>\"$LEDGER\"; echo t={seconds}");
        let compile = format!("echo build >>\"$LEDGER\"; echo '{program}' >app; chmod +x app");
        let others = "[[ $1 == app.c ]] || exec /usr/bin/gcc \"$@\"";
        study.stand_in(
            "gcc",
            &format!("[[ $1 != --version ]] || exec echo gcc {seconds}.1.0\n{others}\n{compile}"),
        );
    };
    for command in ["gcc app.c", "make -s --eval \"all:;gcc app.c\""] {
        let mut study = study(&format!(
            "[build]\ncommand = '{command}'\nbinary = 'app'\n[run]\ncommand = 'bash {{{{binary}}}}'\nrepeat = 2"
        ));
        is_an_edit(&mut study, "", 3, "compiler gcc changed: gcc 100.1.0 → gcc 25.1.0", install);
        study.edit("repeat = 2", "repeat = 4");
        assert_eq!(run(&study, "--only 'repeat == 3'"), 1);
        install(&mut study, 7);
        study.ok("resume study.toml").says("out of date: compiler gcc changed");
        assert_eq!(study.values("t"), [25.0; 4]);
    }
}

#[test]
fn an_inherited_tuning_variable_counts_unless_the_study_sets_it() {
    let command = r#"command = 'echo run >>"$LEDGER"; if [[ ${OMP_PROC_BIND-} ]]; then echo t=25; else echo t=100; fi'"#;
    let mut study = study(&format!("[run]\n{command}\nrepeat = 2\nenv.OMP_PLACES = 'cores'"));
    is_an_edit(
        &mut study,
        "",
        2,
        "variable OMP_PROC_BIND changed: (not set) → spread",
        |study, seconds| {
            study.env.remove("OMP_PROC_BIND");
            study.env.extend((seconds == 25).then(|| ("OMP_PROC_BIND".to_owned(), "spread".to_owned())));
        },
    );
    let of_a_login = ["OMP_PLACES", "OMP_NUM_THREADS", "SSH_TTY", "I_MPI_HYDRA_BOOTSTRAP"];
    study.env.extend(of_a_login.map(|name| (name.to_owned(), "1".to_owned())));
    study.env.insert("UCX_AUTH_TOKEN".to_owned(), "n3w-with-each-l0gin".to_owned());
    study.stand_in("unrelated", "true");
    assert_eq!(run(&study, ""), 0);
    assert!(!study.read("campaigns/study/local/campaign.json").contains("UCX_AUTH_TOKEN"));
}

#[test]
#[ignore = "needs Lmod; run tests/run"]
fn a_modules_real_version_counts() {
    let run = "[run]\ncommand = 'echo run >>\"$LEDGER\"; echo t=$SECS'\nmodules = ['solver']\nrepeat = 2";
    let mut study =
        study(&format!("sites.local.env.MODULEPATH = 'DIR/m'\n{run}")).with_env("LMOD_IGNORE_CACHE", "1");
    study.write("m/solver/1.lua", "setenv('SECS', '100')");
    is_an_edit(&mut study, "", 2, "module solver changed: solver/1 → solver/2", |study, seconds| {
        match seconds {
            25 => study.write("m/solver/2.lua", "setenv('SECS', '25')"),
            _ => drop(shell(study, "rm -f m/solver/2.lua")),
        }
    });
}

#[test]
fn runs_side_by_side_are_measured_again_and_a_resume_goes_on_as_it_began() {
    let study = with_solver("matrix.n = [1, 2]");
    assert_eq!(run(&study, "--jobs 2 --only 'n == 1'"), 2);
    study.ok("resume study.toml");
    assert_eq!(study.take_ledger().len(), 2);
    study.ok("plan study.toml --jobs 2").says("Nothing to run");
    study.ok("plan study.toml").says("4 runs to do, --jobs changed: 2 → 1");
    assert_eq!(run(&study, ""), 4);
    assert_eq!(run(&study, "--jobs 2"), 0);
    assert_eq!(run(&study, ""), 0);
}

#[test]
#[ignore = "needs mount namespaces and two CPUs; run tests/run"]
fn other_cpus_count_and_another_host_or_an_update_of_the_system_does_not() {
    let mut study = with_library("[run]\ncommand = 'nice \"DIR/lib/app\"'");
    assert_eq!(run(&study, ""), 1);
    let updated = r#"for file in /usr/bin/nice $(ldd lib/app | grep -o '/[^ ]*/libc\.so[^ ]*'); do
        cp "$file" .; echo mended >>"${file##*/}"; mount --bind "${file##*/}" "$file"; done"#;
    study.wrapper = in_private_mounts(updated);
    study.env.insert("HOSTNAME".to_owned(), "another".to_owned());
    assert_eq!(run(&study, ""), 0);
    study.write("cpuinfo", "model name\t: Other CPU\n");
    study.wrapper = in_private_mounts("mount --bind cpuinfo /proc/cpuinfo");
    study.ok("plan study.toml").says("the kind of CPU changed: ").says("→ Other CPU");
    let first = shell(&study, "grep -oP 'Cpus_allowed_list:\\s*\\K\\d+' /proc/self/status");
    study.wrapper = ["taskset", "-c", first.trim()].map(str::to_owned).to_vec();
    study.ok("run study.toml").says("the number of CPUs changed");
    assert_eq!(study.take_ledger().len(), 1);
}

#[test]
fn files_that_the_steps_write_change_nothing() {
    let specs = [
        "[run]\ncommand = 'date +%N >>\"DIR/out\"; cat \"DIR/out\"'",
        "[run]\ncommand = '\"DIR/append\" --log=\"DIR/out\"'",
        "[run]\ncommand = '\"DIR/append\" --log=\"DIR/out-{{n}}\"'",
        "[run]\ncommand = '[[ -e \"DIR/cache\" ]] || \"DIR/append\" --log=\"DIR/cache\"'",
        "[run]\ncommand = '\"DIR/app\"'\nbefore = 'sed \"1a #$RANDOM\" \"DIR/true\" >x; install x \"DIR/app\"'",
        "[run]\ncommand = '\"DIR/install\" && \"DIR/app\"'",
        "[build]\ncommand = '\"DIR/install\"'\n[run]\ncommand = '\"DIR/app\"'",
    ];
    for (spec, is_there) in specs.iter().flat_map(|spec| [(spec, false), (spec, true)]) {
        let study = study(&format!("{spec}\nafter = 'echo run >>\"$LEDGER\"; echo t=1'\nmatrix.n = [1, 2]"));
        study.write("append", "#!/bin/bash\ndate +%N >>\"${1#--log=}\"\n");
        study.write("true", "#!/bin/sh\n");
        study.write("install", "#!/bin/bash\ncd \"${0%/*}\"; sed \"1a #$RANDOM\" true >app; chmod +x app\n");
        if is_there {
            shell(&study, "touch out out-1; cp true app; touch -d yesterday out* app");
        }
        for (repeat, runs) in [(1, 2), (1, 0), (2, 2), (2, 0)] {
            let said = study.ok(&format!("run study.toml --set run.repeat={repeat}")).stderr;
            assert_eq!(study.take_ledger().len(), runs, "{spec}, {is_there}: {said}");
            assert!(!said.contains("changed"), "{spec}: {said}");
            assert!(!study.ok("results study.toml").stderr.contains("changed"), "{spec}");
        }
    }
}

#[test]
fn keep_keeps_the_finished_runs_and_says_that_they_are_mixed() {
    let study = with_solver("matrix.threads = [1]");
    assert_eq!(run(&study, ""), 2);
    write_solver(&study, 50);
    study.edit("[1]", "[1, 2, 4]");
    study.ok("plan study.toml --keep").says("4 runs to do, new");
    study.ok("run study.toml --keep --only 'threads < 4'").says("mixed").says("solver.sh changed");
    study.ok("resume study.toml").says("mixed");
    study.ok("results study.toml").says("mixed");
    assert_eq!(study.take_ledger().len(), 4);
    assert!(!study.ok("run study.toml").stderr.contains("mixed"));
    assert_eq!(study.take_ledger().len(), 2, "only the old ones are measured again");
    assert_eq!(study.values("t"), [50.0; 6]);
}

#[test]
fn resume_neither_repeats_nor_goes_on_with_another_program() {
    let study = with_solver("matrix.threads = [1, 2]");
    assert_eq!(run(&study, "--only 'threads == 1'"), 2);
    write_solver(&study, 50);
    study.scalerun("resume study.toml").exits(2).says("solver.sh changed").says("--keep");
    write_solver(&study, 100);
    study.ok("resume study.toml");
    assert_eq!(study.take_ledger().len(), 2);
    write_solver(&study, 50);
    study.ok("resume study.toml").says("out of date");
    study.scalerun("resume study.toml --add threads=4").exits(2).says("solver.sh changed");
    assert!(study.ledger().is_empty());
    assert_eq!(study.values("t"), [100.0; 4]);
}

#[test]
fn an_edit_after_an_undone_one_is_explained_by_itself() {
    let study = with_solver("");
    for seconds in [100, 25, 100] {
        write_solver(&study, seconds);
        run(&study, "");
    }
    let said = study.with_env("UCX_TLS", "tcp").ok("plan study.toml").says("variable UCX_TLS changed").stdout;
    assert!(!said.contains("solver.sh"), "{said}");
}

#[test]
fn a_script_that_is_mended_before_any_run_succeeded_is_resumed() {
    let study = with_solver("");
    study.write("solver.sh", "exit 1");
    study.scalerun("run study.toml").exits(1);
    write_solver(&study, 100);
    study.ok("resume study.toml");
    assert_eq!(run(&study, ""), 2);
}

#[test]
fn what_redo_replaced_stays_replaced_and_a_lost_database_forgets_nothing() {
    let study = with_solver("");
    assert_eq!(run(&study, ""), 2);
    assert_eq!(run(&study, "--redo true"), 2);
    let dirs = || Vec::from_iter(study.view("runs").iter().map(|row| row["dir"].clone()));
    let redone = dirs();
    write_solver(&study, 25);
    assert_eq!(run(&study, ""), 2);
    std::fs::remove_file(study.dir.join("campaigns/study/local/campaign.db")).unwrap();
    assert_eq!(run(&study, ""), 0);
    write_solver(&study, 100);
    assert_eq!(run(&study, ""), 0);
    assert_eq!(dirs(), redone);
}

#[test]
fn results_say_when_a_source_an_input_or_a_script_has_changed() {
    let study = with_solver("inputs = ['mesh']\n[build]\nsource = 'src'\ncommand = 'true'");
    study.write("src/app.c", "1");
    study.write("mesh", "1");
    run(&study, "");
    for path in ["src/app.c", "mesh", "solver.sh"] {
        let text = study.read(path);
        study.write(path, &format!("{text} "));
        study.ok("results study.toml").says(path.trim_start_matches("src/")).says("out of date");
        study.write(path, &text);
        assert!(!study.ok("results study.toml").stderr.contains("out of date"), "{path}");
    }
}

#[test]
#[ignore = "needs `script`; run tests/run"]
fn a_terminal_is_asked_first() {
    let study = with_solver("");
    run(&study, "");
    write_solver(&study, 25);
    let answer = |word: &str| {
        let command = format!("{} run study.toml", crate::support::binary());
        shell(&study, &format!("echo {word} | script -qc '{command}' /dev/null"))
    };
    assert!(answer("n").contains("2 finished runs run again"));
    assert_eq!(study.values("t"), [100.0; 2]);
    answer("y");
    assert_eq!(study.values("t"), [25.0; 2]);
}

#[test]
fn a_search_starts_afresh_for_another_program_and_comes_back_with_the_old_one() {
    let study = study(
        "[run]\ncommand = 'bash \"DIR/solver.sh\" {{x}}'\nmatrix.x = { from = 1, to = 12 }\n[search]\nbudget.runs = 24",
    );
    let best_at = |best: u32| {
        study
            .write("solver.sh", &format!("echo run >>\"$LEDGER\"; echo t=$((100 + 9 * ($1 - {best}) ** 2))"));
        study.ok("run study.toml").says(&format!("x = {best}\n"));
        study.take_ledger().len()
    };
    assert!(best_at(3) > 0 && best_at(10) > 0);
    assert_eq!(best_at(3), 0);
}
