//! Everything that scalerun may notice about a run or a figure, and what follows from each. docs/warnings.md has the
//! same table, and a test keeps the two alike.

use super::measure::Warning;

/// The first of these that is possible is chosen for a condition whose cause cannot be removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consequence {
    /// The attempt is `lost`, and the run is made again.
    Retry,
    /// The run is `invalid`. The text is the remedy.
    NoSample(&'static str),
    /// A point with such a sample supports no finding. The text is the remedy.
    NoConclusion(&'static str),
    /// The same, for a point most of whose samples have it. A few only widen its interval.
    NoConclusionIfMost(&'static str),
    /// The point's profile supports no finding about a cause or a function.
    NoCause,
    /// The code that notices it withholds or qualifies the figure that it concerns.
    LimitsFigure,
    /// No figure is other than what its point says.
    Informs,
}

use Consequence::{Informs, LimitsFigure, NoCause, NoConclusion, NoConclusionIfMost, NoSample, Retry};

pub const CONDITIONS: [(&str, Consequence); 65] = [
    ("stopped", Retry),
    ("full_disk", Retry),
    ("site_fault", Retry),
    ("wrong_rank_count", NoSample("start the program with the launcher of its own MPI")),
    ("wrong_node_count", NoSample("leave the placing of ranks to `nodes` and `ranks_per_node`")),
    ("wrong_thread_count", NoSample("leave OMP_NUM_THREADS to `threads`, also in scripts")),
    ("wrong_gpu_count", NoSample("leave the list of devices to `gpus`")),
    ("setting_not_applied", NoSample("let the value reach the program, or take it out of the matrix")),
    ("negative_time", NoSample("leave such settings out with `where`")),
    ("only_submitted", NoSample("make the program itself the command, and choose a scheduler with --site")),
    ("unchecked_exit", NoSample("let `expect` in [analyze] prove that the program finished")),
    ("output_cut", NoSample("write the output to a file, and filter it in `after`")),
    ("step_cancelled", NoSample("run it again")),
    ("threads_overridden", NoConclusion("If that is meant, set the variable in `env`.")),
    ("mixed_provenance", NoConclusion("Measure them alike, with --redo.")),
    ("ucx_error", NoConclusion("Mend what UCX reports, and run it again with --redo.")),
    ("starved", NoConclusionIfMost("Run it again on a quiet machine, with --redo.")),
    ("slow_host", NoConclusionIfMost("Run it again on other nodes, with --redo.")),
    ("partly_seen", NoCause),
    ("missed_threads", NoCause),
    ("missed_processes", NoCause),
    ("kernel_wait", NoCause),
    ("lost_samples", NoCause),
    ("partial_profile", NoCause),
    ("assumed_event", NoCause),
    ("disturbed", LimitsFigure),
    ("noisy", LimitsFigure),
    ("two_modes", LimitsFigure),
    ("skewed", LimitsFigure),
    ("zero_time", LimitsFigure),
    ("size_grows", LimitsFigure),
    ("one_allocation", LimitsFigure),
    ("moved_baseline", LimitsFigure),
    ("no_baseline", LimitsFigure),
    ("missing_metric", LimitsFigure),
    ("uncounted_cpu", LimitsFigure),
    ("no_efficiency", LimitsFigure),
    ("unseen_threads", LimitsFigure),
    ("nested_timers", LimitsFigure),
    ("spin_wait", LimitsFigure),
    ("idle_threads", LimitsFigure),
    ("extra_threads", LimitsFigure),
    ("no_gpu_figure", LimitsFigure),
    ("no_energy", LimitsFigure),
    ("unsupported_counter", LimitsFigure),
    ("multiplexed", LimitsFigure),
    ("skipped_sizes", LimitsFigure),
    ("reference_failed", LimitsFigure),
    ("fails_in_b", LimitsFigure),
    ("oversubscribed", Informs),
    ("spans_sockets", Informs),
    ("idle_gpu", Informs),
    ("shared_gpu", Informs),
    ("throttled_gpu", Informs),
    ("unchecked_placement", Informs),
    ("ignored_variable", Informs),
    ("missing_device", Informs),
    ("left_running", Informs),
    ("changed_prepared", Informs),
    ("clock_set", Informs),
    ("excluded", Informs),
    ("exclude_failed", Informs),
    ("not_read_again", Informs),
    ("not_redone", Informs),
    ("out_of_date", Informs),
];

impl Warning {
    /// A code of a user's own plugin only informs.
    pub fn consequence(&self) -> Consequence {
        CONDITIONS
            .iter()
            .find(|(code, _)| *code == self.code)
            .map_or(Informs, |(_, consequence)| *consequence)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use regex::Regex;

    use super::*;

    #[test]
    fn the_manual_has_each_condition_once_under_its_consequence() {
        let mut listed = Vec::new();
        let mut heading = "";
        for line in include_str!("../../../docs/warnings.md").lines() {
            heading = line.strip_prefix("## ").unwrap_or(heading);
            let codes = line.strip_prefix("| `").and_then(|row| row.split_once("` |"));
            listed.extend(
                codes.into_iter().flat_map(|(codes, _)| codes.split("`, `")).map(|code| (code, heading)),
            );
        }
        let expected = CONDITIONS.map(|(code, consequence)| {
            let heading = match consequence {
                Retry => "The run is tried again",
                NoSample(_) => "The run gives no sample",
                NoConclusion(_) | NoConclusionIfMost(_) => "The point supports no finding",
                NoCause => "No cause is named",
                LimitsFigure => "One figure is limited",
                Informs => "For information",
            };
            (code, heading)
        });
        assert_eq!(listed, expected);
    }

    #[test]
    fn each_code_in_the_source_is_a_condition() {
        let given = r#"(?:Warning::new\(|\.warn\(|explain_absence\()\s*"(\w+)"|sr_warn ([a-z_]+) |warning %s (\w+)=|"warning": "(\w+)""#;
        let given = Regex::new(given).unwrap();
        let mut codes = BTreeSet::new();
        for pattern in ["engine/src/**/*.rs", "templates/**/*.sh", "templates/**/*.[ch]", "plugins/*/*"] {
            for path in glob::glob(&format!("{}/{pattern}", env!("CARGO_MANIFEST_DIR"))).unwrap().flatten() {
                let text = std::fs::read_to_string(&path).unwrap();
                let source = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
                if !path.to_string_lossy().contains("/tests") {
                    codes.extend(
                        given.captures_iter(source).map(|found| found.extract::<1>().1[0].to_owned()),
                    );
                }
            }
        }
        assert!(codes.len() > 40, "{codes:?}");
        codes.retain(|code| CONDITIONS.iter().all(|(known, _)| known != code));
        assert_eq!(codes, BTreeSet::new());
    }
}
