//! The launchers on one machine, with real Open MPI, MPICH and Intel MPI.

use serde_json::Value;

use crate::support::{Study, repository};

pub const MPIS: [&str; 3] = ["openmpi", "mpich", "intel"];

/// Prints what a rank got. It is no MPI program, so any launcher may start it.
pub const SHOW: &str = r#"#!/bin/bash
read -r _ cpus < <(grep Cpus_allowed_list /proc/self/status)
printf '%s threads=%s cpus=%s set=%q unset=%s\n' "${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$SLURM_PROCID}}" \
    "$OMP_NUM_THREADS" "$cpus" "$AWKWARD" "${REMOVED-none}"
"#;
pub const VARIABLES: &str = "[run.env]\nAWKWARD = \"a b,c='d' $(e)\\n\"\nREMOVED = { unset = true }\n";
pub const VARIABLES_SHOWN: &str = r"set=$'a b,c=\'d\' $(e)\n' unset=none";

/// Makes `mpirun` and `mpicc` those of one MPI, as its module would.
pub fn with_mpi(mut study: Study, mpi: &str) -> Study {
    if mpi != "intel" {
        study.stand_in("mpirun", &format!("exec /usr/bin/mpirun.{mpi} \"$@\""));
        study.stand_in("mpicc", &format!("exec /usr/bin/mpicc.{mpi} \"$@\""));
        return study;
    }
    let root = repository().join("target/impi").display().to_string();
    let path = format!("{root}/bin:{}", std::env::var("PATH").unwrap());
    let settings = [
        ("I_MPI_FABRICS", "shm"),
        ("I_MPI_HYDRA_IFACE", "lo"),
        ("PATH", &path),
        ("LD_LIBRARY_PATH", &format!("{root}/lib")),
    ];
    settings.into_iter().fold(study, |study, (name, value)| study.with_env(name, value))
}

/// A run's lines of output, sorted.
pub fn output(study: &Study, run: &Value) -> Vec<String> {
    let text = study.read(format!("{}/stdout", run["dir"].as_str().unwrap()));
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

/// The messages of a row's warnings with this code.
pub fn warned(row: &Value, code: &str) -> String {
    let warnings = row["warnings"].as_array().unwrap().iter().filter(|warning| warning["code"] == code);
    warnings.map(|warning| warning["message"].as_str().unwrap()).collect::<Vec<_>>().join("\n")
}

fn cpus(line: &str) -> &str {
    line.split(' ').find_map(|word| word.strip_prefix("cpus=")).unwrap()
}

fn showing(mpi: &str, run: &str, matrix: &str) -> Study {
    let spec = format!(
        "[run]\nbinary = './show'\ncommand = '{{{{binary}}}}'\n{run}\n[run.matrix]\n{matrix}\n{VARIABLES}"
    );
    let study = with_mpi(Study::new(&spec), mpi).with_env("REMOVED", "inherited");
    study.write("show", SHOW);
    study
}

fn own_cpus() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim().to_owned()
}

#[test]
#[ignore = "needs Open MPI, MPICH and clang; run tests/run"]
fn the_hybrid_experiment_gives_one_answer_for_every_mpi_compiler_and_shape() {
    let mut checksums = std::collections::BTreeSet::new();
    for (mpi, version) in [("openmpi", "Open MPI "), ("mpich", "MPICH ")] {
        let study = with_mpi(Study::experiment("hybrid"), mpi);
        study.edit("--size 1024 --steps 400", "--size 64 --steps 4");
        study.edit("repeat = 3", "repeat = 1");
        study.ok("run study.toml");
        assert_eq!(study.states(), "succeeded=12");
        for run in study.view("runs") {
            let ranks = run["params"]["ranks"].to_string();
            assert_eq!(
                (run["facts"]["ranks"].as_str(), warned(&run, "oversubscribed")),
                (Some(ranks.as_str()), String::new())
            );
            assert!(run["facts"]["mpi"].as_str().unwrap().starts_with(version), "{run}");
            let compiler = run["facts"]["compiler"].as_str().unwrap();
            assert!(compiler.contains(run["params"]["compiler"].as_str().unwrap()), "{run}");
            checksums.extend(output(&study, &run).into_iter().filter(|line| line.starts_with("checksum")));
        }
    }
    assert_eq!(checksums.len(), 1, "{checksums:?}");
}

#[test]
#[ignore = "needs Open MPI, MPICH and Intel MPI; run tests/run"]
fn every_rank_gets_its_binding_threads_and_variables() {
    let layouts = "layout.ranks = { ranks = 2, threads = 1 }\nlayout.threads = { ranks = 1, threads = 2 }";
    for mpi in MPIS {
        let study = showing(mpi, "", &format!("bind = ['cores', 'none', 'launcher']\n{layouts}"));
        study.ok("run study.toml");
        for run in study.view("runs") {
            let (params, lines) = (&run["params"], output(&study, &run));
            assert_eq!(params["ranks"], lines.len(), "{mpi}: {run}");
            for (rank, line) in lines.iter().enumerate() {
                assert_eq!(
                    *line,
                    format!("{rank} threads={} cpus={} {VARIABLES_SHOWN}", params["threads"], cpus(line)),
                    "{mpi}"
                );
                let placement = run["facts"]["placement"].as_str().unwrap().split(' ').nth(rank).unwrap();
                assert!(placement.ends_with(&format!(":{}", cpus(line))), "{mpi}: {run}");
            }
            match params["bind"].as_str().unwrap() {
                "none" => assert!(lines.iter().all(|line| cpus(line) == own_cpus()), "{mpi}: {lines:?}"),
                "cores" => {
                    assert_eq!(warned(&run, "oversubscribed"), "", "{mpi}");
                    assert!(
                        lines.windows(2).all(|pair| cpus(&pair[0]) != cpus(&pair[1])),
                        "{mpi}: {lines:?}"
                    );
                }
                // Left to itself, Open MPI gives a rank one core for all its threads.
                _ if mpi == "openmpi" && params["threads"] == 2 => {
                    assert!(warned(&run, "oversubscribed").contains("2 threads of 1 rank share"))
                }
                _ => {}
            }
        }
    }
}

