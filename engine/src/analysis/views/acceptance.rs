//! The one table of pass and fail in which a study with references ends. Unlike the view `references`, it spans all
//! cases, and also has the points that gave nothing to judge.

use std::collections::HashSet;

use serde::Serialize;

use super::references::{self, Judged, Judgement};
use super::scaling;
use crate::analysis::columns::{Record, columns};
use crate::analysis::table::{Row, ViewTable};
use crate::model::dataset::{Dataset, Point, Reference};
use crate::model::measure::Labels;
use crate::model::state::State;
use crate::model::value::Value;
use crate::spec::expr::Expr;

/// Passes beyond so many rows are only counted.
pub const ROWS_IN_A_TERMINAL: usize = 48;

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Fail,
    Unsure,
    Pass,
}

/// One reference at one point.
pub struct Check<'a> {
    /// The point's index in `Dataset::points`.
    pub index: usize,
    pub reference: &'a Reference,
    pub judged: Option<(Judged<'a>, Judgement)>,
    /// The state of one of the point's runs that ended without a sample.
    pub failure: Option<State>,
}

impl<'a> Check<'a> {
    fn figures(&self) -> Option<&Judged<'a>> {
        self.judged.as_ref().map(|(judged, _)| judged)
    }

    pub fn is_missed(&self) -> bool {
        matches!(self.judged, Some((_, Judgement::Missed)))
    }

    pub fn grade(&self) -> Grade {
        match self.judged {
            _ if self.failure.is_some() => Grade::Fail,
            Some((_, Judgement::Missed)) => Grade::Fail,
            Some((_, Judgement::Met)) => Grade::Pass,
            Some((_, Judgement::Inconclusive)) | None => Grade::Unsure,
        }
    }
}

pub fn checks(dataset: &Dataset) -> Vec<Check<'_>> {
    let failure =
        |point: &Point| point.runs.iter().map(|run| run.outcome.state).find(|state| state.is_failure());
    let mut all = Vec::from_iter(references::judge(dataset).into_iter().map(|(judged, judgement)| Check {
        index: judged.index,
        reference: judged.reference,
        failure: failure(&dataset.points[judged.index]),
        judged: Some((judged, judgement)),
    }));
    for reference in &dataset.question.references {
        let has_metric = |point: &Point| {
            point.samples().flat_map(|run| &run.values).any(|value| value.metric == reference.metric)
        };
        // A metric that only some points give, as under one profiler, is not owed by the others.
        let is_given = dataset.current().any(|(_, point)| has_metric(point));
        let expr = Expr::of_flag("reference", &reference.value).ok();
        for (index, point) in dataset.current().filter(|(_, point)| !point.has_result() || !is_given) {
            let value =
                expr.as_ref().map(|expr| references::value_at(expr, dataset, point, &Labels::default()));
            if !matches!(value, Some(Ok(Value::Unset))) {
                all.push(Check { index, reference, judged: None, failure: failure(point) });
            }
        }
    }
    all
}

/// Whether the checks show the main metric at every point, and there is no curve whose speedups they would lack.
pub fn says_all(dataset: &Dataset, checks: &[Check]) -> bool {
    let of_main = checks.iter().filter(|check| check.reference.metric == dataset.question.metric);
    let shown: HashSet<usize> = of_main.map(|check| check.index).collect();
    dataset.question.kind.is_matrix()
        && dataset.current().all(|(index, _)| shown.contains(&index))
        && scaling::curves(dataset).is_empty()
}

columns!(Check<'_>, |check| {
    "metric", METRIC => check.reference.metric;
    "unit", KEY => check.figures().and_then(|it| it.unit);
    "result", PLAIN => check.grade();
    "mean", PLAIN.centre("median") => check.figures().map(|it| it.mean.value);
    "ci_low" to "ci_high", PLAIN => check.figures().and_then(|it| it.mean.interval());
    "reference", PLAIN => check.figures().and_then(|it| it.expected.as_ref().ok());
    "allowed_low" to "allowed_high", DETAIL => check.figures().and_then(Judged::band);
    "ratio", PLAIN => check.figures().and_then(|it| Some(it.mean.value / it.expected.as_ref().ok()?));
    "verdict", PLAIN => check.judged.as_ref().map(|(_, judgement)| judgement);
    "failure", PLAIN => check.failure;
    "statistic", STATISTIC => check.figures().map(|it| it.mean.statistic);
});

/// Failures come first. The passes after the first `most` rows are minor.
pub fn table(cases: &[Dataset], most: usize) -> ViewTable {
    let of_case =
        |dataset| checks(dataset).into_iter().map(move |check| (check.grade(), row(dataset, &check)));
    let mut graded = Vec::from_iter(cases.iter().flat_map(of_case));
    graded.sort_by_key(|(grade, _)| *grade);
    let rows = graded.into_iter().enumerate();
    let rows = rows.map(|(place, (grade, row))| row.minor_if(grade == Grade::Pass && place >= most));
    ViewTable::new("references", Check::COLUMNS, rows.collect())
}

fn row(dataset: &Dataset, check: &Check) -> Row {
    let point = &dataset.points[check.index];
    let mut params = dataset.coordinates(point);
    if let Some(case) = &dataset.case {
        params.shift_insert(0, "case".into(), Value::Text(case.clone()));
    }
    let labels = check.figures().map(|judged| judged.labels.clone()).unwrap_or_default();
    Row::of(params).warned(&point.warnings()).with(check).labelled(&labels)
}
