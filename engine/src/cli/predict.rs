//! `predict`: what runs at other sizes would take and cost.

use std::path::PathBuf;

use clap::Args;

use super::results::{ChosenCampaigns, deliver, format_of};
use super::{fitted, note, say, warn, width};
use crate::analysis;
use crate::error::{Exit, Result};
use crate::output::display::Display;
use crate::output::{self, Format};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    chosen: ChosenCampaigns,
    /// A resource or a `workload` axis with the sizes to predict, as in nodes=64,128
    #[arg(long, value_name = "NAME=SIZES", value_parser = Sizes::parse)]
    at: Sizes,
    /// Predict this metric, in place of the main one
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// [default: by the extension of -o, else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Sizes {
    pub name: String,
    /// They rise, and there is at least one.
    pub values: Vec<f64>,
}

impl Sizes {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, list) = text.split_once('=').ok_or("expected a name and sizes, as in nodes=64,128")?;
        let name = name.trim();
        let size = |word: &str| match word.trim().parse::<f64>() {
            Ok(size) if size.fract() > 0.0 && analysis::prediction::RESOURCES.contains(&name) => {
                Err(format!("`{name}` must be a whole number, not {size}"))
            }
            Ok(size) if size > 0.0 && size.is_finite() => Ok(size),
            _ => Err(format!("`{word}` is not a positive number")),
        };
        let mut values = list.split(',').map(size).collect::<Result<Vec<_>, _>>()?;
        values.sort_by(f64::total_cmp);
        values.dedup();
        Ok(Self { name: name.to_owned(), values })
    }
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let path = arguments.output.as_deref();
    let format = arguments.format.unwrap_or_else(|| format_of(path));
    let (dirs, campaigns) = arguments.chosen.load(arguments.metric.as_deref(), false).await?;
    let (table, sentences) =
        output::predictions::table(&campaigns, &arguments.at.name, &arguments.at.values)?;
    let is_for_a_reader = format == Format::Table && path.is_none();
    deliver(path, &dirs, format, |out| match is_for_a_reader {
        true => output::write_fitted(Display::of(&table), width(), out),
        false => output::write(&table, format, out),
    })?;
    if is_for_a_reader && !sentences.is_empty() {
        say(format_args!("\n{}", Vec::from_iter(sentences.iter().map(|text| fitted(text))).join("\n")))?;
    }
    table.notes.iter().for_each(|text| note(fitted(text)));
    campaigns.iter().flatten().flat_map(crate::output::doubts).for_each(warn);
    Ok(Exit::Done)
}
