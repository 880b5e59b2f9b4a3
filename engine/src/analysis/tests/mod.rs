//! The analysis as its callers see it: datasets in, rows and sentences out.

mod compare;
mod profiles;
mod scaling;
mod scipy;
mod simulations;
mod variants;
mod views;
mod warnings;

use serde_json::{Value as Json, json};

use super::testing::*;
use super::{View, annotate, findings};
use crate::model::dataset::Dataset;
use crate::model::measure::Measurement;
use crate::model::value::Value;

fn field(rows: &[Json], name: &str) -> Json {
    rows.iter().map(|row| row[name].clone()).collect()
}

/// A factor close to 1 that differs by repeat and has no trend.
fn jitter(repeat: u32) -> f64 {
    [1.0, 1.002, 0.998, 0.999, 1.001][(repeat as usize - 1) % 5]
}

#[track_caller]
fn assert_says(sentences: &[String], part: &str) {
    assert!(sentences.iter().any(|sentence| sentence.contains(part)), "no {part:?} in {sentences:#?}");
}
