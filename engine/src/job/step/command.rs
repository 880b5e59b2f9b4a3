//! A step's command as the job starts it: what stands around it, and how it is timed.

use super::Step;
use super::placing::PRELUDE_WORDS;
use super::plugins::OWN_SCRIPT;
use crate::error::Result;
use crate::plugin::manifest::Wraps;
use crate::shell::{Simple, quote};

const TIME_CODE: &str = "sr_time_in_shell sr_evaluate";

pub struct TimedCommand {
    /// A call of one of the job's `sr_time_` functions.
    pub timed: String,
    /// Whether only the shell can run it.
    pub is_code: bool,
    /// The same for a warm-up, without probes, profiler or the ranks' timers.
    pub warm_up: String,
    /// The code that notes it in the journal.
    pub noted: String,
    /// Whether each rank gets a timer of its own.
    pub times_ranks: bool,
}

/// A call that times any bash code.
fn timed_code(code: &str) -> String {
    format!("{TIME_CODE} {}", quote(code))
}

/// The launcher's words are known only on the site, so they are expanded there.
fn note(outer: &str, launcher: &str, inner: &str) -> String {
    if launcher.is_empty() {
        return format!("sr_note command {}", quote(&format!("{outer}{inner}")));
    }
    format!("sr_quote {launcher}\nsr_note command {}\"$sr_quoted \"{}", quote(outer), quote(inner))
}

/// Code of several commands stops at the first that fails.
fn strict(code: &str) -> String {
    format!("set -eo pipefail\n{code}")
}

/// A call that times `line`, which is one simple command that ends with the `written` one.
fn timed_line(line: &str, written: &str) -> String {
    // The shell would run these before the timer's clock starts.
    let runs_more = ["$(", "`", "<(", ">("].iter().any(|sign| written.contains(sign));
    match Simple::of(line) {
        Some(simple) if !runs_more && simple.starts_a_program() => format!("sr_time_program {}", simple.text),
        _ => timed_code(line),
    }
}

impl Step<'_> {
    pub(super) fn command(&self) -> Result<TimedCommand> {
        let written = self.recipe.command.trim();
        let unwrapped = |timed: String| TimedCommand {
            is_code: timed.starts_with(TIME_CODE),
            warm_up: timed.clone(),
            timed,
            noted: note(written, "", ""),
            times_ranks: false,
        };
        let (Some(simple), true) = (Simple::of(written), self.is_run() || self.recipe.is_wrapped()) else {
            return Ok(unwrapped(timed_code(&strict(written))));
        };
        if !self.recipe.is_wrapped() {
            return Ok(unwrapped(timed_line(written, written)));
        }
        let (line, unobserved) = (self.line(&simple, true)?, self.line(&simple, false)?);
        let times_ranks = self.can_time_ranks();
        // Bash before 4.4 takes an empty array for an unset one.
        let on_rank = if times_ranks { r#"${sr_on_rank[@]+"${sr_on_rank[@]}"} "# } else { "" };
        Ok(TimedCommand {
            timed: timed_line(&format!("{}{}{on_rank}{}", line.outer, line.launcher, line.inner), written),
            is_code: false,
            warm_up: timed_line(
                &format!("{}{}{}", unobserved.outer, unobserved.launcher, unobserved.inner),
                written,
            ),
            noted: note(
                &line.outer,
                &line.launcher,
                &line.inner.replace(&format!("{PRELUDE_WORDS}. "), OWN_SCRIPT).replace(PRELUDE_WORDS, ""),
            ),
            times_ranks,
        })
    }

    /// A tool that starts the launcher looks for the program behind it, and must not find the timer. A study that
    /// switches the affinity probe off has ranks that may not see the campaign's folder, where the timer is.
    fn can_time_ranks(&self) -> bool {
        self.is_run()
            && self.setting.is_launched()
            && self.recipe.plugins.iter().all(|applied| applied.plugin.manifest.wraps == Wraps::Rank)
            && !self.leaves_ranks_alone
            // Pyxis puts the whole rank into the image, where a timer that was linked on the host may not start.
            && self.recipe.container.as_ref().is_none_or(|container| container.runtime != "pyxis")
    }
}
