//! The file `places`, in which the plugin has summed up all ranks' samples by the source's own functions. Its fields
//! have tabs between them.
//!
//! ```text
//! function PERIOD MODULE NAME LONGEST_THREADS_PERIOD HOTTEST_LOCATION ITS_PERIOD
//! built PERIOD MODULE COMPILERS_RECORD
//! span SECONDS_OF_ONE_RANK
//! ```

use std::path::Path;

use crate::model::code::Category;
use crate::model::measure::{Measurement, shared};
use crate::readings::extract::{self, number};
use crate::readings::parsers::NANOSECONDS;
use crate::readings::parsers::hotspots::{self, Cost, Hotspots, Lines};

/// The file is used only if its samples are within this fraction of those in perf's own reports.
const AGREEMENT: f64 = 0.01;

pub struct Places {
    functions: Hotspots<2>,
    lines: Lines,
    builds: Vec<(String, String, f64)>,
    /// Each rank's seconds from its start to its exit, or zero where perf did not see both.
    spans: Vec<f64>,
}

impl Places {
    /// Gives nothing where binutils were missing or the file is not whole, since perf's symbols can stand in.
    pub fn read(path: &Path, total: f64, is_timed: bool) -> Option<Self> {
        let mut places = Self {
            functions: Hotspots::new(),
            lines: Lines::default(),
            builds: Vec::new(),
            spans: Vec::new(),
        };
        let mut percents = [0.0; 2];
        let percent = |period: &str| Some(100.0 * number::parse(period).ok()? / total);
        let seconds = |period: &str| Some(number::parse(period).ok()? / NANOSECONDS).filter(|_| is_timed);
        let mut add = |line: &str| {
            match Vec::from_iter(line.split('\t'))[..] {
                ["function", period, module, name, longest, location, at_location] => {
                    let cost = Cost {
                        percent: percent(period)?,
                        seconds: seconds(period),
                        longest: seconds(longest),
                    };
                    places.functions.add_function(module, name, cost);
                    if !location.is_empty() && Category::of(module, name) == Category::Program {
                        places.lines.add(module, name, location, percent(at_location)?);
                    }
                    percents[0] += cost.percent;
                }
                ["built", period, module, record] => {
                    places.builds.push((module.to_owned(), record.to_owned(), percent(period)?));
                    percents[1] += percent(period)?;
                }
                ["span", seconds] => places.spans.push(number::parse(seconds).unwrap_or(0.0)),
                _ => {}
            }
            Some(())
        };
        extract::lines(path, |line| add(line.text).unwrap_or_default()).ok()?;
        percents.iter().all(|sum| (sum / 100.0 - 1.0).abs() <= AGREEMENT).then_some(places)
    }

    pub fn values(self) -> Vec<Measurement> {
        let builds =
            self.builds.iter().map(|(module, record, percent)| (module.as_str(), record.as_str(), *percent));
        let longest = self.spans.iter().copied().reduce(f64::max).filter(|_| !self.spans.contains(&0.0));
        let time = longest.map(|seconds| Measurement::new(shared::APPLICATION_TIME, seconds, Some("s")));
        [self.functions.functions(), self.lines.values(), hotspots::builds(builds), Vec::from_iter(time)]
            .concat()
    }
}
