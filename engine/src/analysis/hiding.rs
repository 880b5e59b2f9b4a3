//! Takes the secrets out of a dataset, so that no view, export, figure, comparison or report can show one.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::model::dataset::{Dataset, Outcome, Run};
use crate::model::provenance::Conditions;
use crate::model::sharing::Shared;
use crate::model::value::{Params, Value};
use crate::secrets;

pub fn hide_secrets(dataset: &mut Dataset) {
    remember_secrets(dataset);
    let texts = dataset.more_spec.iter_mut().map(|(_, text)| text);
    texts.chain([&mut dataset.spec_text]).chain(&mut dataset.only).for_each(hide);
    dataset.axes.iter_mut().flat_map(|axis| &mut axis.values).for_each(hide_value);
    // The baseline and a search's settings must go on matching the points.
    let mut question = serde_json::json!(dataset.question);
    if hide_in_json(&mut question)
        && let Ok(question) = serde_json::from_value(question)
    {
        dataset.question = question;
    }
    let mut last = LastConditions::default();
    for step in dataset.builds.iter_mut().chain(dataset.prepared.iter_mut().map(|(_, step)| step)) {
        hide_params(&mut step.params);
        hide_outcome(&mut step.outcome, &mut last);
    }
    for point in &mut dataset.points {
        if point.params.values().any(|value| hidden_value(value).is_some()) {
            hide_params(&mut point.params);
        }
        point.runs.iter_mut().for_each(|run| hide_run(run, &mut last));
    }
}

/// A replaced run may have had a secret that the spec no longer has, so the runs' own records count too.
fn remember_secrets(dataset: &Dataset) {
    dataset
        .more_spec
        .iter()
        .map(|(_, text)| text)
        .chain([&dataset.spec_text])
        .for_each(|text| secrets::remember(text));
    let runs = dataset.points.iter().flat_map(|point| &point.runs);
    let mut last = None;
    for origin in runs.filter_map(|run| run.outcome.provenance.as_ref()) {
        secrets::remember(&origin.command);
        if last.replace(&origin.env) != Some(&origin.env) {
            origin.env.iter().for_each(|(name, value)| secrets::remember_variable(name, value));
        }
    }
}

fn hide(text: &mut String) {
    if let Cow::Owned(hidden) = secrets::hide(text) {
        *text = hidden;
    }
}

/// Values tell points and series apart, so their secrets are numbered. Returns `None` for a value without one.
fn hidden_value(value: &Value) -> Option<Value> {
    match value {
        Value::Text(text) if let Cow::Owned(hidden) = secrets::hide_tagged(text) => Some(Value::text(hidden)),
        Value::List(items) if items.iter().any(|item| hidden_value(item).is_some()) => {
            Some(Value::List(items.iter().map(|item| hidden_value(item).unwrap_or(item.clone())).collect()))
        }
        _ => None,
    }
}

fn hide_value(value: &mut Value) {
    if let Some(hidden) = hidden_value(value) {
        *value = hidden;
    }
}

fn hide_params(params: &mut Params) {
    params.values_mut().for_each(hide_value);
}

/// Returns whether it held a secret.
fn hide_in_json(json: &mut serde_json::Value) -> bool {
    let any = |found: bool, inner: &mut serde_json::Value| hide_in_json(inner) || found;
    match json {
        serde_json::Value::String(text) => match secrets::hide_tagged(text) {
            Cow::Owned(hidden) => {
                *text = hidden;
                true
            }
            Cow::Borrowed(_) => false,
        },
        serde_json::Value::Array(items) => items.iter_mut().fold(false, any),
        serde_json::Value::Object(fields) => fields.values_mut().fold(false, any),
        _ => false,
    }
}

fn has_secret(variables: &BTreeMap<String, String>) -> bool {
    variables.iter().any(|(name, value)| secrets::hide_variable(name, value) != *value)
}

fn hide_variables(variables: &mut BTreeMap<String, String>) {
    variables.iter_mut().for_each(|(name, value)| *value = secrets::hide_variable(name, value).into_owned());
}

/// The conditions of the last step as they were, and as they are shown. Runs that shared them go on doing so.
#[derive(Default)]
struct LastConditions {
    recorded: Shared<Conditions>,
    shown: Shared<Conditions>,
}

fn hide_outcome(outcome: &mut Outcome, last: &mut LastConditions) {
    outcome.reason.iter_mut().chain(&mut outcome.log_tail).for_each(hide);
    let Some(origin) = &mut outcome.provenance else { return };
    hide(&mut origin.command);
    if !origin.conditions.is_same(&last.recorded) {
        last.recorded = origin.conditions.clone();
        if has_secret(&origin.env) || has_secret(&origin.inherited) {
            hide_variables(&mut origin.env);
            hide_variables(&mut origin.inherited);
        }
        last.shown = origin.conditions.clone();
    }
    origin.conditions = last.shown.clone();
}

fn hide_run(run: &mut Run, last: &mut LastConditions) {
    hide_outcome(&mut run.outcome, last);
    run.warnings.iter_mut().for_each(|warning| hide(&mut warning.message));
    if has_secret(&run.facts) {
        hide_variables(&mut run.facts);
    }
    for value in &mut run.values {
        if value.labels.values().any(|label| hidden_value(label).is_some()) {
            value.labels.values_mut().for_each(hide_value);
        }
    }
}
