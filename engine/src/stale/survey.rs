//! Bringing the log of what steps use up to date, which includes telling the steps' own writes from the user's edits.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::graph::Node;
use crate::model::ledger::{Attempt, AttemptId, Ledger};
use crate::model::state::State;
use crate::model::uses::{Facts, SeenFile, UNKNOWN, UNSETTLED, UseLog, differences};
use crate::plan::Plan;
use crate::plan::dependencies::{Dependencies, Group, Kind};
use crate::shell;
use crate::snapshot::used::{self, FileState, Found, Look};
use crate::store::Store;

/// A file's time comes from a clock that lags behind by up to one tick of the kernel.
const TICK_SECONDS: f64 = 0.01;
/// A file server's clock may be ahead of a node's by this share of a step's time, up to a second.
const SKEW_SHARE: f64 = 0.01;

/// What the steps depend on now.
#[derive(Default)]
pub struct Survey {
    pub dependencies: Dependencies,
    /// For each dependency its facts, which are empty if it could not be seen.
    pub facts: Vec<Facts>,
    /// The files that were taken for outputs on slight evidence, which the user is told of.
    pub taken_for_outputs: BTreeSet<String>,
    /// For each group, the files that its steps execute.
    lists: Vec<Option<Rc<CodeList>>>,
}

pub struct CodeList {
    pub name: usize,
    pub text: String,
}

/// When an attempt ran, in seconds since 1970.
#[derive(Clone, Copy)]
struct Span {
    id: AttemptId,
    started: f64,
    ended: f64,
    is_sample: bool,
}

impl Span {
    fn holds(&self, time: f64) -> bool {
        let skew = ((self.ended - self.started) * SKEW_SHARE).min(1.0);
        (self.started - TICK_SECONDS..=self.ended + skew).contains(&time)
    }
}

/// The attempts that a file may concern.
#[derive(Default)]
struct Users {
    /// The attempts of the steps that depend on it.
    own: Vec<Span>,
    /// The builds and prepare steps among those, and the ones that they needed.
    makers: BTreeMap<AttemptId, Span>,
}

/// What a file's time of modification says of the attempts so far.
enum Origin {
    /// It changed between two looks, when no attempt that uses it was running or still to come.
    Edit,
    /// The steps seem to have made it, so the attempts from this batch onwards agree with it.
    Made(u32),
    /// It changed during the last attempt that uses it, which seems to have written it. All attempts agree with it.
    WrittenLast,
    /// Attempts from this batch onwards may have seen either version.
    Unsettled(u32),
    Output,
}

impl Survey {
    /// `root` is the campaign's folder on the site. `accepts` is for `run`, after which nothing is out of date.
    pub async fn take(
        subject: &super::Subject<'_>,
        root: &str,
        log: &mut UseLog,
        accepts: bool,
    ) -> Result<Self> {
        let super::Subject { plan, ledger, site, store } = *subject;
        let dependencies = Dependencies::of(plan, ledger, root)?;
        let look = used::look(site, &dependencies, root).await?;
        let origins = origins(plan, ledger, store, &dependencies, &look, log).await?;
        for (path, origin) in &origins {
            if matches!(origin, Origin::Output) {
                log.outputs.insert((*path).to_owned());
            }
        }
        let digests = look.digests(site, |path| !log.outputs.contains(path)).await?;
        let next_batch = ledger.next_batch();
        let mut survey = Self { dependencies, ..Self::default() };
        let mut code = Vec::new();
        for (dependency, Found { facts, files }) in survey.dependencies.all.iter().zip(&look.found) {
            let mut facts = facts.clone();
            for (label, file) in files {
                facts.insert(
                    label.clone(),
                    digests.get(&file.path).map_or(UNKNOWN.to_owned(), Digest::to_string),
                );
            }
            let name = &dependency.name;
            let last = log.at(name, next_batch).cloned();
            if last.is_none() && !facts.is_empty() {
                log.record(name, next_batch, &facts);
            }
            for (label, file) in files.iter().filter(|(_, file)| digests.contains_key(&file.path)) {
                let has_changed = match &last {
                    Some(last) => differences(last, &facts).any(|difference| difference.label == label),
                    // What a built program loads can be seen only after the build, and may have changed by then.
                    None => dependency.kind == Kind::Loaded && log.since < next_batch,
                };
                match origins.get(file.path.as_str()).filter(|_| has_changed) {
                    Some(Origin::Made(batch)) => log.amend(name, *batch, label, &facts[label]),
                    Some(Origin::WrittenLast) => {
                        log.amend(name, 0, label, &facts[label]);
                        survey.taken_for_outputs.insert(file.path.clone());
                    }
                    Some(Origin::Unsettled(batch)) => log.amend(name, *batch, label, UNSETTLED),
                    Some(Origin::Edit) if last.is_none() => {
                        log.amend(name, 0, label, "an earlier version");
                        continue;
                    }
                    _ => continue,
                }
                log.suspects.insert(file.path.clone());
            }
            if !facts.is_empty() {
                log.record(name, next_batch, &facts);
            }
            let executed = files.values().filter(|file| file.is_code).map(|file| file.path.as_str());
            code.push(Vec::from_iter(executed.filter_map(|path| Some((path, *digests.get(path)?)))));
            survey.facts.push(facts);
        }
        survey.lists = lists_of_code(&survey.dependencies, &code, look.time.floor());
        // A `run` with nothing to do must have nothing to store, and an earlier time only makes for more doubt.
        let ended = Some(next_batch).filter(|_| ledger.is_idle());
        if !digests.is_empty() && (ended.is_none() || ended != log.ended_batches) {
            log.looked = look.time;
            log.ended_batches = ended;
        }
        let seen = |(path, digest): (String, Digest)| {
            let is_accepted =
                accepts || matches!(origins.get(path.as_str()), Some(Origin::Made(_) | Origin::WrittenLast));
            let accepted = log.files.get(&path).filter(|_| !is_accepted).map_or(digest, |file| file.accepted);
            let modified = look.states.get(&path)?.modified;
            Some((path, SeenFile { modified, digest, accepted }))
        };
        log.files = digests.into_iter().filter_map(seen).collect();
        Ok(survey)
    }

