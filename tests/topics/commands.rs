//! The commands around a run, and the studies that ship with scalerun.

use serde_json::json;

use crate::support::Study;

#[test]
fn the_quickstart_builds_runs_and_prints_the_answer() {
    let study = Study::experiment("quickstart");
    study.ok("run study.toml").says("95% interval").says("speedup").says("efficiency");
    assert_eq!(study.states(), "succeeded=30");
    let run = &study.view("runs")[5];
    assert_eq!(
        (&run["env"]["OMP_NUM_THREADS"], &run["env"]["OMP_WAIT_POLICY"]),
        (&json!("2"), &json!("passive"))
    );
    let binary = run["command"].as_str().unwrap().strip_suffix(" 768 500").unwrap();
    let digest = String::from_utf8(study.program("sha256sum").arg(binary).output().unwrap().stdout).unwrap();
    assert_eq!(run["binary_digest"], digest[..64]);
    assert!(
        ["host", "cpu_model", "started", "ended"]
            .iter()
            .all(|field| run[field].as_str().is_some_and(|text| !text.is_empty()))
    );
}

#[test]
fn init_writes_a_study_that_runs_and_overwrites_nothing() {
    let study = Study::new("");
    study.ok("init demo");
    study.ok("run demo/study.toml").says("10 succeeded");
    study.scalerun("init demo").exits(2).says("exists");
}

const TWO_BUILDS: &str = r#"
build = { command = 'echo "echo {{o}} \$1" >p; chmod +x p', binary = "p", timeout = "30m", matrix.o = ["a", "b"] }
run = { command = "{{binary}} {{threads}}", repeat = 3, timeout = "1h", matrix = { threads = [1, 2], idle = [1, 2] } }
"#;

#[test]
fn plan_counts_warns_and_draws_without_writing() {
    let study = Study::new(TWO_BUILDS).with_env("KMP_BLOCKTIME", "0").with_env("SECRET_TOKEN", "hush");
    let mut plan = study.ok("plan study.toml --json").json();
    let warnings = plan["warnings"].take().to_string();
    assert_eq!(
        plan,
        json!({ "points": 8, "builds": 2, "runs": 24, "pending_builds": 2, "pending_runs": 24, "jobs": 2, "core_hours_max": 37.0, "warnings": null })
    );
    assert!(warnings.contains("axis `idle`") && warnings.contains("KMP_BLOCKTIME"), "{warnings}");
    assert_eq!(study.ok("plan study.toml --dot").stdout.matches("->").count(), 8 + 8);
    study.ok("plan study.toml --scripts").says("export OMP_NUM_THREADS=2");
    assert!(!study.dir.join("campaigns").exists());

    study.ok("run study.toml");
    assert_eq!(study.view("runs")[0]["env"]["KMP_BLOCKTIME"], "0");
    assert_eq!(
        study.program("grep").args(["-r", "hush", "campaigns"]).status().unwrap().code(),
        Some(1),
        "only tuning variables are recorded"
    );
}

#[test]
fn plan_warns_of_settings_that_do_not_do_what_they_seem_to() {
    let spec = "run = { command = './a.sh', matrix = { ranks = 2, launcher = 'none', v.a.thread = 2 } }\nplugins.perf-stat = {}";
    Study::new(spec)
        .ok("plan study.toml")
        .says("without ./a.sh")
        .says("counts as 2 ranks")
        .says("field `thread`")
        .says("[plugins.perf-stat] has no effect");
    Study::new("run = { command = 'true', env.PATH = '/opt/bin:$PATH' }")
        .ok("plan study.toml")
        .says("to extend PATH");
}

#[test]
fn plan_warns_of_options_that_would_reach_a_program_as_one_argument() {
    for (command, is_glued) in [
        ("cc {{flags}} a.c", true),
        ("cc {{{flags}}} a.c", false),
        ("make F={{flags}}", false),
        ("x \"{{flags}}\"", false),
    ] {
        let study = Study::new(&format!(
            "build = {{ command = '{command}', matrix.flags = '-O1 -g' }}\nrun.command = 'true'"
        ));
        assert_eq!(study.ok("plan study.toml").stderr.contains("write {{{flags}}}"), is_glued, "{command}");
    }
}

