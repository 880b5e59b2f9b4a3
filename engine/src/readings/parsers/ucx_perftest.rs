//! `ucx_perftest`: its table and its CSV (`-v`), for single tests, several threads (`-T`) and batches (`-b`).
//!
//! Only a test's final figures count, and of those the `overall` ones: `average` covers the last second.

use std::path::Path;

use super::curves::Column::{Figure, Ignored, Labelled};
use super::curves::{self, CurveTable, Curves};
use super::findings::Findings;
use super::{BuiltIn, Context};
use crate::error::count;
use crate::model::value::Value;
use crate::readings::extract::Line;

pub const PARSER: BuiltIn = BuiltIn {
    read,
    metrics: &[
        curves::LATENCY.name,
        curves::LATENCY_PERCENTILE.name,
        curves::BANDWIDTH.name,
        curves::MESSAGE_RATE.name,
    ],
    subject: "ucx_perftest result",
};

/// A row has the iterations, then three latencies, two bandwidths and two message rates.
const CELLS: usize = 8;
/// With several threads only the iterations and the `overall` figures are printed.
const THREADED_CELLS: usize = 4;

/// What the last header said about the rows below it.
struct Header {
    is_csv: bool,
    /// In CSV, how many fields before the figures name the test.
    names: usize,
    percentile: Value,
}

/// The `test` of a client's table, which does not name its test.
const UNNAMED: &str = "ucx_perftest";

/// The box that names a test and its message size.
struct Banner {
    title: String,
    size: Option<Value>,
    line: u64,
}

impl Banner {
    fn describe(self, table: &mut CurveTable) {
        table.title = self.title;
        table.labels.extend(self.size.map(|size| ("size".to_owned(), size)));
    }

    fn begin_table(self, curves: &mut Curves) {
        curves.begin(UNNAMED, self.line);
        if let Some(table) = curves.tables.last_mut() {
            self.describe(table);
        }
    }
}

/// Between two processes the server prints the banner and the client the table. If they share a log, either may
/// come first, so they are paired only at the end.
#[derive(Default)]
struct Log {
    header: Option<Header>,
    /// The banner that is being read.
    banner: Option<Banner>,
    servers: Vec<Banner>,
    /// The index of each client's table.
    clients: Vec<usize>,
}

fn read(path: &Path, _: &Context, findings: &mut Findings) {
    let mut log = Log::default();
    let mut curves = Curves::read(path, findings, |curves, line, _| log.line(curves, line));
    if let Some(banner) = log.banner {
        banner.begin_table(&mut curves);
    }
    if log.servers.len() == log.clients.len() {
        for (banner, index) in log.servers.into_iter().zip(log.clients) {
            // A batch has named its tests itself.
            if let Some(table) = curves.tables.get_mut(index).filter(|table| table.title == UNNAMED) {
                banner.describe(table);
            }
        }
    } else if let Some(first) = log.servers.first() {
        let (banners, tables) = (count(log.servers.len(), "banner"), count(log.clients.len(), "table"));
        let message =
            format!("{banners} from a server, but {tables} from a client, which prints the figures");
        findings.problem_at(curves.file(), first.line, message);
    }
    curves.finish(findings);
}

impl Log {
    fn line(&mut self, curves: &mut Curves, line: &Line) -> Result<(), String> {
        if let Some(title) = pattern!(r"^\| Test: +(.+?) *\|$").captures(line.text) {
            let banner = Banner { title: title[1].to_owned(), size: None, line: line.number };
            if let Some(without_table) = self.banner.replace(banner) {
                without_table.begin_table(curves);
            }
        } else if let Some(size) = pattern!(r"^\| Message size: +(\d+) *\|$").captures(line.text) {
            if let Some(banner) = &mut self.banner {
                banner.size = Some(Value::label(&size[1]));
            }
        } else if pattern!(r"^\+-+\+$").is_match(line.text) {
            // Only a process that prints no table closes its banner with a plain rule.
            self.servers.extend(self.banner.take());
        } else if let Some(batch) = pattern!(r"^\+([^-+].*?)-*\+-[-+]+$").captures(line.text) {
            begin_batch_test(curves, &batch[1], line);
        } else if line.text.contains("| # iterations |") || line.text.contains(",overall_lat,") {
            self.header = Some(Header::of(line.text));
            if let Some(banner) = self.banner.take() {
                banner.begin_table(curves);
            } else {
                self.clients.push(curves.tables.len());
                curves.begin(UNNAMED, line.number);
            }
        } else if let Some(header) = &self.header {
            header.row(curves, line)?;
        }
        Ok(())
    }
}

