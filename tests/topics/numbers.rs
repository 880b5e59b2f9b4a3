//! Metrics, checks, and the ways in which a wrong number could get into the statistics.

use serde_json::json;

use crate::support::Study;

#[test]
fn metrics_come_from_regexes_json_files_and_expressions() {
    let study = Study::new(
        r#"[run]
        command = '''printf 'size 8: 1.5D+03\r\nsize 16: \e[1m2,000.5\e[0m\n\xff\nt=1\nt=3\n{"a": {"b": 4}, "c": -nan, "k": "x"}\n'; echo e=5 >&2; echo f=6 >out'''
        matrix.threads = 2
        [metrics]
        twice = { expr = "2 * per_core", unit = "x", better = "higher" }
        per_core = { expr = "mean / cores + e + f" }
        curve = { regex = 'size (?<size>\d+): (?<value>\S+)' }
        mean = { regex = 't=(\d)', pick = "mean" }
        b = { json = "/a/b", labels = { kind = "/k" } }
        e = { regex = 'e=(\d)', file = "stderr" }
        f = { regex = 'f=(\d)', file = "out" }
        absent = { regex = 'absent (\d)', optional = true }
        [analyze]
        expect = ["size 8"]
        checks = ["twice == 24"]"#,
    );
    study.ok("run study.toml");
    let values = study.view("values");
    let of = |metric: &str| {
        values
            .iter()
            .filter(|row| row["metric"] == metric)
            .map(|row| json!([row["labels"], row["value"]]))
            .collect::<Vec<_>>()
    };
    assert_eq!(of("curve"), [json!([{ "size": 8 }, 1500.0]), json!([{ "size": 16 }, 2000.5])]);
    assert_eq!(of("b"), [json!([{ "kind": "x" }, 4.0])]);
    assert_eq!(of("twice"), [json!([{}, 24.0])]);
    assert!(of("absent").is_empty());
}

#[test]
fn a_missing_malformed_or_ambiguous_number_makes_the_run_invalid_never_zero() {
    let study = Study::new(
        r#"[run]
        command = "printf {{out}}"
        matrix.out = ['ok t=1', 'ok', 'ok t=1.2.3', 'ok t=nan', 'ok t=1\nt=2', 'ok t=9', 't=1', 'ok t=1,234']
        [metrics]
        t = { regex = 't=(\S+)' }
        [analyze]
        expect = "ok"
        checks = "t < 5""#,
    );
    study
        .scalerun("run study.toml")
        .exits(1)
        .says("the check `t < 5` does not hold [t = 9.0]")
        .says("does not contain `ok`");
    assert_eq!(study.states(), "invalid=7 succeeded=1");
    assert_eq!(study.values("t"), [1.0]);
    assert_eq!(study.values("wall_time").len(), 1);
}

#[test]
fn a_run_that_prints_its_metric_and_then_fails_gives_no_sample() {
    let study = Study::new(
        r#"[run]
        command = "echo t=1; {{{ending}}}"
        matrix.ending = ["kill -ABRT $$", "exit 3", "false | cat", "false; true", "sh -c 'kill -KILL $$'"]
        [metrics]
        t = { regex = 't=(\S+)' }"#,
    );
    study.scalerun("run study.toml").exits(1);
    assert_eq!(
        study.view("runs").iter().map(|row| row["exit_code"].as_i64().unwrap()).collect::<Vec<_>>(),
        [134, 3, 1, 1, 137]
    );
    assert!(study.view("values").is_empty());
}

#[test]
fn a_profiler_that_returns_0_cannot_hide_a_crash_or_a_program_that_never_ran() {
    let study = Study::new(
        "[run]\ncommand = 'sh -c {{code}}'\nmatrix = { profiler = ['lenient', 'idle'], code = ['true', 'kill -SEGV $$'] }",
    );
    study
        .write("plugins/lenient/plugin.toml", "kind = 'profiler'\ncommand = '''sh -c '\"$@\" || true' sh'''");
    study.write("plugins/idle/plugin.toml", "kind = 'profiler'\ncommand = 'true'");
    study.scalerun("run study.toml").exits(1).says("SIGSEGV").says("did not finish");
    assert_eq!(study.states(), "failed=3 succeeded=1");
}

