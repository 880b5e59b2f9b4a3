//! Numbers and names as they appear in sentences and in tables for people.

use std::collections::BTreeMap;

pub use crate::error::count;
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::{Better, Labels};
use crate::model::role::{Role, is_plain_rate};
use crate::model::state::State;
use crate::model::value::{Value, describe};

/// Rounds to so many significant digits. Below ten million it keeps all that stand before the decimal point,
/// and a whole number stays whole.
pub fn digits(number: f64, significant: usize) -> String {
    let size = number.abs();
    if number.fract() == 0.0 && size < 1e7 {
        format!("{:.0}", number + 0.0)
    } else if !(1e-4..1e7).contains(&size) {
        format!("{number:.*e}", significant.saturating_sub(1))
    } else {
        // Rounding can add a digit, as from 0.99999 to 1.
        let rounded = size * (1.0 + 0.5 / 10f64.powi(significant as i32));
        let decimals = (significant as f64 - 1.0 - rounded.log10().floor()).max(0.0);
        format!("{number:.*}", decimals as usize)
    }
}

/// A percentage with two digits even when it is small: at a thousand cores, a serial fraction of 0.04% is not 0%.
pub fn percent(fraction: f64) -> String {
    if fraction.abs() > 1e6 {
        return "over a million times".to_owned();
    }
    let decimals = (0..6).find(|&decimals| 100.0 * fraction.abs() * 10f64.powi(decimals) >= 9.95);
    percent_to(decimals.unwrap_or(6) as usize, fraction)
}

/// A percentage without decimals, for a figure that is only roughly known.
pub fn whole_percent(fraction: f64) -> String {
    percent_to(0, fraction)
}

/// A percentage with all its digits, for a figure that the user gave, such as a threshold.
pub fn exact_percent(fraction: f64) -> String {
    percent_to(9, fraction)
}

fn percent_to(decimals: usize, fraction: f64) -> String {
    let text = format!("{:.decimals$}", 100.0 * fraction);
    format!("{}%", if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.') } else { &text })
}

/// A factor, as `8.8×`, `11.7×` or `120×`.
pub fn factor(value: f64) -> String {
    match value {
        _ if !(0.45..99.95).contains(&value) => format!("{}×", digits(value.min(f64::MAX), 2)),
        _ if (0.005..0.1).contains(&(value - 1.0).abs()) => format!("{value:.2}×"),
        _ if value < 9.95 => format!("{value:.1}×"),
        _ => format!("{}×", format!("{value:.1}").trim_end_matches(".0")),
    }
}

/// How to say that a metric changed: a time or a rate is faster or slower, anything else better or worse.
#[derive(Clone, Copy, Debug)]
pub struct Wording {
    better: Better,
    is_speed: bool,
}

impl Wording {
    /// From here on a factor is easier to picture than a percentage.
    const LARGE: f64 = 1.5;

    pub fn of(metric: &str, unit: Option<&str>, better: Better) -> Self {
        let is_speed = match Role::of(metric, unit, better) {
            Role::Time | Role::Phase => true,
            Role::Rate => is_plain_rate(metric, unit),
            Role::Cost | Role::Result => false,
        };
        Self { better, is_speed }
    }

    pub fn is_gain(self, ratio: f64) -> bool {
        self.better.is_gain(ratio)
    }

    pub fn is_speed(self) -> bool {
        self.is_speed
    }

    /// The word for the ratio's direction, such as `slower`.
    pub fn direction(self, ratio: f64) -> &'static str {
        match (self.is_speed, self.is_gain(ratio)) {
            (true, true) => "faster",
            (true, false) => "slower",
            (false, true) => "better",
            (false, false) => "worse",
        }
    }

    /// The size of a change, such as `10%` or `2.8×`.
    pub fn amount(ratio: f64) -> String {
        Self::amount_like(ratio, ratio)
    }

    /// The size of a change as a percentage or a factor, whichever `model` gets, so that the two can be read
    /// together.
    pub fn amount_like(ratio: f64, model: f64) -> String {
        let size = |ratio: f64| ratio.max(ratio.recip());
        if size(model) >= Self::LARGE { factor(size(ratio)) } else { percent((ratio - 1.0).abs()) }
    }

    /// The size and direction of a change, such as `10% slower`.
    pub fn change(self, ratio: f64) -> String {
        format!("{} {}", Self::amount(ratio), self.direction(ratio))
    }

    /// The span between two changes, such as `2% faster to 3% slower`.
    pub fn range(self, (low, high): (f64, f64)) -> String {
        let [from, to] = [low, high].map(|end| self.change(end));
        if from == to { from } else { format!("{from} to {to}") }
    }

    /// A ratio's interval in brackets, after a space; nothing if there is none or its ends read the same.
    pub fn interval(self, ratio: f64, interval: Option<(f64, f64)>) -> String {
        let [from, to] = match interval {
            None => return String::new(),
            Some((low, high)) if (low..=high).contains(&1.0) => [low, high].map(|end| self.change(end)),
            Some((low, high)) => {
                let nearest_first = if high < 1.0 { [high, low] } else { [low, high] };
                nearest_first.map(|end| Self::amount_like(end, ratio))
            }
        };
        if from == to { String::new() } else { format!(" ({from} to {to})") }
    }
}

pub fn quantity(number: f64, unit: Option<&str>) -> String {
    unit.map_or_else(|| digits(number, 4), |unit| format!("{} {unit}", digits(number, 4)))
}

/// A message size, in binary units where they are exact.
pub fn bytes(size: f64) -> String {
    let units = [(1u32 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")];
    match units.iter().find(|(unit, _)| size > 0.0 && size % f64::from(*unit) == 0.0) {
        Some((unit, name)) => format!("{} {name}", size / f64::from(*unit)),
        None => size.to_string(),
    }
}

/// Gives `all 3`, or `both` for two.
pub fn all(number: usize) -> String {
    if number == 2 { "both".to_owned() } else { format!("all {number}") }
}

/// Counts the runs in each state, as in `2 pending, 1 failed`.
pub fn states(states: &BTreeMap<State, usize>) -> String {
    Vec::from_iter(states.iter().map(|(state, n)| format!("{n} {state}"))).join(", ")
}

/// The first few items, and how many more there are.
pub fn some_of(items: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    some_joined(items, most, "; ")
}

pub fn some_joined(items: impl ExactSizeIterator<Item = String>, most: usize, separator: &str) -> String {
    let rest = items.len().saturating_sub(most);
    let shown = items.take(most).collect::<Vec<_>>().join(separator);
    if rest == 0 { shown } else { format!("{shown}{separator}and {rest} more") }
}

pub fn setting(name: &str, value: &Value) -> String {
    describe([(&name.into(), value)])
}

pub fn labels(labels: &Labels) -> String {
    labels.iter().map(|(name, value)| setting(name, value)).collect::<Vec<_>>().join(" ")
}

/// A metric with its labels.
pub fn series(metric: &str, with: &Labels) -> String {
    if with.is_empty() { metric.to_owned() } else { format!("{metric} [{}]", labels(with)) }
}

pub fn point(dataset: &Dataset, point: &Point) -> String {
    let coordinates = dataset.coordinates(point);
    if coordinates.is_empty() { "the only point".to_owned() } else { describe(&coordinates) }
}

/// Spells out what could move a terminal's cursor, break a line or reorder the text around it.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        if letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            safe.extend(letter.escape_default());
        } else {
            safe.push(letter);
        }
    }
    safe
}
