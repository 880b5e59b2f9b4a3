//! The main metric, speedup and efficiency along each curve, with the ideal and the fitted law.

use indexmap::IndexMap;

use super::Report;
use super::chart::lines::{self, Guide, Line, Mark};
use super::chart::{self, MAX_DOTS, Sample, Spacing};
use super::facets::{self, Facet, Member};
use super::section::{Html, Limit, Section};
use crate::analysis::series::{self, Series};
use crate::analysis::views::fits::{self, Fit, Law, Quality};
use crate::analysis::views::scaling::{Curve, CurvePoint};
use crate::analysis::{View, words};
use crate::model::dataset::{Scaling, Statistic};
use crate::model::measure::Better;

const LIMIT: Limit = Limit { most: 6, bytes: 600_000, noun: "chart row", rest: "results --view scaling" };
const FIT_STEPS: u32 = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Quantity {
    Metric,
    Speedup,
    Efficiency,
}

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let kind = if report.dataset.question.scaling == Scaling::Weak { "Weak" } else { "Strong" };
    let introduction = format!("{kind} scaling, each curve from its own baseline. {}", how_to_read(report));
    let mut section = Section::new(report, "scaling", "Scaling", &introduction);
    let mut by_axis: IndexMap<_, Vec<_>> = IndexMap::new();
    for curve in &report.curves {
        let params = facets::labelled(curve.labels, report.dataset.swept(&curve.fixed), report.dataset);
        by_axis.entry((&curve.over, &curve.size_name)).or_default().push((params, curve));
    }
    for curves in by_axis.into_values() {
        let facets = facets::split(curves);
        section.list("stack", LIMIT, facets.iter().map(|facet| figures(report, facet)))?;
    }
    section.table(View::Scaling, "Speedup and efficiency")?;
    section.table(View::Fits, "Fitted laws")?;
    Ok(section)
}

pub fn how_to_read(report: &Report) -> String {
    let points = || report.dataset.current().map(|(_, point)| point);
    let most = points().map(|point| point.samples().count()).max().unwrap_or(0);
    if most < 2 {
        return "Each marker is one run, so there are no intervals.".to_owned();
    }
    let main = points()
        .flat_map(|point| &point.runs)
        .flat_map(|run| &run.values)
        .find(|value| value.metric == report.dataset.question.metric);
    let means = match report.dataset.question.statistic {
        Statistic::Median => "medians",
        Statistic::Mean if main.is_some_and(|value| value.better == Better::Higher) => "harmonic means",
        Statistic::Mean => "means",
    };
    let fewer = format!(": at most {MAX_DOTS} of each point, evenly from the least to the greatest");
    format!(
        "Markers are {means}, bars 95% intervals, and small dots the repeats{}.",
        if most > MAX_DOTS { &fewer } else { "" }
    )
}

fn figures(report: &Report, facet: &Facet<&Curve>) -> Html {
    let Some(first) = facet.members.first().map(|member| member.item) else { return Ok(String::new()) };
    let fits: Vec<_> = facet.members.iter().map(|member| best_fit(report, member.item)).collect();
    let metric = chart::titled(first.metric, first.unit);
    let charts = [
        (Quantity::Metric, first.metric, (Spacing::Base2, metric.as_str())),
        (Quantity::Speedup, "Speedup", (Spacing::Base2, "speedup")),
        (Quantity::Efficiency, "Efficiency", (Spacing::FromZero, "parallel efficiency (%)")),
    ];
    let mut html = String::new();
    for (quantity, title, y) in charts {
        let (mut lines, mut guides) = (Vec::new(), Vec::<Guide>::new());
        for (member, fit) in facet.members.iter().zip(&fits) {
            let line = line(report, member, quantity);
            if member.item.base().speedup.is_some() && quantity != Quantity::Efficiency {
                let ideal = guide(report, member.item, quantity, 1, |p| p);
                if !guides.iter().any(|known| known.points == ideal.points) {
                    guides.push(ideal);
                }
            }
            guides.extend(fit.map(|fit| {
                let (name, tip) = describe(fit);
                let tip = format!("{} {tip}", member.name);
                let shape = guide(report, member.item, quantity, FIT_STEPS, |p| fit.law.speedup(p));
                Guide { name, tip, fits: Some(member.style), at: line.at.clone(), ..shape }
            }));
            lines.extend((!line.marks.is_empty()).then_some(line));
        }
        if quantity == Quantity::Efficiency {
            guides.insert(0, Guide::level("ideal", 100.0, &lines));
        }
        if !lines.is_empty() {
            let svg = lines::draw((Spacing::Counts, &first.size_name), y, &lines, &guides)?;
            html += &report.figure(&format!("{title} over {}", first.over), &facet.shared, &svg)?;
        }
    }
    Ok(format!("<div class=\"figures\">{html}</div>\n"))
}

