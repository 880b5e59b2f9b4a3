//! A folder from which others can run a campaign's study again: the stored spec, and the files as they were measured.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use serde_json::{Value as Json, json};

use crate::error::{Error, OnDisk, Result, SourceFile};
use crate::model::files::{Bundle, Content, Entry, Pin, Request};
use crate::model::history::short;
use crate::readings::extract::files::is_glob;
use crate::readings::pattern;
use crate::secrets;
use crate::spec::compose::{self, END_OF_FOLDER};
use crate::spec::document;
use crate::spec::steps::stays_inside;
use crate::store::study::StoredStudy;

const SPEC: &str = "study.toml";
const LIBRARIES: &str = "snapshot";
/// Where a spec names the files that are exported. `*` is any name.
const PATHS: [&str; 6] = [
    "build.source",
    "prepare.*.source",
    "run.binary",
    "run.inputs",
    "run.inputs.path",
    "run.files.*.template",
];
/// A site's other keys are about one user's access to one machine.
const SHARED_SITE_KEYS: [&str; 7] =
    ["scheduler", "params", "modules", "env", "setup", "launcher", "launcher_args"];

#[derive(PartialEq)]
enum Item {
    Text(String),
    /// What the campaign's copy of a file holds.
    Copy(Content),
}

pub struct Export<'a> {
    campaign_dir: &'a Path,
    /// Each path in the export, with the file that it is copied from.
    items: BTreeMap<PathBuf, (Item, PathBuf)>,
    /// What whoever runs it must get or set by other means.
    pub lacking: Vec<String>,
}

/// A path's place in the export. One from outside the spec's folder keeps its last part, which is all that steps see of it.
fn relocated(path: &str) -> String {
    let path = path.rsplit(END_OF_FOLDER).next().unwrap_or(path);
    if stays_inside(path) && !path.starts_with('~') {
        return path.to_owned();
    }
    let name =
        path.trim_end_matches('/').rsplit('/').next().filter(|name| !["", ".", "..", "~"].contains(name));
    format!("./{}", name.unwrap_or("source"))
}

/// Changes each value that is found by following `keys`.
fn visit(value: &mut Json, keys: &[&str], change: &mut dyn FnMut(&mut Json)) {
    match (value, keys) {
        (Json::Array(items), _) => items.iter_mut().for_each(|item| visit(item, keys, change)),
        (value, []) => change(value),
        (Json::Object(table), [key, rest @ ..]) => {
            let chosen = table.iter_mut().filter(|(name, _)| *key == "*" || name.as_str() == *key);
            chosen.for_each(|(_, value)| visit(value, rest, change));
        }
        _ => {}
    }
}

/// The spec as it was written, unless includes, `--set`s, paths or sites make it another.
fn spec_text(stored: &StoredStudy) -> Result<String> {
    let mut read = |path: &str| {
        let text = stored.included.get(path).ok_or_else(|| Error::input("this file was not stored"))?;
        Ok(SourceFile::new(path, text))
    };
    let mut spec = compose::compose(&stored.spec_file(), &stored.settings, &mut read)?.json();
    for start in ["", "cases.*."] {
        for path in PATHS {
            visit(
                &mut spec,
                &Vec::from_iter(format!("{start}{path}").split('.')),
                &mut |value: &mut Json| {
                    if let Some(path) = value.as_str().filter(|path| !path.starts_with("{{")) {
                        *value = json!(relocated(path));
                    }
                },
            );
        }
        visit(
            &mut spec,
            &Vec::from_iter(format!("{start}run.snapshot").split('.')),
            &mut |value: &mut Json| *value = json!(LIBRARIES),
        );
    }
    visit(&mut spec, &["sites", "*"], &mut |site: &mut Json| {
        site.as_object_mut()
            .into_iter()
            .for_each(|site| site.retain(|key, _| SHARED_SITE_KEYS.contains(&key.as_str())));
    });
    if spec == document::parse(&stored.spec_file())?.json() {
        return Ok(stored.spec_text.clone());
    }
    toml::to_string(&spec).map_err(|cause| Error::input(format!("cannot write the spec: {cause}")))
}

