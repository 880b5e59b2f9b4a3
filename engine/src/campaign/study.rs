//! A study made ready for a campaign, from its spec file or from what the campaign stored. Writes nothing.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::error::{Error, OnDisk, Result, SourceFile};
use crate::model::files::Pins;
use crate::plan::keys::Aliases;
use crate::plan::{Draft, Plan};
use crate::plugin::find::config_dir;
use crate::snapshot::resolve::Resolver;
use crate::spec::{self, Study};
use crate::store::{self, STUDY_COPY, Store};
use crate::transport::Site;

const CAMPAIGNS: &str = "campaigns";

/// All that it takes to plan the study again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredStudy {
    pub id: String,
    /// Of the shuffles.
    pub seed: u64,
    pub site: String,
    pub spec_path: PathBuf,
    pub spec_text: String,
    /// The user's sites.toml, by path and text.
    pub sites: Option<(String, String)>,
    pub pins: Pins,
    /// Format 1 has none.
    #[serde(default)]
    pub aliases: Option<Aliases>,
}

pub struct ResolvedStudy {
    pub dir: PathBuf,
    pub stored: StoredStudy,
    pub plan: Plan,
    pub site: Site,
}

impl StoredStudy {
    pub fn json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn read_copy(dir: &Path) -> Result<Self> {
        let path = dir.join(STUDY_COPY);
        serde_json::from_slice(&std::fs::read(&path).on("read", &path)?)
            .map_err(|cause| Error::unavailable(format!("{} is damaged: {cause}", path.display())))
    }

    pub fn write_copy(&self, dir: &Path) -> Result<()> {
        let (path, partial) = (dir.join(STUDY_COPY), dir.join("campaign.partial"));
        std::fs::write(&partial, self.json())
            .and_then(|()| std::fs::File::open(&partial)?.sync_all())
            .on("write", &partial)?;
        std::fs::rename(&partial, &path).on("write", &path)
    }

    pub fn folder_on_site(&self, name: &str) -> String {
        format!("{}-{}", name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"), self.id)
    }

    /// A campaign that was moved along with its spec finds it in the new place.
    pub fn spec_dir(&self, campaign_dir: &Path) -> PathBuf {
        let beside = campaign_dir
            .ancestors()
            .nth(3)
            .filter(|dir| self.spec_path.file_name().is_some_and(|name| dir.join(name).is_file()));
        beside.or(self.spec_path.parent()).unwrap_or(campaign_dir).to_owned()
    }
}

fn absolute(path: &Path) -> Result<PathBuf> {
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
fn folder_of(spec: &Path) -> Result<PathBuf> {
    absolute(spec.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(".")))
}

/// `target` is a campaign's folder, or a spec.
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
    let folders = std::fs::read_dir(&all)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| store::is_campaign(&entry.path()));
    let mut sites: Vec<String> =
        folders.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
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
        let own = SourceFile::new(stored.spec_path.display().to_string(), &stored.spec_text);
        let names = (spec::name_of(&SourceFile::read(target).ok()?).ok()?, spec::name_of(&own).ok()?);
        let is_renamed_copy = SourceFile::read(target).ok()?.text == stored.spec_text;
        Some(names.0 != names.1 && stored.spec_path.file_name() != target.file_name() && !is_renamed_copy)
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
    let children =
        |dir: &Path| std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_its = |dir: PathBuf| {
        StoredStudy::read_copy(&dir).is_ok_and(|stored| stored.spec_path.file_name() == spec.file_name())
    };
    let studies: Vec<PathBuf> = children(campaigns).filter(|study| children(study).any(is_its)).collect();
    <[PathBuf; 1]>::try_from(studies).ok().map(|[only]| only)
}

/// A spec that is checked as far as it can be without its files, and where its campaign belongs.
pub struct UnresolvedStudy {
    pub dir: PathBuf,
    draft: Draft,
    stored: StoredStudy,
}

impl UnresolvedStudy {
    pub fn read(spec: &Path, site: &str, dir: Option<&Path>) -> Result<Self> {
        if spec.is_dir() {
            let advice = if store::is_campaign(spec) {
                "a campaign goes on with `scalerun resume`"
            } else {
                "name the TOML file in it"
            };
            return Err(Error::input(format!("{} is a folder, not a spec", spec.display())).help(advice));
        }
        Self::of(&SourceFile::read(spec)?, spec, site, dir)
    }

