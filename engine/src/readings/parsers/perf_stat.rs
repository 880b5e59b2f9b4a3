//! `perf stat`: each rank's counters and their sum. The plugin runs, on each rank:
//!
//! ```text
//! LC_ALL=C perf stat -x ';' -e EVENTS -o FOLDER/rank-RANK.NODE.csv -- PROGRAM
//! ```
//!
//! A single file may also come from `-x,`, `-j` or the plain form, with or without `-r`, `--table` and `-I`.

use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use super::counters::{self, Totals};
use super::findings::{Findings, name_of};
use super::hybrid::{self, Part};
use super::ranks::{self, RankFile};
use super::tags::Tags;
use super::{BuiltIn, Context};
use crate::model::measure::shared;
use crate::model::value::Value;
use crate::readings::extract::{Line, excerpt, number};

pub const PARSER: BuiltIn = BuiltIn {
    read,
    metrics: &[shared::COUNTER, shared::RANK_COUNTER],
    subject: "counter from perf stat (in a folder, files are named rank-RANK.NODE.csv)",
};

/// These happen in the kernel, so with `:u`, which perf adds for ordinary users, they read 0 whatever happened.
const KERNEL_EVENTS: [&str; 4] = ["context-switches:u", "cs:u", "cpu-migrations:u", "migrations:u"];

struct EventRow {
    line: u64,
    /// The time stamp of `-I`.
    interval: String,
    count: String,
    unit: String,
    event: String,
    /// The percentage of the run for which the event had a counter.
    running: String,
    /// That time in nanoseconds. The plain form leaves it empty.
    run_time: String,
    /// The row is in the plain form, whose digits are grouped as the locale likes.
    grouped: bool,
}

struct BadRow {
    line: u64,
    message: String,
}

#[derive(Default)]
struct StatFile {
    rows: Vec<EventRow>,
    /// The elapsed time that ends the plain form was seen.
    ended: bool,
    /// A fault was reported that explains all the lines that follow.
    abandoned: bool,
    /// perf watched CPUs and not a program.
    is_system_wide: bool,
    tags: Tags,
}

/// One file's counts, added up over its intervals.
#[derive(Default)]
struct Counts<'a> {
    /// The count and the unit of each event.
    events: IndexMap<String, (f64, &'a str)>,
    multiplexed: IndexSet<String>,
    /// The events of a kind of core on which the program did not run, in some interval at least.
    unused: IndexSet<&'a str>,
}

impl<'a> Counts<'a> {
    fn add(&mut self, event: &str, count: f64, unit: &'a str) {
        self.events.entry(event.to_owned()).or_insert((0.0, unit)).0 += count;
    }
}

fn read(path: &Path, context: &Context, findings: &mut Findings) {
    let mut files = ranks::list(path, "csv", findings);
    ranks::check(&mut files, context.shape, findings);
    let mut totals = Totals::default();
    for file in &files {
        let mut output = StatFile::default();
        findings.each_line(&file.path, |line, _| output.line(line));
        if output.rows.is_empty() && !output.abandoned {
            findings.problem(format!("{}: perf stat wrote no counter", file.name()));
        }
        output.report(file, &mut totals, findings);
    }
    totals.finish(&name_of(path), findings);
}

