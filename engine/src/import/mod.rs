//! `import`: runs that were made without scalerun become a campaign on the site `imported`.

mod curves;
mod jobs;
mod logs;
mod long_form;
mod merge;
mod points;
mod reframe;
mod roles;
mod tables;
mod tools;
mod workbook;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use regex::bytes::Regex;

use crate::error::{Error, Result, SourceFile};
use crate::model::digest::Digest;
use crate::paths::locate::{absolute, folder_of};
use crate::paths::protected;
use crate::plan::shape::SHAPE_NAMES;
use crate::plugin::manifest::{Kind, PluginOption};
use crate::plugin::{Plugin, find};
use crate::readings::READER_VERSION;
use crate::readings::table::heading;
use crate::snapshot::freeze::freeze;
use crate::snapshot::resolve::pin_plugin;
use crate::spec::Study;
use crate::spec::matrix::Axis;
use crate::store;
use crate::store::imported::{self, Imported, ImportedFile, ImportedRow};
use crate::store::layout::CAMPAIGNS;
use crate::store::lease::Lease;
use crate::study::{StudyChoice, parse_spec};
pub use merge::Changes;
pub use roles::Note;

const MAX_RUNS: usize = 200_000;
pub const SEVERAL_RUNS: &str = r"if a log has several runs, give --split a regex for the line that begins each, as '^threads (?<threads>\d+)', or `.` if each line is one";
const TABLES: &str = "csv tsv xlsx xlsm";

pub struct Request<'a> {
    /// Its site is not used.
    pub study: StudyChoice<'a>,
    /// Tables, and patterns for tables or logs.
    pub sources: &'a [String],
    pub case: Option<&'a str>,
    pub ignored: &'a [String],
    /// Each is `NAME=ROLE`.
    pub columns: &'a [String],
    /// A regex for the line that begins each run of a log.
    pub split: Option<&'a str>,
}

pub struct Outcome {
    pub dir: PathBuf,
    pub imported: Imported,
    pub changes: Changes,
    /// The parameters that are no axes, since they follow from the others.
    pub followers: Vec<Arc<str>>,
    /// Each column or placeholder, with the name of the metric or parameter that it gives.
    pub headings: IndexMap<String, String>,
    pub notes: IndexMap<String, Note>,
    /// Why there is no scaling curve.
    pub no_curve: Option<String>,
    pub warnings: Vec<String>,
}

struct Importer<'a> {
    study: &'a Study,
    parsers: Vec<LogParser>,
    scratch: &'a Path,
    ignored: Vec<String>,
    /// The roles that `--column` gives.
    columns: IndexMap<String, String>,
    split: Option<Regex>,
    headings: IndexMap<String, String>,
    notes: IndexMap<String, Note>,
    /// The columns that were once found to look measured. More rows must not turn one into an axis.
    unnamed: IndexSet<String>,
    warnings: IndexSet<String>,
}

/// A plugin that the study names in `parsers`.
struct LogParser {
    plugin: Plugin,
    /// The options that the study sets.
    chosen: Vec<PluginOption>,
    /// Where its files have been put.
    folder: PathBuf,
}

/// `names` are separated by blanks, and their case does not matter.
fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known.eq_ignore_ascii_case(name))
}

fn has_extension(path: &Path, extensions: &str) -> bool {
    path.extension().is_some_and(|it| is_among(extensions, &it.to_string_lossy()))
}

/// Names of columns that a spreadsheet may add or rewrite without the runs being others.
fn is_remark(name: &str) -> bool {
    is_among(
        "date timestamp started ended user comment comments note notes remark remarks log file unnamed:_0 ...1",
        name,
    )
}

/// Names that tell runs apart, and not what was run.
fn is_bookkeeping(name: &str) -> bool {
    const NAMES: &str = "repeat rep repetition replicate run run_id trial sample attempt id index job jobid job_id slurm_job_id host hostname";
    is_remark(name) || is_among(NAMES, name)
}

