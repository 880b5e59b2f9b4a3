//! Bringing back the outputs of attempts that have ended, and reading those that returned 0.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::watch;
use crate::campaign::Campaign;
use crate::error::Result;
use crate::evaluation;
use crate::model::digest::Digest;
use crate::model::graph::Node;
use crate::model::ledger::{Attempt, AttemptId, Change, Validity};
use crate::model::measure::Reading;
use crate::model::records::Record;
use crate::model::state::State;
use crate::model::step::StepKind;
use crate::plugin::manifest::Parser;
use crate::readings::extract;
use crate::readings::outputs::{self, Outputs};
use crate::spec::analyze::Analyze;
use crate::store::archive;
use crate::transport::files;

/// These bound the memory that readings take before they are stored.
pub const AT_ONCE: usize = 2000;
const VALUES_AT_ONCE: usize = 20_000;
/// For so many seconds after a run has ended, its files may still be on their way through a shared file system.
const MAX_LAG: f64 = 600.0;

#[derive(Default)]
pub struct Collector {
    /// Since when each of these attempts has had a record but not all of its output.
    awaited: HashMap<AttemptId, Instant>,
    /// The runs that an earlier scalerun read need to be read again only once.
    has_reread: bool,
}

impl Collector {
    pub fn is_waiting(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// With `again`, invalid runs get another reading, in case their parser or their files were mended.
    pub async fn collect(&mut self, campaign: &mut Campaign, again: bool) -> Result<()> {
        let is_unread = |attempt: &Attempt| {
            let (state, _) = attempt.standing(Some(campaign.analysis));
            attempt.state == State::Succeeded
                && (state == State::Running || (again && state == State::Invalid))
                && (!attempt.superseded || attempt.stands_in || attempt.verdict.is_none())
                && campaign.point_of(attempt.slot).is_some()
        };
        let is_away = |attempt: &Attempt| !attempt.state.is_live() && campaign.ledger.is_away(attempt);
        let work: Vec<(AttemptId, bool)> = campaign
            .ledger
            .attempts
            .values()
            .map(|attempt| (attempt, is_unread(attempt)))
            // Only the holder of the lease fetches.
            .filter(
                |(attempt, unread)| if is_away(attempt) { campaign.writable().is_some() } else { *unread },
            )
            .map(|(attempt, unread)| (attempt.id, unread))
            .collect();
        self.awaited.retain(|id, _| work.binary_search(&(*id, true)).is_ok());
        for chunk in work.chunks(AT_ONCE) {
            let ids: Vec<AttemptId> = chunk.iter().map(|(id, _)| *id).collect();
            let away: Vec<AttemptId> =
                ids.iter().copied().filter(|id| !campaign.ledger.attempts[id].fetched).collect();
            campaign.download(&away, false).await?;
            let mut records = campaign.store.records(&ids).await?;
            records.extend(ids.iter().filter_map(|id| campaign.unstored.remove_entry(id)));
            let mut earlier = campaign.store.readings(&ids, campaign.analysis).await?;
            let (mut changes, mut readings, mut values) = (Vec::new(), Vec::new(), 0);
            for (id, unread) in chunk {
                let mut attempt = Attempt {
                    fetched: campaign.ledger.workplace(*id).is_some(),
                    ..campaign.ledger.attempts[id].clone()
                };
                if *unread && let Some(record) = records.get(id) {
                    let Some(reading) = self.read(campaign, &mut attempt, record, earlier.remove(id)).await?
                    else {
                        continue;
                    };
                    attempt.verdict = Some(verdict(campaign.analysis, &reading));
                    values += reading.values.len();
                    readings.push((*id, reading));
                }
                changes.push(Change::Attempt(attempt));
                if values > VALUES_AT_ONCE {
                    campaign
                        .commit_with(std::mem::take(&mut changes), Vec::new(), &std::mem::take(&mut readings))
                        .await?;
                    values = 0;
                }
            }
            campaign.commit_with(changes, Vec::new(), &readings).await?;
        }
        campaign.commit(campaign.ledger.replacements()).await?;
        if !self.has_reread {
            campaign.reread().await?;
            self.has_reread = true;
        }
        match campaign.writable() {
            Some(writable) => writable.archive().await,
            None => Ok(()),
        }
    }

    /// `None` while the output may still be on its way through a shared file system.
    async fn read(
        &mut self,
        campaign: &Campaign,
        attempt: &mut Attempt,
        record: &Record,
        earlier: Option<Reading>,
    ) -> Result<Option<Reading>> {
        let Some(point) = campaign.point_of(attempt.slot) else { return Ok(None) };
        if let Some(valid) = earlier.filter(|reading| reading.problems.is_empty()) {
            return Ok(Some(valid));
        }
        let outputs = campaign.files.outputs_to_read(&campaign.ledger, attempt.id)?;
        let is_first_reading = attempt.verdict.is_none();
        let shortfall = shortfall(&outputs, record).map(|shortfall| {
            let archive = archive::path(&campaign.ledger.batches[&attempt.id.batch], attempt.task);
            if campaign.dir.join(&archive).exists() {
                format!("{shortfall}: {archive} is damaged")
            } else {
                shortfall
            }
        });
        let analyze = &campaign.plan.study_of(Node::Point(point)).analyze;
        let may_lag = campaign.ledger.batches[&attempt.id.batch].is_queued()
            && record.end.is_some_and(|end| watch::now() - end.time < MAX_LAG);
        if is_first_reading && may_lag && (shortfall.is_some() || lacks_a_file(analyze, &outputs)) {
            let patience =
                (campaign.plan.study.site.poll * 2).clamp(Duration::from_secs(15), Duration::from_secs(60));
            if self.awaited.entry(attempt.id).or_insert_with(Instant::now).elapsed() < patience {
                return Ok(None);
            }
        }
        self.awaited.remove(&attempt.id);
        let mut reading =
            evaluation::read_output(&campaign.plan, point, record, &outputs, &campaign.dir).await?;
        // Output that was whole when it was read, and has been removed since, matters only if it is needed.
        let was_valid = attempt.verdict.as_ref().is_some_and(|verdict| verdict.problem.is_none());
        if let Some(shortfall) = shortfall
            && (!was_valid || !reading.problems.is_empty() || outputs.stdout.exists())
        {
            reading.problems = vec![shortfall];
            attempt.fetched = attempt.fetched && !is_first_reading;
        }
        Ok(Some(reading))
    }
}

/// Whether a file that a metric or `expect` needs is not in the run's folder.
fn lacks_a_file(analyze: &Analyze, outputs: &Outputs) -> bool {
    let is_absent =
        |file: &str| !extract::files::matching(&outputs.dir, file).iter().any(|path| path.exists());
    let of_metrics = analyze.rules.iter().filter(|rule| !rule.optional).filter_map(|rule| rule.own_file());
    let expected = analyze.expect.iter().filter_map(|expected| expected.file.as_deref());
    of_metrics.chain(expected.filter(|file| !["stdout", "stderr"].contains(file))).any(is_absent)
}

pub fn verdict(analysis: Digest, reading: &Reading) -> Validity {
    let first_problems = &reading.problems[..reading.problems.len().min(5)];
    let problem = (!first_problems.is_empty()).then(|| first_problems.join("; "));
    Validity { analysis, reader: reading.reader, problem }
}

/// Says what is wrong if less of a run's stdout is here than the job saw it write.
pub fn shortfall(outputs: &Outputs, record: &Record) -> Option<String> {
    let written = record.end?.stdout_bytes;
    match outputs.stdout.metadata() {
        Err(_) => Some("its output is gone".to_owned()),
        Ok(metadata) if metadata.len() < written => {
            Some(format!("its output is cut off [{} of {written} bytes]", metadata.len()))
        }
        Ok(_) => record.matched.iter().find_map(|(pattern, made)| {
            let left =
                extract::files::matching(&outputs.dir, pattern).iter().filter(|path| path.exists()).count();
            (left < *made)
                .then(|| format!("some of its files `{pattern}` are gone [{left} of {made} are left]"))
        }),
    }
}

impl Campaign {
    pub fn has_parser_command(&self) -> bool {
        self.plan
            .plugins()
            .into_values()
            .any(|plugin| matches!(plugin.manifest.parser, Some(Parser::Command(_))))
    }

