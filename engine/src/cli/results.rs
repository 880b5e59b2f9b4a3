//! `results`: shows or exports a view. The other commands that read results load them through this module too.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::{CaseFlag, LocationFlags, fitted, note, print, say, suggestion, warn, width};
use crate::analysis::{self, View, series, words};
use crate::campaign::commands::load::{self, Loaded, Wanted};
use crate::error::{Error, Exit, OnDisk, Result, count};
use crate::model::dataset::Dataset;
use crate::output::display::Display;
use crate::output::{self, Format};
use crate::paths::protected;
use crate::results::selection::Selection;

/// The campaigns that a command is about, and which of their runs.
#[derive(Args)]
pub struct ChosenCampaigns {
    /// Campaigns' folders, or their specs
    #[arg(required = true, value_name = "CAMPAIGN")]
    campaigns: Vec<PathBuf>,
    #[command(flatten)]
    location: LocationFlags,
    /// Only the runs for which this expression holds
    #[arg(long, value_name = "EXPR")]
    only: Option<String>,
    #[command(flatten)]
    cases: CaseFlag,
}

impl ChosenCampaigns {
    pub fn is_one(&self) -> bool {
        self.campaigns.len() == 1
    }

    /// Returns the campaigns' folders, and for each a dataset for every case. One that `--only` leaves empty is left out.
    pub async fn load(
        &self,
        metric: Option<&str>,
        history: bool,
    ) -> Result<(Vec<PathBuf>, Vec<Vec<Dataset>>)> {
        if self.location.dir.is_some() && self.campaigns.len() > 1 {
            return Err(Error::input("--dir names one campaign").help("name the campaigns' folders directly"));
        }
        let located = self.location.locate(&self.campaigns)?;
        let (mut dirs, mut campaigns, mut unmatched) = (Vec::new(), Vec::<Vec<Dataset>>::new(), Vec::new());
        for dir in located {
            match load(&dir, Wanted { only: self.only.as_deref(), cases: &self.cases.names, metric, history })
                .await
            {
                Err(error) if error.parameter == Some(Selection::NOTHING) => unmatched.push((dir, error)),
                loaded => {
                    campaigns.push(loaded?);
                    dirs.push(dir);
                }
            }
        }
        for (dir, error) in unmatched {
            if campaigns.is_empty() {
                return Err(error);
            }
            warn(format_args!("left out {}, of which no run is selected", super::shown(&dir)));
        }
        // In a figure, the folders tell two campaigns of one study and site apart better than numbers do.
        let names = Vec::from_iter(
            campaigns.iter().flat_map(|cases| cases.first()).map(|it| (it.name.clone(), it.site.clone())),
        );
        for ((cases, dir), name) in campaigns.iter_mut().zip(&dirs).zip(&names) {
            if names.iter().filter(|other| *other == name).count() > 1
                && dirs.iter().filter(|other| *other == dir).count() == 1
            {
                cases.iter_mut().for_each(|dataset| dataset.label = Some(super::shown(dir).into()));
            }
        }
        let all = || campaigns.iter().flatten();
        if let Some((metric, first)) = metric.zip(all().next())
            && !all().any(|dataset| series::metrics(dataset).contains(metric))
        {
            return Err(series::no_such_metric(first, metric));
        }
        Ok((dirs, campaigns))
    }
}

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    chosen: ChosenCampaigns,
    /// [default: summary, which the text table cuts down to the main metric and a few others]
    #[arg(long, value_enum)]
    view: Option<View>,
    /// The view for this metric, in place of the main one
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// [default: by the extension of -o, else table]
    #[arg(long, value_parser = formats())]
    format: Option<String>,
    /// Write to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add the results that edits and --redo have replaced
    #[arg(long)]
    history: bool,
}

/// The width of the default view where there is no terminal to ask, as in a pager.
const USUAL_WIDTH: usize = 120;
const EXTRA_P: &str = "extrap";

fn formats() -> clap::builder::PossibleValuesParser {
    let extra_p =
        clap::builder::PossibleValue::new(EXTRA_P).help("Every value, as JSON Lines that Extra-P loads");
    Format::value_variants().iter().filter_map(Format::to_possible_value).chain([extra_p]).into()
}

/// What a campaign's database holds for each case, without asking its site.
pub async fn load(dir: &Path, wanted: Wanted<'_>) -> Result<Vec<Dataset>> {
    let Loaded { datasets, outdated, edited_spec, changed } = load::load(dir, wanted).await?;
    if outdated > 0 {
        warn(format_args!(
            "an earlier scalerun read {}, and a parser was mended since; a copy that can be written to gets them read again",
            count(outdated, "run")
        ));
    }
    let uncollected = datasets
        .iter()
        .flat_map(|dataset| &dataset.points)
        .flat_map(|point| &point.runs)
        .filter(|run| run.outcome.state.is_live())
        .count();
    if uncollected > 0 {
        warn(format_args!(
            "{} under way or still uncollected; `{}` collects those that have ended",
            count(uncollected, "run"),
            suggestion("status", dir)
        ));
    }
    if let Some(spec) = edited_spec {
        warn(format_args!(
            "{} was edited since these results; `scalerun {}` brings them up to date",
            super::shown(&spec),
            if datasets.iter().any(|dataset| dataset.imported_from.is_some()) { "import" } else { "run" }
        ));
    }
    if !changed.is_empty() {
        let changed = crate::analysis::words::some_of(changed.into_iter(), 4);
        warn(format_args!("these results are out of date: {changed}; `scalerun run` brings them up to date"));
    }
    Ok(datasets)
}

