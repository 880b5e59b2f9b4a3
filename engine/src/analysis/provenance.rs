//! `mixed_provenance`: runs that are averaged, drawn as one curve or compared, but were not made alike.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use crate::analysis::grid::Grid;
use crate::analysis::series::ValueKey;
use crate::analysis::sweeps::{self, Sweep};
use crate::analysis::words;
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::Warning;
use crate::model::provenance::{NodeRecord, Provenance, Revision};

/// The facts of a node that describe its hardware. Its name is not one of them.
pub const HARDWARE: [&str; 7] = ["cpu", "cpus", "cores", "sockets", "numa_nodes", "adapters", "governor"];

/// These count only for runs that use GPUs.
pub const GPU_HARDWARE: [&str; 2] = ["gpu", "gpu_driver"];

/// Gives each warning with the points whose successful runs are to carry it.
pub fn warnings(dataset: &Dataset) -> Vec<(Vec<usize>, Warning)> {
    let checker = MixChecker::new(dataset);
    let all: Vec<usize> = (0..dataset.points.len()).collect();
    // Usually nothing differs anywhere, which one pass shows.
    if checker.differences(&all, true).is_empty()
        && dataset.points.iter().all(|point| rank_sockets(point).is_none())
    {
        return Vec::new();
    }
    let grid = Grid::new(dataset);
    let mixed = |points: Vec<usize>, which: &str, is_one_software: bool| {
        let differences =
            Some(checker.differences(&points, is_one_software)).filter(|found| !found.is_empty())?;
        let message = format!("{which} differ in {}", words::some_of(differences.into_iter(), 4));
        Some((points, Warning::new("mixed_provenance", message)))
    };
    let curves = sweeps::find(dataset, &grid);
    let on_curves: HashSet<usize> = curves.iter().flat_map(|sweep| &sweep.points).copied().collect();
    let of_curve =
        |sweep: Sweep| mixed(sweep.points, &format!("the runs of this curve over {}", sweep.over), true);
    let mut found = Vec::from_iter(curves.into_iter().filter_map(of_curve));
    let alone = all.into_iter().filter(|index| !on_curves.contains(index));
    found.extend(alone.filter_map(|index| mixed(vec![index], "the runs of this point", true)));
    // Points that are each of one make can still differ from those that they are compared with.
    let warned: HashSet<usize> = found.iter().flat_map(|(points, _)| points).copied().collect();
    for (number, axis) in dataset.axes.iter().enumerate() {
        for mut line in grid.lines(&[number], false) {
            line.retain(|index| !warned.contains(index));
            found.extend(mixed(line, &format!("the runs compared along {}", axis.name), false));
        }
    }
    found
}

/// The socket of each rank of the first node, where it has several.
pub fn rank_sockets(point: &Point) -> Option<&str> {
    point.samples().find_map(|run| run.facts.get("rank_sockets")).map(String::as_str)
}

pub fn origins(point: &Point) -> impl Iterator<Item = &Provenance> {
    point.samples().filter_map(|run| run.outcome.provenance.as_ref())
}

/// The revision of the source, if all runs have the same.
pub fn revision(dataset: &Dataset) -> Option<&Revision> {
    let mut all =
        dataset.current().flat_map(|(_, point)| origins(point)).map(|origin| origin.revision.as_ref());
    all.next()?.filter(|first| all.all(|other| other == Some(first)))
}

/// The values that each fact takes on the nodes of these runs.
pub fn node_facts<'a>(origins: impl Iterator<Item = &'a Provenance>) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
    let mut seen: HashSet<(*const NodeRecord, usize)> = HashSet::new();
    let mut facts: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    // The runs of a job share its records, which are then read once.
    let is_new = |origin: &&Provenance| {
        origin.nodes.first().is_some_and(|first| seen.insert((Arc::as_ptr(first), origin.nodes.len())))
    };
    for (name, value) in origins.filter(is_new).flat_map(|origin| &origin.nodes).flat_map(|node| &node.facts)
    {
        facts.entry(name).or_default().insert(value);
    }
    facts
}

struct MixChecker<'a> {
    dataset: &'a Dataset,
}

impl<'a> MixChecker<'a> {
    fn new(dataset: &'a Dataset) -> Self {
        Self { dataset }
    }