#[test]
fn what_a_warm_up_wrote_is_not_measured() {
    let study = Study::new(
        "run = { command = 'echo t=$(ls | wc -l) >>out; touch cache', warmup = 1 }\nmetrics.t = { regex = 't=(.)', file = 'out', pick = 'sum' }",
    );
    study.edit("warmup = 1", "warmup = { runs = 1, keep = 'cache' }");
    study.ok("run study.toml");
    assert_eq!(study.values("t"), [1.0]);
}

#[test]
fn a_failing_hook_or_one_that_leaves_early_is_no_success() {
    let study = Study::new(
        "[run]\ncommand = 'true'\nbefore = '{{{b}}}'\nafter = '{{{a}}}'\n[run.matrix.hook]\n1 = { b = 'false', a = ':' }\n2 = { b = 'exit 0', a = ':' }\n3 = { b = ':', a = 'false' }",
    );
    study
        .scalerun("run study.toml")
        .exits(1)
        .says("exit status 1 in before")
        .says("before the command ended")
        .says("exit status 1 in after");
    assert_eq!(study.states(), "failed=3");
}

#[test]
#[ignore = "needs the locales package; run tests/run"]
fn a_decimal_comma_locale_does_not_change_a_time() {
    let study =
        Study::new("run = { command = 'locale decimal_point >>\"$LEDGER\"; sleep 0.2', timeout = '30.5s' }");
    let locales = study.dir.display().to_string();
    assert!(
        study
            .program("localedef")
            .args(["-i", "de_DE", "-f", "UTF-8", "./de_DE.UTF-8"])
            .status()
            .unwrap()
            .success()
    );
    let study = study.with_env("LOCPATH", &locales).with_env("LC_ALL", "de_DE.UTF-8");
    study.ok("run study.toml");
    assert!(study.ledger()[0].contains(','), "the locale is in force");
    assert!((0.2..20.0).contains(&study.values("wall_time")[0]));
    assert_eq!(study.values("user_time").len(), 1);
}

#[test]
fn peak_memory_and_cpu_time_are_the_programs() {
    for command in ["./hog", "true; ./hog", "A=1 ./hog", "\"$PWD/hog\""] {
        let study = Study::new(&format!("run = {{ command = '{command}', inputs = 'hog' }}"));
        study.write("hog.c", "#include <stdlib.h>\n#include <time.h>\nint main() { volatile char *m = malloc(100 << 20); for (int i = 0; i < 100 << 20; i += 4096) m[i] = 1; while (clock() < CLOCKS_PER_SEC / 4); }");
        assert!(study.program("cc").args(["hog.c", "-o", "hog"]).status().unwrap().success());
        study.ok("run study.toml");
        assert!((100.0..120.0).contains(&study.values("max_rss")[0]));
        assert!(study.values("user_time")[0] + study.values("system_time")[0] >= 0.24);
    }
}

#[test]
fn output_that_was_cut_off_is_no_success() {
    let study = Study::new("run.command = 'seq 1000'\nmetrics.n = { regex = '^(\\d+)', pick = 'last' }");
    study.ok("run study.toml --detach");
    let batch = || {
        std::fs::read_dir(study.dir.join("campaigns/study/local/batches")).unwrap().next().unwrap().unwrap()
    };
    crate::support::wait_until("the job is done", || batch().path().join("done.0").exists());
    let stdout = study.dir.join("campaigns/study/local/runs").join(batch().file_name()).join("0.stdout");
    std::fs::write(stdout, "1\n2\n").unwrap();
    study.scalerun("resume study.toml").exits(1).says("cut off");
    assert!(study.view("values").is_empty());
}

