//! A step's command as the job starts it: what stands around it, and how it is timed.

use super::Step;
use crate::error::Result;
use crate::plugin::manifest::Wraps;
use crate::shell::{self, Simple, quote};

/// These return within microseconds, so the timer would cost many times what it measures.
const QUICK_BUILTINS: [&str; 6] = [":", "echo", "false", "printf", "pwd", "true"];

pub struct TimedCommand {
    /// A call of one of the job's `sr_time_` functions.
    pub timed: String,
    /// The command for a warm-up, without probes, profiler or timer.
    pub warm_up: String,
    /// The arguments of `sr_note_command`.
    pub noted: String,
    /// Whether each rank gets a timer of its own.
    pub times_ranks: bool,
}

/// A call that times any bash code.
fn timed_code(code: &str) -> String {
    format!("sr_time_code {}", quote(code))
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
        Some(simple) if !runs_more && QUICK_BUILTINS.contains(&simple.first_word) => {
            format!("sr_time_in_bash {}", simple.text)
        }
        Some(simple) if !runs_more && simple.starts_a_program() => format!("sr_time_program {}", simple.text),
        _ => timed_code(line),
    }
}

impl Step<'_> {
    pub(super) fn command(&self) -> Result<TimedCommand> {
        let written = self.recipe.command.trim();
        let unwrapped = |timed: String, warm_up: String| TimedCommand {
            timed,
            warm_up,
            noted: format!("'' {}", quote(written)),
            times_ranks: false,
        };
        let (Some(simple), true) = (Simple::of(written), self.is_run() || self.recipe.is_wrapped()) else {
            return Ok(unwrapped(timed_code(&strict(written)), strict(written)));
        };
        if !self.recipe.is_wrapped() {
            return Ok(unwrapped(timed_line(written, written), written.to_owned()));
        }
        let (line, unobserved) = (self.line(&simple, true)?, self.line(&simple, false)?);
        let times_ranks = self.can_time_ranks();
        // Bash before 4.4 takes an empty array for an unset one.
        let on_rank = if times_ranks { r#"${sr_on_rank[@]+"${sr_on_rank[@]}"} "# } else { "" };
        Ok(TimedCommand {
            timed: timed_line(&format!("{}{}{on_rank}{}", line.outer, line.launcher, line.inner), written),
            warm_up: format!("{}{}{}", unobserved.outer, unobserved.launcher, unobserved.inner),
            noted: format!("{} {} {}", quote(&line.outer), quote(&line.inner), line.launcher),
            times_ranks,
        })
    }

    /// The call of `sr_time_plain` for a lone step, if it sets no variable that bash itself heeds and removes none.
    pub(super) fn plain_call(&self) -> Option<String> {
        let (written, environment) = (self.recipe.command.trim(), &self.recipe.environment);
        let simple = Simple::of(written)
            .filter(|simple| simple.text == written && simple.starts_a_program() && simple.is_literal())?;
        let assignment = |(name, value): (&String, &Option<String>)| {
            let is_of_bash =
                name.starts_with("BASH") || ["LOADEDMODULES", "SHLVL", "_"].contains(&name.as_str());
            (!is_of_bash).then_some(format!("{name}={}", value.as_ref()?))
        };
        let variables: Vec<String> =
            environment.site_env.iter().chain(&environment.env).map(assignment).collect::<Option<_>>()?;
        Some(format!(
            "sr_time_plain {} {} {} {}\n",
            quote(written),
            variables.len(),
            shell::words(&variables),
            simple.text
        ))
    }

    /// A tool that starts the launcher looks for the program behind it, and must not find the timer. A study that
    /// switches the affinity probe off has ranks that may not see the campaign's folder, where the timer is.
    fn can_time_ranks(&self) -> bool {
        self.is_run()
            && self.setting.is_launched()
            && self.recipe.plugins.iter().all(|applied| applied.plugin.manifest.wraps == Wraps::Rank)
            && !self.leaves_ranks_alone
    }
}
