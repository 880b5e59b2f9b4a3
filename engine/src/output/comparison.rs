//! A comparison of two campaigns: the verdict first, then the rows, what had no match and what differed.

use std::io::{self, Write};

use super::Format;
use super::display::Display;
use super::findings::advice::{SET_BETTER, change};
use super::text::markdown_text;
use crate::analysis::compare::caveats::Caveat;
use crate::analysis::compare::doubts::Doubt;
use crate::analysis::compare::matching::{Failing, Gap, Metric, Place, Unmatched};
use crate::analysis::compare::undecided::{MAX_REPEATS, Needed};
use crate::analysis::compare::{Conclusion, PooledMetric, Side};
use crate::analysis::stats::ratio::Verdict;
use crate::analysis::{Comparison, ViewTable, words};
use crate::model::value::describe;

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
        Format::Table => ("", usize::MAX, words::printable),
        Format::Markdown => ("### ", MAX_IN_MARKDOWN, |text| markdown_text(&words::printable(text))),
        Format::Csv | Format::Json | Format::Latex | Format::Xlsx => {
            return super::write(&comparison.table, format, out);
        }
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
        lines.into_iter().map(move |line| words::printable(&format!("{title}: {line}")))
    };
    let explanation = explanation(comparison).into_iter().map(|sentence| words::printable(&sentence));
    lists(comparison).into_iter().flat_map(titled).chain([headline(comparison)]).chain(explanation).collect()
}

/// A point that fails comes first, and then nothing is said that could be read as a pass.
fn headline(comparison: &Comparison) -> String {
    let fails = format!("B fails at {} where A succeeded", words::count(comparison.failing.len(), "point"));
    match (comparison.failing.is_empty(), comparison.regressed()) {
        (true, _) => verdict(comparison),
        (false, true) => format!("{fails}. {}", verdict(comparison)),
        (false, false) => fails,
    }
}

fn verdict(comparison: &Comparison) -> String {
    let counts = comparison.counts;
    let threshold = words::exact_percent(comparison.threshold);
    let gaps = comparison.gaps().count();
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
        0 if gaps > 0 => {
            return format!("Inconclusive: B's results are incomplete in {}", words::count(gaps, "place"));
        }
        0 => format!("No regression beyond {threshold} in {among}"),
        n => format!("{} beyond {threshold} in {among}", words::count(n, "regression")),
    };
    for (n, what) in [(counts.improvements, "improved"), (counts.untested, "untested")] {
        text.extend((n > 0).then(|| format!(", {n} {what}")));
    }
    text
}

/// What stands under the headline: what withholds a verdict, the pooled effects, what would settle the rest, and the caveats.
fn explanation(comparison: &Comparison) -> Vec<String> {
    let is_open = comparison.conclusion() == Conclusion::Inconclusive;
    let mut sentences = Vec::from_iter(comparison.withheld.iter().map(doubt));
    let gaps = Vec::from_iter(comparison.gaps().map(unmatched));
    if is_open && !gaps.is_empty() {
        sentences.push(format!("A regression could hide at {}.", words::some_of(gaps.into_iter(), 3)));
    }
    sentences.extend(comparison.overall.iter().take(MAX_OVERALL).map(overall));
    // More repeats do nothing against an error that all of them share.
    sentences.extend(comparison.needed.filter(|_| is_open && comparison.withheld.is_empty()).map(advice));
    if is_open && comparison.cpu_time_decides {
        sentences.push("CPU time is steadier here, and `--metric user_time` would decide.".to_owned());
    }
    sentences.extend(comparison.caveats.iter().map(|(case, own)| match case {
        Some(case) => format!("{case}: {}", caveat(own)),
        None => caveat(own),
    }));
    sentences
}

fn side(side: Side) -> &'static str {
    match side {
        Side::A => "A",
        Side::B => "B",
    }
}

