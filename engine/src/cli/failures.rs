//! Showing failures, and what to do about them.

use std::path::Path;

use crate::campaign::commands::failures::Cause;
use crate::campaign::commands::status::Counts;
use crate::model::state::State;

pub fn show(causes: &[Cause], campaign_dir: &Path) -> String {
    let show = |Cause { text, dir }: &Cause| match dir {
        Some(dir) => format!("{text}\n  in {}", super::shown(&campaign_dir.join(dir))),
        None => text.clone(),
    };
    causes.iter().map(show).collect::<Vec<_>>().join("\n")
}

/// `resume` does not run invalid runs again, so the usual advice would lead in a circle.
pub fn advise_on_invalid(runs: &Counts) {
    if runs.of(|state| state == State::Invalid) > 0 {
        super::note(
            "Next: scalerun run STUDY   # after mending a metric or check; it reads the same output again",
        );
        super::note(
            "  or: scalerun run STUDY --redo \"state == 'invalid'\"   # if the output is wrong or gone",
        );
    }
}
