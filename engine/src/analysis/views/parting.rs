//! Where a variant's message-size curve is apart from its baseline's.

use crate::analysis::stats::ratio::Verdict;
use crate::analysis::stats::verdicts::Contrast;

/// Curves closer than this count as one.
const GAP: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Apart {
    /// It is on one side of the baseline at every size, so there is no size at which they part.
    Everywhere,
    Between {
        from: f64,
        to: f64,
    },
}

/// Whether it is above the baseline, if the ratio is far enough from 1 to matter.
fn side(contrast: &Contrast) -> Option<bool> {
    contrast.value().filter(|ratio| (ratio - 1.0).abs() > GAP).map(|ratio| ratio > 1.0)
}

fn is_clear(contrast: &Contrast) -> bool {
    side(contrast).is_some() && !contrast.ratio.is_some_and(|ratio| ratio.may_be_one())
}

/// One hiccup makes a size's interval so wide that it says nothing. Such a size takes the side of its clear neighbours.
fn side_among_neighbours(curve: &[(f64, &Contrast)], place: usize) -> Option<bool> {
    let own = curve[place].1;
    let around = [place.checked_sub(1), Some(place + 1)];
    let neighbours = Vec::from_iter(around.into_iter().filter_map(|place| Some(curve.get(place?)?.1)));
    let (Some(first), Some((low, high))) = (neighbours.first(), own.interval()) else { return side(own) };
    let is_covered = |other: &&Contrast| {
        is_clear(other)
            && side(other) == side(first)
            && other.value().is_some_and(|it| (low..=high).contains(&it))
    };
    let is_inside = neighbours.len() == 2;
    if is_inside && !is_clear(own) && neighbours.iter().all(is_covered) { side(first) } else { side(own) }
}

/// The longest stretch of sizes that are apart in one direction, if it is more than a blip. `curve` is by size.
pub fn find(curve: &[(f64, &Contrast)]) -> Option<Apart> {
    let sides =
        Vec::from_iter((0..curve.len()).map(|place| (side_among_neighbours(curve, place), curve[place])));
    let largest = curve.last()?.0;
    let lasting = sides.chunk_by(|a, b| a.0 == b.0).filter(|stretch| {
        let verdicts = || stretch.iter().map(|(_, (_, contrast))| contrast.verdict);
        let reaches_end = stretch.last().is_some_and(|(_, (size, _))| *size == largest);
        let is_long = stretch.len() >= if reaches_end { 2 } else { 3 };
        let is_untested = verdicts().all(|verdict| verdict == Verdict::Untested);
        stretch[0].0.is_some() && (verdicts().any(Verdict::is_difference) || (is_untested && is_long))
    });
    let longest = lasting.max_by_key(|stretch| stretch.len())?;
    if longest.len() == curve.len() {
        return Some(Apart::Everywhere);
    }
    let clear = || longest.iter().filter(|(_, (_, contrast))| is_clear(contrast)).map(|(_, (size, _))| *size);
    Some(Apart::Between { from: clear().next()?, to: clear().next_back()? })
}
