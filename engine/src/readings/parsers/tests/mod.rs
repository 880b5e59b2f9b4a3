//! Tests of the built-in parsers, on captured output and on files written here in the tools' formats.

mod benchmarks;
mod counters;
mod efficiency;
mod gpus;
mod hybrid;
mod maqao;
mod perf_record;
mod placement;
mod programs;
mod threads_energy;
mod variants;

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use tempfile::TempDir;

use super::{Context, NAMES, metrics, parse};
use crate::model::dataset::Shape;
use crate::model::measure::{Measurement, Reading};
use crate::testing::seeded;

/// A reading that was checked for what every parser promises.
struct Parsed(Reading);

impl Parsed {
    fn of(parser: &str, path: &Path, context: &Context) -> Self {
        let reading = parse(parser, path, context);
        assert!(!reading.values.is_empty() || !reading.problems.is_empty());
        let mut keys = std::collections::HashSet::new();
        for value in &reading.values {
            assert!(value.value.is_finite() && metrics(parser).contains(&value.metric.as_str()), "{value:?}");
            assert!(keys.insert(key(value)), "{value:?} twice");
        }
        Self(reading)
    }

    fn sample(parser: &str, name: &str) -> Self {
        Self::of(parser, &sample(name), &Context::default())
    }

    fn text(parser: &str, text: impl AsRef<[u8]>) -> Self {
        Self::of(parser, &folder(&[("stdout", text)]).path().join("stdout"), &Context::default())
    }

    fn ranks(parser: &str, files: &[(&str, impl AsRef<[u8]>)], ranks: u32) -> Self {
        let context = Context { shape: Some(Shape { ranks, ..Shape::default() }), ..Context::default() };
        Self::of(parser, folder(files).path(), &context)
    }

    /// By metric and labels, as in `latency size=8 test=PingPong`.
    fn find(&self, wanted: &str) -> Option<&Measurement> {
        self.0.values.iter().find(|value| key(value) == wanted)
    }

    #[track_caller]
    fn has(&self, wanted: &str, expected: f64) -> &Self {
        let found = self.find(wanted).unwrap_or_else(|| panic!("no `{wanted}` in {:#?}", self.0)).value;
        assert!((found - expected).abs() <= 1e-9 * expected.abs(), "{wanted} is {found}, not {expected}");
        self
    }

    #[track_caller]
    fn count(&self, values: usize) -> &Self {
        assert_eq!(self.0.values.len(), values, "{:#?}", self.0);
        self
    }

    /// Exactly these problems, each known by a part of its text.
    #[track_caller]
    fn problems(&self, parts: &[&str]) -> &Self {
        let found = &self.0.problems;
        let alike = found.iter().zip(parts).all(|(problem, part)| problem.contains(part));
        assert!(alike && found.len() == parts.len(), "{found:#?}");
        self
    }

    #[track_caller]
    fn warnings(&self, codes: &[&str]) -> &Self {
        assert_eq!(self.0.warnings.iter().map(|warning| &warning.code).collect::<Vec<_>>(), codes);
        self
    }
}

fn key(value: &Measurement) -> String {
    value.labels.iter().fold(value.metric.to_string(), |key, (name, label)| format!("{key} {name}={label}"))
}

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/samples").join(name)
}

fn folder(files: &[(&str, impl AsRef<[u8]>)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

#[test]
fn nothing_to_read_is_a_problem() {
    let empty = tempfile::tempdir().unwrap();
    for name in NAMES {
        Parsed::text(name, "").count(0).problems(&["stdout"]);
        Parsed::of(name, empty.path(), &Context::default()).count(0).problems(&[""]);
        Parsed::of(name, &empty.path().join("absent"), &Context::default()).problems(&["cannot read"]);
    }
    Parsed::text("osy", "").problems(&["there are osu, imb"]);
}

#[test]
fn problems_are_bounded() {
    let problems = Parsed::text("perf-stat", "?\n".repeat(500)).0.problems;
    assert_eq!((problems.len(), problems[50].as_str()), (51, "and 451 more problems"));
}

fn originals() -> Vec<(&'static str, Vec<u8>)> {
    let captured = [
        ("osu", "osu/7.4-mbw_mr-V.txt"),
        ("osu", "osu/7.4-allreduce-f-z.txt"),
        ("osu", "osu/7.4-init.txt"),
        ("imb", "imb/nbc.txt"),
        ("hpl", "programs/hpcc.txt"),
        ("stream", "programs/hpcc.txt"),
        ("gromacs", "programs/gromacs.log"),
        ("lammps", "programs/lammps.txt"),
        ("ucx-perftest", "ucx/perftest-tag_lat.txt"),
        ("ucx-perftest", "ucx/perftest-tag_bw-csv.txt"),
        ("perf-stat", "perf/stat-de_DE-human.txt"),
        ("perf-stat", "perf/stat-table.txt"),
        ("perf-stat", "perf/stat-events.csv"),
        ("perf-stat", "perf/stat-events.json"),
        ("perf-record", "perf/report-work-tid-symbol.txt"),
        ("perf-record", "perf/script-work-sampled.txt"),
        ("papi", "papi/regions-1x2/papi_hl_output/rank_000000.json"),
    ];
    let written =
        [("maqao", maqao::FUNCTIONS_2025), ("maqao", maqao::THREADS_2025), ("maqao", maqao::LOOPS_2025)];
    let captured = captured.map(|(parser, name)| (parser, fs::read(sample(name)).unwrap()));
    captured.into_iter().chain(written.map(|(parser, text)| (parser, text.into()))).collect()
}

#[test]
fn colours_a_byte_order_mark_and_crlf_change_nothing() {
    for (parser, original) in originals() {
        let dressed = format!("\u{feff}{}", String::from_utf8_lossy(&original).replace('\n', "\x1b[0m\r\n"));
        assert_eq!(Parsed::text(parser, dressed).0, Parsed::text(parser, original).0, "{parser}");
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn damaged_output_never_breaks_a_promise(
        edits in prop::collection::vec(
            (any::<prop::sample::Index>(), 0..12usize, "[-#0-9,.;:|\"{}%\t\n é٣]{0,4}|nan|1e999"),
            1..8,
        ),
    ) {
        for (parser, mut text) in originals() {
            for (at, removed, inserted) in &edits {
                let at = at.index(text.len() + 1);
                text.splice(at..text.len().min(at + removed), inserted.bytes());
            }
            Parsed::text(parser, text);
        }
    }

    #[test]
    fn output_cut_anywhere_gives_no_wrong_figure(at: prop::sample::Index) {
        // A sampling profile is left out: its figures are sums and shares of whichever rows are there.
        for (parser, text) in originals().into_iter().filter(|(parser, _)| *parser != "perf-record") {
            let whole = Parsed::text(parser, &text);
            for value in Parsed::text(parser, &text[..at.index(text.len())]).0.values {
                prop_assert!(whole.0.values.contains(&value), "{parser}: {value:?}");
            }
        }
    }
}
