//! Metrics read from files, small and larger than a window.

use proptest::prelude::*;

use super::window::{SPAN_BYTES, WINDOW_BYTES};
use super::*;
use crate::model::value::Value;
use crate::testing::{file, seeded};

fn rule(source: Source, pick: Option<Pick>) -> Rule {
    let (name, file) = ("t".to_owned(), "stdout".to_owned());
    let place = crate::error::SourceFile::new("study.toml", "").whole();
    Rule { name, source, file, pick, unit: None, better: Better::Lower, optional: false, place }
}

fn regex(pattern: &str, pick: Option<Pick>) -> Rule {
    rule(Source::Regex(compile(pattern).unwrap()), pick)
}

fn json(pointer: &str, labels: &[(&str, &str)]) -> Rule {
    let labels = labels.iter().map(|&(name, pointer)| (name.to_owned(), pointer.to_owned())).collect();
    rule(Source::Json { pointer: pointer.to_owned(), labels }, None)
}

fn numbers(rule: &Rule, output: impl AsRef<[u8]>) -> Vec<f64> {
    let reading = read(rule, &[file(output).path()]);
    assert_eq!(reading.problems, [""; 0]);
    reading.values.iter().map(|value| value.value).collect()
}

fn problem(rule: &Rule, output: impl AsRef<[u8]>) -> String {
    let reading = read(rule, &[file(output).path()]);
    assert_eq!((reading.values.len(), reading.problems.len()), (0, 1), "{reading:?}");
    reading.problems.concat()
}

#[test]
fn a_regex_sees_cleaned_lines() {
    let output = b"\xef\xbb\xbfSolve \xff:\r\n  time = \x1b[1m1.5D+03\x1b[0m\r\n";
    assert_eq!(numbers(&regex(r"^Solve .:\n +time = (\S+)$", None), output), [1500.0]);
    assert_eq!(numbers(&regex(r"^t=(.+)$", Some(Pick::Last)), "t=1\rt=2\rdone\n"), [2.0]);
}

#[test]
fn named_groups_label_the_value_and_pick_works_within_a_label_set() {
    let output = "8 a 3\n16 a 10\n8 a 1\n8 a 2\n";
    let picks = [Pick::First, Pick::Last, Pick::Min, Pick::Max, Pick::Sum, Pick::Mean];
    let pattern = r"(?<size>\d+) (?<kind>\w) (?<value>\S+)";
    for (pick, expected) in picks.into_iter().zip([3.0, 2.0, 1.0, 3.0, 6.0, 2.0]) {
        assert_eq!(numbers(&regex(pattern, Some(pick)), output), [expected, 10.0], "{pick:?}");
    }
    let rule = Rule { unit: Some("us".into()), better: Better::Higher, ..regex(pattern, Some(Pick::Max)) };
    let expected = Measurement { better: Better::Higher, ..Measurement::new("t", 3.0, Some("us")) };
    let expected = expected.labelled("size", Value::Int(8)).labelled("kind", Value::text("a"));
    assert_eq!(read(&rule, &[file(output).path()]).values[0], expected);
}

#[test]
fn matches_that_differ_or_are_malformed_name_their_lines() {
    let rule = regex(r"t=(\S+)", None);
    assert_eq!(numbers(&rule, "t=1\nt=1.0\n"), [1.0]);
    assert!(problem(&rule, "\nt=1\nt=2\n").starts_with("metric `t`: stdout:3: found 2, but 1 on line 2;"));
    assert_eq!(problem(&rule, "\nt=-nan"), "metric `t`: stdout:2: `-nan` is not a finite number");
    assert!(problem(&regex(r"t=(\S+)", Some(Pick::Min)), "t=1\nt=x\nt=2").contains("stdout:2: `x`"));
    assert!(problem(&regex(r"t=(\S+)", Some(Pick::Sum)), "t=1e308 t=1e308").contains("too large"));
    assert_eq!(numbers(&regex(r"t=(\S+)", Some(Pick::Last)), "t=inf\nt=2"), [2.0]);
}