impl<'a> Export<'a> {
    pub fn of(campaign_dir: &'a Path) -> Result<Self> {
        crate::store::imported::refuse(campaign_dir)?;
        let stored = StoredStudy::read_copy(campaign_dir)?;
        let mut export = Self { campaign_dir, items: BTreeMap::new(), lacking: Vec::new() };
        let spec = spec_text(&stored)?;
        export.add_text(SPEC, &spec)?;
        // The spec names one source, which for a tracked history is that of the newest commit with results.
        let newest = stored.history.as_ref().and_then(|history| history.tracking()?.reached.as_ref());
        for (request, pin) in &stored.pins.0 {
            match request.with_exclusions(&[]).0 {
                Request::Committed { source, commit } if newest.is_some_and(|it| it.hash == *commit) => {
                    export.add_pin(source, pin)?;
                }
                request => export.add_pin(request, pin)?,
            }
        }
        if stored.history.is_some() {
            let kept = newest.map_or("the working tree", |commit| short(&commit.hash));
            export.lacking.push(format!("the source at the other commits than {kept}"));
        }
        // The scripts of analyze steps are not stored, so they are taken as they are now.
        for found in pattern!(r"\{\{spec_dir\}\}/([\w./-]+)").captures_iter(&spec) {
            let script = stored.spec_dir(campaign_dir).join(&found[1]);
            if stays_inside(&found[1]) && script.is_file() && !export.items.contains_key(Path::new(&found[1]))
            {
                let digest = crate::model::digest::Digest::of_file(&script).on("read", &script)?;
                export.add(Path::new(&found[1]), Item::Copy(Content::Executable(digest)), script)?;
            }
        }
        export.note_unnamed_files(&stored);
        if !stored.added.is_empty() {
            export.lacking.push("the points that `--add` gave the campaign".to_owned());
        }
        Ok(export)
    }

    /// Steps may have been seen to use files beside the spec that it does not name, such as a script's modules. One of
    /// those may hold a secret, so they are not taken along unasked.
    fn note_unnamed_files(&mut self, stored: &StoredStudy) {
        let spec_dir = stored.spec_dir(self.campaign_dir);
        for used in
            stored.uses.iter().flat_map(|log| log.files.keys().filter(|it| !log.outputs.contains(*it)))
        {
            let Ok(path) = Path::new(used).strip_prefix(&spec_dir) else { continue };
            let is_copied = self.items.contains_key(path)
                || self.items.contains_key(&Path::new(LIBRARIES).join(path.file_name().unwrap_or_default()));
            if !is_copied && !Path::new(used).starts_with(self.campaign_dir) {
                self.lacking.push(format!("{}, which the steps use; name it in `inputs`", path.display()));
            }
        }
    }

    fn add(&mut self, path: &Path, item: Item, origin: PathBuf) -> Result<()> {
        let path = PathBuf::from_iter(path.components().filter(|part| matches!(part, Component::Normal(_))));
        // A file that is a template may be in a source too.
        let is_same_text =
            |text: &String, file: &Path| SourceFile::read(file).is_ok_and(|file| file.text == *text);
        match (self.items.get(&path), &item) {
            (None, _) => drop(self.items.insert(path, (item, origin))),
            (Some((earlier, _)), _) if *earlier == item => {}
            (Some((Item::Text(text), _)), Item::Copy(_)) if is_same_text(text, &origin) => {}
            (Some((Item::Copy(_), file)), Item::Text(text)) if is_same_text(text, file) => {}
            _ => {
                return Err(Error::input(format!(
                    "two different files would both be {} in the export",
                    path.display()
                ))
                .help("rename one, or move them below the spec's folder, and run the study again"));
            }
        }
        Ok(())
    }

    /// Results come from a dataset, which has no secrets. One whose name a file of the study has gets another.
    pub fn add_result(&mut self, name: &str, text: String) -> Result<()> {
        if self.items.contains_key(Path::new(name)) {
            return self.add(Path::new(&format!("measured-{name}")), Item::Text(text), PathBuf::new());
        }
        self.add(Path::new(name), Item::Text(text), PathBuf::new())
    }

    fn add_text(&mut self, path: &str, text: &str) -> Result<()> {
        let hidden = secrets::hide(text);
        if hidden != text {
            self.lacking.push(format!("the secrets in {path}, which has *** in their places"));
        }
        self.add(Path::new(path), Item::Text(hidden.into_owned()), PathBuf::new())
    }

    /// `place` gives an entry's path in the export, or nothing for one that is left out.
    fn add_bundle(&mut self, bundle: &Bundle, place: impl Fn(&Entry) -> Option<PathBuf>) -> Result<()> {
        for entry in &bundle.entries {
            let origin = self.campaign_dir.join(bundle.folder()).join(&entry.path);
            place(entry).map_or(Ok(()), |path| self.add(&path, Item::Copy(entry.content.clone()), origin))?;
        }
        Ok(())
    }

