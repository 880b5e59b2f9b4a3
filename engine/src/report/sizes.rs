//! Message-size curves: a chart for each test and metric, and one of the ratios to each baseline.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::Report;
use super::chart::lines::{self, ChartLine, Guide, Mark};
use super::chart::{self, Datum, Spacing};
use super::doubts::Scope;
use super::facets::{self, Facet};
use super::section::{Html, Limit, Section};
use crate::analysis::series::{self, Series, differs_by_run, size_of};
use crate::analysis::views::variants::Variant;
use crate::analysis::words;
use crate::model::dataset::Statistic;
use crate::model::measure::Labels;

const LIMIT: Limit = Limit { max_items: 150, max_bytes: 2_600_000, noun: "chart", command: "results" };
/// All charts together have at most this many dots. They take about 600 kB, for which `LIMIT` has room.
const MAX_DOTS: usize = 4000;
const MAX_SIZES: usize = 300;
const SIZES_PER_DOUBLING: f64 = 12.0;
const X: lines::TitledAxis = (Spacing::Bytes, "message size (bytes)");

/// One point's curve, by size; never empty.
struct SizeCurve<'a> {
    index: usize,
    steps: Vec<(f64, Series<'a>)>,
}

impl SizeCurve<'_> {
    /// A chart has no room for thousands of marks. Returns whether any size was left out.
    fn thin_out(&mut self) -> bool {
        let before = self.steps.len();
        if before > MAX_SIZES {
            self.steps.dedup_by_key(|(size, _)| (size.log2() * SIZES_PER_DOUBLING).floor() as i64);
            self.steps.shrink_to_fit();
        }
        self.steps.len() < before
    }
}

type ByPoint<'r> = HashMap<usize, Vec<&'r Variant<'r>>>;

pub fn section<'r>(report: &'r Report, variants: &[Variant]) -> Result<Section<'r>, String> {
    let dataset = report.dataset;
    let centres = match dataset.question.statistic {
        Statistic::Median => "medians",
        Statistic::Mean => "means, harmonic for rates",
    };
    let introduction = format!(
        "Markers are {centres}. Where runs were repeated, bars are 95% intervals and small dots the repeats."
    );
    let mut section = Section::new(report, "sizes", "Message sizes", &introduction);
    let mut tests: IndexMap<(&str, String), IndexMap<usize, SizeCurve>> = IndexMap::new();
    let (mut has_zero, mut is_thinned) = (false, false);
    for (index, point) in dataset.current() {
        for series in series::of_point(point, |value| {
            size_of(&value.labels).is_some() && !differs_by_run(&value.metric, &value.labels)
        }) {
            let Some(size) = series.size().filter(|size| *size > 0.0) else {
                has_zero = true;
                continue;
            };
            let curves = tests.entry((series.metric, test_of(series.labels))).or_default();
            curves.entry(index).or_insert(SizeCurve { index, steps: Vec::new() }).steps.push((size, series));
        }
        for curve in tests.values_mut().filter_map(|curves| curves.get_mut(&index)) {
            curve.steps.sort_by(|a, b| a.0.total_cmp(&b.0));
            is_thinned |= curve.thin_out();
        }
    }
    tests.sort_by_key(|(metric, _), _| *metric != dataset.question.metric);
    let mut charts = Vec::new();
    for curves in tests.into_values() {
        let placed =
            curves.into_values().map(|curve| (dataset.coordinates(&dataset.points[curve.index]), curve));
        charts.extend(facets::split(placed.collect(), &report.alternatives).into_iter().enumerate());
    }
    // Every test gets its first chart before any gets its second.
    if charts.len() > 24 {
        charts.sort_by_key(|(place, _)| *place);
    }
    let mut by_point = ByPoint::new();
    variants.iter().for_each(|variant| by_point.entry(variant.index).or_default().push(variant));
    let (mut dots_left, mut lacks_dots) = (MAX_DOTS, false);
    let drawn = charts.iter().map(|(_, facet)| {
        let rest = dots_left.checked_sub(dots(report, facet));
        dots_left = rest.unwrap_or(dots_left);
        lacks_dots |= rest.is_none();
        figures(report, facet, &by_point, rest.is_some())
    });
    section.list("figures", LIMIT, drawn)?;
    if lacks_dots {
        section.note(
            "Left out of some charts: the dots of the repeats. `scalerun results --view values` has all.",
        );
    }
    if is_thinned {
        section.note(&format!(
            "Left out of the charts: all but {SIZES_PER_DOUBLING} sizes for each doubling. `scalerun results` has all."
        ));
    }
    if has_zero && !section.is_empty() {
        section.note("Left out of the charts: size 0, which a logarithmic axis has no place for.");
    }
    Ok(section)
}

