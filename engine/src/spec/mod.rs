//! A study's TOML, checked and typed. Pure: the files' contents are arguments.

pub mod analyze;
pub mod document;
pub mod expr;
pub mod keys;
pub mod matrix;
pub mod prerequisites;
pub mod schema;
pub mod site;
pub mod steps;
pub mod template;
pub mod units;

use std::path::Path;
use std::sync::Arc;

use crate::error::{Place, Result, SourceFile};
use crate::model::value::{Params, Value};
use analyze::Analyze;
use document::{Entry, Node};
use prerequisites::{Definition, Definitions};
use site::{SchedulerRules, Site};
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

/// A study, for one site.
#[derive(Debug)]
pub struct Study {
    pub name: String,
    pub definitions: Definitions,
    pub run: Run,
    pub analyze: Analyze,
    /// `[plugins.NAME]`, to be checked against each plugin's manifest.
    pub plugin_options: Vec<Entry>,
    pub site: Site,
}

impl Study {
    /// `shared_sites` is the user's sites.toml.
    pub fn parse(
        file: &Arc<SourceFile>,
        shared_sites: Option<&Arc<SourceFile>>,
        site: &str,
        schedulers: &[&'static SchedulerRules],
    ) -> Result<Self> {
        let root = document::parse(file)?;
        root.only(keys::STUDY)?;
        let run = root
            .required("run", "a study")
            .map_err(|error| error.help("the smallest study is [run] with a `command`"))?;
        let mut run = Run::of(run.table()?)?;
        let definitions = Definitions::of(&root, &mut run.step)?;
        if let (Some(_), Some(program)) =
            (definitions.build().and_then(|build| build.binary.as_ref()), &run.program)
        {
            return Err(program
                .path
                .place
                .error("`binary` is set in both [build] and [run]")
                .help("keep one"));
        }
        Ok(Self {
            name: name(file, &root)?,
            analyze: Analyze::of(&root)?,
            plugin_options: root.section("plugins")?.to_vec(),
            site: Site::choose(site, &root, shared_sites, schedulers)?,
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

/// The study's name alone, which is all it takes to find its campaigns while the rest is being edited.
pub fn name_of(file: &Arc<SourceFile>) -> Result<String> {
    name(file, &document::parse(file)?)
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
            let draft = study(&damaged, "local").and_then(|study| crate::plan::Draft::new(study, &[]));
            if let Err(error) = draft {
                prop_assert!(error.to_string().contains("study.toml:"), "{}", error);
            }
        }
    }
}