    fn add_pin(&mut self, request: &Request, pin: &Pin) -> Result<()> {
        match (request, pin) {
            (Request::Deck(path), Pin::Text { text, .. }) => self.add_text(&relocated(path), text)?,
            (Request::Plugin(name), Pin::Plugin { files, .. }) => {
                self.add_bundle(files, |entry| Some(Path::new("plugins").join(name).join(&entry.path)))?;
            }
            (Request::Source(paths), Pin::Source { files, .. }) => {
                let is_entry =
                    |path: &str| files.entries.iter().any(|it| it.path == path.trim_start_matches("./"));
                let only =
                    Some(relocated(paths.first().map_or(".", String::as_str))).filter(|_| paths.len() == 1);
                let folder = only.filter(|path| !is_glob(path) && !is_entry(path));
                self.add_bundle(files, |entry| {
                    // The source has been filtered already, and its links to listed files are made again.
                    let is_alias =
                        folder.is_none() && matches!(&entry.content, Content::Link(to) if is_entry(to));
                    let is_filter = Path::new(&entry.path).ends_with(".gitignore");
                    (!is_alias && !is_filter)
                        .then(|| Path::new(folder.as_deref().unwrap_or("")).join(&entry.path))
                })?;
            }
            (Request::Input(_), Pin::Inputs(inputs)) => {
                for input in inputs {
                    let above =
                        Path::new(input.relative.as_deref().unwrap_or("")).parent().unwrap_or(Path::new(""));
                    self.add_bundle(&input.files, |entry| Some(above.join(&entry.path)))?;
                }
            }
            (Request::Program { path, remote: false, .. }, Pin::Program(program))
                if !program.files.on_site =>
            {
                self.add_bundle(&program.files, |entry| match entry.path == program.name {
                    true => Some(relocated(path).into()),
                    false => Some(Path::new(LIBRARIES).join(&entry.path)),
                })?;
            }
            (Request::GitSource { url, rev }, Pin::Source { commit, .. }) => {
                self.lacking.push(format!(
                    "the repository {url}, whose {rev} was {}",
                    commit.as_deref().unwrap_or(rev)
                ));
            }
            (
                Request::RemoteSource(path)
                | Request::RemoteInput(path)
                | Request::GuardedInput(path)
                | Request::Image(path)
                | Request::Program { path, .. },
                _,
            ) => self.lacking.push(format!("{path}, which is on the site")),
            _ => {}
        }
        Ok(())
    }

    /// Makes the folder whole or not at all, and returns the bytes in it.
    pub fn write(&self, dir: &Path) -> Result<u64> {
        if dir.is_symlink() || dir.exists() && !fs::read_dir(dir).is_ok_and(|mut all| all.next().is_none()) {
            return Err(Error::input(format!("{} exists already", dir.display())).help("name a new folder"));
        }
        let mut bytes = 0;
        crate::disk::put(dir, |partial| {
            // Links come last, so that nothing is written through one.
            let mut items = Vec::from_iter(&self.items);
            items.sort_by_key(|(_, (item, _))| matches!(item, Item::Copy(Content::Link(_))));
            for (path, (item, origin)) in items {
                let target = partial.join(path);
                fs::create_dir_all(target.parent().unwrap_or(partial)).on("write", dir)?;
                bytes += write_item(item, origin, &target).on("export", path)?;
            }
            Ok(())
        })?;
        Ok(bytes)
    }
}

fn write_item(item: &Item, origin: &Path, target: &Path) -> std::io::Result<u64> {
    match item {
        Item::Text(text) => fs::write(target, text).map(|()| text.len() as u64),
        Item::Copy(Content::Folder) => fs::create_dir_all(target).map(|()| 0),
        Item::Copy(Content::Link(to)) => symlink(to, target).map(|()| 0),
        Item::Copy(content) => {
            let bytes = fs::copy(origin, target)?;
            let mode = if matches!(content, Content::Executable(_)) { 0o755 } else { 0o644 };
            fs::set_permissions(target, Permissions::from_mode(mode))?;
            // make goes by the order of the files' times.
            File::open(target)?.set_modified(origin.metadata()?.modified()?)?;
            Ok(bytes)
        }
    }
}
