//! The metrics with `expr`, and the checks, on the values that were read from one run.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::model::measure::{Labels, Measurement, Reading};
use crate::model::value::Value;
use crate::spec::Scope;
use crate::spec::analyze::{Analyze, Computed};
use crate::spec::expr::Expr;

pub struct Expressions<'a> {
    pub computed: Vec<&'a Computed>,
    pub checks: Vec<&'a Expr>,
}

impl<'a> Expressions<'a> {
    pub fn of(analyze: &'a Analyze) -> Self {
        Self { computed: analyze.computed.iter().collect(), checks: analyze.checks.iter().collect() }
    }

    /// Adds the computed metrics, and a problem for each expression that fails or check that does not hold.
    pub fn apply(&self, setting: &dyn Scope, reading: &mut Reading) {
        // What follows from a metric that could not be read is no further problem.
        let was_whole = reading.problems.is_empty();
        for metric in &self.computed {
            let mut problem = None;
            for operands in evaluations(&metric.expr, &reading.values) {
                match operands.evaluate(&metric.expr, setting) {
                    Ok(value) if let Some(number) = value.as_number() => reading.values.push(Measurement {
                        better: metric.better,
                        labels: operands.labels,
                        ..Measurement::new(&metric.name, number, metric.unit.as_deref())
                    }),
                    _ if metric.optional || !was_whole || problem.is_some() => {}
                    outcome => {
                        let why = outcome
                            .map_or_else(|why| why, |value| format!("{} is not a number", value.literal()));
                        let inputs = operands.describe(&metric.expr, setting);
                        problem = Some(format!("cannot compute `{}`: {why} [{inputs}]", metric.name));
                    }
                }
            }
            reading.problems.extend(problem);
        }
        if !was_whole {
            return;
        }
        for check in &self.checks {
            for operands in evaluations(check, &reading.values) {
                let inputs = || operands.describe(check, setting);
                match operands.evaluate(check, setting) {
                    Ok(Value::Bool(true)) => continue,
                    Ok(_) => {
                        let problem = format!("the check `{}` does not hold [{}]", check.text, inputs());
                        reading.failed_checks.push(problem.clone());
                        reading.problems.push(problem);
                    }
                    Err(why) => {
                        reading.problems.push(format!("cannot check `{}`: {why} [{}]", check.text, inputs()))
                    }
                }
                break;
            }
        }
    }
}

/// What one evaluation of an expression works on: a set of labels, and the value that each metric has for it.
struct Operands<'a> {
    labels: Labels,
    metrics: HashMap<&'a str, f64>,
}

impl Operands<'_> {
    fn get(&self, name: &str, setting: &dyn Scope) -> crate::error::Result<Option<Value>> {
        self.metrics.get(name).map_or_else(|| setting.get(name), |value| Ok(Some(Value::Float(*value))))
    }

    fn evaluate(&self, expr: &Expr, setting: &dyn Scope) -> Result<Value, String> {
        expr.value(&|name: &str| self.get(name, setting)).map_err(|error| error.message)
    }

    fn describe(&self, expr: &Expr, setting: &dyn Scope) -> String {
        let inputs = expr
            .names()
            .iter()
            .map(|name| (name, self.get(name, setting).ok().flatten().unwrap_or(Value::Unset)));
        let labels = self.labels.iter().map(|(name, label)| (name, label.clone()));
        let pairs = inputs.chain(labels).map(|(name, value)| format!("{name} = {}", value.literal()));
        pairs.collect::<Vec<_>>().join(", ")
    }
}

/// A metric that has only labelled values.
struct Labelled<'a> {
    label_names: BTreeSet<&'a String>,
    by_labels: HashMap<String, f64>,
}

impl Labelled<'_> {
    /// Leaves out the labels that this metric never has, so that a value for each size serves every rank.
    fn key(&self, labels: &Labels) -> String {
        let own: Vec<_> = labels.iter().filter(|(name, _)| self.label_names.contains(name)).collect();
        serde_json::json!(own).to_string()
    }
}

/// Every labelled value that the expression names takes part in an evaluation. Without any there is just one.
fn evaluations<'a>(expr: &'a Expr, values: &[Measurement]) -> Vec<Operands<'a>> {
    let (mut plain, mut labelled, mut points) = (HashMap::new(), HashMap::new(), Vec::new());
    for name in expr.names() {
        let own = || values.iter().filter(move |value| value.metric == *name);
        if let Some(value) = own().find(|value| value.labels.is_empty()) {
            plain.insert(name.as_str(), value.value);
        } else {
            let label_names = own().flat_map(|value| value.labels.keys()).collect();
            let mut metric = Labelled { label_names, by_labels: HashMap::new() };
            metric.by_labels = own().map(|value| (metric.key(&value.labels), value.value)).collect();
            labelled.insert(name.as_str(), metric);
            points.extend(own().map(|value| (name.as_str(), &value.labels)));
        }
    }
    if points.is_empty() {
        return vec![Operands { labels: Labels::default(), metrics: plain }];
    }
    // A value with fewer labels needs no evaluation of its own once it has served in one with more.
    points.sort_by_key(|(_, labels)| std::cmp::Reverse(labels.len()));
    let (mut evaluations, mut served) = (Vec::new(), HashSet::new());
    for (name, labels) in points {
        if served.contains(&(name, labelled[name].key(labels))) {
            continue;
        }
        let mut metrics = plain.clone();
        for (name, metric) in &labelled {
            let key = metric.key(labels);
            metrics.extend(metric.by_labels.get(&key).map(|value| (*name, *value)));
            served.insert((*name, key));
        }
        evaluations.push(Operands { labels: labels.clone(), metrics });
    }
    evaluations
}
