//! A study made ready for a campaign, from its spec file or from what the campaign stored. Writes nothing.

pub mod copies;
mod detect;
pub mod history;
pub mod preflight;
pub mod search;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use crate::disk;
use crate::error::{Error, Result, SourceFile};
use crate::evaluation::precheck;
use crate::model::aliases::Aliases;
use crate::model::files::Pins;
use crate::model::history::History;
use crate::model::migration::Language;
use crate::model::value::Params;
use crate::paths::locate::{absolute, folder_of};
use crate::paths::protected;
use crate::plan::{Draft, Plan, in_case};
use crate::scheduler;
use crate::snapshot::resolve::Resolver;
use crate::spec::site::local_path;
use crate::spec::{Spec, Study, document};
use crate::store::layout::CAMPAIGNS;
use crate::store::study::StoredStudy;
use crate::store::{self, Store};
use crate::transport::Site;
use crate::user_folders;

/// A study whose files have been found, so that its steps have their keys.
pub struct ResolvedStudy {
    pub dir: PathBuf,
    pub stored: StoredStudy,
    pub plan: Plan,
    pub site: Site,
}

/// A spec that is checked as far as it can be without its files, and where its campaign belongs.
pub struct UnresolvedStudy {
    pub dir: PathBuf,
    /// The site's values that the study uses.
    pub site_values: Params,
    draft: Draft,
    stored: StoredStudy,
    history: Option<history::Asked>,
}

/// How a command names a study.
#[derive(Clone, Copy)]
pub struct StudyChoice<'a> {
    pub spec: &'a Path,
    pub site: &'a str,
    pub dir: Option<&'a Path>,
    /// The values of `--set`.
    pub settings: &'a [String],
}

impl UnresolvedStudy {
    pub async fn read(choice: StudyChoice<'_>) -> Result<Self> {
        Self::read_with(choice, None).await
    }

    pub async fn read_with(choice: StudyChoice<'_>, history: Option<history::Asked>) -> Result<Self> {
        let spec = choice.spec;
        if spec.is_dir() {
            let advice = if store::is_campaign(spec) {
                "a campaign goes on with `scalerun resume`"
            } else {
                "name the TOML file in it"
            };
            return Err(Error::input(format!("{} is a folder, not a spec", spec.display())).help(advice));
        }
        Self::new(&SourceFile::read(spec)?, choice, history).await
    }

    /// The choice's `spec` is where the text is taken to be.
    pub async fn of(file: &Arc<SourceFile>, choice: StudyChoice<'_>) -> Result<Self> {
        Self::new(file, choice, None).await
    }

    async fn new(
        file: &Arc<SourceFile>,
        choice: StudyChoice<'_>,
        history: Option<history::Asked>,
    ) -> Result<Self> {
        let StudyChoice { spec, site, dir, settings } = choice;
        let ParsedSpec { spec: parsed, sites, included } = parse_spec(file, choice)?;
        let spec_dir = folder_of(spec)?;
        let dir = absolute(
            &dir.map_or_else(|| spec_dir.join(CAMPAIGNS).join(&parsed.name).join(site), Path::to_owned),
        )?;
        if dir.is_file() || dir == spec_dir {
            return Err(Error::input(format!("{} cannot hold a campaign", dir.display()))
                .help("give --dir a folder of its own"));
        }
        protected::check_new_campaign(&dir)?;
        let earlier = StoredStudy::read_copy(&dir).ok().and_then(|earlier| earlier.detected);
        let detected =
            detect::detect(&parsed, &Site::new(&parsed.site, &spec_dir, &dir), &spec_dir, earlier).await?;
        let values_used = detect::mentioned(&parsed, &spec_dir);
        let placeholder = history.as_ref().map(|_| History::placeholder());
        let studies =
            parsed.studies_with(placeholder.as_ref(), &detected.clone().unwrap_or_default().values)?;
        let mut stored = StoredStudy {
            id: format!("{:08x}", rand::random::<u32>()),
            seed: u64::from(rand::random::<u32>()),
            site: site.to_owned(),
            spec_path: spec_dir.join(spec.file_name().unwrap_or_default()),
            spec_text: file.text.clone(),
            language: Language::Current,
            sites: sites.map(|file| (file.name.clone(), file.text.clone())),
            pins: Pins::default(),
            aliases: Some(Aliases::default()),
            added: Vec::new(),
            searches: Vec::new(),
            earlier_searches: Vec::new(),
            history: placeholder,
            earlier_history: None,
            reported: Vec::new(),
            settings: settings.to_vec(),
            included,
            detected,
            uses: None,
        };
        search::choose(&mut stored, &studies, Vec::new())?;
        let draft = stored.draft(studies)?;
        let mut site_values = draft.first_study().site_values.values.clone();
        site_values
            .retain(|name, _| name.strip_prefix("site.").is_some_and(|name| values_used.contains(name)));
        Ok(Self { dir, site_values, draft, stored, history })
    }

