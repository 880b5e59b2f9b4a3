//! Points side by side from best to worst, and each variant against the baseline of its axis.

use super::chart::rows::{self, Chart, ChartRow, Symbol};
use super::chart::{self, Datum, NEUTRAL, Scale, Spacing};
use super::doubts::Scope;
use super::facets::RowNames;
use super::section::{Html, Limit, Section};
use super::{Report, facets};
use crate::analysis::series::{self, size_of};
use crate::analysis::stats::ratio::Verdict;
use crate::analysis::views::ranking::{self, Ranking};
use crate::analysis::views::variants::Variant;
use crate::analysis::{View, words};
use crate::model::measure::Better;
use crate::model::value::Params;

const RANKINGS: Limit =
    Limit { max_items: 9, max_bytes: 700_000, noun: "ranking", command: "results --view ranking" };
const AXES: Limit =
    Limit { max_items: 9, max_bytes: 400_000, noun: "baseline", command: "results --view variants" };
/// As many rows as fill three charts.
const MAX_ROWS: usize = 3 * rows::MAX_ROWS;

pub fn section<'r>(report: &'r Report, all: Vec<Variant>) -> Result<Section<'r>, String> {
    let dataset = report.dataset;
    let is_whole = |variant: &&Variant| size_of(variant.labels).is_none() && variant.contrast.ratio.is_some();
    let variants: Vec<&Variant> = all.iter().filter(is_whole).collect();
    let title = if all.is_empty() { "Results" } else { "Variants" };
    let mut introduction = report.how_to_read();
    if variants.iter().any(|variant| variant.contrast.interval().is_some()) {
        introduction += " A bar holds for its own comparison; ties and verdicts allow for how many were made, and so are stricter.";
    }
    let mut section = Section::new(report, "variants", title, &introduction);
    let axes: Vec<&[&Variant]> = variants.chunk_by(|a, b| a.axis.name == b.axis.name).collect();
    let ratios = Vec::from_iter(axes.iter().map(|variants| against_baseline(report, variants))).into_iter();
    let has_ratios = !axes.is_empty();
    let is_an_axis_cut = axes.iter().any(|variants| variants.len() > MAX_ROWS);
    // A ranking of many points needs the memory that their comparisons took.
    drop(all);
    // A lone scaling curve already shows every point.
    let is_wanted = |labels: &_| size_of(labels).is_none() && (report.curves.is_empty() || has_ratios);
    let rankings = ranking::for_each_workload(dataset, &dataset.question.workload, is_wanted);
    let figures = rankings.iter().map(|ranking| side_by_side(report, ranking));
    if rankings.len() + ratios.len() <= 3 {
        let both: Vec<Html> = figures.chain(ratios).collect();
        section.list(
            "figures",
            Limit { max_bytes: RANKINGS.max_bytes + AXES.max_bytes, ..RANKINGS },
            both.into_iter(),
        )?;
    } else {
        section.list("figures", RANKINGS, figures)?;
        section.list("figures", AXES, ratios)?;
    }
    if rankings.iter().any(|ranking| ranking.places.len() > MAX_ROWS) {
        section.note(&format!(
            "Left out of the charts: all but the best {MAX_ROWS} points. `scalerun {}` has all.",
            RANKINGS.command
        ));
    }
    if is_an_axis_cut {
        section.note(&format!("Left out of the charts: all but the {MAX_ROWS} largest differences on each axis. `scalerun {}` has all.", AXES.command));
    }
    // The table works the rankings out for itself, so these are let go first.
    if rankings.into_iter().any(|ranking| ranking.places.len() > 1) {
        section.table(View::Ranking, "Ranking")?;
    }
    Ok(section)
}