    /// The list by which templates/job/used.sh checks that a step's code is still what was seen here, if it has any.
    pub fn list_of_code(&self, node: Node) -> Option<&CodeList> {
        self.lists.get(self.dependencies.group_of(node)?)?.as_deref()
    }
}

/// A list for each group. Groups that execute the same files share one.
fn lists_of_code(
    dependencies: &Dependencies,
    code: &[Vec<(&str, Digest)>],
    time: f64,
) -> Vec<Option<Rc<CodeList>>> {
    let mut known = HashMap::new();
    let list = |group: &Group| {
        let files = BTreeMap::from_iter(group.dependencies.iter().flat_map(|index| &code[*index]).copied());
        let name = known.len();
        let make = |files: &BTreeMap<&str, Digest>| {
            let paths = shell::words(files.keys());
            let digests = shell::words(files.values().map(Digest::to_string));
            let text = format!("sr_seen_at={time:.0}\nsr_used=({paths})\nsr_used_sums=({digests})\n");
            Rc::new(CodeList { name, text })
        };
        (!files.is_empty()).then(|| known.entry(files).or_insert_with_key(make).clone())
    };
    dependencies.groups.iter().map(list).collect()
}

/// Judges each file that has been modified since the last look, or is new and no older than the attempts.
async fn origins<'a>(
    plan: &Plan,
    ledger: &Ledger,
    store: Option<&Store>,
    dependencies: &Dependencies,
    look: &'a Look,
    log: &UseLog,
) -> Result<HashMap<&'a str, Origin>> {
    // For each such file: whether it is only ever executed, and the groups that depend on it.
    let mut touched: HashMap<&str, (bool, BTreeSet<usize>)> = HashMap::new();
    for (number, group) in dependencies.groups.iter().enumerate() {
        for file in group.dependencies.iter().flat_map(|index| look.found[*index].files.values()) {
            let modified = look.states.get(&file.path).map(|state| state.modified);
            let is_as_it_was = log.files.get(&file.path).map(|seen| seen.modified) == modified;
            if !is_as_it_was && !log.outputs.contains(&file.path) {
                let (is_code, groups) = touched.entry(&file.path).or_insert((true, BTreeSet::new()));
                *is_code &= file.is_code;
                groups.insert(number);
            }
        }
    }
    let Some(store) = store.filter(|_| !touched.is_empty()) else { return Ok(HashMap::new()) };
    let times = store.times().await?;
    let span = |attempt: &Attempt| {
        // An attempt that was under way at the last look may be running at any time since.
        let (started, ended) = match times.get(&attempt.id) {
            Some(times) => *times,
            None if attempt.state.is_live() => (0.0, f64::MAX),
            None => return None,
        };
        // What had ended by the last look was judged then.
        (ended > log.looked).then_some(Span {
            id: attempt.id,
            started,
            ended,
            is_sample: attempt.state == State::Succeeded,
        })
    };
    let group_by_key: HashMap<Digest, usize> =
        plan.nodes().filter_map(|node| Some((plan.key(node), dependencies.group_of(node)?))).collect();
    let mut users: HashMap<usize, Users> = HashMap::new();
    for attempt in ledger.attempts.values() {
        let Some(group) = group_by_key.get(&attempt.slot.key) else { continue };
        let users = users.entry(*group).or_default();
        users.own.extend(span(attempt));
        let own = (!attempt.slot.is_run()).then_some(&attempt.id);
        let maker = |id: &AttemptId| Some((*id, span(ledger.attempts.get(id)?)?));
        users.makers.extend(attempt.needs.iter().chain(own).filter_map(maker));
    }
    let judge = |(path, (is_code, groups)): (&'a str, (bool, BTreeSet<usize>))| {
        let FileState { modified, changed, .. } = *look.states.get(path)?;
        if changed + TICK_SECONDS < log.looked {
            // A link or the PATH now leads to a file that was there before.
            return None;
        }
        let users = || groups.iter().filter_map(|group| users.get(group));
        let own = || users().flat_map(|users| &users.own);
        let is_new = !log.files.contains_key(path);
        let is_suspect = log.suspects.contains(path);
        // A step is not expected to make the very code that it executes.
        let may_make = |maker: &&Span| !is_code || own().all(|span| span.id != maker.id);
        let makers = users().flat_map(|users| users.makers.values());
        let maker = makers.filter(|maker| maker.holds(modified)).find(may_make);
        let is_written = !is_code && own().any(|span| span.holds(modified));
        let later = || own().filter(|span| span.ended > changed && span.is_sample);
        let is_last = !own().any(|span| span.started - TICK_SECONDS > modified);
        let origin = match maker {
            Some(_) if is_suspect || (is_new && !is_code) => Origin::Output,
            Some(maker) => Origin::Made(maker.id.batch),
            None if is_written && (is_new || is_suspect) => Origin::Output,
            // A step that writes a file does so each time, and an edit seldom falls into the very last one.
            None if is_written && is_last => Origin::WrittenLast,
            None if is_new && own().next().is_some() && own().all(|span| span.started > changed) => {
                return None;
            }
            None => later().map(|span| span.id.batch).min().map_or(Origin::Edit, Origin::Unsettled),
        };
        Some((path, origin))
    };
    Ok(touched.into_iter().filter_map(judge).collect())
}
