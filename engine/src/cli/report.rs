//! `report`: writes the HTML report of one or more campaigns.

use std::path::PathBuf;

use clap::Args;

use super::results::ChosenCampaigns;
use super::{say, shown};
use crate::campaign::commands::closing::{render_report, replace_report};
use crate::error::{Exit, Result};
use crate::paths::protected;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    chosen: ChosenCampaigns,
    /// Write to this file [default: report.html in the campaign's folder, or for several in the working folder]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let (dirs, campaigns) = arguments.chosen.load(None, false).await?;
    let path = match (arguments.output, dirs.as_slice()) {
        (None, [dir]) if arguments.chosen.is_one() => replace_report(dir, &campaigns[0])?,
        (path, _) => {
            let path = path.unwrap_or_else(|| crate::store::layout::REPORT.into());
            let page = render_report(&Vec::from_iter(campaigns.iter().map(Vec::as_slice)))?;
            protected::write_export(&path, page.as_bytes(), &dirs)?;
            path
        }
    };
    say(shown(&path)).map(|()| Exit::Done)
}
