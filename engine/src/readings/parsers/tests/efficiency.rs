//! The files of the `efficiency` probe.

use super::{Context, Parsed, Shape, folder};

/// A rank of two with two threads, which takes 10 s. The other times are in seconds too.
fn rank(number: u32, mpi: u64, regions: u64, work: u64) -> String {
    let [elapsed, mpi, team_time, regions, work] =
        [10, mpi, 2 * regions, regions, work].map(|s| s * 1_000_000_000);
    format!(
        "started\nworld {number} 2\nelapsed {elapsed}\nmpi {mpi} 0\nregions 5 0 2\n\
         in_regions {regions} {team_time} {work}\ncpu {elapsed} 0\n\
         call MPI_Send 3 {mpi} 24\ncall MPI_Wait 1 0\nend\n"
    )
}

/// The second rank's file is changed first.
fn two_ranks(change: impl Fn(String) -> String) -> Parsed {
    let files = [("rank-0.a.times", rank(0, 2, 6, 11)), ("rank-1.b.times", change(rank(1, 6, 3, 4)))];
    Parsed::ranks("efficiency", &files, 2)
}

#[test]
fn the_core_seconds_divide_into_work_and_four_losses() {
    // The ranks are outside MPI for 8 s and 4 s, of which 2 s and 1 s are serial.
    two_ranks(|text| text)
        .has("core_time part=mpi_communication", 8.0)
        .has("core_time part=mpi_balance", 8.0)
        .has("core_time part=openmp_serial", 3.0)
        .has("core_time part=openmp_balance", 3.0)
        .has("core_time part=useful", 18.0)
        .has("rank_work_time rank=1", 4.0)
        .has("mpi_call_time call=MPI_Send", 8.0)
        .has("mpi_call_count call=MPI_Send", 6.0)
        .has("mpi_call_bytes call=MPI_Send", 48.0)
        .count(12)
        .problems(&[])
        .warnings(&[]);
}

#[test]
fn threads_that_were_asked_for_and_never_started_are_idle() {
    let record = "elapsed 4000000000\nmpi 0 0\nregions 1 0 2\nin_regions 4000000000 8000000000 8000000000\ncpu 1 0\nend\n";
    let context = Context { shape: Some(Shape { threads: 8, ..Shape::default() }), ..Context::default() };
    Parsed::of("efficiency", folder(&[("rank-0.a.times", record)]).path(), &context)
        .has("core_time part=useful", 8.0)
        .has("core_time part=openmp_serial", 24.0);
}

#[test]
fn what_the_probe_could_not_see_has_a_reason_and_no_figure() {
    let blind = |why: &str, parsed: Parsed| {
        parsed.problems(&[]).warnings(&["no_efficiency"]);
        assert!(parsed.0.warnings[0].message.contains(why), "{:?}", parsed.0.warnings);
        assert!(parsed.0.values.iter().all(|value| value.metric.starts_with("mpi_call")));
    };
    let run = |files: &[(&str, String)]| {
        let context = Context { shape: Some(Shape { ranks: 2, ..Shape::default() }), ..Context::default() };
        Parsed(super::parse("efficiency", folder(files).path(), &context))
    };
    let changed = |old: &str, new: &str| {
        run(&[("rank-0.a.times", rank(0, 2, 6, 11)), ("rank-1.b.times", rank(1, 6, 3, 4).replace(old, new))])
    };
    blind("linked statically", run(&[]));
    blind("for 1 of 2 ranks", run(&[("rank-0.a.times", rank(0, 2, 6, 11))]));
    blind("rank 1, which ended without", changed(&rank(1, 6, 3, 4), "started\n"));
    blind("several programs", changed("end\n", &format!("end\n{}", rank(1, 6, 3, 4))));
    blind("does not know this MPI", changed("world 1 2", "unknown_mpi"));
    blind("counts 1 of the 2 ranks", changed("world 1 2", "world 0 1"));
    blind("saw no MPI_Init", changed("started\nworld 1 2\n", ""));
    blind("threads outside OpenMP regions", changed("mpi 6000000000 0", "mpi 0 6000000000"));
}

#[test]
fn unseen_threads_leave_only_the_mpi_parts() {
    for (old, new) in [("regions 5 0", "regions 5 1"), ("cpu 10000000000 0", "cpu 10000000000 5000000000")] {
        let parsed = two_ranks(|text| text.replace(old, new));
        parsed.warnings(&["unseen_threads"]).has("core_time part=unseen", 24.0);
        assert!(parsed.find("core_time part=useful").is_none());
    }
}

#[test]
fn a_damaged_file_is_a_problem() {
    two_ranks(|text| text.replace("end\n", "")).count(0).problems(&["cut off"]);
    two_ranks(|text| text.replace("MPI_Wait 1", "MPI_Wait -1")).count(0).problems(&["rank-1.b.times:9"]);
    two_ranks(|text| text.replace("regions 5 0 2\n", "")).count(0).problems(&["end"]);
    two_ranks(|text| text.replace("mpi 6", "mpi 60")).count(0).problems(&["end"]);
}

#[test]
fn a_program_that_is_a_small_part_of_its_run_is_said_to_be() {
    let files = [("rank-0.a.times", rank(0, 2, 6, 11)), ("rank-1.b.times", rank(1, 6, 3, 4))];
    let within = |wall_time: f64| {
        let context = Context { wall_time: Some(wall_time), ..Context::default() };
        Parsed::of("efficiency", folder(&files).path(), &context)
    };
    within(12.0).warnings(&[]);
    within(14.0).has("core_time part=useful", 18.0).warnings(&["partly_seen"]);
}
