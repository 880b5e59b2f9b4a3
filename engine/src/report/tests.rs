//! Datasets that would take long to run, or that no program at hand gives. `tests/topics/report.rs` has the rest.

#[allow(dead_code, reason = "the integration tests use the rest")]
#[path = "../../../tests/support/browser.rs"]
mod browser;

use std::sync::Arc;
use std::time::{Duration, Instant};

use proptest::prelude::*;

use super::chart::{Scale, Spacing};
use super::{render, stamp};
use crate::analysis::testing::{self, Noise, Study, number, rate, time};
use crate::model::dataset::{Dataset, Scaling, Statistic};
use crate::model::measure::Measurement;
use crate::model::provenance::NodeRecord;
use crate::model::value::Value;
use browser::Browser;

fn section(dataset: &Dataset, id: &str) -> String {
    let page = render(&[std::slice::from_ref(dataset)]).unwrap();
    let (_, rest) =
        page.split_once(&format!("<section id=\"{id}\">")).unwrap_or_else(|| panic!("no section {id}"));
    rest.split_once("</section>").unwrap().0.to_owned()
}

#[track_caller]
fn assert_has(html: &str, texts: &[&str]) {
    texts.iter().for_each(|text| assert!(html.contains(text), "no {text:?} in\n{html}"));
}

fn labelled(metric: &str, value: f64, labels: &[(&str, &str)]) -> Measurement {
    labels
        .iter()
        .fold(Measurement::new(metric, value, None), |it, (name, text)| it.labelled(name, Value::label(text)))
}

#[test]
fn a_scaling_curve_has_its_figures_the_ideal_and_the_fit() {
    let html = section(&testing::amg(), "scaling");
    assert_eq!(html.matches("<svg").count(), 3);
    let fit = "USL fit: contention 0.0546, coherency 0.000248";
    assert_has(
        &html,
        &["threads=96 (192 cores)\n14.78 s", "(192 cores)\n11.73<", "(192 cores)\n12.22 %", ">ideal<", fit],
    );
}

#[test]
fn a_poor_fit_is_not_drawn() {
    let mut times = [10.0, 2.0, 9.0, 1.5, 12.0].into_iter();
    let erratic = Study::new().numbers("threads", [1, 2, 4, 8, 16]).times(|_, _| times.next().unwrap());
    let html = section(&erratic, "scaling");
    assert!(html.contains(">ideal<") && !html.contains("Amdahl fit") && !html.contains("USL fit"), "{html}");
}

