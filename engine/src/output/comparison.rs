//! A comparison of two campaigns: the verdict first, then the rows, what had no match and what differed.

use std::io::{self, Write};

use super::Format;
use super::display::Display;
use super::text::markdown_text;
use crate::analysis::compare::PooledMetric;
use crate::analysis::compare::undecided::{MAX_REPEATS, Needed};
use crate::analysis::stats::ratio::Verdict;
use crate::analysis::{Comparison, ViewTable, words};

/// A list in Markdown has at most so many lines, since a pull request's comment is limited in size.
const MAX_IN_MARKDOWN: usize = 50;
/// At most so many pooled metrics get a sentence, since a benchmark suite has dozens.
const MAX_OVERALL: usize = 4;

/// CSV, JSON and xlsx hold only the rows; [`comparison_notes`] has the rest, for stderr.
pub fn write_comparison(
    comparison: &Comparison,
    format: Format,
    width: Option<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (heading, most, text): (_, _, fn(&str) -> String) = match format {
        Format::Table => ("", usize::MAX, words::harmless),
        Format::Markdown => ("### ", MAX_IN_MARKDOWN, |text| markdown_text(&words::harmless(text))),
        Format::Csv | Format::Json | Format::Xlsx => return super::write(&comparison.table, format, out),
    };
    writeln!(out, "{heading}{}", headline(comparison))?;
    for sentence in explanation(comparison).iter().chain([&legend(comparison)]) {
        writeln!(out, "\n{}", text(sentence))?;
    }
    if !comparison.table.rows.is_empty() {
        writeln!(out)?;
        let table = without_ignored(comparison);
        match format {
            Format::Table => super::write_fitted(Display::of(&table), width, out)?,
            _ => super::write(&table, format, out)?,
        }
    }
    for (title, lines) in lists(comparison).iter().filter(|(_, lines)| !lines.is_empty()) {
        writeln!(out, "\n{heading}{title}\n")?;
        lines.iter().take(most).try_for_each(|line| writeln!(out, "- {}", text(line)))?;
        if lines.len() > most {
            writeln!(out, "- and {} more", lines.len() - most)?;
        }
    }
    Ok(())
}

/// A row holds B's value of an ignored parameter, which people would take for both sides'. "What differed" gives both.
fn without_ignored(comparison: &Comparison) -> ViewTable {
    let mut table = comparison.table.clone();
    for name in &comparison.ignored {
        for row in &mut table.rows {
            row.params.shift_remove(name.as_str());
        }
    }
    table
}

/// What [`write_comparison`] has no place for in this format.
pub fn comparison_notes(comparison: &Comparison, format: Format) -> Vec<String> {
    if matches!(format, Format::Table | Format::Markdown) {
        return Vec::new();
    }
    let titled = |(title, lines): (&'static str, Vec<String>)| {
        lines.into_iter().map(move |line| words::harmless(&format!("{title}: {line}")))
    };
    let explanation = explanation(comparison).into_iter().map(|sentence| words::harmless(&sentence));
    lists(comparison).into_iter().flat_map(titled).chain([headline(comparison)]).chain(explanation).collect()
}

/// A point that fails comes first, lest "No regression" be all that is read.
fn headline(comparison: &Comparison) -> String {
    match comparison.failing.len() {
        0 => verdict(comparison),
        n => format!("B fails at {} where A succeeded. {}", words::count(n, "point"), verdict(comparison)),
    }
}

fn verdict(comparison: &Comparison) -> String {
    let (counts, threshold) = (comparison.counts, words::exact_percent(comparison.threshold));
    let among = words::count(counts.compared, "comparison");
    let mut text = match counts.regressions {
        _ if counts.compared == 0 => {
            return "Nothing to compare: no point has the main metric in both".to_owned();
        }
        _ if counts.untested == counts.compared && !comparison.regressed() => {
            return format!("Untested: {among} without repeats that vary");
        }
        0 if comparison.regressed() => {
            format!("A regression beyond {threshold}, over {among} taken together")
        }
        0 if counts.undecided > 0 => {
            let which = if counts.undecided < counts.compared {
                format!("{} of ", counts.undecided)
            } else {
                String::new()
            };
            format!(
                "Inconclusive: the data cannot rule out a regression beyond {threshold} in {which}{among}"
            )
        }
        0 => format!("No regression beyond {threshold} in {among}"),
        n => format!("{} beyond {threshold} in {among}", words::count(n, "regression")),
    };
    for (n, what) in [(counts.improvements, "improved"), (counts.untested, "untested")] {
        text.extend((n > 0).then(|| format!(", {n} {what}")));
    }
    text
}

/// What stands under the headline: the pooled effects, what would settle the rest, and the caveats.
fn explanation(comparison: &Comparison) -> Vec<String> {
    let overall = comparison.overall.iter().take(MAX_OVERALL).map(overall);
    let needed = if comparison.regressed() { None } else { comparison.needed.map(advice) };
    overall.chain(needed).chain(comparison.caveats.iter().cloned()).collect()
}

fn overall(PooledMetric { metric, wording, pool, .. }: &PooledMetric) -> String {
    let (change, interval) =
        (wording.change(pool.ratio.value), wording.interval(pool.ratio.value, pool.ratio.interval()));
    let conclusion = match pool.verdict {
        Verdict::Better | Verdict::Worse => format!("B is {change} than A{interval}"),
        Verdict::Untested if pool.ratio.value == 1.0 => "B seems the same as A (untested)".to_owned(),
        Verdict::Untested => format!("B seems {change} than A (untested)"),
        Verdict::Indistinguishable if pool.ratio.may_be_one() => format!("B cannot be told from A{interval}"),
        Verdict::Indistinguishable => format!("B may be {change} than A"),
    };
    let uneven =
        if pool.is_consistent == Some(false) { " The effect is not consistent between them." } else { "" };
    format!(
        "{conclusion} in {metric}, pooled over {}.{uneven}",
        words::count(pool.members.len(), "comparison")
    )
}

fn advice(needed: Needed) -> String {
    const SETTLES: &str = "would rule one out, if there is none.";
    match needed {
        Needed::Unknown => {
            "To show a regression or rule one out takes positive values that vary, from at least \
             2 repeats a side; 5 repeats are a good start."
                .to_owned()
        }
        Needed::Repeats(count) => format!("About {count} repeats a side {SETTLES}"),
        Needed::Jobs(count) => {
            format!("About {count} repeats a side, with `allocations = {count}`, {SETTLES}")
        }
        Needed::Borderline => {
            "B is worse by about the threshold itself, so it can take hundreds of repeats to tell on \
             which side it lies."
                .to_owned()
        }
        Needed::TooMany => {
            format!("Not even {MAX_REPEATS} repeats a side would rule one out; raise --threshold.")
        }
    }
}

fn legend(comparison: &Comparison) -> String {
    let [a, b] = &comparison.names;
    format!("A is {a} and B is {b}; each ratio is B over A.")
}

fn lists(comparison: &Comparison) -> [(&'static str, Vec<String>); 3] {
    let differences = comparison.differences.iter().map(|it| format!("{}: {} → {}", it.what, it.a, it.b));
    [
        ("Failing in B", comparison.failing.clone()),
        ("Unmatched", comparison.unmatched.clone()),
        ("What differed", differences.collect()),
    ]
}
