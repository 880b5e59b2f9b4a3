//! One look at the site, which finds what each dependency of the steps is now.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::remembered;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::uses::Facts;
use crate::plan::dependencies::Dependencies;
use crate::plan::variables;
use crate::shell::{self, bash, quote};
use crate::transport::{Script, Site};
use crate::{job, meter, secrets};

const FUNCTIONS: &str = include_str!("../../../templates/site/uses.sh");
/// Each environment may take a second to load its modules.
pub const MAX_CONTEXTS: usize = 200;
const PATHS_AT_ONCE: usize = 200;

#[derive(Default)]
pub struct Look {
    /// There is one for each dependency. It is empty if nothing could be seen.
    pub found: Vec<Found>,
    pub states: HashMap<String, FileState>,
    /// When the look began, in seconds since 1970 by the site's clock.
    pub time: f64,
}

#[derive(Clone, Default)]
pub struct Found {
    /// The digests of `files` are still missing here.
    pub facts: Facts,
    /// The files, by their labels.
    pub files: BTreeMap<String, UsedFile>,
}

#[derive(Clone)]
pub struct UsedFile {
    pub path: String,
    /// It is executed, so no step is expected to write it.
    pub is_code: bool,
}

pub struct FileState {
    /// When its contents were last written. `cp -p` and `mv` keep this time, but not the next.
    pub modified: f64,
    pub changed: f64,
    bytes: u64,
    /// The state under which a digest of a file on another machine is remembered, unless it is too fresh to rely on.
    stamp: Option<String>,
}

/// `root` is the campaign's folder on the site.
pub async fn look(site: &Site, dependencies: &Dependencies, root: &str) -> Result<Look> {
    let mut calls = vec![String::new(); dependencies.contexts.len()];
    for (number, dependency) in dependencies.all.iter().enumerate() {
        let function = dependency.kind.function();
        let _ = writeln!(calls[dependency.context], "sr_see {number} {function} {}", dependency.arguments);
    }
    let prefixes = shell::words(variables::watched_prefixes());
    let values = format!("sr_campaign={} sr_tuning_prefixes=({prefixes})", quote(root));
    let mut script = Script::new(&[job::MODULE_FUNCTIONS, FUNCTIONS, &values, "sr_print_time"]);
    for (context, calls) in dependencies.contexts.iter().zip(&calls).take(MAX_CONTEXTS) {
        let setup = job::search_path(&context.lookup) + &context.lines.join("\n");
        let kind = if context.lookup.setup.trim().is_empty() { "bare" } else { "with setup" };
        script.add_private("sr_look_in", [&setup, bash::PLAIN, calls, kind]);
    }
    let reply = site.ask("see what the steps use", &script).await?;
    let mut look = parse(&reply.text(), dependencies.all.len());
    for (_, found) in dependencies.all.iter().zip(&mut look.found).filter(|(it, _)| it.may_be_made) {
        found.files.values_mut().for_each(|file| file.is_code = false);
    }
    look.find_states(site).await?;
    Ok(look)
}

fn parse(text: &str, dependencies: usize) -> Look {
    let mut fields = text.split('\0');
    let time = fields.next().and_then(|time| time.replace(',', ".").parse().ok()).unwrap_or_default();
    let mut found = vec![Found::default(); dependencies];
    let mut current = None;
    while let (Some(tag), Some(label), Some(detail)) = (fields.next(), fields.next(), fields.next()) {
        // An EXIT trap of the site's setup may have printed something since the last triple.
        if tag.ends_with("dependency") {
            current = label.parse::<usize>().ok();
        }
        let Some(found) = current.and_then(|number| found.get_mut(number)) else { continue };
        let is_kept =
            |name: &str| variables::is_watched(name) && secrets::hide_variable(name, detail) == detail;
        match tag {
            "fact" if label.strip_prefix("variable ").is_none_or(is_kept) => {
                found.facts.insert(label.to_owned(), detail.to_owned());
            }
            "code" | "data" => {
                let file = UsedFile { path: detail.to_owned(), is_code: tag == "code" };
                found.files.entry(label.to_owned()).or_insert(file);
            }
            _ => {}
        }
    }
    Look { found, states: HashMap::new(), time }
}

