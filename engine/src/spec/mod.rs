//! A study's TOML, checked and typed. Pure: the files' contents are arguments.

pub mod analyze;
pub mod compose;
pub mod container;
pub mod document;
pub mod expr;
pub mod keys;
pub mod matrix;
pub mod prerequisites;
pub mod reference;
pub mod schema;
pub mod search;
pub mod site;
pub mod site_values;
pub mod steps;
pub mod template;
pub mod units;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Place, Result, SourceFile};
use crate::model::dataset::Repeat;
use crate::model::history::{COMMIT, History};
use crate::model::migration::Language;
use crate::model::value::{Params, Value};
use analyze::Analyze;
use compose::ReadFile;
use document::{Content, Entry, Node, Table};
use prerequisites::{Definition, Definitions};
use site::{SchedulerRules, Site};
use site_values::SiteValues;
use steps::{Run, Step};

/// Where placeholders and expressions find their names.
pub trait Scope {
    fn get(&self, name: &str) -> Result<Option<Value>>;
}

impl Scope for Params {
    fn get(&self, name: &str) -> Result<Option<Value>> {
        Ok(Params::get(self, name).cloned())
    }
}

impl<F: Fn(&str) -> Result<Option<Value>>> Scope for F {
    fn get(&self, name: &str) -> Result<Option<Value>> {
        self(name)
    }
}

/// A spec with its includes and `--set`s, for one site. It becomes studies once the site's values are known.
pub struct Spec {
    pub name: String,
    pub site: Arc<Site>,
    cases: Vec<(Option<Arc<str>>, Table)>,
    language: Language,
}

/// A study for one site, or one of its cases.
#[derive(Debug)]
pub struct Study {
    pub name: String,
    pub case: Option<Arc<str>>,
    pub definitions: Definitions,
    pub run: Run,
    pub analyze: Analyze,
    pub design: Design,
    /// `[plugins.NAME]`, to be checked against each plugin's manifest.
    pub plugin_options: Vec<Entry>,
    pub site: Arc<Site>,
    pub site_values: Arc<SiteValues>,
    /// The merged TOML that the other fields were read from. Its own place is in the study's main file.
    pub document: Table,
    pub language: Language,
}

/// How a spec chooses its points. Its results have the matching [`StudyKind`](crate::model::kind::StudyKind).
#[derive(Debug)]
pub enum Design {
    Matrix,
    Search(search::SearchSpec),
    /// The command line, and not the spec, has added the axis `commit`.
    History(Arc<History>),
}

impl Design {
    pub fn is_matrix(&self) -> bool {
        matches!(self, Self::Matrix)
    }

    pub fn is_search(&self) -> bool {
        matches!(self, Self::Search(_))
    }

    pub fn search(&self) -> Option<&search::SearchSpec> {
        match self {
            Self::Search(search) => Some(search),
            Self::Matrix | Self::History(_) => None,
        }
    }

    pub fn history(&self) -> Option<&History> {
        match self {
            Self::History(history) => Some(history),
            Self::Matrix | Self::Search(_) => None,
        }
    }
}

