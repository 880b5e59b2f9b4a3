//! What a job wrote about itself: lines of `KIND STEP TEXT`, appended as things happened. docs/journal.md lists them.
//!
//! A line without its line break is not there yet, and a malformed one is passed over, so a torn
//! journal can lose a success but never invent one.

use crate::model::measure::Warning;
use crate::model::provenance::NodeRecord;
use crate::model::records::{Control, End, JobRecord, Journal, Ranks, Record, Timed, Usage};
use crate::plan::variables::GPU_LISTS;

/// The lines that have arrived whole. A shared file system may show NULs in place of data that is still on its way.
pub fn whole_lines(bytes: &[u8]) -> &[u8] {
    let arrived = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
    &arrived[..arrived.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1)]
}

/// The text for a log. Lines that may hold the user's variables or code keep only their kind and step.
pub fn without_secrets(text: &str) -> String {
    const HARMLESS: &str = "hello model node signalled bye start unbuilt phase timing timer warmed ranks longest uptime timed cpu rss end binary inner fenced dropped";
    let line = |line: &str| match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
        [kind, ..] if HARMLESS.split(' ').any(|harmless| harmless == kind) => Some(line.to_owned()),
        ["listing", ..] | [_] => None,
        [kind, step, _] if step == "-" || step.parse::<u32>().is_ok() => Some(format!("{kind} {step} ***")),
        _ => Some("***".to_owned()),
    };
    Vec::from_iter(text.lines().filter_map(line)).join("\n")
}

/// Gives `take` the kind, step and text of each whole line, and moves `offset` past them.
fn each_line(offset: &mut u64, bytes: &[u8], mut take: impl FnMut(&str, &str, &str) -> Option<()>) {
    let lines = whole_lines(bytes);
    *offset += lines.len() as u64;
    for line in String::from_utf8_lossy(lines).split_terminator('\n') {
        let mut fields = line.splitn(3, ' ');
        let mut next = || fields.next().unwrap_or_default();
        take(next(), next(), next());
    }
}

/// Bash prints its clock with the locale's decimal mark. Whole microseconds keep differences exact.
fn microseconds(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once(|c: char| !c.is_ascii_digit())?;
    let scale = 10i64.pow(6u32.checked_sub(fraction.len() as u32)?);
    whole
        .parse::<i64>()
        .ok()?
        .checked_mul(1_000_000)?
        .checked_add(i64::from(fraction.parse::<u32>().ok()?) * scale)
}

fn seconds(text: &str) -> Option<f64> {
    microseconds(text).map(|microseconds| microseconds as f64 / 1e6)
}

fn unescape(text: &str) -> String {
    text.split(r"\\").map(|part| part.replace(r"\n", "\n")).collect::<Vec<_>>().join(r"\")
}

fn variable(text: &str) -> Option<(String, String)> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), unescape(value)))
}

fn fields<const N: usize>(text: &str) -> Option<[&str; N]> {
    text.split(' ').collect::<Vec<_>>().try_into().ok()
}

/// Reads two words, then the five figures of a timer, then the mark that shows the line to be whole.
fn with_usage(text: &str) -> Option<(&str, &str, Usage)> {
    let [first, second, user, system, rss, stopped, waited, "."] = fields(text)? else { return None };
    let [user, system, stopped, waited] = [user, system, stopped, waited].map(whole_microseconds);
    let usage = Usage {
        user: user?,
        system: system?,
        max_rss_kib: rss.parse().ok()?,
        stopped: stopped?,
        waited: waited?,
    };
    Some((first, second, usage))
}

fn whole_microseconds(text: &str) -> Option<f64> {
    text.parse::<u64>().ok().map(|microseconds| microseconds as f64 / 1e6)
}

fn hundredths(text: &str) -> Option<f64> {
    text.parse::<u64>().ok().map(|ticks| ticks as f64 / 100.0)
}

impl Journal {
    /// Reads on. `bytes` are what the file holds from `offset` onwards.
    pub fn extend(&mut self, bytes: &[u8]) {
        let mut offset = self.offset;
        each_line(&mut offset, bytes, |kind, step, text| {
            if step == "-" {
                self.job_line(kind, text)
            } else {
                self.step_line(kind, step.parse().ok()?, text)
            }
        });
        self.offset = offset;
    }