#[test]
fn weak_scaling_has_a_level_ideal_and_gustafsons_law() {
    let mut dataset =
        Study::new().numbers("ranks", [1, 2, 4, 8]).times(|point, _| 9.0 + number(point, "ranks").log2());
    dataset.question.scaling = Scaling::Weak;
    let html = section(&dataset, "scaling");
    assert_has(&html, &["Gustafson fit", "ranks=8 (8 cores)\n75 %"]);
    let ideal =
        regex::Regex::new(r#"ideal, from ranks=1</title>.*?points="[\d.]+,([\d.]+) [\d.]+,([\d.]+)""#)
            .unwrap();
    let ends = ideal.captures(&html).unwrap();
    assert_eq!(ends[1], ends[2]);
}

#[test]
fn message_sizes_are_drawn_with_their_ratio_to_the_baseline() {
    let html = section(&testing::ucx(), "sizes");
    assert_has(
        &html,
        &[
            "bibw: bandwidth against ucx=default",
            "size 4 MiB\n90710 MB/s",
            "ucx=one-rail size 4 MiB\n0.5446<",
        ],
    );
    assert!(!render(&[&[testing::ucx()]]).unwrap().contains("id=\"scaling\""));
}

#[test]
fn message_sizes_have_a_dot_for_each_repeat_while_there_is_room() {
    let html = |tests: i64| {
        let dataset = Study::new().repeat(30).measure(|_, repeat| {
            let value = |n: i64| {
                let value = rate("bandwidth", f64::from(100 + repeat));
                value.labelled("test", Value::Int(n / 50)).labelled("size", Value::Int(1 + n % 50))
            };
            (0..50 * tests).map(value).collect()
        });
        section(&dataset, "sizes")
    };
    let dots =
        |html: String| (html.matches("one repeat: ").count(), html.contains("the dots of the repeats"));
    assert_eq!([dots(html(1)), dots(html(3))], [(1500, false), (3000, true)]);
}

#[test]
fn a_rate_is_drawn_at_the_mean_that_the_findings_use() {
    let dataset =
        Study::new().metric("fom").repeat(2).measure(|_, repeat| vec![rate("fom", f64::from(repeat) * 30.0)]);
    assert_has(
        &section(&dataset, "variants"),
        &["harmonic means", "\n40 MB/s (95%: 7.640 or more)", "one repeat: 60 MB/s"],
    );
}

#[test]
fn each_section_names_the_statistic_that_it_draws() {
    let study =
        Study::new().numbers("ranks", [1, 2]).numbers("threads", [1, 2]).metric("bandwidth").repeat(3);
    let mut dataset = study.measure(|_, repeat| {
        vec![rate("bandwidth", f64::from(10 << repeat)).labelled("size", Value::Int(8))]
    });
    assert_has(&section(&dataset, "layout"), &["The harmonic mean of", "\n34.29 MB/s"]);
    dataset.question.statistic = Statistic::Median;
    assert_has(&section(&dataset, "layout"), &["The median of", "\n40 MB/s"]);
    assert_has(&section(&dataset, "sizes"), &["Markers are medians.", "\n40 MB/s"]);
}

#[test]
fn a_heat_map_holds_an_axis_that_would_put_two_points_in_a_cell() {
    let study = Study::new().numbers("nodes", [1, 2]).numbers("ranks", [2, 4]).numbers("threads", [1, 2]);
    let html = section(
        &study.times(|point, _| 100.0 * number(point, "nodes") / point.shape.cores() as f64),
        "layout",
    );
    assert_eq!(html.matches("<svg").count(), 2);
    assert_has(&html, &["nodes=2 ranks=4 threads=2 (8 cores)\n25 s"]);
}

#[test]
fn profiles_give_trees_shares_rates_and_power() {
    let dataset = Study::new().numbers("threads", [1, 2]).measure(|point, _| {
        let thread = |tid| [("node", "n1"), ("rank", "0"), ("pid", "7"), ("tid", tid)];
        vec![
            time(8.0 / number(point, "threads")),
            labelled("thread_time", 4.0, &thread("7")),
            labelled("thread_time", 3.0, &thread("8")),
            labelled("thread_wait_time", 1.0, &thread("8")),
            labelled("thread_cpus", 4.0, &thread("8")).labelled("cpus", Value::text("0-3")),
            labelled("time_share", 12.5, &[("category", "mpi")]),
            labelled("function_share", 60.0, &[("module", "app"), ("function", "solve<double>")]),
            labelled("counter", 200.0, &[("event", "cycles")]),
            labelled("counter", 50.0, &[("event", "instructions")]),
            labelled("power", 73.5, &[("domain", "package")]),
        ]
    });
    let bars = r#"<i style="width:50.0%"></i><i class="wait" style="width:25.0%""#;
    assert_has(
        &section(&dataset, "threads"),
        &["node n1", "rank 0, process 7", "CPUs 0-3", "load balance 75%", bars],
    );
    assert_has(
        &section(&dataset, "hotspots"),
        &["MPI\n12.5 %", "solve&lt;double&gt; (app)\n60 %", "Efficiency by function"],
    );
    assert_has(
        &section(&dataset, "counters"),
        &["threads=2\n0.2500", "power [domain=package]", "Too little data"],
    );
}

#[test]
fn nodes_that_are_alike_are_listed_once() {
    let mut dataset = testing::amg();
    let node = |host: &str| NodeRecord {
        host: host.into(),
        facts: [("mpi".into(), "Open MPI 4.1.4".into())].into(),
        listings: [("numactl -H".into(), "available: 16 nodes".into())].into(),
    };
    dataset.points[0].runs[0].outcome.provenance.as_mut().unwrap().nodes =
        ["a", "b"].map(node).map(Arc::new).into();
    let html = section(&dataset, "machine");
    assert_has(&html, &["Nodes a, b", "available: 16 nodes"]);
    assert_eq!(html.matches("Open MPI 4.1.4").count(), 1);
}

#[test]
fn a_report_is_current_until_a_value_changes() {
    let mut dataset = testing::amg();
    let page = render(&[std::slice::from_ref(&dataset)]).unwrap();
    assert!(page[..1024].contains(&stamp(std::slice::from_ref(&dataset))));
    dataset.points[3].runs[0].values[0].value += 0.01;
    assert!(!page.contains(&stamp(std::slice::from_ref(&dataset))));
}

#[test]
fn ticks_are_round() {
    let labels = |spacing, values: &[f64]| {
        Vec::from_iter(
            Scale::new(spacing, values.iter().copied()).ticks().iter().map(|(_, label)| label.clone()),
        )
        .join("|")
    };
    assert_eq!(labels(Spacing::Counts, &[48.0, 96.0, 192.0]), "48|96|192");
    assert_eq!(labels(Spacing::Counts, &[6.0, 90.0, 96.0, 192.0]), "6|8|16|32|64|90|128|192");
    assert_eq!(labels(Spacing::Counts, &[1024.0, 1_073_741_824.0]), "1024|2³⁰");
    assert_eq!(labels(Spacing::Bytes, &[1.0, 4_194_304.0]), "1|16|256|4 KiB|64 KiB|1 MiB");
    assert_eq!(labels(Spacing::FromZero, &[0.5]), "0|0.1|0.2|0.3|0.4|0.5");
    assert_eq!(labels(Spacing::Base2, &[1.0, 12.0]), "1|2|4|8");
    for spacing in [Spacing::Base2, Spacing::Base10] {
        assert_eq!(labels(spacing, &[0.9e9, 9e9]), "1e9|2e9|5e9|1e10");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_finite_values_can_be_drawn(
        values in prop::collection::vec(prop_oneof![Just(0.0), Just(1.0), Just(f64::MAX), Just(f64::MIN), Just(5e-324), prop::num::f64::NORMAL], 1..12)
    ) {
        let mut values = values.into_iter().cycle();
        let study = Study::new().names("kind", &["a", "b"]).numbers("ranks", [1, 2, 4]).numbers("threads", [1, 2]);
        let dataset = study.repeat(2).measure(|_, _| {
            let mut next = || values.next().unwrap();
            vec![time(next()), rate("bw", next()).labelled("size", Value::Int(8)), labelled("thread_time", next(), &[("tid", "1")])]
        });
        prop_assert!(render(&[std::slice::from_ref(&dataset)]).unwrap().contains("<svg"));
    }
}

/// Opens the page, and gives its text.
fn stays_small_and_quick(dataset: &Dataset, browser: &mut Browser) -> String {
    let file = tempfile::Builder::new().suffix(".html").tempfile().unwrap();
    let page = render(&[std::slice::from_ref(dataset)]).unwrap();
    assert!(page.len() < 10_000_000, "{} bytes", page.len());
    std::fs::write(&file, &page).unwrap();
    let began = Instant::now();
    browser.open(file.path());
    let text = browser.text("main");
    eprintln!("{} bytes, open in {:.1?}", page.len(), began.elapsed());
    // Many times what it takes on an idle machine.
    assert!(began.elapsed() < Duration::from_secs(45));
    assert_eq!(browser.complaints(), [""; 0]);
    text
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn large_campaigns_stay_small_and_say_what_was_left_out() {
    let (mut browser, mut noise) = (Browser::start(), Noise::new(1));
    let flags = || {
        (0..100)
            .map(|n| Value::text(format!("-O3 -march=native -funroll-loops --param max-unroll-times={n}")))
    };

    let study = Study::new()
        .axis("flags", flags())
        .numbers("ranks", [1, 2, 4, 8])
        .numbers("threads", [1, 2, 4, 8, 16]);
    let mut count = 0;
    let runs = study.repeat(5).measure(|point, _| {
        count += 1;
        let seconds = noise.around(1.0 + 100.0 / point.shape.cores() as f64, 0.02);
        if count % 97 == 0 {
            Vec::new()
        } else {
            vec![time(seconds), labelled("max_rss", noise.around(80.0, 0.1), &[])]
        }
    });
    let text = stays_small_and_quick(&runs, &mut browser);
    assert_has(&text, &["9897 succeeded", "103 failed", "all but the best 102 points"]);
    assert_eq!((browser.count(".grid i"), browser.count(".failure")), (10_000, 103));

    let variants = Study::new().axis("flags", flags()).metric("bandwidth").repeat(3).measure(|_, _| {
        let sizes = (0..23).map(|power| {
            rate("bandwidth", noise.around(f64::from(1 << power), 0.05))
                .labelled("size", Value::Int(1 << power))
        });
        sizes.collect()
    });
    stays_small_and_quick(&variants, &mut browser);
    let most_lines = "Math.max(...[...document.querySelectorAll('svg')].map(svg => svg.querySelectorAll('g[data-at]:not(.key, [data-at=\"\"])').length))";
    assert_eq!(browser.evaluate(most_lines), 6);
}
