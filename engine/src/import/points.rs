//! From the rows of all imported files to points: typed parameters, shapes, axes, and the question.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::logs::Given;
use super::{Importer, curves, is_among, is_bookkeeping, place_of};
use crate::analysis::names::is_resource_name;
use crate::analysis::series::ValueKey;
use crate::error::{Error, Result};
use crate::evaluation::compute::Expressions;
use crate::model::dataset::{Axis, Question, Scaling, Shape};
use crate::model::measure::shared;
use crate::model::value::{Params, Value};
use crate::plan::shape::{self, SHAPE_NAMES};
use crate::plan::{matrix, question_of};
use crate::spec::expr::Expr;
use crate::store::imported::{ImportedFile, ImportedRun};

fn number(text: &str) -> Option<Value> {
    let real = || text.parse::<f64>().ok().filter(|real| real.is_finite()).map(Value::Float);
    text.parse().ok().map(Value::Int).or_else(real)
}

/// The spec's own value where it lists one that reads so. `is_text` keeps what looks like a number as it is written.
fn value(importer: &Importer, name: &str, text: &str, is_text: bool) -> Result<Value> {
    let axis = importer.axis(name);
    let listed = || axis.into_iter().flat_map(|axis| &axis.values);
    let as_number = if is_text { None } else { number(text) };
    let alike = Vec::from_iter(listed().filter(|value| value.to_string().eq_ignore_ascii_case(text)));
    let exact = listed().find(|value| value.shown() == text || value.to_string() == text);
    let same_number =
        listed().find(|value| as_number.as_ref().is_some_and(|own| ValueKey(own) == ValueKey(value)));
    let only_alike = if let [only] = alike[..] { Some(only) } else { None };
    if let Some(value) = exact.or(same_number).or(only_alike) {
        return Ok(value.clone());
    }
    match (text, as_number) {
        _ if super::is_summary(text) => {
            Err(Error::input(format!("`{text}` looks like a row that sums up others"))
                .help(format!("remove it, or list it as a value of `{name}` in [run.matrix]")))
        }
        ("", _) => Err(Error::input(format!("`{name}` is empty")).help(format!(
            "write (unset) where it had no value, or give --column {name}=note if it is no parameter"
        ))),
        ("(unset)", _) => Ok(Value::Unset),
        _ if axis.is_some_and(|axis| !axis.variants.is_empty()) && !name.starts_with("env.") => {
            Err(Error::unknown(&format!("variant of {name}"), text, listed().map(Value::to_string)))
        }
        (_, Some(Value::Float(real))) if SHAPE_NAMES.contains(&name) && real.fract() == 0.0 => {
            Ok(Value::Int(real as i64))
        }
        (_, Some(number)) => Ok(number),
        _ => Ok(text.to_lowercase().parse().map_or_else(|_| Value::text(text), Value::Bool)),
    }
}

/// All parameters of a run, with those that the spec derives. The columns in `texts` hold no numbers.
pub fn place(importer: &Importer, given: &Given, texts: &HashSet<&String>) -> Result<(Params, Shape)> {
    let mut own = Params::new();
    for axis in
        importer.study.steps().flat_map(|step| &step.axes).filter(|axis| !given.contains_key(&*axis.name))
    {
        let [only] = axis.values.as_slice() else {
            return Err(Error::input(format!(
                "nothing gives `{}`, of which the spec has several values",
                axis.name
            ))
            .help("add a column or a placeholder of that name, or leave one value with --set"));
        };
        own.insert(axis.name.clone(), only.clone());
    }
    for (name, text) in given.iter().filter(|(name, _)| importer.is_parameter(name)) {
        own.insert(name.as_str().into(), value(importer, name, text, texts.contains(name))?);
    }
    let mut params = matrix::params_of(importer.study, &own)?;
    let mut shape = shape::of(&params)?;
    if let Some(cores) = own.get("cores") {
        if !matches!(cores, Value::Int(1..)) {
            return Err(Error::input(format!(
                "`cores` must be a whole number above 0, not {}",
                cores.literal()
            )));
        }
        // The cores are ranks, unless the table says how many of those there were.
        let has_ranks = ["ranks", "ranks_per_node"].iter().any(|name| params.contains_key(*name));
        let (open, each) = if has_ranks { ("threads", shape.ranks) } else { ("ranks", shape.threads) };
        let mut counts = params.clone();
        counts.entry(open.into()).or_insert(Value::Float(cores.as_number().unwrap_or(0.0) / f64::from(each)));
        let fitting = shape::of(&counts).ok().filter(|shape| Some(shape.cores() as f64) == cores.as_number());
        shape = fitting.ok_or_else(|| {
            Error::input(format!("`cores` = {} is not `ranks` times `threads`", cores.literal()))
        })?;
    }
    if let Some(each) = own.get(crate::store::imported::GPUS_PER_NODE).and_then(Value::as_number) {
        shape.gpus = each as u32;
    }
    if let Some(total) = own.get(shape::TOTAL_GPUS).and_then(Value::as_number).filter(|_| shape.gpus == 0) {
        shape.gpus =
            Some(total / f64::from(shape.nodes)).filter(|each| each.fract() == 0.0).unwrap_or(0.0) as u32;
    }
    params.sort_by_cached_key(|name, _| {
        importer
            .study
            .steps()
            .flat_map(|step| &step.axes)
            .position(|axis| axis.name == *name)
            .unwrap_or(usize::MAX)
    });
    Ok((params, shape))
}

