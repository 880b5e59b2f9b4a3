//! The `efficiency` probe, around programs with one planted cause each.

use serde_json::{Value, json};

use super::number;
use crate::mpi::{MPIS, warned, with_mpi};
use crate::support::browser::Browser;
use crate::support::{Outcome, Study, repository};

/// The programs' work is CPU time, but on a busy machine ranks and threads still wake up late.
const TOLERANCE: f64 = 0.13;

/// `build` makes the programs that `command` names, from those in tests/data/programs. `rest` continues `[run]`.
pub fn probed(build: &str, command: &str, rest: &str) -> Study {
    let study = Study::new(&format!(
        "[build]\nsource = 'src'\ncommand = '''{build}'''\n\
         [run]\ncommand = '{{{{build_dir}}}}/{command}'\nprobes = ['efficiency']\ntimeout = '2m'\n{rest}"
    ));
    study.write("src/planted.c", include_str!("../../data/programs/planted.c"));
    study.write("src/busy_waits.c", include_str!("../../data/programs/busy_waits.c"));
    study.write("src/mpi_calls.c", include_str!("../../data/programs/mpi_calls.c"));
    study.write("src/bindings.F90", include_str!("../../data/programs/bindings.F90"));
    study.with_env("OMP_WAIT_POLICY", "passive")
}

/// `unit` is the program's second argument, in seconds.
fn shows_its_planted_cause(row: &Value, useful: f64, unit: f64) -> bool {
    // Each has its factor, that factor's value, and the units of work in a step.
    let (cause, planted, work) = match row["params"]["cause"].as_str().unwrap() {
        "mpi_balance" | "spinning" | "napping" | "overlapping" => ("mpi_balance", 0.6, 1.2),
        "funneled" => ("mpi_balance", 0.6, 2.4),
        "mpi_communication" => ("mpi_communication", 0.5, 2.0),
        "computation" => ("computation", 0.5, 2.0),
        "openmp_serial" => ("openmp_serial", 0.6, 1.2),
        "openmp_balance" | "barriers" => ("openmp_balance", 0.6, 1.2),
        "critical" | "undeferred" | "taskwait" | "ordered" | "reduction" => ("openmp_balance", 0.5, 1.0),
        "tasks" => ("openmp_balance", 0.75, 1.5),
        "off_cpu" | "sleeping_thread" => ("off_cpu", 0.5, 1.0),
        other => panic!("{other}"),
    };
    let no_wait_is_work = (useful / (2.0 * work * unit) - 1.0).abs() < TOLERANCE
        && (cause == "off_cpu" || number(&row["off_cpu"]) > 1.0 - TOLERANCE);
    let is_quiet = number(&row["contention"]) > 0.9 && !row["warnings"].to_string().contains("starved");
    // Where other tests took the CPUs, a wait for another worker cannot be told from one for a CPU.
    let is_known = is_quiet || ["mpi_balance", "computation", "off_cpu"].contains(&cause);
    no_wait_is_work
        && (!is_known || (number(&row[cause]) - planted).abs() < TOLERANCE)
        && (!is_quiet || row["cause"] == cause)
}

/// Other tests can keep a run from its CPUs for so long that it really has another balance. Such a run is made again.
#[track_caller]
fn assert_planted(study: &Study, unit: f64, is_planted: impl Fn(&Value) -> bool) {
    for tries_left in (0..4).rev() {
        let rows = Vec::from_iter(study.view("efficiency").into_iter().filter(&is_planted));
        assert!(!rows.is_empty());
        let values = study.view("values");
        let useful = |row: &Value| {
            let is_own =
                |value: &&Value| value["labels"]["part"] == "useful" && value["params"] == row["params"];
            number(&values.iter().find(is_own).unwrap()["value"])
        };
        let missed =
            Vec::from_iter(rows.iter().filter(|row| !shows_its_planted_cause(row, useful(row), unit)));
        let Some(first) = missed.first() else { return };
        assert!(tries_left > 0, "{first:#}");
        let causes = Value::from_iter(missed.iter().map(|row| row["params"]["cause"].clone()));
        study.ok(&format!("run study.toml --redo 'cause in {causes}'"));
    }
}

