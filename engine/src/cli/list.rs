//! `list`: the campaigns below a folder, as a table or as JSON.

use std::path::PathBuf;

use clap::Args;

use super::{note, print, say};
use crate::campaign::commands::list::{self, Listed};
use crate::error::{Exit, Result};
use crate::output::{self, display::Display};

#[derive(Args)]
pub struct Arguments {
    /// The folder to look below
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// An array with an object for each campaign
    #[arg(long)]
    json: bool,
}

pub async fn execute(arguments: &Arguments) -> Result<Exit> {
    let mut campaigns = Vec::new();
    for dir in list::find(&arguments.dir)? {
        campaigns.push(list::describe(dir).await);
    }
    if arguments.json {
        return say(serde_json::json!(campaigns)).map(|()| Exit::Done);
    }
    if campaigns.is_empty() {
        note(format_args!(
            "There is no campaign below {}. `scalerun run STUDY` starts one.",
            arguments.dir.display()
        ));
    }
    let cells = |it: &Listed| {
        let time =
            it.last_activity.as_deref().and_then(|time| time.get(..16)).unwrap_or_default().replace('T', " ");
        [
            it.dir.display().to_string(),
            it.site.clone().unwrap_or_default(),
            it.error.clone().unwrap_or(it.runs.describe()),
            time,
        ]
    };
    let table = Display::of_texts(
        ["campaign", "site", "runs", "last activity (UTC)"],
        campaigns.iter().map(cells).collect(),
    );
    // A path that was shortened could not be copied into the next command.
    print(|out| output::write_fitted(table, None, out)).map(|()| Exit::Done)
}
