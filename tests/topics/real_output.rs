//! Output as real programs leave it: globs, labelled values, slow parsers, and campaigns that an earlier parser read.

use std::path::PathBuf;

use sqlx::{Connection, SqliteConnection};

use crate::support::{Study, in_private_mounts, is_alive, signal, wait_until};

fn study(command: &str, rest: &str) -> Study {
    Study::new(&format!("[run]\ncommand = '''echo ran >>\"$LEDGER\"; {command}'''\n{rest}"))
}

#[test]
fn a_glob_reads_every_match_as_one_output() {
    let study = study(
        "mkdir out-dir.txt sub; echo t=1 >out-a.txt; echo t=2.000+100 >out-b.txt; echo t=4 >.out-c.txt
         echo t=8 >sub/x1; echo t=16 >'odd[1]'; echo t=32 >odd1; echo t=64",
        r#"[metrics]
        last = { regex = 't=(\S+)', file = "*out-?*.txt", pick = "last" }
        first = { regex = 't=(\S+)', file = "./*out-?*.txt", pick = "first" }
        below = { regex = 't=(\S+)', file = "*/x[^2]" }
        literal = { regex = 't=(\S+)', file = "odd[1]" }
        no_log = { regex = 't=(\S+)', file = "std*", optional = true }
        [analyze]
        parsers = ["own"]"#,
    );
    study.write(
        "plugins/own/plugin.toml",
        "kind = 'parser'\nparser.metrics.own = { regex = 't=(.+)', file = '*-a.*' }",
    );
    study.ok("run study.toml");
    let values = ["last", "first", "below", "literal", "no_log", "own"].map(|metric| study.values(metric));
    assert_eq!(values, [vec![2e100], vec![1.0], vec![8.0], vec![16.0], vec![], vec![1.0]]);

    study.edit(", pick = \"last\"", "");
    study.edit(", optional = true", "");
    let outcome = study.scalerun("run study.toml").exits(1);
    outcome.says("out-b.txt:1: found").says("on line 1 of out-a.txt").says("the run left no file std*");
    assert_eq!(study.ledger().len(), 1);
}

const CURVES: &str = r#"[metrics]
latency = { regex = '^size (?<size>\d+) (?<value>\S+)' }
of_rank = { regex = '^rank (?<rank>\d+) size (?<size>\d+) (?<value>\S+)' }
scale = { regex = '^scale (\S+)' }
scaled = { expr = "latency * scale" }
share = { expr = "of_rank / latency" }
[analyze]
checks = ["latency < 5", "share <= 1"]"#;

#[test]
fn expressions_and_checks_hold_for_every_label() {
    let lines = "'size 8 2' 'size 16 4' 'scale 10' 'rank 0 size 8 1' 'rank 1 size 8 2' 'rank 0 size 16 1'";
    let study = study(&format!("printf '%s\\n' {lines}"), CURVES);
    study.ok("run study.toml");
    assert_eq!(study.values("scaled"), [20.0, 40.0]);
    assert_eq!(study.values("share"), [0.5, 1.0, 0.25]);
    study.edit("latency < 5", "latency < 3");
    study.scalerun("run study.toml").exits(1).says("does not hold [latency = 4").says("size = 16]");
}