impl Spec {
    /// `settings` are the values of `--set`, and `shared_sites` is the user's sites.toml.
    pub fn parse(
        (file, settings, read): (&Arc<SourceFile>, &[String], ReadFile<'_>),
        shared_sites: Option<&Arc<SourceFile>>,
        site: &str,
        schedulers: &[&'static SchedulerRules],
        language: Language,
    ) -> Result<Self> {
        let root = compose::compose(file, settings, read)?;
        let name = name(file, &root)?;
        let site = Site::choose(site, &root, shared_sites, schedulers, language)?;
        let mut cases = compose::cases(root)?;
        cases.iter_mut().try_for_each(|(_, root)| site_values::derive_auto_nodes(root))?;
        Ok(Self { name, site: Arc::new(site), cases, language })
    }

    /// The X of each `site.X` that it uses.
    pub fn mentioned_values(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for (_, root) in &self.cases {
            let parts = root.entries.iter().filter(|entry| entry.name != "sites");
            names.extend(parts.flat_map(|entry| site_values::mentioned_in(&entry.node.json().to_string())));
            names.extend(root.at(&["run", "each"]).map(|_| site_values::HOSTS.to_owned()));
        }
        names.into_iter().chain(self.site.mentioned_values.iter().cloned()).collect()
    }

    /// The paths of the templates in `files`, which may use the site's values too.
    pub fn deck_paths(&self) -> Vec<&str> {
        let files = self.cases.iter().filter_map(|(_, root)| root.at(&["run", "files"])?.table().ok());
        files
            .flat_map(|files| &files.entries)
            .filter_map(|deck| deck.node.table().ok()?.get("template")?.text().ok())
            .collect()
    }

    /// Makes a study of each case.
    pub fn studies(self, detected: &Params) -> Result<Vec<Study>> {
        let values = Arc::new(SiteValues::new(&self.site.name, detected, &self.site.params));
        let study = |(case, root)| Study::of(root, (&self.name, case), &self.site, &values, self.language);
        self.cases.into_iter().map(study).collect()
    }

    /// Makes a study of each case. A history adds its commits as an axis of the build.
    pub fn studies_with(mut self, history: Option<&History>, detected: &Params) -> Result<Vec<Study>> {
        let Some(history) = history else { return self.studies(detected) };
        self.cases.iter_mut().try_for_each(|(_, root)| add_axis_of_commits(root, history))?;
        let history = Arc::new(history.clone());
        let mut studies = self.studies(detected)?;
        for study in &mut studies {
            let is_chosen = study.document.at(&["run", "repeat"]).is_some();
            let repeat = if is_chosen { study.run.repeat } else { REPEATS_SIDE_BY_SIDE };
            // A history decides itself how often a commit runs.
            study.run.repeat = Repeat { precision: None, time: None, ..repeat };
            study.design = Design::History(history.clone());
        }
        Ok(studies)
    }

    /// Makes a study for runs that were made elsewhere. It needs no command, a metric may be only a column's name, and the metrics
    /// that scalerun would measure may be read like any other.
    pub fn study_for_import(mut self, case: Option<&str>) -> Result<Study> {
        const READ: &str = "read ";
        let names = Vec::from_iter(self.cases.iter().filter_map(|(name, _)| name.clone()));
        self.cases.retain(|(name, _)| name.as_deref() == case || case.is_none() && names.len() == 1);
        let Some((_, root)) = self.cases.first_mut() else {
            return Err(match case {
                Some(case) => Error::unknown("case", case, names),
                None => Error::input(format!("this study has the cases {}", names.join(", ")))
                    .help("choose one with --case"),
            });
        };
        let (place, text) = (root.place.clone(), |text: &str| Content::Scalar(Value::text(text)));
        root.take("search");
        if root.at(&["run", "command"]).is_none() {
            root.put(&["run", "command"], text("true"), &place);
        }
        for entry in root.section("metrics")?.to_vec() {
            let Ok(table) = entry.node.table() else { continue };
            let has = |key: &str| table.get(key).is_some();
            let is_measured = analyze::MEASURED.contains(&entry.name.as_str());
            if is_measured && has("reference") {
                continue;
            }
            let name = if is_measured { format!("{READ}{}", entry.name) } else { entry.name.clone() };
            if is_measured {
                root.take_at(&["metrics", &entry.name]);
                root.put(&["metrics", &name], entry.node.content.clone(), &entry.place);
            }
            if !["regex", "json", "expr"].into_iter().any(has) {
                root.put(&["metrics", &name, "regex"], text("(.)"), &entry.place);
                root.put(&["metrics", &name, "file"], text(analyze::COLUMN_ONLY), &entry.place);
            }
        }
        let mut study = self.studies(&Params::new())?.remove(0);
        let Analyze { rules, computed, .. } = &mut study.analyze;
        for name in rules
            .iter_mut()
            .map(|rule| &mut rule.name)
            .chain(computed.iter_mut().map(|metric| &mut metric.name))
        {
            if let Some(own) = name.strip_prefix(READ).filter(|own| analyze::MEASURED.contains(own)) {
                *name = own.to_owned();
            }
        }
        Ok(study)
    }
}

impl Study {
    fn of(
        mut root: Table,
        (name, case): (&str, Option<Arc<str>>),
        site: &Arc<Site>,
        values: &Arc<SiteValues>,
        language: Language,
    ) -> Result<Self> {
        site_values::add_axis_of_hosts(&mut root, values)?;
        let run = root
            .required("run", "a study")
            .map_err(|error| error.help("the smallest study is [run] with a `command`"))?;
        let mut run = Run::of(run.table()?, values)?;
        let definitions = Definitions::of(&root, &mut run.step, values)?;
        if let (Some(_), Some(program)) =
            (definitions.build().and_then(|build| build.binary.as_ref()), &run.program)
        {
            return Err(program
                .path
                .place
                .error("`binary` is set in both [build] and [run]")
                .help("keep one"));
        }
        let axes = Vec::from_iter(
            definitions.build().iter().flat_map(|build| &build.step.axes).chain(&run.step.axes),
        );
        let search =
            root.optional("search", |node| search::SearchSpec::of(node.table()?, &axes, run.repeat.min))?;
        if let Some(node) = root.at(&["run", "stop_below"]).filter(|_| search.is_some()) {
            return Err(node.place.error("a search has no curves to stop").help("remove `stop_below`"));
        }
        if search.is_some() {
            // A search decides itself how often a setting runs.
            run.repeat = Repeat { max: run.repeat.min, precision: None, ..run.repeat };
        }
        Ok(Self {
            design: search.map_or(Design::Matrix, Design::Search),
            name: name.to_owned(),
            case,
            analyze: Analyze::of(&root)?,
            plugin_options: root.section("plugins")?.to_vec(),
            site: site.clone(),
            site_values: values.clone(),
            document: root,
            language,
            definitions,
            run,
        })
    }

    pub fn build(&self) -> Option<&Definition> {
        self.definitions.build()
    }

    /// The `exclude` of `[build]`.
    pub fn build_exclusions(&self) -> &[String] {
        self.build().map_or(&[], |build| &build.exclude)
    }

    /// The two steps that have axes: the build, if there is one, and the run.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.build().into_iter().map(|build| &build.step).chain([&self.run.step])
    }

    /// Where a parameter is set, or failing that the run's command.
    pub fn place_of(&self, parameter: &str) -> &Place {
        let found = self.steps().flat_map(Step::parameters).find(|(name, _)| &***name == parameter);
        found.map_or(&self.run.step.command.place, |(_, place)| place)
    }

    /// Where a plugin is named.
    pub fn place_of_plugin(&self, name: &str) -> Place {
        let listed = [&self.run.probes, &self.run.wrappers, &self.analyze.parsers]
            .into_iter()
            .flatten()
            .chain(&self.site.launcher);
        match listed.into_iter().find(|named| named.name == name) {
            Some(named) => named.place.clone(),
            None => {
                let set = |axis: &'static str| {
                    self.steps().flat_map(Step::parameters).find(|(name, _)| &***name == axis)
                };
                let after = |(_, place): (_, &Place)| {
                    Place { file: place.file.clone(), span: place.span.start..place.file.text.len() }
                        .narrowed(name)
                };
                let places = ["profiler", "launcher"].into_iter().filter_map(set).map(after);
                places
                    .min_by_key(|place| place.span.len())
                    .unwrap_or_else(|| self.run.step.command.place.clone())
            }
        }
    }
}

