//! Charts as SVG, in print colours. The page's style sheet recolours them for dark screens.

pub mod canvas;
pub mod heat;
pub mod lines;
pub mod rows;
mod scale;

pub use canvas::{Canvas, NEUTRAL, STYLES};
pub use scale::{Scale, Spacing};

use crate::analysis::series::Series;
use crate::analysis::stats::ratio::Ratio;
use crate::analysis::words;
use crate::model::dataset::{Dataset, Statistic};
use crate::model::measure::Better;

/// More dots for one point's repeats would be a smear.
pub const MAX_DOTS: usize = 40;

/// Marks a group as a value, which the page's script lets the keyboard reach.
const VALUE: &str = r#" class="v""#;

/// A figure with what is known about its spread.
#[derive(Clone, Debug, Default)]
pub struct Datum {
    pub value: f64,
    pub interval: Option<(f64, f64)>,
    pub repeats: Vec<f64>,
    pub unit: Option<String>,
}

impl Datum {
    pub fn exactly(value: f64) -> Self {
        Self { value, ..Self::default() }
    }

    pub fn of(series: &Series, dataset: &Dataset) -> Option<Self> {
        let estimate = series.estimate(dataset.question.statistic)?;
        Some(Self {
            value: estimate.value,
            interval: estimate.interval(),
            repeats: series.values.clone(),
            unit: series.unit.map(str::to_owned),
        })
    }

    pub fn ratio(ratio: Ratio) -> Self {
        Self { interval: ratio.interval(), ..Self::exactly(ratio.value) }
    }

    pub fn percent(self) -> Self {
        Self {
            value: 100.0 * self.value,
            interval: self.interval.map(|(low, high)| (100.0 * low, 100.0 * high)),
            repeats: self.repeats.iter().map(|repeat| 100.0 * repeat).collect(),
            unit: Some("%".to_owned()),
        }
    }

    pub fn quantity(&self) -> String {
        words::quantity(self.value, self.unit.as_deref())
    }

    /// What hovering over it says, under the line that names it.
    pub fn tip(&self, about: &str) -> String {
        let mut text = format!("{}\n{}", super::page::line(about, 1000), self.quantity());
        if let Some((low, high)) = self.interval {
            let end =
                if high.is_finite() { format!("to {}", words::digits(high, 4)) } else { "or more".into() };
            text += &format!(" (95%: {} {end})", words::digits(low, 4));
        }
        if !self.repeats.is_empty() {
            text += &format!(", {}", words::count(self.repeats.len(), "repeat"));
        }
        text
    }

    /// The repeats that are drawn: all, or evenly spaced ones from the least to the greatest.
    pub fn dots(&self) -> Vec<f64> {
        match self.repeats.len() {
            1 => Vec::new(),
            count if count <= MAX_DOTS => self.repeats.clone(),
            count => {
                let mut sorted = self.repeats.clone();
                sorted.sort_by(f64::total_cmp);
                (0..MAX_DOTS).map(|place| sorted[place * (count - 1) / (MAX_DOTS - 1)]).collect()
            }
        }
    }

    /// What an axis must hold. The interval of two repeats can be wide enough to flatten all else, so it may be cut.
    pub fn extent(&self) -> impl Iterator<Item = f64> {
        let (least, most) =
            if self.value > 0.0 { (self.value / 2.0, self.value * 2.0) } else { (self.value, self.value) };
        let ends = self.interval.map(|(low, high)| [low.max(least), high.min(most)]);
        self.repeats.iter().copied().chain([self.value]).chain(ends.into_iter().flatten())
    }
}

/// The name of what [`Datum::of`] takes to stand for a point's repeats.
pub fn centre(dataset: &Dataset, better: Better) -> &'static str {
    match (dataset.question.statistic, better) {
        (Statistic::Median, _) => "median",
        (Statistic::Mean, Better::Higher) => "harmonic mean",
        (Statistic::Mean, Better::Lower) => "mean",
    }
}

/// An axis's title, as `time (s)`.
pub fn titled(name: &str, unit: Option<&str>) -> String {
    unit.map_or_else(|| name.to_owned(), |unit| format!("{name} ({unit})"))
}
