//! The main metric, speedup and efficiency along each curve, with the ideal and the fitted law.

use indexmap::IndexMap;

use super::Report;
use super::chart::lines::{self, ChartLine, Guide, Mark};
use super::chart::{self, Datum, Spacing};
use super::doubts::Scope;
use super::facets::{self, Facet, FacetMember};
use super::section::{Html, Limit, Section};
use crate::analysis::series::{self, Series};
use crate::analysis::views::fits::{self, Fit, Law};
use crate::analysis::views::scaling::{Curve, CurvePoint};
use crate::analysis::{View, words};
use crate::model::dataset::Dataset;
use crate::model::measure::Better;

const LIMIT: Limit =
    Limit { max_items: 6, max_bytes: 600_000, noun: "chart row", command: "results --view scaling" };
const FIT_STEPS: u32 = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    Metric,
    Speedup,
    Efficiency,
}

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let kind = if report.dataset.question.is_weak() { "Weak" } else { "Strong" };
    let introduction = format!("{kind} scaling, each curve from its own baseline. {}", report.how_to_read());
    let mut section = Section::new(report, "scaling", "Scaling", &introduction);
    // Among message sizes, the smallest size shows how the latency scales, and the largest the bandwidth.
    let sizes =
        || report.curves.iter().filter_map(|curve| series::size_of(curve.labels)).filter(|size| *size > 0.0);
    let ends = [sizes().reduce(f64::min), sizes().reduce(f64::max)];
    let is_at_an_end =
        |curve: &Curve| series::size_of(curve.labels).is_none_or(|size| ends.contains(&Some(size)));
    let mut by_axis: IndexMap<_, Vec<_>> = IndexMap::new();
    for curve in report.curves.iter().filter(|curve| is_at_an_end(curve)) {
        let params = facets::labelled(curve.labels, report.dataset.swept(&curve.fixed), report.dataset);
        by_axis.entry((&curve.over, &curve.size_name)).or_default().push((params, curve));
    }
    for curves in by_axis.into_values() {
        let facets = facets::split(curves, &report.alternatives);
        let class = if sizes().next().is_some() { "stack single" } else { "stack" };
        section.list(class, LIMIT, facets.iter().map(|facet| figures(report, facet)))?;
    }
    if !report.curves.iter().all(is_at_an_end) {
        section.note("Only the smallest and the largest message size are drawn here. The table has all.");
    }
    section.table(View::Scaling, "Speedup and efficiency")?;
    section.table(View::Fits, "Fitted laws")?;
    Ok(section)
}

fn figures(report: &Report, facet: &Facet<&Curve>) -> Html {
    let Some(first) = facet.members.first().map(|member| member.item) else { return Ok(String::new()) };
    let fits: Vec<_> = facet.members.iter().map(|member| fits::best(member.item)).collect();
    let metric = chart::titled(first.metric, first.unit);
    let charts = [
        (Quantity::Metric, first.metric, (Spacing::Base10, metric.as_str())),
        (Quantity::Speedup, "Speedup", (Spacing::Base2, "speedup")),
        (Quantity::Efficiency, "Efficiency", (Spacing::FromZero, "parallel efficiency (%)")),
    ];
    let scope = Scope::of_curves(&facet.shared, facet.members.iter().map(|member| member.item));
    let mut html = String::new();
    // More ranks are not meant to make a message faster, so its speedup says nothing and has no ideal.
    let is_message = series::size_of(first.labels).is_some() && report.dataset.question.over.is_none();
    for (quantity, title, y) in charts.into_iter().take(if is_message { 1 } else { 3 }) {
        let (mut lines, mut guides) = (Vec::new(), Vec::<Guide>::new());
        for (member, fit) in facet.members.iter().zip(&fits) {
            let line = line(report, member, quantity);
            if !is_message && member.item.base().speedup.is_some() && quantity != Quantity::Efficiency {
                let ideal = guide(member.item, quantity, 1, |p| p);
                if !guides.iter().any(|known| known.points == ideal.points) {
                    guides.push(ideal);
                }
            }
            guides.extend(fit.filter(|_| !is_message).map(|fit| {
                let (name, tip) = describe(fit);
                let tip = format!("{} {tip}", member.name);
                let shape = guide(member.item, quantity, FIT_STEPS, |p| fit.law.speedup(p));
                Guide { name, tip, fits: Some(member.style), tag: line.tag.clone(), ..shape }
            }));
            lines.extend((!line.marks.is_empty()).then_some(line));
        }
        if quantity == Quantity::Efficiency {
            guides.insert(0, Guide::level("ideal", 100.0, &lines));
        }
        if !lines.is_empty() {
            let svg = lines::draw((Spacing::Counts, &first.size_name), y, &lines, &guides);
            html += &report.figure(&format!("{title} over {}", first.over), scope.clone(), &svg)?;
        }
    }
    Ok(format!("<div class=\"figures\">{html}</div>\n"))
}

