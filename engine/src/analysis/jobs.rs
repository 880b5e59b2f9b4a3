//! What the scheduler's choice of jobs and hosts did to the main metric.

use std::collections::{BTreeMap, BTreeSet};

use super::stats::estimate::Estimate;
use super::stats::ratio::{SIGNIFICANCE, rests_on_one_job};
use super::stats::{self, Moments, blocks, pooled};
use super::{series, words};
use crate::model::dataset::{Dataset, Point, Run, Statistic};
use crate::model::measure::Warning;
use crate::model::provenance::JobId;

/// A host is named only if it is slower by at least this factor.
const SLOW: f64 = 1.05;

/// Warns if a ratio of these two could be the luck of a single job.
pub fn one_allocation(this: &Estimate, baseline: &Estimate) -> Option<Warning> {
    let message = "the two sides ran in different jobs, and one in a single job, so a slow or fast allocation \
                   looks like a true difference; set `allocations` in [run], and `repeat`, to 3 or more";
    rests_on_one_job(this, baseline).then(|| Warning::new("one_allocation", message))
}

/// The part of the main metric's variance that lies between jobs, over the whole study.
pub fn share_between_jobs(dataset: &Dataset) -> Option<f64> {
    let scheduled = dataset.current().filter(|(_, point)| point.samples().any(|run| run.job().is_some()));
    let samples = Vec::from_iter(scheduled.map(|(_, point)| {
        let all = series::of_metric(point, &dataset.question.metric);
        let estimates = Vec::from_iter(all.iter().filter_map(|series| series.estimate(Statistic::Mean)));
        pooled::by_run(estimates.iter())
    }));
    blocks::share_between_jobs(&Vec::from_iter(samples.iter().map(Vec::as_slice)))
}

/// How much slower than the usual at its point each run was, as a logarithm.
fn slowness<'a>(point: &'a Point, metric: &str) -> Vec<(&'a Run, f64)> {
    let mut by_repeat: BTreeMap<u32, Vec<f64>> = BTreeMap::new();
    for series in
        series::of_metric(point, metric).iter().filter(|it| it.values.iter().all(|value| *value > 0.0))
    {
        let Some(usual) = stats::median(series.values.iter().copied()) else { continue };
        for (origin, value) in series.origins.iter().zip(&series.values) {
            by_repeat
                .entry(origin.repeat)
                .or_default()
                .push(stats::objective((value / usual).ln(), series.better));
        }
    }
    let of_run = |run: &'a Run| Some((run, stats::mean(by_repeat.get(&run.repeat)?.iter().copied())?));
    point.samples().filter_map(of_run).collect()
}

/// The slowness of the runs with a host and of those without it, by job, at the points that have both.
#[derive(Default)]
struct HostEvidence {
    with: BTreeMap<Option<JobId>, Vec<f64>>,
    without: BTreeMap<Option<JobId>, Vec<f64>>,
}

impl HostEvidence {
    /// The factor by which the host is slower, if it is slower in every run and by more than jobs differ anyway.
    fn factor(&self, level: f64) -> Option<f64> {
        let jobs = |side: &BTreeMap<_, Vec<f64>>| {
            Moments::of(side.values().filter_map(|runs| stats::mean(runs.iter().copied())))
        };
        let (with, without) = (jobs(&self.with)?, jobs(&self.without)?);
        let gap = with.mean - without.mean;
        if gap < SLOW.ln() || self.runs() < 2 || self.with.values().flatten().any(|slowness| *slowness <= 0.0)
        {
            return None;
        }
        let degrees = (with.n + without.n - 2) as f64;
        let variance = (with.squares() + without.squares()) / degrees;
        let error = (variance / with.n as f64 + variance / without.n as f64).sqrt();
        (stats::t_test(gap / error, degrees)? < level).then(|| gap.exp())
    }

    fn runs(&self) -> usize {
        self.with.values().map(Vec::len).sum()
    }
}

/// Each host that is always slow, with the warning for its runs.
pub fn slow_hosts(dataset: &Dataset) -> Vec<(String, Warning)> {
    let mut evidence: BTreeMap<&str, HostEvidence> = BTreeMap::new();
    for (_, point) in dataset.current().filter(|(_, point)| point.samples().any(|run| run.job().is_some())) {
        let runs = slowness(point, &dataset.question.metric);
        let hosts = Vec::from_iter(runs.iter().map(|(run, _)| BTreeSet::from_iter(run.hosts())));
        for host in BTreeSet::from_iter(hosts.iter().flatten()) {
            let sides = || runs.iter().zip(&hosts).map(|(run, hosts)| (hosts.contains(host), *run));
            let others = sides().filter(|(has_host, _)| !has_host).map(|(_, (_, slowness))| slowness);
            let Some(usual) = stats::mean(others) else { continue };
            let found = evidence.entry(host).or_default();
            for (has_host, (run, slowness)) in sides() {
                let side = if has_host { &mut found.with } else { &mut found.without };
                side.entry(run.job()).or_default().push(slowness - usual);
            }
        }
    }
    let level = SIGNIFICANCE / evidence.len() as f64;
    let warnings = evidence.iter().filter_map(|(host, evidence)| {
        let message = format!(
            "host {host} is slow in {} runs that can be set against other hosts, by {} on average; \
             `exclude = \"'{host}' in hosts\"` in [analyze] leaves its runs out",
            words::all(evidence.runs()),
            words::percent(evidence.factor(level)? - 1.0),
        );
        Some(((*host).to_owned(), Warning::new("slow_host", message)))
    });
    warnings.collect()
}
