//! The files that scalerun must not write over: a study's, and a campaign's own.

use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::model::digest::Digest;
use crate::model::files::{Pin, Request};
use crate::snapshot::source::Source;
use crate::snapshot::walk;
use crate::spec::Study;
use crate::store;
use crate::store::layout::{self, EXPORTS};
use crate::store::study::StoredStudy;
use crate::user_folders;

/// No export has one of these, so they also protect other studies and the scripts of analyze steps.
const CODE_EXTENSIONS: &str = "toml hbs sh bash py r jl pl awk gp gnuplot m ipynb c h cc cpp cxx hpp cu f f90 rs mk cmake slurm sbatch pbs job";
const CODE_NAMES: [&str; 4] = ["Makefile", "makefile", "GNUmakefile", "CMakeLists.txt"];

/// Refuses a folder for a new campaign if the campaign would replace or remove something in it.
pub fn check_new_campaign(dir: &Path) -> Result<()> {
    if store::is_campaign(dir) || dir.join(layout::BATCHES).exists() {
        return Ok(());
    }
    // A start that was interrupted leaves a lease and snapshots.
    let is_left_over = |name: &str| {
        name.starts_with("holder-") || name.get(..20).is_some_and(|start| hex::decode(start).is_ok())
    };
    let overwritten = [layout::FILES, layout::LEASE, layout::REQUESTS, layout::REPLAYS, layout::ANALYSIS];
    let inside = overwritten.into_iter().flat_map(|folder| layout::children(&dir.join(folder)));
    let foreign =
        inside.filter(|path| !is_left_over(&path.file_name().unwrap_or_default().to_string_lossy()));
    let report = Some(dir.join(layout::REPORT)).filter(|path| path.exists() && !is_report(&start_of(path)));
    match foreign.chain(report).next() {
        Some(path) => Err(Error::input(format!(
            "a campaign in {} could overwrite or remove {}",
            dir.display(),
            path.display()
        ))
        .help("give --dir a folder of its own")),
        None => Ok(()),
    }
}

/// Writes an export of the campaigns in `dirs`, unless `path` is a file of theirs or of their studies.
pub fn write_export(path: &Path, bytes: &[u8], dirs: &[PathBuf]) -> Result<()> {
    let real = real_path(path);
    let studies: Vec<StudyFiles> = dirs.iter().filter_map(|dir| StudyFiles::of(dir)).collect();
    let imports = Vec::from_iter(dirs.iter().filter_map(|dir| store::imported::Imported::read(dir).ok()));
    let is_imported = imports.iter().flat_map(|it| &it.files).any(|file| is_same_file(&file.path, &real));
    let role = if is_imported { Some("a file that was imported") } else { role(&real, bytes, &studies) };
    if let Some(role) = role {
        return Err(Error::input(format!("{} is {role}, so it is not written", path.display()))
            .help("give -o another file"));
    }
    std::fs::write(path, bytes)
        .map_err(|cause| Error::input(format!("cannot write {}: {cause}", path.display())))?;
    for study in &studies {
        if study.sources().iter().any(|(folder, ..)| real.starts_with(real_path(folder))) {
            // In a read-only campaign, a later export is known only by its first line.
            let list = std::fs::File::options().create(true).append(true).open(study.dir.join(EXPORTS));
            let _ = list.and_then(|mut list| writeln!(list, "{}", Digest::of(bytes)));
        }
    }
    Ok(())
}

/// What the file at `real` is, if it must be kept.
fn role(real: &Path, bytes: &[u8], studies: &[StudyFiles]) -> Option<&'static str> {
    if is_campaigns_own(real) || studies.iter().any(|study| study.is_in_workdir(real)) {
        return Some("a campaign's own file");
    }
    if !real.is_file() {
        return None;
    }
    if let Some(role) = studies.iter().find_map(|study| study.named_role(real)) {
        return Some(role);
    }
    if is_like(real, bytes) || studies.iter().any(|study| study.has_exported(real)) {
        return None;
    }
    if studies.iter().any(|study| study.is_in_source(real)) {
        return Some("part of the study's source");
    }
    is_code(real).then_some("a spec, a script or a program")
}

fn is_code(file: &Path) -> bool {
    let (name, extension) = (file.file_name().unwrap_or_default(), file.extension().unwrap_or_default());
    let start = start_of(file);
    CODE_EXTENSIONS.split(' ').any(|code| extension.eq_ignore_ascii_case(code))
        || CODE_NAMES.iter().any(|code| name == *code)
        || start.starts_with(b"#!")
        || start.starts_with(b"\x7fELF")
}

/// Where a write to `path` would land, also through a link to a file that is not there yet.
fn real_path(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let first = std::path::absolute(path).ok();
    let chain = std::iter::successors(first, |link| Some(link.parent()?.join(link.read_link().ok()?)));
    let last = chain.take(MAX_LINKS).last().unwrap_or_default();
    let in_real_folder = || Some(last.parent()?.canonicalize().ok()?.join(last.file_name()?));
    last.canonicalize().ok().or_else(in_real_folder).unwrap_or(last)
}

fn is_campaigns_own(real: &Path) -> bool {
    let campaigns = real.ancestors().skip(1).filter(|dir| store::is_campaign(dir));
    campaigns.filter_map(|dir| real.strip_prefix(dir).ok()).any(layout::is_reserved)
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// All that a path or glob in a spec names now. A study's own search stops at a limit, but a folder may have outgrown
/// that since the study was run.
fn all_matches(spec_dir: &Path, pattern: &str) -> Vec<PathBuf> {
    crate::snapshot::resolve::expand(spec_dir, pattern, usize::MAX)
}

fn holds(mut walker: ignore::WalkBuilder, file: &Path) -> bool {
    walker.follow_links(true).build().flatten().any(|found| is_same_file(found.path(), file))
}

/// A file is recognized by this many of its first bytes.
const START: usize = 1024;

/// A file that cannot be read gives no bytes.
pub fn start_of(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(START as u64).read_to_end(&mut start));
    start
}

