//! Which columns are sizes, and which only describe a run. The rows of all files decide together.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::logs::Given;
use super::{Importer, is_among, is_bookkeeping};
use crate::analysis::names::{is_resource_name, names_the_work};
use crate::model::measure::Better;
use crate::model::role::Role;
use crate::readings::pattern;
use crate::readings::table::clock_time;
use crate::store::imported::{GPUS_PER_NODE, ImportedFile, ImportedRow};

/// What `--column` may call a column, besides a size or a metric.
pub const PARAMETER: &str = "param";
pub const NOTE: &str = "note";

/// Why a column is no parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Note {
    Empty,
    Time,
    Measured,
    /// Its name says that it is about the job or the tool.
    Known,
}

/// Other names for the sizes. `CPUS` counts only in a table that has no ranks.
const SIZES: [(&str, &str); 6] = [
    ("nodes", "nnodes num_nodes n_nodes node_count allocnodes"),
    (
        "ranks",
        "ntasks num_tasks mpi_tasks mpi_ranks nranks num_ranks n_ranks num_mpi_ranks mpi_processes mpi_procs nprocs n_procs num_procs processes",
    ),
    ("ranks_per_node", "ppn procs_per_node tasks_per_node ntasks_per_node num_tasks_per_node"),
    (
        "threads",
        "nthreads num_threads n_threads omp_threads omp_num_threads thread_count cpus_per_task num_cpus_per_task",
    ),
    ("gpus", "ngpus num_gpus n_gpus gpu_count"),
    (GPUS_PER_NODE, "ngpus_per_node num_gpus_per_node"),
];
const CPUS: &str = "ncpus alloccpus ncores num_cores n_cores";

/// The size that a heading stands for among these, unless an earlier one or one of that very name gives it.
pub fn size_of(name: &str, headings: &[String]) -> Option<&'static str> {
    let gives = |size: &str, others: &str| {
        headings.iter().find(|it| *it == size).or(headings.iter().find(|it| is_among(others, it)))
    };
    let has_ranks = SIZES[1..3].iter().any(|(size, others)| gives(size, others).is_some());
    let mut sizes = SIZES.into_iter().chain((!has_ranks).then_some(("cores", CPUS)));
    sizes.find(|(size, others)| gives(size, others).is_some_and(|it| it == name)).map(|(size, _)| size)
}

fn is_known_note(name: &str) -> bool {
    const OF_SACCT: &str = "jobidraw exitcode exit_code exit_status submit eligible nodelist account timelimit \
                            maxrss maxvmsize averss avecpu totalcpu cputime cputimeraw elapsed elapsedraw \
                            reqmem alloctres reqtres consumedenergy workdir";
    const OF_BENCHMARKS: &str = "info hashcode unique_name short_name descr env_vars extra_resources reframe_version \
                                 job_nodelist job_exitcode job_submit_time job_completion_time_unix fail_phase \
                                 fail_reason repetition_index error_occurred error_message";
    is_among(OF_SACCT, name)
        || is_among(OF_BENCHMARKS, name)
        || ["_ref", "_lower_thres", "_upper_thres", "_unit"].iter().any(|ending| name.ends_with(ending))
}

/// Whether people would choose this number: it has two digits that count, or is a small multiple of a power of two.
fn is_round(number: f64) -> bool {
    let digits = format!("{:e}", number.abs()).split('e').next().map_or(0, |it| it.replace('.', "").len());
    let whole = number.abs() as u64;
    digits <= 2 || number.fract() == 0.0 && whole >> whole.trailing_zeros().min(63) < 16
}

/// Whether a column such as `epoch` numbers the repeats: 1, 2, 3 and so on. With other values it says how many there are.
fn counts_repeats<'a>(name: &str, cells: impl Iterator<Item = &'a str>) -> bool {
    const NAMES: &str = "epoch iteration iter round try run_number run_no run_index run_idx";
    let numbers = cells.map(|text| text.parse().ok());
    is_among(NAMES, name)
        && numbers.collect::<Option<BTreeSet<usize>>>().is_some_and(|all| {
            all.len() > 1 && [0, 1].iter().any(|first| all.iter().copied().eq(*first..first + all.len()))
        })
}

