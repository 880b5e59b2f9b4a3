//! The keys and flags that shape a study's conclusions, and how its repeats are spread over jobs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::slurm::SITE;
use crate::support::Study;
use crate::support::lab::Lab;

/// A study whose runs report the time that `seconds`, an expression, gives. The shell adds the repeat as a decimal.
fn timed(seconds: &str, run: &str, analyze: &str) -> Study {
    Study::new(&format!(
        "[run]\ncommand = 'echo t={{{{x}}}}.{{{{repeat}}}}; echo ran >>\"$LEDGER\"'\nderive.x = \"{seconds}\"\n{run}\n\
         [metrics]\nt = {{ regex = 't=(\\S+)', unit = 's' }}\n[analyze]\nmetric = 't'\n{analyze}"
    ))
}

#[test]
fn the_keys_of_the_analysis_change_the_results_and_run_nothing_again() {
    let study = timed("n", "repeat = 6\nmatrix.n = [100, 800]", "");
    study.ok("run study.toml").says("add `workload = [\"n\"]`");
    assert_eq!((study.take_ledger().len(), study.view("effects").len()), (12, 1));
    study.edit(
        "metric = 't'",
        "metric = 't'\nworkload = 'n'\nstatistic = 'median'\nexclude = 'repeat == 1 and t < 200'",
    );
    study.edit("repeat = 6", "repeat = 6\nallocations = 2");
    study.ok("run study.toml").says("1 of 12 runs is excluded");
    assert_eq!((study.take_ledger().len(), study.view("effects").len()), (0, 0));
    let best = &study.view("ranking")[0];
    assert_eq!(json!([best["n"], best["mean"], best["statistic"]]), json!([5, 100.4, "median"]));
    assert_eq!(study.view("runs").len(), 12);
    assert!(study.read("campaigns/study/local/report.html").contains("1 of 12 runs is excluded"));
}

#[test]
fn slips_in_those_keys_are_refused_before_anything_runs() {
    for (run, analyze, why) in [
        ("", "workload = 'm'", "unknown axis"),
        ("", "statistic = 'mode'", "median"),
        ("", "exclude = 'hots == 1'", "hots"),
        ("", "exclude = 'host > 1'", "host"),
        ("allocations = 0", "", "from 1 up"),
    ] {
        let study = timed("n", &format!("matrix.n = [1, 2]\n{run}"), analyze);
        study.scalerun("run study.toml").exits(2).says(why);
        assert!(study.ledger().is_empty());
    }
}

#[test]
fn parameters_may_have_the_names_of_those_keys() {
    let matrix = "matrix = { allocations = [1, 2], workload = 3, statistic = 4, host = 5 }\nallocations = 2";
    let study = timed("allocations + workload + statistic + host", matrix, "");
    study.ok("run study.toml");
    assert_eq!(study.values("t"), [13.1, 14.1]);
    assert_eq!(study.view("summary")[0]["params"]["allocations"], 1);
}

#[test]
fn a_size_that_grows_with_the_cores_is_warned_of_until_the_scaling_is_weak() {
    let study = timed("10", "matrix.threads = [1, 2]\nderive.n = '1000 * cores'", "");
    study.edit("t={{x}}", "n={{n}} t={{x}}");
    study.ok("plan study.toml").says("n grows with the cores");
    study.ok("run study.toml").says("size_grows");
    study.edit("metric = 't'", "metric = 't'\nscaling = 'weak'");
    let weak = study.ok("run study.toml").says("Weak scaling holds to 2 threads");
    assert!(!weak.stderr.contains("grows with the cores"), "{}", weak.stderr);
}

#[test]
fn findings_are_wrapped_between_words() {
    let study = timed("10 * threads", "matrix.threads = [1, 2, 4]", "");
    let finding = |said: String| said[said.find("More threads").unwrap()..].trim().to_owned();
    let whole = finding(study.ok("run study.toml").stdout);
    let wrapped = finding(study.with_env("COLUMNS", "40").ok("run study.toml").stdout);
    assert!(wrapped.lines().all(|line| line.chars().count() <= 40), "{wrapped}");
    assert!(whole.len() > 80 && wrapped.split_whitespace().eq(whole.split_whitespace()), "{wrapped}");
}

