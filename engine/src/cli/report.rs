//! `report`, and the report that `run` and `resume` leave in the campaign's folder.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;

use super::{CampaignArguments, results, say, shown};
use crate::campaign::protected;
use crate::error::{Error, Exit, OnDisk, Result};
use crate::model::dataset::Dataset;
use crate::report;

const FILE: &str = "report.html";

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
            protected::write_export(&path, render(&dataset)?.as_bytes(), &[dir])?;
            path
        }
        None => replace(&dir, &dataset)?,
    };
    say(shown(&path)).map(|()| Exit::Done)
}

/// The campaign's own report, if it has this stamp.
pub fn current(dir: &Path, stamp: &str) -> Option<PathBuf> {
    let (path, mut start) = (dir.join(FILE), Vec::new());
    std::fs::File::open(&path).and_then(|file| file.take(1024).read_to_end(&mut start)).ok()?;
    memchr::memmem::find(&start, stamp.as_bytes()).map(|_| path)
}

/// In one step: half a file would pass for an up-to-date one.
pub fn replace(dir: &Path, dataset: &Dataset) -> Result<PathBuf> {
    let (path, page) = (dir.join(FILE), render(dataset)?);
    let draft = dir.join(format!(".{FILE}.{}", std::process::id()));
    let written = std::fs::write(&draft, page).and_then(|()| std::fs::rename(&draft, &path));
    if written.is_err() {
        let _ = std::fs::remove_file(&draft);
    }
    written.on("write", &path).map(|()| path)
}

fn render(dataset: &Dataset) -> Result<String> {
    report::render(dataset).map_err(|cause| {
        Error::unavailable(format!("cannot make the report: {cause}"))
            .help("`scalerun results` has the same figures")
    })
}
