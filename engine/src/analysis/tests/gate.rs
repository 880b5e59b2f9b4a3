//! What `compare` and references let pass, and what they blame on the program.

use super::Conclusion::{Inconclusive, NoRegression, Regression};
use super::*;
use crate::analysis::compare::compare_cases;
use crate::analysis::views::acceptance::{self, Grade};
use crate::model::dataset::Tolerance;
use crate::model::dataset::{Build, Reference, Run};
use crate::model::measure::Warning;
use crate::model::state::State;

fn campaign(factor: f64) -> Dataset {
    let study = Study::new().numbers("threads", [1, 2]).repeat(5);
    study.times(|point, repeat| factor * jitter(repeat) / number(point, "threads"))
}

fn with_runs(mut dataset: Dataset, change: impl Fn(&mut Run)) -> Dataset {
    dataset.points.iter_mut().flat_map(|point| &mut point.runs).for_each(change);
    dataset
}

fn waiting(dataset: Dataset, share: f64) -> Dataset {
    with_runs(dataset, |run| run.outcome.provenance.as_mut().unwrap().waiting = share)
}

fn ending(state: State, repeats: u32) -> Dataset {
    let mut dataset = campaign(1.0);
    dataset.points[1].runs.iter_mut().take(repeats as usize).for_each(|run| run.outcome.state = state);
    dataset
}

fn conclusion(a: &Dataset, b: &Dataset) -> Conclusion {
    compare(a, b, 0.05).conclusion()
}

#[test]
fn a_wait_for_a_cpu_neither_makes_a_regression_nor_hides_one() {
    for ((time_a, wait_a), (time_b, wait_b), expected) in [
        ((1.0, 0.0), (1.0, 0.0), NoRegression),
        ((1.0, 0.0), (1.1, 0.0), Regression),
        ((1.0, 0.01), (1.1, 0.02), Regression),
        ((1.0, 0.1), (1.0, 0.1), NoRegression),
        ((1.0, 0.0), (1.25, 0.2), Inconclusive),
        ((1.0, 0.4), (1.4, 0.42), Inconclusive),
        ((1.0, 0.0), (3.0, 0.2), Regression),
        ((1.25, 0.2), (1.25, 0.0), Inconclusive),
        ((1.25, 0.2), (1.0, 0.0), NoRegression),
    ] {
        let comparison =
            compare(&waiting(campaign(time_a), wait_a), &waiting(campaign(time_b), wait_b), 0.05);
        let said = text(&comparison, Format::Table);
        assert_eq!(comparison.conclusion(), expected, "{time_a} {wait_a} {time_b} {wait_b}: {said}");
        assert_eq!(said.contains("waiting for a CPU took"), expected == Inconclusive, "{said}");
    }
}

#[test]
fn a_wait_that_cost_its_run_nothing_excuses_nothing() {
    let b = with_runs(campaign(1.1), |run| {
        run.outcome.provenance.as_mut().unwrap().waiting = if run.repeat == 2 { 0.9 } else { 0.0 };
    });
    assert_eq!(conclusion(&campaign(1.0), &b), Regression);
}

#[test]
fn a_single_job_explains_a_small_difference_and_not_a_large_one() {
    let in_one = |factor, name| in_jobs(campaign(factor), name, |_, _| 0);
    for (factor, expected) in
        [(1.0, Inconclusive), (1.1, Inconclusive), (2.0, Regression), (0.5, NoRegression)]
    {
        assert_eq!(conclusion(&in_one(1.0, "a"), &in_one(factor, "b")), expected, "{factor}");
    }
}

#[test]
fn other_hardware_or_a_mix_of_programs_could_explain_anything() {
    let elsewhere = |factor| {
        with_runs(campaign(factor), |run| run.outcome.provenance.as_mut().unwrap().cpu_model = "Other".into())
    };
    let mixed = |factor| {
        with_runs(campaign(factor), |run| run.warnings.push(Warning::new("mixed_provenance", "they differ")))
    };
    for factor in [1.0, 3.0] {
        for (b, code) in [(elsewhere(factor), "other_hardware"), (mixed(factor), "mixed_provenance")] {
            let comparison = compare(&campaign(1.0), &b, 0.05);
            let rows: Vec<Json> = serde_json::from_str(&text(&comparison, Format::Json)).unwrap();
            assert_eq!((comparison.conclusion(), &rows[0]["withheld"]), (Inconclusive, &json!([code])));
        }
    }
    let options = Options { threshold: 0.05, ignored: &["hardware".into()], is_side_by_side: false };
    assert!(compare_cases(&[campaign(1.0)], &[elsewhere(3.0)], options).unwrap().regressed());
}