/// Whether a column has hashes of commits, of which a few look like numbers.
pub fn is_hash<'a>(name: &str, mut cells: impl Iterator<Item = &'a str> + Clone) -> bool {
    let is_hex = |text: &str| text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_named_so = name.split('_').any(|word| is_among("commit sha hash rev revision", word));
    cells.clone().all(is_hex)
        && (is_named_so || cells.any(|text| text.starts_with('0') || number(text).is_none()))
}

/// The columns of hashes, and those in which different texts are the same number, as the versions 1.1 and 1.10 are.
fn columns_of_text(files: &[ImportedFile]) -> HashSet<&String> {
    let mut spellings: HashMap<(&String, u64), &str> = HashMap::new();
    let cells = files.iter().flat_map(|file| &file.rows).flat_map(|row| &row.given);
    let mut columns: HashMap<&String, Vec<&str>> = HashMap::new();
    cells.clone().for_each(|(name, text)| columns.entry(name).or_default().push(text));
    columns.retain(|name, texts| is_hash(name, texts.iter().copied()));
    let clashes = cells.filter(|(name, text)| match number(text) {
        Some(Value::Float(real)) if real.fract() != 0.0 && real >= 1.0 && !text.contains(['e', 'E']) => {
            *spellings.entry((name, real.to_bits())).or_insert(text) != *text
        }
        _ => false,
    });
    clashes.map(|(name, _)| name).chain(columns.into_keys()).collect()
}

/// Turns each row into a run, with the metrics that the spec computes and the outcome of its checks.
pub fn runs(importer: &mut Importer, files: &[ImportedFile]) -> Result<Vec<ImportedRun>> {
    let (texts, analyze, mut runs) = (columns_of_text(files), &importer.study.analyze, Vec::new());
    for file in files {
        let mut rows = Vec::from_iter(&file.rows);
        rows.sort_by_key(|row| row.given.get("repeat").and_then(|text| text.parse::<i64>().ok()));
        // A table need not have every metric of the spec, and what needs a missing one is left undone.
        let mut known = HashSet::<&str>::from_iter(
            rows.iter().flat_map(|row| &row.reading.values).map(|it| it.metric.as_str()),
        );
        let is_metric = |name: &str| {
            analyze.rules.iter().any(|it| it.name == name)
                || analyze.computed.iter().any(|it| it.name == name)
                || crate::spec::analyze::MEASURED.contains(&name)
        };
        let mut is_possible = |expr: &Expr, known: &HashSet<&str>| {
            let is_missing = |name: &&String| {
                let is_in_logs = file.table.is_none()
                    && (analyze.rules.iter().any(|rule| rule.name == **name) || !is_metric(name));
                is_metric(name) && !known.contains(name.as_str()) && !is_in_logs
            };
            let missing = expr.names().iter().find(is_missing);
            importer.warnings.extend(
                missing.map(|name| format!("`{}` is not applied where `{name}` was not imported", expr.text)),
            );
            missing.is_none()
        };
        let mut expressions = Expressions { computed: Vec::new(), checks: Vec::new() };
        for metric in &analyze.computed {
            if !known.contains(metric.name.as_str()) && is_possible(&metric.expr, &known) {
                expressions.computed.push(metric);
                known.insert(&metric.name);
            }
        }
        expressions.checks.extend(analyze.checks.iter().filter(|check| is_possible(check, &known)));
        for row in rows {
            let origin = place_of(file, row);
            let (params, shape) = place(importer, &row.given, &texts).map_err(|mut error| {
                error.message.insert_str(0, &format!("{origin}: "));
                error
            })?;
            let (mut reading, values) = (row.reading.clone(), &importer.study.site_values.values);
            let scope =
                |name: &str| Ok(matrix::look_up(&params, &shape, name).or_else(|| values.get(name).cloned()));
            expressions.apply(&scope, &mut reading);
            reading.facts.extend(
                row.given
                    .clone()
                    .into_iter()
                    .filter(|(name, text)| !importer.is_parameter(name) && !text.is_empty()),
            );
            reading.facts.insert("imported_from".to_owned(), origin);
            runs.push(ImportedRun { params, shape, file: file.path.clone(), reading });
        }
    }
    Ok(runs)
}

