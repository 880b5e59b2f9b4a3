//! Refuses settings that are each well formed, but that would undo one another or have no effect where they stand.

use std::collections::BTreeSet;

use regex::regex;

use super::names::Used;
use crate::error::Result;
use crate::model::migration::Language;
use crate::model::submitters::SUBMITTERS;
use crate::spec::steps::Step;
use crate::spec::template::Template;
use crate::spec::{Study, keys};

const THREADS: &str = "OMP_NUM_THREADS";

pub fn refuse(study: &Study) -> Result<()> {
    refuse_twice_set(study)?;
    refuse_setting_threads(study)?;
    refuse_submitting(study)?;
    refuse_program_behind_activate(study)
}

/// Such a command returns as soon as its job is queued, so its time says nothing.
fn refuse_submitting(study: &Study) -> Result<()> {
    let place = &study.run.step.command.place;
    let submits = regex!(r#"^["'\s]*(?:\S*/)?(\w+)\s"#).captures(place.text());
    let submits = submits.filter(|found| SUBMITTERS.iter().any(|(name, _)| *name == &found[1]));
    let waits = regex!(r"\s(--wait|-W|-sync|-K|-I)\b").is_match(place.text());
    match submits.filter(|_| !waits && study.language == Language::Current) {
        Some(found) => Err(place
            .error(format!("{} only submits a job, so nothing of the program would be measured", &found[1]))
            .help("make the program itself the command, and choose a scheduler with --site")),
        None => Ok(()),
    }
}

/// A program that is given by name is looked for while the study is planned, when nothing has been prepared yet.
fn refuse_program_behind_activate(study: &Study) -> Result<()> {
    let mut needed = study.definitions.needed_by(&study.run.step).map(|index| &study.definitions.0[index]);
    let (Some(program), Some(step)) = (&study.run.program, needed.find(|step| step.activate.is_some()))
    else {
        return Ok(());
    };
    if program.path.place.text().contains('/') {
        return Ok(());
    }
    let message = format!(
        "this program is looked for before `{}` is prepared, so its `activate` cannot choose it",
        step.name
    );
    Err(program
        .path
        .place
        .error(message)
        .help("write the program's name in the command, or give `binary` a path"))
}

/// A key added at the end of a file lands in whatever table came last.
pub fn refuse_misplaced_keys(study: &Study, used: &Used) -> Result<()> {
    if study.language != Language::Current {
        return Ok(());
    }
    let is_key =
        |name: &str| [keys::RUN, keys::BUILD].iter().flat_map(|keys| keys.iter()).any(|key| key.name == name);
    let axes = study.steps().flat_map(|step| &step.axes);
    let named_variants: Vec<_> =
        axes.filter(|axis| !axis.variants.is_empty()).map(|axis| &axis.name).collect();
    let parameters = study
        .steps()
        .flat_map(Step::parameters)
        .filter(|(name, _)| !used.names.contains(&***name) && !named_variants.contains(name));
    let variables = study
        .steps()
        .flat_map(|step| {
            step.environment.env.iter().filter(|variable| !step.command.place.text().contains(&variable.name))
        })
        .map(|variable| (variable.name.as_str(), &variable.place));
    match parameters.map(|(name, place)| (&**name, place)).chain(variables).find(|(name, _)| is_key(name)) {
        Some((name, place)) => Err(place
            .error(format!("`{name}` has no effect in this table"))
            .help("it is a key of [run] or [build]: move it up, right below that header")),
        None => Ok(()),
    }
}

fn refuse_twice_set(study: &Study) -> Result<()> {
    let mut seen = BTreeSet::new();
    if let Some((name, place)) =
        study.steps().flat_map(Step::parameters).find(|(name, _)| !seen.insert(*name))
    {
        return Err(place.error(format!("the parameter `{name}` is set in two places")).help("keep one"));
    }
    // A fixed value would silently flatten an axis that comes before it in the order of layers.
    let build_layers = study
        .build()
        .into_iter()
        .flat_map(|build| &build.step.axes)
        .filter_map(|axis| axis.name.strip_prefix("env."));
    let swept: Vec<&str> = build_layers.collect();
    match study
        .steps()
        .flat_map(|step| &step.environment.env)
        .find(|variable| swept.contains(&variable.name.as_str()))
    {
        Some(variable) => {
            Err(variable.place.error(format!("this would override the build axis env.{}", variable.name)))
        }
        None => Ok(()),
    }
}

fn refuse_setting_threads(study: &Study) -> Result<()> {
    let assignment = regex!(r#"(?m)(^["']*|[;&|(]|\bexport|\benv|-x)\s*(\w+=\S*\s+)*OMP_NUM_THREADS="#);
    let run = &study.run;
    let layers =
        study.steps().flat_map(Step::variant_layers).chain([&run.step.environment, &study.site.environment]);
    let variables = layers
        .flat_map(|layer| &layer.env)
        .filter(|variable| variable.name == THREADS)
        .map(|variable| variable.place.clone());
    let shell = [&run.step.command]
        .into_iter()
        .chain(&run.before)
        .chain(run.prefix.templates())
        .chain(run.launcher_args.templates());
    let assigns = |template: &&Template| assignment.is_match(template.place.text());
    match variables.chain(shell.filter(assigns).map(|template| template.place.narrowed(THREADS))).next() {
        Some(place) => Err(place
            .error(format!("{THREADS} is always the `threads` axis"))
            .help("write threads = […] in [run.matrix]")),
        None => Ok(()),
    }
}