    /// `earlier` is what the campaign holds so far. The checkouts must outlive the storing of the study.
    pub async fn resolve(
        self,
        earlier: Option<(&StoredStudy, &Store)>,
    ) -> Result<(ResolvedStudy, Vec<TempDir>)> {
        let (earlier, store) = earlier.unzip();
        let Self { dir, mut draft, mut stored, history: asked, .. } = self;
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
            stored.uses = earlier.uses.clone();
            stored.reported = earlier.reported.clone();
            stored.aliases = Some(earlier.current_aliases()?);
            let known = [earlier.searches.as_slice(), &earlier.earlier_searches].concat();
            if !earlier.added.is_empty() || !known.is_empty() {
                let studies = draft.into_studies();
                stored.added = earlier.added.clone();
                search::choose(&mut stored, &studies, known)?;
                draft = stored.draft(studies)?;
            }
        }
        let active = earlier.and_then(|earlier| earlier.history.as_ref());
        let tracked =
            active.filter(|it| it.tracking().is_some()).or_else(|| earlier?.earlier_history.as_ref());
        if let Some(asked) = &asked {
            let spec_dir = stored.spec_path.parent().unwrap_or(&dir);
            let never = never_in_a_source(&stored, draft.first_study(), spec_dir, &dir)?;
            stored.history = Some(history::choose(asked, &draft, (spec_dir, &never), [active, tracked])?);
            draft = stored.draft(stored.parse()?)?;
        }
        stored.earlier_history =
            tracked.filter(|_| !matches!(asked, Some(history::Asked::Track(_)))).cloned();
        // Only the keys tell whether a search was about another program. One that replaces it has other points.
        loop {
            let (mut study, checkouts) = Self::pin(&dir, draft, stored, earlier.zip(store)).await?;
            if !search::replace_outdated(&mut study.stored, &study.plan)? {
                return Ok((study, checkouts));
            }
            stored = study.stored;
            draft = stored.draft(stored.parse()?)?;
        }
    }

    /// Finds the draft's files, and gives its steps their keys.
    async fn pin(
        dir: &Path,
        draft: Draft,
        mut stored: StoredStudy,
        earlier: Option<(&StoredStudy, &Store)>,
    ) -> Result<(ResolvedStudy, Vec<TempDir>)> {
        let ((earlier, store), dir) = (earlier.unzip(), dir.to_owned());
        let spec_dir = stored.spec_path.parent().unwrap_or(&dir).to_owned();
        let site = Site::new(&draft.first_study().site, &spec_dir, &dir);
        let never = never_in_a_source(&stored, draft.first_study(), &spec_dir, &dir)?;
        let previous = earlier.map(|earlier| &earlier.pins);
        let has_copies = previous.is_some_and(|pins| {
            pins.kept().iter().all(|bundle| bundle.on_site || disk::is_whole(&dir.join(bundle.folder())))
        });
        let mut resolver = Resolver {
            study: draft.first_study(),
            spec_dir: &spec_dir,
            never,
            previous,
            has_copies,
            checkouts: Vec::new(),
        };
        stored.pins = resolver.resolve(draft.requests()?, &site).await?;
        let checkouts = resolver.checkouts;
        let mut plan = stored.finish(draft)?;
        if earlier.is_none_or(|earlier| earlier.json() != stored.json()) {
            if let Some(store) = store {
                let known = store.keys().await?;
                plan = plan.adopt(&Vec::from_iter(
                    known.iter().map(|record| (record.key, record.identity.as_str())),
                ))?;
                stored.aliases = Some(plan.aliases().clone());
            }
            for case in &plan.cases {
                let checked = precheck::check_analysis(case).await;
                checked.map_err(|error| in_case(error, case.study.case.as_deref()))?;
            }
            preflight::check_scripts(&plan, &site, &spec_dir).await?;
        }
        Ok((ResolvedStudy { dir, stored, plan, site }, checkouts))
    }
}