#[test]
fn what_is_bound_to_fail_is_refused_before_any_run() {
    let cases = [
        ("[analyze]\nchecks = ['t < \"2\"']", "cannot compare a number with"),
        ("[analyze]\nchecks = ['t > 0 and cc > 1']", "cannot compare"),
        ("[analyze]\nchecks = ['t + 1']", "expected true or false, found a number"),
        ("[analyze]\nchecks = ['sqrt(t, 2) > 1']", "does not take 2 arguments"),
        ("[analyze]\nchecks = ['t > 0 and n > 5']", "holds at no point"),
        ("[analyze]\nchecks = ['own > 0']", "profiler=none"),
        ("x = { expr = 't / n' }", "division by zero"),
        ("x = { expr = 't > 1' }", "must be a number, not true or false"),
        ("x = { expr = 't * cc' }", "expected a number"),
        ("x = { regex = '(.)', file = 'out[0-9.txt' }", "`[` is not closed"),
        ("x = { regex = '(.)', file = '**/out' }", "`**` is not supported"),
        ("x = { regex = '(.)', file = 'out/' }", "is a folder"),
        ("x = { regex = '(.)', file = '../*' }", "not inside the run's folder"),
        ("thread_time = { regex = '(.)', unit = 'ms' }", "must be in seconds"),
        ("[analyze]\nparsers = ['twin']", "gives the metric `t` too"),
        ("[analyze]\nparsers = ['broken']", "bash cannot read this"),
        (
            "a = { regex = '(?<size>.)(?<value>.)' }\nb = { regex = '(?<rank>.)(?<value>.)' }\nx = { expr = 'a / b' }",
            "cannot be paired",
        ),
        // These depend on the values, or spare the points that they do not suit.
        (
            "x = { expr = 'sqrt(t - 1000) / (t - 1)' }\n[analyze]\nchecks = ['n == 0 or t / n > 1', 'n != 1']",
            "",
        ),
        ("[analyze]\nchecks = ['own == none or own > 0', 't < 5 or cc > 1']", ""),
    ];
    for (rest, cause) in cases {
        let matrix = "matrix = { cc = 'gcc', n = [0, 1], profiler = ['none', 'own'] }";
        let study = study("echo t=1", &format!("{matrix}\n[metrics]\nt = {{ regex = 't=(.+)' }}\n{rest}"));
        study.write("plugins/own/plugin.toml", "kind = 'profiler'\nparser.metrics.own = { regex = '(.)' }");
        study.write("plugins/twin/plugin.toml", "kind = 'parser'\nparser.metrics.t = { regex = '(.)' }");
        study.write("plugins/broken/plugin.toml", "kind = 'parser'\nparser.command = 'if cat {{path}}'");
        if cause.is_empty() {
            study.ok("plan study.toml");
        } else {
            study.scalerun("plan study.toml").exits(2).says(cause);
            study.scalerun("run study.toml").exits(2);
            assert!(study.ledger().is_empty(), "{rest}");
        }
    }
}

/// Its parser notes the ids of a child, of one in a session of its own, and its own, and then hangs.
fn with_hung_parser(timeout: &str) -> Study {
    let study = study("true", "[analyze]\nparsers = ['hung']");
    let command =
        r#"trap "" INT TERM; sleep 600 & a=$!; setsid sleep 600 & echo "pids $a $! $$" >>"$LEDGER"; wait"#;
    let manifest = format!("kind = 'parser'\n[parser]\ncommand = '{command}'\ntimeout = '{timeout}'");
    study.write("plugins/hung/plugin.toml", &manifest);
    study
}

fn parser_processes(study: &Study) -> Vec<u32> {
    study.ledger().iter().flat_map(|line| line.split(' ')).filter_map(|word| word.parse().ok()).collect()
}

#[test]
fn a_parser_is_ended_at_its_time_limit() {
    let study = with_hung_parser("3s");
    study.scalerun("run study.toml").exits(1).says("the parser of hung did not end within 3s");
    let processes = parser_processes(&study);
    assert_eq!(processes.len(), 3);
    wait_until("the parser is gone", || !processes.iter().any(|pid| is_alive(*pid)));
}

#[test]
fn a_hung_parser_ends_with_scalerun_in_every_command() {
    let study = with_hung_parser("1h");
    let commands = [
        ("run study.toml", "INT", 130),
        ("resume study.toml", "INT", 130),
        ("status study.toml", "TERM", 130),
        ("parse hung study.toml", "INT", 130),
        ("run study.toml", "KILL", -1),
    ];
    for (command, name, status) in commands {
        let scalerun = study.start(command);
        wait_until("the parser hangs", || !parser_processes(&study).is_empty());
        signal(name, &[scalerun.pid()]);
        scalerun.finish().exits(status);
        let processes = parser_processes(&study);
        assert_eq!(processes.len(), 3, "{command} started the parser again");
        wait_until("the parser is gone", || !processes.iter().any(|pid| is_alive(*pid)));
        study.take_ledger();
    }
}

