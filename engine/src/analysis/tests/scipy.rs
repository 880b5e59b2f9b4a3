//! Agreement with SciPy 1.17 and statsmodels 0.15 on fixed data. Each comment names the call that gave the constants.

use super::*;
use crate::analysis::stats::blocks::VariancePart;
use crate::analysis::stats::{holm, pooled, shape, t_95};
use crate::model::dataset::Scaling;

const A: [f64; 6] = [10.2, 9.8, 10.5, 10.1, 9.7, 10.4];
const B: [f64; 4] = [8.9, 9.6, 8.4, 9.1];

fn samples(measurement: fn(f64) -> Measurement) -> Dataset {
    Study::new().names("flags", &["a", "b"]).metric(&measurement(0.0).metric).repeat(6).measure(
        |point, repeat| {
            let sample = if is(point, "flags", "a") { &A[..] } else { &B[..] };
            Vec::from_iter(sample.get(repeat as usize - 1).copied().map(measurement))
        },
    )
}

#[test]
fn quantiles() {
    // stats.t.ppf(0.975, degrees)
    for (degrees, expected) in [
        (1.0, 12.706204736174694),
        (2.0, 4.302652729749462),
        (2.5, 3.5746548420036817),
        (7.3, 2.345066736547703),
        (30.0, 2.0422724563012378),
        (100.0, 1.9839715185235518),
        (100.5, 1.9838506553357993),
    ] {
        assert_near(t_95(degrees), expected, 1e-9);
    }
    assert_near(t_95(1e6), 1.959966356814107, 3e-4);
    // From one degree up, the quantile falls towards the normal one.
    let all = Vec::from_iter((0..2000).map(|step| t_95(1.01f64.powi(step))).chain([t_95(f64::INFINITY)]));
    assert!(all.windows(2).all(|pair| 1.9599 < pair[1] && pair[1] < pair[0] + 1e-7), "{all:?}");
}

#[test]
fn the_summary() {
    // stats.t.interval(0.95, 5, mean, stats.sem(a))
    let row = &rows(View::Summary, &samples(time))[0];
    for (name, expected) in [
        ("n", 6.0),
        ("mean", 10.116666666666665),
        ("median", 10.15),
        ("stddev", 0.3188521078284833),
        ("min", 9.7),
        ("max", 10.5),
        ("ci_low", 9.782051900855498),
        ("ci_high", 10.451281432477833),
    ] {
        assert_near(row[name].clone(), expected, 1e-9);
    }
}

#[test]
fn ratios_of_times_and_of_rates() {
    // stats.ttest_ind(f(b), f(a), equal_var=False) with f(x) = log(mean(x)) + x / mean(x) - 1, and the
    // exponential of its interval. For rates x is 1 / rate, and the ratio is that of stats.hmean.
    let times = [0.8896210873146624, 0.8195109677533381, 0.965729209414474, 0.015932696905336663];
    let rates = [0.8883242785542209, 0.8181160603417803, 0.9645575513322774, 0.015402043426519045];
    for (dataset, expected, verdict) in
        [(samples(time), times, "better"), (samples(|it| rate("fom", it)), rates, "worse")]
    {
        let row = &rows(View::Variants, &dataset)[0];
        for (name, expected) in ["ratio", "ratio_low", "ratio_high", "p_value"].into_iter().zip(expected) {
            assert_near(row[name].clone(), expected, 1e-9);
        }
        assert_eq!(row["verdict"], verdict);
        assert_near(rows(View::Summary, &dataset)[1]["mean"].clone(), 9.0, 1e-12);
    }
}

#[test]
fn fits() {
    // optimize.curve_fit on speedup, and optimize.brentq for where the fitted efficiency is one half
    let mut dataset = amg();
    // The same speedups, as those of a problem that grows, which is where Gustafson's law applies.
    dataset.question.scaling = Scaling::Weak;
    dataset
        .points
        .iter_mut()
        .for_each(|point| point.runs[0].values[0].value *= f64::from(point.shape.threads));
    let rows = rows(View::Fits, &dataset);
    for (row, name, expected) in [
        (0, "serial_fraction", 0.07103324163327684),
        (0, "r2", 0.9769458223298177),
        (0, "half_efficiency_cores", 30.15583174882255),
        (1, "contention", 0.054617149621230064),
        (1, "coherency", 0.0002475578749121948),
        (1, "r2", 0.9951796862033302),
        (1, "half_efficiency_cores", 35.86582632531357),
        (2, "serial_fraction", 0.8504717012410563),
        (2, "r2", 0.33289855254478096),
        (2, "half_efficiency_cores", 4.853297417334686),
    ] {
        assert_near(rows[row][name].clone(), expected, expected * 1e-6);
    }
}

#[test]
fn a_fit_on_its_bound() {
    // optimize.curve_fit(..., bounds=(0, 1)); unbounded, the coherency would be negative
    let mut speedups = [1.0, 1.7, 2.9, 4.9, 8.6].into_iter();
    let dataset =
        Study::new().numbers("threads", [1, 2, 4, 8, 16]).times(|_, _| 1.0 / speedups.next().unwrap());
    let usl = &rows(View::Fits, &dataset)[1];
    assert_near(usl["contention"].clone(), 0.06260023405775812, 1e-7);
    assert_eq!((&usl["coherency"], &usl["peak_cores"]), (&json!(0.0), &Json::Null));
}