    fn job_line(&mut self, kind: &str, text: &str) -> Option<()> {
        match kind {
            "hello" => self.job = Some(JobRecord { host: unescape(text), ..JobRecord::default() }),
            "model" => self.job.as_mut()?.cpu_model = unescape(text),
            "inherited" => {
                // Which devices a job was granted is no setting, and differs from job to job.
                let is_grant = text.split_once('=').is_some_and(|(name, _)| GPU_LISTS.contains(&name));
                self.job.as_mut()?.inherited.extend(variable(text).filter(|_| !is_grant))
            }
            "node" | "listing" => self.job.as_mut()?.describe_node(kind, text)?,
            "signalled" => self.signalled = true,
            "bye" => self.complete = true,
            _ => {}
        }
        Some(())
    }

    fn step_line(&mut self, kind: &str, step: u32, text: &str) -> Option<()> {
        self.progressed = true;
        match kind {
            "start" => {
                drop(self.records.insert(step, Record { started: seconds(text)?, ..Record::default() }))
            }
            "unbuilt" => drop(self.unbuilt.insert(step)),
            _ => self.records.get_mut(&step)?.add(kind, text)?,
        }
        Some(())
    }
}

impl JobRecord {
    /// Reads `HOST NAME=TEXT`, which is a fact or one line of a listing. An empty line starts the listing afresh.
    fn describe_node(&mut self, kind: &str, text: &str) -> Option<()> {
        let (host, text) = text.split_once(' ')?;
        let (name, text) = text.split_once('=')?;
        let blank = || NodeRecord { host: host.to_owned(), ..NodeRecord::default() };
        let node = self.nodes.entry(host.to_owned()).or_insert_with(blank);
        match (kind, text) {
            ("node", _) => drop(node.facts.insert(name.to_owned(), text.to_owned())),
            (_, "") => drop(node.listings.remove(name)),
            _ => node.listings.entry(name.to_owned()).or_default().extend([text, "\n"]),
        }
        Some(())
    }
}

impl Record {
    /// The wall clock can be set during a run. The uptime cannot, but has only hundredths of a second.
    fn checked_against_uptime(&mut self, seconds: f64) -> f64 {
        const TICK: f64 = 0.01;
        match self.uptime.take() {
            Some((least, most)) if !(least - TICK..=most + TICK).contains(&seconds) => {
                let message = "the clock was set during the run, so its time is the uptime's, good to 0.01 s";
                self.warnings.push(Warning::new("clock_set", message));
                least.midpoint(most)
            }
            _ => seconds,
        }
    }

    fn add(&mut self, kind: &str, text: &str) -> Option<()> {
        match kind {
            "phase" => (self.phase, self.line) = (unescape(text), None),
            "timing" => self.is_timing = true,
            "warmed" => self.is_timing = false,
            "line" => {
                let (number, text) = text.split_once(' ')?;
                self.line = Some((number.parse().ok()?, unescape(text))).filter(|line| line.0 > 0);
            }
            "asked_modules" => self.asked_modules = unescape(text),
            "unwritten" => self.fault = Some(format!("its output met a full or failing disk ({text})")),
            "standstill" if !self.has_timer => self.stopped += hundredths(text)?,
            "timer" => {
                let (wall, status, usage) = with_usage(text)?;
                self.timed = Some(Timed { seconds: whole_microseconds(wall)?, status: status.parse().ok()? });
                self.cpu = Some((usage.user, usage.system));
                self.max_rss_kib = Some(usage.max_rss_kib);
                self.stopped = usage.stopped;
                self.waited = usage.waited;
                self.has_timer = true;
                self.is_timing = false;
            }
            "ranks" => {
                let (count, total, usage) = with_usage(text)?;
                self.ranks =
                    Some(Ranks { count: count.parse().ok()?, total_rss_kib: total.parse().ok()?, usage });
                self.stopped = self.stopped.max(usage.stopped);
            }
            "longest" => self.longest_rank = Some(whole_microseconds(text.strip_suffix(" .")?)?),
            "uptime" => {
                let [least, most] = fields(text)?;
                self.uptime = Some((hundredths(least)?, hundredths(most)?));
            }
            "command" => self.command = unescape(text),
            "env" => self.env.extend(variable(text)),
            "modules" => self.modules = unescape(text).split(':').map(str::to_owned).collect(),
            "software" => self.software.extend(variable(text)),
            "warning" => {
                let (code, message) = variable(text)?;
                let warning = Warning { code, message };
                // A warm-up may have given the same.
                if !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
            }
            "had" => {
                let (workers, words) = text.split_once(' ')?;
                let workers: u32 = workers.parse().ok()?;
                self.workers = Some(self.workers.map_or(workers, |others| others.min(workers)));
                self.changed
                    .extend(words.split(' ').filter(|word| !word.starts_with('/')).filter_map(variable));
            }
            "matched" => {
                let (count, pattern) = text.split_once(' ')?;
                self.matched.insert(unescape(pattern), count.parse().ok()?);
            }
            "program" => self.program = text.to_owned(),
            "rss" => self.max_rss_kib = Some(text.parse().ok()?),
            "binary" => self.binary = Some(text.to_owned()),
            "inner" => self.inner_status = Some(text.parse().ok()?),
            "refused" => self.refusal = Some(unescape(text)),
            "fault" => self.fault = Some(unescape(text)),
            "cpu" => {
                let [user, system] = fields(text)?;
                self.cpu = Some((seconds(user)?, seconds(system)?));
            }
            "began" => self.began = Some(microseconds(text)?),
            "timed" => {
                let [began, ended, status] = fields(text)?;
                let began = self.began.take().or(microseconds(began))?;
                let seconds = microseconds(ended)?.checked_sub(began)? as f64 / 1e6;
                let status = status.parse().ok()?;
                self.timed = Some(Timed { seconds: self.checked_against_uptime(seconds), status });
            }
            "end" => {
                let [time, status, how, bytes, "."] = fields(text)? else { return None };
                let how = serde_json::from_value(how.into()).ok()?;
                self.end = Some(End {
                    time: seconds(time)?,
                    status: status.parse().ok()?,
                    how,
                    stdout_bytes: bytes.parse().ok()?,
                });
            }
            _ => {}
        }
        Some(())
    }
}