#[test]
fn compare_is_strict_by_default_and_can_ignore_a_parameter() {
    let study = timed("1 + 0 * version", "repeat = 3\nmatrix.version = 1", "");
    study.ok("run study.toml --dir a");
    study.edit("version = 1", "version = 2");
    study.ok("run study.toml --dir b");
    study.scalerun("compare a b").exits(2).says("--ignore version");
    study.scalerun("compare a b --ignore verson").exits(2).says("version");
    study
        .scalerun("compare a b --ignore version")
        .exits(4)
        .says("Inconclusive")
        .says("repeats a side would rule one out");
    study.ok("compare a b --ignore version --no-strict");
    study.scalerun("compare a b --ignore version --no-strict --strict").exits(4);
    study.ok("compare a b --ignore version --strict --threshold 50%").says("No regression");
}

/// Each run notes its node count and its job. `t` is bash for the time that it reports.
fn on_slurm(lab: &Lab, t: &str, run: &str) -> Study {
    lab.serve(Study::new(&format!(
        "[run]\ncommand = 'echo {{{{nodes}}}} $SLURM_JOB_ID >>\"$LEDGER\"; echo t={t}'\ntimeout = '1m'\n\
         matrix.launcher = 'none'\n{run}\n[metrics]\nt.regex = 't=(\\S+)'\n[analyze]\nmetric = 't'\n{SITE}"
    )))
}

/// For each node count, how many jobs its runs were in.
fn jobs(study: &Study) -> Vec<usize> {
    let mut jobs: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for line in study.take_ledger() {
        let (nodes, job) = line.split_once(' ').unwrap();
        jobs.entry(nodes.to_owned()).or_default().insert(job.to_owned());
    }
    jobs.values().map(BTreeSet::len).collect()
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn each_point_gets_three_jobs_unless_the_study_says_otherwise() {
    let lab = Lab::up(&[]);
    let study = on_slurm(&lab, "$((1000 / {{nodes}} + {{repeat}}))", "repeat = 5\nmatrix.nodes = [1, 2]");
    assert_eq!(study.ok("plan study.toml --site slurm --json").json()["jobs"], 6);
    let spread = study.ok("run study.toml --site slurm").says("is between jobs");
    assert!(!spread.stderr.contains("one_allocation"), "{}", spread.stderr);
    assert_eq!(jobs(&study), [3, 3]);
    assert_eq!(study.view("summary")[0]["allocations"], 3);

    study.edit("repeat = 5", "repeat = 5\nallocations = 1");
    study.ok("run study.toml --site slurm --dir one").says("one_allocation");
    assert_eq!(jobs(&study), [1, 1]);
    study.edit("\nallocations = 1", "");
    study.ok("run study.toml --site slurm --dir one");
    assert!(study.ledger().is_empty());
    study.edit("repeat = 5", "repeat = 5\nallocations = 1");

    let planned =
        |study: &Study| study.ok("plan study.toml --site slurm --dir new --json").json()["jobs"].clone();
    study.edit("allocations = 1", "allocations = 9");
    assert_eq!(planned(&study), 10);
    study.edit("allocations = 9\nmatrix.nodes = [1, 2]", "matrix.threads = [1, 2]");
    assert_eq!(planned(&study), 3);
    study.edit("repeat = 5", "repeat = 2");
    assert_eq!(planned(&study), 2);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn adaptive_repeats_add_jobs_only_where_the_spread_is_between_jobs() {
    let lab = Lab::up(&[]);
    let run = "repeat = { min = 4, max = 8, precision = '1%' }\nallocations = 2";
    // Repeats 1 and 2 share a job, as do 3 and 4.
    for (t, expected) in [("$((100 + 50 * ({{repeat}} > 2)))", 6), ("$((100 + 50 * ({{repeat}} % 2)))", 3)] {
        let study = on_slurm(&lab, t, run);
        study.ok("run study.toml --site slurm");
        assert_eq!((study.states(), jobs(&study)), ("succeeded=8".to_owned(), vec![expected]), "{t}");
    }
}
