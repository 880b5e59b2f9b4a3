//! `exclude` in `[analyze]`: marks the successful runs that are to stay out of the statistics.

use super::{sweeps, words};
use crate::error::Result;
use crate::model::dataset::{Dataset, Point, Run};
use crate::model::measure::{Labels, Warning};
use crate::model::state::State;
use crate::model::value::{Params, Value};
use crate::spec::expr::Expr;

pub fn mark(dataset: &mut Dataset) {
    let Some(text) = &dataset.question.exclude else { return };
    let expr = Expr::of_flag("exclude", text).map_err(|error| error.message);
    for point in &mut dataset.points {
        let mut runs = std::mem::take(&mut point.runs);
        for run in runs.iter_mut().filter(|run| run.outcome.state == State::Succeeded) {
            let answer = match &expr {
                Ok(expr) => {
                    holds(expr, point, run, &dataset.question.site_values).map_err(|error| error.message)
                }
                Err(why) => Err(why.clone()),
            };
            match answer {
                Ok(is_excluded) => run.is_excluded = is_excluded,
                Err(why) => run.warnings.push(Warning::new(
                    "exclude_failed",
                    format!("`exclude` cannot be evaluated for this run, which is kept: {why}"),
                )),
            }
        }
        point.runs = runs;
    }
}

/// With labelled metrics, such as a curve, it is enough that it holds for one set of labels.
fn holds(expr: &Expr, point: &Point, run: &Run, site_values: &Params) -> Result<bool> {
    let named = Vec::from_iter(run.values.iter().filter(|value| expr.names().contains(&value.metric)));
    let none = Labels::default();
    let mut places = Vec::from_iter(named.iter().map(|value| &value.labels).filter(|it| !it.is_empty()));
    if places.is_empty() {
        places.push(&none);
    }
    for labels in places {
        let look_up = |name: &str| {
            let mut values = named.iter().filter(|value| value.metric == name);
            let metric = values.find(|value| value.labels.is_empty() || value.labels == *labels);
            let metric = metric.map(|value| Value::Float(value.value));
            Ok(sweeps::parameter(point, name)
                .or(metric)
                .or_else(|| of_run(point, run, name))
                .or_else(|| site_values.get(name).cloned()))
        };
        if expr.holds(&look_up)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn of_run(point: &Point, run: &Run, name: &str) -> Option<Value> {
    match name {
        "repeat" => Some(Value::Int(run.repeat.into())),
        "host" => run.hosts().first().map(Value::text),
        "hosts" => Some(Value::List(run.hosts().iter().map(Value::text).collect())),
        "profiler" => Some(Value::text(&*point.profiler)),
        _ => None,
    }
}

/// Counts the runs that were left out, for every output to say.
pub fn note(dataset: &Dataset) -> Option<String> {
    let text = dataset.question.exclude.as_deref()?;
    let excluded: usize = dataset.points.iter().map(Point::excluded).sum();
    let all = words::count(dataset.points.iter().map(|point| point.runs.len()).sum(), "run");
    let verb = if excluded == 1 { "is" } else { "are" };
    Some(words::printable(&format!("{excluded} of {all} {verb} excluded by `{}`.", text.trim())))
}
