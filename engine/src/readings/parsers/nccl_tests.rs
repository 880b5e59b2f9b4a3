//! nccl-tests and rccl-tests. A row has each figure twice: out of place, and then in place.

use std::collections::HashSet;
use std::path::Path;

use super::findings::{Findings, name_of};
use super::tags::Tags;
use super::{BuiltIn, Context};
use crate::model::measure::{Better, Measurement};
use crate::model::value::Value;
use crate::readings::extract::{Line, excerpt, number};

pub const PARSER: BuiltIn =
    BuiltIn { read, metrics: &["time", "algbw", "busbw"], subject: "table of nccl-tests" };

/// The columns after `size` and `count` that say what was measured. Each becomes a label where it changes.
const SETTINGS: [&str; 3] = ["type", "redop", "root"];
const HIDDEN: &str = "hidden";
const MAX_ROWS: usize = 30_000;

struct Row {
    table: i64,
    size: i64,
    settings: Vec<String>,
    values: Vec<Measurement>,
}

#[derive(Default)]
struct Log {
    /// The headings from the first time on.
    columns: Vec<String>,
    /// The table is of before 2019, when times were in milliseconds.
    is_old: bool,
    tables: i64,
    /// The verdict on the current table is still to come.
    is_open: bool,
    /// A row is printed in three parts, between which NCCL may write lines of its own.
    cells: Vec<String>,
    rows: Vec<Row>,
    first_ranks: u32,
}

fn read(path: &Path, context: &Context, findings: &mut Findings) {
    let path = if path.is_dir() { path.join("stdout") } else { path.to_owned() };
    let (mut log, mut tags) = (Log::default(), Tags::default());
    findings.each_line(&path, |line, _| log.line(&Line { text: tags.remove(line.text).trim(), ..*line }));
    if log.is_open {
        findings.cut_off(&path, "# Out of bounds values");
    }
    if log.first_ranks > 1 && context.shape.is_some_and(|shape| shape.ranks > 1) {
        findings.problem("each rank ran a test of its own; build nccl-tests with MPI=1".to_owned());
    }
    let varies = |place: usize| {
        let mut known = log.rows.iter().filter_map(|row| row.settings.get(place)).filter(|it| *it != HIDDEN);
        known.next().is_some_and(|first| known.any(|other| other != first))
    };
    let varying = Vec::from_iter((0..SETTINGS.len()).filter(|place| varies(*place)));
    let (file, mut seen) = (name_of(&path), HashSet::new());
    // Sizes are rounded down to whole elements on each rank, so the smallest come out as 0, and others twice.
    for row in log.rows.iter().filter(|row| row.size > 0 && seen.insert((row.table, row.size, &row.settings)))
    {
        for value in &row.values {
            let mut value = value.clone().labelled("size", Value::Int(row.size));
            for &place in &varying {
                value = value.labelled(
                    SETTINGS[place],
                    Value::label(row.settings.get(place).map_or("", String::as_str)),
                );
            }
            findings.value(
                &file,
                if log.tables > 1 { value.labelled("table", Value::Int(row.table)) } else { value },
            );
        }
    }
}

