//! The git repository that a build's source is in, and the commits that change that source. It is only ever read.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};

use ignore::gitignore::Gitignore;

use super::{git, walk};
use crate::error::{Error, OnDisk, Result};
use crate::model::digest::Digest;
use crate::model::history::Commit;
use crate::model::provenance::Revision;
use crate::spec::site::{base_of, local_path};
use crate::{disk, store, user_folders};

pub struct Repository {
    /// The top of a working tree, or a mirror.
    pub root: PathBuf,
    /// The URL that it mirrors.
    mirrored: Option<String>,
    /// The source's paths and globs below the root.
    pub patterns: Vec<PathBuf>,
    excluded: Gitignore,
    never: Vec<PathBuf>,
}

/// A pattern up to its first wildcard.
fn literal_start(pattern: &Path) -> PathBuf {
    pattern.iter().take_while(|part| !part.to_string_lossy().contains(['*', '?', '['])).collect()
}

/// The path with the links of its existing part resolved, and `..` taken out of the rest.
fn real(path: &Path) -> PathBuf {
    let mut real = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = real.pop(),
            _ => real.push(part),
        }
        real = real.canonicalize().unwrap_or(real);
    }
    real
}

impl Repository {
    pub fn of_paths(
        patterns: &[String],
        spec_dir: &Path,
        exclude: &[String],
        never: &[PathBuf],
    ) -> Result<Self> {
        let whole = |pattern: &String| {
            let (base, pattern) = base_of(spec_dir, pattern);
            real(&local_path(&base, pattern))
        };
        let paths = Vec::from_iter(patterns.iter().map(whole));
        let first = paths.first().map(|path| literal_start(path)).unwrap_or_default();
        let folder = first.ancestors().find(|folder| folder.is_dir()).unwrap_or(spec_dir);
        if !git::is_in_repository(folder) {
            return Err(Error::input(format!("{} is in no git repository", first.display())));
        }
        let root =
            real(Path::new(git::read(folder, &["rev-parse", "--show-toplevel"])?.trim_end_matches('\n')));
        let below = |path: &PathBuf| {
            let outside =
                |_| Error::input(format!("{} is outside the repository {}", path.display(), root.display()));
            path.strip_prefix(&root).map(Path::to_owned).map_err(outside)
        };
        Ok(Self {
            patterns: paths.iter().map(below).collect::<Result<_>>()?,
            excluded: walk::exclusions(exclude)?,
            never: never.iter().filter_map(|path| below(path).ok()).collect(),
            mirrored: None,
            root,
        })
    }

    /// A repository elsewhere gets one mirror in the user's cache, which all campaigns share.
    pub fn of_url(url: &str, spec_dir: &Path, exclude: &[String]) -> Result<Self> {
        let local = local_path(spec_dir, url);
        let mirrored = (!local.exists()).then(|| url.to_owned());
        let root = match (&mirrored, user_folders::cache()) {
            (None, _) => local,
            (Some(_), Some(cache)) => cache.join("mirrors").join(Digest::of(url).short()),
            (Some(_), None) => {
                return Err(Error::input("a mirror needs a cache folder").help("set XDG_CACHE_HOME"));
            }
        };
        let excluded = walk::exclusions(exclude)?;
        Ok(Self { root, mirrored, patterns: vec![PathBuf::new()], excluded, never: Vec::new() })
    }

    /// Brings a mirror up to date. It keeps the commits that a rewrite drops, since a campaign may be measuring them.
    pub fn update(&self) -> Result<()> {
        let Some(url) = &self.mirrored else { return Ok(()) };
        if !self.root.exists() {
            let mirrors = self.root.parent().unwrap_or(&self.root);
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(mirrors).on("create", mirrors)?;
            disk::put(&self.root, |partial| {
                git::read(mirrors, &["init", "-q", "--bare", &partial.to_string_lossy()]).map(drop)
            })?;
        }
        let all = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+HEAD:refs/default"];
        self.git(&[&["-c", "gc.auto=0", "fetch", "-q", "--prune", "--", url], &all[..]].concat())?;
        self.git(&["symbolic-ref", "HEAD", "refs/default"]).map(drop)
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        git::read(&self.root, arguments)
    }

