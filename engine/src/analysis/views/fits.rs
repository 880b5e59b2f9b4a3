//! Amdahl's law, the Universal Scalability Law and Gustafson's law, by least squares on speedup.

use serde::Serialize;

use super::scaling::{self, Curve};
use crate::analysis::columns::{Record, columns};
use crate::analysis::table::{Row, ViewTable};
use crate::analysis::{stats, words};
use crate::model::dataset::Dataset;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Law {
    Amdahl { serial_fraction: f64 },
    Usl { contention: f64, coherency: f64 },
    Gustafson { serial_fraction: f64 },
}

impl Law {
    pub fn name(self) -> &'static str {
        match self {
            Self::Amdahl { .. } => "amdahl",
            Self::Usl { .. } => "usl",
            Self::Gustafson { .. } => "gustafson",
        }
    }

    fn serial_fraction(self) -> Option<f64> {
        let (Self::Amdahl { serial_fraction } | Self::Gustafson { serial_fraction }) = self else {
            return None;
        };
        Some(serial_fraction)
    }

    fn usl_parameters(self) -> Option<[f64; 2]> {
        let Self::Usl { contention, coherency } = self else { return None };
        Some([contention, coherency])
    }

    /// The speedup at `p` times the baseline's size.
    pub fn speedup(self, p: f64) -> f64 {
        match self {
            Self::Amdahl { serial_fraction } => usl([serial_fraction, 0.0], p),
            Self::Usl { contention, coherency } => usl([contention, coherency], p),
            Self::Gustafson { serial_fraction } => p - serial_fraction * (p - 1.0),
        }
    }

    /// The `p` beyond which speedup falls.
    fn peak(self) -> Option<f64> {
        let Self::Usl { contention, coherency } = self else { return None };
        (coherency > 0.0).then(|| ((1.0 - contention) / coherency).sqrt())
    }

    /// The `p` at which efficiency falls to one half.
    fn half_efficiency(self) -> Option<f64> {
        let p = match self {
            Self::Amdahl { serial_fraction } => 1.0 + serial_fraction.recip(),
            Self::Usl { contention, coherency } => {
                // The root of κp² + (σ − κ)p − (1 + σ), in the form that also holds for κ = 0.
                let (linear, constant) = (contention - coherency, 1.0 + contention);
                2.0 * constant / (linear + (linear * linear + 4.0 * coherency * constant).sqrt())
            }
            Self::Gustafson { serial_fraction } => serial_fraction / (serial_fraction - 0.5),
        };
        (p.is_finite() && p > 0.0).then_some(p)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Quality {
    Good,
    Fair,
    Poor,
}

#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub law: Law,
    /// There is no R² when all speedups are the same.
    pub r2: Option<f64>,
    pub quality: Quality,
    /// The size at which speedup peaks. Like `half_efficiency`, it counts what the curve's sizes do.
    pub peak: Option<f64>,
    pub half_efficiency: Option<f64>,
}

/// Pairs of `p` and speedup.
type Speedups = [(f64, f64)];

/// The laws that the curve has enough sizes for: one more than the baseline and their parameters.
/// Gustafson's is about a problem that grows, and so only for weak scaling.
pub fn fit(curve: &Curve) -> Vec<Fit> {
    let data: Vec<_> =
        curve.points.iter().filter_map(|point| Some((point.p, point.speedup?.value))).collect();
    let sizes = data.chunk_by(|a, b| a.0 == b.0).count();
    let mut laws = Vec::new();
    if sizes >= 3 {
        laws.push(Law::Amdahl { serial_fraction: fit_usl(&data, [1.0, 0.0])[0] });
        if sizes >= 4 {
            let [contention, coherency] = fit_usl(&data, [1.0, f64::MAX]);
            laws.push(Law::Usl { contention, coherency });
        }
    }
    if sizes >= 3 && curve.is_weak {
        let rows = data.iter().map(|&(p, speedup)| ([p - 1.0, 0.0], p - speedup));
        laws.push(Law::Gustafson { serial_fraction: bounded_least_squares(rows, [1.0, 0.0])[0] });
    }
    laws.into_iter().map(|law| assess(law, &data, curve.base().size)).collect()
}

