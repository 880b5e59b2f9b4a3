//! What `setup`, hooks and the caller's shell may do without harming a step, and the software that a run gets.

use crate::support::Study;

/// What job scripts do to their shell.
const HABITS: [&str; 14] = [
    "exec 3>&1 4>&2 5</dev/null 6>a 7>b 8>c 9>d 10>e 11>f 12>g 13>h 14>i 15>j 16>k 17>l 18>m 19>n 200>lock",
    "for n in {3..19}; do eval \"exec $n>&-\"; done",
    "IFS=,",
    "IFS=$'\\n\\t'; set -euo pipefail",
    "trap 'true' EXIT ERR TERM; trap '' PIPE",
    "shopt -s expand_aliases; alias cp='cp -i' mkdir=false printf=false",
    "cp() { false; }; rm() { false; }; date() { echo 0; }",
    "set -f -C",
    "shopt -s failglob nullglob extglob nocasematch",
    "set -a",
    "set -x",
    "export BLOCK_SIZE=4096 TIME_STYLE=iso POSIXLY_CORRECT=1",
    "export CDPATH=/ GLOBIGNORE='*' TIMEFORMAT=x",
    "umask 077; set -- one two",
];

fn study_with(setup: &str, before: &str) -> Study {
    let study = Study::new(&format!(
        r#"[sites.local]
        setup = '''
        {setup}
        '''
        [build]
        source = "src"
        command = "cat main.sh >p; chmod +x p"
        binary = "p"
        [run]
        inputs = [{{ remote = "/etc/passwd" }}]
        before = '''
        {before}
        '''
        command = "{{{{binary}}}}"
        timeout = "1m"
        [metrics]
        t.regex = 't=(\d+)'"#
    ));
    study.write("src/main.sh", "#!/bin/sh\necho t=7\n");
    study
}

#[test]
fn no_habit_of_setup_or_a_hook_harms_a_build_or_a_run() {
    for habit in HABITS {
        let study = study_with(habit, habit);
        let outcome = study.scalerun("run study.toml");
        assert_eq!(outcome.status, 0, "{habit}\n{}", outcome.stderr);
        assert_eq!(study.values("t"), [7.0], "{habit}");
    }
}

#[test]
fn no_state_of_the_callers_shell_harms_a_build_or_a_run() {
    let states = [
        ("SHELLOPTS", "errexit:nounset:noglob:noclobber:pipefail"),
        ("BASHOPTS", "failglob:nullglob"),
        ("BLOCK_SIZE", "4096"),
        ("CDPATH", "/"),
        ("BASH_FUNC_mkdir%%", "() { false; }"),
    ];
    for (name, value) in states {
        let study = study_with(":", ":").with_env(name, value);
        let outcome = study.scalerun("run study.toml");
        assert_eq!(outcome.status, 0, "{name}\n{}", outcome.stderr);
        assert_eq!(study.values("t"), [7.0], "{name}");
    }
}

#[test]
fn a_setup_that_changes_folder_leaves_that_folder_alone() {
    let study = study_with("cd \"$MINE\"", "pwd >>\"$LEDGER\"");
    let mine = study.dir.join("mine");
    let study = study.with_env("MINE", &mine.display().to_string());
    study.write("mine/main.sh", "my own");
    study.write("mine/library.a", "");
    let modified = || mine.join("library.a").metadata().unwrap().modified().unwrap();
    let before = modified();
    study.ok("run study.toml");
    assert_eq!((study.read("mine/main.sh").as_str(), modified()), ("my own", before));
    assert_eq!(std::fs::read_dir(&mine).unwrap().count(), 2);
    assert_eq!(study.ledger(), [study.view("runs")[0]["dir"].as_str().unwrap()]);
}

#[test]
fn what_a_hook_defines_reaches_the_command() {
    let study = Study::new(
        "[run]\nbefore = 'IFS=,; declare -a list=(a b); show() { echo \"${list[*]}\"; }'\ncommand = 'show >>\"$LEDGER\"'",
    );
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["a,b"]);
}