/// Whether a cell marks a row that sums up the others.
fn is_summary(cell: &str) -> bool {
    is_among(
        "total totals subtotal average avg mean median stdev stddev summe gesamt mittelwert moyenne",
        cell.trim_end_matches(':'),
    )
}

/// Where a row came from, as in `old/times.csv:12`.
fn place_of(file: &ImportedFile, row: &ImportedRow) -> String {
    let path = crate::paths::shown(&file.path);
    row.line.map_or(path.clone(), |line| format!("{path}:{line}"))
}

impl Importer<'_> {
    fn axis(&self, name: &str) -> Option<&Axis> {
        self.study.steps().flat_map(|step| &step.axes).find(|axis| *axis.name == *name)
    }

    fn names_in_spec(&self) -> impl Iterator<Item = &str> {
        let analyze = &self.study.analyze;
        let asked = analyze
            .over
            .iter()
            .chain(&analyze.workload)
            .chain(analyze.baseline.iter().map(|(named, _)| named));
        let parameters = self.study.steps().flat_map(|step| step.parameters()).map(|(name, _)| &**name);
        parameters.chain(asked.map(|named| named.name.as_str())).chain(SHAPE_NAMES)
    }

    fn is_named_in_spec(&self, name: &str) -> bool {
        self.names_in_spec().any(|known| known == name)
    }

    fn role_given(&self, name: &str) -> Option<&str> {
        self.columns.get(name).map(String::as_str)
    }

    fn is_parameter(&self, name: &str) -> bool {
        !self.notes.contains_key(name)
            && (self.is_declared(name)
                || !is_bookkeeping(name) && !self.ignored.iter().any(|it| heading(it).0 == heading(name).0))
    }

    /// Takes the roles of `--column`, and returns the columns' names.
    fn give_roles(&mut self, columns: &[String]) -> Result<Vec<String>> {
        let metrics = self.metrics();
        let known = Vec::from_iter(
            [roles::PARAMETER, roles::NOTE]
                .into_iter()
                .chain(SHAPE_NAMES)
                .chain(metrics.keys().map(String::as_str)),
        );
        let mut names = Vec::new();
        for column in columns {
            let (name, role) = column.rsplit_once('=').ok_or_else(|| {
                Error::input(format!("--column {column} gives no role"))
                    .help("write NAME=ROLE, as in procs=ranks")
            })?;
            let role = heading(role).0;
            if !known.contains(&role.as_str()) {
                return Err(Error::unknown("role", &role, known));
            }
            names.push(heading(name).0);
            self.unnamed.shift_remove(&heading(name).0);
            self.columns.insert(heading(name).0, role);
        }
        Ok(names)
    }

    /// The spec's own spelling of a heading or a placeholder. A variable may be named without its `env.`.
    fn parameter_name(&self, text: &str) -> String {
        let name = heading(text).0;
        let is_it = |known: &&str| {
            [Some(*known), known.strip_prefix("env.")].into_iter().flatten().any(|it| heading(it).0 == name)
        };
        let variable = text.starts_with("env.").then_some(text);
        self.names_in_spec().find(is_it).or(variable).map_or(name.clone(), str::to_owned)
    }

    fn table(&mut self, path: &Path) -> Result<ImportedFile> {
        let file = if has_extension(path, "xlsx xlsm") {
            SourceFile::new(path.display().to_string(), &workbook::text(path)?)
        } else {
            SourceFile::read(path).map_err(|error| match path.is_file() {
                true => error.help("save it as .xlsx or as \"CSV UTF-8\""),
                false => error.help("give a table, or a pattern in quotes such as 'logs/{threads}-*.out'"),
            })?
        };
        let rows = self.rows_of_table(&file.name, &file.text)?;
        Ok(ImportedFile {
            path: absolute(path)?,
            digest: Digest::of(&file.text),
            table: Some(file.text.clone()),
            of_path: Default::default(),
            rows,
        })
    }

    async fn files(&mut self, source: &str) -> Result<Vec<ImportedFile>> {
        if !logs::is_pattern(source) && (self.split.is_none() || has_extension(Path::new(source), TABLES)) {
            return Ok(vec![self.table(Path::new(source))?]);
        }
        let mut files = Vec::new();
        for (path, given) in self.matching(source)? {
            if has_extension(&path, TABLES) || !self.can_read_logs() {
                let mut file = self.table(&path)?;
                file.set_parameters_of_path(given);
                files.push(file);
            } else {
                let digest = Digest::of_file(&path)
                    .map_err(|cause| Error::input(format!("cannot read {}: {cause}", path.display())))?;
                let rows = self.rows_of_log(&path, &given).await?;
                files.push(ImportedFile {
                    path: absolute(&path)?,
                    digest,
                    table: None,
                    of_path: given,
                    rows,
                });
            }
        }
        Ok(files)
    }

    /// All of a campaign's runs are read by one spec, so an edit reaches the earlier files too.
    async fn read_again(&mut self, file: &mut ImportedFile, is_edited: bool) -> Result<()> {
        let name = file.path.display().to_string();
        if let Some(text) = &file.table {
            file.rows = self
                .rows_of_table(&name, text)
                .map_err(|error| error.help("this file was imported earlier, and no longer fits the spec"))?;
            file.set_parameters_of_path(file.of_path.clone());
        } else if is_edited && Digest::of_file(&file.path).is_ok_and(|digest| digest == file.digest) {
            file.rows = self.rows_of_log(&file.path, &file.of_path).await?;
        } else if is_edited {
            return Err(Error::input(format!(
                "the metrics were edited, and {name}, which was imported earlier, is gone or changed"
            ))
            .help("undo the edit, or import into another folder with --dir"));
        }
        Ok(())
    }
}

