//! Every sample in the JSON Lines format of Extra-P, which fits performance models over numeric parameters.

use std::io::{BufWriter, Write};

use indexmap::IndexMap;
use serde_json::json;

use crate::analysis::series::{self, differs_by_run};
use crate::analysis::{campaign_names, words};
use crate::model::dataset::{Dataset, Point};
use crate::model::value::Value;

/// Numeric axes become Extra-P's parameters. The other axes and the labels become the call path, so
/// that each variant and function gets a model of its own.
pub fn write(datasets: &[Dataset], out: &mut dyn Write) -> Result<(), String> {
    let parameters = parameters(datasets)?;
    let mut out = BufWriter::new(out);
    let cannot_write = |error| format!("cannot write the Extra-P export: {error}");
    let are_cases_of_one = datasets.iter().all(|dataset| {
        let mut same = datasets.iter().filter(|other| other.case == dataset.case);
        same.nth(1).is_none() && (&dataset.name, &dataset.site) == (&datasets[0].name, &datasets[0].site)
    });
    for (dataset, campaign) in datasets.iter().zip(campaign_names(datasets)) {
        for (_, point) in dataset.current() {
            let params: IndexMap<_, _> = parameters.iter().map(|name| (name, number(point, name))).collect();
            let mut path = vec![if are_cases_of_one { dataset.name.clone() } else { campaign.to_string() }];
            path.extend(dataset.case.iter().map(|case| format!("case={case}")));
            let variants = dataset.coordinates(point);
            let variants = variants.iter().filter(|(name, _)| !parameters.contains(&&***name));
            path.extend(variants.map(|(name, value)| words::setting(name, value)));
            for series in series::of_point(point, |value| !differs_by_run(&value.metric, &value.labels)) {
                let steps = path
                    .iter()
                    .cloned()
                    .chain((!series.labels.is_empty()).then(|| words::labels(series.labels)));
                // `->` separates the steps of a call path.
                let callpath = Vec::from_iter(steps.map(|step| step.replace("->", "→"))).join("->");
                for value in &series.values {
                    let line = json!({ "params": params, "callpath": callpath, "metric": series.metric, "value": value });
                    writeln!(out, "{line}").map_err(cannot_write)?;
                }
            }
        }
    }
    out.flush().map_err(cannot_write)
}

/// The axes that vary and are positive numbers at every point.
fn parameters(datasets: &[Dataset]) -> Result<Vec<&str>, String> {
    let points = || datasets.iter().flat_map(Dataset::current).map(|(_, point)| point);
    let measured = || points().filter(|point| point.has_result());
    let Some(first) = measured().next() else {
        return Err("no run has succeeded, so there is nothing to export".into());
    };
    let usable = |name: &&str| {
        points().all(|point| number(point, name).is_some_and(|value| value > 0.0))
            && points().any(|point| number(point, name) != number(first, name))
    };
    let axes = datasets.iter().take(1).flat_map(|dataset| &dataset.axes).map(|axis| &*axis.name);
    let names: Vec<_> = axes.filter(usable).collect();
    if names.is_empty() {
        return Err("Extra-P models a metric over numbers, and no axis here has several positive numbers; \
                    add one, such as `threads = [1, 2, 4, 8, 16]`, or use `--format csv`"
            .into());
    }
    Ok(names)
}

fn number(point: &Point, name: &str) -> Option<f64> {
    point.params.get(name).and_then(Value::as_number)
}
