//! From what a command names, a spec or a folder, to the campaign's folder.

use std::path::{Path, PathBuf};

use crate::error::{Error, Result, SourceFile};
use crate::spec;
use crate::store;
use crate::store::layout::{CAMPAIGNS, children};
use crate::store::study::StoredStudy;

pub fn absolute(path: &Path) -> Result<PathBuf> {
    let absolute = path
        .canonicalize()
        .or_else(|_| std::path::absolute(path))
        .map_err(|cause| Error::input(format!("{}: {cause}", path.display())))?;
    match absolute.to_str().filter(|text| !text.contains(char::is_control)) {
        Some(_) => Ok(absolute),
        None => {
            Err(Error::input(format!("the path {absolute:?} is not plain UTF-8 text"))
                .help("rename the folder"))
        }
    }
}

/// The folder of the file as it was named, even if the file is a link.
pub fn folder_of(spec: &Path) -> Result<PathBuf> {
    absolute(spec.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(".")))
}

/// Finds the campaign that a command is about. `target` is its folder, or a spec.
pub fn locate(target: &Path, site: Option<&str>, dir: Option<&Path>) -> Result<PathBuf> {
    let not_run = |dir: &Path| {
        Error::input(format!("there is no campaign in {}", dir.display()))
            .help("`scalerun run STUDY` starts one")
    };
    if let Some(dir) = dir.or(Some(target).filter(|target| target.is_dir())) {
        if !store::is_campaign(dir) {
            return Err(not_run(dir));
        }
        refuse_other_target(target, dir)?;
        return absolute(dir);
    }
    let name = SourceFile::read(target).and_then(|file| spec::name_of(&file));
    let campaigns = folder_of(target)?.join(CAMPAIGNS);
    let all = match name.map(|name| campaigns.join(name)) {
        Ok(all) => all,
        Err(error) => started_from(&campaigns, target).ok_or(error)?,
    };
    let folders = children(&all).filter(|dir| store::is_campaign(dir));
    let mut sites = Vec::from_iter(folders.filter_map(|dir| Some(dir.file_name()?.display().to_string())));
    sites.sort();
    match (site, sites.as_slice()) {
        (_, []) => Err(not_run(&all)),
        (None, [only]) => absolute(&all.join(only)),
        (None, _) => Err(Error::input(format!("this study has run on several sites: {}", sites.join(", ")))
            .help("choose one with --site")),
        (Some(site), _) if sites.iter().any(|known| known == site) => absolute(&all.join(site)),
        (Some(site), _) => {
            Err(not_run(&all.join(site)).help(format!("this study has run on: {}", sites.join(", "))))
        }
    }
}

/// `--dir` must not name another campaign than the command's argument does.
fn refuse_other_target(target: &Path, dir: &Path) -> Result<()> {
    let is_other_study = || {
        let stored = StoredStudy::read_copy(dir).ok()?;
        let given = SourceFile::read(target).ok()?;
        let has_other_name = spec::name_of(&given).ok()? != spec::name_of(&stored.spec_file()).ok()?;
        let is_renamed_copy = given.text == stored.spec_text;
        Some(has_other_name && stored.spec_path.file_name() != target.file_name() && !is_renamed_copy)
    };
    let is_other_campaign = store::is_campaign(target) && absolute(target)? != absolute(dir)?;
    if is_other_campaign || target.is_file() && is_other_study() == Some(true) {
        return Err(Error::input(format!(
            "--dir {} is not the campaign of {}",
            dir.display(),
            target.display()
        ))
        .help("name the campaign's folder alone"));
    }
    Ok(())
}

/// Refuses a `--site` that contradicts the campaign in `dir`.
pub fn check_site(dir: &Path, site: &str) -> Result<()> {
    match StoredStudy::read_copy(dir) {
        Ok(stored) if stored.site != site => {
            Err(Error::input(format!("{} is a campaign on site {}, not {site}", dir.display(), stored.site))
                .help("leave --site out, or name that site's campaign"))
        }
        _ => Ok(()),
    }
}

/// The study that was run from a file of this name, for when the file is in the middle of an edit.
fn started_from(campaigns: &Path, spec: &Path) -> Option<PathBuf> {
    let is_its = |dir: PathBuf| {
        StoredStudy::read_copy(&dir).is_ok_and(|stored| stored.spec_path.file_name() == spec.file_name())
    };
    let studies: Vec<PathBuf> = children(campaigns).filter(|study| children(study).any(is_its)).collect();
    <[PathBuf; 1]>::try_from(studies).ok().map(|[only]| only)
}

/// A copy of a spec that sets `name` leads to the campaign of the original. This is the warning for that.
pub fn warning_if_shared(spec: &Path, dir: &Path) -> Option<String> {
    if !spec.is_file() {
        return None;
    }
    let stored = StoredStudy::read_copy(dir).ok()?;
    let other = stored.spec_path.file_name().filter(|other| Some(*other) != spec.file_name())?.display();
    Some(format!(
        "this campaign was last run from {other}, which has the same `name` as {}; give each its own to keep them apart",
        spec.display()
    ))
}