fn parsers(study: &Study, spec_dir: &Path, scratch: &Path) -> Result<Vec<LogParser>> {
    let load = |named: &crate::spec::steps::Named| {
        let plugin = pin_plugin(&named.name, spec_dir)
            .and_then(|pin| find::load(&named.name, &pin))
            .map_err(|error| error.at(&named.place))?;
        if plugin.manifest.kind != Kind::Parser {
            return Err(named.place.error(format!(
                "`{}` is a {}, not a parser",
                named.name,
                plugin.manifest.kind.name()
            )));
        }
        let chosen = plugin.options_in(study)?;
        freeze(&plugin.files, scratch)?;
        let folder = scratch.join(plugin.files.folder());
        Ok(LogParser { plugin, chosen, folder })
    };
    study.analyze.parsers.iter().map(load).collect()
}

/// Nothing is written unless every file could be read.
pub async fn import(request: Request<'_>) -> Result<Outcome> {
    let (spec, scratch) = (request.study.spec, crate::scratch::folder()?);
    let (file, spec_dir) = (SourceFile::read(spec)?, folder_of(spec)?);
    let study = &parse_spec(&file, request.study)?.spec.study_for_import(request.case)?;
    let usual = || spec_dir.join(CAMPAIGNS).join(&study.name).join(imported::SITE);
    let dir = absolute(&request.study.dir.map_or_else(usual, Path::to_owned))?;
    if dir.is_file() || dir == spec_dir || store::is_campaign(&dir) && !imported::is_imported(&dir) {
        return Err(Error::input(format!("{} cannot hold imported runs", dir.display()))
            .help("give --dir a folder of its own"));
    }
    protected::check_new_campaign(&dir)?;
    let mut lease =
        if imported::is_imported(&dir) { Some(Lease::take(&dir, "import", false).await?) } else { None };
    let earlier = lease.as_ref().map(|_| Imported::read(&dir)).transpose()?;
    if earlier.as_ref().is_some_and(|earlier| earlier.case != study.case) {
        return Err(Error::input(format!("{} holds another case", dir.display()))
            .help("give each case its own --dir"));
    }
    let ignored = earlier.iter().flat_map(|earlier| &earlier.ignored).chain(request.ignored).cloned();
    let ignored = IndexSet::<String>::from_iter(ignored).into_iter().collect();
    let split = request.split.map(str::to_owned).or(earlier.as_ref().and_then(|it| it.split.clone()));
    let mut importer = Importer {
        scratch: scratch.path(),
        columns: earlier.as_ref().map(|it| it.columns.clone()).unwrap_or_default(),
        split: split
            .as_deref()
            .map(crate::readings::extract::compile)
            .transpose()
            .map_err(|why| Error::input(format!("--split has a {why}")))?,
        headings: IndexMap::new(),
        notes: IndexMap::new(),
        study,
        parsers: parsers(study, &spec_dir, scratch.path())?,
        ignored,
        unnamed: earlier.as_ref().map(|it| it.unnamed.clone()).unwrap_or_default(),
        warnings: IndexSet::new(),
    };
    let named_columns = importer.give_roles(request.columns)?;
    let of_parsers = importer.parsers.iter().map(|parser| parser.plugin.files.digest.to_string());
    let options = study.plugin_options.iter().map(|entry| entry.node.json().to_string());
    let analysis = Digest::of(format!(
        "{} {READER_VERSION} {}",
        study.analyze.digest,
        String::from_iter(of_parsers.chain(options).chain(split.clone()))
    ));

    let mut arrived = Vec::new();
    for source in request.sources {
        arrived.extend(importer.files(source).await?);
    }
    let (mut files, old_runs, mut replaced, is_edited) =
        earlier.map(|it| (it.files, it.runs, it.replaced, it.analysis != analysis)).unwrap_or_default();
    let changes = merge::merge(&mut importer, &mut files, arrived, is_edited).await?;
    if files.iter().map(|file| file.rows.len()).sum::<usize>() > MAX_RUNS {
        return Err(Error::input(format!("this makes over {MAX_RUNS} runs, the limit for an import")));
    }
    if let Some(name) =
        named_columns.iter().find(|name| !importer.headings.contains_key(*name) && *name != "sheet")
    {
        return Err(Error::unknown("column", name, importer.headings.keys()));
    }
    importer.find_notes(files.iter());
    let measured = Vec::from_iter(importer.measured().cloned());
    importer.unnamed.extend(measured);
    let mut runs = points::runs(&mut importer, &files)?;
    if runs.is_empty() {
        let why = Vec::from_iter(importer.warnings).join("; ");
        return Err(Error::input(format!("no run is left, so nothing was imported; {why}")));
    }
    points::check_ranks(&importer, &runs)?;
    if let Some(first) = runs.first()
        && runs.iter().all(|run| !run.reading.problems.is_empty())
    {
        let (origin, problems) = (&first.reading.facts["imported_from"], first.reading.problems.join("; "));
        let error =
            Error::input(format!("no run is valid, so nothing was imported; in {origin}: {problems}"));
        return Err(if problems.contains("`pick`") { error.help(SEVERAL_RUNS) } else { error });
    }
    let (axes, followers) = points::arrange(&mut importer, &files, &mut runs);
    let question = points::question(&mut importer, &runs, &followers)?;
    let no_curve = importer.check_curves(&axes, &runs)?;
    replaced.extend(merge::vanished(old_runs, &runs, &changes));
    let imported = Imported {
        format: imported::FORMAT,
        name: study.name.clone(),
        case: study.case.clone(),
        spec_path: spec_dir.join(spec.file_name().unwrap_or_default()),
        spec_text: file.text.clone(),
        ignored: importer.ignored,
        unnamed: importer.unnamed,
        columns: importer.columns,
        split,
        question,
        axes,
        analysis,
        files,
        runs,
        replaced,
    };
    if lease.is_none() {
        lease = Some(crate::paths::take_new_folder(&dir, "import").await?);
    }
    let originals = imported.files.iter().map(|file| &file.path).chain([&imported.spec_path]);
    crate::snapshot::privacy::close_like(&dir, originals.cloned())?;
    imported.write(&dir)?;
    drop(lease);
    Ok(Outcome {
        dir,
        imported,
        changes,
        followers,
        headings: importer.headings,
        notes: importer.notes,
        no_curve,
        warnings: importer.warnings.into_iter().collect(),
    })
}
