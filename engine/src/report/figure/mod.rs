//! `plot`: one chart with its title and caption, as a file for a paper.

pub mod data;
mod drawing;
pub mod file;
mod forecast;
mod front;

use std::sync::Arc;

use indexmap::IndexSet;

use super::chart::canvas::{INK, MUTED, Room, Side, fitted, width_of};
use super::chart::{self, Canvas, STYLES};
use super::doubts::{self, Doubts};
use super::scaling::Quantity;
use super::{facets, page};
use crate::analysis::{self, exclusion, words};
use crate::error::{Error, Result};
use crate::model::dataset::Dataset;
use crate::model::history::short;
use crate::model::value::describe;
use data::{FigureData, Y};
use forecast::Forecasts;

/// The name of the parameter that tells campaigns apart.
pub const CAMPAIGN: &str = "campaign";
const MAX_TRACES: usize = 2 * STYLES;
const MAX_ROWS: usize = 48;
const USUAL_WIDTH: f64 = 480.0;
const LINE_HEIGHT: f64 = 14.0;

/// A dataset with its campaign's name, where there are several campaigns.
pub type NamedDataset<'a> = (Option<Arc<str>>, &'a Dataset);

pub fn named<'a>(campaigns: &[&'a [Dataset]]) -> Vec<NamedDataset<'a>> {
    let campaigns = Vec::from_iter(campaigns.iter().copied().filter(|cases| !cases.is_empty()));
    let names = analysis::campaign_names(campaigns.iter().map(|cases| &cases[0]));
    let with_name = |(cases, name): (&&'a [Dataset], Arc<str>)| {
        let name = (campaigns.len() > 1).then(|| cases[0].label.clone().unwrap_or(name));
        cases.iter().map(move |dataset| (name.clone(), dataset))
    };
    campaigns.iter().zip(names).flat_map(with_name).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ScaleKind {
    Linear,
    Log,
}

pub struct FigureRequest<'a> {
    pub x: Option<&'a str>,
    pub y: Y,
    /// The x to which the curves are continued.
    pub until: Option<f64>,
    pub axis_titles: [Option<&'a str>; 2],
    pub series: &'a [String],
    /// An empty one leaves the title out, for a journal that wants it in the caption.
    pub title: Option<&'a str>,
    pub scales: [Option<ScaleKind>; 2],
    pub size: Option<file::Size>,
}

pub struct Figure {
    canvas: Canvas,
    size: Option<file::Size>,
    /// What the figure leaves out.
    pub notes: Vec<String>,
}

impl Figure {
    pub fn new(campaigns: &[&[Dataset]], request: &FigureRequest) -> Result<Self> {
        let (mut datasets, mut notes) = (named(campaigns), Vec::new());
        let cases = IndexSet::<_>::from_iter(datasets.iter().filter_map(|(_, dataset)| dataset.case.clone()));
        // Cases ask different questions, so they share a figure only on request.
        if cases.len() > 1 && request.x != Some("case") && !request.series.iter().any(|name| name == "case") {
            let swept = datasets
                .iter()
                .find(|(_, dataset)| dataset.points.len() > 1)
                .and_then(|(_, it)| it.case.clone());
            let case = swept.unwrap_or(cases[0].clone());
            datasets.retain(|(_, dataset)| dataset.case.as_ref().is_none_or(|own| *own == case));
            notes.push(format!(
                "This is the case {case}; choose another with --case, or all with --series case."
            ));
        }
        if let Some(cost) = request.x.filter(|x| request.until.is_none() && front::is_metric(&datasets, x)) {
            return front::figure(&datasets, cost, request, notes);
        }
        let mut forecasts = Vec::new();
        if let Some((over, until)) = request.x.zip(request.until) {
            let of = |(_, dataset): &NamedDataset| Forecasts::of(dataset, over, until, &request.y);
            forecasts = datasets.iter().map(of).collect::<Result<_>>()?;
            notes.extend(forecasts.iter().flat_map(|it| it.notes.iter().cloned()));
        }
        let mut data = FigureData::continued(&datasets, request.x, &request.y, &forecasts)?;
        data.axis_titles = request.axis_titles.map(|title| title.map(str::to_owned));
        notes.extend(thin_out(&mut data, &datasets, request.series)?);
        if !data.values().all(|it| data.is_drawn(it, request.scales[0])) {
            notes.push("Left out: size 0, which a logarithmic axis has no place for.".to_owned());
        }
        let studies = IndexSet::<&str>::from_iter(datasets.iter().map(|(_, dataset)| dataset.name.as_str()));
        let title = match (request.title, studies.len()) {
            (Some(title), _) => title.to_owned(),
            (None, 1) => format!("{}: {}", studies[0], data.title()),
            (None, _) => data.title(),
        };
        let texts = [title, describe(&data.held()), caption(&data, &datasets)];
        let canvas = compose(texts, request, |room| data.draw(room, request.scales, &|_| String::new()))?;
        Ok(Self { canvas, size: request.size, notes })
    }
}