#[test]
fn two_specs_with_one_name_are_not_taken_for_two_campaigns() {
    let study = Study::new("name = 'same'\nrun.command = 'true'");
    study.write("other.toml", "name = 'same'\nrun.command = ':'");
    study.ok("run study.toml");
    study.ok("run other.toml").says("last run from study.toml");
    study.ok("results study.toml").says("last run from other.toml");
    study.scalerun("compare study.toml other.toml").exits(2).says("both specs");
}

#[test]
fn logs_show_output_and_a_script_that_repeats_one_run() {
    let study = Study::new(TWO_BUILDS);
    study.ok("run study.toml");
    let only = "--only \"o == 'b' and threads == 2 and idle == 1 and repeat == 2\"";
    let logs = study.ok(&format!("logs study.toml {only}")).says("==> build o=b").says("\nb 2\n").stdout;
    assert_eq!(logs.matches("==> ").count(), 2);
    study.write("again.sh", &study.ok(&format!("logs study.toml --script {only}")).stdout);
    assert_eq!(study.program("./again.sh").output().unwrap().stdout, b"b 2\n");
}

#[test]
fn analyze_steps_get_the_values_and_run_again_only_when_something_changed() {
    let study = Study::new(
        "run = { command = 'true', repeat = 2 }\nanalyze.steps.count = 'bash {{spec_dir}}/count.sh {{results}}'",
    );
    study.write("count.sh", "grep -c ,wall_time, \"$1\" >>\"$LEDGER\"");
    study.ok("run study.toml");
    study.ok("run study.toml");
    study.edit("repeat = 2", "repeat = 3");
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["2", "3"]);
    study.write("count.sh", "echo no plot >&2; exit 4");
    study.scalerun("run study.toml").exits(1).says("analyze step count failed").says("no plot");
}

#[test]
fn results_are_filtered_and_exported_with_text_kept_as_text() {
    let study = Study::new("run = { command = 'true', matrix.flag = ['-O3', '=1+1'] }");
    study.ok("run study.toml");
    study.ok("results study.toml --view runs -o runs.csv");
    let csv = study.read("runs.csv");
    assert!(csv.starts_with("params.flag,") && csv.contains("\n-O3,") && csv.contains("\n'=1+1,"), "{csv}");
    assert_eq!(
        study
            .ok("results study.toml --view runs --format json --only \"flag == '-O3'\"")
            .json()
            .as_array()
            .unwrap()
            .len(),
        1
    );
    study.scalerun("results study.toml --only \"flag == '-O2'\"").exits(2).says("selects no run");
}

#[test]
fn the_history_is_selected_by_profiler_and_launcher_as_the_present_results_are() {
    let study = Study::new("run.command = 'true'");
    study.ok("run study.toml");
    study.ok("run study.toml --redo true");
    for only in ["profiler == 'none'", "launcher != 'srun'", "bind != 'socket'"] {
        let runs =
            study.ok(&format!("results study.toml --history --view runs --format json --only \"{only}\""));
        assert_eq!(runs.json().as_array().unwrap().len(), 2, "{only}");
    }
}

#[test]
fn clean_keeps_every_result_and_a_later_run_builds_again() {
    let study = Study::new(TWO_BUILDS);
    study.ok("run study.toml");
    study.ok("run study.toml --redo 'repeat == 1'");
    let before = study.ok("results study.toml --history --format json").stdout;
    study.ok("clean study.toml").says("2 builds and 8 superseded runs");
    assert_eq!(study.ok("results study.toml --history --format json").stdout, before);
    study.edit("repeat = 3", "repeat = 4");
    assert_eq!(study.ok("plan study.toml --json").json()["pending_builds"], 2);
    study.ok("run study.toml");
    assert_eq!(study.states(), "succeeded=32");
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let study = Study::new("");
    let help = study.ok("--help").stdout;
    let listed = help.split("Commands:").nth(1).unwrap().split("Options:").next().unwrap();
    let commands: Vec<&str> = listed
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect();
    assert!(commands.len() >= 14);
    for command in commands {
        study.ok(&format!("{command} --help")).says("Example:\n");
    }
    study.ok("completions bash").says("--max-fails");
    study.ok("doctor").says("can be written");
}