/// The tests beside this one may take its CPUs, and no cause may be named then.
#[track_caller]
fn assert_finds(said: Outcome, causes: &[&str]) {
    if ["starved", "disturbed", "partly_seen"].iter().any(|code| said.stderr.contains(code)) {
        return;
    }
    causes.iter().fold(said, |said, cause| said.says(cause));
}

#[test]
#[ignore = "needs Open MPI and Chromium; run tests/run"]
fn each_cause_between_ranks_is_found_however_mpi_waits() {
    let rest = r#"
        where = "ranks == 2 or cause == 'computation'"
        [run.matrix]
        cause = ["mpi_balance", "mpi_communication", "computation"]
        wait.spins = { env = { OMPI_MCA_mpi_yield_when_idle = "0" } }
        wait.yields = { env = { OMPI_MCA_mpi_yield_when_idle = "1" } }
        wait.tcp = { env = { OMPI_MCA_btl = "tcp,self", OMPI_MCA_pml = "ob1" } }
        ranks = [1, 2]
        "#;
    let study =
        with_mpi(probed("mpicc -fopenmp planted.c -o planted", "planted {{cause}} 200", rest), "openmpi");
    assert_finds(study.ok("run study.toml"), &["is communication", "Beyond 1 rank with cause=computation"]);
    let rows = study.view("efficiency");
    assert_eq!(rows.len(), 12);
    assert_planted(&study, 0.2, |row| row["cores"] == 2);
    assert!(rows.iter().all(|row| row["openmp_serial"] == 1.0 && row["openmp_balance"] == 1.0));

    let report = std::path::PathBuf::from(study.ok("report study.toml").stdout.trim());
    let report = study.dir.join(report);
    let tools = std::fs::read_dir(report.with_file_name("tools")).unwrap().flatten();
    assert_eq!(tools.filter(|tool| tool.path().join("libscalerun-efficiency.so").exists()).count(), 1);
    let mut browser = Browser::start();
    browser.open(&report);
    assert!(browser.count("#efficiency .factors :is(.poor, .fair) b") >= 9);
    assert_eq!(
        browser.texts("#efficiency figcaption b"),
        ["Where the core-seconds go", "The longest MPI calls"]
    );
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
#[ignore = "needs clang; run tests/run"]
fn each_cause_between_threads_is_found_under_gcc_and_clang() {
    // A module, as Python loads one, has a runtime that the rest of the process cannot see.
    let build = "for cc in gcc clang; do $cc -DNO_MPI -fopenmp planted.c -o $cc; done
                 gcc -DNO_MPI -fopenmp -shared -fPIC planted.c -o module.so
                 gcc host.c -o module -ldl -Wl,-rpath,'$ORIGIN'";
    let rest = r#"
        where = "built != 'module' or cause == 'barriers'"
        [run.matrix]
        built = ["gcc", "clang", "module"]
        cause = ["openmp_serial", "openmp_balance", "barriers", "critical", "tasks",
                 "undeferred", "taskwait", "ordered", "reduction", "sleeping_thread"]
        threads = 2
        "#;
    let study = probed(build, "{{built}} {{cause}} 150", rest);
    study.write(
        "src/host.c",
        r#"#include <dlfcn.h>
        int main(int count, char **words) {
            int (*run)(int, char **) = dlsym(dlopen("module.so", RTLD_NOW | RTLD_LOCAL), "main");
            return run(count, words);
        }"#,
    );
    let first = study.ok("run study.toml --only \"cause in ['openmp_serial', 'barriers']\"");
    assert_finds(first, &["is serial code", "is imbalance between threads"]);
    study.ok("run study.toml");
    let rows = study.view("efficiency");
    assert_eq!(rows.len(), 21);
    assert_planted(&study, 0.15, |_| true);
    assert!(rows.iter().all(|row| row["mpi_balance"] == 1.0 && row["mpi_communication"] == 1.0));
}

#[test]
#[ignore = "needs Open MPI; run tests/run"]
fn polling_is_waiting_and_a_slow_file_is_no_work() {
    let rest = "matrix = { ranks = 2, cause = ['spinning', 'napping', 'overlapping', 'off_cpu'] }";
    let study =
        with_mpi(probed("mpicc -fopenmp planted.c -o planted", "planted {{cause}} 200", rest), "openmpi");
    assert_finds(study.ok("run study.toml"), &["waiting for files"]);
    assert_planted(&study, 0.2, |_| true);
    assert!(number(&study.view("efficiency")[3]["mpi_balance"]) > 0.9);
}

#[test]
#[ignore = "needs Open MPI; run tests/run"]
fn a_rank_that_loses_its_core_is_not_blamed_for_uneven_work() {
    let rest = "matrix.ranks = 2";
    let study = with_mpi(probed("mpicc -fopenmp planted.c -o planted", "rivals", rest), "openmpi");
    // The rivals share the second rank's core and priority. They are no children of the program.
    study.write(
        "src/rivals",
        r#"#!/bin/bash
        if ((SCALERUN_RANK == 1)); then for _ in 1 2; do while :; do :; done & rivals+=($!); done; fi
        "${0%/*}/planted" computation 100
        ((SCALERUN_RANK == 0)) || kill "${rivals[@]}""#,
    );
    let said = study.ok("run study.toml");
    assert!(!said.stderr.contains("decomposition") && !said.stdout.contains("decomposition"));
    let row = &study.view("efficiency")[0];
    assert!(row["cause"] == "contention" && number(&row["contention"]) < 0.5, "{row:#}");
    assert!(number(&row["mpi_balance"]) > 0.9 && number(&row["off_cpu"]) > 0.9, "{row:#}");
}

#[test]
#[ignore = "needs Open MPI; run tests/run"]
fn cpu_times_give_no_balance_between_ranks_that_spin() {
    let study = with_mpi(
        probed("mpicc -fopenmp planted.c -o planted", "planted mpi_balance 100", "matrix.ranks = [1, 2]"),
        "openmpi",
    );
    study.edit("['efficiency']", "['threads']");
    study.ok("run study.toml");
    let rows = study.view("balance");
    assert!(rows[0]["load_balance"].is_number() && rows[1]["load_balance"].is_null(), "{rows:#?}");
    assert!(warned(&rows[1], "spin_wait").contains("efficiency probe"));
}

/// Each call's count and bytes, at the point with this `cause`.
fn calls(study: &Study, cause: &str) -> Value {
    let rows = study.view("mpi").into_iter().filter(|row| row["params"]["cause"] == cause);
    let whole = |figure: &Value| figure.as_f64().map(|figure| figure as u64);
    let call = |row: Value| {
        (row["call"].as_str().unwrap()[4..].to_owned(), json!([whole(&row["count"]), whole(&row["bytes"])]))
    };
    Value::Object(rows.map(call).collect())
}

#[test]
#[ignore = "needs Open MPI, MPICH, Intel MPI and gfortran; run tests/run"]
fn every_mpi_gives_the_same_counts_and_bytes_from_c_and_fortran() {
    let rest = r#"
        [run.matrix]
        ranks = 2
        bind = "none"
        threads = 2
        cause.c = { words = "c" }
        cause.fortran = { words = "fortran" }
        cause.funneled = { words = "planted funneled 250" }
        "#;
    for mpi in MPIS {
        // Intel's runtime comes without headers, but those of MPICH fit it, unlike its Fortran modules.
        let headers = "$(mpif90.mpich -show | grep -o -- '-I[^ ]*')";
        let library = format!(
            "-L'{}/target/impi/lib' -Wl,--no-as-needed,--allow-shlib-undefined -lmpi",
            repository().display()
        );
        let (c, fortran) = match mpi {
            "intel" => (
                format!("gcc {headers} {library}"),
                format!("gfortran -DHEADER_ONLY {headers} {library} -lmpifort"),
            ),
            _ => (format!("mpicc.{mpi}"), format!("mpif90.{mpi}")),
        };
        let build = format!(
            "{c} mpi_calls.c -o c; {c} -fopenmp planted.c -o planted; {fortran} -fallow-argument-mismatch bindings.F90 -o fortran"
        );
        let study = with_mpi(probed(&build, "{{{words}}}", rest), mpi);
        // The findings name only two causes, and those of the programs that plant none are a matter of chance.
        assert_finds(
            study.ok("run study.toml --only \"cause == 'funneled'\""),
            &["is imbalance between ranks: rank 1 works"],
        );
        study.ok("run study.toml");
        let in_c = json!({
            "Send": [4, 40], "Irecv": [2, null], "Wait": [2, null], "Sendrecv": [2, 16], "Allreduce": [2, 24],
            "Gather": [2, 16], "Scatterv": [2, 16], "Allgatherv": [2, 16], "Alltoall": [2, 48], "Alltoallv": [2, 32],
            "Win_allocate": [2, null], "Win_fence": [4, null], "Put": [2, 56], "Win_free": [2, null],
            "File_open": [2, null], "File_write_at_all": [2, 64], "File_close": [2, null],
        });
        assert_eq!(calls(&study, "c"), in_c, "{mpi}");
        assert_eq!(calls(&study, "fortran"), json!({ "Allreduce": [6, 72], "Barrier": [6, null] }), "{mpi}");
        assert_planted(&study, 0.25, |row| row["params"]["cause"] == "funneled");
    }
}

#[test]
#[ignore = "needs MPICH; run tests/run"]
fn the_probe_says_what_it_cannot_see() {
    let build =
        "gcc -DNO_MPI -fopenmp -static planted.c -o static; mpicc.mpich -fopenmp planted.c -o planted";
    let rest = r#"
        [run.matrix]
        threads = 2
        case.static = { words = "static barriers 1" }
        case.vanishes = { words = "planted vanishes 1" }
        case.pthreads = { words = "planted pthreads 1" }
        case.nested = { words = "planted nested 1" }
        case.forks = { words = "planted forks 1" }
        "#;
    let study = probed(build, "{{{words}}}", rest);
    study.ok("run study.toml");
    let said = study.ok("results study.toml --view efficiency --format json").says("linked statically");
    let rows = said.says("ended without MPI_Finalize").json();
    assert_eq!(rows.as_array().unwrap().len(), 3);
    for (row, why) in [(&rows[0], "pthreads"), (&rows[1], "nested"), (&rows[2], "child processes")] {
        assert!(warned(row, "unseen_threads").contains(why) && row["mpi_balance"] == 1.0, "{row}");
        assert!(
            ["openmp_serial", "openmp_balance", "off_cpu", "global", "cause"]
                .iter()
                .all(|name| row[name].is_null())
        );
    }
}

#[test]
fn without_its_library_no_run_is_made() {
    let faults = [
        ("cc = 'no-cc'", "no C compiler is on the PATH"),
        ("library = '/etc/passwd'", "cannot be preloaded"),
        ("flags = ['-nostdinc']", "cannot build libscalerun-efficiency.so"),
    ];
    for (option, remedy) in faults {
        let run = "[run]\ncommand = 'touch \"$LEDGER\"'\nprobes = ['efficiency']";
        let study = Study::new(&format!("{run}\n[plugins.efficiency]\n{option}"));
        assert_ne!(study.scalerun("run study.toml").says(remedy).status, 0);
        assert!(!std::path::Path::new(&study.env["LEDGER"]).exists());
    }
}

#[test]
#[ignore = "needs MPICH and clang; run tests/run"]
fn the_library_is_clean_under_the_sanitizers_and_does_not_grow() {
    let build = "mpicc.mpich mpi_calls.c -o c; for cc in gcc clang; do MPICH_CC=$cc mpicc.mpich -fopenmp planted.c -o $cc; done";
    let rest = r#"
        env.ASAN_OPTIONS = "verify_asan_link_order=0:detect_leaks=0"
        [run.matrix]
        ranks = 2
        threads = 2
        bind = "none"
        words = ["c 1000", "c 500000", "c", "gcc tasks 1", "gcc funneled 1", "clang tasks 1", "clang critical 1"]
        [plugins.efficiency]
        cc = "gcc"
        flags = ["-O0", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        "#;
    let study = with_mpi(probed(build, "{{{words}}}", rest), "mpich");
    study.ok("run study.toml");
    assert_eq!(study.view("efficiency").iter().filter(|row| row["parallel"].is_number()).count(), 7);
    assert_eq!(study.view("mpi")[1]["count"], 1e6);
    let memory = study.values("max_rss");
    assert!(memory[1] < memory[0] + 2.0, "{memory:?}");
}

/// The wrappers use no header, so nothing else would notice a wrong number of arguments.
#[test]
#[ignore = "needs MPICH and clang; run tests/run"]
fn the_library_compiles_without_warnings_and_its_calls_match_mpi_h() {
    let study = Study::new("");
    study.write(
        "check.c",
        r#"#include "probe.h"
        #include <mpi.h>
        #define ZERO(place) 0
        #define CALL(name, arguments, rule) MPI_##name(WORDS_##arguments(ZERO));
        #define CALL_AND_LARGE(name, arguments, rule) CALL(name, arguments, rule) CALL(name##_c, arguments, rule)
        void check(void) {
        #include "mpi_calls.h"
        #include "mpi4_calls.h"
        }"#,
    );
    let script = r#"clang -fsyntax-only -Wall -Wextra -Werror "$0"/*.c
                    mpicc.mpich -fsyntax-only -Werror=implicit-function-declaration -I"$0" check.c"#;
    let said = study
        .program("bash")
        .args(["-ec", script])
        .arg(repository().join("plugins/efficiency"))
        .output()
        .unwrap();
    assert!(said.status.success(), "{}", String::from_utf8_lossy(&said.stderr));
}

#[test]
#[ignore = "needs Open MPI and perf; run tests/run"]
fn perf_record_warns_when_mpi_waits_in_the_kernel() {
    let rest = r#"
        env = { OMPI_MCA_btl = "tcp,self", OMPI_MCA_pml = "ob1" }
        matrix = { ranks = 2, profiler = "perf-record" }
        "#;
    let study =
        with_mpi(probed("mpicc -fopenmp planted.c -o planted", "planted mpi_balance 500", rest), "openmpi");
    study.ok("run study.toml");
    assert!(warned(&study.view("balance")[0], "kernel_wait").contains("efficiency probe"));
    assert!(number(&study.view("efficiency")[0]["mpi_balance"]) < 0.6 + TOLERANCE);
}

#[test]
fn a_programs_own_timers_are_drawn_as_phases() {
    let study = Study::new(
        r#"
        [run]
        command = 'printf "Pair | %s\nComm | 2\n" $((8 / {{threads}}))'
        matrix.threads = [1, 2]
        [metrics]
        timer = { regex = '^(?<phase>\w+) \| (?<value>\S+)', unit = "s" }
        "#,
    );
    study.ok("run study.toml");
    let efficiency = Vec::from_iter(study.view("phases").iter().map(|row| number(&row["efficiency"])));
    assert_eq!(efficiency, [1.0, 1.0, 1.0, 0.5]);
    let page = study.read(study.ok("report study.toml").stdout.trim());
    for text in ["timer by phase", "Pair\n4 s", "Efficiency by phase over threads", "Comm at threads=2\n50 %"]
    {
        assert!(page.contains(text), "no {text:?}");
    }
}
