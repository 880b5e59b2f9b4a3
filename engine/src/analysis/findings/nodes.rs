//! `each = "node"`: the nodes that stand out from the rest of their partition.

use indexmap::IndexMap;

use crate::analysis::grid::Grid;
use crate::analysis::series::{self, SeriesKey};
use crate::analysis::stats::estimate::Estimate;
use crate::analysis::stats::{median, robust_stddev};
use crate::analysis::words::{self, Wording, count, percent};
use crate::model::dataset::{Dataset, Point};

/// A node stands out only if it is this far from the median of the nodes, as a logarithm.
const MIN_GAP: f64 = 0.05;
/// A node stands out only if it is further from that median than so many robust standard deviations.
const DEVIATIONS: f64 = 3.5;
const MAX_NAMED: usize = 6;

/// How one node did at one point, against the others.
struct NodeStanding {
    /// The logarithm of its ratio to them.
    gap: f64,
    /// Its interval, if it has one, does not hold their value.
    is_sure: bool,
}

pub fn finding(dataset: &Dataset) -> Option<String> {
    if !dataset.question.is_for_each_node {
        return None;
    }
    let axis = dataset.axes.iter().position(|axis| &*axis.name == "host")?;
    let (mut by_host, mut wording): (IndexMap<String, Vec<NodeStanding>>, _) = (IndexMap::new(), None);
    for line in Grid::new(dataset).lines(&[axis], true) {
        let mut by_labels: IndexMap<SeriesKey, Vec<(&Point, Estimate)>> = IndexMap::new();
        for point in line.iter().map(|&index| &dataset.points[index]) {
            for series in series::of_metric(point, &dataset.question.metric) {
                wording = Some(Wording::of(series.metric, series.unit, series.better));
                let mean = series.estimate(dataset.question.statistic).filter(|mean| mean.value > 0.0);
                by_labels.entry(series.key()).or_default().extend(mean.map(|mean| (point, mean)));
            }
        }
        for nodes in by_labels.values().filter(|nodes| nodes.len() > 1) {
            let values = || nodes.iter().map(|(_, mean)| mean.value);
            let is_better = |a: f64, b: f64| wording.is_some_and(|wording| wording.is_gain(a / b));
            // Of two, neither is the usual one, so the better is taken for it.
            let usual = if nodes.len() == 2 {
                values().reduce(|a, b| if is_better(a, b) { a } else { b })
            } else {
                median(values())
            }?;
            for (point, mean) in nodes {
                let is_sure = mean.interval().is_none_or(|(low, high)| !(low..=high).contains(&usual));
                let standing = NodeStanding { gap: (mean.value / usual).ln(), is_sure };
                by_host.entry(point.params.get("host")?.to_string()).or_default().push(standing);
            }
        }
    }
    let (wording, metric) = (wording?, &dataset.question.metric);
    let gap =
        |standings: &[NodeStanding]| standings.iter().map(|it| it.gap).sum::<f64>() / standings.len() as f64;
    let spread = if by_host.len() > 3 { robust_stddev(by_host.values().map(|it| gap(it)))? } else { 0.0 };
    let mut apart =
        Vec::from_iter(by_host.iter().filter(|(_, it)| gap(it).abs() > MIN_GAP.max(DEVIATIONS * spread)));
    apart.sort_by(|a, b| gap(b.1).abs().total_cmp(&gap(a.1).abs()));
    let named = |(host, standings): &(&String, &Vec<NodeStanding>)| {
        let is = if standings.iter().any(|it| it.is_sure && it.gap * gap(standings) > 0.0) {
            "is"
        } else {
            "may be"
        };
        let change = wording.change(gap(standings).exp());
        match standings.iter().map(|it| it.gap).max_by(|a, b| a.abs().total_cmp(&b.abs())) {
            Some(widest) if standings.len() > 1 => {
                format!(
                    "{host} {is} {change} on average ({} in one of {} results)",
                    wording.change(widest.exp()),
                    standings.len()
                )
            }
            _ => format!("{host} {is} {change}"),
        }
    };
    let all = count(by_host.len(), "node");
    if apart.is_empty() {
        let widest = by_host.values().flatten().map(|it| it.gap.abs()).reduce(f64::max)?;
        return Some(format!(
            "No node stands out: in {metric}, {all} are within {} of the usual one.",
            percent(widest.exp_m1())
        ));
    }
    let verb = if apart.len() == 1 { "stands" } else { "stand" };
    Some(format!(
        "{} of {all} {verb} out in {metric}: {}.",
        apart.len(),
        words::some_of(apart.iter().map(named), MAX_NAMED)
    ))
}