#[test]
fn only_an_optional_metric_may_be_missing() {
    let needed = regex(r"t=(\S+)", None);
    let optional = Rule { optional: true, ..needed.clone() };
    let folder = tempfile::tempdir().unwrap();
    let absent = folder.path().join("absent");
    assert_eq!(problem(&needed, ""), r"metric `t`: nothing in stdout matches `t=(\S+)`");
    assert_eq!(read(&needed, &[&absent]).problems, ["metric `t`: the run left no file stdout"]);
    assert_eq!(read(&optional, &[&absent]), Reading::default());
    assert_eq!(numbers(&optional, "other"), [0.0; 0]);
    assert!(problem(&optional, "t=nan").contains("finite"));
    assert!(read(&optional, &[folder.path()]).problems[0].contains("not an ordinary file"));
}

#[test]
fn a_pipe_is_not_waited_for() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    assert!(read(&regex("(.)", None), &[&pipe]).problems[0].contains("not an ordinary file"));
    assert!(contains(&compile("done").unwrap(), &pipe).is_err());
}

#[test]
fn a_bad_regex_is_explained_on_one_line() {
    assert_eq!(compile("a(b").unwrap_err(), "malformed regex: unclosed group");
}

#[test]
fn json_is_found_among_other_lines() {
    let output = "OMP: pid 7 bound to OS proc set {0,1}\n[0] MPI startup(): x\n\
                  * Info: Process launched (host a, process 7){\"pp\": 64, \"tg\": -nan, \"speed\": 1.5}\r\n\
                  [1,0]<stdout>:{\"pp\": 128, \"s\": \"}\\\" nan\", \"tg\": inf, \"speed\": \"2.5\"}\n{\"other\": 1,\n";
    let reading = read(&json("/speed", &[("pp", "/pp")]), &[file(output).path()]);
    let expected = |pp, speed| Measurement::new("t", speed, None).labelled("pp", Value::Int(pp));
    assert_eq!((reading.values, reading.problems), (vec![expected(64, 1.5), expected(128, 2.5)], vec![]));
    assert!(problem(&json("/tg", &[("pp", "/pp")]), output).contains("stdout:3: `-nan`"));
    assert!(problem(&json("/speed", &[("n", "/n")]), output).contains("stdout:3: label `n`"));
    assert!(problem(&json("/0", &[]), output).contains("no JSON in stdout has a value at `/0`"));
}

#[test]
fn json_may_span_lines() {
    let output = "banner\n[\nOMP: thread 1 {0}\n  {\n  \"a\": {\"t\": 1},\n  \"b\": [NaN, 2]\n  }\n]\nbye\n";
    assert_eq!(numbers(&json("/0/b/1", &[]), output), [2.0]);
    assert!(problem(&json("/t", &[]), output).contains("no JSON"));
    assert!(problem(&json("/0/a", &[]), output).contains("a list or an object"));
    assert_eq!(numbers(&json("/t", &[]), "{\"t\": 1, \"inner\": [\n{\"t\": 2}\n]}"), [1.0]);
    let overflowed = "{\"t\": [\n1,\n****,\n3,\n4]}";
    assert_eq!(numbers(&json("/t/2", &[]), overflowed), [3.0]);
    assert!(problem(&json("/t/1", &[]), overflowed).contains("****"));
    assert_eq!(numbers(&json("", &[]), "hello\n2.5\n"), [2.5]);
}

#[test]
fn unclosed_braces_in_other_lines_are_passed_over() {
    let output = "section {\n".repeat(50_000) + "result: {\n\"t\": 4\n}\n";
    assert_eq!(numbers(&json("/t", &[]), output), [4.0]);
}

#[test]
fn broken_json_that_holds_the_metric_is_not_passed_over() {
    let rule = Rule { pick: Some(Pick::Last), ..json("/t", &[]) };
    assert!(problem(&rule, "{\"t\": 1}\n{\"t\": 2").contains("stdout:2: the JSON is cut off"));
    assert!(problem(&rule, "{\"t\": 1,5}\n").contains("LC_ALL=C"));
}