#[test]
fn holm_steps_down_and_never_reorders() {
    assert_eq!(holm(&[0.25, 0.0625, 0.078125, 0.75]), [0.5, 0.25, 0.25, 0.75]);
}

const SKEWED: [f64; 12] = [10.2, 9.8, 14.5, 10.1, 9.7, 10.4, 10.0, 11.9, 10.3, 9.9, 10.6, 10.15];

#[track_caller]
fn assert_figures(row: &Json, expected: &[(&str, f64)]) {
    expected.iter().for_each(|(name, figure)| assert_near(row[name].clone(), *figure, 1e-8 * figure));
}

#[test]
fn the_median_and_the_skewness() {
    // stats.quantile_test(x[:n]).confidence_interval(0.95)
    for (n, median, low, high) in [(6, 10.15, 9.7, 14.5), (9, 10.2, 9.8, 11.9), (12, 10.175, 9.9, 10.6)] {
        let row = &rows(View::Summary, &with_median(sample(&SKEWED[..n])))[0];
        assert_figures(row, &[("median", median), ("ci_low", low), ("ci_high", high)]);
    }
    // Price and Bonett's formula on log(x), with stats.binom.cdf and stats.norm.ppf
    let dataset = sample(&SKEWED);
    let estimate =
        crate::analysis::series::of_metric(&dataset.points[0], "wall_time")[0].estimate(Statistic::Median);
    assert_near(estimate.unwrap().uncertainty().unwrap().error, 0.016512600658498727, 1e-9);
    // stats.skew(x, bias=False)
    assert_near(shape::skewness(&SKEWED), 2.5786359122106277, 1e-9);
}

/// Two variants in three jobs of two runs each, which they share or not.
fn blocks(b: [f64; 6], are_shared: bool) -> Dataset {
    let a = [10.2, 10.1, 10.9, 11.1, 9.6, 9.5];
    let study = Study::new().names("flags", &["a", "b"]).repeat(6);
    let dataset =
        study.times(|point, repeat| (if is(point, "flags", "a") { a } else { b })[repeat as usize - 1]);
    in_jobs(dataset, "a", |point, repeat| {
        (repeat - 1) / 2 + if are_shared || is(point, "flags", "a") { 0 } else { 3 }
    })
}

#[test]
fn the_job_is_the_unit_between_jobs() {
    let dataset = blocks([5.4, 5.5, 4.9, 4.95, 5.2, 5.1], false);
    let summary = &rows(View::Summary, &dataset)[0];
    // stats.ttest_1samp on the jobs' means
    assert_figures(summary, &[("ci_low", 8.423432578943542), ("ci_high", 12.043234087723123)]);
    // The variances of smf.mixedlm("y ~ 1", groups="job"), which are found by iteration
    assert_near(summary["between_jobs"].clone(), 0.981337479992881, 1e-4);
    // stats.ttest_ind(equal_var=False) on the jobs' means of f(x), with f as above
    let expected = [
        ("ratio_low", 0.436883190192021),
        ("ratio_high", 0.58535742548016),
        ("p_value", 0.00031610663734970657),
    ];
    assert_figures(&rows(View::Variants, &dataset)[0], &expected);
}

#[test]
fn runs_in_one_job_are_paired() {
    // smf.ols("f(x) ~ variant + C(job)")
    let expected = [
        ("ratio_low", 1.086033098582741),
        ("ratio_high", 1.112827225274397),
        ("p_value", 9.623416919212101e-8),
    ];
    assert_figures(&rows(View::Variants, &blocks([11.1, 11.3, 12.1, 12.0, 10.4, 10.6], true))[0], &expected);
}

#[test]
fn a_pooled_effect_and_its_consistency() {
    let mut times = [
        [[10.2, 9.8, 10.5], [5.1, 5.3, 5.0], [2.7, 2.6, 2.9]],
        [[11.0, 10.7, 11.4], [5.9, 5.5, 5.6], [2.8, 3.1, 3.0]],
    ]
    .into_iter()
    .flatten()
    .flatten();
    let study = Study::new().names("cc", &["a", "b"]).numbers("threads", [1, 2, 4]).repeat(3);
    // The mean contrast of smf.ols("f(x) ~ 0 + C(point)") with HC2 errors, at Satterthwaite's degrees of freedom
    let expected = [
        ("ratio", 1.0914675701432477),
        ("ratio_low", 1.044887504752856),
        ("ratio_high", 1.140124129397241),
        ("p_value", 0.0012811753779228435),
    ];
    assert_figures(&rows(View::Effects, &study.times(|_, _| times.next().unwrap()))[0], &expected);
    // oneway.anova_generic(means, variances, [4] * 4, use_var="bf")
    let errors =
        [4e-4, 16e-4, 9e-4, 1e-4].map(|variance| VariancePart { variance: variance / 4.0, degrees: 3.0 });
    assert_near(
        pooled::chance_of_disagreement(&[0.1, 0.16, 0.05, 0.12], &errors),
        0.004998837727741445,
        1e-9,
    );
}