impl StatFile {
    fn line(&mut self, line: &Line) -> Result<(), String> {
        let text = self.tags.remove(line.text);
        let text = text.trim();
        self.is_system_wide |=
            pattern!(r"^Performance counter stats for '(system wide'|CPU\(s\) )").is_match(text);
        // These are comments, headings, figures derived from the line above, the times of `--table`, and perf's advice.
        let is_remark = pattern!(
            r#"(?x) ^ (?: $ | \# | summary[,;] | Performance\ counter\ stats
              | \d+[.,]\d+ \ \( [-+] \d+[.,]\d+ \) (?: \ \#+ )? $
              | Some\ events\ weren't\ counted | echo\ [01]\ > | perf\ stat\ \.\.\. | The\ events\ in\ group
              | WARNING:\ events\ were\ regrouped )"#
        );
        if self.abandoned || is_remark.is_match(text) || has_no_count(text) {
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
        let row = EventRow::of(text, line.number).ok_or_else(|| format!("cannot read {}", excerpt(text)))?;
        if !line.complete {
            return Err(format!("the line for {} is cut off", excerpt(&row.event)));
        }
        self.rows.push(row);
        Ok(())
    }

    fn report(&self, file: &RankFile, totals: &mut Totals, findings: &mut Findings) {
        let mut counts = Counts::default();
        for (common_name, rows) in by_common_name(self.distinct_rows(file)) {
            let added = match common_name {
                Some(name) => self.add_kinds(&name, &rows, &mut counts, totals),
                None => self.add_ranks(&rows, &mut counts, totals),
            };
            if let Err(BadRow { line, message }) = added {
                findings.problem_at(&file.name(), line, message);
            }
        }
        if !counts.multiplexed.is_empty() {
            let events = Vec::from_iter(counts.multiplexed).join(", ");
            findings.warn(
                "multiplexed",
                format!("{events} shared a counter, so perf estimated them; ask for fewer events"),
            );
        }
        totals.ranks += usize::from(!self.rows.is_empty());
        for event in counts.unused.into_iter().filter(|event| !counts.events.contains_key(*event)) {
            totals.add_nothing(event);
        }
        for (event, (count, unit)) in counts.events {
            let unit = Some(unit).filter(|unit| !unit.is_empty());
            totals.add(&event, count, unit);
            if let Some(rank) = file.rank {
                let value = counters::count(shared::RANK_COUNTER, &event, count, unit);
                findings.value(&file.name(), value.labelled("rank", Value::Int(rank.into())));
            }
        }
    }

    /// Adds one event's rows of one interval. There are several only where ranks share a stream.
    fn add_ranks<'a>(
        &self,
        rows: &[&'a EventRow],
        counts: &mut Counts<'a>,
        totals: &mut Totals,
    ) -> Result<(), BadRow> {
        let EventRow { event, unit, .. } = rows[0];
        // A sum over only some ranks would pass for the whole run's.
        if rows.iter().any(|row| !row.is_counted()) || KERNEL_EVENTS.contains(&event.as_str()) {
            totals.wanted.insert(event.clone());
            return Ok(());
        }
        let of_ranks = rows.iter().map(|row| self.count(row)).collect::<Result<Vec<_>, _>>()?.into_iter();
        let count =
            if counters::is_elapsed_time(event) { of_ranks.fold(0.0, f64::max) } else { of_ranks.sum() };
        counts.add(event, count, unit);
        if rows.iter().any(|row| row.percent() < 100.0) {
            counts.multiplexed.insert(event.clone());
        }
        Ok(())
    }

    /// Adds one event's rows for several kinds of core, and their total under `name`.
    fn add_kinds<'a>(
        &self,
        name: &str,
        rows: &[&'a EventRow],
        counts: &mut Counts<'a>,
        totals: &mut Totals,
    ) -> Result<(), BadRow> {
        let part = |row: &&EventRow| {
            let (count, run_time) = if row.is_counted() {
                (self.count(row)?, row.run_time.parse().ok())
            } else {
                (0.0, Some(0.0))
            };
            Ok(Part { count, running: row.percent(), run_time })
        };
        let parts = rows.iter().map(part).collect::<Result<Vec<_>, _>>()?;
        let ranks = rows.iter().filter(|row| row.event == rows[0].event).count();
        let unscaled = hybrid::unscale(&parts, ranks, self.is_system_wide);
        // A kind that lacks the event leaves a hole in the total, unless the program kept off that kind.
        let has_hole = (unscaled.is_multiplexed || self.is_system_wide)
            && rows.iter().any(|row| row.count == "<not supported>");
        if has_hole || !rows.iter().any(|row| row.is_counted()) {
            totals.wanted.insert(name.to_owned());
            return rows
                .iter()
                .filter(|row| row.is_counted())
                .try_for_each(|row| self.add_ranks(&[row], counts, totals));
        }
        // The same event may have been asked for by its plain name as well.
        if !self.rows.iter().any(|row| row.event == name) {
            counts.add(name, unscaled.counts.iter().sum(), &rows[0].unit);
        }
        for (row, count) in rows.iter().zip(unscaled.counts) {
            if row.is_counted() {
                counts.add(&row.event, count, &row.unit);
            } else {
                counts.unused.insert(&row.event);
            }
        }
        if unscaled.is_multiplexed {
            counts.multiplexed.insert(name.to_owned());
        }
        Ok(())
    }

    /// The rows to add up. When ranks share a stream, every event comes once for each. Otherwise an event
    /// comes twice because two groups name it, and counts once.
    fn distinct_rows(&self, file: &RankFile) -> Vec<&EventRow> {
        let mut same: IndexMap<(&str, &str), Vec<&EventRow>> = IndexMap::new();
        // `--summary` repeats what the intervals add up to.
        let has_intervals = self.rows.iter().any(|row| !row.interval.is_empty());
        for row in self.rows.iter().filter(|row| row.interval.is_empty() != has_intervals) {
            same.entry((&row.interval, &row.event)).or_default().push(row);
        }
        let most = same.values().map(Vec::len).max().unwrap_or_default();
        let shared = file.rank.is_none() && same.values().all(|rows| rows.len() == most);
        same.into_values().flat_map(|rows| rows.into_iter().take(if shared { most } else { 1 })).collect()
    }

    fn count(&self, row: &EventRow) -> Result<f64, BadRow> {
        let count =
            if row.grouped { self.grouped_count(row) } else { number::parse(&row.count.replace(',', ".")) };
        count.map_err(|message| BadRow { line: row.line, message })
    }

    fn grouped_count(&self, row: &EventRow) -> Result<f64, String> {
        if !self.ended && row.interval.is_empty() {
            return Err("the output is cut off before `seconds time elapsed`".to_owned());
        }
        // In any locale, a count has two decimals, six in an old perf, or none. Its last group of digits has three or four.
        let digits: String = row.count.chars().filter(|c| c.is_numeric()).collect();
        let decimals = pattern!(r"[.,](\d\d|\d{6})$").captures(&row.count).map_or(0, |found| found[1].len());
        if decimals == 0 && !pattern!(r"(^\d+|\d{3})$").is_match(&row.count) {
            return Err(format!("{} is not a count as perf prints it", excerpt(&row.count)));
        }
        number::parse(&format!("{digits}e-{decimals}"))
    }
}

/// Groups the rows of one interval that count one event. A group has a common name only if it has several kinds of core.
fn by_common_name(rows: Vec<&EventRow>) -> impl Iterator<Item = (Option<String>, Vec<&EventRow>)> {
    let mut groups: IndexMap<_, Vec<&EventRow>> = IndexMap::new();
    for row in rows {
        let common_name = hybrid::common_name(&row.event);
        let own_name = if common_name.is_some() { "" } else { &row.event };
        groups.entry((&row.interval, common_name, own_name)).or_default().push(row);
    }
    groups.into_iter().map(|((_, name, _), rows)| {
        let has_several_kinds = rows.iter().any(|row| row.event != rows[0].event);
        (if has_several_kinds { name } else { None }, rows)
    })
}

/// Whether this is a row of figures that perf derived from events that it does not show, as the top-down ones are.
fn has_no_count(text: &str) -> bool {
    let plain = pattern!(
        r"(?x) ^ (?: \d+\.\d{9} \s+ )?
          (?: (?: [A-Za-z]\w* \s* )? (?: \(\w+\) \s* )? \#
            | (?: Topdown\w+ \s* (?: \(\w+\) \s* )? )? (?: \( \ *\d+[.,]\d+% \) )? $ )"
    );
    let separated = pattern!(r"^(?:\d+\.\d{9}[,;])?[,;]");
    let json = pattern!(
        r#"^\{(?:"interval"\s*:\s*[\d.]+,\s*)?"(?:metric-value|metricgroup|event-runtime|variance)""#
    );
    [plain, separated, json].iter().any(|form| form.is_match(text))
}

/// The cause, if this line shows that nothing in the file can be read.
fn fatal(text: &str) -> Option<String> {
    if text.starts_with("event syntax error") {
        Some(format!("perf refused an event, {}; `perf list` names those it knows", excerpt(text)))
    } else if pattern!(r"^[^;{]*,\d+,\d{1,3},\d\d,").is_match(text)
        // A plain count can look the same, since India groups digits in pairs.
        && !pattern!(r"^(\d+\.\d{9}\s+)?[\d,.]+\s").is_match(text)
    {
        Some("decimal commas make this CSV ambiguous; run perf with LC_ALL=C".to_owned())
    } else if pattern!(r#"^(CPU\d|S\d+[-,; ]|\{"(cpu|core|socket|thread)")"#).is_match(text) {
        Some("counts for each CPU or thread are not read; run perf stat without -A and --per-*".to_owned())
    } else {
        None
    }
}

impl EventRow {
    fn is_counted(&self) -> bool {
        !self.count.starts_with('<')
    }

