//! The parsers for whole programs, on the output of GROMACS 2022, LAMMPS 20220106 and HPCC 1.5.

use super::{Parsed, sample};

fn text(name: &str) -> String {
    std::fs::read_to_string(sample(&format!("programs/{name}"))).unwrap()
}

#[test]
fn gromacs_gives_its_speed_and_only_the_outer_timers() {
    let log = text("gromacs.log");
    let whole = Parsed::text("gromacs", log.repeat(2));
    whole.has("performance", 54.785).has("solve_time", 0.08).count(11).problems(&[]);
    whole.has("phase_time phase=PME mesh", 0.008).has("phase_time phase=Rest", 0.009);
    Parsed::text("gromacs", log.split("Performance").next().unwrap())
        .problems(&["found no line `Performance:`"]);
    Parsed::text("gromacs", format!("Received the TERM signal, stopping\n{log}")).problems(&["TERM"]);
}

#[test]
fn lammps_gives_its_last_run() {
    let log = text("lammps.txt");
    let whole = Parsed::text("lammps", &log);
    whole.has("performance", 100.0 / 0.0173961).has("solve_time", 0.0173961).count(8).problems(&[]);
    whole.has("phase_time phase=Pair", 0.0049589).has("phase_time phase=Other", 8.655e-5);
    Parsed::text("lammps", log.replace("Total wall time:", "ERROR: Lost atoms"))
        .problems(&["Lost atoms", "Total wall time"]);
}

#[test]
fn hpl_must_pass_its_check() {
    let log = text("hpcc.txt");
    Parsed::text("hpl", &log).has("gflops", 1.014).has("solve_time", 0.01).problems(&[]);
    Parsed::text("hpl", log.replace("1.014e+00", "2.5e+00") + &log).has("gflops", 2.5).problems(&[]);
    Parsed::text("hpl", log.replace("PASSED", "FAILED")).problems(&["check failed"]);
    Parsed::text("hpl", log.replace("PASSED", "")).problems(&["found no residual check"]);
}

#[test]
fn stream_is_in_megabytes_and_of_all_ranks() {
    let log = text("hpcc.txt");
    Parsed::text("stream", log.replace("Procs=1", "Procs=2"))
        .has("triad", 2.0 * 72791.629)
        .count(4)
        .problems(&[]);
    let alone = log.split("Node(s)").next().unwrap().replace("Rate (GB/s)", "Best Rate MB/s");
    let alone = alone.replace("Begin of StarSTREAM section.", "");
    Parsed::text("stream", &alone).has("triad", 72.7916).count(4).problems(&[]);
    Parsed::text("stream", alone.replace("Solution Validates", "Failed Validation"))
        .problems(&["Failed", "found no"]);
}

#[test]
fn hpcg_must_call_its_result_valid() {
    let timers = "Benchmark Time Summary::Optimization phase=0\nBenchmark Time Summary::MG=5\nBenchmark Time Summary::Total=6\n";
    let valid = format!("{timers}Final Summary::HPCG result is VALID with a GFLOP/s rating of=7.5\n");
    Parsed::text("hpcg", valid).has("gflops", 7.5).has("phase_time phase=MG", 5.0).count(3).problems(&[]);
    Parsed::text("hpcg", format!("{timers}Final Summary::HPCG result is INVALID.\n"))
        .problems(&["invalid", "found no"]);
}
