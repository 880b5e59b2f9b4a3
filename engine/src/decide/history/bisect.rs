//! Which commits of a line to measure next: a spread, then rounds that narrow each step, and last a fresh look at both
//! sides of each. Runs are counted for one point, and every point gets them.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::history::steps::{Effect, Line, Sample, Step};

/// Each round waits in the queue.
pub const MAX_ROUNDS: usize = 8;
/// Fewer runs could not both find a step and confirm it.
pub const LEAST_BUDGET: u32 = 12;
const SPREAD: usize = 12;
/// The runs of the line's two ends in the first round. Wherever a step is, they differ by it.
const AT_THE_ENDS: u32 = 4;
/// Narrowing goes on until the step is this surely at one commit.
const SETTLED: f64 = 0.995;
/// The chance that a step is between the two commits that are to confirm it. A bracket that misses its step is not
/// confirmed, so a narrow one risks silence and not a wrong name.
const BRACKETED: f64 = 0.88;
/// These are logarithms of Bayes factors: from which a step is worth confirming, and from which it needs no more runs
/// to show that it exists.
const SUSPECT: f64 = -2.0;
const LIKELY: f64 = 1.0;
/// The most new commits that a round builds for one step.
const PROBES: usize = 3;
/// The most runs of each, and the runs on each side of a confirmation, for each hundred of the budget.
const PROBING: u32 = 8;
const CONFIRMING: std::ops::RangeInclusive<u32> = 4..=18;

#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// The length of the line.
    pub commits: usize,
    pub budget: u32,
    /// The least change that counts, as a fraction.
    pub threshold: f64,
    /// The first round takes every so many commits, in place of a spread.
    pub every: Option<usize>,
}

impl Terms {
    pub fn default_budget(commits: usize, every: Option<usize>) -> u32 {
        let beyond_the_spread = every.map_or(0, |every| commits.div_ceil(every).saturating_sub(SPREAD));
        ((16 + 8 * commits).min(100) + beyond_the_spread) as u32
    }

    fn max_builds(&self) -> usize {
        (self.budget as usize * 2 / 5).max(40) + self.every.map_or(0, |every| self.commits / every)
    }
}

/// What the rounds so far have brought.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub samples: Vec<Sample>,
    /// The commits that were asked for, whether or not they gave samples.
    pub tried: BTreeSet<usize>,
    /// How many commits at the line's start were settled before. They are among the tried ones, and cost no builds.
    pub settled: usize,
    pub spent: u32,
    pub rounds: usize,
}

impl Evidence {
    /// The commits at which each point has samples.
    pub fn commits_by_point(&self) -> BTreeMap<usize, BTreeSet<usize>> {
        let mut commits = BTreeMap::<_, BTreeSet<_>>::new();
        for sample in &self.samples {
            commits.entry(sample.point).or_default().insert(sample.commit);
        }
        commits
    }