#[test]
fn every_match_counts_once_wherever_the_windows_meet() {
    // The padding is not ASCII and the record's length is odd, so windows end inside every kind of text.
    let record = format!("at=7 {}\nt=12\n{{\"n\": 1,\n\"t\": 3}}\n", "é".repeat(499));
    let count = 2 * WINDOW_BYTES / record.len();
    let output = record.repeat(count);
    let sum = |rule: Rule| numbers(&Rule { pick: Some(Pick::Sum), ..rule }, &output)[0];
    assert_eq!(sum(regex(r"^t=(\d+)\n\{", None)), 12.0 * count as f64);
    assert_eq!(sum(json("/t", &[])), 3.0 * count as f64);
    let conflict = problem(&regex(r"^t=(\d+)", None), format!("{output}t=13"));
    assert!(conflict.contains(&format!("stdout:{}: found 13", 4 * count + 1)), "{conflict}");
    let mut seen = 0;
    lines(file(&output).path(), |line| seen += usize::from(line.text == "t=12" && line.number % 4 == 2))
        .unwrap();
    assert_eq!(seen, count);
}

#[test]
fn the_edge_of_a_window_is_not_the_edge_of_a_line() {
    let output = file(format!("a{}t=5", "x".repeat(2 * WINDOW_BYTES)));
    let has = |pattern| contains(&compile(pattern).unwrap(), output.path()).unwrap();
    assert_eq!([has("^x"), has("x$"), has("xt=5$")], [false, false, true]);
    assert_eq!(read(&regex(r"t=(\d)", None), &[output.path()]).values[0].value, 5.0);
    assert!(read(&regex("a(x+)", None), &[output.path()]).problems[0].contains("narrow the regex"));
    let long = format!("{{\"t\": 1, \"s\": \"{}\"}}", "x".repeat(WINDOW_BYTES + SPAN_BYTES));
    assert!(problem(&json("/t", &[]), long).contains("limited to 1 MiB"));
}

#[test]
fn label_sets_are_limited() {
    let output: String = (0..=tally::MAX_LABEL_SETS).map(|index| format!("1 {index}\n")).collect();
    assert!(problem(&regex(r"(1) (?<i>\d+)", None), output).contains("more than 100000 label sets"));
}

#[test]
fn a_tail_is_clean_and_bounded() {
    assert_eq!(tail(file(b"a\nb\r\n10%\r\x1b[31mfailed\x07\xff\n\n").path(), 2), "b\nfailed\u{fffd}");
    assert_eq!(tail(file("x".repeat(100_000)).path(), 5).len() as u64, TAIL_BYTES);
    assert_eq!(tail(file("x".repeat(100_000) + "\nend\n").path(), 5), "end");
    assert_eq!(tail(&tempfile::tempdir().unwrap().path().join("absent"), 5), "");
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_output_gives_values_or_a_problem(
        output in prop::collection::vec(prop::sample::select(&b"{{}}[]\"\"t:,1.-\\\n\r \x1b\xff"[..]), 0..40),
    ) {
        let output = file(output);
        for rule in [json("/t", &[]), json("/0", &[("l", "/1")]), json("", &[]), regex("(1*)(?<l>.?)", None)] {
            let reading = read(&rule, &[output.path()]);
            prop_assert_ne!(reading.values.is_empty(), reading.problems.is_empty());
        }
        prop_assert!(tail(output.path(), 2).lines().count() <= 2);
    }

    #[test]
    fn printed_json_is_read_back(value in prop::num::f64::NORMAL, name in "\\PC{0,12}", pretty: bool) {
        let document = serde_json::json!({ "run": { "name": name, "t": [value] } });
        let output = if pretty { format!("start\n{document:#}\n") } else { format!("start {document}") };
        let reading = read(&json("/run/t/0", &[("name", "/run/name")]), &[file(output).path()]);
        prop_assert_eq!(reading.values, [Measurement::new("t", value, None).labelled("name", Value::label(&name))]);
    }
}
