//! Agreement with SciPy 1.17 on fixed data. Each comment names the call that gave the constants.

use super::*;
use crate::analysis::stats::{holm, t_95};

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
        (1e6, 1.959966356814107),
    ] {
        assert_near(t_95(degrees), expected, 1e-9);
    }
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
    let rows = rows(View::Fits, &amg());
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
