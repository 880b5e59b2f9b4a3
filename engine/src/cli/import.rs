//! `import`: makes a campaign of runs from a table or from logs, and says what it found.

use std::path::PathBuf;

use clap::Args;
use indexmap::IndexMap;

use super::{SetFlag, note, say, shown, suggestion, warn};
use crate::analysis::words;
use crate::error::{Exit, Result, count};
use crate::import::{self, Note, Outcome, Request};
use crate::plan::shape::SHAPE_NAMES;
use crate::study::StudyChoice;

const WARNINGS_SHOWN: usize = 20;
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
    /// Say what a column is: a size such as ranks, a metric, param or note; may be given several times
    #[arg(long, value_name = "NAME=ROLE")]
    column: Vec<String>,
    /// A log has several runs, and each begins at a line that matches this; its named groups are parameters
    #[arg(long, value_name = "REGEX")]
    split: Option<String>,
    /// Leave this column out; may be given several times
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Which of the study's cases the runs belong to
    #[arg(long, value_name = "NAME")]
    case: Option<String>,
    #[command(flatten)]
    settings: SetFlag,
}

/// The columns, by the role that they were given.
fn roles(outcome: &Outcome) -> IndexMap<String, Vec<&str>> {
    let Outcome { imported, headings, notes, .. } = outcome;
    let mut roles: IndexMap<String, Vec<&str>> = IndexMap::new();
    for (name, target) in headings {
        let mut values = imported.runs.iter().flat_map(|run| &run.reading.values);
        let role = match notes.get(target) {
            Some(Note::Empty) => "left out, being empty".to_owned(),
            Some(Note::Time) => "note, being a time stamp".to_owned(),
            Some(Note::Measured) => "note, since it looks measured".to_owned(),
            Some(Note::Known) => "note".to_owned(),
            None if imported.runs[0].params.contains_key(target.as_str()) => {
                if SHAPE_NAMES.contains(&target.as_str()) {
                    format!("the size {target}")
                } else {
                    "param".to_owned()
                }
            }
            None => match values.find(|value| value.metric.eq_ignore_ascii_case(target)) {
                Some(value) => format!(
                    "the metric {target}{}",
                    value.unit().map(|unit| format!(", in {unit}")).unwrap_or_default()
                ),
                None => "left out".to_owned(),
            },
        };
        roles.entry(role).or_default().push(name);
    }
    roles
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
        columns: &arguments.column,
        split: arguments.split.as_deref(),
    };
    let outcome = import::import(request).await?;
    let Outcome { dir, imported, changes, followers, warnings, .. } = &outcome;
    warnings.iter().take(WARNINGS_SHOWN).for_each(|warning| warn(words::printable(warning)));
    if warnings.len() > WARNINGS_SHOWN {
        warn(format_args!("and {} more", warnings.len() - WARNINGS_SHOWN));
    }
    let mut lines = vec![format!("Imported {} into {}.", count(changes.added, "run"), shown(dir))];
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
    lines.push("Columns (--column NAME=ROLE changes one):".to_owned());
    lines.extend(roles(&outcome).iter().map(|(role, names)| format!("  {role}: {}", names.join(", "))));
    lines.iter().try_for_each(|line| say(words::printable(line)))?;
    outcome.no_curve.iter().for_each(|sentence| note(words::printable(sentence)));
    let invalid = Vec::from_iter(imported.runs.iter().filter(|run| !run.reading.problems.is_empty()));
    if !invalid.is_empty() {
        warn(format_args!("{} invalid, and left out of the statistics:", count(invalid.len(), "run")));
    }
    for run in invalid.iter().take(INVALID_SHOWN) {
        let file = run.reading.facts.get("imported_from").map(|file| format!("{file}: ")).unwrap_or_default();
        note(words::printable(&format!("  {file}{}", run.reading.problems.join("; "))));
    }
    if invalid.iter().flat_map(|run| &run.reading.problems).any(|problem| problem.contains("`pick`")) {
        note(format_args!("help: {}", import::SEVERAL_RUNS));
    }
    note(format_args!("Next: {}", suggestion("results", dir)));
    Ok(if invalid.is_empty() { Exit::Done } else { Exit::Failed })
}
