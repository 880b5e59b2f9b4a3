//! The study as a campaign keeps it: its text, and its files by their digests.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::layout::STUDY_COPY;
use crate::error::{Error, OnDisk, Result, SourceFile};
use crate::model::aliases::Aliases;
use crate::model::files::Pins;
use crate::model::history::{Commit, History};
use crate::model::migration::{self, Language};
use crate::model::search::Search;
use crate::model::uses::UseLog;
use crate::model::value::Params;
use crate::plan::{Draft, Plan};
use crate::scheduler;
use crate::spec::{self, Spec, Study};

/// All that it takes to plan the study again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredStudy {
    pub id: String,
    /// Seeds the order of runs within each round.
    pub seed: u64,
    pub site: String,
    pub spec_path: PathBuf,
    pub spec_text: String,
    #[serde(default)]
    pub language: Language,
    /// The user's sites.toml, by path and text.
    pub sites: Option<(String, String)>,
    pub pins: Pins,
    /// A study that was stored in format 1 has none until it is migrated.
    #[serde(default)]
    pub aliases: Option<Aliases>,
    /// The points that `--add` gave it beside those of its spec.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<Params>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub searches: Vec<Search>,
    /// The searches that edits have replaced. They come back if the edit is undone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_searches: Vec<Search>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
    /// The tracked history that another kind of run has replaced. The next `track` goes on with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_history: Option<History>,
    /// The commits whose changes `track` has reported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reported: Vec<Commit>,
    /// The values of `--set`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<String>,
    /// The text of each included file, by its path from the spec's folder.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub included: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detected: Option<Detected>,
    /// What the steps were seen to use. A study of format 1 or 2 has none until it is next run or resumed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uses: Option<UseLog>,
}

/// What the site said of its nodes, as far as the study asked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Detected {
    /// The site's keys that chose those nodes.
    pub chosen_by: String,
    pub values: Params,
}

impl StoredStudy {
    /// Returns a study for each case.
    pub fn parse(&self) -> Result<Vec<Study>> {
        let file = self.spec_file();
        let sites = self.sites.as_ref().map(|(name, text)| SourceFile::new(name, text));
        let mut read = |path: &str| match self.included.get(path) {
            Some(text) => {
                Ok(SourceFile::new(self.spec_path.with_file_name(path).display().to_string(), text))
            }
            None => Err(Error::input("this file was not stored")),
        };
        let spec = Spec::parse(
            (&file, &self.settings, &mut read),
            sites.as_ref(),
            &self.site,
            &scheduler::rules(),
            self.language,
        )?;
        spec.studies_with(self.history.as_ref(), &self.detected.clone().unwrap_or_default().values)
    }

    pub fn draft(&self, studies: Vec<Study>) -> Result<Draft> {
        Draft::new(studies, &self.added, &self.searches)
    }

    pub fn plan(&self) -> Result<Plan> {
        self.finish(self.draft(self.parse()?)?)
    }

    /// Gives a draft of this study its keys.
    pub fn finish(&self, draft: Draft) -> Result<Plan> {
        draft.finish(self.pins.clone(), &self.current_aliases()?)
    }

    pub fn current_aliases(&self) -> Result<Aliases> {
        if let Some(aliases) = &self.aliases {
            return Ok(aliases.clone());
        }
        let plan = self.draft(self.parse()?)?.finish(self.pins.clone(), &Aliases::default())?;
        Ok(migration::aliases_of_format_1(plan.cases[0].whole_and_basic_digests()?))
    }

    /// Gives a study from format 1 its aliases. Returns whether it lacked them, and so is to be stored again.
    pub fn migrate(&mut self) -> Result<bool> {
        let aliases = self.current_aliases()?;
        Ok(self.aliases.replace(aliases).is_none())
    }

    pub fn json(&self) -> String {
        super::json(self)
    }

    pub fn read_copy(dir: &Path) -> Result<Self> {
        let path = dir.join(STUDY_COPY);
        let stored: Self = serde_json::from_slice(&std::fs::read(&path).on("read", &path)?)
            .map_err(|cause| Error::unavailable(format!("{} is damaged: {cause}", path.display())))?;
        // A site's `setup` may export a secret that a run then printed, and results have no copy of sites.toml.
        stored.sites.iter().for_each(|(_, text)| crate::secrets::remember(text));
        Ok(stored)
    }

    pub fn write_copy(&self, dir: &Path) -> Result<()> {
        crate::disk::write(&dir.join(STUDY_COPY), self.json().as_bytes())
    }

    /// Finds the study's name without parsing more of the spec than that.
    pub fn name(&self) -> Result<String> {
        let set = self.settings.iter().rev().find_map(|text| spec::own_name(&SourceFile::new("--set", text)));
        set.map_or_else(|| spec::name_of(&self.spec_file()), Ok)
    }

    pub fn spec_file(&self) -> Arc<SourceFile> {
        SourceFile::new(self.spec_path.display().to_string(), &self.spec_text)
    }

    pub fn folder_on_site(&self, name: &str) -> String {
        format!("{}-{}", name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"), self.id)
    }

    /// A campaign that was moved along with its spec finds it in the new place.
    pub fn spec_dir(&self, campaign_dir: &Path) -> PathBuf {
        // The usual place of a campaign is campaigns/STUDY/SITE, beside the spec.
        let beside = campaign_dir
            .ancestors()
            .nth(3)
            .filter(|dir| self.spec_path.file_name().is_some_and(|name| dir.join(name).is_file()));
        beside.or(self.spec_path.parent()).unwrap_or(campaign_dir).to_owned()
    }
}
