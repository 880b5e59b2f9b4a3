//! The factors of efficiency, the causes that they show, MPI calls and phases.

use super::*;
use crate::model::dataset::Scaling;
use crate::model::measure::Warning;

fn seconds(metric: &str, value: f64, label: &str, text: &str) -> Measurement {
    Measurement::new(metric, value, Some("s")).labelled(label, Value::label(text))
}

/// A run whose ranks have one thread, work for these times, and are all in MPI for `together` more.
fn run(work: &[f64], together: f64) -> Vec<Measurement> {
    let (ranks, useful) = (work.len() as f64, work.iter().sum::<f64>());
    let most = work.iter().copied().fold(0.0, f64::max);
    let parts = [
        ("useful", useful),
        ("mpi_balance", ranks * most - useful),
        ("mpi_communication", ranks * together),
        ("openmp_serial", 0.0),
        ("openmp_balance", 0.0),
    ];
    let mut values = Vec::from(parts.map(|(part, value)| seconds("core_time", value, "part", part)));
    values.extend(
        work.iter().zip(0..).map(|(work, rank)| seconds("rank_work_time", *work, "rank", &format!("{rank}"))),
    );
    values.push(seconds("mpi_call_time", ranks * (most + together) - useful, "call", "MPI_Allreduce"));
    values.push(time(most + together));
    values
}

fn imbalanced(heavy_rank: impl Fn(u32) -> usize) -> Dataset {
    Study::new().numbers("ranks", [1, 2, 4]).repeat(2).measure(|point, repeat| match point.shape.ranks {
        1 => run(&[36.0], 0.0),
        2 => run(&[19.0, 17.0], 1.0),
        _ => run(&[0, 1, 2, 3].map(|rank| if rank == heavy_rank(repeat) { 18.0 } else { 22.0 / 3.0 }), 2.0),
    })
}

#[test]
fn the_factors_multiply_and_the_lowest_is_the_cause() {
    let dataset = imbalanced(|_| 3);
    let found = rows(View::Efficiency, &dataset);
    assert_eq!(field(&found, "cause"), json!([null, "mpi_balance", "mpi_balance"]));
    let expected = [
        ("mpi_balance", 10.0 / 18.0),
        ("mpi_communication", 0.9),
        ("openmp_serial", 1.0),
        ("openmp_balance", 1.0),
        ("computation", 0.9),
        ("parallel", 0.5),
        ("global", 0.45),
    ];
    expected.into_iter().for_each(|(name, value)| assert_near(found[2][name].clone(), value, 1e-9));
    assert_near(rows(View::Scaling, &dataset)[2]["efficiency"].clone(), 0.45, 1e-9);
    assert_near(rows(View::Mpi, &dataset)[2]["share"].clone(), 50.0, 1e-9);
}

#[test]
fn a_finding_names_the_cause_where_it_starts_and_a_rank_that_is_always_the_busiest() {
    assert_says(
        &findings(&imbalanced(|_| 3)),
        "Beyond 2 ranks most of the loss is imbalance between ranks: rank 3 works 1.8× the mean at 4 ranks. Look at",
    );
    assert_says(
        &findings(&imbalanced(|repeat| repeat as usize)),
        "the busiest rank, not always the same, works 1.8×",
    );
    let mut disturbed = imbalanced(|_| 3);
    for run in &mut disturbed.points[2].runs {
        run.outcome.provenance.as_mut().unwrap().waiting = 0.4;
        run.warnings.push(Warning::new("disturbed", "it waited"));
    }
    assert_says(
        &findings(&disturbed),
        "the cause of the loss cannot be told: other work took 40% of its time",
    );
    assert!(!findings(&disturbed).concat().contains("imbalance"));
    let single = |work: f64, together: f64| {
        findings(&Study::new().numbers("ranks", [2]).measure(|_, _| run(&[10.0, work], together))).join("\n")
    };
    assert_eq!(single(7.0, 2.0), "");
    let both = single(5.0, 10.0);
    assert!(
        both.starts_with("At 2 cores most of the loss is communication: MPI_Allreduce takes longest"),
        "{both}"
    );
    assert!(both.ends_with("Also under 80%: mpi_balance (75%)."), "{both}");
}

