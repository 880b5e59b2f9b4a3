//! From imported runs to a `Dataset`.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;

use super::selection::Selection;
use crate::analysis::words;
use crate::error::Result;
use crate::model::dataset::{Dataset, Outcome, Point, Run, Shape};
use crate::model::state::State;
use crate::model::value::Value;
use crate::plan::matrix::look_up;
use crate::plan::setting::NONE;
use crate::plan::shape::SHAPE_NAMES;
use crate::store::imported::{self, GPUS_PER_NODE, Imported, ImportedRun};

/// The names that `--only` may use.
pub fn names(imported: &Imported) -> Vec<String> {
    let own = imported.runs.iter().flat_map(|run| run.params.keys()).map(|name| &**name);
    IndexSet::<&str>::from_iter(own.chain(SHAPE_NAMES)).into_iter().map(str::to_owned).collect()
}

pub fn state(run: &ImportedRun) -> State {
    if run.reading.problems.is_empty() { State::Succeeded } else { State::Invalid }
}

/// A published table's `gpus` is often that of all nodes together. It then keeps step with them, as 4, 8 and 16 on 1, 2 and 4.
fn gpus_are_totals(runs: &[ImportedRun]) -> bool {
    let mut most_on_each = BTreeMap::new();
    for Shape { nodes, gpus, .. } in runs.iter().map(|run| run.shape) {
        if gpus.checked_rem(nodes) != Some(0) {
            return false;
        }
        let most = most_on_each.entry(nodes).or_insert(0);
        *most = (gpus / nodes).max(*most);
    }
    most_on_each.len() > 1
        && BTreeSet::from_iter(most_on_each.values()).len() == 1
        && runs
            .iter()
            .all(|run| ["total_gpus", GPUS_PER_NODE].iter().all(|name| !run.params.contains_key(*name)))
}

pub fn dataset(imported: &Imported, only: Option<&Selection>, history: bool) -> Result<Dataset> {
    let mut points = Vec::new();
    let has_total = gpus_are_totals(&imported.runs);
    let replaced = if history { imported.replaced.as_slice() } else { &[] };
    for (all, superseded) in [(imported.runs.as_slice(), false), (replaced, true)] {
        for repeats in all.chunk_by(|a, b| a.params == b.params) {
            let (ImportedRun { params, shape, .. }, mut runs) = (&repeats[0], Vec::new());
            let scope = |name: &str| Ok(look_up(params, shape, name).or(Some(Value::Unset)));
            for (repeat, stored) in (1..).zip(repeats) {
                if only.map_or(Ok(true), |only| only.holds(&scope, repeat, state(stored)))? {
                    runs.push(run(repeat, stored));
                }
            }
            let profiler = params.get("profiler").map_or(NONE.to_owned(), Value::to_string);
            points.extend((!runs.is_empty()).then(|| Point {
                params: params.clone().into(),
                shape: Shape {
                    gpus: if has_total { shape.gpus / shape.nodes } else { shape.gpus },
                    ..*shape
                },
                profiler: profiler.into(),
                superseded,
                runs,
            }));
        }
    }
    if let Some(only) = only
        && points.is_empty()
    {
        return Err(only.matches_nothing());
    }
    let name =
        |file: &imported::ImportedFile| file.path.file_name().unwrap_or_default().display().to_string();
    Ok(Dataset {
        name: imported.name.clone(),
        site: imported::SITE.to_owned(),
        case: imported.case.clone(),
        spec_text: imported.spec_text.clone(),
        question: imported.question.clone(),
        axes: imported.axes.clone(),
        imported_from: Some(match imported.files.as_slice() {
            [only] => name(only),
            [first, second] => format!("{} and {}", name(first), name(second)),
            files => words::count(files.len(), "file"),
        }),
        points,
        ..Dataset::default()
    })
}

fn run(repeat: u32, stored: &ImportedRun) -> Run {
    let (state, reading) = (state(stored), stored.reading.clone());
    let origin = reading.facts.get("imported_from").map(|file| format!(" [{file}]")).unwrap_or_default();
    let outcome = Outcome {
        state,
        attempts: 1,
        earlier_failures: 0,
        reason: (state == State::Invalid).then(|| reading.problems.join("; ") + &origin),
        exit_code: None,
        dir: None,
        log_tail: None,
        provenance: None,
    };
    let values = if state == State::Succeeded { reading.values } else { Vec::new() };
    Run {
        repeat,
        outcome,
        values,
        warnings: reading.warnings,
        facts: reading.facts.into(),
        is_excluded: false,
    }
}
