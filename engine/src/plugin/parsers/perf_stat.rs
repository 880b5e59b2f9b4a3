//! `perf stat`: each rank's counters and their sum. The plugin runs, on each rank:
//!
//! ```text
//! LC_ALL=C perf stat -x ';' -e EVENTS -o FOLDER/rank-RANK.NODE.csv -- PROGRAM
//! ```
//!
//! A single file may also come from `-x,`, `-j` or the plain form, with or without `-r`, `--table` and `-I`.

use std::path::Path;

use indexmap::IndexMap;

use super::counters::{self, Totals};
use super::findings::{Findings, name_of, pattern};
use super::ranks::{self, RankFile};
use super::{Context, Parser};
use crate::extract::{Line, excerpt, number};
use crate::measure::shared;
use crate::value::Value;

pub const PARSER: Parser = Parser {
    read,
    metrics: &[shared::COUNTER, shared::RANK_COUNTER],
    subject: "counter from perf stat (in a folder, files are named rank-RANK.NODE.csv)",
};

/// They happen in the kernel, so with `:u`, which perf adds for ordinary users, they read 0 whatever happened.
const KERNEL_EVENTS: [&str; 4] = ["context-switches:u", "cs:u", "cpu-migrations:u", "migrations:u"];

struct Row {
    line: u64,
    /// The time stamp of `-I`.
    interval: String,
    count: String,
    unit: String,
    event: String,
    /// The percentage of the run for which the event had a counter.
    running: String,
    /// In the plain form, whose digits are grouped as the locale likes.
    grouped: bool,
}

#[derive(Default)]
struct Output {
    rows: Vec<Row>,
    /// The elapsed time that ends the plain form was seen.
    ended: bool,
    /// After a fault that explains all the lines that follow.
    abandoned: bool,
}

fn read(path: &Path, context: &Context, findings: &mut Findings) {
    let mut files = ranks::list(path, "csv", findings);
    ranks::check(&mut files, context, findings);
    let mut totals = Totals::default();
    for file in &files {
        let mut output = Output::default();
        findings.each_line(&file.path, |line, _| output.line(line));
        if output.rows.is_empty() && !output.abandoned {
            findings.problem(format!("{}: perf stat wrote no counter", file.name()));
        }
        output.report(file, &mut totals, findings);
    }
    totals.finish(&name_of(path), findings);
}