#[test]
#[ignore = "needs Open MPI, MPICH and Intel MPI; run tests/run"]
fn more_threads_than_cpus_run_unbound_with_a_warning() {
    for mpi in MPIS {
        let study = showing(mpi, "", "ranks = 2\nthreads = 4096");
        study.ok("plan study.toml").says("oversubscribed");
        study.ok("run study.toml");
        let run = &study.view("runs")[0];
        assert!(output(&study, run).iter().all(|line| cpus(line) == own_cpus()), "{mpi}");
        assert!(
            warned(&study.view("summary")[0], "oversubscribed").contains("the ranks were not bound"),
            "{mpi}"
        );
    }
}

#[test]
#[ignore = "needs Open MPI, MPICH and Intel MPI; run tests/run"]
fn hardware_threads_are_bound_where_cores_are_too_few() {
    for mpi in MPIS {
        let study = showing(mpi, "", "ranks = 2");
        let cpus_here = std::fs::read_dir("/sys/devices/system/cpu").unwrap().flatten();
        for cpu in cpus_here.filter(|cpu| cpu.path().join("topology").exists()) {
            let name = cpu.file_name().into_string().unwrap();
            study.write(
                &format!("sys/devices/system/cpu/{name}/topology/thread_siblings_list"),
                &format!("{}\n", own_cpus()),
            );
        }
        let sysfs = study.dir.join("sys").display().to_string();
        let study = study.with_env("SCALERUN_SYSFS", &sysfs);
        study.ok("run study.toml");
        let run = &study.view("runs")[0];
        let lines = output(&study, run);
        assert!(
            cpus(&lines[0]) != cpus(&lines[1]) && cpus(&lines[0]).parse::<u32>().is_ok(),
            "{mpi}: {lines:?}"
        );
        assert!(warned(run, "oversubscribed").contains("2 threads of 2 ranks share 1 core"), "{mpi}: {run}");
    }
}

#[test]
#[ignore = "needs Open MPI, MPICH and Intel MPI; run tests/run"]
fn a_placement_of_the_study_takes_the_place_of_ours() {
    let choices = [
        ("openmpi", "launcher_args = '--cpu-set 1'", ""),
        ("mpich", "launcher_args = '-bind-to user:1'", ""),
        ("intel", "", "env.I_MPI_PIN_PROCESSOR_LIST = 1"),
    ];
    for (mpi, run, axis) in choices {
        let study = showing(mpi, run, &format!("ranks = 1\n{axis}"));
        study.ok("run study.toml");
        let lines = output(&study, &study.view("runs")[0]);
        assert!(!cpus(&lines[0]).starts_with('0'), "{mpi}: {lines:?}");
    }
    let study = showing("openmpi", "launcher_args = '--map-by slot'", "ranks = 1\nthreads = [1, 2]");
    study.ok("run study.toml");
    let runs = study.view("runs");
    assert!(
        runs[0]["command"].as_str().unwrap().starts_with("mpirun -n 1 --bind-to core --map-by slot bash"),
        "{}",
        runs[0]
    );
    assert_eq!(cpus(&output(&study, &runs[1])[0]), own_cpus());
}

#[test]
#[ignore = "needs Open MPI, MPICH and Intel MPI; run tests/run"]
fn the_launcher_of_another_mpi_is_refused() {
    for (linked, mpi) in [("mpich", "openmpi"), ("openmpi", "mpich"), ("openmpi", "intel")] {
        // There is no `binary`, so only the command tells which program it is.
        let spec = format!(
            "[build]\nsource = 'a.c'\ncommand = '/usr/bin/mpicc.{linked} a.c'\n[run]\ncommand = 'A=1 {{{{build_dir}}}}/a.out'\nmatrix.ranks = 2"
        );
        let study = with_mpi(Study::new(&spec), mpi);
        study.write("a.c", "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }\n");
        study.scalerun("run study.toml").exits(1).says("wrong launcher: the program is linked with");
        assert_eq!(study.states(), "failed=1");
    }
}

#[test]
#[ignore = "needs Intel MPI; run tests/run"]
fn intel_mpi_runs_its_benchmarks_and_a_misspelt_variable_is_reported() {
    let spec = "[run]\nbinary = 'IMB-MPI1'\ncommand = '{{binary}} PingPong -msglog 3 -iter 10'\nmatrix.ranks = 2\n\
        env.I_MPI_PIN_DOMIAN = 'auto'\n[analyze]\nparsers = ['imb']\nmetric = 'latency'";
    let study = with_mpi(Study::new(spec), "intel");
    study.ok("run study.toml");
    assert_eq!(study.values("latency").len(), 5);
    let run = &study.view("runs")[0];
    assert!(warned(run, "ignored_variable").contains("I_MPI_PIN_DOMIAN"), "{run}");
    assert!(run["facts"]["mpi"].as_str().unwrap().starts_with("Intel MPI 2021."), "{run}");
}