fn series_at<'a>(curve: &Curve, member: &CurvePoint<'a>) -> Option<Series<'a>> {
    series::of_point(member.point, |value| value.metric == curve.metric && value.labels == *curve.labels)
        .pop()
}

pub fn datum(dataset: &Dataset, curve: &Curve, point: &CurvePoint, quantity: Quantity) -> Option<Datum> {
    match quantity {
        Quantity::Metric => Datum::of(&series_at(curve, point)?, dataset),
        Quantity::Speedup => Some(Datum::ratio(point.speedup?)),
        Quantity::Efficiency => Some(Datum::ratio(point.speedup?.times(point.p.recip())).percent()),
    }
}

/// What the quantity would be at `p` times the baseline's size, with this speedup.
pub fn expected(curve: &Curve, better: Better, quantity: Quantity, p: f64, speedup: f64) -> f64 {
    let base = curve.base();
    match (quantity, better) {
        (Quantity::Speedup, _) => speedup,
        (Quantity::Efficiency, _) => 100.0 * (speedup / p),
        (Quantity::Metric, Better::Higher) => base.mean.value * speedup,
        (Quantity::Metric, Better::Lower) if curve.is_weak => base.mean.value * (p / speedup),
        (Quantity::Metric, Better::Lower) => base.mean.value / speedup,
    }
}

fn line(report: &Report, member: &FacetMember<&Curve>, quantity: Quantity) -> ChartLine {
    let curve = member.item;
    let marks = curve.points.iter().filter_map(|point| {
        let datum = datum(report.dataset, curve, point, quantity)?;
        let unit = match (&*curve.size_name, point.size == 1.0) {
            ("cores", true) => "core",
            ("total_gpus", true) => "GPU",
            ("total_gpus", false) => "GPUs",
            (name, _) => name,
        };
        let about = format!("{} ({} {unit})", words::point(report.dataset, point.point), point.size);
        Some(Mark { x: point.size, datum, about, tag: report.filter.tag(&point.point.params) })
    });
    let name = if member.name.is_empty() { "measured".to_owned() } else { member.name.clone() };
    ChartLine { name, style: member.style, tag: report.filter.tag(&member.params), marks: marks.collect() }
}

/// The line that a law of speedup gives, in so many steps.
fn guide(curve: &Curve, quantity: Quantity, steps: u32, law: impl Fn(f64) -> f64) -> Guide {
    let base = curve.base();
    let (from, to) = (curve.points.first().unwrap_or(base).p, curve.points.last().unwrap_or(base).p);
    let better = series_at(curve, base).map_or(Better::Lower, |series| series.better);
    let points = (0..=steps).map(|step| {
        let p = from * (to / from).powf(f64::from(step) / f64::from(steps));
        (p * base.size, expected(curve, better, quantity, p, law(p)))
    });
    let tip = format!("ideal, from {}", curve.place(base));
    Guide { name: "ideal".to_owned(), tip, fits: None, tag: String::new(), points: points.collect() }
}

/// Returns a fit's name for the legend, and its text for hovering.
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
