//! `perf-stat` and `papi`, on software events, which every machine has.

use super::{assert_within, labelled, spin, warns};
use crate::support::Study;

#[test]
#[ignore = "needs perf and MPI; run tests/run"]
fn perf_stat_adds_up_the_ranks_of_either_mpi() {
    for launcher in ["mpirun.openmpi", "mpirun.mpich"] {
        // The kernel has no software event 99.
        let study = spin(
            "",
            &format!(
                "matrix = {{ ranks = 2, bind = 'none', profiler = 'perf-stat' }}\n[plugins]\nmpirun.program = '{launcher}'\n\
             perf-stat.events = ['task-clock', 'software/config=99/']"
            ),
        );
        study.ok("run study.toml");
        let ranks = labelled(&study, "rank_counter", "event", "task-clock");
        assert_within(&ranks, 2, 550.0..1500.0);
        let sum = ranks[0] + ranks[1];
        assert_within(&study.values("counter"), 1, sum - 0.01..sum + 0.01);
        assert!(warns(&study, "unsupported_counter"));
    }
}

#[test]
#[ignore = "needs perf and MPI; run tests/run"]
fn a_command_that_starts_its_own_ranks_is_profiled_as_one() {
    let study = spin("", "matrix = { ranks = 2, launcher = 'none', profiler = 'perf-stat' }");
    study.edit("'{{binary}} ", "'mpirun --oversubscribe -n {{ranks}} {{binary}}");
    study.ok("run study.toml");
    assert_within(&labelled(&study, "counter", "event", "task-clock"), 1, 1100.0..4000.0);
}

#[test]
#[ignore = "needs PAPI and MPI; run tests/run"]
fn papi_counts_every_thread_of_an_unmodified_program() {
    let study = spin(
        "{{ending}}",
        "matrix = { ending = ['stay', 'join'], ranks = 2, bind = 'none', profiler = 'papi' }\n\
                                    [plugins.papi]\nevents = ['perf::TASK-CLOCK', 'perf::CONTEXT-SWITCHES']",
    );
    study.ok("run study.toml");
    assert_within(&labelled(&study, "rank_counter", "region", "program"), 4, 0.55e9..1.1e9);
    assert_within(&study.values("counter"), 2, 1.1e9..2.2e9);
    assert!(warns(&study, "unsupported_counter"));
}

#[test]
#[ignore = "needs PAPI; run tests/run"]
fn papi_counts_a_child_that_runs_a_program_and_warns_of_one_that_only_forks() {
    for (ending, missed) in [("join", false), ("fork", true)] {
        let study = spin(ending, "matrix.profiler = 'papi'\n[plugins.papi]\nevents = ['perf::TASK-CLOCK']");
        study.edit("'{{binary}} ", "'timeout 600 {{binary}} ");
        study.ok("run study.toml");
        assert_within(&study.values("counter"), 1, 0.55e9..1.1e9);
        assert_eq!(warns(&study, "missed_processes"), missed, "{ending}");
    }
}

#[test]
#[ignore = "needs PAPI; run tests/run"]
fn papi_leaves_a_program_with_regions_to_itself() {
    let study = spin("", "matrix.profiler = 'papi'\n[plugins.papi]\nevents = ['perf::TASK-CLOCK']");
    study.edit("-o spin", "-o spin -DREGIONS -lpapi");
    study.ok("run study.toml");
    assert_within(&labelled(&study, "rank_counter", "region", "heavy"), 1, 0.37e9..0.8e9);
    assert_eq!(study.values("rank_counter").len(), 1);
}

#[test]
#[ignore = "needs perf and PAPI; run tests/run"]
fn the_counters_experiment_exports_csv() {
    let study = super::with_libpfm(Study::experiment("counters"));
    study.ok("run study.toml --only 'kib == 1024 and repeat == 1'");
    let csv =
        study.ok("results study.toml --view counters --format csv").says("event,count,per_cycle").stdout;
    for event in ["task-clock", "perf::TASK-CLOCK"] {
        assert_eq!(
            csv.lines().filter(|row| row.contains(event) && !row.contains("page-faults")).count(),
            2,
            "{csv}"
        );
    }
}