fn is_gap(cell: &str) -> bool {
    cell.is_empty() || is_among("nan na n/a #n/a - inf -inf null none #div/0!", cell)
}

fn cell<'a>(row: &'a Given, name: &str) -> &'a str {
    row.get(name).map_or("", String::as_str)
}

/// A column's numbers, each with the group of its row. `None` stands for a column of text.
fn numbers(rows: &[&Given], groups: &[usize], name: &str) -> Option<Vec<(usize, f64)>> {
    let number = |text: &str| {
        let bare = text.trim_end_matches(['%', 'x', ' ']);
        bare.parse().ok().or_else(|| bare.replace(',', "").parse().ok()).or_else(|| clock_time(text))
    };
    let cells = groups.iter().zip(rows).map(|(group, row)| (*group, cell(row, name)));
    let all: Vec<(usize, f64)> = cells
        .filter(|(_, text)| !is_gap(text))
        .map(|(group, text)| Some((group, number(text)?)))
        .collect::<Option<_>>()?;
    (!all.is_empty()).then_some(all)
}

/// A value that was set comes again beside other settings, or is round. One that was measured scatters.
fn looks_measured(name: &str, numbers: &[(usize, f64)], has_gaps: bool) -> bool {
    const STATISTICS: &str = "speedup efficiency mean avg average median stddev stdev std sd min max";
    let mut groups_of: HashMap<u64, HashSet<usize>> = HashMap::new();
    let mut values_in: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
    for (group, number) in numbers {
        if groups_of.entry(number.to_bits()).or_default().insert(*group) {
            values_in.entry(*group).or_default().push(*number);
        }
    }
    let is_whole = numbers.iter().all(|(_, number)| number.fract() == 0.0);
    let is_chosen = numbers.iter().all(|(_, number)| is_round(*number));
    let recurring = groups_of.values().filter(|groups| groups.len() > 1).count();
    let is_crossed = 2 * recurring > groups_of.len();
    let is_repeated = 2 * groups_of.len() <= numbers.len();
    let mut steps = Vec::new();
    for values in values_in.values_mut() {
        values.sort_by(f64::total_cmp);
        steps.extend(values.windows(2).map(|pair| (pair[1] - pair[0]) / pair[1].abs()));
    }
    let scatters = 2 * steps.iter().filter(|step| **step < 0.05).count() > steps.len();
    let is_named_so = Role::of(name, None, Better::Lower) != Role::Result || name.ends_with("_value");
    match values_in.len() {
        _ if is_among(STATISTICS, name) => true,
        _ if names_the_work(name) || is_resource_name(name) => false,
        _ if has_gaps => !is_chosen || !is_whole && !is_crossed,
        _ if groups_of.len() == 1 => false,
        _ if is_named_so => !is_whole || !is_crossed && !(is_chosen && (is_repeated || values_in.len() == 1)),
        // The first column that varies is what the table is about.
        1 => !is_chosen && !is_repeated && scatters,
        _ if is_crossed => false,
        _ if is_whole => scatters && !is_repeated,
        _ => !is_repeated,
    }
}

/// Numbers the rows, so that those have the same number which had before and agree in this column.
fn split(groups: &mut [usize], rows: &[&Given], name: &str) {
    let mut known = IndexSet::new();
    for (group, row) in groups.iter_mut().zip(rows) {
        *group = known.insert_full((*group, cell(row, name))).0;
    }
}

