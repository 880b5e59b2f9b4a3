//! `report`.

use std::path::PathBuf;

use clap::Args;

use super::{CampaignArguments, results, say, shown};
use crate::campaign::closing::{render_report, replace_report};
use crate::campaign::protected;
use crate::error::{Exit, Result};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    campaign: CampaignArguments,
    /// Write to this file [default: report.html in the campaign's folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let dir = arguments.campaign.locate()?;
    let dataset = results::load(&dir, None, false).await?;
    let path = match arguments.output {
        Some(path) => {
            protected::write_export(&path, render_report(&dataset)?.as_bytes(), &[dir])?;
            path
        }
        None => replace_report(&dir, &dataset)?,
    };
    say(shown(&path)).map(|()| Exit::Done)
}