    /// Runs git on the source's paths alone.
    fn git_on_source(&self, arguments: &[&str], more: &[String]) -> Result<String> {
        let starts =
            self.patterns.iter().map(|pattern| format!(":(literal)./{}", literal_start(pattern).display()));
        let is_whole = self.patterns.iter().any(|pattern| literal_start(pattern).as_os_str().is_empty());
        let paths = Vec::from_iter(starts.filter(|_| !is_whole).chain(more.iter().cloned()));
        self.git(&[arguments, &["--"], &Vec::from_iter(paths.iter().map(String::as_str))].concat())
    }

    /// Whether the file of this name, below the root, is part of the source.
    fn holds(&self, name: &str) -> bool {
        let path = Path::new(name);
        let is_named_by = |pattern: &PathBuf| {
            let glob = glob::Pattern::new(&pattern.to_string_lossy()).ok();
            let matches =
                |above: &&Path| above == pattern || glob.as_ref().is_some_and(|it| it.matches_path(above));
            let Some(top) = path.ancestors().find(matches) else { return false };
            let below = path.strip_prefix(top).unwrap_or(path);
            below.as_os_str().is_empty()
                || !self.excluded.matched_path_or_any_parents(below, false).is_ignore()
        };
        self.patterns.iter().any(is_named_by) && !self.never.iter().any(|never| path.starts_with(never))
    }

    /// The mode of each of the source's files in a commit.
    fn modes(&self, commit: &str) -> Result<Vec<String>> {
        let listing = self.git_on_source(&["ls-tree", "-r", "-z", commit], &[])?;
        let entries = listing.split('\0').filter_map(|entry| entry.split_once('\t'));
        let own = entries.filter(|(_, name)| self.holds(name));
        Ok(own.filter_map(|(about, _)| Some(about.split(' ').next()?.to_owned())).collect())
    }

    pub fn has_source(&self, commit: &str) -> Result<bool> {
        Ok(!self.modes(commit)?.is_empty())
    }

    /// The commit that is checked out, unless it has nothing of the source.
    pub fn revision(&self) -> Option<Revision> {
        let commit = self.resolve("HEAD").ok().filter(|head| self.has_source(head).unwrap_or(false))?;
        let never =
            Vec::from_iter(self.never.iter().map(|path| format!(":(exclude,literal){}", path.display())));
        let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"];
        let changed = self.git_on_source(&status, &never).ok()?;
        let is_of_a_campaign = |name: &str| self.root.join(name).ancestors().skip(1).any(store::is_campaign);
        let mut names = changed.split('\0').filter_map(|entry| entry.get(3..));
        Some(Revision { commit, is_dirty: names.any(|name| self.holds(name) && !is_of_a_campaign(name)) })
    }

    /// The commit's full hash. A CI job's clone often has a branch only as the remote's, and a mirror only as its own.
    pub fn resolve(&self, revision: &str) -> Result<String> {
        let other = revision.strip_prefix("origin/").filter(|_| self.mirrored.is_some());
        let names = [revision.to_owned(), other.map_or_else(|| format!("origin/{revision}"), str::to_owned)];
        let find =
            |name: &String| self.git(&["rev-parse", "--verify", "-q", &format!("{name}^{{commit}}")]).ok();
        let found = names.iter().filter(|name| !name.starts_with(['-', '^'])).find_map(find);
        found.map(|hash| hash.trim().to_owned()).ok_or_else(|| {
            let place = self.mirrored.clone().unwrap_or_else(|| self.root.display().to_string());
            Error::input(format!("{place} has no revision `{revision}`"))
                .help("a shallow clone must fetch it first")
        })
    }

    pub fn is_branch(&self, revision: &str) -> bool {
        let has = |kind: &str| {
            self.git(&["show-ref", "--verify", "-q", &format!("refs/{kind}/{revision}")]).is_ok()
        };
        revision != "HEAD" && (has("heads") || has("remotes"))
    }

    pub fn checked_out_branch(&self) -> Option<String> {
        Some(self.git(&["symbolic-ref", "-q", "HEAD"]).ok()?.trim().strip_prefix("refs/heads/")?.to_owned())
    }

