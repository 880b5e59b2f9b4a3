//! Why a view is empty when runs failed or have not ended, which no change to the spec would mend.

use indexmap::IndexMap;

use crate::analysis::table::ViewTable;
use crate::analysis::{View, words};
use crate::model::dataset::{Dataset, Point, states};

/// Puts the true cause before the view's own advice, or in its place where the advice would mislead.
pub fn explain(view: View, dataset: &Dataset, table: &mut ViewTable) {
    let points = || dataset.current().map(|(_, point)| point);
    let lacking = Vec::from_iter(points().filter(|point| !point.has_result()));
    if !table.rows.is_empty() || lacking.is_empty() {
        return;
    }
    let mut profiled: IndexMap<&str, Vec<&Point>> = IndexMap::new();
    points().filter(|point| point.is_profiled()).for_each(|point| {
        profiled.entry(&point.profiler).or_default().push(point);
    });
    profiled.retain(|_, points| !points.iter().any(|point| point.has_result()));
    let shows_profiles = matches!(
        view,
        View::Threads | View::Balance | View::Hotspots | View::Functions | View::Counters | View::Model
    );
    if lacking.len() == points().count() {
        table.notes = vec![cause("", &lacking)];
    } else if shows_profiles && !profiled.is_empty() {
        let under = |(profiler, points): (&&str, &Vec<_>)| cause(&format!(" under {profiler}"), points);
        table.notes = profiled.iter().map(under).collect();
    } else {
        let place = format!(" at {} of {} points", lacking.len(), points().count());
        table.notes.insert(0, cause(&place, &lacking));
    }
}

fn cause(place: &str, points: &[&Point]) -> String {
    let (place, states) = (words::printable(place), states(points.iter().copied()));
    let counts = words::states(&states);
    if points.iter().any(|point| point.excluded() > 0) {
        format!("No run{place} is left: `exclude` in [analyze] holds for all that succeeded.")
    } else if states.keys().any(|state| state.is_failure()) {
        format!("No run{place} has succeeded: {counts}. `scalerun logs --failed` shows why.")
    } else {
        format!("No run{place} has ended yet: {counts}.")
    }
}