pub struct ParsedSpec {
    pub spec: Spec,
    /// The user's sites.toml.
    sites: Option<Arc<SourceFile>>,
    /// The text of each included file, by its path from the spec's folder.
    included: BTreeMap<String, String>,
}

pub fn parse_spec(
    file: &Arc<SourceFile>,
    StudyChoice { spec, site, settings, .. }: StudyChoice<'_>,
) -> Result<ParsedSpec> {
    let sites =
        user_folders::sites().filter(|path| path.exists()).map(|path| SourceFile::read(&path)).transpose()?;
    let mut included = BTreeMap::new();
    let mut read = |path: &str| {
        let file = SourceFile::read(&local_path(spec.parent().unwrap_or(spec), path))?;
        included.insert(path.to_owned(), file.text.clone());
        Ok(file)
    };
    let mut parse =
        |sites| Spec::parse((file, settings, &mut read), sites, site, &scheduler::rules(), Language::Current);
    let parsed = parse(sites.as_ref())?;
    // A list that the study does not use is not stored, since a private one would close a group's campaign.
    let has_site = |list: &Arc<SourceFile>| {
        let root = document::parse(list).ok()?;
        Some(root.section("sites").ok()?.iter().any(|entry| entry.name == site))
    };
    let is_used = sites.as_ref().is_some_and(|list| has_site(list) != Some(false) || parse(None).is_err());
    let sites = sites.filter(|_| is_used);
    Ok(ParsedSpec { spec: parsed, sites, included })
}

/// The spec, and the folders where campaigns keep their files.
pub fn never_in_a_source(
    stored: &StoredStudy,
    study: &Study,
    spec_dir: &Path,
    dir: &Path,
) -> Result<Vec<PathBuf>> {
    let mut never = vec![stored.spec_path.clone(), spec_dir.join(CAMPAIGNS), dir.to_owned()];
    never.extend(stored.included.keys().filter_map(|path| absolute(&spec_dir.join(path)).ok()));
    if let (None, Some(workdir)) = (&study.site.ssh, &study.site.workdir) {
        never.push(absolute(&workdir.local(spec_dir))?);
    }
    Ok(never)
}

impl ResolvedStudy {
    pub async fn workplace(&self) -> Result<Option<String>> {
        self.site.workplace(&self.stored.folder_on_site(&self.plan.study.name)).await
    }

    pub fn of_stored(dir: &Path, stored: StoredStudy) -> Result<Self> {
        let plan = stored.plan()?;
        Ok(Self {
            site: Site::new(&plan.study.site, &stored.spec_dir(dir), dir),
            dir: dir.to_owned(),
            stored,
            plan,
        })
    }
}

/// Pins the files that only the study's new points need. The checkouts must stay until the study is stored.
pub async fn plan_with_new_points(
    stored: &mut StoredStudy,
    dir: &Path,
    site: &Site,
) -> Result<(Plan, Vec<TempDir>)> {
    let draft = stored.draft(stored.parse()?)?;
    let spec_dir = stored.spec_dir(dir);
    let mut requests = draft.requests()?;
    requests.retain(|request, _| !stored.pins.0.contains_key(request));
    let mut resolver = Resolver {
        study: draft.first_study(),
        spec_dir: &spec_dir,
        never: never_in_a_source(stored, draft.first_study(), &spec_dir, dir)?,
        previous: None,
        has_copies: false,
        checkouts: Vec::new(),
    };
    stored.pins.0.extend(resolver.resolve(requests, site).await?.0);
    let checkouts = resolver.checkouts;
    Ok((stored.finish(draft)?, checkouts))
}
