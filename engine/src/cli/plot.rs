//! `plot`: writes one figure for a paper.

use std::path::PathBuf;

use clap::Args;

use super::predict::Sizes;
use super::results::ChosenCampaigns;
use super::{note, say, shown, warn};
use crate::analysis::{self, words};
use crate::error::{Error, Exit, Result};
use crate::paths::protected;
use crate::report::figure::data::Y;
use crate::report::figure::file::{FileFormat, Size};
use crate::report::figure::{Figure, FigureRequest, ScaleKind};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    chosen: ChosenCampaigns,
    /// The file to write: .svg, .pdf or .png
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// A parameter, `cores`, a label such as `size`, or a metric for a trade-off [default: what the study swept]
    #[arg(long, value_name = "NAME")]
    x: Option<String>,
    /// A metric, `speedup`, `efficiency`, `node_hours`, `core_hours` or `gpu_hours` [default: the main metric]
    #[arg(long, value_name = "NAME")]
    y: Option<String>,
    /// The metric whose speedup or efficiency is drawn [default: the main metric]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// A curve for each value of this axis, with all others held; may be given several times [default: all axes]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    series: Vec<String>,
    /// What the legend calls a campaign; once for each, in their order
    #[arg(long, value_name = "TEXT")]
    label: Vec<String>,
    /// The figure's title; an empty one leaves it out
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// [default: the name and unit of --x]
    #[arg(long, value_name = "TEXT")]
    x_title: Option<String>,
    /// [default: the name and unit of --y]
    #[arg(long, value_name = "TEXT")]
    y_title: Option<String>,
    /// Continue each curve to this size, dashed and inside its 80% range, as in nodes=128
    #[arg(long, value_name = "NAME=SIZE", value_parser = Sizes::parse)]
    predict: Option<Sizes>,
    /// As 85x60mm, 3.5x2.5in or 1200x800px [default: 127mm wide]
    #[arg(long, value_name = "WxH", value_parser = Size::parse)]
    size: Option<Size>,
    /// [default: linear for even steps, else log]
    #[arg(long, value_enum, value_name = "SCALE")]
    x_scale: Option<ScaleKind>,
    /// [default: log for a wide range or a straight ideal line, else linear]
    #[arg(long, value_enum, value_name = "SCALE")]
    y_scale: Option<ScaleKind>,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let path = &arguments.output;
    let kind = match path.extension().map(|it| it.to_string_lossy().to_lowercase()).as_deref() {
        Some("svg") => FileFormat::Svg,
        Some("pdf") => FileFormat::Pdf,
        Some("png") => FileFormat::Png,
        _ => {
            return Err(Error::input(format!("{} names no kind of figure", path.display()))
                .help("end it in .svg, .pdf or .png"));
        }
    };
    let (dirs, mut campaigns) = arguments.chosen.load(arguments.metric.as_deref(), false).await?;
    if !arguments.label.is_empty() && arguments.label.len() != campaigns.len() {
        return Err(Error::input(format!(
            "give --label once for each of the {}",
            words::count(campaigns.len(), "campaign")
        )));
    }
    if (1..arguments.label.len()).any(|place| arguments.label[..place].contains(&arguments.label[place])) {
        return Err(Error::input("each campaign needs a --label of its own"));
    }
    for (cases, label) in campaigns.iter_mut().zip(&arguments.label) {
        cases.iter_mut().for_each(|dataset| dataset.label = Some(label.as_str().into()));
    }
    for dataset in campaigns.iter_mut().flatten().filter(|dataset| dataset.question.kind.is_search()) {
        *dataset = analysis::search::confirmed(dataset);
        if dataset.points.is_empty() {
            return Err(Error::input(
                "a figure of a search shows its finalists, which have not been run yet or which --only leaves out",
            ));
        }
        note("each interval holds for one finalist alone; those of `results` hold for all together");
    }
    if let Some(y) = &arguments.y {
        campaigns.iter_mut().flatten().for_each(|dataset| analysis::cost::add_metric(dataset, y));
    }
    let predicted = arguments.predict.as_ref().map(|sizes| sizes.name.as_str());
    if let Some((x, predicted)) =
        arguments.x.as_deref().zip(predicted).filter(|(x, predicted)| x != predicted)
    {
        return Err(
            Error::input(format!("--predict is about {predicted}, but --x is {x}")).help("leave --x out")
        );
    }
    let request = FigureRequest {
        x: arguments.x.as_deref().or(predicted),
        until: arguments.predict.as_ref().and_then(|sizes| sizes.values.last().copied()),
        axis_titles: [arguments.x_title.as_deref(), arguments.y_title.as_deref()],
        y: match arguments.y.as_deref() {
            None => Y::Main,
            Some("speedup") => Y::Speedup,
            Some("efficiency") => Y::Efficiency,
            Some(metric) => Y::Metric(metric.to_owned()),
        },
        series: &arguments.series,
        title: arguments.title.as_deref(),
        scales: [arguments.x_scale, arguments.y_scale],
        size: arguments.size,
    };
    let figure = Figure::new(&Vec::from_iter(campaigns.iter().map(Vec::as_slice)), &request)?;
    protected::write_export(path, &figure.bytes(kind)?, &dirs)?;
    figure.notes.iter().for_each(|text| note(words::printable(text)));
    for dataset in campaigns.iter().flatten() {
        dataset.import_note().into_iter().for_each(|text| note(words::printable(&text)));
        crate::output::doubts(dataset).iter().for_each(warn);
    }
    let letters = figure.missing_letters();
    if !letters.is_empty() {
        warn(format_args!("the figure's font lacks these letters: {letters}"));
    }
    say(shown(path)).map(|()| Exit::Done)
}
