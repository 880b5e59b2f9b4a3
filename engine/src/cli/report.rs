//! `report`.

use std::path::PathBuf;

use clap::Args;

use super::{CampaignArguments, Cases, results, say, shown};
use crate::campaign::closing::{render_report, replace_report};
use crate::campaign::protected;
use crate::error::{Exit, Result};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    campaign: CampaignArguments,
    #[command(flatten)]
    cases: Cases,
    /// Write to this file [default: report.html in the campaign's folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let dir = arguments.campaign.locate()?;
    let datasets = results::load(&dir, (None, &arguments.cases.names), false).await?;
    let path = match arguments.output {
        Some(path) => {
            protected::write_export(&path, render_report(&datasets)?.as_bytes(), &[dir])?;
            path
        }
        None => replace_report(&dir, &datasets)?,
    };
    say(shown(&path)).map(|()| Exit::Done)
}
