//! The JSON of PAPI 7's high-level interface: counters for each rank and region, and their sum.
//!
//! The plugin sets `PAPI_OUTPUT_DIRECTORY=FOLDER/rank-RANK.NODE.papi` on each rank, since PAPI's own rank
//! number is arbitrary without MPI. Every `papi_hl_output*/rank_*.json` below it counts for that rank: a
//! child process writes its own, after renaming the folder. A plain `papi_hl_output`, its parent, or one
//! of its files is read too.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value as Json;

use super::counters::{self, Totals};
use super::findings::{Findings, name_of};
use super::ranks::{self, RankFile};
use super::{BuiltIn, Context, NANOSECONDS, Tolerance};
use crate::model::measure::{Measurement, shared};
use crate::model::value::Value;
use crate::readings::extract::number;

const REGION_TIME: &str = "region_time";
const NOTHING: &str = "output of PAPI, which writes none when it can count none of the events or no region ends; \
                       try each event with papi_command_line";

/// This much of a rank's CPU time may be in processes that were not counted.
const UNCOUNTED: Tolerance = Tolerance { share: 0.05, seconds: 0.05 };

pub const PARSER: BuiltIn =
    BuiltIn { read, metrics: &[shared::COUNTER, shared::RANK_COUNTER, REGION_TIME], subject: NOTHING };

#[derive(Deserialize)]
struct ProcessOutput {
    event_definitions: IndexMap<String, Definition>,
    threads: IndexMap<String, ThreadRegions>,
    /// Only the plugin's preloaded library writes it.
    #[serde(default)]
    cpu_usec: CpuTime,
}

#[derive(Default, Deserialize)]
struct CpuTime {
    own: f64,
    children: f64,
}

#[derive(Deserialize)]
struct Definition {
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
struct ThreadRegions {
    /// There is one for each time a region was entered. Its `cycles` is elapsed time at a fixed rate, not a counter.
    regions: IndexMap<String, HashMap<String, Json>>,
}

#[derive(Default)]
struct RankCounts {
    /// The count of each region and event, over all threads.
    counts: IndexMap<(String, String), f64>,
    /// The count of each event without nested regions, which their parents have counted.
    totals: IndexMap<String, f64>,
    /// The longest that one thread spent in each region.
    seconds: IndexMap<String, f64>,
    /// The CPU seconds of the processes that were counted.
    counted: f64,
    /// The CPU seconds of the topmost process with all its descendants.
    spent: f64,
}

fn read(path: &Path, context: &Context, findings: &mut Findings) {
    let mut files = ranks::list(path, "papi", findings);
    if files.is_empty() {
        let inner = path.join("papi_hl_output");
        files = ranks::list(if inner.is_dir() { &inner } else { path }, "json", findings);
        if let [only] = files.as_mut_slice()
            && context.shape.is_none_or(|shape| shape.ranks == 1)
        {
            only.rank = Some(0);
        }
    }
    if files.is_empty() {
        return;
    }
    ranks::check(&mut files, context.shape, findings);
    let mut totals = Totals::default();
    for file in &files {
        if let Some(rank) = RankCounts::read(file, findings) {
            rank.report(file, &mut totals, findings);
        }
    }
    if totals.ranks > 0 {
        totals.wanted.extend(requested(context));
    }
    if context.options.get("multiplex") == Some(&Value::Bool(true)) {
        findings.warn(
            "multiplexed",
            "events may have shared a counter, so their counts are estimates".to_owned(),
        );
    }
    totals.finish(&name_of(path), findings);
}

/// The plugin's `events`. They are needed because PAPI drops those it cannot count without a word.
fn requested(context: &Context) -> Vec<String> {
    let events = context.options.get("events").map(Value::to_string).unwrap_or_default();
    let names = events.split([' ', ',']).filter(|name| !name.is_empty() && !name.ends_with("=instant"));
    names.map(|name| name.trim_end_matches("=delta").to_owned()).collect()
}

fn outputs(file: &RankFile, findings: &mut Findings) -> Vec<PathBuf> {
    if !file.path.is_dir() {
        return vec![file.path.clone()];
    }
    let folders = ranks::entries(&file.path, findings).into_iter().filter(|folder| folder.is_dir());
    folders.flat_map(|folder| ranks::list(&folder, "json", findings)).map(|output| output.path).collect()
}

impl RankCounts {
    fn read(file: &RankFile, findings: &mut Findings) -> Option<Self> {
        let mut rank = Self::default();
        for path in outputs(file, findings) {
            let name =
                if path == file.path { file.name() } else { format!("{}/{}", file.name(), name_of(&path)) };
            let added = match serde_json::from_str(&findings.whole_text(&path)?) {
                Ok(output) => rank.add(&output).map_err(|message| format!("{name}: {message}")),
                Err(error) => Err(format!("{name}:{}: cut off, or not PAPI 7's JSON: {error}", error.line())),
            };
            added.map_err(|message| findings.problem(message)).ok()?;
        }
        if rank.counts.is_empty() {
            findings.problem(format!("{}: found no {NOTHING}", file.name()));
            return None;
        }
        Some(rank)
    }

