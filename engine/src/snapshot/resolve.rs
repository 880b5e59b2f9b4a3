//! Answering a plan's requests for files, from this machine or from the site. Nothing is written to the campaign yet.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::source::Source;
use super::{download, image, links, on_site, walk};
use crate::error::{Error, Place, Result, SourceFile};
use crate::meter;
use crate::model::files::{Bundle, Content, Entry, Input, Pin, Pins, Program, Request};
use crate::plugin::find;
use crate::spec::Study;
use crate::spec::site::{base_of, local_path};
use crate::spec::steps::stays_inside;
use crate::transport::Site;

const MAX_MATCHES: usize = 100_000;

pub struct Resolver<'a> {
    pub study: &'a Study,
    pub spec_dir: &'a Path,
    /// The paths that are left out of every source and input: the spec and the campaigns.
    pub never: Vec<PathBuf>,
    /// The campaign's pins so far: a commit that is among them is not fetched again.
    pub previous: Option<&'a Pins>,
    /// Whether the campaign still has the copies of those pins.
    pub has_copies: bool,
    /// The temporary git checkouts, which must live until the pins are frozen.
    pub checkouts: Vec<TempDir>,
}

/// A file or folder that a path or glob names.
#[derive(Clone)]
struct Match {
    origin: PathBuf,
    name: String,
    /// Its path below the spec's folder, if it has one that is more than its name.
    relative: Option<String>,
}

impl Resolver<'_> {
    pub async fn resolve(&mut self, requests: BTreeMap<Request, Place>, site: &Site) -> Result<Pins> {
        let mut pins = Pins::default();
        let mut for_the_site = Vec::new();
        for (request, place) in requests {
            if let Request::Image(path) = &request {
                let earlier = self.previous.and_then(|pins| pins.0.get(&request));
                let pin =
                    image::pin(site, self.spec_dir, path, earlier).await.map_err(|error| error.at(&place))?;
                pins.0.insert(request, pin);
                continue;
            }
            let _hashing = meter::begin(format!("Hashing {}", place.text()), None);
            match self.local(&request).map_err(|error| error.at(&place))? {
                Some(pin) => drop(pins.0.insert(request, pin)),
                None => for_the_site.push((request, place)),
            }
        }
        pins.0.extend(on_site::resolve(site, for_the_site, self.study.build_exclusions()).await?);
        for (request, pin) in &mut pins.0 {
            if let Some(earlier) = self.previous.and_then(|pins| pins.0.get(request)) {
                links::keep_earlier_digest(pin, earlier);
            }
        }
        Ok(pins)
    }

    /// Returns `None` for a request that only the site can answer.
    fn local(&mut self, request: &Request) -> Result<Option<Pin>> {
        let text = |path: &Path| {
            SourceFile::read(path).map(|file| Pin::Text { name: file.name.clone(), text: file.text.clone() })
        };
        let header = self.study.site.queue.as_ref().and_then(|queue| queue.header.as_ref());
        let (bare, exclude) = request.with_exclusions(self.study.build_exclusions());
        Ok(Some(match bare {
            Request::Deck(path) => text(&local_path(self.spec_dir, path))?,
            Request::Header => text(&header.map(|header| header.local(self.spec_dir)).unwrap_or_default())?,
            Request::Plugin(name) => pin_plugin(name, self.spec_dir)?,
            Request::Source(paths) => self.working_source(request, paths, exclude)?,
            Request::Committed { source, commit } => {
                self.committed_source(request, source, commit, exclude)?
            }
            Request::GitSource { url, rev } => self.git_source(request, url, rev, exclude)?,
            Request::DownloadedSource(file) => {
                Pin::source(download::bundle(file, Some(exclude))?, None, Vec::new())
            }
            Request::DownloadedInput(file) => {
                let files = download::bundle(file, None)?;
                let name = files.fetch.as_ref().map(|fetch| fetch.name.clone()).unwrap_or_default();
                Pin::Inputs(vec![Input { name, relative: None, files, site_path: None }])
            }
            Request::Input(pattern) => Pin::Inputs(self.inputs(pattern)?),
            Request::Program { path, remote: false, libraries, .. }
                if path.contains('/') || self.spec_dir.join(path).is_file() =>
            {
                Pin::Program(self.program(path, libraries.as_deref())?)
            }
            Request::Program { .. }
            | Request::RemoteSource(_)
            | Request::RemoteInput(_)
            | Request::GuardedInput(_)
            | Request::Image(_)
            | Request::Excluding { .. } => return Ok(None),
        }))
    }

    fn matches(&self, pattern: &str) -> Result<Vec<Match>> {
        let (base, pattern) = base_of(self.spec_dir, pattern);
        let (literal, mut paths) = (local_path(&base, pattern), expand(&base, pattern, MAX_MATCHES + 1));
        if paths.len() > MAX_MATCHES {
            return Err(Error::input("this pattern matches more than 100,000 paths, which is the limit")
                .help("name the folder that holds them"));
        }
        paths.retain(|path| *path == literal || !self.never.contains(path));
        if paths.is_empty() || pattern.is_empty() {
            return Err(Error::input(format!("nothing is at {}", literal.display()))
                .help("paths are relative to the folder of the file that holds them"));
        }
        let describe = |path: PathBuf| {
            let named = if path.file_name().is_some() {
                path.clone()
            } else {
                path.canonicalize().unwrap_or_default()
            };
            let name = named.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let below = if stays_inside(pattern) { path.strip_prefix(&base).ok() } else { None };
            let relative =
                below.map(|below| below.components().collect::<PathBuf>().to_string_lossy().into_owned());
            let relative = relative.filter(|relative| *relative != name && stays_inside(relative));
            Match { origin: path, name, relative }
        };
        Ok(paths.into_iter().map(describe).collect())
    }

    pub(super) fn source(&self, patterns: &[String], exclude: &[String]) -> Result<Bundle> {
        let excluded = walk::exclusions(exclude)?;
        let found =
            patterns.iter().map(|pattern| self.matches(pattern)).collect::<Result<Vec<_>>>()?.concat();
        let mut entries = Vec::new();
        let mut aliases = Vec::new();
        for Match { origin, name, relative } in &found {
            let path = relative.as_ref().unwrap_or(name);
            if origin.is_dir() {
                let prefix = if found.len() == 1 { "" } else { path };
                entries.extend(Source::new(origin, excluded.clone(), self.never.clone(), true).list(prefix)?);
            } else if !excluded.matched_path_or_any_parents(path, false).is_ignore() {
                entries.push(match origin.read_link() {
                    Ok(target) if target.is_relative() && !origin.exists() => {
                        links::entry(path.clone(), target.to_string_lossy().into_owned())
                    }
                    _ => walk::file(origin, path)?,
                });
                aliases.extend(relative.iter().map(|target| links::entry(name.clone(), target.clone())));
            }
        }
        refuse_clashes(&entries)?;
        // A file in a folder is also linked at the top under its bare name, unless something else wants that name.
        let mut claims: BTreeMap<&str, usize> = BTreeMap::new();
        for top in entries.iter().chain(&aliases).filter_map(|entry| entry.path.split('/').next()) {
            *claims.entry(top).or_default() += 1;
        }
        let is_free = |alias: &&Entry| claims.get(alias.path.as_str()) == Some(&1);
        let aliases: Vec<Entry> = aliases.iter().filter(is_free).cloned().collect();
        refuse_empty_source(&entries)?;
        Ok(Bundle::new([entries, aliases].concat()))
    }

    fn inputs(&self, pattern: &str) -> Result<Vec<Input>> {
        let input = |Match { origin, name, relative }| {
            let never = self.never.clone();
            let entries = match origin.is_dir() {
                true => {
                    walk::everything(&origin, &name, move |path| never.iter().any(|other| other == path))?
                }
                false => vec![walk::file(&origin, &name)?],
            };
            Ok(Input { name, relative, files: Bundle::new(entries), site_path: None })
        };
        self.matches(pattern)?.into_iter().map(input).collect()
    }

    fn program(&self, path: &str, libraries: Option<&[String]>) -> Result<Program> {
        let original: PathBuf = local_path(self.spec_dir, path).components().collect();
        let name = original.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut entries = vec![walk::file(&original, &name)?];
        let Content::Executable(digest) = entries[0].content else {
            return Err(Error::input(format!("{} is not executable", original.display())).help("chmod +x it"));
        };
        for pattern in libraries.unwrap_or_default() {
            for Match { origin, name, .. } in self.matches(pattern)? {
                match origin.is_dir() {
                    true => entries.extend(walk::everything(&origin, "", |_| false)?),
                    false => entries.push(walk::file(&origin, &name)?),
                }
            }
        }
        refuse_clashes(&entries)?;
        let original = original.to_string_lossy().into_owned();
        Ok(Program { name, digest, original, files: Bundle::new(entries), frozen: libraries.is_some() })
    }
}

