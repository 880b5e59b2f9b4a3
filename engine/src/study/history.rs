//! From what `run --against` or `track` asks for to the history that is stored with the study.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use crate::decide::history::begin;
use crate::decide::history::bisect::{LEAST_BUDGET, Terms};
use crate::error::{Error, Result, count};
use crate::model::files::Request;
use crate::model::history::{Commit, History, Inquiry, Purpose, Tracking, WORKING_TREE};
use crate::plan::Draft;
use crate::snapshot::repository::Repository;

/// How far back a history begins if no range says so.
const FIRST_STRETCH: usize = 100;

#[derive(Clone)]
pub enum Asked {
    Against { revision: String, threshold: f64 },
    Track(Range),
}

#[derive(Clone)]
pub struct Range {
    /// As `v1.0..main`.
    pub text: Option<String>,
    /// The most runs of all points together.
    pub budget: Option<u32>,
    pub every: Option<usize>,
    pub threshold: f64,
}

/// `draft` is of the placeholder. `active` is the campaign's last history, and `tracked` its last one that was tracked.
pub fn choose(
    asked: &Asked,
    draft: &Draft,
    (spec_dir, never): (&Path, &[PathBuf]),
    [active, tracked]: [Option<&History>; 2],
) -> Result<History> {
    let (repository, head) = repository(draft, spec_dir, never)?;
    repository.update()?;
    match asked {
        Asked::Against { revision, threshold } => {
            let base = repository.resolve(revision)?;
            if !repository.has_source(&base)? {
                return Err(Error::input(format!("`{revision}` has none of the files that `source` names"))
                    .help("give a revision that has them"));
            }
            let mut history = History {
                purpose: Purpose::Against(revision.clone()),
                threshold: *threshold,
                rounds: Vec::new(),
            };
            let repeats = draft.studies().map(|study| study.run.repeat.min).max().unwrap_or(1).max(2);
            history.add_round([(base, repeats), (WORKING_TREE.to_owned(), repeats)], Vec::new());
            let is_continued =
                |old: &&History| old.tracking().is_none() && old.rounds.first() == history.rounds.first();
            if let Some(old) = active.filter(is_continued) {
                history.rounds.clone_from(&old.rounds);
            }
            Ok(history)
        }
        Asked::Track(range) => track(range, &repository, &head, draft.points(), tracked),
    }
}

/// The repository of the builds' sources, and the revision at which the spec has them.
fn repository(draft: &Draft, spec_dir: &Path, never: &[PathBuf]) -> Result<(Repository, String)> {
    let sources = draft.build_sources()?;
    let Some((first, place)) = sources.first_key_value() else {
        return Err(Error::input("the `source` of [build] names nothing"));
    };
    let of_build = draft.first_study().build_exclusions();
    let (first, exclude) = first.with_exclusions(of_build);
    let mut paths = Vec::new();
    let mut is_excluded_alike = true;
    for (request, place) in &sources {
        let (own, own_exclude) = request.with_exclusions(of_build);
        is_excluded_alike &= own_exclude == exclude;
        match (own, first) {
            (Request::Source(own), Request::Source(_)) => paths.extend(own.iter().cloned()),
            (Request::GitSource { .. }, _) if own == first => {}
            _ => {
                let help = "make it paths in one repository, or one { git = \"URL\" } for all builds";
                return Err(place.error("commits cannot be taken from this source").help(help));
            }
        }
    }
    let exclude = if is_excluded_alike { exclude } else { &[] };
    let found = match first {
        Request::GitSource { url, rev } => {
            Repository::of_url(url, spec_dir, exclude).map(|it| (it, rev.clone()))
        }
        _ => Repository::of_paths(&paths, spec_dir, exclude, never).map(|it| (it, "HEAD".to_owned())),
    };
    found.map_err(|error| error.at(place))
}

