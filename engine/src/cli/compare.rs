//! `compare`: tests one campaign against another, and gives the verdict as the exit status.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{CaseFlag, LocationFlags, note, results, suggestion};
use crate::analysis::compare::matching::{self, Gap};
use crate::analysis::compare::{Comparison, Conclusion, Options, compare_cases};
use crate::campaign::commands::load::Wanted;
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
    #[command(flatten)]
    cases: CaseFlag,
    /// The metric that decides, in place of the main one
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// The least change that counts
    #[arg(long, default_value = "5%", value_parser = units::percentage)]
    threshold: f64,
    #[command(flatten)]
    strictness: Strictness,
    /// Match points without this parameter, or accept other `hardware`; may be given several times
    #[arg(long, value_name = "PARAM", value_delimiter = ',')]
    ignore: Vec<String>,
    /// [default: by the extension of -o, else table]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Args, Clone, Copy)]
pub struct Strictness {
    /// Exit with 4 when a regression or a missed reference is neither shown nor ruled out [default]
    #[arg(long, overrides_with = "no_strict")]
    strict: bool,
    /// Exit with 0 instead
    #[arg(long, overrides_with = "strict")]
    no_strict: bool,
}

impl Strictness {
    pub fn apply(self, exit: Exit) -> Exit {
        if exit == Exit::Inconclusive && self.no_strict { Exit::Done } else { exit }
    }
}

pub async fn execute(arguments: Arguments) -> Result<Exit> {
    let location = LocationFlags { site: arguments.site, dir: None };
    let dirs = location.locate(&[arguments.a.clone(), arguments.b.clone()])?;
    let (a, b) = (&dirs[0], &dirs[1]);
    if a == b
        && arguments.a.is_file()
        && arguments.b.is_file()
        && arguments.a.file_name() != arguments.b.file_name()
    {
        return Err(Error::input(format!("both specs lead to the campaign {}", super::shown(a)))
            .help("give each spec its own `name`, and run them"));
    }
    let wanted =
        Wanted { cases: &arguments.cases.names, metric: arguments.metric.as_deref(), ..Wanted::default() };
    let (old, new) = (results::load(a, wanted).await?, results::load(b, wanted).await?);
    let pairs = || old.iter().flat_map(|old| new.iter().map(move |new| (old, new)));
    for name in &arguments.ignore {
        let checks = pairs().map(|(old, new)| matching::check_ignored(old, new, std::slice::from_ref(name)));
        checks.reduce(Result::or).unwrap_or(Ok(()))?;
    }
    let options =
        Options { threshold: arguments.threshold, ignored: &arguments.ignore, is_side_by_side: false };
    let comparison = compare_cases(&old, &new, options)
        .ok_or_else(|| Error::input("the two campaigns have no case in common"))?;
    let path = arguments.output.as_deref();
    let format = arguments.format.unwrap_or_else(|| results::format_of(path));
    deliver(&comparison, path, format, &dirs)?;
    if !comparison.failing.is_empty() {
        note(format_args!("Next: {}   # why B fails", suggestion("logs --failed", b)));
    } else if is_of_unlike_studies(&comparison) {
        let error = Error::input("no point has a result in both campaigns, so nothing was compared");
        return Err(match matching::never_equal(&old[0], &new[0], &arguments.ignore).join(",") {
            _ if old[0].question.metric != new[0].question.metric => error.help(format!(
                "A's main metric is {}, and B's is {}; name one that both have with --metric",
                old[0].question.metric, new[0].question.metric
            )),
            names if names.is_empty() => error,
            names => {
                error.help(format!("they share no value of {names}; --ignore {names} matches them anyway"))
            }
        });
    }
    Ok(arguments.strictness.apply(status(&comparison)))
}

/// `dirs` are the campaigns, whose own files must not be overwritten.
pub fn deliver(comparison: &Comparison, path: Option<&Path>, format: Format, dirs: &[PathBuf]) -> Result<()> {
    results::deliver(path, dirs, format, |out| {
        output::write_comparison(comparison, format, super::width().filter(|_| path.is_none()), out)
    })?;
    output::comparison_notes(comparison, format).iter().for_each(note);
    Ok(())
}

/// Whether nothing was compared, and further runs would not change that.
fn is_of_unlike_studies(comparison: &Comparison) -> bool {
    let lacks_runs = |gap: &Gap| matches!(gap, Gap::NoResult(_) | Gap::Excluded(_) | Gap::Fails(_));
    comparison.counts.compared == 0 && !comparison.unmatched.iter().any(|it| lacks_runs(&it.gap))
}

pub fn status(comparison: &Comparison) -> Exit {
    match comparison.conclusion() {
        Conclusion::NoRegression => Exit::Done,
        Conclusion::Regression => Exit::Failed,
        Conclusion::Inconclusive => Exit::Inconclusive,
    }
}
