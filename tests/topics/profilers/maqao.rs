//! The `maqao` plugin, around a stand-in: MAQAO itself is in no package registry.

use super::{labelled, number, spin_in, warns};
use crate::support::Study;

fn study(folder: &str, arguments: &str, rest: &str) -> Study {
    let mut study = spin_in(folder, arguments, rest);
    study.stand_in("maqao", include_str!("../../data/programs/maqao"));
    study
}

#[test]
fn lprof_gives_functions_and_loops() {
    let study = study(
        "study",
        "",
        "matrix = { threads = 2, profiler = 'maqao' }\n[plugins.maqao]\nlibraries = ['libm.so.6', 'libc.so.6']",
    );
    study.ok("plan study.toml --scripts").says("/xp tpp=2 -ldi=libm.so.6,libc.so.6 -- ");
    study.ok("run study.toml");
    assert_eq!(study.view("hotspots")[0]["function"], "heavy");
    assert_eq!(study.values("loop_time"), [0.39]);
    assert!(!warns(&study, "unchecked_exit"));
}

#[test]
#[ignore = "needs MPI; run tests/run"]
fn one_view_starts_the_launcher_and_gives_threads() {
    let rest = "prefix = ['env', \"WORD=it's $HOME\", 'sh', '-c', 'echo \"$WORD\"; exec \"$@\"', 'sh']\n\
                matrix = { ranks = 2, bind = 'none', profiler = 'maqao' }\n[plugins.maqao]\nmode = 'oneview'\n\
                libraries = ['libm.so.6']\n[analyze]\nexpect = [\"(?s)it's [$]HOME.*it's [$]HOME\"]";
    let study = study("study", "", rest);
    study.ok("run study.toml");
    let config: serde_json::Value = serde_json::from_str(&study.ledger().concat()).unwrap();
    assert_eq!(
        (&config["config"]["number_processes"], &config["config"]["external_libraries"][0]),
        (&2.into(), &"libm.so.6".into())
    );
    assert_eq!(labelled(&study, "time_share", "category", "mpi"), [25.0]);
    assert!((number(&study.view("balance")[0]["load_balance"]) - 0.75).abs() < 1e-9);
    assert!(!warns(&study, "unchecked_exit"));
    let dir = std::path::PathBuf::from(study.view("runs")[0]["dir"].as_str().unwrap());
    assert_eq!(std::fs::read_dir(dir.join("maqao/xp/shared/run_0")).unwrap().count(), 0);
}

#[test]
fn a_program_that_dies_has_failed_though_maqao_returns_0() {
    let study = study("study", "crash", "matrix.profiler = 'maqao'");
    study.scalerun("run study.toml").exits(1).says("killed by a signal");
    assert_eq!(study.states(), "failed=1");
    study.edit("-o spin", "-o spin -static");
    study.scalerun("run study.toml").exits(1).says("let `expect` in [analyze] prove");
    assert!(warns(&study, "unchecked_exit"));
    study.write("study.toml", &format!("analyze.expect = 'done with'\n{}", study.read("study.toml")));
    study.ok("run study.toml");
}

#[test]
fn a_path_that_a_shell_would_split_never_reaches_maqao() {
    study("a study", "", "matrix.profiler = 'maqao'")
        .scalerun("run study.toml")
        .exits(1)
        .says("without spaces");
}

#[test]
fn the_llama_experiment_plans_the_usual_command() {
    let study = Study::experiment("llama-cpp");
    for linked in ["llama", "model.gguf"] {
        assert!(study.program("rm").args(["-rf", linked]).status().unwrap().success());
    }
    study.write("llama/bin/llama-batched-bench", "#!/bin/sh\n");
    study.write("model.gguf", "");
    let libraries =
        ["ggml-base", "ggml-blas", "ggml-cpu", "ggml", "llama"].map(|name| format!("lib{name}.so.0"));
    libraries.iter().for_each(|library| study.write(&format!("llama/lib/{library}"), ""));
    study.ok("plan study.toml");
    let options = "--mpi-command=\"mpirun -n 1 /usr/bin/numactl -C 0-95\" --collect-CPU-time-intervals --collect-topology";
    study
        .ok("plan maqao.toml --scripts")
        .says("maqao lprof --xp=")
        .says(&format!("{options} tpp=6 -ldi={} -- ", libraries.join(",")))
        .says("-m model.gguf -t 6 -b 2048 -ub 512 -npp 128 -ntg 0 -npl 16 -c 16384 --seed 0 --output-format jsonl");
}
