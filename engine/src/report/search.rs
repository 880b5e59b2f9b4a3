//! A search: the winner to paste, the finalists, what mattered, and the best run so far by round.

use super::chart::lines::{self, ChartLine, Guide, Mark};
use super::chart::rows::{Bar, Body, Chart, ChartRow, Symbol};
use super::chart::{self, Datum, NEUTRAL, Scale, Spacing};
use super::section::{Html, Limit, Section};
use super::{Report, page};
use crate::analysis::search::{self, Outcome};
use crate::analysis::views::search::{importance_of, ties};
use crate::analysis::{View, words};

const LIMIT: Limit =
    Limit { max_items: 12, max_bytes: 600_000, noun: "chart row", command: "results --view search" };

/// The style of a finalist that cannot be told from the best.
const TIED: usize = 5;

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let introduction = "The finalists are run afresh, in turns, and only those runs give their figures. Each is named by what it \
                        changes of the baseline. The intervals hold for all of them together.";
    let mut section = Section::new(report, "search", "Search", introduction);
    let lines = crate::output::winners::lines_to_paste(report.dataset);
    if !lines.is_empty() {
        section.push(&format!("<pre>{}</pre>\n", page::escape(&lines.join("\n"))));
    }
    section.list(
        "stack",
        LIMIT,
        search::outcomes(report.dataset).iter().map(|outcome| figures(report, outcome)),
    )?;
    section.table(View::Search, "Finalists")?;
    section.table(View::Importance, "What mattered")?;
    Ok(section)
}

fn figures(report: &Report, outcome: &Outcome) -> Html {
    let (dataset, mut html) = (report.dataset, String::new());
    let (held, metric) =
        (dataset.swept(&outcome.search.held), chart::titled(&dataset.question.metric, outcome.unit));
    let unit = outcome.unit.map(str::to_owned);
    let ties = ties(outcome);
    let keys = [
        outcome.winner().map(|_| (Symbol::Marker(0), "winner".to_owned())),
        ties.contains(&true).then(|| {
            let other = if outcome.winner().is_some() { "the winner" } else { "one another" };
            (Symbol::Marker(TIED), format!("cannot be told from {other}"))
        }),
    ];
    let finalists =
        outcome.finalists.iter().zip(ties).filter(|(it, _)| !it.has_failed).filter_map(|(it, is_tied)| {
            let datum = Datum {
                value: it.mean.as_ref()?.value,
                interval: it.interval,
                repeats: it.values.clone(),
                unit: unit.clone(),
            };
            let name = it.name(outcome.search);
            let style = match outcome.winner() {
                Some(winner) if winner.setting == it.setting => 0,
                _ if is_tied => TIED,
                _ => NEUTRAL,
            };
            Some(ChartRow::mean(vec![name.clone()], report.filter.tag(&it.point.params), datum, style, name))
        });
    let shares = importance_of(dataset, outcome).into_iter().map(|(axis, share, _)| {
        let (figure, name) = (words::percent(share), axis.name.to_string());
        let bar =
            Bar { length: 100.0 * share, style: 0, tip: format!("{}\n{figure}", page::line(&name, 200)) };
        ChartRow { names: vec![name], tag: String::new(), figure, body: Body::Bars(vec![bar]) }
    });
    for (title, axis, spacing, legend, rows) in [
        (
            "Finalists, best first",
            metric.as_str(),
            Spacing::Close,
            Vec::from_iter(keys.into_iter().flatten()),
            Vec::from_iter(finalists),
        ),
        (
            "What mattered",
            "share of the variation (%)",
            Spacing::FromZero,
            Vec::new(),
            Vec::from_iter(shares.take(12)),
        ),
    ] {
        let scale = Scale::new(spacing, rows.iter().flat_map(ChartRow::extent));
        html += &report.row_figures(
            title,
            &held,
            &Chart { title: axis, headings: &[], scale: &scale, legend: &legend, reference: None },
            &rows,
        )?;
    }
    let mark = |&(round, value): &(usize, f64)| Mark {
        x: round as f64,
        datum: Datum { unit: unit.clone(), ..Datum::exactly(value) },
        about: format!("round {round}"),
        tag: String::new(),
    };
    let marks = Vec::from_iter(outcome.best_by_round.iter().map(mark));
    if !marks.is_empty() {
        let lines = [ChartLine {
            name: "best single run, which may be lucky".to_owned(),
            style: 0,
            tag: String::new(),
            marks,
        }];
        let baseline =
            outcome.baseline().and_then(|it| Some(Guide::level("baseline", it.mean.as_ref()?.value, &lines)));
        html += &report.figure(
            "Best so far by round",
            &held,
            &lines::draw((Spacing::Steps, "round"), (Spacing::Close, &metric), &lines, baseline.as_slice()),
        )?;
    }
    Ok(format!("<div class=\"figures\">{html}</div>\n"))
}
