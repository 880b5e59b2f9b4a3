//! The `efficiency` probe, around a program that waits by spinning in its own code.

use super::efficiency::probed;
use super::number;
use crate::mpi::with_mpi;
use crate::support::Study;

/// The program's unit of work, in seconds.
const UNIT: f64 = 0.25;

/// Checks the useful time of so many points in each way, which is CPU time and so the same on a busy machine.
/// A wait is known from samples, which other tests can spoil by taking the CPU. Such a run is made again.
#[track_caller]
fn assert_only_work_is_useful(study: &Study, ways: &[&str], points: usize) {
    for tries_left in (0..5).rev() {
        let mut useful = study.view("values");
        useful.retain(|row| row["labels"]["part"] == "useful");
        let is_missed = |how: &&str| {
            let work = if ["list", "search", "polite"].contains(how) { 2.0 } else { 1.2 };
            let own = useful.iter().filter(|row| row["params"]["how"] == *how);
            own.filter(|row| (number(&row["value"]) / UNIT - work).abs() < 0.3).count() != points
        };
        let missed = Vec::from_iter(ways.iter().copied().filter(is_missed));
        if missed.is_empty() {
            return;
        }
        assert!(tries_left > 0, "{missed:?} in {useful:#?}");
        study.ok(&format!("run study.toml --redo 'how in {missed:?}'"));
    }
}

#[test]
#[ignore = "needs clang; run tests/run"]
fn a_thread_that_spins_is_waiting_and_one_that_searches_is_not() {
    let ways = ["flag", "yield", "spin_lock", "exchange", "compare", "list", "search", "polite"];
    let rest = format!("[run.matrix]\nthreads = 2\ncc = ['gcc', 'clang']\nhow = {ways:?}");
    let build = "for cc in gcc clang; do $cc -O2 -fopenmp busy_waits.c -o $cc; done";
    let study = probed(build, "{{cc}} {{how}} 250", &rest);
    study.ok("run study.toml");
    assert_only_work_is_useful(&study, &ways, 2);
}

#[test]
#[ignore = "needs Open MPI; run tests/run"]
fn a_rank_that_spins_is_waiting_and_no_factor_is_known_if_all_spin() {
    let build = "mpicc -O2 -DWITH_MPI busy_waits.c -o ranks";
    let rest = "matrix = { ranks = 2, how = ['flag', 'list', 'device'] }";
    let study = with_mpi(probed(build, "ranks {{how}} 250", rest), "openmpi");
    study.ok("run study.toml");
    assert_only_work_is_useful(&study, &["flag", "list"], 1);
    let said = study.ok("results study.toml --view efficiency --format json");
    let rows = said.says("No efficiency at how=device").says("spins outside MPI and OpenMP").json();
    assert_eq!(rows.as_array().unwrap().len(), 2);
    assert!(number(&rows[0]["mpi_balance"]) < 0.8 && number(&rows[1]["mpi_balance"]) > 0.8, "{rows:#}");
}
