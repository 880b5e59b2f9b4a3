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
    let (a, b) = (locate(&arguments.a)?, locate(&arguments.b)?);
    if a == b
        && arguments.a.is_file()
        && arguments.b.is_file()
        && arguments.a.file_name() != arguments.b.file_name()
    {
        return Err(Error::input(format!("both specs lead to the campaign {}", super::shown(&a)))
            .help("give each spec its own `name`, and run them"));
    }
    let (a, b) = (results::load(&a, None, false).await?, results::load(&b, None, false).await?);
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
