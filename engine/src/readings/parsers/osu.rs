//! The OSU Micro-Benchmarks, 5.x to 7.x: any number of tests in one log, among other programs' lines.

use std::path::Path;

use super::curves::Column::{self, Figure, Ignored, Label, Labelled, Validation};
use super::curves::{self, Curves, Metric};
use super::findings::Findings;
use super::{BuiltIn, Context};
use crate::model::measure::Better;
use crate::model::value::Value;
use crate::readings::extract::Line;

const COMM_TIME_MIN: Metric = Metric::cost("comm_time_min", "us");
const COMM_TIME_MAX: Metric = Metric::cost("comm_time_max", "us");
const POST_TIME: Metric = Metric::cost("post_time", "us");
const TEST_TIME: Metric = Metric::cost("test_time", "us");
const WAIT_TIME: Metric = Metric::cost("wait_time", "us");
const INIT_TIME: Metric = Metric::cost("init_time", "ms");
const INIT_TIME_MIN: Metric = Metric::cost("init_time_min", "ms");
const INIT_TIME_MAX: Metric = Metric::cost("init_time_max", "ms");
const PROCESSES: Metric = Metric { name: "processes", unit: None, better: Better::Lower };

pub const PARSER: BuiltIn = BuiltIn {
    read,
    metrics: &[
        curves::LATENCY.name,
        curves::LATENCY_MIN.name,
        curves::LATENCY_MAX.name,
        curves::LATENCY_PERCENTILE.name,
        curves::BANDWIDTH.name,
        curves::BANDWIDTH_PERCENTILE.name,
        curves::MESSAGE_RATE.name,
        curves::COMPUTE_TIME.name,
        curves::COMM_TIME.name,
        curves::OVERLAP.name,
        COMM_TIME_MIN.name,
        COMM_TIME_MAX.name,
        POST_TIME.name,
        TEST_TIME.name,
        WAIT_TIME.name,
        INIT_TIME.name,
        INIT_TIME_MIN.name,
        INIT_TIME_MAX.name,
        PROCESSES.name,
    ],
    subject: "OSU table",
};

/// Headings hold spaces and may be only one space apart, so they are known by name rather than split.
const HEADINGS: &[(&str, Column)] = &[
    ("Size", Label("size")),
    ("Partitions", Label("partitions")),
    ("Latency (us)", Figure(curves::LATENCY)),
    ("Latency(us)", Figure(curves::LATENCY)),
    ("Avg Latency(us)", Figure(curves::LATENCY)),
    ("Overall(us)", Figure(curves::LATENCY)),
    ("Min Latency(us)", Figure(curves::LATENCY_MIN)),
    ("Max Latency(us)", Figure(curves::LATENCY_MAX)),
    ("Bandwidth (MB/s)", Figure(curves::BANDWIDTH)),
    ("Bi-Bandwidth (MB/s)", Figure(curves::BANDWIDTH)),
    ("MB/s", Figure(curves::BANDWIDTH)),
    ("Messages/s", Figure(curves::MESSAGE_RATE)),
    ("Compute(us)", Figure(curves::COMPUTE_TIME)),
    ("Coll. Init(us)", Figure(POST_TIME)),
    ("MPI_Test(us)", Figure(TEST_TIME)),
    ("MPI_Wait(us)", Figure(WAIT_TIME)),
    ("Pure Comm.(us)", Figure(curves::COMM_TIME)),
    ("Min Comm.(us)", Figure(COMM_TIME_MIN)),
    ("Max Comm.(us)", Figure(COMM_TIME_MAX)),
    ("Overlap(%)", Figure(curves::OVERLAP)),
    ("Validation", Validation),
    ("Errors", Validation),
    ("Iterations", Ignored),
    ("Transmit Size", Ignored),
];

const INIT_TITLE: &str = "OSU MPI Init Test";

