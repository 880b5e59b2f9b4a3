//! What runs again after an edit, and what does not.

use crate::support::Study;

const STUDY: &str = r#"
[build]
source = "src"
command = 'echo "build {{o}}" >>"$LEDGER"; cp main.sh p; chmod +x p'
binary = "p"
matrix.o = ["a", "b"]
[run]
command = '{{binary}} {{o}} {{threads}} {{repeat}}'
repeat = 2
[run.matrix]
threads = [1]
mode.x = { env = { MODE = "x" } }
mode.y = { env = { MODE = "y" } }
[metrics]
v = { regex = 'first=(\d+)' }
"#;
const PROGRAM: &str = "#!/bin/sh\necho \"run $* $MODE\" >>\"$LEDGER\"; echo first=1 second=2\n";

fn finished() -> Study {
    let study = Study::new(STUDY);
    study.write("src/main.sh", PROGRAM);
    study.ok("run study.toml");
    assert_eq!(study.take_ledger().len(), 2 + 8);
    study
}

fn again(study: &Study, flags: &str) -> Vec<String> {
    study.ok(&format!("run study.toml {flags}"));
    study.take_ledger()
}

#[test]
fn a_second_run_executes_nothing_even_after_touching_or_moving_everything() {
    let mut study = finished();
    assert!(again(&study, "").is_empty());
    assert!(
        study
            .program("touch")
            .args(["-d", "tomorrow", "src/main.sh", "study.toml"])
            .status()
            .unwrap()
            .success()
    );
    let moved = study.dir.with_file_name("moved");
    std::fs::rename(&study.dir, &moved).unwrap();
    study.dir = moved;
    assert!(again(&study, "").is_empty());
    study.ok("plan study.toml").says("Nothing to run");
    study.edit("repeat = 2", "repeat = 3");
    assert_eq!(again(&study, ""), ["run a 1 3 x", "run a 1 3 y", "run b 1 3 x", "run b 1 3 y"]);
    assert!(
        study
            .view("runs")
            .iter()
            .all(|row| std::path::Path::new(row["dir"].as_str().unwrap()).join("stdout").exists())
    );
}

#[test]
fn exactly_the_affected_steps_run_and_plan_says_why() {
    let study = finished();
    study.edit("repeat = 2", "repeat = 3");
    study.ok("plan study.toml").says("4 runs to do, more repeats");
    assert_eq!(again(&study, "").len(), 4);

    study.edit("repeat = 3", "repeat = 1");
    study.edit("threads = [1]", "threads = [2, 1]");
    study.ok("plan study.toml").says("4 runs to do, new");
    assert_eq!(again(&study, ""), ["run a 2 1 x", "run a 2 1 y", "run b 2 1 x", "run b 2 1 y"]);

    study.edit("MODE = \"y\"", "MODE = \"z\"");
    study.ok("plan study.toml").says("4 runs to do, env MODE changed: \"y\" → \"z\"");
    assert_eq!(again(&study, ""), ["run a 1 1 z", "run a 2 1 z", "run b 1 1 z", "run b 2 1 z"]);

    study.write("src/main.sh", &PROGRAM.replace("first=1", "first=7"));
    study
        .ok("plan study.toml")
        .says("2 builds to do, source changed: main.sh ")
        .says(" → ")
        .says("8 runs to do, its build changed");
    assert_eq!(again(&study, "").len(), 2 + 8);
    assert_eq!(study.values("v"), [7.0; 8]);

    study.write("src/main.sh", PROGRAM);
    assert!(again(&study, "").is_empty(), "undoing an edit brings the old results back");
    assert_eq!(study.values("v"), [1.0; 8]);
    let history = study.ok("results study.toml --view values --format json --history").json();
    assert_eq!(
        history.as_array().unwrap().iter().filter(|row| row["metric"] == "v" && row["value"] == 7.0).count(),
        8
    );
}

#[test]
fn an_edited_regex_runs_nothing_and_updates_the_results() {
    let study = finished();
    study.edit("first=", "third=");
    study.scalerun("run study.toml").exits(1).says("8 runs invalid");
    study.scalerun("resume study.toml").exits(1);
    study.edit("third=", "second=");
    assert!(again(&study, "").is_empty());
    assert_eq!(study.values("v"), [2.0; 8]);
}