fn is_report(start: &[u8]) -> bool {
    String::from_utf8_lossy(start).contains(r#"<meta name="generator" content="scalerun"#)
}

/// Whether a file is a report, or has the same column names as the export in `bytes`.
fn is_like(file: &Path, bytes: &[u8]) -> bool {
    let heading = |start: &[u8]| -> Vec<String> {
        let text = String::from_utf8_lossy(start);
        let words = text.lines().next().unwrap_or_default().split(|c: char| !c.is_alphanumeric());
        words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
    };
    let (old, new) = (start_of(file), heading(&bytes[..bytes.len().min(START)]));
    is_report(&old) || new.len() >= 4 && heading(&old) == new
}

/// Finds the originals of a campaign's stored study, as they are now.
struct StudyFiles {
    dir: PathBuf,
    spec_dir: PathBuf,
    stored: StoredStudy,
    study: Study,
}

impl StudyFiles {
    fn of(dir: &Path) -> Option<Self> {
        let stored = StoredStudy::read_copy(dir).ok()?;
        let study = stored.parse().ok()?.into_iter().next()?;
        Some(Self { dir: dir.to_owned(), spec_dir: stored.spec_dir(dir), stored, study })
    }

    fn is_local(&self) -> bool {
        self.study.site.ssh.is_none()
    }

    fn is_in_workdir(&self, real: &Path) -> bool {
        let workdir = if self.is_local() { self.study.site.workdir.as_ref() } else { None };
        let folder = self.stored.folder_on_site(&self.study.name);
        workdir
            .is_some_and(|workdir| real.starts_with(real_path(&workdir.local(&self.spec_dir).join(folder))))
    }

    /// What a file is, if the study asks for it by name. Such a file is kept even if it looks like an export.
    fn named_role(&self, file: &Path) -> Option<&'static str> {
        let found = |pattern: &str| all_matches(&self.spec_dir, pattern);
        let spec = &self.stored.spec_path;
        let mut named = vec![
            (
                "the study's spec",
                vec![spec.clone(), self.spec_dir.join(spec.file_name().unwrap_or_default())],
            ),
            (
                "included in the study's spec",
                self.stored.included.keys().map(|path| self.spec_dir.join(path)).collect(),
            ),
            ("your list of sites", Vec::from_iter(user_folders::sites())),
            (
                "a campaign's own file",
                vec![self.dir.join(layout::DATABASE), self.dir.join(layout::STUDY_COPY)],
            ),
        ];
        for (request, pin) in &self.stored.pins.0 {
            named.push(match (request, pin) {
                (Request::Deck(path), _) => ("a template of the study", found(path)),
                (_, Pin::Text { name, .. }) => ("a template of the study", vec![name.into()]),
                (Request::Plugin(name), Pin::Plugin { folder, .. }) => {
                    ("part of a plugin", vec![folder.clone(), self.spec_dir.join("plugins").join(name)])
                }
                (Request::Input(pattern), _) => ("an input of the study", found(pattern)),
                (
                    Request::RemoteInput(pattern) | Request::GuardedInput(pattern) | Request::Image(pattern),
                    _,
                ) if self.is_local() => ("an input of the study", found(pattern)),
                (Request::Program { path, libraries, .. }, Pin::Program(program)) => {
                    let patterns = libraries.iter().flatten().chain([path, &program.original]);
                    ("part of the study's program", patterns.flat_map(|pattern| found(pattern)).collect())
                }
                _ => continue,
            });
        }
        let has_file = |path: &PathBuf| {
            is_same_file(path, file)
                || path.is_dir()
                    && holds(ignore::WalkBuilder::new(path).standard_filters(false).clone(), file)
        };
        named.into_iter().find(|(_, paths)| paths.iter().any(has_file)).map(|(role, _)| role)
    }

    /// The files and folders that sources name, each with its pin and its `exclude`.
    fn sources(&self) -> Vec<(PathBuf, &Pin, &[String])> {
        let mut sources = Vec::new();
        for (request, pin) in &self.stored.pins.0 {
            let (request, exclude) = request.with_exclusions(self.study.build_exclusions());
            let request = if let Request::Committed { source, .. } = request { &**source } else { request };
            let patterns = match request {
                Request::Source(patterns) => patterns.as_slice(),
                Request::GitSource { url, .. } => std::slice::from_ref(url),
                Request::RemoteSource(pattern) if self.is_local() => std::slice::from_ref(pattern),
                _ => continue,
            };
            sources.extend(
                patterns
                    .iter()
                    .flat_map(|pattern| all_matches(&self.spec_dir, pattern))
                    .map(|path| (path, pin, exclude)),
            );
        }
        sources
    }

    fn is_in_source(&self, file: &Path) -> bool {
        self.sources().into_iter().any(|(path, pin, exclude)| {
            if !path.is_dir() {
                return is_same_file(&path, file);
            }
            let Ok(excluded) = walk::exclusions(exclude) else { return false };
            // The pin also knows the files that git tracks although it ignores them.
            let was_listed = matches!(pin, Pin::Source { files, .. }
                if files.entries.iter().any(|entry| is_same_file(&path.join(&entry.path), file)));
            was_listed || holds(Source::new(&path, excluded, Vec::new(), true).walker(), file)
        })
    }

    fn has_exported(&self, file: &Path) -> bool {
        let Ok(list) = std::fs::read_to_string(self.dir.join(EXPORTS)) else { return false };
        Digest::of_file(file).is_ok_and(|digest| list.contains(&digest.to_string()))
    }
}
