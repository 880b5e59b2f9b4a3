//! `doctor`: prints the checks of a site and a study as they are made.

use std::path::PathBuf;

use clap::Args;

use super::progress::Progress;
use super::{SetFlag, failures, say};
use crate::campaign::commands::doctor::{self, Finding, Severity};
use crate::error::{Exit, Result};

#[derive(Args)]
pub struct Arguments {
    /// The study's TOML file; without one, only the site is checked
    study: Option<PathBuf>,
    /// local, slurm, or a site of the study or of sites.toml
    #[arg(long, default_value = "local")]
    site: String,
    #[command(flatten)]
    settings: SetFlag,
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let mut exit = Exit::Done;
    let mut show = |Finding { severity, mut text, failures }: Finding| {
        if let Some((causes, dir)) = failures {
            text = format!("{text}\n{}", failures::show(&causes, &dir));
        }
        let word = match severity {
            Severity::Ok => "ok",
            Severity::Note => "note",
            Severity::Problem => {
                exit = Exit::Failed;
                "problem"
            }
        };
        say(format_args!("{word:<8} {}", text.replace('\n', "\n         ")))
    };
    doctor::examine(
        arguments.study.as_deref(),
        (&arguments.site, &arguments.settings.set),
        &mut show,
        &mut Progress::quiet(),
    )
    .await?;
    Ok(exit)
}