#[test]
fn redo_takes_every_matching_repeat_and_counts_only_the_new_ones() {
    let study = finished();
    assert_eq!(again(&study, "--redo \"o == 'a' and mode == 'x'\""), ["run a 1 1 x", "run a 1 2 x"]);
    assert_eq!(study.values("v").len(), 8);
    assert!(again(&study, "").is_empty());
    study.scalerun("run study.toml --redo \"state == 'failed'\"").exits(2).says("selects no run");
}

#[test]
fn resume_uses_the_stored_spec_and_source_whatever_was_edited() {
    let study = Study::new(STUDY);
    study.write("src/main.sh", PROGRAM);
    assert_eq!(
        again(&study, "--only \"o == 'a' and repeat == 1\""),
        ["build a", "run a 1 1 x", "run a 1 1 y"]
    );
    std::fs::remove_dir_all(study.dir.join("src")).unwrap();
    study.edit("threads = [1]", "threads = [not TOML");
    study.ok("resume study.toml");
    assert_eq!(study.take_ledger().len(), 1 + 6);
    assert_eq!(study.values("v"), [1.0; 8]);
}

/// A key with a first and a second value, and whether the edit makes finished runs stale.
type Edit = (&'static str, &'static str, &'static str, bool);

const KEYS: &[Edit] = &[
    ("name", "'study'", "\"study\"", false),
    ("build.command", "'touch p q'", "'touch q p'", true),
    ("build.binary", "'p'", "'q'", true),
    ("build.source", "'src'", "'other'", true),
    ("build.exclude", "['a']", "['b']", true),
    ("build.on", "'job'", "'login'", true),
    ("build.cores", "1", "2", true),
    ("build.env", "{ A = 1 }", "{ A = 2 }", true),
    ("build.modules", "[]", "['m']", true),
    ("build.matrix", "{ o = 1 }", "{ o = 2 }", true),
    ("build.where", "'true'", "'o > 0'", false),
    ("build.derive", "{ d = '1' }", "{ d = '2' }", true),
    ("build.timeout", "'1m'", "'2m'", false),
    ("build.memory", "'1G'", "'2G'", false),
    ("build.retries", "1", "2", false),
    ("build.needs", "[]", "['a']", true),
    ("run.needs", "['a', 'b']", "['b']", true),
    ("run.needs", "['a', 'b']", "['b', 'build', 'a']", false),
    ("prepare.b.command", "'true'", "':'", true),
    ("prepare.unused.command", "'true'", "':'", false),
    ("prepare.a.command", "'touch p q'", "'touch q p'", true),
    ("prepare.a.binary", "'p'", "'q'", true),
    ("prepare.a.source", "'src'", "'other'", true),
    ("prepare.a.exclude", "['a']", "['b']", true),
    ("prepare.a.on", "'job'", "'login'", true),
    ("prepare.a.cores", "1", "2", true),
    ("prepare.a.needs", "[]", "['b']", true),
    ("prepare.a.before", "'true'", "':'", true),
    ("prepare.a.activate", "'true'", "':'", true),
    ("prepare.a.env", "{ A = 1 }", "{ A = 2 }", true),
    ("prepare.a.modules", "[]", "['m']", true),
    ("prepare.a.where", "'true'", "'o > 0'", false),
    ("prepare.a.where", "'true'", "'o > 5'", true),
    ("prepare.a.derive", "{ f = '1' }", "{ f = '2' }", false),
    ("prepare.a.timeout", "'1m'", "'2m'", false),
    ("prepare.a.memory", "'1G'", "'2G'", false),
    ("prepare.a.retries", "1", "2", false),
    ("prepare.b.per", "[]", "['m']", true),
    ("prepare.b.launch", "false", "true", true),
    ("run.command", "'echo {{d}} {{e}}'", "'echo {{e}} {{d}} 0'", true),
    ("run.inputs", "['src/a']", "['src/b']", true),
    ("run.files", "{ f = '1' }", "{ f = '2' }", true),
    ("run.before", "'true {{site.v}}'", "':'", true),
    ("run.after", "'true'", "':'", true),
    ("run.prefix", "'env'", "'nice'", true),
    ("run.repeat", "2", "1", false),
    ("run.stop_below", "'30%'", "'20%'", false),
    ("run.allocations", "1", "2", false),
    ("run.distribution", "'spread'", "'compact'", true),
    ("run.success_codes", "[0]", "[0, 3]", true),
    ("run.success_codes", "[0]", "0", false),
    ("sites.s.params", "{ v = 1, w = 1 }", "{ v = 2, w = 1 }", true),
    ("sites.s.params", "{ v = 1, w = 1 }", "{ v = 1, w = 2 }", false),
    ("run.warmup", "0", "1", true),
    ("run.probes", "[]", "['own-probe']", true),
    ("run.wrappers", "[]", "['own-wrapper']", true),
    ("run.launcher_args", "'A=1'", "'A=2'", true),
    ("run.env", "{ A = 1, B = 2 }", "{ A = 1, B = 3 }", true),
    ("run.env", "{ A = 1, B = 2 }", "{ B = 2, A = 1 }", false),
    ("run.modules", "[]", "['m']", true),
    ("run.matrix", "{ launcher = 'own', n = 1, m = 1 }", "{ launcher = 'own', n = 2, m = 1 }", true),
    (
        "run.matrix",
        "{ launcher = 'own', n = 1, m = 1 }",
        "{ m = 1, n = 1, threads = 1, launcher = 'own' }",
        false,
    ),
    (
        "run.matrix",
        "{ launcher = 'own', n = 1, m = 1 }",
        "{ launcher = 'own', n = 1, m = 1, bind = 'none' }",
        true,
    ),
    (
        "run.matrix",
        "{ launcher = 'own', n = 1, m = 1 }",
        "{ launcher = 'own', n = 1, m = 1, cpus_per_rank = 2 }",
        true,
    ),
    ("run.where", "'true'", "'n > 0'", false),
    ("run.derive", "{ e = '1' }", "{ e = '2' }", true),
    ("run.timeout", "'1m'", "'2m'", false),
    ("run.memory", "'1G'", "'2G'", false),
    ("run.retries", "1", "2", false),
    ("metrics", "{}", "{ x = { expr = '1', reference = { value = 1, within = '5%' } } }", false),
    ("analyze", "{}", "{ checks = ['true'], scaling = 'weak' }", false),
    ("plugins", "{ own.x = 1 }", "{ own.x = 2 }", true),
    ("sites.s.scheduler", "'slurm'", "'slurm'", false),
    ("sites.s.setup", "'true'", "':'", true),
    ("sites.s.modules", "[]", "['m']", true),
    ("sites.s.env", "{ S = 1 }", "{ S = 2 }", true),
    ("sites.s.launcher_args", "'B=1'", "'B=2'", true),
    ("sites.s.partition", "'batch'", "'debug'", true),
    ("sites.s.constraint", "''", "'fast'", true),
    ("sites.s.template", "'header'", "'src/a'", true),
    ("sites.s.exclusive", "true", "false", true),
    ("sites.s.account", "'a'", "'b'", false),
    ("sites.s.qos", "'normal'", "'high'", false),
    ("sites.s.reservation", "''", "'r'", false),
    ("sites.s.workdir", "'w1'", "'w2'", false),
    ("sites.s.archive", "false", "true", false),
    ("sites.s.pack", "'auto'", "1", false),
    ("sites.s.job_time", "'1h'", "'2h'", false),
    ("sites.s.max_jobs", "5", "6", false),
    ("sites.s.poll", "'1s'", "'2s'", false),
];

/// The keys that a study with a build, or a site without SSH, cannot have.
const PREBUILT_KEYS: &[Edit] = &[
    ("run.command", "'{{binary}}'", "'{{binary}} 1'", true),
    ("run.matrix", "{ ranks = 1 }", "{ ranks = 2 }", true),
    ("run.binary", "'./a'", "'./b'", true),
    ("run.snapshot", "['one/lib.so']", "['two/lib.so']", true),
    ("sites.s.scheduler", "'slurm'", "'slurm'", false),
    ("sites.s.submit_args", "[]", "['--nice']", true),
    ("sites.s.launcher", "'own'", "'none'", true),
    ("sites.s.ssh", "'lab-login'", "'lab-inner'", false),
    ("sites.s.ssh_config", "'config'", "'same-config'", false),
    ("sites.s.ssh_client", "'openssh'", "'auto'", false),
    ("sites.s.workdir", "'WORKDIR/1'", "'WORKDIR/2'", false),
];

/// The keys of a study that runs in a container on each node, and has them from another file or in a case.
const PORTABLE_KEYS: &[Edit] = &[
    ("sites.s.scheduler", "'direct'", "'direct'", false),
    ("run.command", "'true'", "':'", true),
    ("run.container", "'one'", "'two'", true),
    ("run.container", "'one'", "'copy-of-one'", false),
    ("run.container", "'one'", "{ image = 'one', args = '--nv' }", true),
    ("run.container", "'one'", "{ image = 'one', runtime = 'charliecloud' }", true),
    ("run.each", "'node'", "'node'", false),
    ("sites.s.params", "{ hosts = ['a'] }", "{ hosts = ['a', 'b'] }", true),
    ("include", "'one.toml'", "'two.toml'", true),
    ("cases.a", "{}", "{ run.timeout = '1m' }", false),
    ("cases.a", "{}", "{ run.after = 'true' }", true),
];

const LAUNCH_KEYS: &[Edit] = &[
    ("run", "{ command = 'true', needs = 'b' }", "{ command = ':', needs = 'b' }", true),
    ("sites.s", "{ launcher = 'own' }", "{ launcher = 'own' }", false),
    ("prepare.b.command", "'true'", "':'", true),
    ("prepare.b.nodes", "1", "2", true),
    ("prepare.b.ranks", "2", "3", true),
    ("prepare.b.threads", "1", "2", true),
    ("prepare.b.gpus", "1", "2", true),
];

#[test]
fn a_prepare_steps_own_shape_is_part_of_its_identity() {
    try_edits(&Study::new("").with_env("CUDA_VISIBLE_DEVICES", "0,1"), LAUNCH_KEYS);
}

/// Runs the study with every key's first value, and then plans it with each second one.
fn try_edits(study: &Study, edits: &[Edit]) {
    let write_spec = |edit: Option<&Edit>| {
        let mut values: std::collections::BTreeMap<_, _> =
            edits.iter().map(|(key, first, ..)| (key, first)).collect();
        values.extend(edit.map(|(key, _, second, _)| (key, second)));
        let text: String = values.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        study.write(
            "study.toml",
            &text.replace("WORKDIR", &study.dir.with_file_name("remote").to_string_lossy()),
        );
    };
    study.write("plugins/own/plugin.toml", "kind = 'launcher'\ncommand = 'env {{{launcher_args}}}'\noptions.x = { type = 'integer', default = 0 }");
    write_spec(None);
    study.ok("run study.toml --site s");
    for edit @ (key, _, second, is_stale) in edits {
        write_spec(Some(edit));
        let pending = study.ok("plan study.toml --site s --json").json()["pending_runs"].as_u64().unwrap();
        assert_eq!(pending > 0, *is_stale, "{key} = {second}");
    }
}

#[test]
#[ignore = "needs Slurm and sshd; run tests/run"]
fn every_key_is_known_to_change_identity_or_not() {
    let lab = crate::support::lab::Lab::up(&[]);
    let prebuilt = lab.serve(Study::new(""));
    for path in ["a", "b", "one/lib.so", "two/lib.so"] {
        prebuilt.write(path, &format!("#!/bin/sh\n# {path}\n"));
    }
    for name in ["config", "same-config"] {
        prebuilt.write(name, &std::fs::read_to_string(lab.dir.join("ssh_config")).unwrap());
    }
    try_edits(&prebuilt, PREBUILT_KEYS);

    let study = lab.serve(Study::new(""));
    for path in ["src/a", "src/b", "other/c", "header"] {
        study.write(path, &format!("# {path}\n"));
    }
    study.write("plugins/own-probe/plugin.toml", "kind = 'probe'");
    study.write("plugins/own-wrapper/plugin.toml", "kind = 'wrapper'");
    try_edits(&study, KEYS);

    let mut portable = Study::new("");
    for (path, text) in [
        ("one", "1"),
        ("copy-of-one", "1"),
        ("two", "2"),
        ("one.toml", "run.env.A = 1"),
        ("two.toml", "run.env.A = 2"),
    ] {
        portable.write(path, text);
    }
    portable.stand_in("apptainer", "true");
    try_edits(&portable, PORTABLE_KEYS);

    let schema = study.ok("schema").json();
    let properties = &schema["properties"];
    for (prefix, table) in [
        ("build", &properties["build"]),
        ("run", &properties["run"]),
        ("prepare.a", &properties["prepare"]["additionalProperties"]),
        ("sites.s", &properties["sites"]["additionalProperties"]),
    ] {
        for key in table["properties"].as_object().unwrap().keys().map(|key| format!("{prefix}.{key}")) {
            assert!(
                KEYS.iter()
                    .chain(PREBUILT_KEYS)
                    .chain(PORTABLE_KEYS)
                    .chain(LAUNCH_KEYS)
                    .any(|known| known.0.replace("prepare.b", "prepare.a") == key),
                "no test says whether {key} changes identity"
            );
        }
    }
}