/// Gustafson's law for weak scaling; otherwise Amdahl's, unless the USL's second parameter earns its place.
/// Findings and the report both quote this one. A poor fit would suggest a law that the points do not follow.
pub fn best(curve: &Curve) -> Option<Fit> {
    const WORTHWHILE: f64 = 0.005;
    let merit = |fit: &Fit| match (fit.law, curve.is_weak) {
        (Law::Gustafson { .. }, true) | (Law::Amdahl { .. }, false) => Some(fit.r2.unwrap_or(0.0)),
        (Law::Usl { .. }, false) => Some(fit.r2? - WORTHWHILE),
        _ => None,
    };
    let usable = fit(curve).into_iter().filter(|fit| fit.quality != Quality::Poor);
    let rated = usable.filter_map(|fit| Some((merit(&fit)?, fit)));
    rated.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, fit)| fit)
}

fn assess(law: Law, data: &Speedups, base_size: f64) -> Fit {
    let mean = stats::mean(data.iter().map(|point| point.1)).unwrap_or_default();
    let total: f64 = data.iter().map(|(_, speedup)| (speedup - mean).powi(2)).sum();
    let r2 = Some(1.0 - squared_error(data, |p| law.speedup(p)) / total).filter(|r2| r2.is_finite());
    // R² sees only the large speedups, so the typical relative miss counts too.
    let misses = data.iter().map(|&(p, speedup)| (law.speedup(p) / speedup - 1.0).powi(2));
    let miss = stats::mean(misses).map_or(f64::INFINITY, f64::sqrt);
    let quality = match r2.unwrap_or(1.0) {
        r2 if r2 >= 0.97 && miss <= 0.1 => Quality::Good,
        r2 if r2 >= 0.9 && miss <= 0.2 => Quality::Fair,
        _ => Quality::Poor,
    };
    let sized = |p: Option<f64>| p.map(|p| p * base_size);
    // However well it fits, a peak that no run has seen is a guess.
    let has_unseen_peak = law.peak().is_some_and(|peak| data.iter().all(|(p, _)| *p < peak));
    let quality = if has_unseen_peak && quality == Quality::Good { Quality::Fair } else { quality };
    Fit { law, r2, quality, peak: sized(law.peak()), half_efficiency: sized(law.half_efficiency()) }
}

fn usl([contention, coherency]: [f64; 2], p: f64) -> f64 {
    p / (1.0 + (contention + coherency * p) * (p - 1.0))
}

fn squared_error(data: &Speedups, law: impl Fn(f64) -> f64) -> f64 {
    data.iter().map(|&(p, speedup)| (law(p) - speedup).powi(2)).sum()
}

/// Fits by Gauss–Newton steps, with each parameter between zero and its limit. Amdahl's law is the case
/// without coherency.
fn fit_usl(data: &Speedups, limits: [f64; 2]) -> [f64; 2] {
    // p ÷ speedup − 1 is linear in the parameters; expanding speedup around `near` gives a linear problem.
    let solve_near = |near: &dyn Fn(f64, f64) -> f64| {
        let rows = data.iter().map(|&(p, measured)| {
            let speedup = near(p, measured);
            let slope = speedup * speedup / p;
            ([slope * (p - 1.0), slope * p * (p - 1.0)], slope * (p / speedup - 1.0) + speedup - measured)
        });
        bounded_least_squares(rows, limits)
    };
    let error = |parameters| squared_error(data, |p| usl(parameters, p));
    let mut best = solve_near(&|_, measured| measured);
    for _ in 0..100 {
        let (target, least) = (solve_near(&|p, _| usl(best, p)), error(best));
        let steps = (0..12)
            .map(|halvings| [0, 1].map(|i| best[i] + (target[i] - best[i]) / f64::from(1 << halvings)));
        match steps.into_iter().find(|&step| error(step) < least * (1.0 - 1e-13)) {
            Some(step) => best = step,
            None => break,
        }
    }
    // Rounding must not invent a peak at a billion cores.
    best.map(|parameter| if parameter < 1e-14 { 0.0 } else { parameter })
}