impl Log {
    fn line(&mut self, line: &Line) -> Result<(), String> {
        let text = line.text.trim_start_matches('#').trim();
        if pattern!(r"^(size\s+count|bytes\s+N)\s+type\s").is_match(text) {
            self.is_old = text.starts_with("bytes");
            let headings = text.split_whitespace().skip_while(|word| !matches!(*word, "time" | "cputime"));
            self.columns = headings.filter(|word| *word != "timestamp").map(str::to_owned).collect();
            self.tables += 1;
            self.is_open = true;
        } else if let Some(verdict) =
            pattern!(r"^Out of bounds values\s*:\s*(\d+ (OK|FAILED))").captures(text)
        {
            self.is_open = false;
            if &verdict[2] != "OK" {
                return Err(format!("the results are wrong: out of bounds values: {}", &verdict[1]));
            }
            return self.insist_on_whole_row();
        } else if let Some(failure) = pattern!(r"Test (NCCL|CUDA) failure .*").find(text) {
            return Err(excerpt(failure.as_str()));
        } else if pattern!(r"^Rank\s+0\s.*\bdevice\b").is_match(text) {
            self.first_ranks += 1;
        } else if self.is_open && line.complete && !line.text.starts_with('#') {
            let text = pattern!(r"\s\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$").replace(text, "");
            let Some(own) = pattern!(r"\S*:\d+:\d+ \[\d+\] ").find(&text) else {
                return self.part_of_row(&text);
            };
            // NCCL's line begins with its host's name, which runs on from the last cell and so hides it.
            let before = &text[..own.start()];
            if self.cells.is_empty() && pattern!(r"^\d+\s+\d+\s+([a-z]\w*\s+){0,2}$").is_match(before) {
                return self.part_of_row(&format!("{before}{HIDDEN}"));
            } else if before.starts_with(|first: char| first.is_ascii_digit()) {
                self.cells.extend(before.split_whitespace().map(str::to_owned));
                return self.insist_on_whole_row();
            }
        }
        Ok(())
    }

    fn insist_on_whole_row(&mut self) -> Result<(), String> {
        match std::mem::take(&mut self.cells) {
            cells if cells.is_empty() => Ok(()),
            cells => Err(format!(
                "the row {} is cut off; NCCL_DEBUG_FILE keeps NCCL's own lines apart",
                excerpt(&cells.join(" "))
            )),
        }
    }

    fn part_of_row(&mut self, text: &str) -> Result<(), String> {
        let mut earlier = Ok(());
        if pattern!(r"^\d+\s+\d+\s+[a-z]\w*(\s|$)").is_match(text) {
            earlier = self.insist_on_whole_row();
        } else if self.cells.is_empty()
            || !pattern!(r"^([-+.e\d]+\*?|N/A)(\s+([-+.e\d]+\*?|N/A))*$").is_match(text)
        {
            return Ok(());
        }
        self.cells.extend(text.split_whitespace().map(str::to_owned));
        // Older versions leave `redop` blank for a test that has none, so the figures are counted from the end.
        if self.cells.len() < self.columns.len() + 3 {
            return earlier;
        }
        let cells = std::mem::take(&mut self.cells);
        self.row(&cells).map_err(|why| format!("{why} in the row {}", excerpt(&cells.join(" ")))).and(earlier)
    }

    fn row(&mut self, cells: &[String]) -> Result<(), String> {
        let (start, figures) = cells.split_at(cells.len() - self.columns.len());
        if start.len() > 2 + SETTINGS.len() || self.rows.len() >= MAX_ROWS {
            return Err("there is too much to read".to_owned());
        }
        let (mut places, mut place, mut values) = (["out", "in"].into_iter(), "", Vec::new());
        for (heading, cell) in self.columns.iter().zip(figures) {
            let (metric, unit, better) = match heading.as_str() {
                "time" | "cputime" => {
                    place = places.next().ok_or("there is a third time")?;
                    ("time", "us", Better::Lower)
                }
                "algbw" => ("algbw", "GB/s", Better::Higher),
                "busbw" => ("busbw", "GB/s", Better::Higher),
                // The older `error` and `res` are rounding errors, on which only the last line gives a verdict.
                "#wrong" if cell != "0" && cell != "N/A" => return Err("the results are wrong".to_owned()),
                _ => continue,
            };
            let figure = number::parse(cell)?;
            let figure = if self.is_old && metric == "time" { (figure * 1e3).round() } else { figure };
            let value = Measurement { better, ..Measurement::new(metric, figure, Some(unit)) };
            values.push(value.labelled("place", Value::text(place)));
        }
        let size = start[0].parse().map_err(|_| "the size is not a whole number")?;
        let mut settings = start[2..].to_vec();
        // An older broadcast has a root, and no column for `redop`.
        if settings.len() == 2 && settings[1].parse::<i32>().is_ok() {
            settings.insert(1, HIDDEN.to_owned());
        }
        self.rows.push(Row { table: self.tables, size, settings, values });
        Ok(())
    }
}