/// Refuses what would take a number of ranks that no file gives.
pub fn check_ranks(importer: &Importer, runs: &[ImportedRun]) -> Result<()> {
    let has_ranks = |run: &ImportedRun| {
        ["ranks", "ranks_per_node", "cores"].iter().any(|name| run.params.contains_key(*name))
    };
    let needs_them =
        importer.over() == Some("cores") || importer.over() == Some("ranks") || runs.iter().any(has_ranks);
    match runs.iter().find(|run| needs_them && run.shape.nodes > 1 && !has_ranks(run)) {
        Some(run) => Err(Error::input(format!(
            "{} gives the nodes, but not the ranks on them",
            run.reading.facts["imported_from"]
        ))
        .help("add a column or a placeholder `ranks`, or set `ranks_per_node` in [run.matrix]")),
        None => Ok(()),
    }
}

/// Gives all runs the same parameters, and sorts them as a matrix would be. Returns the axes, and the parameters that
/// only follow from them.
pub fn arrange(
    importer: &mut Importer,
    files: &[ImportedFile],
    runs: &mut [ImportedRun],
) -> (Vec<Axis>, Vec<Arc<str>>) {
    let of_spec = importer.study.steps().flat_map(|step| &step.axes).map(|axis| axis.name.clone());
    let given = files
        .iter()
        .flat_map(|file| &file.rows)
        .flat_map(|row| row.given.keys())
        .filter(|name| importer.is_parameter(name));
    let mut names = IndexSet::<Arc<str>>::from_iter(of_spec.chain(given.map(|name| name.as_str().into())));
    for run in runs.iter_mut() {
        for name in &names {
            let implied = shape::field(&run.shape, name).unwrap_or(Value::Unset);
            run.params.entry(name.clone()).or_insert(implied);
        }
        run.params.sort_by_cached_key(|name, _| names.get_index_of(name).unwrap_or(usize::MAX));
    }
    let followers = importer.take_followers(&mut names, runs);
    let axis = |name: &Arc<str>| {
        let mut values = Vec::from_iter(IndexSet::<ValueKey>::from_iter(
            runs.iter().map(|run| ValueKey(&run.params[name])),
        ));
        let listed = |value: &ValueKey| importer.axis(name)?.values.iter().position(|other| other == value.0);
        let number = |value: &ValueKey| value.0.as_number();
        if values.iter().all(|value| number(value).is_some())
            && values.iter().any(|value| listed(value).is_none())
        {
            values.sort_by(|a, b| number(a).unwrap_or(0.0).total_cmp(&number(b).unwrap_or(0.0)));
        } else {
            values.sort_by_key(|value| listed(value).unwrap_or(usize::MAX));
        }
        Axis { name: name.clone(), values: values.into_iter().map(|value| value.0.clone()).collect() }
    };
    let axes = Vec::from_iter(names.iter().map(axis));
    let places = Vec::from_iter(
        axes.iter().map(|axis| IndexSet::<ValueKey>::from_iter(axis.values.iter().map(ValueKey))),
    );
    for (axis, places) in axes.iter().zip(&places) {
        // `2` and `2.0` are one value, and the runs that have it one point.
        for value in runs.iter_mut().filter_map(|run| run.params.get_mut(&axis.name)) {
            *value = places
                .get_index_of(&ValueKey(value))
                .map_or(Value::Unset, |place| axis.values[place].clone());
        }
        let mut spellings = HashMap::new();
        if let Some((one, other)) =
            axis.values.iter().find_map(|it| Some((spellings.insert(it.shown().to_lowercase(), it)?, it)))
        {
            importer.warnings.insert(format!(
                "`{}` has both {} and {}, which are kept apart",
                axis.name,
                one.shown(),
                other.shown()
            ));
        }
    }
    runs.sort_by_cached_key(|run| {
        Vec::from_iter(
            axes.iter()
                .zip(&places)
                .map(|(axis, places)| places.get_index_of(&ValueKey(&run.params[&axis.name]))),
        )
    });
    (axes, followers)
}

