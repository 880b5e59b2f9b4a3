//! The `efficiency` probe as a source of `losses`, on the programs of tests/data/programs/losses.

use serde_json::Value;

use super::number;
use crate::mpi::with_mpi;
use crate::support::sshd::Sshd;
use crate::support::{Study, repository};

/// The name and text of each source.
fn sources() -> Vec<(String, String)> {
    let files = std::fs::read_dir(repository().join("tests/data/programs/losses")).unwrap().flatten();
    files
        .map(|file| (file.file_name().into_string().unwrap(), std::fs::read_to_string(file.path()).unwrap()))
        .collect()
}

/// The file and line that have this comment.
fn marked(mark: &str) -> Option<String> {
    sources().into_iter().find_map(|(name, text)| {
        let line = text.lines().position(|line| format!("{line} ").contains(&format!("{mark} ")))?;
        Some(format!("{name}:{}", line + 1))
    })
}

fn spec(build: &str, rest: &str) -> String {
    format!(
        "[build]\nsource = 'src'\ncommand = '{build}'\n\
         [run]\ncommand = '{{{{build_dir}}}}/{{{{case}}}} {{{{case}}}} 40'\nprobes = ['efficiency']\n{rest}"
    )
}

fn with_sources(study: Study) -> Study {
    sources().iter().for_each(|(name, text)| study.write(&format!("src/{name}"), text));
    study
}

fn rows_of(study: &Study, case: &str) -> Vec<Value> {
    study.view("losses").into_iter().filter(|row| row["params"]["case"] == case).collect()
}

#[test]
#[ignore = "needs Open MPI, clang and gfortran; run tests/run"]
fn each_planted_loss_has_its_line_and_its_cause() {
    let rest = "where = \"ranks == 1 and case in ['uneven', 'serial', 'critical', 'output', 'barrier', 'setup'] or \
                threads == 1 and case in ['imbalance', 'wrapper', 'polling', 'input', 'repeated', 'coupling']\"\n\
                [run.matrix]\nranks = [1, 2]\nthreads = [1, 2]\ncase = ";
    // Each has its row's kind and name, and the function that is to blame for a wait.
    let cases = [
        ("imbalance", "mpi", "MPI_Allreduce", Some("chemistry")),
        ("wrapper", "mpi", "MPI_Bcast", Some("remesh")),
        ("polling", "mpi", "MPI_Test", Some("chemistry")),
        ("coupling", "mpi", "MPI_Allreduce", Some("ocean::ice")),
        ("input", "region", "code before MPI_Barrier", None),
        ("repeated", "region", "code before MPI_Sendrecv_replace", None),
        ("uneven", "region", "adapt", Some("refine")),
        ("serial", "region", "serial code before the parallel region in smooth", None),
        ("critical", "region", "flow::Solver<…>::assemble", None),
        ("output", "region", "serial code before the parallel region in flow::Solver<…>::sweep", None),
        ("barrier", "region", "ocean::surface", Some("ocean::ice")),
        ("setup", "region", "serial code before the parallel region in ocean::currents", None),
    ];
    let names = Value::from_iter(cases.map(|(case, ..)| case));
    let study = with_mpi(with_sources(Study::new(&spec("./build.sh", &format!("{rest}{names}")))), "openmpi");
    study.ok("run study.toml");
    for (case, kind, name, function) in cases {
        let cause =
            function.map(|function| format!("{function} ({})", marked(&format!("cause: {case}")).unwrap()));
        // Other tests can keep a rank from its CPU for so long that another one is really late.
        for tries_left in (0..5).rev() {
            let rows = rows_of(&study, case);
            let place = marked(&format!("place: {case}")).unwrap();
            let row = rows
                .iter()
                .find(|row| row["kind"] == kind && row["name"] == name && row["location"] == place);
            let row = row.unwrap_or_else(|| panic!("no {name} at {place} in {rows:#?}"));
            let is_disturbed = row["warnings"].to_string().contains("disturbed");
            // The planted loss is 0.16 core-seconds.
            let has_its_size = is_disturbed || (0.1..0.3).contains(&number(&row["lost"]));
            if has_its_size && cause.as_ref().is_none_or(|cause| row["caused_by"] == *cause) {
                let other = rows.iter().find(|row| row["name"] == "other").unwrap();
                assert!(number(&other["lost"]).abs() < 0.02, "{rows:#?}");
                break;
            }
            assert!(tries_left > 0, "{row:#}");
            study.ok(&format!("run study.toml --redo \"case == '{case}'\""));
        }
    }
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn places_come_back_over_ssh_and_outlast_the_program() {
    let sshd = Sshd::up("");
    let build = "gcc -g -O2 -fopenmp threads.c -o uneven; gcc -O2 -fopenmp threads.c -o serial";
    let spec = spec(build, "matrix = { case = ['uneven', 'serial'], threads = [1, 2] }");
    let study = with_sources(sshd.study("auto", &spec));
    study.ok("run study.toml --site far");
    study.ok("clean study.toml");
    std::fs::remove_dir_all(sshd.workdir()).unwrap();
    let location = |case, name: &str| {
        rows_of(&study, case).into_iter().find(|row| row["name"] == name).unwrap()["location"].clone()
    };
    assert_eq!(location("uneven", "adapt"), marked("place: uneven").unwrap());
    assert_eq!(
        location("serial", "serial code before the parallel region in smooth"),
        "smooth._omp_fn.0+0x0"
    );
    study.ok("results study.toml --view losses").says("`-g`");
}