/// Writes to the file, or else to stdout. `dirs` are the campaigns that the output is about, whose files are protected.
pub fn deliver(
    path: Option<&Path>,
    dirs: &[PathBuf],
    format: Format,
    write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>,
) -> Result<()> {
    let Some(path) = path else {
        if format == Format::Xlsx && std::io::stdout().is_terminal() {
            return Err(Error::input("a spreadsheet cannot be shown on a terminal").help("add -o FILE.xlsx"));
        }
        return print(write);
    };
    let mut bytes = Vec::new();
    write(&mut bytes).on("write", path).map_err(|error| Error::input(error.message))?;
    protected::write_export(path, &bytes, dirs)
}

/// The format that a file's extension names.
pub fn format_of(path: Option<&Path>) -> Format {
    let extension = path.and_then(Path::extension).map(|it| it.to_string_lossy().to_lowercase());
    match extension.as_deref() {
        None | Some("txt") => Format::Table,
        Some("tex") => Format::Latex,
        Some("md") => Format::Markdown,
        Some(name) => Format::from_str(name, false).unwrap_or_else(|_| {
            warn(format_args!(
                "`.{name}` names no format, so this is the text table; choose another with --format"
            ));
            Format::Table
        }),
    }
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let (path, name) = (arguments.output.as_deref(), arguments.format.as_deref());
    if name == Some(EXTRA_P) && arguments.view.is_some() {
        return Err(Error::input("--format extrap writes every value, and takes no --view"));
    }
    let metric = arguments.metric.as_deref();
    let (dirs, mut campaigns) = arguments.chosen.load(metric, arguments.history).await?;
    if name == Some(EXTRA_P) {
        keep_only(metric, &mut campaigns);
        return for_extra_p(campaigns, path, &dirs).map(|()| Exit::Done);
    }
    let format = name.and_then(|name| Format::from_str(name, false).ok()).unwrap_or_else(|| format_of(path));
    let is_overview = format == Format::Table && arguments.view.is_none();
    let is_search = campaigns.iter().flatten().all(|dataset| dataset.question.kind.is_search());
    let is_tracked = campaigns.iter().flatten().all(|dataset| dataset.question.kind.tracked().is_some());
    let overview =
        [(is_search, View::Search), (is_tracked, View::Commits)].into_iter().find(|it| is_overview && it.0);
    let view = arguments.view.or(overview.map(|(_, view)| view)).unwrap_or(View::Summary);
    // The other views are about the main metric, or need several together.
    if matches!(view, View::Summary | View::Values) {
        keep_only(metric, &mut campaigns);
    }

    let mut table = output::views::view_of_campaigns(view, &campaigns);
    let width = if path.is_none() { width().or(is_overview.then_some(USUAL_WIDTH)) } else { None };
    deliver(path, &dirs, format, |out| match format {
        Format::Table if is_overview && view == View::Summary => {
            let main = Vec::from_iter(campaigns.iter().flatten().map(|it| it.question.metric.as_str()));
            analysis::essential_tables(&mut table, &main).iter().enumerate().try_for_each(
                |(number, table)| {
                    write!(out, "{}", if number > 0 { "\n" } else { "" })?;
                    output::write_fitted(Display::of(table), width, out)
                },
            )
        }
        // A table would cut the sentences short.
        Format::Table if view == View::Findings => campaigns.iter().flatten().try_for_each(|dataset| {
            let heading = (campaigns.len() > 1)
                .then(|| words::printable(&format!("== {}/{} ==", dataset.name, dataset.site)));
            let mut lines = heading.into_iter().chain(finding_lines(dataset, width.unwrap_or(usize::MAX)));
            lines.try_for_each(|line| writeln!(out, "{line}"))
        }),
        Format::Table => output::write_fitted(Display::of(&table), width, out),
        _ => output::write(&table, format, out),
    })?;
    if is_overview
        && path.is_none()
        && let [cases] = campaigns.as_slice()
    {
        cases.iter().try_for_each(|dataset| show_findings(dataset, width.unwrap_or(USUAL_WIDTH)))?;
    }
    table.notes.iter().for_each(|text| note(fitted(text)));
    Ok(Exit::Done)
}

/// Drops the values of all other metrics, if one is named.
fn keep_only(metric: Option<&str>, campaigns: &mut [Vec<Dataset>]) {
    let Some(metric) = metric else { return };
    for point in campaigns.iter_mut().flatten().flat_map(|dataset| &mut dataset.points) {
        point.runs.iter_mut().for_each(|run| run.values.retain(|value| value.metric == metric));
    }
}

fn for_extra_p(campaigns: Vec<Vec<Dataset>>, path: Option<&Path>, dirs: &[PathBuf]) -> Result<()> {
    let (mut bytes, datasets) = (Vec::new(), Vec::from_iter(campaigns.into_iter().flatten()));
    output::extrap::write(&datasets, &mut bytes).map_err(Error::input)?;
    datasets.iter().flat_map(|it| [analysis::exclusion::note(it), it.import_note()]).flatten().for_each(note);
    deliver(path, dirs, Format::Json, |out| out.write_all(&bytes))
}

fn finding_lines(dataset: &Dataset, width: usize) -> Vec<String> {
    let case = dataset.case.as_ref().map(|case| format!("{}: ", words::printable(case))).unwrap_or_default();
    let wrapped = |finding: &String| output::wrapped(&format!("{case}{finding}"), width);
    output::findings::sentences(dataset).iter().map(wrapped).collect()
}

fn show_findings(dataset: &Dataset, width: usize) -> Result<()> {
    let blocks = [finding_lines(dataset, width), output::winners::lines_to_paste(dataset)];
    blocks
        .iter()
        .filter(|lines| !lines.is_empty())
        .try_for_each(|lines| say(format_args!("\n{}", lines.join("\n"))))
}
