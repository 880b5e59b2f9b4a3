//! Sources, inputs and programs that are already on the site: they are listed, hashed and copied there.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::resolve::{refuse_clashes, refuse_empty_source};
use super::{links, privacy, remembered, walk};
use crate::error::{Error, Place, Result};
use crate::job;
use crate::meter;
use crate::model::digest::Digest;
use crate::model::files::{Bundle, Content, Entry, Input, Origin, Pin, Pins, Program, Request};
use crate::shell::bash;
use crate::spec::steps::stays_inside;
use crate::transport::{Script, Site, files};

const FUNCTIONS: &str = include_str!("../../../templates/site/fingerprint.sh");
/// The most bytes that are copied unasked for one entry of `inputs`, to keep runs from writing to the originals.
const MAX_GUARDED_BYTES: u64 = 1 << 30;

/// One path on the site, with what it holds.
#[derive(Default)]
struct ListedPath {
    path: String,
    /// Paths start with the listed path's own name.
    entries: Vec<Entry>,
    gitignores: Vec<Gitignore>,
    /// What git tracks, with the folders above it.
    tracked: HashSet<PathBuf>,
    /// The states of the large files, whose digests are still missing, by their index in `entries`.
    large: HashMap<usize, String>,
    /// Only a guarded input has these three: its size, whether a run could write to it, and whether its mode allows that.
    /// The two differ for root.
    bytes: u64,
    is_writable: bool,
    is_unprotected: bool,
    /// Runs get a copy of this input.
    is_copied: bool,
}

/// Chooses which of the paths that one guarded input matches are copied.
fn choose_copies(listings: &mut [ListedPath]) -> Result<()> {
    let bytes = |chosen: fn(&ListedPath) -> bool| -> u64 {
        listings.iter().filter(|listing| chosen(listing)).map(|listing| listing.bytes).sum()
    };
    let unprotected = bytes(|listing| listing.is_unprotected);
    if unprotected > MAX_GUARDED_BYTES {
        return Err(Error::input(format!(
            "a run could overwrite this input, and its {unprotected} bytes are over the limit of 1 GiB for a copy"
        ))
        .help("protect it with `chmod -R a-w`, or add `copy = false` if the program never writes to it"));
    }
    let has_room_for_all = bytes(|listing| listing.is_writable) <= MAX_GUARDED_BYTES;
    for listing in listings {
        listing.is_copied = listing.is_unprotected || listing.is_writable && has_room_for_all;
    }
    Ok(())
}

/// A large file on the site, and the place for its digest.
struct LargeFile<'a> {
    path: String,
    /// Its size, inode and times, as `sr_states` prints them.
    state: &'a str,
    digest: &'a mut Digest,
}

impl LargeFile<'_> {
    fn bytes(&self) -> u64 {
        self.state.split(' ').next().and_then(|size| size.parse().ok()).unwrap_or(0)
    }

    /// What its digest is remembered under. A site's name would not do, since two studies may give it to two hosts.
    fn cache_key(&self, site: &Site) -> String {
        format!("{:?} {:?} {}", site.transport.destination(), self.path, self.state)
    }
}

/// Answers all the requests in one round trip, and takes more only for large inputs that are new.
pub async fn resolve(
    site: &Site,
    requests: Vec<(Request, Place)>,
    exclude: &[String],
) -> Result<Vec<(Request, Pin)>> {
    if requests.is_empty() {
        return Ok(Vec::new());
    }
    let mut script = Script::new(&[job::MODULE_FUNCTIONS, FUNCTIONS]).with_reply_filter(|_| String::new());
    requests.iter().for_each(|(request, _)| add_request(&mut script, request.with_exclusions(exclude).0));
    let reply = site.ask("fingerprint files", &script).await?;
    let mut answers = parse(&reply.text());
    for (answer, (_, place)) in answers.iter_mut().zip(&requests) {
        answer
            .iter_mut()
            .try_for_each(|listings| choose_copies(listings))
            .map_err(|error| error.at(place))?;
    }
    hash_large_files(site, answers.iter_mut().flatten().flatten()).await?;
    let mut answers = answers.into_iter();
    let answer = |(request, place): (Request, Place)| {
        let listings = answers.next().unwrap_or_else(|| Err("the site gave no answer".to_owned()));
        let listings = listings.map_err(|why| {
            place.error(format!("{why} on site {}", site.name)).help(reply.complaint_or("check the path"))
        })?;
        let (bare, exclude) = request.with_exclusions(exclude);
        let pin = pin(bare, listings, exclude).map_err(|error| error.at(&place))?;
        Ok((request, pin))
    };
    requests.into_iter().map(answer).collect()
}