#[test]
fn a_hook_with_descriptors_of_its_own_still_has_a_timeout() {
    let study = Study::new("[run]\nbefore = 'exec 8>log 9>lock'\ncommand = 'sleep 600'\ntimeout = '2s'");
    study.scalerun("run study.toml").exits(1);
    assert_eq!(study.states(), "timed_out=1");
}

#[test]
fn a_failing_hook_is_named_with_its_line() {
    study_with(":", "true\ntest -e absent\ntrue")
        .scalerun("run study.toml")
        .exits(1)
        .says("in before, at line 2: `test -e absent`");
    study_with("true\nexit 3", ":").scalerun("run study.toml").exits(1).says("in setup, at line 2: `exit 3`");
    let study = study_with(":", "source \"$VENDOR\"");
    study.write("vendor.sh", "command -v some-optional-tool\nexport READY=1\n");
    let vendor = study.dir.join("vendor.sh").display().to_string();
    study.with_env("VENDOR", &vendor).scalerun("run study.toml").exits(1).says("set +e");
}

#[test]
fn a_job_is_long_enough_for_the_hooks_too() {
    let study = Study::new("[run]\nbefore = 'true'\ncommand = 'true'\nafter = 'true'\ntimeout = '1h'");
    study.ok("plan study.toml --site slurm --scripts").says("--time=03:01");
}

#[test]
fn a_placeholder_inside_a_value_is_warned_of() {
    Study::new("[run]\ncommand = 'echo {{arg}}'\nmatrix.n = 7\nmatrix.mode.a.arg = 'size={{n}}'")
        .ok("plan study.toml")
        .says("{{n}}");
}

#[test]
fn an_inherited_thread_count_follows_threads_and_one_that_the_study_sets_stands() {
    let show = "echo $OPENBLAS_NUM_THREADS/$MKL_NUM_THREADS/$OMP_THREAD_LIMIT/$BLIS_IC_NT";
    let spec = &format!("[run]\ncommand = '{show} >>\"$LEDGER\"'\nmatrix.threads = [1, 2]\n");
    let study = Study::new(&format!("sites.local.setup = 'export MKL_NUM_THREADS=8'\n{spec}"))
        .with_env("OPENBLAS_NUM_THREADS", "1")
        .with_env("OMP_THREAD_LIMIT", "1")
        .with_env("BLIS_IC_NT", "4");
    assert!(!study.ok("run study.toml").stderr.contains("threads_overridden"));
    assert_eq!(study.take_ledger(), ["1/1/1/", "2/2//"]);

    let study = Study::new(&format!("{spec}before = 'export MKL_NUM_THREADS=1'"));
    study.ok("run study.toml").says("MKL_NUM_THREADS=1");
    let study = Study::new(&format!("{spec}env.MKL_NUM_THREADS = 1"));
    assert!(!study.ok("run study.toml").stderr.contains("threads_overridden"));
}

/// The same modules for Lmod and for Environment Modules, in a shell that has no `module` yet.
fn with_modules(spec: &str, home: &str) -> Study {
    let mut study = Study::new(spec);
    for version in ["12", "13"] {
        study.write(&format!("m/gcc/{version}"), &format!("#%Module\nsetenv GCC {version}\n"));
    }
    let quietly = if home.contains("lmod") { "" } else { "--not-req" };
    study.write("m/app/1", &format!("#%Module\nmodule unload {quietly} gcc\nmodule load gcc/12\n"));
    let path = study.dir.with_file_name("m");
    std::fs::rename(study.dir.join("m"), &path).unwrap();
    study.wrapper = ["env", "-u", "BASH_ENV", "-u", "BASH_FUNC_module%%"].map(str::to_owned).to_vec();
    study.with_env("MODULESHOME", home).with_env("OWN_MODULES", &path.display().to_string())
}

const MODULE_SYSTEMS: [&str; 2] =
    ["/usr/share/lmod/lmod", concat!(env!("CARGO_MANIFEST_DIR"), "/target/modules")];