#[test]
fn computation_is_against_the_baseline_and_for_each_core_in_weak_scaling() {
    let study = || Study::new().numbers("ranks", [1, 2, 4]);
    let mut dataset = study().measure(|point, _| run(&vec![8.0; point.shape.ranks as usize], 0.0));
    let computation = |dataset: &Dataset| field(&rows(View::Efficiency, dataset), "computation");
    assert_eq!(computation(&dataset), json!([1.0, 0.5, 0.25]));
    assert_says(&findings(&dataset), "the cores together compute 4.0× as long as in the baseline at 4 ranks");
    dataset.question.baseline.insert("ranks".into(), Value::Int(2));
    assert_eq!(computation(&dataset), json!([2.0, 1.0, 0.5]));
    dataset.question.scaling = Scaling::Weak;
    assert_eq!(computation(&dataset), json!([1.0, 1.0, 1.0]));
}

#[test]
fn a_factor_that_is_not_known_is_absent_with_all_that_rests_on_it() {
    let mut dataset = imbalanced(|_| 3);
    for value in dataset.points[0].runs.iter_mut().flat_map(|run| &mut run.values) {
        if value.labels.get("part") == Some(&Value::text("useful")) {
            value.labels.insert("part".into(), Value::text("unseen"));
        }
    }
    let found = rows(View::Efficiency, &dataset);
    for name in ["global", "computation", "cause"] {
        assert_eq!(field(&found, name), json!([null, null, null]));
    }
    assert_eq!(field(&found, "openmp_serial"), json!([null, 1.0, 1.0]));
    assert!(codes(&found[2]).contains(&"no_baseline"));
    assert_says(&findings(&dataset), "the largest loss that could be measured is imbalance between ranks");
}

#[test]
fn each_phase_has_its_share_and_its_own_speedup() {
    let dataset = Study::new().numbers("ranks", [1, 4]).measure(|point, _| {
        let pair = 12.0 / number(point, "ranks");
        let phases = [("Pair", pair), ("Output", 3.0), ("Total", pair + 3.0)];
        let mut values = Vec::from(phases.map(|(name, value)| seconds("timer", value, "phase", name)));
        values.extend(run(&[1.0, 2.0], 0.0));
        values
    });
    let found = rows(View::Phases, &dataset);
    assert_eq!(field(&found, "share"), json!([80.0, 20.0, null, 50.0, 50.0, null]));
    assert_eq!(field(&found, "speedup"), json!([1.0, 1.0, 1.0, 4.0, 1.0, 2.5]));
}

#[test]
fn a_function_that_the_baseline_lacks_can_be_the_one_that_grows() {
    let dataset = Study::new().numbers("ranks", [1, 2, 4]).measure(|point, _| {
        let ranks = number(point, "ranks");
        let mut values =
            vec![time(8.0 / ranks + ranks - 1.0), seconds("function_time", 8.0, "function", "solve")];
        values.extend(
            (ranks > 1.0).then(|| seconds("function_time", ranks * (ranks - 1.0), "function", "exchange")),
        );
        values
    });
    let found = rows(View::Functions, &dataset);
    assert_eq!((&found[0]["function"], &found[0]["stops_at_cores"]), (&json!("exchange"), &json!(2)));
    assert!(found[0]["speedup"].is_null());
    assert_says(
        &findings(&dataset),
        "All of the loss at 4 ranks is in exchange. If that scaled, the run would be 2.5× faster.",
    );
}

#[test]
fn sleep_is_a_cause_of_its_own_and_contention_leaves_none() {
    let with = |off_cpu: f64, contention: f64| {
        Study::new().numbers("ranks", [2]).measure(|_, _| {
            let mut values = run(&[10.0, 10.0], 0.0);
            values.push(seconds("core_time", off_cpu, "part", "off_cpu"));
            values.push(seconds("core_time", contention, "part", "contention"));
            values
        })
    };
    let row = rows(View::Efficiency, &with(20.0, 10.0)).remove(0);
    for (name, value) in
        [("off_cpu", 0.5), ("contention", 0.8), ("parallel", 0.4), ("mpi_communication", 1.0)]
    {
        assert_near(row[name].clone(), value, 1e-9);
    }
    assert_says(&findings(&with(20.0, 0.0)), "waiting for files or devices: it sleeps for 50% of its time");
    assert_says(&findings(&with(0.0, 20.0)), "cannot be told: other work took 50% of its time");
    let mut starved = with(20.0, 10.0);
    assert_eq!(row["cause"], "off_cpu");
    starved.points[0]
        .runs
        .iter_mut()
        .for_each(|run| run.warnings.push(crate::model::measure::Warning::new("starved", "it waited")));
    assert_eq!(rows(View::Efficiency, &starved)[0]["cause"], "contention");
    let earlier = rows(View::Efficiency, &imbalanced(|_| 3)).remove(2);
    assert!(earlier["off_cpu"].is_null() && earlier["contention"].is_null());
}