impl Control {
    pub fn extend(&mut self, bytes: &[u8]) {
        each_line(&mut self.offset, bytes, |kind, number, outcome| {
            match kind {
                // A second fence finds the first one's claim.
                "fenced" => drop(self.fenced.entry(number.parse().ok()?).or_insert(outcome != "unclaimed")),
                "dropped" => drop(self.dropped.insert(number.parse().ok()?)),
                _ => {}
            }
            Some(())
        });
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::records::How;
    use crate::testing::seeded;

    const WRITTEN: &str = "hello - n1\nstart 3 100,000000\nenv 3 A=a\\nb\\\\n\ncpu 3 0,010 0,002\n\
        timed 3 1790000000,900000 1790000001,100001 0\nend 3 101,000000 0 exited 12 .\n";

    fn read(bytes: &[u8]) -> Journal {
        let mut journal = Journal::default();
        journal.extend(bytes);
        journal
    }

    #[test]
    fn a_decimal_comma_and_escapes_are_read_exactly() {
        let record = &read(WRITTEN.as_bytes()).records[&3];
        assert_eq!(record.timed, Some(Timed { seconds: 0.200001, status: 0 }));
        assert_eq!(record.cpu, Some((0.01, 0.002)));
        assert_eq!(record.env["A"], "a\nb\\n");
    }

    #[test]
    fn a_journal_cut_anywhere_has_no_end_and_reads_on_once_it_grows() {
        for cut in 0..WRITTEN.len() {
            let mut journal = read(&WRITTEN.as_bytes()[..cut]);
            assert!(journal.records.values().all(|record| record.end.is_none()), "{cut}");
            journal.extend(&WRITTEN.as_bytes()[journal.offset as usize..]);
            assert_eq!(journal.records, read(WRITTEN.as_bytes()).records);
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn what_a_job_wrote_is_read_back_in_pieces_of_any_size(
            (began, took, status) in (0..1i64 << 51, 0..1i64 << 40, 0..256),
            (mark, text, size) in ("[.,]", r"[ n=\\\né]{0,12}", 1..40usize),
        ) {
            let [from, to] = [began, began + took].map(|time| format!("{}{mark}{:06}", time / 1_000_000, time % 1_000_000));
            let escaped = text.replace('\\', r"\\").replace('\n', r"\n");
            let written =
                format!("start 7 {from}\nenv 7 A={escaped}\ntimed 7 {from} {to} {status}\nend 7 {to} {status} timeout 5 .\n");
            let mut journal = Journal::default();
            for arrived in (0..written.len()).step_by(size) {
                journal.extend(&[&written.as_bytes()[journal.offset as usize..arrived], b"\0\0\n"].concat());
                prop_assert!(journal.records.values().all(|record| record.end.is_none()));
            }
            journal.extend(&written.as_bytes()[journal.offset as usize..]);
            let record = &journal.records[&7];
            prop_assert_eq!(&record.env["A"], &text);
            prop_assert_eq!(record.timed, Some(Timed { seconds: took as f64 / 1e6, status }));
            prop_assert_eq!(record.end.map(|end| (end.status, end.how)), Some((status, How::Timeout)));
        }
    }
}