impl Importer<'_> {
    /// Whether the user has said that this is a parameter, in the spec or with `--column`.
    pub(super) fn is_declared(&self, name: &str) -> bool {
        self.is_named_in_spec(name) || self.role_given(name) == Some(PARAMETER)
    }

    pub(super) fn find_notes<'f>(&mut self, files: impl Iterator<Item = &'f ImportedFile>) {
        let mut rows = Vec::new();
        let groups_of_split = self.split_groups();
        let mut placeholders = HashSet::<&String>::from_iter(groups_of_split.values());
        let mut seen = HashSet::new();
        for file in files {
            placeholders.extend(file.of_path.keys());
            // A copy of a row is no sign that its values were set.
            let is_new = |row: &&'f ImportedRow| {
                let values = Vec::from_iter(row.reading.values.iter().map(|it| it.value.to_bits()));
                seen.insert((Vec::from_iter(row.given.values()), values))
            };
            rows.extend(file.rows.iter().filter(is_new).map(|row| &row.given));
        }
        let mut notes = IndexMap::new();
        let mut groups = vec![0; rows.len()];
        let mut numeric = Vec::new();
        for name in IndexSet::<&String>::from_iter(rows.iter().flat_map(|row| row.keys())) {
            let filled = || rows.iter().map(|row| cell(row, name)).filter(|text| !text.is_empty());
            let stamp = pattern!(
                r"^(\d{4}[-/]\d\d[-/]\d\d([T _]\d\d:?\d\d.*)?|\d\d?[./]\d\d?[./]20\d\d( .*)?|\w{3} \w{3} +\d\d? \d\d:\d\d:\d\d .*)$"
            );
            let is_outcome = is_among("state job_state status result", name)
                && filled().all(|text| is_among("completed ok pass passed success succeeded done", text));
            let note = match () {
                _ if filled().next().is_none() => Some(Note::Empty),
                _ if self.role_given(name) == Some(NOTE) => Some(Note::Known),
                _ if self.is_declared(name) => None,
                _ if is_bookkeeping(name) => Some(Note::Known),
                _ if placeholders.contains(name) => None,
                _ if self.unnamed.contains(name) => Some(Note::Measured),
                // ReFrame logs each figure with its unit.
                _ if name
                    .strip_suffix("_value")
                    .is_some_and(|it| self.headings.contains_key(&format!("{it}_unit"))) =>
                {
                    Some(Note::Measured)
                }
                // Google Benchmark chooses the iterations itself.
                _ if name == "iterations"
                    && ["real_time", "time_unit"].iter().all(|it| self.headings.contains_key(*it)) =>
                {
                    Some(Note::Measured)
                }
                _ if is_known_note(name) || is_outcome || counts_repeats(name, filled()) => Some(Note::Known),
                // A date in a column `version` is a release that was chosen.
                _ if filled().all(|text| stamp.is_match(text)) && !name.contains("version") => {
                    Some(Note::Time)
                }
                _ if filled().all(|text| is_gap(text) && text != "none") => Some(Note::Empty),
                _ if !super::points::is_hash(name, filled()) && numbers(&rows, &groups, name).is_some() => {
                    numeric.push(name);
                    continue;
                }
                _ => None,
            };
            match note {
                Some(note) => drop(notes.insert(name.clone(), note)),
                None => split(&mut groups, &rows, name),
            }
        }
        numeric.sort_by_key(|name| !names_the_work(name) && !is_resource_name(name));
        for name in numeric {
            let numbers = numbers(&rows, &groups, name).unwrap_or_default();
            let has_gaps = rows.iter().any(|row| row.get(name).is_some_and(|text| is_gap(text)));
            if looks_measured(name, &numbers, has_gaps) {
                notes.insert(name.clone(), Note::Measured);
            } else {
                split(&mut groups, &rows, name);
            }
        }
        self.notes = notes;
    }

    pub(super) fn measured(&self) -> impl Iterator<Item = &String> {
        self.notes.iter().filter(|(_, note)| **note == Note::Measured).map(|(name, _)| name)
    }
}