fn track(
    range: &Range,
    repository: &Repository,
    head: &str,
    points: u32,
    earlier: Option<&History>,
) -> Result<History> {
    let known = earlier.and_then(History::tracking);
    let (from, to) = match range.text.as_deref() {
        Some(text) if text.contains("...") || text.starts_with("..") => {
            return Err(
                Error::input(format!("`{text}` is no range of commits")).help("write it as v1.0..main")
            );
        }
        Some(text) => text.split_once("..").map_or((Some(text), ""), |(from, to)| (Some(from), to)),
        None => (
            None,
            known.and_then(|it| it.branch.as_deref()).filter(|it| repository.is_branch(it)).unwrap_or(""),
        ),
    };
    let end = if to.is_empty() { head } else { to };
    let branch = match end {
        "HEAD" => repository.checked_out_branch(),
        _ => repository.is_branch(end).then(|| end.to_owned()),
    };
    let newest = repository.resolve(end)?;
    let measured = known.into_iter().flat_map(|it| &it.commits).filter(|commit| !commit.is_gone);
    let chain = repository.chain(&newest, &measured.map(|commit| commit.hash.as_str()).collect())?;
    let on_chain: HashSet<&str> = chain.iter().map(String::as_str).collect();
    let is_on_chain = |commit: &&Commit| on_chain.contains(commit.hash.as_str());
    let open =
        known.map(|it| &it.inquiry).filter(|it| !it.is_finished && it.line.iter().all(|it| is_on_chain(&it)));
    // After a rewrite, this is the newest of the commits that were reached and are left.
    let reached = known.and_then(|known| {
        let reached = known.reached.as_ref()?;
        let before = known.commits.iter().rev().filter(|commit| commit.depth < reached.depth);
        let before = before.filter(|commit| known.lacking.contains_key(&commit.hash));
        [reached].into_iter().chain(before).find(is_on_chain)
    });
    let start = match from {
        Some(from) => {
            let first = repository.resolve(from)?;
            match repository.count_since(&first, &chain)? {
                0 if first != newest => {
                    return Err(Error::input(format!("no commit follows {from} in this range"))
                        .help("put the older one first"));
                }
                later => chain.len().saturating_sub(later + 1),
            }
        }
        None => {
            let first = open.and_then(|it| it.line.first()).or(reached);
            let place = first.and_then(|commit| chain.iter().position(|hash| *hash == commit.hash));
            place.unwrap_or(chain.len().saturating_sub(FIRST_STRETCH))
        }
    };
    let mut inquiry =
        Inquiry { branch: branch.clone(), ..inquiry(range, repository.line(&chain, start)?, points)? };

    let mut history = earlier.cloned().unwrap_or_else(|| {
        let inquiry = inquiry.clone();
        let tracking = Tracking {
            epoch: 1,
            commits: Vec::new(),
            inquiry,
            waiting: None,
            reached: None,
            lacking: BTreeMap::new(),
            idle: None,
            branch: None,
        };
        History {
            purpose: Purpose::Track(Box::new(tracking)),
            threshold: range.threshold,
            rounds: Vec::new(),
        }
    });
    let has_same_threshold = std::mem::replace(&mut history.threshold, range.threshold) == range.threshold;
    let Some(tracking) = history.tracking_mut() else { return Ok(history) };
    // A branch that the spec names is not remembered, so that an edit of the spec takes effect.
    if branch.is_some() && (!to.is_empty() || head == "HEAD") {
        tracking.branch = branch;
    }
    tracking.waiting = None;
    // A range that ends early says nothing about the commits beyond it.
    let is_in_view = |commit: &Commit| from.is_none() || commit.depth as usize <= chain.len();
    for commit in tracking.commits.iter_mut().filter(|commit| is_in_view(commit)) {
        commit.is_gone = !on_chain.contains(commit.hash.as_str());
    }
    if tracking.reached.as_ref().is_some_and(is_in_view) {
        tracking.reached = reached.cloned();
    }
    if let Some(first) = inquiry.line.first().filter(|_| from.is_none()) {
        inquiry.baselines = tracking.baselines(first);
        if let Some(oldest) = chain[..start].iter().position(|hash| inquiry.is_baseline(hash)) {
            inquiry.earlier = repository.line(&chain[..=start], oldest)?;
            inquiry.earlier.retain(|commit| commit.last_alike != first.hash);
        }
    }
    let hashes = |inquiry: &Inquiry| Vec::from_iter(inquiry.line.iter().map(|commit| commit.hash.clone()));
    let (old, new) = (&tracking.inquiry, &inquiry);
    let is_new = match (earlier, from) {
        (None, _) => true,
        (_, Some(_)) => {
            let has_same_terms = (old.budget, old.every) == (new.budget, new.every) && has_same_threshold;
            hashes(old) != hashes(new) || !has_same_terms || (old.is_finished && reached.is_none())
        }
        (_, None) if open.is_some() => {
            let is_longer = new.line.len() > old.line.len();
            tracking.waiting = is_longer.then(|| inquiry.clone());
            false
        }
        // Commits that failed last time are tried again only with a newer one.
        (_, None) => {
            !old.is_finished
                || reached.is_none()
                || (new.line.len() > 1 && !hashes(old).ends_with(&hashes(new)))
        }
    };
    if is_new {
        begin(&mut history, inquiry);
    } else {
        tracking.idle = (from.is_none() && open.is_none()).then_some(inquiry);
    }
    Ok(history)
}

fn inquiry(range: &Range, line: Vec<Commit>, points: u32) -> Result<Inquiry> {
    let budget = range.budget.map_or(Terms::default_budget(line.len(), range.every), |runs| runs / points);
    let least = LEAST_BUDGET + range.every.map_or(0, |every| (line.len() / every) as u32);
    if range.budget.is_some() && budget < least {
        let message = format!(
            "a step at {} cannot be found and confirmed in so few runs",
            count(points as usize, "point")
        );
        return Err(Error::input(message).help(format!("give --budget {} or more", least * points)));
    }
    Ok(Inquiry { line, budget, every: range.every, ..Inquiry::default() })
}