    /// `spec` is where the text is taken to be.
    pub fn of(
        file: &std::sync::Arc<SourceFile>,
        spec: &Path,
        site: &str,
        dir: Option<&Path>,
    ) -> Result<Self> {
        let sites = config_dir()
            .map(|dir| dir.join("sites.toml"))
            .filter(|path| path.exists())
            .map(|path| SourceFile::read(&path))
            .transpose()?;
        let draft = Draft::new(Study::parse(file, sites.as_ref(), site)?)?;
        let spec_dir = folder_of(spec)?;
        let dir = absolute(
            &dir.map_or_else(|| spec_dir.join(CAMPAIGNS).join(&draft.study.name).join(site), Path::to_owned),
        )?;
        if dir.is_file() || dir == spec_dir {
            return Err(Error::input(format!("{} cannot hold a campaign", dir.display()))
                .help("give --dir a folder of its own"));
        }
        super::protected::check_new_campaign(&dir)?;
        let stored = StoredStudy {
            id: format!("{:08x}", rand::random::<u32>()),
            seed: u64::from(rand::random::<u32>()),
            site: site.to_owned(),
            spec_path: spec_dir.join(spec.file_name().unwrap_or_default()),
            spec_text: file.text.clone(),
            sites: sites.map(|file| (file.name.clone(), file.text.clone())),
            pins: Pins::default(),
            aliases: Some(Aliases::default()),
        };
        Ok(Self { dir, draft, stored })
    }

    /// `earlier` is what the campaign holds so far. The checkouts must outlive the storing of the study.
    pub async fn resolve(
        self,
        earlier: Option<(&StoredStudy, &Store)>,
    ) -> Result<(ResolvedStudy, Vec<TempDir>)> {
        let (earlier, store) = earlier.unzip();
        let Self { dir, draft, mut stored } = self;
        if let Some(earlier) = earlier {
            if earlier.site != stored.site {
                return Err(Error::input(format!(
                    "{} is a campaign on site {}",
                    dir.display(),
                    earlier.site
                ))
                .help("give that --site, or another --dir"));
            }
            (stored.id, stored.seed) = (earlier.id.clone(), earlier.seed);
            stored.aliases = match &earlier.aliases {
                Some(aliases) => Some(aliases.clone()),
                None => Some(ResolvedStudy::of_stored(&dir, earlier.clone())?.plan.aliases),
            };
        }
        let spec_dir = stored.spec_path.parent().unwrap_or(&dir).to_owned();
        let site = Site::new(&draft.study.site, &spec_dir, &dir);
        let workdir = draft.study.site.workdir.iter().filter(|_| site.transport.is_local());
        let mut never = vec![stored.spec_path.clone(), spec_dir.join(CAMPAIGNS), dir.clone()];
        never.extend(workdir.map(|workdir| absolute(&workdir.local(&spec_dir))).collect::<Result<Vec<_>>>()?);
        let previous = earlier.map(|earlier| &earlier.pins);
        let has_copies = previous.is_some_and(|pins| {
            pins.kept().iter().all(|bundle| bundle.on_site || dir.join(bundle.folder()).exists())
        });
        let mut resolver = Resolver {
            study: &draft.study,
            spec_dir: &spec_dir,
            never,
            previous,
            has_copies,
            checkouts: Vec::new(),
        };
        stored.pins = resolver.resolve(draft.requests()?, &site).await?;
        let checkouts = resolver.checkouts;
        let mut plan = draft.finish(stored.pins.clone(), stored.aliases.clone())?;
        if earlier.is_none_or(|earlier| earlier.json() != stored.json()) {
            if let Some(store) = store {
                let known = store.subjects().await?;
                plan.adopt(known.iter().map(|subject| (subject.key, subject.identity.as_str())))?;
                stored.aliases = Some(plan.aliases.clone());
            }
            super::reading::foresight::check_analysis(&plan).await?;
            super::preflight::check_scripts(&plan, &site).await?;
        }
        Ok((ResolvedStudy { dir, stored, plan, site }, checkouts))
    }
}

impl ResolvedStudy {
    pub async fn workplace(&self) -> Result<Option<String>> {
        self.site.workplace(&self.stored.folder_on_site(&self.plan.study.name)).await
    }

    pub fn of_stored(dir: &Path, stored: StoredStudy) -> Result<Self> {
        let file = SourceFile::new(stored.spec_path.display().to_string(), &stored.spec_text);
        let sites = stored.sites.as_ref().map(|(name, text)| SourceFile::new(name, text));
        let plan = Draft::new(Study::parse(&file, sites.as_ref(), &stored.site)?)?
            .finish(stored.pins.clone(), stored.aliases.clone())?;
        Ok(Self {
            site: Site::new(&plan.study.site, &stored.spec_dir(dir), dir),
            dir: dir.to_owned(),
            stored,
            plan,
        })
    }
}