/// The study's question, fitted to the metrics and repeats that the runs really have.
pub fn question(importer: &mut Importer, runs: &[ImportedRun], followers: &[Arc<str>]) -> Result<Question> {
    let analyze = &importer.study.analyze;
    let mut question = question_of(importer.study);
    let mut units: IndexMap<&str, Option<&str>> = IndexMap::new();
    for value in runs.iter().filter(|run| run.reading.problems.is_empty()).flat_map(|run| &run.reading.values)
    {
        if value.labels.is_empty() && *units.entry(&value.metric).or_insert(value.unit()) != value.unit() {
            return Err(Error::input(format!("the files do not agree on the unit of `{}`", value.metric))
                .help("give it a `unit` in [metrics]"));
        }
        units.entry(&value.metric).or_insert(value.unit());
    }
    if !units.contains_key(question.metric.as_str()) {
        if let Some(named) = analyze.metric.as_ref().filter(|named| named.name != shared::WALL_TIME) {
            return Err(named.place.error(format!("no imported run has the main metric `{}`", named.name)));
        }
        let of_spec =
            analyze.rules.iter().map(|rule| rule.name.as_str()).find(|name| units.contains_key(name));
        question.metric = of_spec.or(units.keys().next().copied()).unwrap_or_default().to_owned();
    }
    let known =
        || runs.iter().take(1).flat_map(|run| run.params.keys()).map(|name| &**name).chain(SHAPE_NAMES);
    for named in
        analyze.over.iter().chain(&analyze.workload).chain(analyze.baseline.iter().map(|(named, _)| named))
    {
        if !known().any(|name| name == named.name) {
            return Err(Error::unknown("parameter", &named.name, known()).at(&named.place));
        }
    }
    let most = runs.chunk_by(|a, b| a.params == b.params).map(<[_]>::len).max().unwrap_or(1) as u32;
    question.repeat = crate::model::dataset::Repeat { min: most, max: most, precision: None, time: None };
    let parameters = runs.iter().take(1).flat_map(|run| run.params.keys()).map(|name| &**name);
    let resources = match importer.over() {
        Some(over) => vec![over],
        None => ["cores", shape::TOTAL_GPUS]
            .into_iter()
            .chain(parameters.filter(|it| is_resource_name(it)))
            .collect(),
    };
    let grows = |name: &&Arc<str>| {
        let is_a_count = |count: &&str| {
            runs.iter()
                .all(|run| matrix::look_up(&run.params, &run.shape, count).as_ref() == run.params.get(*name))
        };
        let grows_with = |resource: &&str| {
            let size = |run: &ImportedRun| curves::number(run, resource).unwrap_or(0.0);
            let by_size = |a: &&ImportedRun, b: &&ImportedRun| size(a).total_cmp(&size(b));
            runs.iter().min_by(by_size).zip(runs.iter().max_by(by_size)).is_some_and(|(few, many)| {
                size(few) < size(many) && few.params[*name].as_number() < many.params[*name].as_number()
            })
        };
        !is_resource_name(name)
            && resources.iter().any(grows_with)
            && !SHAPE_NAMES.iter().chain(&resources).any(is_a_count)
    };
    if question.scaling == Scaling::Strong {
        let sizes = followers.iter().filter(|name| !SHAPE_NAMES.contains(&&***name) && !is_bookkeeping(name));
        question.growing_sizes = sizes.filter(grows).map(ToString::to_string).collect();
    }
    let is_known =
        |name: &str| units.contains_key(name) || crate::analysis::cost::Hours::named(name).is_some();
    if let Some(cost) = importer.study.analyze.cost.as_ref().filter(|cost| !is_known(&cost.name)) {
        return Err(Error::unknown("metric", &cost.name, units.keys().copied()).at(&cost.place));
    }
    Ok(question)
}