    /// The plain form leaves out a percentage of 100, and CSV gives 100 for an event that is not supported.
    fn percent(&self) -> f64 {
        if self.is_counted() { number::parse(&self.running).unwrap_or(100.0) } else { 0.0 }
    }

    fn of(text: &str, line: u64) -> Option<Self> {
        // Event names can hold commas, so a row is known by the run time and percentage after the name.
        let separated = pattern!(
            r"(?x) ^ (?: (?<interval> \d+\.\d{9} ) [,;] )?
              (?<count> <[a-z\ ]+> | \d+ (?: [.,]\d+ )? ) [,;] (?<unit> [^,;]* ) [,;] (?<event> [^;]+? )
              (?: [,;] \d+[.,]\d+% )? [,;] (?<run_time> \d+ ) [,;] (?<running> \d+[.,]\d\d ) (?: [,;] | $ )"
        );
        // This form takes a regex too, since under a decimal comma it is not valid JSON.
        let json = pattern!(
            r#"(?x) ^ \{ (?: "interval" \s*:\s* (?<interval> \d+\.\d+ ) ,\s* )?
               "counter-value" \s*:\s* "(?<count> [^"]+ )" ,\s* "unit" \s*:\s* "(?<unit> [^"]* )" ,\s*
               "event" \s*:\s* "(?<event> [^"]+ )" .*? (?: "event-runtime" \s*:\s* (?<run_time> \d+ ) ,\s* )?
               "pcnt-running" \s*:\s* (?<running> \d+[.,]\d+ )"#
        );
        let plain = pattern!(
            r"(?x) ^ (?: (?<interval> \d+\.\d{9} ) \s+ )?
              (?<count> <[a-z\ ]+> | \d [\d.,'\u{2019}\u{202f}\u{a0}]* ) \ + (?: (?<unit> [A-Za-z]+ ) \ + )?
              (?<event> [A-Za-z]\S* ) (?: \ \(msec\) )? (?<plain> ) \ * (?: \# [^(\[]* )? (?: \( \ *\+- [^)]* \) \ * )?
              (?: [(\[] \ * (?<running> \d+[.,]\d+ ) % [)\]] )? $"
        );
        let found = [json, separated, plain].into_iter().find_map(|form| form.captures(text))?;
        let field = |name| found.name(name).map(|field| field.as_str().to_owned()).unwrap_or_default();
        // An old perf prints the unit of its clocks after the name, or not at all.
        let is_old_clock = field("unit").is_empty()
            && pattern!(r"^(task|cpu)-clock\b").is_match(&field("event"))
            && pattern!(r"[.,]\d{6}$").is_match(&field("count"))
            && !text.starts_with('{');
        Some(Self {
            line,
            interval: field("interval"),
            count: field("count"),
            unit: if is_old_clock { "msec".to_owned() } else { field("unit") },
            event: field("event"),
            running: field("running"),
            run_time: field("run_time"),
            grouped: found.name("plain").is_some(),
        })
    }
}
