//! Which of a program's timers hold which. A log seldom says, so this goes by their names and by their sums at all
//! points of a curve. Where neither tells, it says so rather than guess.

use crate::analysis::views::phases::is_total;

/// Timers are rounded, and may each be the longest of any rank, so they may exceed what holds them by this factor.
const SLACK: f64 = 1.05;
/// Timers that come to this part of a time at every point are taken to be its division.
const COVERING: f64 = 0.95;
/// Times that agree within this fraction at every point are the same.
const SAME: f64 = 0.01;
/// All subsets of so many timers can be tried.
const MAX_SEARCHED: usize = 14;

pub struct Timer {
    pub name: String,
    /// Its mean at each point.
    pub seconds: Vec<f64>,
}

/// A timer, by its index, and those directly inside it.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub timer: usize,
    pub inside: Vec<Node>,
}

pub struct Nesting<'t> {
    timers: &'t [Timer],
}

pub fn fits(part: &[f64], whole: &[f64]) -> bool {
    part.iter().zip(whole).all(|(part, whole)| *part <= SLACK * whole)
}

/// The least fraction of the whole that the part is at any point.
pub fn coverage(part: &[f64], whole: &[f64]) -> f64 {
    part.iter().zip(whole).map(|(part, whole)| part / whole).fold(f64::INFINITY, f64::min)
}

/// The largest fraction by which the part differs from the whole at any point.
fn gap(part: &[f64], whole: &[f64]) -> f64 {
    part.iter().zip(whole).map(|(part, whole)| (part / whole - 1.0).abs()).fold(0.0, f64::max)
}

/// The names that may hold this one, nearest first: `a/b` and `a` for `a/b/c`.
fn paths_above(name: &str) -> impl Iterator<Item = &str> {
    let ends = name.rmatch_indices(['/', '.', ':', '>', '|', ' ']);
    ends.map(|(end, _)| name[..end].trim_end_matches(['-', ':', ' ']))
}

fn indentation(name: &str) -> usize {
    name.len() - name.trim_start().len()
}

impl<'t> Nesting<'t> {
    pub fn new(timers: &'t [Timer]) -> Self {
        Self { timers }
    }

    /// Whether a timer's name or length makes it the whole over again.
    pub fn is_whole(&self, timer: usize, whole: Option<&[f64]>) -> bool {
        let Timer { name, seconds } = &self.timers[timer];
        is_total(name) || whole.is_some_and(|whole| coverage(seconds, whole) >= COVERING)
    }

    /// Sums that agree at a single point may do so by chance.
    fn can_compare_sums(&self) -> bool {
        self.timers.iter().all(|timer| timer.seconds.len() > 1)
    }