fn begin_batch_test(curves: &mut Curves, name: &str, line: &Line) {
    // The banner above a batch describes only the defaults that its tests start from.
    curves
        .tables
        .pop_if(|table| !table.has_rows && (table.labels.contains_key("size") || table.title == UNNAMED));
    curves.begin(name, line.number);
}

impl Header {
    fn of(text: &str) -> Self {
        // Before the percentile could be chosen, the median was headed "typical".
        let percentile = pattern!(r"(\d+(?:\.[1-9])?)(?:\.0)?(?:%ile|_percentile)").captures(text);
        Self {
            is_csv: !text.contains('|'),
            names: text.split(',').position(|name| name == "iterations").unwrap_or_default(),
            percentile: percentile.map_or(Value::Int(50), |found| Value::label(&found[1])),
        }
    }

    fn row(&self, curves: &mut Curves, line: &Line) -> Result<(), String> {
        let Some((name, mut cells)) = self.split(line.text) else { return Ok(()) };
        if !name.is_empty() && curves.tables.last().is_none_or(|table| table.title != name) {
            begin_batch_test(curves, &name, line);
        }
        if self.is_csv && cells.len() > CELLS {
            return Err("decimal commas make this CSV ambiguous; run ucx_perftest with LC_ALL=C".to_owned());
        }
        let [latency, bandwidth, rate] =
            [curves::LATENCY, curves::BANDWIDTH, curves::MESSAGE_RATE].map(Figure);
        // A row of eight that lost its end has a fraction where a threaded row has its message rate.
        let is_threaded = cells.len() == THREADED_CELLS
            && !pattern!(r"[.,]\d{3}\W+\d+[.,]\d{3}\W+\d+[.,]").is_match(line.text);
        let columns = if is_threaded {
            vec![Ignored, latency, bandwidth, rate]
        } else {
            let percentile = Labelled(curves::LATENCY_PERCENTILE, "percentile", self.percentile.clone());
            vec![Ignored, percentile, Ignored, latency, Ignored, bandwidth, Ignored, rate]
        };
        // The rate is a whole number, so with `-N` any mark in it separates thousands.
        let rate = cells.get(columns.len() - 1).map(|cell| cell.replace([',', '.'], ""));
        if let Some((cell, rate)) = cells.get_mut(columns.len() - 1).zip(rate.as_deref()) {
            *cell = rate;
        }
        // In CSV, progress rows look like the final one, which comes last.
        curves.replace_rows(columns)?;
        curves.row(&cells, line.complete)
    }

    /// A row's test name, which only batches have, and its figures.
    fn split<'a>(&self, text: &'a str) -> Option<(String, Vec<&'a str>)> {
        let is_figure = |cell: &&str| pattern!(r"^(\d[\d.,]*|-?nan|inf)?$").is_match(cell);
        let (names, cells) = if self.is_csv {
            // With several threads, some versions leave this word in the CSV.
            let mut fields: Vec<_> =
                text.split(',').map(|field| field.trim_start_matches("Final:").trim()).collect();
            let cells = fields.split_off(self.names.min(fields.len()));
            (fields, cells)
        } else if let Some(figures) = text.strip_prefix("Final:") {
            let mut cells: Vec<_> = figures.split_whitespace().collect();
            // With `-I` the transports follow the figures.
            if let Some(end @ (THREADED_CELLS | CELLS)) = cells.iter().position(|cell| !is_figure(cell)) {
                cells.truncate(end);
            }
            return Some((String::new(), cells));
        } else {
            let mut words: Vec<_> = text.split_whitespace().collect();
            // A test's name may be a number. The iterations that follow it are whole, unlike a latency.
            let is_named_and_threaded = words.len() == THREADED_CELLS + 1 && words[1].parse::<u64>().is_ok();
            let named =
                words.len() == CELLS + 1 || is_named_and_threaded || !words.first().is_some_and(is_figure);
            let cells = words.split_off(usize::from(named).min(words.len()));
            (words, cells)
        };
        let least = if self.is_csv || names.is_empty() { 2 } else { THREADED_CELLS };
        (cells.len() >= least && cells.iter().all(is_figure)).then(|| (names.join("/"), cells))
    }
}
