//! What a reader should know about two campaigns, although it does not change the verdict.

use super::Side;
use crate::analysis::exclusion;
use crate::analysis::gate::results::{ChangedResult, Results};
use crate::model::dataset::{Dataset, Point};

#[derive(Clone, Debug, PartialEq)]
pub enum Caveat {
    /// B computes something else than A.
    ChangedResult(ChangedResult),
    Disturbed {
        a: RunCount,
        b: RunCount,
    },
    /// The text is the note that every view gives.
    Excluded(Side, String),
    /// The text names the files.
    Imported(Side, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunCount {
    pub some: usize,
    pub of: usize,
}

pub fn caveats(a: &Dataset, b: &Dataset, pairs: &[(&Point, &Point)]) -> Vec<Caveat> {
    let [in_a, in_b] = [a, b].map(disturbed);
    let mut all =
        Vec::from_iter((in_a.some + in_b.some > 0).then_some(Caveat::Disturbed { a: in_a, b: in_b }));
    let results = Results::new(b);
    let changed =
        pairs.iter().find_map(|(old, new)| results.changed(new, old).filter(|change| change.is_steady));
    all.splice(0..0, changed.map(Caveat::ChangedResult));
    for (side, dataset) in [(Side::A, a), (Side::B, b)] {
        all.extend(exclusion::note(dataset).map(|note| Caveat::Excluded(side, note)));
        all.extend(dataset.imported_from.clone().map(|files| Caveat::Imported(side, files)));
    }
    all
}

fn disturbed(dataset: &Dataset) -> RunCount {
    let runs = || dataset.current().flat_map(|(_, point)| point.samples());
    let disturbed = runs().filter(|run| run.warns("disturbed"));
    RunCount { some: disturbed.count(), of: runs().count() }
}