    /// Points share a line only if they have samples at the same commits, since a step that one of them can place
    /// exactly may have several candidates at another.
    fn lines(&self) -> Vec<Line> {
        let commits = self.commits_by_point();
        let line = |shared: &BTreeSet<usize>| {
            let points = BTreeSet::from_iter(commits.iter().filter(|it| it.1 == shared).map(|it| *it.0));
            Line::new(&Vec::from_iter(self.samples.iter().copied().filter(|it| points.contains(&it.point))))
        };
        BTreeSet::from_iter(commits.values()).into_iter().map(line).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NextRound {
    /// The runs of each commit.
    pub runs: BTreeMap<usize, u32>,
    /// A round that has any is the last.
    pub confirms: Vec<Bracket>,
}

/// Two measured commits with a suspected step between them.
#[derive(Clone, Debug, PartialEq)]
pub struct Bracket {
    pub after: usize,
    pub commit: usize,
    pub is_worse: bool,
    /// The points that it is about.
    pub points: BTreeSet<usize>,
}

impl NextRound {
    fn ask(&mut self, commit: usize, runs: u32) {
        let own = self.runs.entry(commit).or_default();
        *own = runs.max(*own);
    }

    fn total(&self) -> u32 {
        self.runs.values().sum()
    }

    /// Takes runs from the commits that have most. Returns nothing if a commit would be left with under `least`.
    fn within(mut self, budget: u32, least: u32) -> Option<Self> {
        while self.total() > budget {
            *self.runs.values_mut().max().filter(|runs| **runs > least)? -= 1;
        }
        (!self.runs.is_empty()).then_some(self)
    }
}

pub fn first_round(terms: &Terms) -> NextRound {
    let last = terms.commits.saturating_sub(1);
    let commits: BTreeSet<usize> = match terms.every {
        Some(every) => (0..last).step_by(every).chain([last]).collect(),
        None => {
            let gaps = (terms.budget as usize / 6).clamp(2, SPREAD) - 1;
            (0..=gaps).map(|place| (place * last + gaps / 2) / gaps).collect()
        }
    };
    let at_the_ends = (terms.budget / 6).min(AT_THE_ENDS);
    let runs = |commit| if commit == 0 || commit == last { at_the_ends } else { 1 };
    NextRound {
        runs: commits.into_iter().map(|commit| (commit, runs(commit))).collect(),
        confirms: Vec::new(),
    }
}

/// Returns nothing once there is no step to narrow or to confirm.
pub fn next_round(terms: &Terms, evidence: &Evidence) -> Option<NextRound> {
    let lines = evidence.lines();
    let steps =
        Vec::from_iter(lines.iter().flat_map(|line| line.steps().into_iter().map(move |it| (it, line))));
    let large = steps.iter().filter(|(step, _)| step.bound > terms.threshold.ln_1p());
    let mut leads = Vec::from_iter(large.filter_map(|(step, line)| Lead::new(step, line, evidence, terms)));
    leads.sort_by(|a, b| b.step.log_bayes_factor.total_cmp(&a.step.log_bayes_factor));
    let left = terms.budget.saturating_sub(evidence.spent);
    let reserved: u32 = leads.iter().map(|lead| 2 * lead.confirming_runs()).sum();
    let spare = left.saturating_sub(reserved.min(terms.budget * 2 / 5));
    narrowing(terms, evidence, &lines, &leads, spare).or_else(|| confirming(evidence, &leads, left))
}

fn narrowing(
    terms: &Terms,
    evidence: &Evidence,
    lines: &[Line],
    leads: &[Lead],
    spare: u32,
) -> Option<NextRound> {
    let rounds_left = (MAX_ROUNDS - 1).checked_sub(evidence.rounds).filter(|left| *left > 0)?;
    let mut builds_left = terms.max_builds().saturating_sub(evidence.tried.len() - evidence.settled);
    let mut round = NextRound::default();
    let mut add = |commits: Vec<(usize, u32)>| {
        let mut more = round.clone();
        let mut builds = 0;
        for (commit, runs) in commits {
            let is_new = !evidence.tried.contains(&commit) && !more.runs.contains_key(&commit);
            if !is_new || builds < builds_left {
                builds += usize::from(is_new);
                more.ask(commit, runs);
            }
        }
        if more.runs.len() <= spare as usize {
            builds_left -= builds;
            round = more;
        }
    };
    leads.iter().filter(|lead| !lead.is_settled()).for_each(|lead| add(lead.probes()));
    lines.iter().for_each(|line| add(beyond_the_measured(evidence, &line.measured)));
    let share = (spare / rounds_left as u32).max(2 * round.runs.len() as u32).min(spare);
    round.within(share, 1).filter(|round| round.runs.len() > 1)
}

/// Where the line's ends fail, these are commits from the stretches that they leave open, each with a neighbour that works.
fn beyond_the_measured(evidence: &Evidence, measured: &[usize]) -> Vec<(usize, u32)> {
    let (Some(&first), Some(&last)) = (measured.first(), measured.last()) else { return Vec::new() };
    let before = evidence.tried.range(..first).next_back().map(|failed| (failed + 1..first, first));
    let after = evidence.tried.range(last + 1..).next().map(|failed| (last + 1..*failed, last));
    let open = before.into_iter().chain(after).filter(|(stretch, _)| !stretch.is_empty());
    let commits =
        open.flat_map(|(stretch, known)| evenly(&Vec::from_iter(stretch), PROBES).into_iter().chain([known]));
    commits.map(|commit| (commit, 2)).collect()
}

fn evenly(commits: &[usize], count: usize) -> BTreeSet<usize> {
    (1..=count).filter_map(|place| commits.get(place * commits.len() / (count + 1)).copied()).collect()
}

fn confirming(evidence: &Evidence, leads: &[Lead], left: u32) -> Option<NextRound> {
    let commits = evidence.commits_by_point();
    let mut round = NextRound::default();
    for lead in leads.iter().filter(|lead| lead.step.log_bayes_factor > SUSPECT) {
        let (after, commit) = lead.bracket(BRACKETED);
        let is_apart = |other: &Bracket| other.commit <= after || commit <= other.after;
        let is_free =
            |point: &usize| round.confirms.iter().all(|it| is_apart(it) || !it.points.contains(point));
        let within = |point: &usize| commits[point].range(after..=commit);
        let is_alike = |point: &usize| within(point).eq(within(&lead.effect.point));
        let points = BTreeSet::from_iter(commits.keys().copied().filter(|it| is_free(it) && is_alike(it)));
        if points.contains(&lead.effect.point) && 3 * (round.runs.len() as u32 + 2) <= left {
            round.confirms.push(Bracket { after, commit, is_worse: lead.effect.size > 0.0, points });
            [after, commit].into_iter().for_each(|side| round.ask(side, lead.confirming_runs()));
        }
    }
    round.within(left, 2)
}

/// A step that may be large enough to count.
struct Lead<'a> {
    step: &'a Step,
    effect: &'a Effect,
    /// The commits that have samples at the effect's point, each with the chance that the step is there or before.
    usable: Vec<(usize, f64)>,
    tried: &'a BTreeSet<usize>,
    /// The hundreds of runs in the budget, and at least 1.
    scale: u32,
}

impl<'a> Lead<'a> {
    fn new(step: &'a Step, line: &Line, evidence: &'a Evidence, terms: &Terms) -> Option<Self> {
        let effect = step.clearest()?;
        let chances = [0.0].iter().chain(&step.posterior).scan(0.0, |sum, own| {
            *sum += own;
            Some(*sum)
        });
        let usable = line.measured.iter().copied().zip(chances);
        Some(Self {
            step,
            effect,
            usable: usable.collect(),
            tried: &evidence.tried,
            scale: (terms.budget / 100).max(1),
        })
    }

