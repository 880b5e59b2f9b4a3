//! The table of `predict`, and what it says in words.

use super::findings::cost::costs;
use crate::analysis::columns::{Record, columns};
use crate::analysis::cost::Hours;
use crate::analysis::findings::cost::Costs;
use crate::analysis::prediction::{self, Prediction, Predictor, Range};
use crate::analysis::table::{Row, ViewTable};
use crate::analysis::{campaign_names, words};
use crate::error::{Error, Result};
use crate::model::dataset::Dataset;

const MAX_SENTENCES: usize = 8;

struct Line<'a> {
    predictor: &'a Predictor<'a>,
    prediction: &'a Prediction,
}

fn ends(range: Option<Range>) -> Option<(f64, f64)> {
    range.map(|range| (range.low, range.high))
}

columns!(Line<'_>, |Line { predictor, prediction }| {
    "over", DETAIL => predictor.curve.over;
    "metric", METRIC => predictor.curve.metric;
    "unit", KEY => predictor.curve.unit;
    "predicted", PLAIN => prediction.metric.value;
    "low", PLAIN => prediction.metric.low;
    "high", PLAIN => prediction.metric.high;
    "seconds", DETAIL => prediction.seconds.map(|range| range.value);
    "seconds_low", DETAIL => prediction.seconds.map(|range| range.low);
    "seconds_high", PLAIN.unless_same_as("high") => prediction.seconds.map(|range| range.high);
    "reach", PLAIN => prediction.reach;
    "node_hours", PLAIN => prediction.hours(Hours::Node).map(|range| range.value);
    "node_hours_low" to "node_hours_high", DETAIL => ends(prediction.hours(Hours::Node));
    "core_hours", PLAIN.unless_same_as("node_hours") => prediction.hours(Hours::Core).map(|range| range.value);
    "core_hours_low" to "core_hours_high", DETAIL => ends(prediction.hours(Hours::Core));
    "gpu_hours", PLAIN => prediction.hours(Hours::Gpu).map(|range| range.value);
    "gpu_hours_low" to "gpu_hours_high", DETAIL => ends(prediction.hours(Hours::Gpu));
    "measure_next", PLAIN => prediction.measure_next();
});

/// Returns the table, and a sentence on each curve's costs. It is an error if no curve reaches one of the sizes.
pub fn table(campaigns: &[Vec<Dataset>], over: &str, sizes: &[f64]) -> Result<(ViewTable, Vec<String>)> {
    let mut all = ViewTable::new("predictions", Line::COLUMNS, Vec::new());
    let mut sentences = Vec::new();
    let mut refusals = Vec::new();
    let mut first_error = None;
    let mut unreached = sizes.to_vec();
    for (cases, name) in
        campaigns.iter().zip(campaign_names(campaigns.iter().filter_map(|cases| cases.first())))
    {
        let campaign = (campaigns.len() > 1).then_some(name);
        for dataset in cases {
            let whose =
                String::from_iter(campaign.iter().chain(&dataset.case).map(|name| format!("{name}: ")));
            let said = |text: String| words::printable(&format!("{whose}{text}"));
            let (predictors, unusable) = match prediction::predictors(dataset, over) {
                Ok(found) => found,
                Err(error) => {
                    refusals.push(said(error.message.clone()));
                    first_error.get_or_insert(error);
                    continue;
                }
            };
            refusals.extend(unusable.into_iter().map(said));
            let mut own = ViewTable::new(all.name, Line::COLUMNS, Vec::new());
            for predictor in &predictors {
                let name = prediction::name_of(dataset, &predictor.curve);
                let mut predictions = Vec::new();
                for size in sizes {
                    match predictor.at(*size) {
                        Ok(prediction) => predictions.push(prediction),
                        Err(why) => refusals.push(said(format!("{name} {why}"))),
                    }
                }
                unreached.retain(|size| predictions.iter().all(|it| it.size != *size));
                own.rows.extend(rows(predictor, &predictions));
                let widths = predictions.iter().filter_map(|it| too_wide(&name, over, it));
                all.notes.extend(widths.map(said));
                let is_measured = |size: f64| predictor.measured.iter().any(|known| known.0 == size);
                predictions.retain(|it| it.measure_next().is_none() && !is_measured(it.size));
                let priced = Costs::of_predictions(dataset, predictor, &predictions);
                sentences.extend(priced.filter(|it| !it.predicted.is_empty()).map(|it| said(costs(&it))));
            }
            dataset.case.iter().for_each(|case| own.name_case(case));
            own.rows.iter_mut().for_each(|row| row.campaign = campaign.clone());
            all.rows.extend(own.rows);
        }
    }
    if !unreached.is_empty() {
        let error = first_error.filter(|_| refusals.len() == 1);
        return Err(error.unwrap_or_else(|| Error::input(words::some_of(refusals.into_iter(), 3))));
    }
    if !refusals.is_empty() {
        all.notes.push(format!("Left out: {}.", words::some_of(refusals.into_iter(), 3)));
    }
    all.notes.push("Four runs in five are expected between `low` and `high`.".to_owned());
    sentences.truncate(MAX_SENTENCES);
    Ok((all, sentences))
}

/// A prediction has the warnings of all that it rests on.
fn rows(predictor: &Predictor, predictions: &[Prediction]) -> Vec<Row> {
    let curve = &predictor.curve;
    let mut warnings =
        Vec::from_iter(predictor.measured.iter().flat_map(|(_, member)| member.point.warnings()));
    warnings.sort();
    warnings.dedup_by(|a, b| a.code == b.code);
    let row = |prediction: &Prediction| {
        let mut params = curve.fixed.clone();
        params.insert(curve.over.clone(), prediction::as_value(prediction.size));
        Row::of(params).warned(&warnings).with(&Line { predictor, prediction }).labelled(curve.labels)
    };
    predictions.iter().map(row).collect()
}

pub fn too_wide(curve: &str, over: &str, prediction: &Prediction) -> Option<String> {
    let next = prediction.measure_next()?;
    Some(format!(
        "At {over}={} the range of {curve} spans {}, which is too wide to use. Measure {over}={next} next.",
        prediction.size,
        words::factor(prediction.metric.high / prediction.metric.low)
    ))
}
