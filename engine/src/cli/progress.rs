//! The progress of `run`: a bar with an estimate on a terminal, and plain lines anywhere else.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::{note, shown, warn};
use crate::campaign::Campaign;
use crate::campaign::commands::outlook;
use crate::campaign::driver::Listener;
use crate::campaign::driver::watch::Watcher;
use crate::decide::ready::RunRequest;
use crate::error::count;
use crate::model::state::State;
use crate::spec::units;

const BETWEEN_LINES: Duration = Duration::from_secs(2);

pub struct Progress {
    bar: Option<ProgressBar>,
    quiet: bool,
    /// The user is not asked before an edit makes finished runs run again.
    yes: bool,
    has_begun: bool,
    /// When runs began to end, and how many had ended before.
    pace: Option<(Instant, usize)>,
    /// What was last printed where there is no bar, and when.
    last_line: Option<(String, Instant)>,
}

impl Progress {
    pub fn new(quiet: bool, yes: bool) -> Self {
        Self { bar: None, quiet, yes, has_begun: false, pace: None, last_line: None }
    }

    /// Passes on notes and warnings, but shows no progress and asks nothing.
    pub fn quiet() -> Self {
        Self::new(true, true)
    }

    fn begin(&mut self, campaign: &Campaign) {
        note(format_args!(
            "Running {} on site {}, in {}",
            campaign.plan.study.name,
            campaign.site.name,
            shown(&campaign.dir)
        ));
        // A bar would tear the lines of the log.
        if std::io::stderr().is_terminal() && !tracing::enabled!(tracing::Level::INFO) {
            let style = ProgressStyle::with_template("{bar:24} {pos}/{len} runs {wide_msg}");
            self.bar = style.ok().map(|style| ProgressBar::new(0).with_style(style));
        }
        self.has_begun = true;
    }
}

impl Listener for Progress {
    fn progress(&mut self, campaign: &Campaign, request: &RunRequest, watcher: &Watcher) {
        if self.quiet || campaign.ledger.is_idle() {
            return;
        }
        if !self.has_begun {
            self.begin(campaign);
        }
        let tally = campaign.tally(&request.repeats, |slot| request.wants(slot));
        let (failed, total) = (tally.runs.of(State::is_failure), tally.runs.total());
        let ended = failed + tally.runs.of(State::is_done);
        let mut parts = Vec::new();
        for (doing, counts) in [("preparing", &tally.prepared), ("building", &tally.builds)] {
            if let live @ 1.. = counts.of(State::is_live) {
                parts.push(format!("{doing} {}/{}", counts.total() - live, counts.total()));
            }
        }
        parts.extend((failed > 0).then(|| format!("{failed} without a result")));
        let jobs = campaign.jobs(watcher);
        let reasons: std::collections::BTreeSet<&str> =
            jobs.iter().filter_map(|job| job.reason.as_deref()).collect();
        parts.extend(
            (!reasons.is_empty()).then(|| format!("waiting: {}", Vec::from_iter(reasons).join(", "))),
        );
        if tally.runs.of(|state| state == State::Running) > 0 {
            self.pace.get_or_insert((Instant::now(), ended));
        }
        // A log gets a line when something has happened, and not for each new estimate.
        let running = outlook::in_words(&campaign.running());
        let news = format!("{ended}/{total} {parts:?} {running:?}");
        // Rounds are shuffled, so the runs so far are a fair sample of those to come.
        if let Some((since, before)) = self.pace.filter(|(_, before)| ended > *before && ended < total) {
            let left = since.elapsed().as_secs_f64() / (ended - before) as f64 * (total - ended) as f64;
            parts.push(format!("about {} left", units::show(Duration::from_secs(left.ceil() as u64))));
        }
        parts.extend(running.map(|running| crate::secrets::hide(&running).into_owned()));
        let Some(bar) = &self.bar else {
            if self
                .last_line
                .as_ref()
                .is_none_or(|(last, time)| news != *last && time.elapsed() >= BETWEEN_LINES)
            {
                note(format!("[{ended}/{total}] {}", parts.join(", ")).trim_end());
                self.last_line = Some((news, Instant::now()));
            }
            return;
        };
        bar.set_length(total as u64);
        bar.set_position(ended as u64);
        bar.set_message(parts.join(", "));
    }

    fn note(&mut self, text: &str) {
        note(text);
    }

    fn may_repeat(&mut self, runs: usize) -> bool {
        if self.yes || !std::io::stdin().is_terminal() || !std::io::stderr().is_terminal() {
            return true;
        }
        eprint!(
            "This edit makes {} run again; the old results stay in the history. Go on? [y/N] ",
            count(runs, "finished run")
        );
        let mut answer = String::new();
        let _ = std::io::stdin().read_line(&mut answer);
        matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }

    fn warn(&mut self, text: &str) {
        match &self.bar {
            Some(bar) => bar.suspend(|| warn(text)),
            None => warn(text),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
