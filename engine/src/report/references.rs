//! The table of pass and fail, and for each reference one chart of all its points beside it.

use super::Report;
use super::chart::lines::{self, ChartLine, Guide, Mark};
use super::chart::rows::{self, Chart, ChartRow, Symbol};
use super::chart::{self, Datum, Scale, Spacing};
use super::doubts::Doubts;
use super::facets::{self, RowNames};
use super::section::{Html, Limit, Section};
use crate::analysis::views::acceptance::{self, Check, Grade};
use crate::analysis::views::references::Judged;
use crate::analysis::words;
use crate::model::dataset::Dataset;
use crate::model::value::{Params, Value, describe};

const LIMIT: Limit =
    Limit { max_items: 12, max_bytes: 2_000_000, noun: "chart", command: "results --view references" };
/// More points than this lose their rows, and stand side by side in order.
const MAX_NAMED: usize = 3 * rows::MAX_ROWS;
const GRADES: [(Grade, usize, &str); 3] =
    [(Grade::Pass, 2, "pass"), (Grade::Unsure, 3, "unsure"), (Grade::Fail, 1, "fail")];

pub fn section<'r>(report: &'r Report, cases: &[Dataset]) -> Result<Section<'r>, String> {
    let introduction =
        "Failures come first. In the charts, the dashed line is the reference, and bars are 95% intervals.";
    let mut section = Section::new(report, "references", "References", introduction);
    section.table_of(acceptance::table(cases, usize::MAX), "Pass and fail")?;
    if let Some(only) = report.dataset.only.as_ref().filter(|_| !section.is_empty()) {
        section.note(&format!("Only the runs for which {only}."));
    }
    let checks = Vec::from_iter(cases.iter().map(|dataset| (dataset, acceptance::checks(dataset))));
    let of_references = checks.iter().flat_map(|(dataset, checks)| {
        let groups = checks.chunk_by(|a, b| a.reference.metric == b.reference.metric);
        groups.map(move |group| (*dataset, Vec::from_iter(group.iter().filter_map(Drawn::of))))
    });
    let groups = Vec::from_iter(of_references.filter(|(_, drawn)| !drawn.is_empty()));
    section.list(
        "figures",
        LIMIT,
        groups.into_iter().map(|(dataset, drawn)| figure(report, dataset, drawn)),
    )?;
    Ok(section)
}

struct Drawn<'a> {
    judged: &'a Judged<'a>,
    expected: f64,
    grade: Grade,
}

impl<'a> Drawn<'a> {
    fn of(check: &'a Check<'a>) -> Option<Self> {
        let (judged, _) = check.judged.as_ref()?;
        Some(Self { judged, expected: *judged.expected.as_ref().ok()?, grade: check.grade() })
    }

    /// A reference that differs from point to point is drawn at 1.
    fn datum(&self, is_relative: bool) -> Datum {
        let scale = if is_relative { self.expected } else { 1.0 };
        Datum {
            value: self.judged.mean.value / scale,
            interval: self.judged.mean.interval().map(|(low, high)| (low / scale, high / scale)),
            unit: self.judged.unit.filter(|_| !is_relative).map(str::to_owned),
            ..Datum::default()
        }
    }
}

fn figure(report: &Report, dataset: &Dataset, mut drawn: Vec<Drawn>) -> Html {
    let is_relative = drawn.iter().any(|it| it.expected != drawn[0].expected);
    drawn.retain(|it| !is_relative || it.expected > 0.0);
    drawn.sort_by(|a, b| a.datum(is_relative).value.total_cmp(&b.datum(is_relative).value));
    let Some(first) = drawn.first() else { return Ok(String::new()) };
    let metric = &first.judged.reference.metric;
    let (level, axis) = match is_relative {
        true => (1.0, format!("{metric} ÷ its reference")),
        false => (first.expected, chart::titled(metric, first.judged.unit)),
    };
    let point = |it: &Drawn| &dataset.points[it.judged.index];
    let params = |it: &Drawn| facets::labelled(it.judged.labels, dataset.coordinates(point(it)), dataset);
    let RowNames { mut shared, headings, rows: names } =
        facets::named(&Vec::from_iter(drawn.iter().map(params)));
    shared.extend(dataset.case.clone().map(|case| ("case".into(), Value::Text(case))));
    let tag = |params: &Params| report.filter.tag(params);
    let given = GRADES.into_iter().filter(|(grade, ..)| drawn.iter().any(|it| it.grade == *grade));
    let canvas = if drawn.len() <= MAX_NAMED {
        let rows = Vec::from_iter(drawn.iter().zip(names).filter_map(|(it, names)| {
            let (_, style, grade) = GRADES.into_iter().find(|(grade, ..)| *grade == it.grade)?;
            let about = format!("{}: {grade}", words::point(dataset, point(it)));
            Some(ChartRow::mean(names, tag(&point(it).params), it.datum(is_relative), style, about))
        }));
        let chart = Chart {
            title: &axis,
            headings: &headings,
            scale: &Scale::new(Spacing::Close, rows.iter().flat_map(ChartRow::extent).chain([level])),
            legend: &Vec::from_iter(given.map(|(_, style, name)| (Symbol::Marker(style), name.to_owned()))),
            reference: Some(level),
        };
        rows::draw(&chart, &rows)
    } else {
        let lines = Vec::from_iter(given.map(|(grade, style, name)| {
            let own = drawn.iter().zip(1u32..).filter(|(it, _)| it.grade == grade);
            let marks = own.map(|(it, place)| Mark {
                x: place.into(),
                datum: it.datum(is_relative),
                about: describe(&params(it)),
                tag: tag(&point(it).params),
            });
            ChartLine { name: name.to_owned(), style, tag: String::new(), marks: marks.collect() }
        }));
        let guide = Guide::level("reference", level, &lines);
        lines::draw((Spacing::Close, "all points in order"), (Spacing::Close, &axis), &lines, &[guide])
    };
    // The section covers all cases, and the report's own doubts are those of the first.
    let doubts = Doubts::of(dataset).phrases(&(&shared).into());
    report.doubted_figure(&format!("{metric} beside its reference"), &shared, &doubts, &canvas)
}