    fn add(&mut self, output: &ProcessOutput) -> Result<(), String> {
        let CpuTime { own, children } = output.cpu_usec;
        self.counted += own / 1e6;
        self.spent = self.spent.max((own + children) / 1e6);
        for thread in output.threads.values() {
            let mut seconds: IndexMap<&str, f64> = IndexMap::new();
            for region in thread.regions.values() {
                let name = region.get("name").and_then(Json::as_str).ok_or("a region has no name")?;
                let figure =
                    |key| figure(region, key).map_err(|why| format!("region `{name}`, `{key}`: {why}"));
                let is_outermost = figure("parent_region_id")? < 0.0;
                *seconds.entry(name).or_default() += figure("real_time_nsec")? / NANOSECONDS;
                for (event, definition) in
                    output.event_definitions.iter().filter(|(event, _)| !is_blind(event))
                {
                    let count = figure(event)?;
                    let sum = self.counts.entry((name.to_owned(), event.clone())).or_default();
                    // An instant event is a level, such as a temperature, which cannot be added up.
                    if definition.kind == "instant" {
                        *sum = sum.max(count);
                        continue;
                    }
                    *sum += count;
                    if is_outermost {
                        *self.totals.entry(event.clone()).or_default() += count;
                    }
                }
            }
            for (name, time) in seconds {
                let longest = self.seconds.entry(name.to_owned()).or_default();
                *longest = longest.max(time);
            }
        }
        Ok(())
    }

    fn report(self, file: &RankFile, totals: &mut Totals, findings: &mut Findings) {
        if UNCOUNTED.is_exceeded(self.spent - self.counted, self.spent) {
            let message = "over 5% of a rank's CPU time was in processes that PAPI did not count, such as forks \
                           that run no new program; the perf-stat profiler counts them";
            findings.warn("missed_processes", message.to_owned());
        }
        let rank = Value::Int(file.rank.unwrap_or_default().into());
        let mut give = |value: Measurement, region: &str| {
            findings.value(
                &file.name(),
                value.labelled("rank", rank.clone()).labelled("region", Value::text(region)),
            );
        };
        for ((region, event), count) in &self.counts {
            give(counters::count(shared::RANK_COUNTER, event, *count, unit(event)), region);
        }
        for (region, seconds) in &self.seconds {
            give(Measurement::new(REGION_TIME, *seconds, Some("s")), region);
        }
        totals.ranks += 1;
        self.totals.iter().for_each(|(event, count)| totals.add(event, *count, unit(event)));
    }
}

/// These happen in the kernel, which PAPI leaves out unless asked, so they read 0 whatever happened.
fn is_blind(event: &str) -> bool {
    ["perf::CONTEXT-SWITCHES", "perf::CPU-MIGRATIONS"].contains(&event)
}

fn unit(event: &str) -> Option<&'static str> {
    (event.contains("TASK-CLOCK") || event.contains("CPU-CLOCK")).then_some("ns")
}

/// Figures are strings. With `PAPI_hl_read`, an event is an object that also holds the readings on the way.
fn figure(region: &HashMap<String, Json>, key: &str) -> Result<f64, String> {
    let value = region.get(key).ok_or("missing")?;
    match value.get("region_value").unwrap_or(value) {
        Json::String(text) => number::parse(text),
        other => other.as_f64().ok_or_else(|| "not a number".to_owned()),
    }
}
