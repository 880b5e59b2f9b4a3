//! The analysis as its callers see it: datasets in, rows and sentences out.

mod advice;
mod compare;
mod effects;
mod efficiency;
mod gate;
mod jobs;
mod losses;
mod places;
mod profiles;
mod questions;
mod scaling;
mod scipy;
mod shapes;
mod simulated_advice;
mod simulated_jobs;
mod simulations;
mod variants;
mod views;
mod warnings;
mod withheld;

use serde_json::{Value as Json, json};

use super::compare::{Conclusion, Options};
use super::testing::*;
use super::{Comparison, View, annotate};
use crate::model::dataset::{Dataset, Point, Statistic};
use crate::model::measure::Measurement;
use crate::model::value::Value;
use crate::output::findings::sentences as findings;
use crate::output::{self, Format, doubts};

fn field(rows: &[Json], name: &str) -> Json {
    rows.iter().map(|row| row[name].clone()).collect()
}

/// A factor close to 1 that differs by repeat and has no trend.
fn jitter(repeat: u32) -> f64 {
    [1.0, 1.002, 0.998, 0.999, 1.001][(repeat as usize - 1) % 5]
}

fn compare(a: &Dataset, b: &Dataset, threshold: f64) -> Comparison {
    super::compare::compare(a, b, Options { threshold, ignored: &[], is_side_by_side: false })
}

fn text(comparison: &Comparison, format: Format) -> String {
    let mut out = Vec::new();
    output::write_comparison(comparison, format, None, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

/// One point with these times.
fn sample(times: &[f64]) -> Dataset {
    Study::new().repeat(times.len() as u32).times(|_, repeat| times[repeat as usize - 1])
}

fn with_median(mut dataset: Dataset) -> Dataset {
    dataset.question.statistic = Statistic::Median;
    dataset
}

/// The codes of a row's warnings.
fn codes(row: &Json) -> Vec<&str> {
    row["warnings"].as_array().unwrap().iter().map(|warning| warning["code"].as_str().unwrap()).collect()
}

fn frequency(what: &str, trials: u32, mut happens: impl FnMut() -> bool) -> f64 {
    let frequency = (0..trials).map(|_| f64::from(happens())).sum::<f64>() / f64::from(trials);
    println!("{what}: {:.1}% of {trials}", 100.0 * frequency);
    frequency
}

fn covers(interval: Option<(f64, f64)>, truth: f64) -> bool {
    interval.is_some_and(|(low, high)| (low..=high).contains(&truth))
}

/// Whether any verdict of the study, of a point or pooled, is `better` or `worse`.
fn shows_a_difference(dataset: &Dataset) -> bool {
    let variants = super::views::variants::of_values(dataset, |_| true);
    let single = variants.each.iter().map(|variant| variant.contrast.verdict);
    single.chain(variants.effects.iter().map(|effect| effect.verdict)).any(|verdict| verdict.is_difference())
}

#[track_caller]
fn assert_says(sentences: &[String], part: &str) {
    assert!(sentences.iter().any(|sentence| sentence.contains(part)), "no {part:?} in {sentences:#?}");
}
