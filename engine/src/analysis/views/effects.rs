//! Each variant against the baseline of its axis, pooled over all the points at which they meet.

use super::variants::{self, NO_VARIANTS, Variant};
use crate::analysis::columns::{Record, columns};
use crate::analysis::stats::verdicts::Pool;
use crate::analysis::table::{Row, Rows, ViewTable};
use crate::analysis::{series, words};
use crate::model::dataset::Dataset;
use crate::model::measure::Warning;
use crate::model::value::Params;

struct Effect<'a> {
    pool: &'a Pool,
    /// The first of the comparisons that are pooled.
    first: &'a Variant<'a>,
}

columns!(Effect<'_>, |Effect { pool, first }| {
    "axis", KEY => first.axis.name;
    "value", PLAIN => first.value();
    "baseline", KEY => words::setting(&first.axis.name, first.baseline_value());
    "metric", METRIC => first.metric;
    "ratio", PLAIN => pool.ratio.value;
    "ratio_low" to "ratio_high", PLAIN => pool.ratio.interval();
    "points", PLAIN => pool.points;
    "p_value", DETAIL => pool.ratio.p_value();
    "p_adjusted", DETAIL => pool.p_adjusted;
    "verdict", PLAIN => pool.verdict;
    "consistent", FLAG => pool.is_consistent;
    "statistic", STATISTIC => first.contrast.this.statistic;
});

pub fn table(dataset: &Dataset, rows: Rows) -> ViewTable {
    let variants = variants::decisive(dataset);
    let mut rows = rows.expecting(variants.effects.len());
    for effect in &variants.effects {
        let members = Vec::from_iter(effect.members.iter().map(|&place| &variants.each[place]));
        let first = members[0];
        // One warning of each code stands for all the points.
        let mut warnings: Vec<Warning> = Vec::new();
        for pair in members.chunk_by(|a, b| a.index == b.index) {
            let all = [pair[0].warnings(), pair[0].point.warnings(), pair[0].baseline.warnings_as_baseline()];
            for Warning { code, message } in all.into_iter().flatten() {
                if warnings.iter().all(|known| known.code != code) {
                    let place = words::point(dataset, pair[0].point);
                    warnings.push(Warning { code, message: format!("first at {place}: {message}") });
                }
            }
        }
        let row = Row::of(Params::new()).with(&Effect { pool: effect, first });
        rows.push(row.labelled(&series::without_size(first.labels)).warned(&warnings));
    }
    let why_empty =
        if variants.each.is_empty() { NO_VARIANTS } else { "No effect: a ratio takes positive values." };
    rows.into_table("effects", Effect::COLUMNS).with_notes(variants.notes()).or_note(why_empty)
}