const USE_OWN: &str = "sites.local.setup = 'module purge; module use $OWN_MODULES'\n";

#[test]
#[ignore = "needs Lmod and Environment Modules; run tests/run"]
fn a_module_that_was_swapped_out_fails_the_run() {
    for home in MODULE_SYSTEMS {
        for (how, suspect) in [
            ("modules = ['gcc/{{gcc}}', 'app/1']", "a later module"),
            ("modules = ['gcc/{{gcc}}']\nbefore = 'module load app/1'", "a hook"),
        ] {
            let run = "[run]\ncommand = 'echo {{gcc}} $GCC >>\"$LEDGER\"'\nmatrix.gcc = [12, 13]\n";
            let study = with_modules(&format!("{USE_OWN}{run}{how}"), home);
            study
                .scalerun("run study.toml")
                .exits(1)
                .says(&format!("the module gcc/13 was asked for, but {suspect} replaced it with gcc/12"));
            assert_eq!(study.ledger(), ["12 12"], "{home}");
        }
    }
}

#[test]
#[ignore = "needs Lmod and Environment Modules; run tests/run"]
fn a_default_module_that_changes_within_a_curve_is_mixed_provenance() {
    for home in MODULE_SYSTEMS {
        let run = "[run]\ncommand = 'echo $GCC >>\"$LEDGER\"'\nmodules = ['gcc']\nmatrix.threads = [1]";
        let study = with_modules(&format!("{USE_OWN}{run}"), home);
        assert!(!study.ok("run study.toml").stderr.contains("mixed_provenance"));
        study.write("../m/gcc/14", "#%Module\nsetenv GCC 14\n");
        study.edit("[1]", "[1, 2]");
        study.ok("run study.toml --keep").says("mixed_provenance").says("gcc/14");
        assert_eq!(study.ledger(), ["13", "14"]);
    }
}

#[test]
#[ignore = "needs Lmod; run tests/run"]
fn a_default_module_that_changes_between_compared_builds_is_mixed_provenance() {
    let spec = "[build]\ncommand = 'echo {{o}}'\nmodules = ['gcc']\nmatrix.o = [1]\n[run]\ncommand = 'true'";
    let study = with_modules(&format!("{USE_OWN}{spec}"), MODULE_SYSTEMS[0]);
    assert!(!study.ok("run study.toml").stderr.contains("mixed_provenance"));
    study.write("../m/gcc/14", "#%Module\nsetenv GCC 14\n");
    study.edit("[1]", "[1, 2]");
    study.ok("run study.toml --keep").says("mixed_provenance").says("gcc/14");
}

#[test]
fn a_slow_filter_of_the_output_gets_to_its_end() {
    let study = Study::new(
        r#"[run]
        before = 'sleep 100 & exec > >(while read -r line; do sleep 0.05 </dev/null; echo "$line"; done)'
        command = "seq -f t=%g 20"
        [metrics]
        t = { regex = 't=(\d+)', pick = "last" }"#,
    );
    study.ok("run study.toml");
    assert_eq!(study.values("t"), [20.0]);
}

#[test]
fn warm_ups_leave_nothing_in_a_file_that_a_hook_began() {
    let study = Study::new(
        r#"[run]
        before = 'echo t=100 >appended; exec > >(tee copied)'
        command = "echo t=1 >>appended; echo u=2"
        warmup = 2
        [metrics]
        t = { regex = 't=(\d+)', file = "appended", pick = "sum" }
        u = { regex = 'u=(\d+)', file = "copied", pick = "sum" }"#,
    );
    study.ok("run study.toml");
    assert_eq!((study.values("t"), study.values("u")), (vec![101.0], vec![2.0]));
}

#[test]
fn a_limit_on_open_files_that_is_too_low_for_the_job_is_named() {
    let study = Study::new("run = { before = 'ulimit -n 200', command = 'true' }");
    study.scalerun("run study.toml").exits(1).says("ulimit -n");
}