    /// The nearest two usable commits that have the step between them with this chance, or else the outermost.
    fn bracket(&self, chance: f64) -> (usize, usize) {
        let from = |(place, (after, before)): (usize, &(usize, f64))| {
            let (commit, _) = self.usable[place..].iter().find(|(_, reached)| reached - before >= chance)?;
            Some((*after, *commit))
        };
        let nearest =
            self.usable.iter().enumerate().filter_map(from).min_by_key(|(after, commit)| commit - after);
        nearest.unwrap_or((self.usable[0].0, self.usable[self.usable.len() - 1].0))
    }

    /// Whether no commit that could be measured is left in its bracket.
    fn is_settled(&self) -> bool {
        let (after, commit) = self.bracket(SETTLED);
        let has_failed =
            |between: usize| self.tried.contains(&between) && self.usable.iter().all(|it| it.0 != between);
        self.step.log_bayes_factor > LIKELY && (after + 1..commit).all(has_failed)
    }

    /// The runs a side at which the step is this many standard errors.
    fn runs_for(&self, errors: f64) -> u32 {
        (2.0 * (errors * self.effect.noise / self.effect.size).powi(2)).ceil() as u32
    }

    fn confirming_runs(&self) -> u32 {
        // A step that was picked for being the largest seems larger than it is.
        self.runs_for(5.0).clamp(*CONFIRMING.start(), CONFIRMING.end() * self.scale)
    }

    /// Both sides of the step, which show this round's levels, and commits that divide its chances evenly.
    fn probes(&self) -> Vec<(usize, u32)> {
        let (after, commit) = self.bracket(SETTLED);
        let runs = self.runs_for(3.0).clamp(1, PROBING * self.scale);
        let mut probes = vec![(after, runs), (commit, runs)];
        let mut untried = Vec::from_iter((after + 1..commit).filter(|between| !self.tried.contains(between)));
        for place in 1..=PROBES {
            let wanted = place as f64 / (PROBES + 1) as f64;
            let usable = self.usable.iter().map(|it| it.0).filter(|it| (after + 1..commit).contains(it));
            let miss = |candidate: &usize| (self.chance_by(*candidate) - wanted).abs();
            let nearest = usable.chain(untried.iter().copied()).min_by(|a, b| miss(a).total_cmp(&miss(b)));
            untried.retain(|other| Some(*other) != nearest);
            probes.extend(nearest.map(|nearest| (nearest, runs)));
        }
        probes
    }

    /// The chance that the step is at this commit or before, which rises evenly between the usable ones.
    fn chance_by(&self, commit: usize) -> f64 {
        let next = self.usable.partition_point(|it| it.0 < commit).clamp(1, self.usable.len() - 1);
        let [(from, low), (to, high)] = [self.usable[next - 1], self.usable[next]];
        low + (high - low) * (commit as f64 - from as f64) / (to - from) as f64
    }
}
