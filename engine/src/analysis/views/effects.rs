//! Each variant against the baseline of its axis, pooled over all the points at which they meet.

use super::variants::{self, NO_VARIANTS};
use crate::analysis::table::Column::{Detail, Flag, Interval, Key, Plain};
use crate::analysis::table::{Column, Row, Rows, STATISTIC, ViewTable, cells};
use crate::analysis::{series, words};
use crate::model::dataset::Dataset;
use crate::model::measure::Warning;
use crate::model::value::Params;

const COLUMNS: &[Column] = &[
    Key("axis"),
    Plain("value"),
    Key("baseline"),
    Key("metric"),
    Plain("ratio"),
    Interval("ratio_low"),
    Detail("ratio_high"),
    Plain("points"),
    Detail("p_value"),
    Detail("p_adjusted"),
    Plain("verdict"),
    Flag("consistent"),
    STATISTIC,
];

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
        let (low, high) = effect.ratio.interval().unzip();
        let row = Row::of(Params::new()).with(cells![
            first.axis.name,
            first.value(),
            words::setting(&first.axis.name, first.baseline_value()),
            first.metric,
            effect.ratio.value,
            low,
            high,
            effect.points,
            effect.ratio.p_value(),
            effect.p_adjusted,
            effect.verdict,
            effect.is_consistent,
            dataset.question.statistic,
        ]);
        rows.push(row.labelled(&series::without_size(first.labels)).warned(&warnings));
    }
    let why_empty =
        if variants.each.is_empty() { NO_VARIANTS } else { "No effect: a ratio takes positive values." };
    rows.into_table("effects", COLUMNS).with_notes(variants.notes()).or_note(why_empty)
}
