//! `import`: makes a campaign of runs from a table or from logs, and says what it found.

use std::path::PathBuf;

use clap::Args;

use super::{SetFlag, note, say, shown, suggestion, warn};
use crate::analysis::words;
use crate::error::{Exit, Result, count};
use crate::import::{self, Outcome, Request};
use crate::study::StudyChoice;

const INVALID_SHOWN: usize = 5;

#[derive(Args)]
pub struct Arguments {
    /// A TOML file that has at least the study's [metrics]
    study: PathBuf,
    /// A table, or a pattern for logs in quotes, as 'logs/{cc}-{threads}-*.out'
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<String>,
    /// The campaign's folder [default: campaigns/NAME/imported beside the spec]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Leave this column out; may be given several times
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Which of the study's cases the runs belong to
    #[arg(long, value_name = "NAME")]
    case: Option<String>,
    #[command(flatten)]
    settings: SetFlag,
}

pub async fn execute(arguments: &Arguments) -> Result<Exit> {
    let study = StudyChoice {
        spec: &arguments.study,
        site: "local",
        dir: arguments.dir.as_deref(),
        settings: &arguments.settings.set,
    };
    let request = Request {
        study,
        sources: &arguments.sources,
        case: arguments.case.as_deref(),
        ignored: &arguments.ignore,
    };
    let Outcome { dir, imported, changes, followers, warnings } = import::import(request).await?;
    warnings.iter().for_each(|warning| warn(words::harmless(warning)));
    let mut lines = vec![format!("Imported {} into {}.", count(changes.added, "run"), shown(&dir))];
    if changes.known > 0 {
        lines.push(format!("{} had been imported before.", count(changes.known, "run")));
    }
    if changes.replaced > 0 {
        lines.push(format!(
            "Replaced {} that the files no longer have; `results --history` shows them.",
            count(changes.replaced, "run")
        ));
    }
    let points = imported.runs.chunk_by(|a, b| a.params == b.params).count();
    lines.push(format!(
        "It now has {} at {}. Main metric: {}.",
        count(imported.runs.len(), "run"),
        count(points, "point"),
        imported.question.metric
    ));
    for axis in &imported.axes {
        lines.push(format!(
            "  {}: {}",
            axis.name,
            words::some_of(axis.values.iter().map(|value| value.shown()), 8).replace("; ", ", ")
        ));
    }
    lines
        .extend((!followers.is_empty()).then(|| format!("  following from these: {}", followers.join(", "))));
    lines.iter().try_for_each(|line| say(words::harmless(line)))?;
    let has_one_size = imported.runs.iter().all(|run| run.shape.cores() == imported.runs[0].shape.cores());
    if has_one_size && imported.question.over.is_none() && points > 1 {
        note(
            "There is no scaling curve. It takes a parameter named nodes, ranks, threads or cores, or `over` in [analyze].",
        );
    }
    let invalid = Vec::from_iter(imported.runs.iter().filter(|run| !run.reading.problems.is_empty()));
    if !invalid.is_empty() {
        warn(format_args!("{} invalid, and left out of the statistics:", count(invalid.len(), "run")));
    }
    for run in invalid.iter().take(INVALID_SHOWN) {
        let file = run.reading.facts.get("imported_from").map(|file| format!("{file}: ")).unwrap_or_default();
        note(words::harmless(&format!("  {file}{}", run.reading.problems.join("; "))));
    }
    note(format_args!("Next: {}", suggestion("results", &dir)));
    Ok(if invalid.is_empty() { Exit::Done } else { Exit::Failed })
}
