//! Which commits of its source a campaign measures, and in which rounds. It is stored with the study.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// The name of the axis.
pub const COMMIT: &str = "commit";
/// The axis's value for the source as the spec gives it.
pub const WORKING_TREE: &str = "working-tree";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Commit {
    pub hash: String,
    /// The author's date, in ISO 8601.
    pub date: String,
    pub subject: String,
    /// The hash of its files, which a new message does not change.
    #[serde(default)]
    pub tree: String,
    /// How many commits of the branch lead to it, itself included.
    pub depth: u32,
    /// The last commit from this one on that has the same source.
    pub last_alike: String,
    /// A rewrite has taken it off the branch.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_gone: bool,
}

/// A hash as people read it.
pub fn short(hash: &str) -> &str {
    hash.get(..10).unwrap_or(hash)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    pub purpose: Purpose,
    /// The least change that counts, as a fraction.
    pub threshold: f64,
    /// There is at least one. All but the last are closed.
    pub rounds: Vec<Round>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// The working tree is held against this revision, which has the name that the user gave.
    Against(String),
    Track(Box<Tracking>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tracking {
    /// Goes up when the history starts anew, so that no earlier run passes for a fresh one.
    pub epoch: u32,
    /// The commits of all rounds and epochs, oldest first.
    pub commits: Vec<Commit>,
    pub inquiry: Inquiry,
    /// The commits that came while the inquiry was under way.
    pub waiting: Option<Inquiry>,
    /// The newest commit that gave results in a finished inquiry.
    pub reached: Option<Commit>,
    /// For each commit that gave results in a finished inquiry, the points at which it gave none.
    #[serde(default)]
    pub lacking: BTreeMap<String, BTreeSet<String>>,
    /// The range of the last call, if it had no new commit to measure.
    pub idle: Option<Inquiry>,
    /// The branch that a call without a range follows.
    pub branch: Option<String>,
}

/// The search for the steps in one range of commits.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Inquiry {
    /// The range's first commit and those that change the source, oldest first.
    pub line: Vec<Commit>,
    /// For each point that has no result at the range's first commit, the last commit before it that has one.
    #[serde(default)]
    pub baselines: BTreeMap<String, String>,
    /// The commits that change the source, from the oldest baseline until the line begins.
    #[serde(default)]
    pub earlier: Vec<Commit>,
    /// The branch that the range ends at, if any.
    pub branch: Option<String>,
    /// The most runs for each point.
    pub budget: u32,
    pub every: Option<usize>,
    pub first_round: usize,
    pub is_finished: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub trials: Vec<Trial>,
    /// The steps that the round is to confirm.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<Suspect>,
}

/// The runs that a round makes of each point of one commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub commit: String,
    pub repeats: Range<u32>,
    /// Its round was closed although some of these runs had not succeeded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_gaps: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    pub after: String,
    pub commit: String,
    /// How many commits that change the source follow `after`, up to and with `commit`.
    pub candidates: usize,
    pub is_worse: bool,
    pub threshold: f64,
    /// The points that it says nothing of, because they have results at other commits than the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
}

impl History {
    /// It has the working tree alone, which is enough to check a spec and to find its source.
    pub fn placeholder() -> Self {
        let mut history =
            Self { purpose: Purpose::Against(String::new()), threshold: 0.0, rounds: Vec::new() };
        history.add_round([(WORKING_TREE.to_owned(), 1)], Vec::new());
        history
    }

    pub fn tracking(&self) -> Option<&Tracking> {
        match &self.purpose {
            Purpose::Against(_) => None,
            Purpose::Track(tracking) => Some(tracking),
        }
    }

    pub fn tracking_mut(&mut self) -> Option<&mut Tracking> {
        match &mut self.purpose {
            Purpose::Against(_) => None,
            Purpose::Track(tracking) => Some(tracking),
        }
    }

    /// The latest trial of each commit, in the order of the axis.
    pub fn latest_trials(&self) -> IndexMap<&str, &Trial> {
        let trials = self.rounds.iter().flat_map(|round| &round.trials);
        let mut latest = IndexMap::<_, _>::from_iter(trials.map(|trial| (trial.commit.as_str(), trial)));
        if let Some(tracking) = self.tracking() {
            latest.sort_by_cached_key(|hash, _| tracking.commit(hash).map(|commit| commit.depth));
        }
        latest
    }

    /// Each commit's repeats go on from those that it has.
    pub fn add_round(&mut self, runs: impl IntoIterator<Item = (String, u32)>, suspects: Vec<Suspect>) {
        let latest = self.latest_trials();
        let trial = |(commit, runs): (String, u32)| {
            let first = latest.get(commit.as_str()).map_or(1, |earlier| earlier.repeats.end);
            Trial { commit, repeats: first..first + runs, has_gaps: false }
        };
        let trials = runs.into_iter().map(trial).collect();
        self.rounds.push(Round { trials, suspects });
    }

    /// The rounds that will get no more runs, and the one that may.
    pub fn closed_and_open(&self) -> (&[Round], Option<&Round>) {
        match self.rounds.split_last() {
            Some((last, closed)) if self.tracking().is_none_or(|it| !it.inquiry.is_finished) => {
                (closed, Some(last))
            }
            _ => (&self.rounds, None),
        }
    }
}

impl Tracking {
    pub fn commit(&self, hash: &str) -> Option<&Commit> {
        self.commits.iter().find(|commit| commit.hash == hash)
    }

    /// The baselines of an inquiry that goes on from this commit.
    pub fn baselines(&self, first: &Commit) -> BTreeMap<String, String> {
        let baseline = |point: &String| {
            let mut before = self.commits.iter().rev().filter(|it| !it.is_gone && it.depth < first.depth);
            let last =
                before.find(|it| self.lacking.get(&it.hash).is_some_and(|own| !own.contains(point)))?;
            Some((point.clone(), last.hash.clone()))
        };
        self.lacking.get(&first.hash).into_iter().flatten().filter_map(baseline).collect()
    }
}

impl Inquiry {
    /// The earlier commits and then the line. A commit's place is counted along these.
    pub fn commits(&self) -> Vec<&Commit> {
        self.earlier.iter().chain(&self.line).collect()
    }

    /// The place of the first commit whose results count at this point.
    pub fn start_of(&self, point: &str) -> usize {
        let baseline = self.baselines.get(point);
        self.earlier.iter().position(|commit| Some(&commit.hash) == baseline).unwrap_or(self.earlier.len())
    }

    pub fn is_baseline(&self, hash: &str) -> bool {
        self.baselines.values().any(|baseline| baseline == hash)
    }
}

/// A history as the results of one case need it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryOutline {
    pub history: History,
    /// How many repeats each point has.
    pub repeats: Vec<u32>,
}