    /// `is_one_software` is false for points that are compared, whose axis may choose modules on purpose.
    fn differences(&self, points: &[usize], is_one_software: bool) -> Vec<String> {
        let origins = || points.iter().flat_map(|&index| origins(&self.dataset.points[index]));
        let mut facts = node_facts(origins());
        let has_gpus = points.iter().any(|&index| self.dataset.points[index].shape.gpus > 0);
        facts.retain(|name, values| {
            (HARDWARE.contains(name) || has_gpus && GPU_HARDWARE.contains(name)) && values.len() > 1
        });
        let models = origins().map(|origin| origin.cpu_model.as_str()).filter(|model| !model.is_empty());
        facts.entry("cpu").or_insert_with(|| models.collect());
        if let Some(first) = origins().next() {
            let unlike = origins().filter(|origin| origin.inherited != first.inherited);
            for name in unlike.flat_map(|origin| origin.inherited.keys().chain(first.inherited.keys())) {
                facts.entry(name).or_insert_with(|| inherited_values(name, origins));
            }
        }
        let mixed = facts.into_iter().filter(|(_, values)| values.len() > 1);
        let listed = |values: BTreeSet<&str>| Vec::from_iter(values.into_iter().take(4)).join(", ");
        let mut found: Vec<_> = mixed.map(|(name, values)| format!("{name} ({})", listed(values))).collect();
        let own = origins().map(|origin| (origin.modules.as_slice(), origin.asked_modules.as_str()));
        let of_needs = origins().flat_map(|origin| &origin.modules_of_needs);
        let of_needs = of_needs.map(|(loaded, asked)| (loaded.as_slice(), asked.as_str()));
        for (what, versions) in [
            ("modules", module_versions(own, is_one_software)),
            ("the modules that built them", module_versions(of_needs, false)),
        ] {
            let mixed = versions.into_values().filter(|versions| versions.len() > 1);
            found.extend(mixed.map(|versions| format!("{what} ({})", listed(versions))));
        }
        let mut first_attempts = HashMap::new();
        let remade = origins()
            .flat_map(|origin| &origin.prepared)
            .filter(|folder| *first_attempts.entry(folder.key).or_insert(folder.attempt) != folder.attempt);
        let remade = BTreeSet::from_iter(remade.map(|folder| &folder.name));
        found.extend(
            remade.iter().map(|name| format!("the folder of `{name}`, which was made more than once")),
        );
        // A batch that was too small to fill its lanes would have run alike with more of them.
        let most = origins().map(|origin| origin.jobs.min(origin.batch_size)).max().unwrap_or(1);
        if origins().any(|origin| origin.jobs < most.min(origin.batch_size)) {
            found.push("how many ran side by side (--jobs)".to_owned());
        }
        found.extend(self.unlike_placements(points));
        if self.binaries_differ(points) {
            found.push("the binary".to_owned());
        }
        found
    }

    /// Finds two launchers that put the same ranks on different sockets. Under one launcher, the study chose
    /// that itself.
    fn unlike_placements(&self, points: &[usize]) -> Option<String> {
        let mut seen = HashMap::new();
        points.iter().map(|&index| &self.dataset.points[index]).find_map(|point| {
            let sockets = rank_sockets(point)?;
            let launcher = (point.params.get("launcher").map(ValueKey), node_facts(origins(point)).remove("mpi"));
            let layout = (point.shape.ranks_per_node, point.shape.threads);
            let (first_launcher, first) = seen.entry(layout).or_insert((launcher.clone(), sockets));
            (*first_launcher != launcher && *first != sockets).then(|| {
                format!("the sockets of their ranks ({first:.40} against {sockets:.40}), which `distribution` would make alike")
            })
        })
    }

    /// Whether points that should share a binary have different ones. A build axis changes the binary on purpose.
    fn binaries_differ(&self, points: &[usize]) -> bool {
        let build_params = || self.dataset.builds.iter().take(1).flat_map(|build| build.params.keys());
        let mut digests = HashMap::new();
        points.iter().any(|&index| {
            let point = &self.dataset.points[index];
            let build: Vec<_> = build_params().map(|name| point.params.get(name).map(ValueKey)).collect();
            let mut own = origins(point).filter_map(|origin| origin.binary_digest.as_ref()).peekable();
            let Some(&first) = own.peek() else { return false };
            let expected = *digests
                .entry((build, self.dataset.question.has_binary_per_point.then_some(index)))
                .or_insert(first);
            own.any(|digest| digest != expected)
        })
    }
}

/// The versions that were loaded of each module. Unless `all` are wanted, only of those that runs named in the same
/// words, since a site may change its default version between two jobs.
fn module_versions<'a>(
    loaded_and_asked: impl Iterator<Item = (&'a [String], &'a str)>,
    all: bool,
) -> BTreeMap<(&'a str, &'a str), BTreeSet<&'a str>> {
    let package = |module: &'a str| module.rsplit_once('/').map_or(module, |(package, _)| package);
    let mut versions: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
    for (loaded, asked) in loaded_and_asked {
        let asked = if all { "" } else { asked };
        for module in loaded {
            if all || asked.split(' ').any(|name| name == package(module) || package(name) == package(module))
            {
                versions.entry((asked, package(module))).or_default().insert(module);
            }
        }
    }
    versions
}

/// The values that the runs inherited for a variable. There are none if the spec overrides it, since the
/// program never saw them.
fn inherited_values<'a, I: Iterator<Item = &'a Provenance>>(
    name: &str,
    origins: impl Fn() -> I,
) -> BTreeSet<&'a str> {
    let seen: BTreeSet<_> = origins().map(|origin| origin.env.get(name)).collect();
    if name == "OMP_NUM_THREADS" || (seen.len() == 1 && !seen.contains(&None)) {
        return BTreeSet::new();
    }
    origins().map(|origin| origin.inherited.get(name).map_or("unset", String::as_str)).collect()
}