    /// The hashes of the commit and its first parents, oldest first. Where another parent of a merge leads through more of
    /// the `known` commits, the chain takes that one: a fast-forward can make a branch's own past the second parent.
    pub fn chain(&self, commit: &str, known: &HashSet<&str>) -> Result<Vec<String>> {
        let graph = self.git(&["rev-list", "--parents", "--topo-order", "--reverse", commit, "--"])?;
        // Each commit has the most known commits on a way to it, and its parent on that way.
        let mut best: HashMap<&str, (usize, Option<&str>)> = HashMap::new();
        for entry in graph.lines() {
            let mut hashes = entry.split(' ');
            let own = hashes.next().unwrap_or_default();
            let ways = hashes.rev().filter_map(|parent| Some((best.get(parent)?.0, Some(parent))));
            let (most, parent) = ways.max_by_key(|way| way.0).unwrap_or_default();
            best.insert(own, (most + usize::from(known.contains(own)), parent));
        }
        let back = std::iter::successors(Some(commit), |hash| best.get(*hash)?.1);
        let mut chain = Vec::from_iter(back.map(str::to_owned));
        chain.reverse();
        Ok(chain)
    }

    /// How many commits of the chain `from` does not have.
    pub fn count_since(&self, from: &str, chain: &[String]) -> Result<usize> {
        let Some(last) = chain.last() else { return Ok(0) };
        let later = self.git(&["rev-list", &format!("{from}..{last}"), "--"])?;
        let later: HashSet<&str> = later.lines().collect();
        Ok(chain.iter().filter(|hash| later.contains(hash.as_str())).count())
    }

    /// The commit `chain[start]`, and those after it that change the source. `chain` is from [`Self::chain`].
    pub fn line(&self, chain: &[String], start: usize) -> Result<Vec<Commit>> {
        let Some(last) = chain.last() else { return Ok(Vec::new()) };
        let log = ["-c", "log.follow=false", "-c", "log.showSignature=false", "log", "--first-parent", "-z"];
        let names = ["--name-only", "--no-renames", "--ignore-submodules=none"];
        let mut about: Vec<String> = Vec::new();
        let mut changing: HashSet<String> = HashSet::new();
        let mut end = chain.len();
        // Each turn reads one stretch of first parents, from the newest back.
        while end > start {
            let newest = chain[end - 1].as_str();
            let count = format!("-n{}", end - start);
            let format = ["--encoding=UTF-8", "--format=%H %T %aI %s", &count, newest, "--"];
            let entries = self.git(&[&log[..], &format].concat())?;
            let entries = entries.split_terminator('\0').zip(chain[..end].iter().rev());
            about.extend(entries.take_while(|it| it.0.starts_with(it.1.as_str())).map(|it| it.0.to_owned()));
            let first = chain.len() - about.len();
            if first == end {
                return Err(Error::input(format!("git does not list the commit {newest}")));
            }
            let range = format!("{}..{newest}", chain[first]);
            let diffs = [&log[..], &names, &["-m", "--format=%x01%H", &range]].concat();
            let mut touched = self.git_on_source(&diffs, &[])?;
            if first > start {
                let (parent, merge) = (chain[first - 1].as_str(), chain[first].as_str());
                let diff = [&["diff-tree", "-r", "-z"][..], &names, &[parent, merge]].concat();
                touched += &format!("\x01{merge}\0{}", self.git_on_source(&diff, &[])?);
            }
            changing.extend(touched.split('\x01').filter_map(|entry| {
                let mut words = entry
                    .split('\0')
                    .map(|word| word.trim_start_matches('\n'))
                    .filter(|word| !word.is_empty());
                words.next().filter(|_| words.any(|name| self.holds(name))).map(str::to_owned)
            }));
            end = first;
        }
        // A link may lead to any file of the repository.
        let has_links = self.modes(last)?.iter().any(|mode| mode == "120000");
        let mut line: Vec<Commit> = Vec::new();
        for (entry, depth) in about.iter().rev().zip(start as u32 + 1..) {
            let mut words = entry.splitn(4, ' ').map(str::to_owned);
            let [hash, tree, date, subject] = std::array::from_fn(|_| words.next().unwrap_or_default());
            match line.last_mut() {
                Some(alike) if !has_links && !changing.contains(hash.as_str()) => alike.last_alike = hash,
                _ => line.push(Commit {
                    last_alike: hash.clone(),
                    hash,
                    tree,
                    date,
                    subject,
                    depth,
                    is_gone: false,
                }),
            }
        }
        Ok(line)
    }

    pub fn check_out(&self, commit: &str, into: &Path) -> Result<()> {
        if self.resolve(commit).is_err() {
            self.update()?;
        }
        let own_origin = || Some(self.git(&["config", "remote.origin.url"]).ok()?.trim().to_owned());
        let origin = self.mirrored.clone().or_else(own_origin);
        std::fs::create_dir_all(into).on("create", into)?;
        git::checkout_into(&self.root.to_string_lossy(), commit, origin.as_deref(), into).map(drop)
    }
}