/// Only those that are not remembered are read, a few at a time so that progress can be shown.
async fn hash_large_files(site: &Site, listings: impl Iterator<Item = &mut ListedPath>) -> Result<()> {
    const FILES_AT_ONCE: usize = 16;
    let mut unknown = Vec::new();
    for file in listings.flat_map(ListedPath::large_files) {
        match remembered::recall(&file.cache_key(site)) {
            Some(known) => *file.digest = known,
            None => unknown.push(file),
        }
    }
    let total = unknown.iter().map(LargeFile::bytes).sum();
    let _hashing = meter::begin(format!("Hashing inputs on site {}", site.name), Some(total));
    for some in unknown.chunks_mut(FILES_AT_ONCE) {
        let script = Script::new(&[FUNCTIONS]).call("sr_hash_large", some.iter().map(|file| &file.path));
        let text = meter::while_waiting(site.ask("hash inputs", &script)).await?.text().into_owned();
        let mut lines = text.lines().filter_map(|line| line.split_once(' '));
        for file in some {
            let found = lines.next().and_then(|(digest, after)| Some((digest.parse().ok()?, after)));
            let Some((digest, state_after)) = found else {
                return Err(Error::transient(format!("cannot hash {} on site {}", file.path, site.name)));
            };
            *file.digest = digest;
            if state_after == file.state {
                remembered::remember(&file.cache_key(site), digest);
            }
            meter::advance(file.bytes());
        }
    }
    Ok(())
}

/// Makes sure that the inputs which stay where they are still match their pins, and leaves their stamps in `root`.
pub async fn stamp_inputs(site: &Site, pins: &Pins, root: &str, place: &Place) -> Result<()> {
    let mut script = Script::new(&[job::STAMP_FUNCTIONS, files::DISK_FUNCTIONS, FUNCTIONS]);
    let mut doubted = BTreeMap::new();
    for input in pins.0.values().flat_map(Pin::inputs) {
        let Some(path) = &input.site_path else { continue };
        script.add("sr_keep_stamp", [&format!("{root}/{}", input.stamp()), path]);
        // An input that knows its originals was hashed by this very process.
        if !input.files.knows_its_originals() {
            doubted.insert((path, input.files.digest), (Request::RemoteInput(path.clone()), place.clone()));
        }
    }
    let found = resolve(site, doubted.values().cloned().collect(), &[]).await?;
    for ((path, digest), (_, found)) in doubted.into_keys().zip(found) {
        if !matches!(found.inputs(), [input] if input.files.digest == digest) {
            return Err(Error::input(format!(
                "the input {path} on site {} has changed since the campaign was planned",
                site.name
            ))
            .help("put it back, or `scalerun run` the spec to measure with the new one"));
        }
    }
    if script.has_calls() {
        site.ask("note the state of inputs", &script).await?;
    }
    Ok(())
}

fn add_request(script: &mut Script, request: &Request) {
    match request {
        Request::Program { path, libraries, search, .. } => {
            let setup = job::search_path(search);
            let libraries = libraries.iter().flatten().map(String::as_str);
            script.add_private(
                "sr_answer",
                ["sr_search", &setup, bash::PLAIN, path].into_iter().chain(libraries),
            );
        }
        Request::RemoteSource(path) => script.add("sr_answer", ["sr_list_source", path]),
        Request::RemoteInput(path) => script.add("sr_answer", ["sr_list_input", path]),
        Request::GuardedInput(path) => script.add("sr_answer", ["sr_list_guarded_input", path]),
        _ => script.add("sr_answer", [":"]),
    }
}

