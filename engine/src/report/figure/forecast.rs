//! `plot --predict`: each curve goes on beyond its last point, inside its range.

use std::collections::HashMap;

use super::data::Y;
use crate::analysis::cost::Hours;
use crate::analysis::prediction::{self, Prediction, Predictor, Range};
use crate::error::{Error, Result};
use crate::model::dataset::Dataset;
use crate::model::measure::{Better, Labels};
use crate::output::predictions::too_wide;

const STEPS: u32 = 24;

/// The continuations of a dataset's curves, by the index of the point at which each begins.
#[derive(Default)]
pub struct Forecasts {
    lines: HashMap<usize, Vec<(Labels, Line)>>,
    pub notes: Vec<String>,
}

/// Sizes in rising order, each with what is predicted there.
pub type Line = Vec<(f64, Range)>;

impl Forecasts {
    pub fn of(dataset: &Dataset, over: &str, until: f64, y: &Y) -> Result<Self> {
        if let Y::Metric(name) = y
            && *name != dataset.question.metric
            && Hours::named(name).is_none()
        {
            return Err(Error::input("--predict continues the main metric and the hours")
                .help(format!("make `{name}` the main metric with --metric")));
        }
        let (predictors, mut refusals) = prediction::predictors(dataset, over)?;
        let mut forecasts = Self::default();
        for predictor in &predictors {
            let (largest, last) = predictor.largest();
            let name = prediction::name_of(dataset, &predictor.curve);
            match predictor.at(until) {
                Ok(_) if until <= *largest => {
                    refusals.push(format!("{name} is measured up to {over}={largest}"))
                }
                Ok(furthest) => {
                    let sizes = (0..STEPS)
                        .map(|step| largest * furthest.reach.powf(f64::from(step) / f64::from(STEPS)));
                    let at = |size: f64| Some((size, shown(predictor, &predictor.at(size).ok()?, y)?));
                    let line =
                        (predictor.curve.labels.clone(), sizes.chain([until]).filter_map(at).collect());
                    forecasts.lines.entry(last.index).or_default().push(line);
                    forecasts.notes.extend(too_wide(&name, over, &furthest));
                }
                Err(why) => refusals.push(format!("{name} {why}")),
            }
        }
        if forecasts.lines.is_empty() {
            return Err(Error::input(crate::analysis::words::some_of(refusals.into_iter(), 3)));
        }
        forecasts.notes.extend(refusals.into_iter().map(|why| format!("Not continued: {why}.")));
        Ok(forecasts)
    }

    /// A value without labels, as the hours are, goes with any of its point's curves.
    pub fn from(&self, index: usize, labels: &Labels) -> Line {
        let mut lines = self.lines.get(&index).into_iter().flatten();
        lines.find(|(own, _)| own == labels || labels.is_empty()).map(|it| it.1.clone()).unwrap_or_default()
    }
}

fn shown(predictor: &Predictor, prediction: &Prediction, y: &Y) -> Option<Range> {
    let curve = &predictor.curve;
    let (_, last) = predictor.largest();
    let growth = predictor.resources_at(prediction.size);
    let speedup = || {
        let change = prediction.metric.times(last.mean.value.recip());
        let gain = match curve.better {
            Better::Higher => change,
            Better::Lower if curve.is_weak => change.recip().times(growth),
            Better::Lower => change.recip(),
        };
        Some(gain.times(last.speedup?.value))
    };
    match y {
        Y::Metric(name) if let Some(hours) = Hours::named(name) => {
            // Whole nodes would give the line steps.
            let rate = predictor.smooth_footprint(prediction.size).rate(hours)?;
            Some(prediction.seconds?.times(rate))
        }
        Y::Main | Y::Metric(_) => Some(prediction.metric),
        Y::Speedup => speedup(),
        Y::Efficiency => Some(speedup()?.times(100.0 / (last.p * growth))),
    }
}