    /// Copies outputs from a site with a folder of its own. Of other steps than runs, only the logs come.
    pub async fn download(&self, ids: &[AttemptId], with_large: bool) -> Result<()> {
        let paths = |id: AttemptId| {
            let [folder, stdout, stderr] = outputs::paths(&self.ledger.dir(id));
            let is_run = self.ledger.batches[&id.batch].kind == StepKind::Run;
            let has_logs =
                with_large && self.ledger.attempts[&id].fetched && self.outputs(id).stdout.exists();
            let logs = if has_logs { None } else { Some([stdout, stderr]) };
            is_run.then_some(folder).into_iter().chain(logs.into_iter().flatten())
        };
        if with_large {
            self.unarchive_on_site(ids).await?;
        }
        let large: Vec<String> = self
            .plan
            .plugins()
            .into_values()
            .flat_map(|plugin| {
                plugin.manifest.large.iter().map(|glob| format!("runs/*/{}/{glob}", plugin.name))
            })
            .collect();
        for (root, ids) in self.ledger.by_workplace(ids) {
            let paths: Vec<String> = ids.into_iter().flat_map(paths).collect();
            files::download(&self.site, root, &paths, if with_large { &[] } else { &large }).await?;
        }
        for id in ids.iter().filter(|id| self.ledger.workplace(**id).is_some()) {
            let dir = self.step_dir(*id);
            // No job uses these copies of the logs to claim its step, so they can be moved in at once.
            if dir.with_extension("stdout").exists() && std::fs::create_dir_all(&dir).is_ok() {
                outputs::move_logs_in(&dir);
            }
        }
        Ok(())
    }
}