/// The repeats of `run --against` in a spec that sets none, since single runs decide nothing.
const REPEATS_SIDE_BY_SIDE: Repeat = Repeat { min: 5, max: 20, precision: None, time: None };

fn add_axis_of_commits(root: &mut Table, history: &History) -> Result<()> {
    let Some(place) = root.at(&["build", "source"]).map(|source| source.place.clone()) else {
        return Err(Error::input("commits are taken from the `source` of [build], and this study has none"));
    };
    if let Some(search) = root.entry("search") {
        return Err(search
            .place
            .error("a search cannot be run over commits")
            .help("give its winner a study of its own"));
    }
    let mut places =
        ["build", "run"].into_iter().flat_map(|step| [[step, "matrix", COMMIT], [step, "derive", COMMIT]]);
    if let Some(own) = places.find_map(|keys| root.at(&keys)) {
        return Err(own
            .place
            .error("here `commit` is the commit that is measured")
            .help("rename this parameter"));
    }
    let value = |commit: &str| Node { content: Content::Scalar(Value::text(commit)), place: place.clone() };
    let commits = history.latest_trials().into_keys().map(value).collect();
    root.put(&["build", "matrix", COMMIT], Content::Array(commits), &place);
    Ok(())
}

/// The study's name alone, which is all it takes to find its campaigns while the rest is being edited.
pub fn name_of(file: &Arc<SourceFile>) -> Result<String> {
    name(file, &document::parse(file)?)
}