/// Minimises Σ(row · x − y)² for x between zero and `limits`: the optimum is inside or on an edge.
fn bounded_least_squares(rows: impl Iterator<Item = ([f64; 2], f64)>, limits: [f64; 2]) -> [f64; 2] {
    let (mut aa, mut ab, mut bb, mut ay, mut by) = (0.0, 0.0, 0.0, 0.0, 0.0);
    for ([a, b], y) in rows {
        (aa, ab, bb, ay, by) = (aa + a * a, ab + a * b, bb + b * b, ay + a * y, by + b * y);
    }
    let determinant: f64 = aa * bb - ab * ab;
    let inside = [(ay * bb - by * ab) / determinant, (by * aa - ay * ab) / determinant];
    if (0..2).all(|i| (0.0..=limits[i]).contains(&inside[i])) {
        return inside;
    }
    let within = |x: f64, limit: f64| if x > 0.0 { x.min(limit) } else { 0.0 };
    let edges = [
        [within(ay / aa, limits[0]), 0.0],
        [0.0, within(by / bb, limits[1])],
        [limits[0], within((by - ab * limits[0]) / bb, limits[1])],
    ];
    let cost = |[a, b]: [f64; 2]| a * a * aa + 2.0 * a * b * ab + b * b * bb - 2.0 * (a * ay + b * by);
    edges.into_iter().min_by(|x, y| cost(*x).total_cmp(&cost(*y))).unwrap_or_default()
}

struct Fitted<'a> {
    curve: &'a Curve<'a>,
    fit: Fit,
}

columns!(Fitted<'_>, |Fitted { curve, fit }| {
    "over", KEY => curve.over;
    "metric", METRIC => curve.metric;
    "resource", RESOURCE => curve.size_name;
    "model", PLAIN => fit.law.name();
    "serial_fraction", PLAIN => fit.law.serial_fraction();
    "contention", PLAIN => fit.law.usl_parameters().map(|[contention, _]| contention);
    "coherency", PLAIN => fit.law.usl_parameters().map(|[_, coherency]| coherency);
    "peak_cores", PLAIN => fit.peak;
    "half_efficiency_cores", PLAIN => fit.half_efficiency;
    "efficient_cores", KEY => curve.last_efficient().size;
    "r2", PLAIN => fit.r2;
    "quality", PLAIN => fit.quality;
    "points", DETAIL => curve.points.len();
    "baseline", KEY => curve.place(curve.base());
});

pub fn table(dataset: &Dataset) -> ViewTable {
    let (curves, mut notes) = scaling::curves_and_notes(dataset);
    let (mut rows, mut short) = (Vec::new(), 0);
    let mut looks_ahead = false;
    for curve in &curves {
        let fits = fit(curve);
        let mut landmarks = fits.iter().flat_map(|fit| [fit.peak, fit.half_efficiency]).flatten();
        looks_ahead |= landmarks.any(|size| curve.points.iter().all(|point| point.size < size));
        short += usize::from(!fits.iter().any(|fit| matches!(fit.law, Law::Usl { .. })));
        let mut warnings: Vec<_> = curve
            .points
            .iter()
            .flat_map(|member| [member.point.warnings(), curve.warnings(member)].concat())
            .collect();
        warnings.sort();
        warnings.dedup_by(|a, b| a.code == b.code);
        let about = Row::of(curve.fixed.clone()).warned(&warnings);
        rows.extend(fits.into_iter().map(|fit| about.with(&Fitted { curve, fit }).labelled(curve.labels)));
    }
    if looks_ahead {
        notes.push(
            "`quality` is only about the measured sizes. For larger ones, `scalerun predict` gives a range."
                .into(),
        );
    }
    if short > 0 {
        let curves = words::count(short, "curve");
        notes.push(format!("Too few points on {curves}: a fit needs results at 3 sizes, and the USL at 4."));
    }
    ViewTable::new("fits", Fitted::COLUMNS, rows).with_notes(notes).or_note(scaling::NO_CURVE)
}