#[test]
#[ignore = "needs shellcheck; run tests/run"]
fn rendered_scripts_pass_shellcheck() {
    let spec = r#"
        build = { source = "src", command = "cc {{flags}} a.c", binary = "a.out", matrix.flags = "-O2 -g" }
        [run]
        command = "{{binary}} {{text}}"
        before = "ulimit -c 0"
        after = "ls"
        warmup = 1
        inputs = ["src/a.c", { path = "src", copy = true }]
        files.deck = "{{text}}"
        modules = "gcc"
        matrix = { text = "it's", launcher = ["none", "mpirun", "srun"] }"#;
    let study = Study::new(spec);
    study.write("src/a.c", "");
    for site in ["local", "slurm"] {
        let plan = study.ok(&format!("plan study.toml --scripts --site {site}")).stdout;
        let file = |name: &str| {
            plan.split("#### ")
                .filter_map(|part| part.split_once('\n'))
                .filter(|part| part.0.ends_with(name))
                .map(|part| part.1)
                .collect::<Vec<_>>()
        };
        let job = file("job.sh")[0];
        // A step is checked where it runs: among the job's functions. What plugins set is in files of their own.
        let steps = file("steps.0").concat();
        let steps = steps
            .split("# step ")
            .skip(1)
            .map(|step| format!("# shellcheck disable=SC1003,SC1091,SC2154,SC2317\n(\n# {step})\n"));
        for (index, step) in steps.enumerate() {
            study.write("rendered.sh", &format!("{job}{step}"));
            let output = study.program("shellcheck").arg("rendered.sh").output().unwrap();
            assert!(output.status.success(), "step {index}: {}", String::from_utf8_lossy(&output.stdout));
        }
    }
}

#[test]
#[ignore = "needs Slurm and sshd; run tests/run"]
fn the_tutorial_works_as_written() {
    let lab = crate::support::lab::Lab::up(&[]);
    let mut study = lab.serve(Study::in_folder("tutorial", ""));
    study.stand_in("scalerun", &format!("exec '{}' \"$@\"", crate::support::binary()));
    let page = study.read(crate::support::repository().join("docs/tutorial.md"));
    let script: String =
        page.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let output = study.program("bash").args(["-ec", &format!("exec 2>&1\n{script}")]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && said.contains("4 runs to do, more repeats"), "{said}");
    assert_eq!(said.matches("16 runs: 16 succeeded").count(), 3, "{said}");
    assert!(study.read("scaling.csv").contains("speedup") && study.read("pi.html").contains("<svg"));
}

#[test]
fn a_run_with_nothing_to_do_gives_the_same_answer_and_a_change_gives_a_new_one() {
    let study = Study::new(
        r#"run = { command = 'echo x >>"$LEDGER"; echo t=$(wc -l <"$LEDGER")00', repeat = 2 }
        metrics.t.regex = 't=(\d+)'
        analyze.metric = "t""#,
    );
    let first = study.ok("run study.toml").says("150");
    assert_eq!(study.ok("run study.toml").stdout, first.stdout);
    assert!(study.ok("run study.toml --redo true").stdout.contains("350"));
    study.edit(r"(\d+)", r"(\d\d)");
    let reread = study.ok("run study.toml").stdout;
    assert!(reread.contains("35") && !reread.contains("350"), "{reread}");
}

#[test]
fn man_writes_a_page_for_each_command() {
    let study = Study::new("");
    study.ok("man pages/man1");
    assert!(study.read("pages/man1/scalerun.1").contains("scalerun\\-resume(1)"));
    let page = study.read("pages/man1/scalerun-run.1");
    let version = concat!("scalerun ", env!("CARGO_PKG_VERSION"));
    for part in ["\\-\\-detach", version, ".SH EXAMPLE\n.nf\nscalerun run study.toml"] {
        assert!(page.contains(part), "no {part:?} in {page}");
    }
    assert!(!page.contains("EXTRA") && study.read("pages/man1/scalerun.1").contains("EXIT STATUS"));
}

#[test]
fn the_same_study_is_planned_to_the_same_bytes_each_time() {
    // These limits give costs whose sum depends on the order of its terms.
    let study = Study::new(
        "run = { command = 'echo {{label}}', repeat = 3, timeout = '10m', matrix = { threads = [1, 2], label = ['a', 'b'] } }",
    );
    let first = study.ok("plan study.toml --json");
    assert!((first.json()["core_hours_max"].as_f64().unwrap() - 3.0).abs() < 1e-9);
    (0..20).for_each(|_| assert_eq!(study.ok("plan study.toml --json").stdout, first.stdout));
}