impl Output {
    fn line(&mut self, line: &Line) -> Result<(), String> {
        let text = line.text.trim();
        // Comments, headings, figures derived from the line above, the times of `--table`, and perf's advice.
        let is_remark = pattern!(
            r#"(?x) ^ (?: $ | \# | [,;]{3} | \{"metric-value" | summary[,;] | Performance\ counter\ stats
              | \d+[.,]\d+ \ \( [-+] \d+[.,]\d+ \) (?: \ \#+ )? $
              | Some\ events\ weren't\ counted | echo\ [01]\ > | perf\ stat\ \.\.\. | The\ events\ in\ group )"#
        );
        if self.abandoned || is_remark.is_match(text) {
            return Ok(());
        }
        if pattern!(r"^\d+[.,]\d+ (\+- \S+ )?seconds ").is_match(text) {
            self.ended = true;
            return Ok(());
        }
        if let Some(cause) = fatal(text) {
            self.abandoned = true;
            return Err(cause);
        }
        if pattern!(
            r": (Segmentation fault|Aborted|Killed|Terminated|Bus error|Illegal instr|Floating point)"
        )
        .is_match(text)
        {
            return Err(format!("the program died under perf: {}", excerpt(text)));
        }
        let row = Row::of(text, line.number).ok_or_else(|| format!("cannot read {}", excerpt(text)))?;
        if !line.complete {
            return Err(format!("the line for {} is cut off", excerpt(&row.event)));
        }
        self.rows.push(row);
        Ok(())
    }

    fn report(&self, file: &RankFile, totals: &mut Totals, findings: &mut Findings) {
        let mut counts: IndexMap<&str, (f64, &str)> = IndexMap::new();
        let mut multiplexed = indexmap::IndexSet::new();
        for row in self.distinct_rows(file) {
            if row.count.starts_with('<') || KERNEL_EVENTS.contains(&row.event.as_str()) {
                totals.wanted.insert(row.event.clone());
                continue;
            }
            match self.count(row) {
                Ok(count) => counts.entry(&row.event).or_insert((0.0, &row.unit)).0 += count,
                Err(message) => findings.problem_at(&file.name(), row.line, message),
            }
            if number::parse(&row.running).is_ok_and(|percent| percent < 100.0) {
                multiplexed.insert(row.event.as_str());
            }
        }
        if !multiplexed.is_empty() {
            let events = Vec::from_iter(multiplexed).join(", ");
            findings.warn(
                "multiplexed",
                format!("{events} shared a counter, so perf estimated them; ask for fewer events"),
            );
        }
        totals.ranks += usize::from(!self.rows.is_empty());
        for (event, (count, unit)) in counts {
            let unit = Some(unit).filter(|unit| !unit.is_empty());
            totals.add(event, count, unit);
            if let Some(rank) = file.rank {
                let value = counters::count(shared::RANK_COUNTER, event, count, unit);
                findings.value(&file.name(), value.labelled("rank", Value::Int(rank.into())));
            }
        }
    }

    /// The rows to add up. When ranks share a stream, every event comes once for each. Otherwise an event
    /// comes twice because two groups name it, and counts once.
    fn distinct_rows(&self, file: &RankFile) -> Vec<&Row> {
        let mut same: IndexMap<(&str, &str), Vec<&Row>> = IndexMap::new();
        // `--summary` repeats what the intervals add up to.
        let has_intervals = self.rows.iter().any(|row| !row.interval.is_empty());
        for row in self.rows.iter().filter(|row| row.interval.is_empty() != has_intervals) {
            same.entry((&row.interval, &row.event)).or_default().push(row);
        }
        let most = same.values().map(Vec::len).max().unwrap_or_default();
        let shared = file.rank.is_none() && same.values().all(|rows| rows.len() == most);
        same.into_values().flat_map(|rows| rows.into_iter().take(if shared { most } else { 1 })).collect()
    }

    fn count(&self, row: &Row) -> Result<f64, String> {
        if !row.grouped {
            return number::parse(&row.count.replace(',', "."));
        }
        if !self.ended && row.interval.is_empty() {
            return Err("the output is cut off before `seconds time elapsed`".to_owned());
        }
        // In any locale, a count has two decimals or none, and its last group of digits has more than two.
        let digits: String = row.count.chars().filter(|c| c.is_numeric()).collect();
        let has_decimals = pattern!(r"[.,]\d\d$").is_match(&row.count);
        if !has_decimals && !pattern!(r"(^\d+|\d{3})$").is_match(&row.count) {
            return Err(format!("{} is not a count as perf prints it", excerpt(&row.count)));
        }
        number::parse(&if has_decimals { digits + "e-2" } else { digits })
    }
}

fn fatal(text: &str) -> Option<String> {
    if text.starts_with("event syntax error") {
        Some(format!("perf refused an event, {}; `perf list` names those it knows", excerpt(text)))
    } else if pattern!(r"^[^;{]*,\d+,\d{1,3},\d\d,").is_match(text) {
        Some("decimal commas make this CSV ambiguous; run perf with LC_ALL=C".to_owned())
    } else if pattern!(r#"^(CPU\d|S\d+[-,; ]|\{"(cpu|core|socket|thread)")"#).is_match(text) {
        Some("counts for each CPU or thread are not read; run perf stat without -A and --per-*".to_owned())
    } else {
        None
    }
}

impl Row {
    fn of(text: &str, line: u64) -> Option<Self> {
        // Event names can hold commas, so a row is known by the run time and percentage after the name.
        let separated = pattern!(
            r"(?x) ^ (?: (?<interval> \d+\.\d{9} ) [,;] )?
              (?<count> <[a-z\ ]+> | \d+ (?: [.,]\d+ )? ) [,;] (?<unit> [^,;]* ) [,;] (?<event> [^;]+? )
              (?: [,;] \d+[.,]\d+% )? [,;] \d+ [,;] (?<running> \d+[.,]\d\d ) (?: [,;] | $ )"
        );
        // Not read as JSON, which it is not under a decimal comma.
        let json = pattern!(
            r#"(?x) ^ \{ (?: "interval" \s*:\s* (?<interval> \d+\.\d+ ) ,\s* )?
               "counter-value" \s*:\s* "(?<count> [^"]+ )" ,\s* "unit" \s*:\s* "(?<unit> [^"]* )" ,\s*
               "event" \s*:\s* "(?<event> [^"]+ )" .* "pcnt-running" \s*:\s* (?<running> \d+[.,]\d+ )"#
        );
        let plain = pattern!(
            r"(?x) ^ (?: (?<interval> \d+\.\d{9} ) \s+ )?
              (?<count> <[a-z\ ]+> | \d [\d.,'\u{2019}\u{202f}\u{a0}]* ) \ + (?: (?<unit> [A-Za-z]+ ) \ + )?
              (?<event> [A-Za-z]\S* ) (?<plain> ) \ * (?: \# [^(]* )? (?: \( \ *\+- [^)]* \) \ * )?
              (?: \( (?<running> \d+[.,]\d+ ) %\) )? $"
        );
        let found = [json, separated, plain].into_iter().find_map(|form| form.captures(text))?;
        let field = |name| found.name(name).map(|field| field.as_str().to_owned()).unwrap_or_default();
        Some(Self {
            line,
            interval: field("interval"),
            count: field("count"),
            unit: field("unit"),
            event: field("event"),
            running: field("running"),
            grouped: found.name("plain").is_some(),
        })
    }
}
