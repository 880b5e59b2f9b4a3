//! A bar with an estimate on a terminal, and plain lines anywhere else.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::{note, status, warn};
use crate::campaign::Campaign;
use crate::campaign::drive::Listener;
use crate::campaign::watch::Watcher;
use crate::decide::ready::RunRequest;
use crate::model::state::State;
use crate::spec::units;

const BETWEEN_LINES: Duration = Duration::from_secs(2);

pub struct Progress {
    bar: Option<ProgressBar>,
    quiet: bool,
    heading: Option<String>,
    /// When runs began to end, and how many had ended before.
    pace: Option<(Instant, usize)>,
    last_line: (String, Option<Instant>),
}

impl Progress {
    pub fn new(campaign: &Campaign, quiet: bool) -> Self {
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len} runs {wide_msg}")
            .ok()
            .filter(|_| std::io::stderr().is_terminal() && !quiet);
        let heading = format!(
            "Running {} on site {}, in {}",
            campaign.plan.study.name,
            campaign.site.name,
            super::shown(&campaign.dir)
        );
        Self {
            bar: style.map(|style| ProgressBar::new(0).with_style(style)),
            quiet,
            heading: Some(heading),
            pace: None,
            last_line: Default::default(),
        }
    }
}

impl Listener for Progress {
    fn progress(&mut self, campaign: &Campaign, wishes: &RunRequest, watcher: &Watcher) {
        if self.quiet || campaign.ledger.open_tasks().next().is_none() {
            return;
        }
        self.heading.take().into_iter().for_each(note);
        let tally = campaign.tally(&wishes.repeats, |slot| wishes.wants(slot));
        let (failed, total) = (tally.runs.of(State::is_failure), tally.runs.total());
        let ended = failed + tally.runs.of(|state| state == State::Succeeded);
        let building = tally.builds.of(State::is_live);
        let mut parts = Vec::new();
        parts.extend(
            (building > 0)
                .then(|| format!("building {}/{}", tally.builds.total() - building, tally.builds.total())),
        );
        parts.extend((failed > 0).then(|| format!("{failed} without a result")));
        let jobs = status::jobs(campaign, watcher);
        let reasons: std::collections::BTreeSet<&str> =
            jobs.iter().filter_map(|job| job.reason.as_deref()).collect();
        parts.extend(
            (!reasons.is_empty()).then(|| format!("waiting: {}", Vec::from_iter(reasons).join(", "))),
        );
        if tally.runs.of(|state| state == State::Running) > 0 {
            self.pace.get_or_insert((Instant::now(), ended));
        }
        let Some(bar) = &self.bar else {
            let line = format!("[{ended}/{total}] {}", parts.join(", ")).trim_end().to_owned();
            if line != self.last_line.0 && self.last_line.1.is_none_or(|time| time.elapsed() >= BETWEEN_LINES)
            {
                note(&line);
                self.last_line = (line, Some(Instant::now()));
            }
            return;
        };
        // Rounds are shuffled, so the runs so far are a fair sample of those to come.
        if let Some((since, before)) = self.pace.filter(|(_, before)| ended > *before) {
            let left = since.elapsed().as_secs_f64() / (ended - before) as f64 * (total - ended) as f64;
            parts.push(format!("about {} left", units::show(Duration::from_secs(left.ceil() as u64))));
        }
        bar.set_length(total as u64);
        bar.set_position(ended as u64);
        bar.set_message(parts.join(", "));
    }

    fn remark(&mut self, text: &str) {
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
