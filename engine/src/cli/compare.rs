//! `compare`.

use std::path::PathBuf;

use clap::Args;

use super::{note, results};
use crate::analysis;
use crate::campaign::prospect;
use crate::error::{Error, Exit, Result};
use crate::output::{self, Format};
use crate::spec::units;

#[derive(Args)]
pub struct Arguments {
    /// The campaign to compare against: its folder, or its spec
    a: PathBuf,
    /// The campaign in question
    b: PathBuf,
    /// Which of a spec's campaigns, if it has run on several sites
    #[arg(long)]
    site: Option<String>,
    /// The least change that counts
    #[arg(long, default_value = "5%", value_parser = units::percentage)]
    threshold: f64,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let locate = |target| prospect::locate(target, arguments.site.as_deref(), None);
    let (a, b) = (
        results::load(&locate(&arguments.a)?, None, false).await?,
        results::load(&locate(&arguments.b)?, None, false).await?,
    );
    let comparison = analysis::compare(&a, &b, arguments.threshold);
    results::deliver(arguments.output.as_deref(), arguments.format, |out| {
        output::write_comparison(&comparison, arguments.format, out)
    })?;
    output::comparison_notes(&comparison, arguments.format).iter().for_each(note);
    match comparison.tally.compared {
        0 => Err(Error::input("no point has a result in both campaigns, so nothing was compared")),
        _ if comparison.regressed() => Ok(Exit::Failed),
        _ => Ok(Exit::Done),
    }
}