/// The `name` that this text sets, if it does.
pub fn own_name(file: &Arc<SourceFile>) -> Option<String> {
    document::parse(file).ok()?.get("name")?.string().ok()
}

fn name(file: &SourceFile, root: &document::Table) -> Result<String> {
    let stem = || Path::new(&file.name).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    Ok(root.optional("name", |node: &Node| folder_name(node.text()?, &node.place))?.unwrap_or_else(stem))
}

fn folder_name(name: &str, place: &Place) -> Result<String> {
    if name.is_empty()
        || name.len() > 120
        || name.starts_with('.')
        || name.contains(|c: char| c == '/' || c.is_control())
    {
        return Err(place
            .error(format!("{name:?} cannot name a folder"))
            .help("use up to 120 bytes, with no `/` and no leading `.`"));
    }
    Ok(name.to_owned())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, study};

    const STARTER: &str = include_str!("../../../templates/starter/study.toml");

    fn first_axis(spec: &str) -> matrix::Axis {
        study(spec, "local").unwrap().run.step.axes.remove(0)
    }

    #[test]
    fn a_range_starts_at_its_start_to_the_last_digit() {
        let spec = "[run]\ncommand = 'x'\nmatrix.x = { from = 0.6666666666666666, to = 0.6666666666666666 }";
        assert_eq!(first_axis(spec).values, [Value::Float(2.0 / 3.0)]);
    }

    #[test]
    fn a_variables_range_that_lacks_its_factor_is_refused() {
        let spec = "[run]\ncommand = 'x'\nmatrix.env.SIZE = { from = 1, to = 16777216 }";
        let error = study(spec, "local").unwrap_err();
        assert!(error.message.ends_with("16777216 values; the limit is 1000000"), "{error}");
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn an_axis_holds_what_was_written_however_the_file_was_saved(
            name in "[aé][a-zß_0-9]{0,3}",
            (text, whole, real) in ("[ -~é\n\t]{0,8}", any::<i64>(), prop::num::f64::NORMAL),
            (mark, line_end) in ("\u{feff}?", "\r?\n"),
        ) {
            let values = vec![Value::text(text), Value::Int(whole), Value::Float(real)];
            let spec = format!("{mark}[run]\ncommand = 'x'\nmatrix.'{name}' = {}\n", serde_json::json!(values));
            let axis = first_axis(&spec.replace('\n', &line_end));
            prop_assert_eq!((&*axis.name, axis.values), (name.as_str(), values));
        }

        #[test]
        fn a_range_has_the_decimals_that_one_would_write(from in -999..999i32, step in 1..99i32, span in 0..999i32) {
            let decimal = |hundredths: i32| f64::from(hundredths) / 100.0;
            let [start, to, stride] = [from, from + span, step].map(decimal);
            let spec = format!("[run]\ncommand = 'x'\nmatrix.x = {{ from = {start:?}, to = {to:?}, step = {stride:?} }}");
            let expected = (from..=from + span).step_by(step as usize).map(|value| Value::Float(decimal(value)));
            prop_assert_eq!(first_axis(&spec).values, expected.collect::<Vec<_>>());
        }

        #[test]
        fn a_damaged_spec_is_read_or_refused_with_its_place(at: prop::sample::Index, cut in 0..20usize, text in "[ -~é\n]{0,4}") {
            let start = at.index(STARTER.len());
            let damaged = format!("{}{text}{}", &STARTER[..start], STARTER.get(start + cut..).unwrap_or_default());
            let draft = study(&damaged, "local").and_then(|study| crate::plan::Draft::new(vec![study], &[], &[]));
            if let Err(error) = draft {
                prop_assert!(error.to_string().contains("study.toml:"), "{}", error);
            }
        }
    }
}