fn doubt(doubt: &Doubt) -> String {
    match doubt {
        Doubt::Waiting { a, b } => format!(
            "Other work on the machine could cause or hide a difference: at one point, waiting for a CPU took {} of \
             A's time and {} of B's. Run both again on a quiet machine, or side by side with `run --against`.",
            words::whole_percent(*a),
            words::whole_percent(*b)
        ),
        Doubt::OneJob => "One side ran in a single job, whose luck could cause or hide a difference. Set \
                          `allocations` and `repeat` in [run] to 3 or more, and run it again with --redo."
            .to_owned(),
        Doubt::NoDirection(metric) => {
            format!("{metric} has changed, but nothing says whether more is better or worse. {SET_BETTER}")
        }
        Doubt::Hardware(facts) => format!(
            "The machines of A and B differ in {}, which could cause or hide any difference. If that is what you \
             are testing, add `--ignore hardware`.",
            facts.join(", ")
        ),
        Doubt::Limited(which, warning) => format!(
            "In {}, {}. That could cause or hide any difference; run it again with --redo.",
            side(*which),
            warning.message.trim_end_matches('.')
        ),
    }
}

fn caveat(caveat: &Caveat) -> String {
    match caveat {
        Caveat::ChangedResult(result) => {
            format!("B does not give the same result: it changes {}.", change(result))
        }
        Caveat::Disturbed { a, b } => {
            format!("{} of {} runs in A and {} of {} in B were disturbed.", a.some, a.of, b.some, b.of)
        }
        Caveat::Excluded(which, note) => format!("In {}, {note}", side(*which)),
        Caveat::Imported(which, files) => format!("{} was imported from {files}.", side(*which)),
    }
}

fn place(place: &Place) -> String {
    match place {
        Place::Point(params) if params.is_empty() => "the only point".to_owned(),
        Place::Point(params) => describe(params),
        Place::Case(case) => format!("the case {case}"),
    }
}

fn failing(failing: &Failing) -> String {
    format!("{}: {}", place(&failing.place), words::states(&failing.states))
}

fn unmatched(unmatched: &Unmatched) -> String {
    let lone = |(which, metric): &(Side, Metric)| {
        let unit = metric.unit.as_ref().map(|unit| format!(" ({unit})")).unwrap_or_default();
        format!("{}{unit} only in {}", words::series(&metric.name, &metric.labels), side(*which))
    };
    let why = match &unmatched.gap {
        Gap::OnlyIn(which) => format!("only in {}", side(*which)),
        Gap::Ambiguous => "several points of one campaign match it".to_owned(),
        Gap::NoResult(which) => format!("no successful run in {}", side(*which)),
        Gap::Excluded(which) => format!("every successful run is excluded in {}", side(*which)),
        Gap::Unfinished(states) => format!("unfinished in B ({})", words::states(states)),
        Gap::Fails(states) => format!("more failures in B ({})", words::states(states)),
        Gap::Metrics(metrics) => words::some_of(metrics.iter().map(lone), 3),
    };
    format!("{}: {why}", place(&unmatched.place))
}

fn overall(pooled: &PooledMetric) -> String {
    let PooledMetric { wording, pool, .. } = pooled;
    let mut metric = words::series(&pooled.metric, &pooled.labels);
    metric.extend(pooled.case.as_ref().map(|case| format!(" of case {case}")));
    let change = wording.change(pool.ratio.value);
    let interval = wording.interval(pool.ratio.value, pool.ratio.interval());
    let conclusion = match pool.verdict {
        Verdict::Better | Verdict::Worse if pooled.is_in_doubt && !pooled.is_regression => {
            format!("B's runs were {change} than A's{interval}")
        }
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
    let [a, b] = [0, 1].map(|side| match &comparison.revisions[side] {
        Some(revision) => format!("{} at commit {}", comparison.names[side], revision.shown()),
        None => comparison.names[side].to_string(),
    });
    format!("A is {a} and B is {b}; each ratio is B over A.")
}

fn lists(comparison: &Comparison) -> [(&'static str, Vec<String>); 3] {
    let differences = comparison.differences.iter().map(|it| format!("{}: {} → {}", it.what, it.a, it.b));
    [
        ("Failing in B", comparison.failing.iter().map(failing).collect()),
        ("Unmatched", comparison.unmatched.iter().map(unmatched).collect()),
        ("What differed", differences.collect()),
    ]
}