fn series_at<'a>(curve: &Curve, member: &CurvePoint<'a>) -> Option<Series<'a>> {
    series::of_point(member.point, |value| value.metric == curve.metric && value.labels == *curve.labels)
        .pop()
}

fn line(report: &Report, member: &Member<&Curve>, quantity: Quantity) -> Line {
    let curve = member.item;
    let marks = curve.points.iter().filter_map(|point| {
        let sample = match quantity {
            Quantity::Metric => Sample::of(&series_at(curve, point)?, report.dataset)?,
            Quantity::Speedup => Sample::ratio(point.speedup?),
            Quantity::Efficiency => Sample::ratio(point.speedup?.times(point.p.recip())).percent(),
        };
        let unit = if &*curve.size_name == "cores" && point.size == 1.0 { "core" } else { &curve.size_name };
        let about = format!("{} ({} {unit})", words::point(report.dataset, point.point), point.size);
        Some(Mark { x: point.size, sample, about })
    });
    let name = if member.name.is_empty() { "measured".to_owned() } else { member.name.clone() };
    Line { name, style: member.style, at: report.filter.tag(&member.params), marks: marks.collect() }
}

/// The line that a law of speedup gives, in so many steps.
fn guide(report: &Report, curve: &Curve, quantity: Quantity, steps: u32, law: impl Fn(f64) -> f64) -> Guide {
    let base = curve.base();
    let better = series_at(curve, base).map_or(Better::Lower, |series| series.better);
    let (from, to) = (curve.points.first().unwrap_or(base).p, curve.points.last().unwrap_or(base).p);
    let points = (0..=steps).map(|step| {
        let p = from * (to / from).powf(f64::from(step) / f64::from(steps));
        let y = match (quantity, better, report.dataset.question.scaling) {
            (Quantity::Speedup, ..) => law(p),
            (Quantity::Efficiency, ..) => 100.0 * (law(p) / p),
            (Quantity::Metric, Better::Higher, _) => base.mean.value * law(p),
            (Quantity::Metric, Better::Lower, Scaling::Strong) => base.mean.value / law(p),
            (Quantity::Metric, Better::Lower, Scaling::Weak) => base.mean.value * (p / law(p)),
        };
        (p * base.size, y)
    });
    let tip = format!("ideal, from {}", curve.place(base));
    Guide { name: "ideal".to_owned(), tip, fits: None, at: String::new(), points: points.collect() }
}

/// Gustafson's law for weak scaling; otherwise Amdahl's, unless the USL's second parameter earns its place.
/// A poor fit is not drawn, since its line would suggest a law that the points do not follow.
fn best_fit(report: &Report, curve: &Curve) -> Option<Fit> {
    const WORTHWHILE: f64 = 0.005;
    let merit = |fit: &Fit| match (fit.law, report.dataset.question.scaling) {
        (Law::Gustafson { .. }, Scaling::Weak) | (Law::Amdahl { .. }, Scaling::Strong) => {
            Some(fit.r2.unwrap_or(0.0))
        }
        (Law::Usl { .. }, Scaling::Strong) => Some(fit.r2? - WORTHWHILE),
        _ => None,
    };
    let usable = fits::fit(curve).into_iter().filter(|fit| fit.quality != Quality::Poor);
    let rated = usable.filter_map(|fit| Some((merit(&fit)?, fit)));
    rated.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, fit)| fit)
}

/// For the legend, and for hovering.
fn describe(fit: Fit) -> (String, String) {
    let serial = |fraction: f64| format!("serial fraction {}", words::percent(fraction));
    let (law, parameters) = match fit.law {
        Law::Amdahl { serial_fraction } => ("Amdahl", serial(serial_fraction)),
        Law::Gustafson { serial_fraction } => ("Gustafson", serial(serial_fraction)),
        Law::Usl { contention, coherency } => (
            "USL",
            format!("contention {}, coherency {}", words::digits(contention, 3), words::digits(coherency, 3)),
        ),
    };
    let name = format!("{law} fit");
    let r2 = fit.r2.map(|r2| format!(", R² {r2:.3}")).unwrap_or_default();
    let tip = format!("{name}: {parameters}{r2}");
    (name, tip)
}
