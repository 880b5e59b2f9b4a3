//! Where the scaling is lost: each part's share at the end of a curve, and how the loss grows along it.

use super::chart::rows::{Chart, ChartRow};
use super::chart::{Datum, NEUTRAL, Scale, Spacing};
use super::doubts::Scope;
use super::section::{Html, Limit, Section};
use super::stacks::{self, Stack, Stacked};
use super::{Report, page};
use crate::analysis::views::losses::{self, Loss, Losses};
use crate::analysis::{View, words};

const CURVES: Limit =
    Limit { max_items: 6, max_bytes: 500_000, noun: "curve", command: "results --view losses" };
const MAX_ROWS: usize = 10;
/// A smaller share, in percent, is not drawn.
const NOTABLE: f64 = 1.0;

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let introduction = "Each part's core-time, less what it would be had it scaled from the baseline. The figure at a row's \
                        end is the speedup if that part scaled perfectly. A negative share scales better than that.";
    let mut section = Section::new(report, "losses", "Where the scaling is lost", introduction);
    let each = losses::distinct(&report.curves).into_iter().map(|curve| losses::along(report.dataset, curve));
    let mut losing = each.filter(|along| along.iter().any(|losses| losses.other.share.is_some()));
    let drawn = Vec::from_iter(losing.by_ref().take(CURVES.max_items));
    section.list("stack", CURVES, drawn.iter().map(|along| figures(report, along)))?;
    if losing.next().is_some() {
        section.note("Only the first curves are drawn here. The table has all.");
    }
    section.table(View::Losses, "Losses at each point")?;
    Ok(section)
}

fn figures(report: &Report, along: &[Losses]) -> Html {
    let mut html = String::new();
    for of_source in along.chunk_by(|a, b| a.source == b.source) {
        let losing = Vec::from_iter(of_source.iter().filter(|losses| losses.other.share.is_some()));
        let Some(last) = losing.last() else { continue };
        html += &shares(report, last)?;
        if losing.len() > 1 {
            html += &growth(report, &losing)?;
        }
    }
    Ok(format!("<div class=\"figures\">{html}</div>\n"))
}

fn label(loss: &Loss) -> String {
    let location = loss.part.telling_location().map(|location| format!(" ({location})"));
    loss.part.name.clone() + &location.unwrap_or_default()
}

fn shares(report: &Report, losses: &Losses) -> Html {
    let point = losses.member.point;
    let size = |loss: &Loss| loss.share.map_or(0.0, f64::abs);
    let mut shown = Vec::from_iter(losses.named.iter().filter(|loss| size(loss) >= NOTABLE));
    shown.sort_by(|a, b| size(b).total_cmp(&size(a)));
    shown.truncate(MAX_ROWS);
    shown.sort_by(|a, b| b.lost.total_cmp(&a.lost));
    let styled = shown.into_iter().map(|loss| (loss, 0)).chain([(&losses.other, NEUTRAL)]);
    let rows = Vec::from_iter(styled.filter_map(|(loss, style)| {
        let datum =
            Datum { interval: loss.interval, unit: Some("%".to_owned()), ..Datum::exactly(loss.share?) };
        let cause = loss.part.caused_by.as_ref().map(|work| format!(", caused by {work}"));
        let about = label(loss) + &cause.unwrap_or_default();
        let row = ChartRow::mean(
            vec![page::line(&label(loss), 200)],
            report.filter.tag(&point.params),
            datum,
            style,
            about,
        );
        Some(ChartRow { figure: loss.gain.map(words::factor).unwrap_or_default(), ..row })
    }));
    let chart = Chart {
        title: &format!("share of the loss in {} (%)", losses.metric),
        headings: &[],
        scale: &Scale::new(Spacing::FromZero, rows.iter().flat_map(ChartRow::extent)),
        legend: &[],
        reference: None,
    };
    let title = format!("Loss at {}, from {}", losses.curve.place(losses.member), losses.source);
    let held = report.dataset.swept(&losses.curve.fixed);
    let codes = losses.curve.warnings(losses.member).into_iter().chain(losses.warning.clone());
    report.row_figures(&title, Scope::warned(&held, codes.map(|warning| warning.code)), &chart, &rows)
}

/// Stacks what the parts lose as percentages of each point's time. A part that gains has no place in a stack.
fn growth(report: &Report, along: &[&Losses]) -> Html {
    let parts = |losses: &Losses, all: &mut dyn Iterator<Item = &Loss>| {
        let percent = |loss: &Loss| {
            Some((label(loss), loss.share.filter(|share| *share > 0.0)? * losses.lost_fraction))
        };
        Vec::from_iter(all.filter_map(percent))
    };
    let named: Vec<Stack> =
        along.iter().map(|it| (it.member.point, parts(it, &mut it.named.iter()))).collect();
    let all: Vec<Stack> = along
        .iter()
        .map(|it| (it.member.point, parts(it, &mut it.named.iter().chain([&it.other]))))
        .collect();
    let title = format!("Loss by size, from {}", along[0].source);
    Stacked {
        title: &title,
        axis: "lost part of the point's time (%)",
        unit: "%",
        styles: &stacks::largest(&named),
        rest: "others",
    }
    .figures(report, &all)
}