    fn own(&self, node: &Node) -> &'t [f64] {
        &self.timers[node.timer].seconds
    }

    pub fn sum<'n>(&self, nodes: impl IntoIterator<Item = &'n Node>) -> Vec<f64> {
        let mut sum = vec![0.0; self.timers.first().map_or(0, |timer| timer.seconds.len())];
        for node in nodes {
            sum.iter_mut().zip(self.own(node)).for_each(|(sum, seconds)| *sum += seconds);
        }
        sum
    }

    /// The tree that paths or indentation spell. Where a timer's children exceed it, it is a time without them.
    pub fn by_names(&self) -> Vec<Node> {
        let by_name = std::collections::HashMap::<&str, usize>::from_iter(
            self.timers.iter().enumerate().map(|(index, timer)| (timer.name.as_str(), index)),
        );
        let mut children = vec![Vec::new(); self.timers.len()];
        let mut roots = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        for (index, Timer { name, .. }) in self.timers.iter().enumerate() {
            open.retain(|&above| indentation(&self.timers[above].name) < indentation(name));
            let by_path = paths_above(name).filter(|_| open.is_empty()).find_map(|path| by_name.get(path));
            match open.last().or(by_path
                .filter(|&&above| indentation(&self.timers[above].name) == 0 && indentation(name) == 0))
            {
                Some(&parent) => children[parent].push(index),
                None => roots.push(index),
            }
            open.push(index);
        }
        roots.into_iter().flat_map(|root| self.grown(root, &children)).collect()
    }

    fn grown(&self, timer: usize, children: &[Vec<usize>]) -> Vec<Node> {
        let inside = Vec::from_iter(children[timer].iter().flat_map(|&child| self.grown(child, children)));
        match fits(&self.sum(&inside), &self.timers[timer].seconds) {
            true => vec![Node { timer, inside }],
            false => [Node { timer, inside: Vec::new() }].into_iter().chain(inside).collect(),
        }
    }

    /// Arranges timers that all lie within one time, if that is known, so that those side by side do not overlap.
    /// Gives nothing if they overlap in a way that cannot be told.
    pub fn within(&self, mut nodes: Vec<Node>, whole: Option<&[f64]>) -> Option<Vec<Node>> {
        let sum = self.sum(&nodes);
        let is_division = whole.is_some_and(|whole| {
            let is_part = |node: &Node| {
                !is_total(&self.timers[node.timer].name)
                    && gap(self.own(node), whole) >= SAME.min(gap(&sum, whole))
            };
            fits(&sum, whole) && coverage(&sum, whole) >= COVERING && nodes.iter().all(is_part)
        });
        if nodes.len() < 2 || is_division {
            return Some(nodes);
        }
        let holds_all = |holder: &Node| {
            self.is_whole(holder.timer, whole)
                && nodes.iter().all(|node| fits(self.own(node), self.own(holder)))
        };
        let size = |place: &usize| self.own(&nodes[*place]).iter().sum::<f64>();
        let holders = (0..nodes.len()).rev().filter(|place| holds_all(&nodes[*place]));
        if let Some(place) = holders.max_by(|a, b| size(a).total_cmp(&size(b))) {
            let holder = nodes.remove(place);
            return Some(vec![self.holding(holder, nodes)?]);
        }
        let nodes = self.under_subtotals(nodes);
        match whole {
            Some(whole) if !fits(&self.sum(&nodes), whole) => self.divided(nodes, whole),
            _ => Some(nodes),
        }
    }

    fn holding(&self, holder: Node, more: Vec<Node>) -> Option<Node> {
        let whole = self.own(&holder);
        let mut all = [holder.inside, more].concat();
        all.sort_by_key(|node| node.timer);
        Some(Node { timer: holder.timer, inside: self.within(all, Some(whole))? })
    }

    /// Puts each run of timers under the one just before or after it that is its sum.
    fn under_subtotals(&self, mut nodes: Vec<Node>) -> Vec<Node> {
        let mut place = 0;
        while place < nodes.len() && self.can_compare_sums() {
            let own = self.own(&nodes[place]);
            let is_free = nodes[place].inside.is_empty();
            let after = self.run_to(own, nodes[place + 1..].iter()).map(|count| place + 1..place + 1 + count);
            let before = self.run_to(own, nodes[..place].iter().rev()).map(|count| place - count..place);
            if let Some(run) = after.or(before).filter(|_| is_free) {
                let holder = place.min(run.start);
                let inside = Vec::from_iter(nodes.drain(run));
                nodes[holder].inside = inside;
                // A timer further up may be the sum of this one and others.
                place = 0;
            } else {
                place += 1;
            }
        }
        nodes
    }

    /// How many of these timers, and at least two, add up to the target.
    fn run_to<'n>(&self, target: &[f64], nodes: impl Iterator<Item = &'n Node>) -> Option<usize> {
        let mut left = target.to_vec();
        for (count, node) in (1..).zip(nodes) {
            left.iter_mut().zip(self.own(node)).for_each(|(left, seconds)| *left -= seconds);
            let gaps = || left.iter().zip(target).map(|(left, target)| left / target);
            if gaps().all(|gap| gap.abs() <= SAME) {
                return (count > 1).then_some(count);
            }
            if gaps().any(|gap| gap < -SAME || gap.is_nan()) {
                break;
            }
        }
        None
    }

    /// Finds among timers that overlap the only ones that add up to the whole. Each of the rest goes inside the one that
    /// alone can hold it.
    fn divided(&self, nodes: Vec<Node>, whole: &[f64]) -> Option<Vec<Node>> {
        if nodes.len() > MAX_SEARCHED || !self.can_compare_sums() {
            return None;
        }
        let is_in = |subset: u32, place: usize| subset >> place & 1 == 1;
        let members = |subset: u32| (0..nodes.len()).filter(move |&place| is_in(subset, place));
        let holders = |subset: u32, node: &Node| {
            Vec::from_iter(members(subset).filter(|&top| fits(self.own(node), self.own(&nodes[top]))))
        };
        let divides = |subset: &u32| {
            gap(&self.sum(members(*subset).map(|place| &nodes[place])), whole) <= SAME
                && nodes.iter().all(|node| !holders(*subset, node).is_empty())
        };
        let [subset] = Vec::from_iter((1..1u32 << nodes.len()).filter(divides).take(2))[..] else {
            return None;
        };
        let mut held = vec![Vec::new(); nodes.len()];
        for (_, node) in nodes.iter().enumerate().filter(|(place, _)| !is_in(subset, *place)) {
            let [only] = holders(subset, node)[..] else { return None };
            held[only].push(node.clone());
        }
        members(subset).map(|top| self.holding(nodes[top].clone(), std::mem::take(&mut held[top]))).collect()
    }
}