/// Has a function print a NUL-separated pair for each of the paths.
async fn ask_about(site: &Site, function: &str, paths: &[&str]) -> Result<Vec<(String, String)>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let mut script = Script::new(&[FUNCTIONS]);
    paths.chunks(PATHS_AT_ONCE).for_each(|some| script.add_private(function, some));
    let reply = meter::while_waiting(site.ask("look at the files that the steps use", &script)).await?;
    let text = reply.text();
    let fields = Vec::from_iter(text.split('\0'));
    Ok(fields.chunks_exact(2).map(|pair| (pair[0].to_owned(), pair[1].to_owned())).collect())
}

impl Look {
    async fn find_states(&mut self, site: &Site) -> Result<()> {
        let files = self.found.iter().flat_map(|found| found.files.values());
        let mut paths = Vec::from_iter(files.map(|file| file.path.as_str()));
        paths.sort_unstable();
        paths.dedup();
        if site.transport.is_local() {
            let state = |path: &str| {
                let file = std::fs::metadata(path).ok()?;
                let modified = file.mtime() as f64 + file.mtime_nsec() as f64 / 1e9;
                let changed = file.ctime() as f64 + file.ctime_nsec() as f64 / 1e9;
                Some((path.to_owned(), FileState { modified, changed, bytes: file.len(), stamp: None }))
            };
            self.states = paths.into_iter().filter_map(state).collect();
            return Ok(());
        }
        let state = |(path, text): (String, String)| {
            let text = text.replace(',', ".");
            let [bytes, _inode, modified, changed] = *Vec::from_iter(text.split(' ')) else { return None };
            let bytes = bytes.parse().ok()?;
            let changed: f64 = changed.parse().ok()?;
            // An edit within the same tick of the file system's clock would leave the change time as it is.
            let is_settled = changed + 2.0 < self.time;
            let stamp = (is_settled && bytes >= remembered::MIN_LARGE_BYTES)
                .then(|| format!("{:?} {path:?} {text}", site.transport.destination()));
            Some((path, FileState { modified: modified.parse().ok()?, changed, bytes, stamp }))
        };
        self.states =
            ask_about(site, "sr_print_states", &paths).await?.into_iter().filter_map(state).collect();
        Ok(())
    }

    /// The digest of each file that is `wanted` and can be read. A large one is read only if its state is new.
    pub async fn digests(
        &self,
        site: &Site,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<HashMap<String, Digest>> {
        let states = || self.states.iter().filter(|(path, _)| wanted(path));
        let total = states().map(|(_, state)| state.bytes).sum();
        let _hashing = meter::begin("Hashing the files that the steps use".to_owned(), Some(total));
        let known = |(path, state): (&String, &FileState)| match site.transport.is_local() {
            true => Some((path.clone(), remembered::digest(Path::new(path)).ok()?)),
            false => Some((path.clone(), remembered::recall(state.stamp.as_ref()?)?)),
        };
        let mut digests = HashMap::from_iter(states().filter_map(known));
        let unknown = states().map(|(path, _)| path.as_str()).filter(|path| !digests.contains_key(*path));
        let unknown = Vec::from_iter(unknown.filter(|_| !site.transport.is_local()));
        for (path, digest) in ask_about(site, "sr_print_digests", &unknown).await? {
            let Some((state, digest)) = self.states.get(&path).zip(digest.parse().ok()) else { continue };
            state.stamp.iter().for_each(|stamp| remembered::remember(stamp, digest));
            digests.insert(path, digest);
        }
        Ok(digests)
    }
}
