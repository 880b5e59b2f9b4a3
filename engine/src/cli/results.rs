//! `results`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::{Cases, Which, note, print, suggestion, warn};
use crate::analysis::{self, View};
use crate::campaign::load::{self, Loaded};
use crate::campaign::protected;
use crate::error::{Error, Exit, OnDisk, Result, count};
use crate::model::dataset::Dataset;
use crate::output::{self, Format};

#[derive(Args)]
pub struct Arguments {
    /// Campaigns' folders, or their specs
    #[arg(required = true, value_name = "CAMPAIGN")]
    campaigns: Vec<PathBuf>,
    #[command(flatten)]
    which: Which,
    /// [default: summary]
    #[arg(long, value_enum)]
    view: Option<View>,
    /// [default: by the extension of -o, else table]
    #[arg(long, value_parser = formats())]
    format: Option<String>,
    /// Write to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Only the runs for which this expression holds
    #[arg(long, value_name = "EXPR")]
    only: Option<String>,
    #[command(flatten)]
    cases: Cases,
    /// Add the results that edits and --redo have replaced
    #[arg(long)]
    history: bool,
}

const EXTRA_P: &str = "extrap";

fn formats() -> clap::builder::PossibleValuesParser {
    let extra_p =
        clap::builder::PossibleValue::new(EXTRA_P).help("Every value, as JSON Lines that Extra-P loads");
    Format::value_variants().iter().filter_map(Format::to_possible_value).chain([extra_p]).into()
}

/// What a campaign's database holds for each case, without asking its site. `chosen` are `--only` and `--case`.
pub async fn load(dir: &Path, chosen: (Option<&str>, &[String]), history: bool) -> Result<Vec<Dataset>> {
    let Loaded { datasets, outdated, edited_spec } = load::load(dir, chosen, history).await?;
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
            "{} was edited since these results; `scalerun run` brings them up to date",
            super::shown(&spec)
        ));
    }
    Ok(datasets)
}

/// To the file, or else to stdout. `dirs` are the campaigns that it is about.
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
    if arguments.which.dir.is_some() && arguments.campaigns.len() > 1 {
        return Err(Error::input("--dir names one campaign").help("name the campaigns' folders directly"));
    }
    let (dirs, mut datasets) = (arguments.which.locate(&arguments.campaigns)?, Vec::new());
    for dir in &dirs {
        datasets
            .push(load(dir, (arguments.only.as_deref(), &arguments.cases.names), arguments.history).await?);
    }
    if name == Some(EXTRA_P) {
        let (mut bytes, datasets) = (Vec::new(), Vec::from_iter(datasets.into_iter().flatten()));
        output::extrap::write(&datasets, &mut bytes).map_err(Error::input)?;
        datasets.iter().filter_map(analysis::exclusion::note).for_each(note);
        return deliver(path, &dirs, Format::Json, |out| out.write_all(&bytes)).map(|()| Exit::Done);
    }
    let format = name.and_then(|name| Format::from_str(name, false).ok()).unwrap_or_else(|| format_of(path));
    let table = analysis::view_of_campaigns(arguments.view.unwrap_or_default(), &datasets);
    deliver(path, &dirs, format, |out| output::write(&table, format, out))?;
    table.notes.iter().for_each(note);
    Ok(Exit::Done)
}