/// The labels besides the size, as `bibw` or `allreduce ranks=4`.
pub fn test_of(labels: &Labels) -> String {
    let others = labels.iter().filter(|(name, _)| !["size", "test"].contains(&name.as_str()));
    let test = labels.get("test").map(ToString::to_string);
    Vec::from_iter(test.into_iter().chain(others.map(|(name, value)| words::setting(name, value)))).join(" ")
}

fn dots(report: &Report, facet: &Facet<SizeCurve>) -> usize {
    let steps = facet.members.iter().flat_map(|member| &member.item.steps);
    steps.filter_map(|(_, series)| Datum::of(series, report.dataset)).map(|datum| datum.dots().len()).sum()
}

fn figures(report: &Report, facet: &Facet<SizeCurve>, by_point: &ByPoint, has_dots: bool) -> Html {
    let Some((_, first)) = facet.members.first().and_then(|member| member.item.steps.first()) else {
        return Ok(String::new());
    };
    let test = test_of(first.labels);
    let title = if test.is_empty() { first.metric.to_owned() } else { format!("{test}: {}", first.metric) };
    let mut measured = Vec::new();
    let mut ratios: IndexMap<String, (Vec<ChartLine>, Vec<&Variant>)> = IndexMap::new();
    for member in &facet.members {
        let line = |marks| ChartLine {
            name: member.name.clone(),
            style: member.style,
            tag: report.filter.tag(&member.params),
            marks,
        };
        let mark = |x: f64, datum| Mark {
            x,
            datum,
            about: format!("{} size {}", member.name, words::bytes(x)).trim_start().to_owned(),
            tag: String::new(),
        };
        let mean = |(size, series): &(f64, Series)| {
            let datum = Datum::of(series, report.dataset)?;
            Some(mark(*size, if has_dots { datum } else { Datum { repeats: Vec::new(), ..datum } }))
        };
        measured.push(line(member.item.steps.iter().filter_map(mean).collect()));
        let own = by_point.get(&member.item.index).into_iter().flatten();
        let is_drawn = |size: f64| member.item.steps.binary_search_by(|step| step.0.total_cmp(&size)).is_ok();
        let own = own.filter(|variant| size_of(variant.labels).is_some_and(is_drawn));
        let own: Vec<_> =
            own.filter(|variant| variant.metric == first.metric && test_of(variant.labels) == test).collect();
        for variants in own.chunk_by(|a, b| a.axis.name == b.axis.name) {
            let ratio = |variant: &&&Variant| {
                Some(mark(
                    size_of(variant.labels).filter(|size| *size > 0.0)?,
                    Datum::ratio(variant.contrast.ratio?),
                ))
            };
            let mut marks: Vec<Mark> = variants.iter().filter_map(ratio).collect();
            marks.sort_by(|a, b| a.x.total_cmp(&b.x));
            if !marks.is_empty() {
                let baseline = words::setting(&variants[0].axis.name, variants[0].baseline_value());
                let (lines, compared) = ratios.entry(baseline).or_default();
                lines.push(line(marks));
                compared.extend(variants.iter().copied().copied());
            }
        }
    }
    let svg = lines::draw(X, (Spacing::Base10, &chart::titled(first.metric, first.unit)), &measured, &[]);
    let mut html = report.figure(&title, &facet.shared, &svg)?;
    for (baseline, (lines, compared)) in ratios {
        let level = Guide::level(&baseline, 1.0, &lines);
        let svg = lines::draw(X, (Spacing::Ratio, &format!("{} ÷ baseline", first.metric)), &lines, &[level]);
        html += &report.figure(
            &format!("{title} against {baseline}"),
            Scope::of_variants(&facet.shared, &compared),
            &svg,
        )?;
    }
    Ok(html)
}