#[test]
fn the_scaling_view_follows_from_the_values() {
    let study = Study::new(
        r#"run = { command = 'echo "t=$((120 / {{threads}} + {{repeat}} + 18))"', repeat = 3, matrix.threads = [1, 2, 4] }
        metrics.t = { regex = 't=(\d+)', unit = "s" }
        analyze.metric = "t""#,
    );
    study.ok("run study.toml").says("speedup").says("95% interval");
    let summary = study.view("summary").into_iter().find(|row| row["metric"] == "t").unwrap();
    assert_eq!(
        (&summary["n"], &summary["mean"], &summary["stddev"]),
        (&json!(3), &json!(140.0), &json!(1.0))
    );
    assert!((summary["ci_high"].as_f64().unwrap() - 142.484_137_7).abs() < 1e-6);
    let scaling: Vec<_> = study
        .view("scaling")
        .iter()
        .map(|row| json!([row["cores"], row["speedup"], row["efficiency"]]))
        .collect();
    assert_eq!(scaling, [json!([1, 1.0, 1.0]), json!([2, 1.75, 0.875]), json!([4, 2.8, 0.7])]);
}

pub const ADAPTIVE: &str = r#"
    run.command = 'echo "{{noise}} {{repeat}}" >>"$LEDGER"; echo "t=$((1000 + {{noise}} * ({{repeat}} % 2)))"'
    run.repeat = { min = 3, max = 9, precision = "2%" }
    run.timeout = "1m"
    run.matrix.noise = [1, 500]
    metrics.t.regex = 't=(\d+)'
    analyze.metric = "t""#;

#[test]
fn adaptive_rounds_go_only_to_noisy_points_and_survive_a_detach() {
    let study = Study::new(ADAPTIVE);
    study.ok("run study.toml --detach").says("adaptive rounds");
    study.ok("resume study.toml").says("noise=500");
    let expected: Vec<String> = (1..=3)
        .map(|repeat| format!("1 {repeat}"))
        .chain((1..=9).map(|repeat| format!("500 {repeat}")))
        .collect();
    assert_eq!(study.take_ledger(), expected);
    study.ok("run study.toml");
    assert!(study.ledger().is_empty());
    assert_eq!(study.states(), "succeeded=12");
}

#[test]
fn compare_fails_only_for_a_significant_change_beyond_the_threshold() {
    let study = Study::new(
        "run = { command = 'echo t=$((1000 + {{repeat}}))', repeat = 4, env.MODE = 'old', matrix.n = [1, 2] }\nmetrics.t.regex = 't=(\\d+)'\nanalyze.metric = 't'",
    );
    study.ok("run study.toml --dir a");
    study.edit("1000", "1100");
    study.edit("'old'", "'new'");
    study.edit("[1, 2]", "[1, 3]");
    study.ok("run study.toml --dir b");
    study.scalerun("compare a b --format markdown").exits(1).says("MODE").says("n=3");
    study.scalerun("compare a b --threshold 20%").exits(4).says("n=2: only in A");
    study.ok("run study.toml --dir b --set run.matrix.n=[1,2,3]");
    study.ok("compare a b --threshold 20% -o out.md");
    assert!(study.read("out.md").starts_with("### No regression"));
    study.scalerun("compare a b --threshold 5").exits(2);
    let both = study.ok("results a b --view runs --format json").json();
    assert_eq!(both.as_array().unwrap().len(), 20);
}

#[test]
fn a_helper_from_before_adds_no_cpu_time_and_only_the_commands_own_strays_are_warned_of() {
    // The helper burns CPU time, and ends while the command waits for it.
    let study = Study::new(
        r#"[run]
        before = '''
        (until read -ra stat </proc/self/stat && [[ -e started ]] && ((stat[13] > 50)); do :; done) &
        export HELPER=$!
        sleep 600 &'''
        command = 'touch started; while [[ -e /proc/$HELPER ]] && ! grep -qs "^State:.Z" /proc/$HELPER/status; do sleep 0.5; done; sleep 0.2'"#,
    );
    assert!(!study.ok("run study.toml").stderr.contains("left_running"));
    assert!(study.values("user_time")[0] < 0.4, "{:?}", study.values("user_time"));

    let leave = "sleep 600 & until [[ $(</proc/$!/comm) == sleep ]]; do :; done";
    for more in ["", "before = 'true'"] {
        Study::new(&format!("[run]\ncommand = '{leave}'\n{more}"))
            .ok("run study.toml")
            .says("left_running")
            .says("`sleep` was idle in the background");
    }
}
