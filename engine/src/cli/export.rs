//! `export`: writes a folder that can be published, and from which the study runs again.

use std::path::PathBuf;

use clap::Args;

use super::{CampaignArguments, note, shown, warn};
use crate::analysis::{View, words};
use crate::campaign::commands::closing::render_report;
use crate::campaign::commands::export::Export;
use crate::campaign::commands::load::{self, Wanted};
use crate::error::{Exit, OnDisk, Result};
use crate::output::{self, Format};
use crate::paths::locate::absolute;
use crate::shell::quote;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    campaign: CampaignArguments,
    /// The new folder
    #[arg(long, short, value_name = "DIR")]
    output: PathBuf,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let campaign = arguments.campaign.locate()?;
    let dir = absolute(&arguments.output)?;
    let datasets = load::load(&campaign, Wanted::default()).await?.datasets;
    let mut export = Export::of(&campaign)?;
    let mut values = Vec::new();
    output::write(&output::views::view_of_cases(View::Values, &datasets), Format::Csv, &mut values)
        .on("write", &dir)?;
    export.add_result("values.csv", String::from_utf8_lossy(&values).into_owned())?;
    export.add_result("report.html", render_report(&[datasets.as_slice()])?)?;
    let bytes = export.write(&dir)?;
    for thing in &export.lacking {
        warn(format_args!("the export lacks {}", words::printable(thing)));
    }
    note(format_args!("Wrote {} ({})", shown(&dir), indicatif::HumanBytes(bytes)));
    note(format_args!("To run it again: scalerun run {}", quote(&shown(&dir.join("study.toml")))));
    Ok(Exit::Done)
}
