//! An axis: its range, and ticks at round values that have room for their labels.

use super::canvas::width_of;
use crate::analysis::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spacing {
    FromZero,
    /// Linear, over the values only.
    Close,
    Base2,
    Base10,
    /// Base 2, with ticks also at measured values.
    Counts,
    /// Linear, with ticks at the measured values.
    Steps,
    Bytes,
    /// Logarithmic and around 1, so that half and double look equally far.
    Ratio,
}

#[derive(Clone, Debug)]
pub struct Scale {
    is_log: bool,
    low: f64,
    high: f64,
    ticks: Vec<(f64, String)>,
}

impl Scale {
    /// A logarithmic spacing turns linear if a value is not positive.
    pub fn new(spacing: Spacing, values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.into_iter().filter(|value| value.is_finite()).collect();
        match spacing {
            Spacing::FromZero => values.push(0.0),
            Spacing::Ratio => values.extend([0.95, 1.05]),
            _ => {}
        }
        values.sort_by(f64::total_cmp);
        values.dedup();
        let (least, most) = (values.first().copied().unwrap_or(0.0), values.last().copied().unwrap_or(1.0));
        if spacing == Spacing::Steps {
            let ticks =
                values.iter().step_by(values.len().div_ceil(16).max(1)).map(|tick| (*tick, count(*tick)));
            return Self { ticks: ticks.collect(), ..Self::linear(least, most) };
        }
        if least <= 0.0 || matches!(spacing, Spacing::FromZero | Spacing::Close) {
            return Self::linear(least, most);
        }
        let margin = (0.05 * (most.log2() - least.log2())).max(0.02).exp2();
        let mut scale = Self { is_log: true, low: least / margin, high: most * margin, ticks: Vec::new() };
        let label = match spacing {
            Spacing::Bytes => words::bytes,
            Spacing::Counts => count,
            _ => number,
        };
        let doublings = scale.powers(2.0, &[1, 2, 4], 9);
        // Beyond these, the powers of two are no round numbers.
        let are_round = doublings.len() > 2 && doublings.iter().all(|tick| (0.1..5000.0).contains(tick));
        let mut ticks = match spacing {
            Spacing::Counts if scale.with_room(Vec::new(), &values).len() == values.len() => values,
            Spacing::Counts => scale.with_room(scale.powers(2.0, &[1, 2, 4, 8], 9), &values),
            Spacing::Bytes => scale.powers(2.0, &[1, 2, 3, 4, 5, 10], 6),
            Spacing::Base2 | Spacing::Ratio if are_round => doublings,
            _ if most / least > 300.0 => scale.powers(10.0, &[1, 2, 5, 10, 100], 8),
            _ if most / least > 6.0 => {
                let decades = scale.low.log10().floor() as i32..=scale.high.log10().ceil() as i32;
                let steps =
                    decades.take(6).flat_map(|power| [1.0, 2.0, 5.0].map(|step| step * 10f64.powi(power)));
                steps.filter(|tick| scale.holds(*tick)).collect()
            }
            _ => Vec::new(),
        };
        if ticks.is_empty() {
            ticks = round_values(scale.low, scale.high);
        }
        ticks.sort_by(f64::total_cmp);
        scale.ticks = ticks.into_iter().map(|tick| (tick, label(tick))).collect();
        scale
    }

    fn linear(least: f64, most: f64) -> Self {
        let margin = if most > least { 0.05 * (most - least) } else { (0.05 * most.abs()).max(1e-9) };
        let (low, high) = match (least == 0.0, most == 0.0) {
            (true, true) => (0.0, 1.0),
            (true, false) => (0.0, most + margin),
            _ => (least - margin, most + margin),
        };
        let ticks = round_values(low, high).into_iter().map(|tick| (tick, number(tick))).collect();
        Self { is_log: false, low, high, ticks }
    }

    /// A slot for each name, with slot `n` around the value `n`.
    pub fn slots(names: impl ExactSizeIterator<Item = String>) -> Self {
        let high = names.len() as f64 - 0.5;
        Self { is_log: false, low: -0.5, high, ticks: (0..).map(f64::from).zip(names).collect() }
    }

