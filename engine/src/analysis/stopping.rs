//! `stop_below`: a curve's sizes run from the smallest up, until one is surely under that efficiency.
//!
//! Nothing of this is stored. It follows from the results, so every process decides alike, and a lower limit lets
//! the skipped sizes run.

use std::collections::{HashMap, HashSet};

use super::grid::Grid;
use super::views::scaling::{self, Curve, CurvePoint};
use super::{series, sweeps};
use crate::model::dataset::{Dataset, Point, Run};
use crate::model::measure::Better;
use crate::model::state::State;

/// Why a point's runs are not to be started. A point on several curves has the greatest of its reasons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    /// A smaller size has yet to end.
    Waiting,
    Skipped,
}

/// Returns the points that are held, by their indices. `will_run` says whether a repeat of a point is being waited for.
pub fn holds(dataset: &Dataset, will_run: &dyn Fn(usize, u32) -> bool) -> HashMap<usize, Hold> {
    let Some(limit) = dataset.question.stop_below.filter(|_| dataset.question.kind.is_matrix()) else {
        return HashMap::new();
    };
    // A point that one curve skips must not keep another curve waiting.
    let mut skipped = HashSet::new();
    loop {
        let holds = along_curves(dataset, limit, &|index, repeat| {
            !skipped.contains(&index) && will_run(index, repeat)
        });
        let known = skipped.len();
        skipped.extend(holds.iter().filter(|(_, hold)| **hold == Hold::Skipped).map(|(index, _)| *index));
        if skipped.len() == known {
            return holds;
        }
    }
}

fn along_curves(
    dataset: &Dataset,
    limit: f64,
    will_run: &dyn Fn(usize, u32) -> bool,
) -> HashMap<usize, Hold> {
    let mut holds = HashMap::new();
    let curves = scaling::curves(dataset);
    let mut places: HashMap<(&str, usize), Vec<(&Curve, &CurvePoint)>> = HashMap::new();
    for curve in &curves {
        for member in &curve.points {
            places.entry((&curve.over, member.index)).or_default().push((curve, member));
        }
    }
    for sweep in sweeps::find(dataset, &Grid::new(dataset)) {
        let sizes = by_size(dataset, &sweep);
        // No efficiency is known before the baseline and one larger size have run.
        let first_judged = baseline_among(dataset, &sweep, &sizes) + 1;
        let on_curves = |index: usize| places.get(&(&*sweep.over, index)).map_or(&[][..], Vec::as_slice);
        let mut hold: Option<Hold> = None;
        let mut is_open = false;
        let mut was_under = false;
        for (place, points) in sizes.iter().enumerate() {
            if let Some(hold) = hold {
                for index in points {
                    holds.entry(*index).and_modify(|known| *known = hold.max(*known)).or_insert(hold);
                }
                continue;
            }
            is_open |= points.iter().any(|&index| {
                dataset.points[index].runs.iter().any(|run| is_to_come(run) && will_run(index, run.repeat))
            });
            if place < first_judged {
                continue;
            }
            let measured = Vec::from_iter(points.iter().flat_map(|index| on_curves(*index)));
            let is_under = !measured.is_empty()
                && measured.iter().all(|(curve, member)| kindest(curve, member).is_some_and(|it| it < limit));
            // One slow run may be bad luck, so it takes a second one: a repeat, or the size before.
            let is_sure = was_under || measured.iter().all(|(_, member)| member.mean.n > 1);
            if is_open {
                hold = Some(Hold::Waiting);
            } else if is_under && is_sure {
                hold = Some(Hold::Skipped);
            }
            was_under = is_under;
        }
    }
    holds
}

fn is_to_come(run: &Run) -> bool {
    matches!(run.outcome.state, State::Pending | State::Queued | State::Running | State::Cancelled)
}