/// Reads the triples of templates/site/fingerprint.sh. Each request gets its paths, or the reason why it has none.
fn parse(text: &str) -> Vec<Result<Vec<ListedPath>, String>> {
    let mut answers: Vec<Result<Vec<ListedPath>, String>> = Vec::new();
    let mut fields = text.split('\0');
    while let Some(tag) = fields.next() {
        if tag == "request" {
            answers.push(Ok(Vec::new()));
            continue;
        }
        let (Some(first), Some(second), Some(answer)) = (fields.next(), fields.next(), answers.last_mut())
        else {
            break;
        };
        let Ok(listings) = answer else { continue };
        match (tag, listings.last_mut(), second.parse()) {
            ("path", _, _) => listings.push(ListedPath { path: first.to_owned(), ..ListedPath::default() }),
            ("many", _, _) => {
                *answer = Err(format!("`{first}` matches more than the limit of 100,000 paths"))
            }
            ("missing", _, _) => *answer = Err(format!("there is no {second} `{first}`")),
            _ if !stays_inside(first) => *answer = Err(format!("cannot read `{first}`")),
            ("rights", Some(listing), _) => second.lines().for_each(|line| listing.add_rights(line)),
            ("folder", Some(listing), _) => listing.add(first, Content::Folder),
            ("large-file" | "large-executable", Some(listing), _) => {
                let content = if tag == "large-file" { Content::File } else { Content::Executable };
                listing.large.insert(listing.entries.len(), second.to_owned());
                listing.add(first, content(Digest::default()));
            }
            ("file", Some(listing), Ok(digest)) => listing.add(first, Content::File(digest)),
            ("executable", Some(listing), Ok(digest)) => listing.add(first, Content::Executable(digest)),
            ("link" | "inner-link", ..) if links::is_editor_lock(Path::new(first)) => {}
            ("link", Some(listing), _) => listing.add(first, Content::Link(second.to_owned())),
            ("inner-link", Some(listing), _) => {
                listing.add(first, Content::Link(links::way(Path::new(first), Path::new(second))))
            }
            ("tracked", Some(listing), _) => {
                listing.tracked.extend(Path::new(first).ancestors().map(Path::to_owned))
            }
            ("gitignore", Some(listing), _) => {
                let mut builder = GitignoreBuilder::new(first);
                second.lines().for_each(|line| drop(builder.add_line(None, line)));
                listing.gitignores.extend(builder.build());
            }
            _ => *answer = Err(format!("cannot read `{first}`")),
        }
    }
    answers
}

impl ListedPath {
    fn add(&mut self, path: &str, content: Content) {
        let origin = Origin::Path(Path::new(&self.path).with_file_name(path));
        self.entries.push(Entry { path: path.to_owned(), content, origin });
    }

    /// Reads a line of `sr_list_rights`.
    fn add_rights(&mut self, line: &str) {
        let mut words = line.split(' ');
        self.bytes += words.next().and_then(|size| size.parse().ok()).unwrap_or(0);
        let mode = words.next().and_then(|mode| u32::from_str_radix(mode, 8).ok()).unwrap_or(0o777);
        if words.next() == Some("w") {
            self.is_writable = true;
            self.is_unprotected |= mode & 0o222 != 0;
        }
    }

    fn large_files(&mut self) -> impl Iterator<Item = LargeFile<'_>> {
        let Self { entries, large, .. } = self;
        let large = &*large;
        entries.iter_mut().enumerate().filter_map(|(index, Entry { content, origin, .. })| {
            let state = large.get(&index)?;
            let (Content::File(digest) | Content::Executable(digest), Origin::Path(path)) = (content, origin)
            else {
                return None;
            };
            Some(LargeFile { path: path.to_string_lossy().into_owned(), state, digest })
        })
    }

    fn name(&self) -> String {
        self.path.rsplit('/').next().unwrap_or_default().to_owned()
    }

    /// A folder's contents, or the file itself.
    fn contents(self, excluded: &Gitignore) -> Vec<Entry> {
        let prefix = format!("{}/", self.name());
        let keep = |mut entry: Entry| {
            let is_dir = entry.content == Content::Folder;
            let path = Path::new(&entry.path);
            if !self.tracked.contains(path) && is_ignored(&self.gitignores, path, is_dir) {
                return None;
            }
            entry.path = entry.path.strip_prefix(&prefix).or((!is_dir).then_some(&entry.path))?.to_owned();
            (!is_ignored(std::slice::from_ref(excluded), Path::new(&entry.path), is_dir)).then_some(entry)
        };
        self.entries.into_iter().filter_map(keep).collect()
    }
}