fn side_by_side(report: &Report, ranking: &Ranking) -> Html {
    let (dataset, metric) = (report.dataset, &report.dataset.question.metric);
    let places = &ranking.places[..ranking.places.len().min(MAX_ROWS)];
    let RowNames { shared, headings, rows: names } =
        facets::named(&Vec::from_iter(places.iter().map(|place| dataset.coordinates(place.point))));
    let rows = Vec::from_iter(places.iter().zip(names).filter_map(|(place, name)| {
        let series =
            series::of_point(place.point, |value| value.metric == *metric && value.labels == *ranking.labels)
                .pop()?;
        let about = format!("{} (rank {})", words::point(dataset, place.point), place.rank);
        let style = if place.rank == 1 { 0 } else { NEUTRAL };
        Some(ChartRow::mean(
            name,
            report.filter.tag(&place.point.params),
            Datum::of(&series, dataset)?,
            style,
            about,
        ))
    }));
    let is_tie = places.get(1).is_some_and(|second| second.rank == 1);
    let legend =
        Vec::from_iter(is_tie.then(|| (Symbol::Marker(0), "best, or cannot be told from it".to_owned())));
    let is_wide = places.iter().any(|place| place.ratio.is_some_and(|ratio| ratio.value.log2().abs() > 3.0));
    let direction = if ranking.better == Better::Lower { "lower" } else { "higher" };
    let chart = Chart {
        headings: &headings,
        title: &format!("{}, {direction} is better", chart::titled(metric, ranking.unit)),
        scale: &Scale::new(
            if is_wide { Spacing::Base2 } else { Spacing::Close },
            rows.iter().flat_map(ChartRow::extent),
        ),
        legend: &legend,
        reference: None,
    };
    let title = if rows.len() > 1 { format!("{metric}, best first") } else { metric.clone() };
    report.row_figures(&title, &facets::labelled(ranking.labels, shared, dataset), &chart, &rows)
}

fn against_baseline(report: &Report, variants: &[&Variant]) -> Html {
    const VERDICTS: [(Verdict, usize, &str); 4] = [
        (Verdict::Better, 2, "better"),
        (Verdict::Worse, 1, "worse"),
        (Verdict::Indistinguishable, NEUTRAL, "indistinguishable"),
        (Verdict::Untested, 3, "untested"),
    ];
    let dataset = report.dataset;
    let Some(first) = variants.first() else { return Ok(String::new()) };
    let mut kept: Vec<&Variant> = variants.to_vec();
    if kept.len() > MAX_ROWS {
        let gap = |variant: &Variant| variant.contrast.value().map_or(0.0, |ratio| ratio.ln().abs());
        kept.sort_by(|a, b| gap(b).total_cmp(&gap(a)));
        kept.truncate(MAX_ROWS);
    }
    kept.sort_by_cached_key(|variant| variant.axis.values.iter().position(|value| value == variant.value()));
    let params: Vec<Params> =
        kept.iter().map(|it| facets::labelled(it.labels, dataset.coordinates(it.point), dataset)).collect();
    let RowNames { shared, headings, rows: names } = facets::named(&params);
    let rows = Vec::from_iter(kept.iter().zip(names).filter_map(|(variant, name)| {
        let (_, style, verdict) =
            VERDICTS.iter().find(|(verdict, ..)| *verdict == variant.contrast.verdict)?;
        let about = format!("{}: {verdict}", words::point(dataset, variant.point));
        let name = if name.is_empty() { vec![variant.value().shown()] } else { name };
        Some(ChartRow::mean(
            name,
            report.filter.tag(&variant.point.params),
            Datum::ratio(variant.contrast.ratio?),
            *style,
            about,
        ))
    }));
    let given = VERDICTS
        .iter()
        .filter(|(verdict, ..)| kept.iter().any(|variant| variant.contrast.verdict == *verdict));
    let baseline = words::setting(&first.axis.name, first.baseline_value());
    let chart = Chart {
        headings: &headings,
        title: &format!("{} ÷ that of {baseline}", first.metric),
        scale: &Scale::new(Spacing::Ratio, rows.iter().flat_map(ChartRow::extent)),
        legend: &Vec::from_iter(given.map(|(_, style, name)| (Symbol::Marker(*style), (*name).to_owned()))),
        reference: Some(1.0),
    };
    report.row_figures(&format!("Against {baseline}"), Scope::of_variants(&shared, &kept), &chart, &rows)
}