/// Holds parameters until the traces are those that were asked for, and few enough to tell apart.
fn thin_out(data: &mut FigureData, datasets: &[NamedDataset], series: &[String]) -> Result<Vec<String>> {
    let mut wanted: Vec<Arc<str>> = vec![CAMPAIGN.into()];
    let known =
        IndexSet::<Arc<str>>::from_iter(data.traces.iter().flat_map(|trace| trace.params.keys()).cloned());
    for name in series.iter().filter(|name| *name != CAMPAIGN) {
        if **name == *data.x {
            return Err(Error::input(format!("`{name}` is on the x axis")).help("choose another with --x"));
        }
        wanted.push(known.get(name.as_str()).cloned().ok_or_else(|| Error::unknown("axis", name, &known))?);
    }
    let (alternatives, mut others) = (facets::alternatives(datasets[0].1), data.varying());
    others.retain(|name| !wanted.contains(name));
    others.sort_by_key(|name| alternatives.iter().position(|other| other == name));
    let is_crowded = |data: &FigureData| match data.is_numeric() {
        true => data.traces.len() > MAX_TRACES,
        false => data.values().count() > MAX_ROWS,
    };
    let mut notes = Vec::new();
    for name in &others {
        if !series.is_empty() || is_crowded(data) && data.varying().len() > 1 {
            let held = data.hold(name, &wanted).map(|value| words::setting(name, &value));
            notes.extend(
                held.map(|held| format!("Holding {held}; choose with --only, or add it to --series.")),
            );
        }
    }
    if is_crowded(data) {
        let (count, most) = match data.is_numeric() {
            true => (words::count(data.traces.len(), "curve"), MAX_TRACES),
            false => (words::count(data.values().count(), "row"), MAX_ROWS),
        };
        return Err(Error::input(format!("this figure would have {count}; the limit is {most}"))
            .help("choose some with --only"));
    }
    Ok(notes)
}

