//! Studies whose plain figures would answer another question than the user's.

use super::*;

#[test]
fn a_hybrid_study_is_also_measured_against_its_fewest_cores() {
    let study = Study::new().numbers("ranks", [1, 2, 4]).numbers("threads", [1, 2, 4, 8]);
    let mut dataset = study.times(|point, _| 80.0 / number(point, "threads"));
    let last = rows(View::Scaling, &dataset).pop().unwrap();
    let figures = ["cores", "efficiency", "overall_speedup", "overall_efficiency"].map(|name| &last[name]);
    assert_eq!(json!(figures), json!([32, 1.0, 8.0, 0.25]));
    assert_says(&findings(&dataset), "Use ranks=1 threads=8.");
    assert_says(&findings(&dataset), "More ranks do not make it faster");
    dataset.question.over = Some("cores".into());
    let one_curve = rows(View::Scaling, &dataset);
    assert_eq!((one_curve.len(), &one_curve[11]["efficiency"]), (12, &json!(0.25)));
}

#[test]
fn a_curve_is_told_once_where_the_cores_are_its_threads() {
    let study = Study::new().numbers("ranks", [1, 2]).numbers("threads", [1, 2, 4]).repeat(3);
    let mut dataset = study.times(|point, repeat| 80.0 * jitter(repeat) / number(point, "threads"));
    dataset.points.retain(|point| point.shape.ranks == 1);
    let said = findings(&dataset).concat();
    assert!(said.matches("Scales well").count() == 1 && said.contains("Use 4 threads."), "{said}");
}

#[test]
fn a_problem_size_is_suggested_as_a_workload_and_then_never_compared() {
    let study = Study::new().numbers("length", [1000, 8000]).numbers("threads", [1, 2]).repeat(3);
    let mut dataset =
        study.times(|point, repeat| jitter(repeat) * number(point, "length") / number(point, "threads"));
    assert_says(&findings(&dataset), "add `workload = [\"length\"]`");
    assert!(!findings(&dataset).concat().contains("slower"));
    assert_eq!(rows(View::Effects, &dataset).len(), 1);
    dataset.question.workload = vec!["length".into()];
    assert!(rows(View::Effects, &dataset).is_empty() && rows(View::Variants, &dataset).is_empty());
    assert_eq!(field(&rows(View::Ranking, &dataset), "rank"), json!([1, 2, 1, 2]));
    assert!(!findings(&dataset).concat().contains("workload"));
}

#[test]
fn a_slowdown_is_called_a_slowdown() {
    let dataset =
        Study::new().numbers("threads", [1, 2, 4]).times(|point, _| 10.0 * number(point, "threads"));
    let expected = "More threads make it slower: 2.0× the time at 2 threads, 4.0× at 4 threads. Use 1 thread. \
                    Baseline: 10 s at 1 thread.";
    assert_eq!(findings(&dataset), [expected]);
}

#[test]
fn a_speedup_within_the_noise_gives_no_advice() {
    let study = Study::new().numbers("threads", [1, 2]).repeat(2);
    let sentences = findings(&study.times(|point, repeat| f64::from(repeat) / number(point, "threads")));
    assert!(sentences[0].starts_with("Too noisy to tell") && !sentences[0].contains("Use"), "{sentences:?}");
}

#[test]
fn a_fall_beyond_the_best_size_is_told_only_if_the_repeats_show_it() {
    let sentence = |spread| {
        let study = Study::new().numbers("threads", [1, 2, 4]).repeat(5);
        let dataset = study.times(|point, repeat| match point.shape.threads {
            4 => 0.6 * jitter(repeat).powi(spread),
            threads => jitter(repeat) / f64::from(threads),
        });
        findings(&dataset).remove(0)
    };
    assert!(sentence(1).contains("Going on to 4 threads makes it slower again"), "{}", sentence(1));
    assert!(sentence(200).contains("Going on to 4 threads shows no gain"), "{}", sentence(200));
}

#[test]
fn nothing_is_claimed_from_a_time_of_zero() {
    let times = [[0.04; 3], [0.02; 3], [0.0, 0.01, 0.0]];
    let time = |place: u32, repeat: u32| times[place as usize][repeat as usize - 1];
    let study = Study::new().numbers("threads", [1, 2, 4]).repeat(3);
    let mut curve = study.times(|point, repeat| time(point.shape.threads.ilog2(), repeat));
    annotate(&mut curve);
    let last = rows(View::Scaling, &curve).pop().unwrap();
    assert!(last["speedup"].is_null() && codes(&last).contains(&"zero_time"));
    assert_says(&findings(&curve), "Nothing is known at 4 threads, where wall_time is 0.");
    assert_eq!(rows(View::Ranking, &curve).len(), 2);
    let study = Study::new().names("cc", &["a", "b"]).repeat(3);
    let variants = study.times(|point, repeat| time(if is(point, "cc", "a") { 0 } else { 2 }, repeat));
    assert!(rows(View::Variants, &variants)[0]["ratio"].is_null());
    assert_eq!(findings(&variants), [""; 0]);
}