    /// The powers of `base` on the axis, at the first stride that gives no more than `most`.
    fn powers(&self, base: f64, strides: &[i32], most: usize) -> Vec<f64> {
        let within = |value: f64| value.log(base).clamp(-1100.0, 1100.0);
        let powers = within(self.low).ceil() as i32..=within(self.high).floor() as i32;
        let every = |stride: &i32| -> Vec<f64> {
            powers.clone().filter(|power| power % stride == 0).map(|power| base.powi(power)).collect()
        };
        strides.iter().map(every).find(|ticks| ticks.len() <= most).unwrap_or_default()
    }

    /// The round ticks, and those of the others that do not crowd them.
    fn with_room(&self, mut ticks: Vec<f64>, others: &[f64]) -> Vec<f64> {
        const LETTER: f64 = 0.022;
        let width = |value: f64| LETTER * (count(value).chars().count() + 1) as f64;
        for &other in others.iter().rev() {
            let is_clear = |tick: &f64| {
                (self.part(*tick) - self.part(other)).abs() >= width(*tick).midpoint(width(other))
            };
            if ticks.iter().all(is_clear) {
                ticks.push(other);
            }
        }
        ticks
    }

    /// Keeps only every second or third tick, if their labels would touch on an axis of so many pixels.
    pub fn thinned(&self, pixels: f64) -> Self {
        self.spaced(pixels, |label| width_of(label) + 4.0)
    }

    pub fn thinned_upright(&self, pixels: f64) -> Self {
        self.spaced(pixels, |_| 13.0)
    }

    fn spaced(&self, pixels: f64, room: impl Fn(&str) -> f64) -> Self {
        let is_clear = |pair: &[(f64, String)]| {
            pixels * (self.part(pair[1].0) - self.part(pair[0].0))
                >= room(&pair[0].1).midpoint(room(&pair[1].1))
        };
        let anchor =
            self.ticks.iter().position(|(tick, _)| *tick == if self.is_log { 1.0 } else { 0.0 }).unwrap_or(0);
        let every =
            |stride: usize| Vec::from_iter(self.ticks.iter().skip(anchor % stride).step_by(stride).cloned());
        let ticks =
            (1..5).map(every).find(|ticks| ticks.windows(2).all(is_clear)).unwrap_or_else(|| every(5));
        Self { ticks, ..self.clone() }
    }

    pub fn holds(&self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// Where a value lies on the axis, from 0 to 1. What lies outside is put at the nearer end.
    pub fn part(&self, value: f64) -> f64 {
        let place = |value: f64| if self.is_log { value.ln() } else { value };
        let value = value.max(self.low).min(self.high);
        (place(value) - place(self.low)) / (place(self.high) - place(self.low))
    }

    /// The ticks in rising order, each with its label.
    pub fn ticks(&self) -> &[(f64, String)] {
        &self.ticks
    }

    pub fn longest_label(&self) -> usize {
        self.ticks.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0)
    }
}

/// Multiples of 1, 2 or 5 times a power of ten.
fn round_values(low: f64, high: f64) -> Vec<f64> {
    let rough = (high - low) / 7.0;
    let decade = 10f64.powf(rough.log10().floor());
    let step = decade * [1.0, 2.0, 5.0].into_iter().find(|step| step * decade >= rough).unwrap_or(10.0);
    let first = (low / step).ceil();
    (0..8).map(|count| (first + f64::from(count)) * step).filter(|tick| (low..=high).contains(tick)).collect()
}

/// Writes a tick without the dust of binary fractions, so 0.3 and not 0.30000000000000004.
fn number(value: f64) -> String {
    let rounded = format!("{value:.11e}").parse().unwrap_or(value) + 0.0;
    if rounded == 0.0 || (1e-4..1e6).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

/// A parameter's value, where a large or small power of two is written as one.
fn count(value: f64) -> String {
    const RAISED: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    let power = value.log2();
    if power.fract() != 0.0 || (0.05..1e6).contains(&value) {
        return number(value);
    }
    let raise = |digit: char| digit.to_digit(10).map_or('⁻', |digit| RAISED[digit as usize]);
    format!("2{}", String::from_iter(power.to_string().chars().map(raise)))
}