/// Two finished runs that printed `t=1`, stored as by a scalerun without reader versions whose parser found 9 in
/// the first and refused the second.
fn misread_campaign() -> Study {
    let rest = "repeat = 2\n[metrics]\nt = { regex = 't=(.+)', file = 'out' }";
    let study = study("echo t=1 >out", rest);
    study.ok("run study.toml");
    study.ok("status study.toml");
    let changes = "
        UPDATE attempts SET attempt = json_remove(attempt, '$.verdict.reader');
        UPDATE attempts SET attempt = json_set(attempt, '$.verdict.problem', 'refused') WHERE step = 1;
        UPDATE readings SET reading = replace(json_remove(reading, '$.reader'), '\"t\",\"value\":1.0', '\"t\",\"value\":9.0');
        UPDATE readings SET reading = json_set(reading, '$.problems', json_array('refused')) WHERE step = 1;
        UPDATE settings SET value = json_set(json_remove(value, '$.reader'), '$.runs', json_object('succeeded', 1, 'invalid', 1))
            WHERE name = 'tally';";
    let database = format!("sqlite://{}", campaign(&study).join("campaign.db").display());
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut connection = SqliteConnection::connect(&database).await.unwrap();
        sqlx::raw_sql(changes).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    });
    study
}

fn campaign(study: &Study) -> PathBuf {
    study.dir.join("campaigns/study/local")
}

#[test]
fn a_mended_parser_corrects_stored_values() {
    for command in ["run", "resume", "status", "results", "report"] {
        let study = misread_campaign();
        study.ok(&format!("{command} study.toml"));
        // With the output gone, the values can only be those that the command stored.
        std::fs::remove_dir_all(campaign(&study).join("runs")).unwrap();
        assert_eq!(study.values("t"), [1.0, 1.0], "{command}");
        assert_eq!((study.states(), study.ledger().len()), ("succeeded=2".to_owned(), 2), "{command}");
    }
}

#[test]
fn stored_values_stay_where_the_output_is_gone() {
    for (gone, is_warned_of) in [("runs", false), ("runs/*/*/out", true)] {
        let study = misread_campaign();
        let remove = format!("rm -r campaigns/study/local/{gone}");
        assert!(study.program("bash").args(["-c", &remove]).status().unwrap().success());
        assert_eq!(study.values("t"), [9.0]);
        let outcome = study.scalerun("run study.toml").exits(1);
        assert_eq!((outcome.stdout + &outcome.stderr).contains("could not be read again"), is_warned_of);
        assert_eq!((study.values("t"), study.states()), (vec![9.0], "invalid=1 succeeded=1".to_owned()));
        assert_eq!(study.ledger().len(), 2);
    }
}

#[test]
#[ignore = "needs to mount a file system; run tests/run"]
fn a_read_only_campaign_keeps_its_stored_values() {
    let mut study = misread_campaign();
    study.wrapper = in_private_mounts("mount --bind -o ro campaigns campaigns");
    study.ok("results study.toml").says("an earlier scalerun read 2 runs");
    assert_eq!((study.values("t"), study.states()), (vec![9.0], "invalid=1 succeeded=1".to_owned()));
}

#[test]
fn rates_on_a_hybrid_cpu_use_the_true_cycles() {
    let study = study("true", "matrix.profiler = 'canned'");
    let rows = "'2000;;cpu_atom/cycles/;25;25.00;;' '4000;;cpu_core/cycles/;75;75.00;;' \
                '1000;;cpu_atom/instructions/;25;25.00;;' '9000;;cpu_core/instructions/;75;75.00;;'";
    let manifest = format!(
        "kind = 'profiler'\nparser.builtin = 'perf-stat'\nafter = '''printf '%s\\n' {rows} >{{{{out_dir}}}}/rank-0.n.csv'''"
    );
    study.write("plugins/canned/plugin.toml", &manifest);
    study.ok("run study.toml");
    let rows = study.view("counters");
    let rate = |event: &str| rows.iter().find(|row| row["event"] == event).unwrap()["per_cycle"].as_f64();
    assert_eq!([rate("instructions"), rate("cpu_atom/instructions/")], [Some(2.0), Some(0.5)]);
}

#[test]
fn numbered_files_are_read_in_the_order_of_their_numbers() {
    let study = Study::new(
        r#"run.command = 'for n in 2 9 10; do echo t=$n >step.$n; done'
        metrics.t = { regex = 't=(\d+)', file = "step.*", pick = "last" }"#,
    );
    study.ok("run study.toml");
    assert_eq!(study.values("t"), [10.0]);
}