fn read(path: &Path, _: &Context, findings: &mut Findings) {
    // `osu_mbw_mr -V` names a metric, then prints it with a column for each window size.
    let mut matrix = None;
    let curves = Curves::read(path, findings, |curves, line, findings| {
        let Some(comment) = line.text.strip_prefix('#').map(str::trim) else {
            return plain_line(curves, line);
        };
        if let Some(title) = pattern!(r"^(OSU .+?|.+ Test)(?: v(\d\S*))?$").captures(comment) {
            // `osu_mbw_mr` of 7.1 prints its title twice.
            curves.tables.pop_if(|last| last.title == title[1] && last.line + 1 == line.number);
            curves.begin(&title[1], line.number);
            title.get(2).inspect(|version| findings.fact("osu_version", version.as_str()));
            matrix = None;
        } else if comment.starts_with("Uni-directional Bandwidth") {
            matrix = Some(curves::BANDWIDTH);
        } else if comment == "Message Rate Profile" {
            matrix = Some(curves::MESSAGE_RATE);
        } else if let Some(metric) = matrix
            && pattern!(r"^\d+(\s+\d+)*$").is_match(comment)
        {
            let windows =
                comment.split_whitespace().map(|size| Labelled(metric, "window", Value::label(size)));
            curves.columns([Label("size")].into_iter().chain(windows).collect(), line.number)?;
            // With `-T all` the bandwidth of the next datatype follows unannounced.
            matrix = Some(curves::BANDWIDTH);
        } else if !settings(curves, comment, line.number) {
            header(curves, comment, line.number)?;
        }
        Ok(())
    });
    curves.finish(findings);
}

fn plain_line(curves: &mut Curves, line: &Line) -> Result<(), String> {
    if line.text.starts_with("nprocs: ") {
        // Early versions print this sentence with no title and no unit.
        if curves.tables.last().is_none_or(|table| table.title != INIT_TITLE) {
            curves.begin(INIT_TITLE, line.number);
        }
        let cells = line.text.split(", ").filter_map(|part| part.split_whitespace().nth(1));
        curves
            .columns([PROCESSES, INIT_TIME_MIN, INIT_TIME_MAX, INIT_TIME].map(Figure).into(), line.number)?;
        curves.row(&cells.collect::<Vec<_>>(), line.complete || line.text.ends_with("ms"))
    } else if let Some(hello) = pattern!(r"^This is a test with (\d+) processes$").captures(line.text) {
        curves.columns(vec![Figure(PROCESSES)], line.number)?;
        curves.row(&[&hello[1]], true)
    } else if line.text.starts_with("Overall(us)") {
        header(curves, line.text, line.number)
    } else {
        curves.offer(line)
    }
}

/// Notes the settings that a comment gives for the table that follows, and says whether it has that form.
fn settings(curves: &mut Curves, comment: &str, line: u64) -> bool {
    let Some((key, value)) = comment.split_once(": ") else { return false };
    match key {
        // The point-to-point tests of 7.2 and 7.3 print it below the header, and all others above.
        "Datatype" => curves.setting_of_rows("datatype", value.trim_end_matches('.'), line),
        "Window creation" => curves.setting("window_creation", value, line),
        "Synchronization" => curves.setting("synchronization", value, line),
        _ => {
            if let Some(found) = pattern!(r"^\[ pairs: (\d+) \] \[ window size: (\w+) \]").captures(comment) {
                curves.setting("pairs", &found[1], line);
                if &found[2] != "varied" {
                    curves.setting("window", &found[2], line);
                }
            }
        }
    }
    true
}

fn header(curves: &mut Curves, text: &str, line: u64) -> Result<(), String> {
    let (mut columns, mut unknown, mut rest) = (Vec::new(), None, text);
    while !rest.is_empty() {
        let (length, column) = match heading(rest) {
            Some(known) => known,
            None if columns.is_empty() => return Ok(()),
            None => {
                let length = rest.find("  ").unwrap_or(rest.len());
                unknown = Some(&rest[..length]);
                (length, Ignored)
            }
        };
        columns.push(column);
        rest = rest[length..].trim_start();
    }
    // A remark such as "# Size of the job is 2" begins like a header, but names no figure and no unit.
    if !columns.iter().any(|column| matches!(column, Figure(_))) && !text.contains(['(', '/']) {
        return Ok(());
    }
    curves.columns(columns, line)?;
    unknown.map_or(Ok(()), |name| Err(curves::unknown_column(name)))
}

/// The column whose heading starts the text, and the heading's length.
fn heading(text: &str) -> Option<(usize, Column)> {
    if let Some(tail) = pattern!(r"^P([\d.]+) Tail (Lat\(us\)|BW\(MB/s\))").captures(text) {
        let metric = if tail[2].starts_with("Lat") {
            curves::LATENCY_PERCENTILE
        } else {
            curves::BANDWIDTH_PERCENTILE
        };
        return Some((tail[0].len(), Labelled(metric, "percentile", Value::label(&tail[1]))));
    }
    HEADINGS
        .iter()
        .find(|(name, _)| text.starts_with(name))
        .map(|(name, column)| (name.len(), column.clone()))
}