/// All that a reader needs in order to trust the figure without its campaign.
fn caption(data: &FigureData, datasets: &[NamedDataset]) -> String {
    let runs = || data.values().map(|it| it.runs);
    let (least, most) = (runs().min().unwrap_or(0), runs().max().unwrap_or(0));
    let centre = |(_, dataset): &NamedDataset| format!("{}s", chart::centre(dataset, data.better));
    let centres = Vec::from_iter(IndexSet::<String>::from_iter(datasets.iter().map(centre))).join(" or ");
    let count = if least == most { most.to_string() } else { format!("{least} to {most}") };
    let bars = if data.values().any(|it| it.datum.interval.is_some()) { ", with 95% intervals" } else { "" };
    let mut sentences = vec![match (most, data.quantity) {
        (1, _) => "One run for each point.".to_owned(),
        (_, Quantity::Metric) => {
            format!("{}{} of {count} runs{bars}.", centres[..1].to_uppercase(), &centres[1..])
        }
        _ => format!("From {centres} of {count} runs{bars}."),
    }];
    if data.quantity != Quantity::Metric {
        let baselines = IndexSet::<&str>::from_iter(data.values().filter_map(|it| it.baseline.as_deref()));
        let weak = if datasets.iter().any(|(_, it)| it.question.is_weak()) { "Weak scaling. " } else { "" };
        let whose = match data.traces.iter().all(|trace| trace.members.iter().any(|it| it.is_baseline)) {
            true if data.traces.len() > 1 => "Each curve against its own",
            false if crate::analysis::sweeps::is_whole_size(&data.x) => "All layouts against",
            _ => "Against",
        };
        sentences.push(format!("{weak}{whose} {}.", Vec::from_iter(baselines).join(" or ")));
    }
    if let Some(changes) = data.changes.as_ref().filter(|changes| !changes.is_empty()) {
        let named =
            changes.iter().map(|it| format!("{} ({})", short(&it.commit.hash), words::factor(it.ratio)));
        sentences.push(format!("Changes, from the left: {}.", words::some_of(named, 8)));
    }
    if data.values().any(|it| !it.forecast.is_empty()) {
        sentences.push("Beyond the last point: a prediction, inside its 80% range.".to_owned());
    }
    for (campaign, dataset) in datasets {
        let whose = campaign.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        let is_only_some = datasets.iter().any(|(_, other)| other.imported_from.is_none());
        sentences.extend(
            dataset
                .imported_from
                .as_ref()
                .map(|_| format!("{}Imported data.", if is_only_some { &whose } else { "" })),
        );
        sentences.extend(exclusion::note(dataset).map(|text| format!("{whose}{text}")));
    }
    let doubts = Vec::from_iter(datasets.iter().map(|(_, dataset)| Doubts::of(dataset).beyond_counts()));
    sentences.extend(doubts::sentence(&data.doubts(datasets, &doubts)));
    Vec::from_iter(IndexSet::<String>::from_iter(sentences)).join(" ")
}

/// Breaks a text into lines between words. `scale` is the font's size against the usual one.
fn wrapped(text: &str, width: f64, scale: f64) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in page::line(text, 2000).split(' ').filter(|word| !word.is_empty()) {
        match lines.last_mut() {
            Some(line) if scale * width_of(&format!("{line} {word}")) <= width => line.extend([" ", word]),
            _ => lines.push(fitted(word, width / scale)),
        }
    }
    lines
}

/// Puts the title and the held parameters above the chart, and the caption below it.
fn compose(
    [title, held, caption]: [String; 3],
    request: &FigureRequest,
    draw: impl FnOnce(Room) -> Canvas,
) -> Result<Canvas> {
    const SMALL: f64 = 10.0 / 12.0;
    let (width, height) = request.size.map_or((USUAL_WIDTH, None), |size| (size.width, Some(size.height)));
    let [titles, held, captions] = [(&title, 1.15), (&held, SMALL), (&caption, SMALL)]
        .map(|(text, scale)| wrapped(text, width - 8.0, scale));
    let top = 4.0 + LINE_HEIGHT * (1.15 * titles.len() as f64 + held.len() as f64);
    let around = top + 12.0 * captions.len() as f64 + 2.0;
    let chart = draw(Room { width, height: height.map(|height| height - around) });
    if let Some(height) = height
        && chart.height + around > height + 0.5
    {
        let factor = (chart.height + around) / height;
        return Err(Error::input(format!(
            "this figure needs at least {factor:.2} times the height that --size gives"
        ))
        .help("make it larger, or draw less with --only"));
    }
    let whole = height.unwrap_or((chart.height + around).ceil());
    let mut canvas = Canvas::new(if title.is_empty() { "figure" } else { &title }, width, whole);
    let write = |canvas: &mut Canvas, lines: &[String], from: f64, pitch: f64, colour| {
        (0..).zip(lines).for_each(|(row, line)| {
            canvas.text((4.0, from + pitch * (f64::from(row) + 0.5)), line, Side::Left, colour)
        });
    };
    canvas.group(r#" font-weight="bold""#, |canvas| write(canvas, &titles, 2.0, 1.15 * LINE_HEIGHT, INK));
    canvas.group(r#" font-size="10""#, |canvas| {
        write(canvas, &held, top - 2.0 - LINE_HEIGHT * held.len() as f64, LINE_HEIGHT, INK);
        write(canvas, &captions, top + chart.height - 1.0, 12.0, MUTED);
    });
    canvas.paste(&chart, top);
    Ok(canvas)
}