/// As in git, the nearest file with a matching rule decides, and nothing below an ignored folder comes back.
/// A folder's rules are listed before those of the folders in it.
fn is_ignored(gitignores: &[Gitignore], path: &Path, is_dir: bool) -> bool {
    path.ancestors().any(|part| {
        let above =
            gitignores.iter().rev().filter(|rules| part.starts_with(rules.path()) && part != rules.path());
        let mut verdicts = above.map(|rules| rules.matched(part, is_dir || part != path));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    })
}

fn pin(request: &Request, listings: Vec<ListedPath>, exclude: &[String]) -> Result<Pin> {
    let bundle = |entries: Vec<Entry>| {
        refuse_clashes(&entries).map(|()| Bundle { on_site: true, ..Bundle::new(entries) })
    };
    let merged = |listings: Vec<ListedPath>, excluded| {
        bundle(listings.into_iter().flat_map(|listing| listing.contents(&excluded)).collect())
    };
    match request {
        Request::Program { libraries, .. } => {
            let found = listings
                .first()
                .and_then(|first| Some((first.name(), first.path.clone(), first.entries.first()?.digest()?)));
            let (name, original, digest) = found
                .ok_or_else(|| Error::input("the site's set-up failed before it looked for this program"))?;
            Ok(Pin::Program(Program {
                name,
                digest,
                original,
                files: merged(listings, Gitignore::empty())?,
                frozen: libraries.is_some(),
            }))
        }
        Request::RemoteSource(_) => {
            let files = merged(listings, walk::exclusions(exclude)?)?;
            refuse_empty_source(&files.entries)?;
            Ok(Pin::source(files, None, Vec::new()))
        }
        _ => {
            let input = |listing: ListedPath| {
                Ok(Input {
                    name: listing.name(),
                    relative: None,
                    files: bundle(listing.entries)?,
                    site_path: (!listing.is_copied).then_some(listing.path),
                })
            };
            listings.into_iter().map(input).collect::<Result<_>>().map(Pin::Inputs)
        }
    }
}

/// Copies bundles from their originals on the site into `root`, and checks the copies.
pub async fn freeze(site: &Site, bundles: &[&Bundle], root: &str) -> Result<()> {
    const COPYING: &str = include_str!("../../../templates/site/freeze.sh");
    let mut script = Script::new(&[files::DISK_FUNCTIONS, files::FUNCTIONS, COPYING]);
    for bundle in bundles {
        privacy::close_like_on_site(&mut script, root, bundle);
        add_copy(&mut script, bundle, &format!("{root}/{}", bundle.folder()));
    }
    let _copying = meter::begin(format!("Copying files on site {}", site.name), None);
    meter::while_waiting(site.ask("copy files", &script)).await.map(drop)
}

fn add_copy(script: &mut Script, bundle: &Bundle, folder: &str) {
    const PATHS_AT_ONCE: usize = 200;
    script.add("sr_begin_copy", [folder]);
    let folders: Vec<&Entry> =
        bundle.entries.iter().filter(|entry| entry.content == Content::Folder).collect();
    for some in folders.chunks(PATHS_AT_ONCE) {
        script.add("sr_make_folders", some.iter().map(|entry| &entry.path));
    }
    for entry in &bundle.entries {
        if let Content::Link(target) = &entry.content {
            script.add("sr_make_link", [target, &entry.path]);
        }
    }
    let files: Vec<&Entry> = bundle.entries.iter().filter(|entry| entry.digest().is_some()).collect();
    let parent =
        |entry: &Entry| Path::new(".").join(&entry.path).parent().map(PathBuf::from).unwrap_or_default();
    let mut sums = String::new();
    for siblings in files.chunk_by(|a, b| parent(a) == parent(b)).flat_map(|all| all.chunks(PATHS_AT_ONCE)) {
        let mut words = vec![parent(siblings[0]).to_string_lossy().into_owned()];
        for entry in siblings {
            let (Origin::Path(origin), Some(digest)) = (&entry.origin, entry.digest()) else { continue };
            words.push(origin.to_string_lossy().into_owned());
            let escaped = entry.path.replace('\\', "\\\\").replace('\n', "\\n");
            let _ = writeln!(sums, "\\{digest}  ./{escaped}");
        }
        script.add("sr_copy_files", words);
    }
    script.add_private("sr_end_copy", [folder, &sums]);
}