/// The sweep's points in groups of one size, from the smallest.
fn by_size(dataset: &Dataset, sweep: &sweeps::Sweep) -> Vec<Vec<usize>> {
    let name = scaling::size_name(dataset, sweep);
    let size = |index: &usize| scaling::size(&dataset.points[*index], name);
    let mut points = sweep.points.clone();
    points.sort_by(|a, b| size(a).total_cmp(&size(b)));
    points.chunk_by(|a, b| size(a) == size(b)).map(<[_]>::to_vec).collect()
}

fn baseline_among(dataset: &Dataset, sweep: &sweeps::Sweep, sizes: &[Vec<usize>]) -> usize {
    let mut wanted = dataset.question.baseline.clone();
    wanted.retain(|name, _| sweeps::varies(dataset, &sweep.points, name));
    let is_baseline = |index: &usize| {
        wanted.iter().all(|(name, value)| sweeps::has_value(&dataset.points[*index], name, value))
    };
    sizes.iter().position(|points| points.iter().any(is_baseline)).unwrap_or(0)
}

/// The efficiency of the point's best run, against the baseline's median. Of two middle runs, the worse one counts.
fn kindest(curve: &Curve, member: &CurvePoint) -> Option<f64> {
    // Returns the runs from the best to the worst, each as a multiple of the time that the point's estimate has.
    let slowdowns = |point: &Point, estimate: f64| {
        let series =
            series::of_metric(point, curve.metric).into_iter().find(|it| it.labels == curve.labels)?;
        let slowdown = |value: &f64| match series.better {
            Better::Lower => value / estimate,
            Better::Higher => estimate / value,
        };
        let mut all = Vec::from_iter(series.values.iter().map(slowdown));
        all.sort_by(f64::total_cmp);
        Some(all)
    };
    let of_base = slowdowns(curve.base().point, curve.base().mean.value)?;
    let best = slowdowns(member.point, member.mean.value)?[0];
    Some(member.efficiency()? * of_base[of_base.len() / 2] / best)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::testing::{Study, number};

    /// Runs a study round by round, and returns the ranks and threads of the points that never ran.
    fn left_out(mut dataset: Dataset) -> Vec<(f64, f64)> {
        dataset.question.stop_below = Some(0.3);
        let finished = dataset.points.clone();
        dataset
            .points
            .iter_mut()
            .flat_map(|point| &mut point.runs)
            .for_each(|run| run.outcome.state = State::Pending);
        loop {
            let holds = holds(&dataset, &|_, _| true);
            let to_run =
                Vec::from_iter((0..finished.len()).filter(|index| !dataset.points[*index].has_result()));
            if to_run.iter().all(|index| holds.contains_key(index)) {
                assert!(to_run.iter().all(|index| holds[index] == Hold::Skipped), "{holds:?}");
                let place = |index: &usize| {
                    (number(&finished[*index], "ranks"), number(&finished[*index], "threads"))
                };
                return to_run.iter().map(place).collect();
            }
            for index in to_run.into_iter().filter(|index| !holds.contains_key(index)) {
                dataset.points[index] = finished[index].clone();
            }
        }
    }

    #[test]
    fn curves_that_cross_do_not_wait_for_each_other_for_ever() {
        let study = || Study::new().numbers("ranks", [1, 2, 4, 8]).numbers("threads", [1, 2, 4, 8]).repeat(2);
        let ideal = |point: &Point| 100.0 / number(point, "ranks") / number(point, "threads");
        assert_eq!(left_out(study().times(|point, _| ideal(point))), []);
        // Threads are of no use to a single rank.
        let dataset =
            study().times(|point, _| if number(point, "ranks") == 1.0 { 100.0 } else { ideal(point) });
        assert_eq!(left_out(dataset), [(1.0, 8.0)]);
    }

    #[test]
    fn no_size_up_to_the_baseline_is_judged() {
        let study = Study::new().numbers("ranks", [1, 2, 4, 8, 16]).numbers("threads", [1]).repeat(2);
        let mut dataset = study.times(|point, _| if number(point, "ranks") < 4.0 { 9000.0 } else { 100.0 });
        dataset.question.baseline.insert("ranks".into(), crate::model::value::Value::Int(4));
        assert_eq!(left_out(dataset), []);
    }
}
