//! `perf record`: time for each function and thread, and the share of the program, MPI, OpenMP and the system.
//!
//! The plugin runs the first command on each rank, and the others once the clock has stopped. `--tasks` gives
//! each thread's process, which the report lacks: its key `pid` is really the thread's id.
//!
//! ```text
//! perf record -q -e cpu-clock -F 499 -o FOLDER/rank-RANK.NODE.data -- PROGRAM
//! { LC_ALL=C perf report -i DATA --tasks
//!   LC_ALL=C perf report -i DATA --stdio --no-children -g none --percent-limit 0 -t $'\t' -F period,pid,dso,sym
//! } > FOLDER/rank-RANK.NODE.tsv
//! ```
//!
//! A single file may also be any other `perf report --stdio --no-children`, or
//! `perf script -F pid,tid,time,period,ip,sym,dso`.

mod places;
mod report;
mod waiting;

use std::collections::BTreeMap;
use std::path::Path;

use self::places::Places;
use self::report::Profile;
use super::findings::{Findings, name_of};
use super::hotspots::{self, Cost, Hotspots};
use super::ranks::{self, RankFile};
use super::{BuiltIn, Context, NANOSECONDS};
use crate::model::code::Category;
use crate::model::measure::{Measurement, shared};
use crate::model::value::Value;

pub const PARSER: BuiltIn = BuiltIn {
    read,
    metrics: &[
        shared::FUNCTION_TIME,
        shared::FUNCTION_LONGEST_TIME,
        shared::FUNCTION_SHARE,
        shared::APPLICATION_TIME,
        shared::LINE_SHARE,
        shared::BUILD_SHARE,
        shared::THREAD_TIME,
        shared::THREAD_WAIT_TIME,
        shared::TIME_SHARE,
    ],
    subject: "report from perf (in a folder, files are named rank-RANK.NODE.tsv)",
};

/// The periods of the samples, summed over all ranks.
#[derive(Default)]
struct Sums {
    total: f64,
    functions: BTreeMap<(String, String), f64>,
    /// The most that one thread spent in each function.
    longest: BTreeMap<(String, String), f64>,
    categories: BTreeMap<Category, f64>,
    /// Some rank sampled an event whose period is not a time.
    untimed: bool,
}

fn read(path: &Path, context: &Context, findings: &mut Findings) {
    let mut files = ranks::list(path, "tsv", findings);
    ranks::check(&mut files, context.shape, findings);
    let mut sums = Sums::default();
    for file in &files {
        let Some(profile) = Profile::read(&file.path, findings) else { continue };
        if profile.is_timed {
            threads(&profile, file).into_iter().for_each(|value| findings.value(&file.name(), value));
        }
        // A single rank has no other to wait for.
        if context.shape.is_none_or(|shape| shape.ranks > 1) && waiting::is_hidden_in(&profile) {
            findings.warn("kernel_wait", waiting::WARNING.to_owned());
        }
        sums.add(profile);
    }
    let places = Places::read(&path.join("places"), sums.total, !sums.untimed);
    sums.values(places).into_iter().for_each(|value| findings.value(&name_of(path), value));
}

fn threads(profile: &Profile, file: &RankFile) -> Vec<Measurement> {
    let mut times: BTreeMap<i64, (f64, Option<f64>)> = BTreeMap::new();
    for (place, period) in &profile.periods {
        let Some(tid) = place.tid else { continue };
        let (seconds, waiting) = times.entry(tid).or_default();
        *seconds += period;
        if let Some(category) = place.category() {
            *waiting.get_or_insert(0.0) += if category.is_waiting() { *period } else { 0.0 };
        }
    }
    let thread = |(tid, (time, waiting)): (i64, (f64, Option<f64>))| {
        let mut labels = file.labels();
        labels.insert("tid".to_owned(), Value::Int(tid));
        labels.extend(profile.processes.get(&tid).map(|pid| ("pid".to_owned(), Value::Int(*pid))));
        hotspots::thread(&labels, time / NANOSECONDS, waiting.map(|waiting| waiting / NANOSECONDS))
    };
    times.into_iter().flat_map(thread).collect()
}

impl Sums {
    fn add(&mut self, profile: Profile) {
        self.total += profile.total;
        self.untimed |= !profile.is_timed;
        for (place, period) in profile.periods {
            if let Some(category) = place.category() {
                *self.categories.entry(category).or_default() += period;
            }
            if let Some(function) = place.function {
                let key = (place.module.unwrap_or_default(), function);
                if place.tid.is_some() {
                    let longest = self.longest.entry(key.clone()).or_default();
                    *longest = longest.max(period);
                }
                *self.functions.entry(key).or_default() += period;
            }
        }
    }

    fn values(self, places: Option<Places>) -> Vec<Measurement> {
        let percent = |period: f64| 100.0 * period / self.total;
        let mut values = places.map(Places::values).unwrap_or_else(|| {
            let seconds = |period: &f64| (!self.untimed).then_some(period / NANOSECONDS);
            let mut functions = Hotspots::<2>::new();
            for (key @ (module, symbol), period) in &self.functions {
                let longest = self.longest.get(key).and_then(seconds);
                functions.add_function(
                    module,
                    symbol,
                    Cost { percent: percent(*period), seconds: seconds(period), longest },
                );
            }
            functions.functions()
        });
        if !self.categories.is_empty() {
            values.extend(Category::ALL.map(|category| {
                let period = self.categories.get(&category).copied().unwrap_or_default();
                hotspots::category(category.name(), percent(period))
            }));
        }
        values
    }
}