pub fn pin_plugin(name: &str, spec_dir: &Path) -> Result<Pin> {
    let Some(folder) = find::folder(name, spec_dir)? else { return Ok(Pin::BuiltInPlugin) };
    let manifest = SourceFile::read(&folder.join(find::MANIFEST))?.text.clone();
    let is_cache = |path: &Path| path.ends_with("__pycache__");
    Ok(Pin::Plugin { manifest, files: Bundle::new(walk::everything(&folder, "", is_cache)?), folder })
}

/// What a path or glob in a spec names, up to `most` paths.
pub fn expand(spec_dir: &Path, pattern: &str, most: usize) -> Vec<PathBuf> {
    let (spec_dir, pattern) = base_of(spec_dir, pattern);
    let literal = local_path(&spec_dir, pattern);
    if literal.exists() {
        return vec![literal];
    }
    let escaped = glob::Pattern::escape(&spec_dir.to_string_lossy());
    let found = crate::wildcards::find(&local_path(Path::new(&escaped), pattern).to_string_lossy());
    found.into_iter().flatten().flatten().take(most).collect()
}

pub(super) fn refuse_empty_source(entries: &[Entry]) -> Result<()> {
    if entries.iter().all(|entry| entry.digest().is_none()) {
        return Err(Error::input("this source holds no files").help("check `exclude` and .gitignore"));
    }
    Ok(())
}

pub(super) fn refuse_clashes(entries: &[Entry]) -> Result<()> {
    let mut seen = BTreeMap::new();
    match entries
        .iter()
        .find(|entry| seen.insert(&entry.path, &entry.content).is_some_and(|other| *other != entry.content))
    {
        Some(entry) => {
            Err(Error::input(format!("two different files would both be called `{}`", entry.path)))
        }
        None => Ok(()),
    }
}
