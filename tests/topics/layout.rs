//! Rules for the project's own code: its layers, where it prints, and what must stay in step.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use regex::Regex;

use crate::support::repository;

/// Each file below a folder, relative to it, without its comments and unit tests.
fn code_below(folder: &str) -> Vec<(PathBuf, String)> {
    let (root, tests) = (repository().join(folder), Regex::new(r"#\[cfg\(test\)\]\s*mod \w+ \{").unwrap());
    let files = ignore::WalkBuilder::new(&root)
        .standard_filters(false)
        .build()
        .flatten()
        .filter(|found| found.path().is_file());
    let files = files.map(|found| found.path().strip_prefix(&root).unwrap().to_owned());
    let is_test =
        |path: &PathBuf| path.with_extension("").iter().any(|part| part == "tests" || part == "testing");
    let code = |path: PathBuf| {
        let text = std::fs::read_to_string(root.join(&path)).unwrap();
        let lines = tests.split(&text).next().unwrap().lines();
        let code = Vec::from_iter(
            lines.filter(|line| !["//", "# "].iter().any(|mark| line.trim_start().starts_with(mark))),
        );
        (path, code.join("\n"))
    };
    files.filter(|path| !is_test(path)).map(code).collect()
}

fn all(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn each_module_imports_only_those_above_it() {
    let layers = all(r"(?m)^mod (\w+);", include_str!("../../engine/src/lib.rs"));
    let depth = |name: &str| layers.iter().position(|layer| layer == name);
    let mut imports = 0;
    for (path, code) in code_below("engine/src") {
        let Some(own) = depth(path.with_extension("").iter().next().unwrap().to_str().unwrap()) else {
            continue;
        };
        let grouped = all(r"crate::\{([^;]*)\};", &code).join(",");
        for name in [all(r"crate::(\w+)", &code), all(r"(?:^|,)\s*(\w+)", &grouped)].concat() {
            assert!(depth(&name).is_none_or(|other| other <= own), "{} imports {name}", path.display());
            imports += 1;
        }
    }
    assert!(imports > 500, "{imports}");
}

#[test]
fn the_files_of_a_plan_import_each_other_without_a_cycle() {
    let files = code_below("engine/src/plan");
    let names = Vec::from_iter(files.iter().map(|(path, _)| path.file_stem().unwrap().to_str().unwrap()));
    let mut imports = BTreeMap::new();
    for (name, (_, code)) in names.iter().zip(&files) {
        let grouped = all(r"super::\{([^;]*)\};", code).join(",");
        let mut used = [all(r"super::(\w+)", code), all(r"(\w+)", &grouped)].concat();
        if *name == "mod" {
            used = all(r"(?m)^use (\w+)::", code);
            used.retain(|other| names.contains(&other.as_str()));
        }
        // A name that is no file's is an item of mod.rs.
        let file_of = |other: &String| names.iter().copied().find(|name| name == other).unwrap_or("mod");
        imports.insert(*name, BTreeSet::from_iter(used.iter().map(file_of)));
    }
    assert!(imports["draft"].is_superset(&BTreeSet::from(["case", "mod"])), "{imports:?}");
    while let Some((&leaf, _)) =
        imports.iter().find(|(_, used)| used.iter().all(|it| !imports.contains_key(it)))
    {
        imports.remove(leaf);
    }
    assert!(imports.is_empty(), "{imports:?}");
}

#[test]
fn only_a_writable_campaign_writes_to_the_database() {
    let writes = Regex::new(r"store\s*\.write\(").unwrap();
    let files = code_below("engine/src/campaign");
    let writing =
        files.iter().filter(|(_, code)| writes.is_match(code)).map(|(path, _)| path.to_str().unwrap());
    assert_eq!(Vec::from_iter(writing), ["access.rs"]);
}

#[test]
fn only_the_cli_prints() {
    let prints = Regex::new(r"\be?print(ln)?!|io::stdout\(").unwrap();
    for (path, code) in code_below("engine/src") {
        assert!(path.starts_with("cli") || !prints.is_match(&code), "{}", path.display());
    }
}

#[test]
fn no_code_outside_its_folders_depends_on_slurm() {
    let names_it =
        Regex::new(r#"slurm::|"slurm"|SLURM|#SBATCH|\b(sbatch|squeue|scancel|sacct|scontrol)\b"#).unwrap();
    // Besides Slurm's folders and the list of schedulers, these name an old format's field and site, a file extension,
    // the commands that submit a job, and the variables that a container must keep.
    let allowed = [
        "paths/protected.rs",
        "scheduler/slurm",
        "scheduler/mod.rs",
        "schedulers/slurm",
        "model/migration.rs",
        "model/submitters.rs",
        "job/inside.sh",
    ];
    for (path, code) in [code_below("engine/src"), code_below("templates")].concat() {
        assert!(
            allowed.iter().any(|place| path.starts_with(place)) || !names_it.is_match(&code),
            "{}",
            path.display()
        );
    }
}

#[test]
fn only_the_launchers_manifests_name_the_variables_for_a_ranks_number() {
    let names_one =
        Regex::new("OMPI_COMM_WORLD_(LOCAL_)?RANK|PMIX?_RANK|PALS_RANKID|SLURM_(PROC|LOCAL)ID").unwrap();
    let files = [code_below("plugins"), code_below("templates")].concat();
    let naming =
        files.iter().filter(|(_, code)| names_one.is_match(code)).map(|(path, _)| path.to_str().unwrap());
    assert_eq!(
        BTreeSet::from_iter(naming),
        BTreeSet::from(["mpirun/plugin.toml", "none/plugin.toml", "pals/plugin.toml", "srun/plugin.toml"])
    );
}

#[test]
fn the_manual_lists_the_journal_lines_that_are_read() {
    let reader = include_str!("../../engine/src/job/journal.rs").split("#[cfg(test)]").next().unwrap();
    let arms = all(r#"(?m)^\s*("\w+"(?: \| "\w+")*)(?: if .*)? =>"#, reader).join(" ");
    let listed = all(r"(?m)^\| `(\w+) ", include_str!("../../docs/journal.md"));
    assert_eq!(BTreeSet::from_iter(all(r"(\w+)", &arms)), BTreeSet::from_iter(listed));
}