#[test]
fn only_the_programs_own_new_failures_are_a_regression() {
    let whole = campaign(1.0);
    for (a, b, expected) in [
        (&whole, ending(State::Failed, 1), Regression),
        (&whole, ending(State::TimedOut, 5), Regression),
        (&whole, ending(State::Cancelled, 5), Inconclusive),
        (&whole, ending(State::Lost, 1), Inconclusive),
        (&whole, ending(State::Pending, 5), Inconclusive),
        (&whole, ending(State::Blocked, 5), Inconclusive),
        (&ending(State::Failed, 1), ending(State::Failed, 1), NoRegression),
        (&ending(State::Failed, 1), ending(State::Failed, 2), Inconclusive),
        (&ending(State::Failed, 1), ending(State::Failed, 5), Regression),
        (&ending(State::Failed, 5), ending(State::Failed, 5), NoRegression),
        (&ending(State::Pending, 5), campaign(1.0), NoRegression),
    ] {
        assert_eq!(conclusion(a, &b), expected, "{:?} {:?}", a.states(), b.states());
    }
    let mut unbuilt = ending(State::Blocked, 5);
    let outcome = ending(State::Failed, 1).points[1].runs[0].outcome.clone();
    unbuilt.builds.push(Build { params: Default::default(), outcome });
    assert_eq!(conclusion(&whole, &unbuilt), Regression);
}

#[test]
fn simulated_campaigns_in_three_jobs_pass_when_equal_and_fail_when_slower() {
    let mut noise = Noise::new(40);
    for (factor, expected) in [(1.0, NoRegression), (1.1, Regression)] {
        let right =
            frequency(&format!("{expected:?} at {factor}, 1% noise, 5 repeats in 3 jobs"), 500, || {
                let [a, b] = [(1.0, "a"), (factor, "b")].map(|(time, name)| {
                    let study = Study::new().numbers("threads", [1, 2, 4]).repeat(5);
                    in_jobs(study.times(|_, _| noise.around(time, 0.01)), name, |_, repeat| {
                        (repeat - 1) * 3 / 5
                    })
                });
                conclusion(&a, &b) == expected
            });
        assert!(right >= 0.95, "{right}");
    }
}

#[test]
fn a_reference_is_missed_when_every_run_is_outside() {
    let grade = |times: &[f64]| {
        let mut dataset = sample(times);
        let reference = Reference {
            metric: "wall_time".into(),
            value: "1".into(),
            below: None,
            above: Some(Tolerance::Fixed(0.2)),
        };
        dataset.question.references.push(reference);
        acceptance::checks(&dataset)[0].grade()
    };
    assert_eq!(grade(&[8.1, 310.4, 215.9]), Grade::Fail);
    assert_eq!(grade(&[1.1, 310.4, 215.9]), Grade::Unsure);
    assert_eq!(grade(&[1.1, 1.11, 1.09]), Grade::Pass);
    assert_eq!([grade(&[1.1]), grade(&[1.3])], [Grade::Pass, Grade::Fail]);
}

#[test]
fn the_report_draws_all_nodes_in_one_chart_however_many_they_are() {
    for nodes in [60, 400] {
        let mut dataset =
            Study::new().numbers("host", 0..nodes).times(|point, _| 1.0 + number(point, "host") / 100.0);
        let reference = Reference {
            metric: "wall_time".into(),
            value: "1".into(),
            below: None,
            above: Some(Tolerance::Fixed(0.2)),
        };
        dataset.question.references.push(reference);
        let page = crate::report::render(&[&[dataset]]).unwrap();
        let first = page.split("<section ").nth(1).unwrap();
        assert!(first.starts_with("id=\"references\""));
        assert_eq!(first.matches("<figure ").count(), 1);
        assert_eq!(first.matches(" class=\"v\"").count(), nodes as usize);
    }
}

#[test]
fn cpu_time_is_suggested_only_where_it_would_decide() {
    let said = |cpu: fn(u32) -> f64| {
        let runs = Study::new().repeat(5).measure(|_, repeat| {
            vec![time(jitter(repeat).powi(100)), Measurement::new("user_time", cpu(repeat), Some("s"))]
        });
        text(&compare(&runs, &runs, 0.05), Format::Table).contains("--metric user_time")
    };
    assert!(said(|repeat| 0.7 * jitter(repeat)));
    assert!(!said(|repeat| 0.7 * jitter(repeat).powi(100)));
    assert!(!said(|repeat| 0.01 * jitter(repeat)));
}
