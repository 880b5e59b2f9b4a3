//! What a job measured of a run by itself, as metrics and warnings.

use crate::error::Result;
use crate::model::measure::{Measurement, Reading, Warning, shared};
use crate::model::records::{Record, Usage};
use crate::plan::setting::{Locations, Setting};
use crate::plan::variables::overrides_threads;
use crate::plugin::launchers;

/// A run is `disturbed` if it waited for a CPU for more than this share of its time.
const MAX_WAITING_SHARE: f64 = 0.05;
/// It is also `starved` beyond both of these, which no interval would cover.
const STARVING_SHARE: f64 = 0.2;
const STARVING_SECONDS: f64 = 0.1;

pub fn read(setting: &Setting<'_>, record: &Record) -> Result<Reading> {
    let mut reading = Reading { warnings: record.warnings.clone(), ..Reading::default() };
    let Some(seconds) = record.timed.map(|timed| timed.seconds).filter(|seconds| *seconds > 0.0) else {
        reading.problems.push("the clock was set back during the run".to_owned());
        return Ok(reading);
    };
    reading.values.push(Measurement::new(shared::WALL_TIME, seconds, Some("s")));
    let is_counted = record.warnings.iter().all(|warning| warning.code != "uncounted_cpu");
    // The figures of a command that starts a launcher would be the launcher's, not the ranks'.
    if !setting.is_launched() && !launchers::KNOWN.is_named_in(&record.command) && is_counted {
        reading.values.extend(record.cpu.into_iter().flat_map(cpu_times));
        reading.values.extend(record.max_rss_kib.map(|kib| memory(shared::MAX_RSS, kib)));
    }
    let waiting = record.waiting_share();
    if waiting > MAX_WAITING_SHARE {
        let message = format!(
            "it waited for a CPU for {:.0}% of its time: other work was running, or it has more threads than CPUs",
            100.0 * waiting
        );
        reading.warnings.push(Warning::new("disturbed", message));
    }
    if waiting > STARVING_SHARE && waiting * seconds > STARVING_SECONDS {
        reading
            .warnings
            .push(Warning::new("starved", "other work took its CPUs for over a fifth of the time"));
    }
    reading.warnings.extend(overridden_threads(setting, record)?);
    Ok(reading)
}

/// Adds what the ranks used, if every one of them reported. A study or plugin may have its own use for one of these
/// names, and that stands.
pub fn add_ranks(reading: &mut Reading, setting: &Setting<'_>, record: &Record) {
    let Some(ranks) = record.ranks.filter(|ranks| ranks.count == setting.shape.ranks) else { return };
    let Usage { user, system, max_rss_kib, .. } = ranks.usage;
    let sizes = [memory(shared::MAX_RSS, max_rss_kib), memory(shared::TOTAL_RSS, ranks.total_rss_kib)];
    let launch = record.timed.zip(record.longest_rank).map(|(timed, longest)| {
        Measurement::new(shared::LAUNCH_TIME, (timed.seconds - longest).max(0.0), Some("s"))
    });
    let analyze = &setting.study.analyze;
    for value in cpu_times((user, system)).into_iter().chain(sizes).chain(launch) {
        let name = value.metric.as_str();
        let is_taken = reading.values.iter().any(|other| other.metric == name)
            || setting.params.contains_key(name)
            || analyze.rules.iter().any(|rule| rule.name == name)
            || analyze.computed.iter().any(|metric| metric.name == name);
        if !is_taken {
            reading.values.push(value);
        }
    }
}

/// Why a run may lack one of these metrics, to follow the sentence that says so.
pub fn why_missing(metric: &str) -> &'static str {
    match metric {
        shared::TOTAL_RSS | shared::LAUNCH_TIME => "; that takes a launcher, and a timer on each rank",
        shared::USER_TIME | shared::SYSTEM_TIME | shared::MAX_RSS => {
            "; that takes a C compiler on the site, and any ranks must be started by scalerun"
        }
        _ => "",
    }
}

fn cpu_times((user, system): (f64, f64)) -> [Measurement; 2] {
    [(shared::USER_TIME, user), (shared::SYSTEM_TIME, system)]
        .map(|(metric, seconds)| Measurement::new(metric, seconds, Some("s")))
}

fn memory(metric: &str, kibibytes: u64) -> Measurement {
    Measurement::new(metric, kibibytes as f64 / 1024.0, Some("MiB"))
}

/// A value that the study gives in `env` is meant, as when threads call a sequential BLAS.
fn overridden_threads(setting: &Setting<'_>, record: &Record) -> Result<Option<Warning>> {
    let threads = setting.shape.threads;
    let mut found: Vec<(&String, &String)> =
        record.env.iter().filter(|(name, value)| overrides_threads(name, value, threads)).collect();
    if found.is_empty() {
        return Ok(None);
    }
    let own = setting.environment(&setting.located(&Locations::symbolic(setting.study)))?.env;
    found.retain(|(name, _)| !own.contains_key(*name));
    if found.is_empty() {
        return Ok(None);
    }
    let named: Vec<String> = found.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let message = format!(
        "the run had {}, which a library obeys instead of threads = {threads}; set or unset that in `env`",
        named.join(" and ")
    );
    Ok(Some(Warning::new("threads_overridden", message)))
}
