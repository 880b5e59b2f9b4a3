//! A search's winner as lines for the spec.

use crate::analysis::gate::limits_of;
use crate::analysis::search::outcomes;
use crate::analysis::words;
use crate::model::dataset::Dataset;
use crate::model::search::Searches;
use crate::model::value::{self, Value, describe};

/// Each search's winner as TOML, to take the place of its axes in the spec.
pub fn lines_to_paste(dataset: &Dataset) -> Vec<String> {
    let Some(Searches { axes, .. }) = dataset.question.kind.searches() else { return Vec::new() };
    let mut lines = Vec::new();
    for outcome in &outcomes(dataset) {
        let is_limited = outcome.finalists.iter().any(|it| limits_of(&it.point).next().is_some());
        let Some(winner) = outcome.winner().filter(|_| !is_limited) else { continue };
        let held = describe(&dataset.swept(&outcome.search.held));
        lines.push(format!(
            "# The winner{}{held}. Put these in place of the searched axes, and remove [search].",
            if held.is_empty() { "" } else { " with " }
        ));
        for group in axes.chunk_by(|a, b| a.is_of_build == b.is_of_build) {
            lines.push(format!("[{}.matrix]", if group[0].is_of_build { "build" } else { "run" }));
            lines.extend(group.iter().filter_map(|axis| {
                let (name, own) = (
                    Vec::from_iter(axis.name.split('.').map(value::toml_key)).join("."),
                    winner.setting.get(&axis.name)?,
                );
                Some(match (axis.variants.iter().find(|(variant, _)| variant == own), own) {
                    (Some((_, table)), _) => {
                        format!("{name}.{} = {table}", value::toml_key(&own.to_string()))
                    }
                    (None, Value::Unset) => format!("{name} = {{ unset = true }}"),
                    (None, Value::List(_)) => format!("{name} = [{}]", value::toml(&serde_json::json!(own))),
                    (None, _) => format!("{name} = {}", value::toml(&serde_json::json!(own))),
                })
            }));
        }
    }
    lines.iter().map(|line| words::printable(line)).collect()
}
