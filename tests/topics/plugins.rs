//! A user's own plugins, one folder each, and the commands `plugins` and `parse`.

use serde_json::{Value, json};

use crate::support::{Study, repository};

const STUDY: &str = r#"
[run]
command = "bash -c 'echo \"rank $RANK took 1.5\"'"
[run.matrix]
ranks = 2
launcher = "in-turn"
profiler = "tally"
[plugins.tally]
step = 7
[analyze]
parsers = ["took"]
"#;

const LAUNCHER: &str = r#"
kind = "launcher"
description = "Starts the ranks one after another"
command = "{{plugin_dir}}/start {{ranks}}"
"#;

const PROFILER: &str = r#"
kind = "profiler"
command = "{{plugin_dir}}/tally {{options.step}} {{out_dir}}"
parser.command = "{{plugin_dir}}/read.sh {{path}}"
options.step = { type = "integer", default = 1, help = "What each rank adds" }
"#;

const READER: &str = r#"#!/bin/bash
total=0
for file in "$1"/*; do total=$((total + $(<"$file"))); done
echo "{\"metric\": \"counter\", \"value\": $total, \"labels\": {\"event\": \"steps\"}}"
echo '{"warning": "rough", "message": "only a tally"}'
"#;

const PARSER: &str = r#"
kind = "parser"
parser.metrics.took = { regex = 'rank (?<rank>\d+) took (?<value>\S+)', unit = "s" }
"#;

fn study() -> Study {
    let study = Study::new(STUDY);
    study.write("plugins/in-turn/plugin.toml", LAUNCHER);
    study.write(
        "plugins/in-turn/start",
        "#!/bin/bash\nfor ((r = 0; r < $1; r++)); do RANK=$r \"${@:2}\" || exit; done\n",
    );
    study.write("plugins/tally/plugin.toml", PROFILER);
    study.write(
        "plugins/tally/tally",
        "#!/bin/bash\necho ran >>\"$LEDGER\"\necho \"$1\" >\"$2/$RANK\"\n\"${@:3}\"\nexit 0\n",
    );
    study.write("plugins/tally/read.sh", READER);
    // This one serves all of the user's studies.
    study.write("../config/scalerun/plugins/took/plugin.toml", PARSER);
    study
}

#[test]
fn a_launcher_a_profiler_and_a_parser_take_a_folder_each() {
    let study = study();
    study.ok("run study.toml");
    assert_eq!(study.values("took"), [1.5, 1.5]);
    let counters = study.view("counters");
    assert_eq!((&counters[0]["event"], counters[0]["count"].as_f64()), (&json!("steps"), Some(14.0)));
    assert!(study.view("runs")[0]["warnings"].to_string().contains("only a tally"));
}

#[test]
fn a_program_that_dies_under_a_profiler_that_returns_0_has_failed() {
    let study = study();
    study.edit("1.5\\\"", "1.5\\\"; ((RANK == 0)) || kill -SEGV $$");
    study.scalerun("run study.toml").exits(1);
    assert_eq!(study.states(), "failed=1");
}

#[test]
fn a_mended_parser_reads_again_without_running_again() {
    let study = study();
    study.write("plugins/tally/read.sh", &READER.replace("labels", "label"));
    study.scalerun("run study.toml").exits(1).says("line 1 from the parser of tally").says("`label`");
    study.write("plugins/tally/read.sh", "#!/bin/bash\necho '{\"problem\": \"0:1: torn\"}'\n");
    study.scalerun("run study.toml").exits(1).says("0:1: torn");
    assert_eq!(study.states(), "invalid=1");
    study.write("plugins/tally/read.sh", READER);
    study.ok("run study.toml");
    assert_eq!((study.values("counter"), study.ledger().len()), (vec![14.0], 2));
}

#[test]
fn a_file_whose_name_is_part_of_the_parsers_still_shapes_the_run() {
    let study = study();
    study.write("plugins/tally/read", "one");
    study.ok("run study.toml");
    study.write("plugins/tally/read", "two");
    assert_eq!(study.ok("plan study.toml --json").json()["pending_runs"], 1);
}

#[test]
fn faults_in_a_manifest_or_its_options_are_refused_at_their_line() {
    let faults = [
        ("command =", "comand =", "plugin.toml:3"),
        ("{{out_dir}}", "{{outdir}}", "out_dir"),
        ("\"integer\", default = 1", "\"integer\", default = 1.5", "a whole number"),
        ("\"integer\", default = 1", "\"list\", default = [], choices = [\"a\"]", "study.toml:9"),
        ("kind = \"profiler\"", "kind = \"profiler\"\nwraps = \"launcher-argument\"", "{{launch}}"),
    ];
    for (old, new, message) in faults {
        let study = study();
        study.write("plugins/tally/plugin.toml", &PROFILER.replace(old, new));
        study.scalerun("plan study.toml").exits(2).says(message);
    }
}

#[test]
fn plugins_lists_what_there_is() {
    let study = study();
    study.ok("plugins").says("perf-stat").says("Starts the ranks one after another").says("took");
    study.ok("plugins tally").says("step").says("What each rank adds");
    study.scalerun("plugins perf-stats").exits(2).says("perf-stat");
    study.write("plugins/broken/plugin.toml", "kind = 3");
    study.scalerun("plugins").exits(2).says("perf-stat").says("broken/plugin.toml:1");
}

#[test]
fn parse_prints_a_value_a_line() {
    let study = study();
    let lines = |words: &str| -> Vec<Value> {
        study.ok(words).stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    study.write("old.log", "rank 3 took 0.25\n");
    assert_eq!(
        lines("parse took old.log"),
        [json!({"metric": "took", "value": 0.25, "unit": "s", "labels": {"rank": 3}})]
    );
    study.write("counts/0", "5\n");
    assert_eq!(lines("parse tally counts")[0]["value"], 5.0);

    std::fs::copy(repository().join("tests/data/samples/perf/stat-events.csv"), study.dir.join("stat.csv"))
        .unwrap();
    let counted = lines("parse perf-stat stat.csv");
    assert!(counted.iter().any(|value| value["labels"]["event"] == "task-clock"));
    assert!(counted.iter().all(|value| value["labels"]["event"] != "cycles"));
    study.ok("parse perf-stat stat.csv").says("unsupported_counter");

    study.scalerun("parse perf-stat old.log").exits(1).says("old.log:1");
    study.scalerun("parse perf-stat absent").exits(2).says("absent");
    study.scalerun("parse in-turn old.log").exits(2).says("no parser");
}

#[test]
fn parse_prints_the_facts_of_a_ucx_log_and_reports_its_error() {
    let study = Study::new("");
    study.write("tcp.log", include_str!("../data/samples/ucx/log-level-info-tcp.txt"));
    let printed = study.ok("parse ucx tcp.log").stdout;
    let facts: Vec<Value> = printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(facts.contains(&json!({"fact": "ucx_transports", "text": "tcp"})), "{printed}");

    let error = "Invalid value for MAX_RNDV_RAILS: 'many'. Expected: unsigned integer";
    study.write("error.log", &format!("[1.5] [n1:7:0]  parser.c:1059 UCX  ERROR {error}\n"));
    study.ok("parse ucx error.log").says(&format!("{error} [ucx_error]"));
    study.scalerun("parse ucx study.toml").exits(1).says("found no line of a UCX log");
}

#[test]
#[ignore = "needs GNU time; run tests/run"]
fn the_profiler_in_the_manual_works() {
    let manual = include_str!("../../docs/plugins.md");
    let manifest = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let study = Study::new(
        "[run]\ncommand = 'dd if=/dev/zero of=/dev/null bs=32M count=1'\nmatrix.profiler = 'peak-memory'",
    );
    study.write("plugins/peak-memory/plugin.toml", manifest);
    study.ok("run study.toml");
    assert!((32_768.0..65_536.0).contains(&study.values("peak_memory")[0]));
}
