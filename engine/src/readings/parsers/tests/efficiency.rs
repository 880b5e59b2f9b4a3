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

/// A rank with one thread that takes 10 s, and has these further lines. `9s` stands for nanoseconds.
fn timed(number: u32, mpi: u64, lines: &str) -> String {
    let text = format!(
        "started\nworld {number} 2\nelapsed 10s\nmpi {mpi}s 0\nregions 0 0 0\nin_regions 0 0 0\non_cpu 0 0 0\n\
         cpu 10s 0\n{lines}end\n"
    );
    regex::Regex::new(r"\b(\d+)s\b").unwrap().replace_all(&text, "${1}000000000").into_owned()
}

#[test]
fn a_delay_is_taken_out_before_the_ranks_are_compared() {
    let with = |delays: &str| {
        let files =
            [("rank-0.a.times", timed(0, 7, "delays 0 0 0 0\n")), ("rank-1.a.times", timed(1, 1, delays))];
        Parsed::ranks("efficiency", &files, 2)
    };
    with("delays 0 0 0 0\n").has("core_time part=mpi_balance", 6.0).has("core_time part=contention", 0.0);
    with("delays 4s 2s 0 0\n")
        .has("core_time part=mpi_communication", 2.0)
        .has("core_time part=contention", 8.0)
        .has("core_time part=off_cpu", 4.0)
        .has("core_time part=mpi_balance", 0.0)
        .has("core_time part=useful", 6.0)
        .has("rank_work_time rank=1", 3.0);
    with("delays 0 0 1s 0\n")
        .has("core_time part=contention", 2.0)
        .has("core_time part=mpi_communication", 0.0);
    let untold = with("delays 0 6s 0 6s\n");
    assert!(untold.warnings(&["unseen_threads"]).find("core_time part=off_cpu").is_none());
}

#[test]
fn a_busy_wait_is_no_work_and_leaves_no_factor_if_the_busiest_rank_has_it_too() {
    let with = |first: &str, second: &str| {
        let [first, second] = [(0, first), (1, second)]
            .map(|(rank, spun)| timed(rank, 0, &format!("delays 0 0 0 0\nspun {spun}\ncall MPI_Wait 1 0\n")));
        Parsed::ranks("efficiency", &[("rank-0.a.times", first), ("rank-1.a.times", second)], 2)
    };
    with("0 0", "0 0").has("core_time part=mpi_balance", 0.0).has("core_time part=useful", 20.0);
    with("6s 2s", "0 0")
        .has("core_time part=mpi_balance", 8.0)
        .has("core_time part=mpi_communication", 0.0)
        .has("core_time part=useful", 12.0)
        .warnings(&[]);
    let in_turns = with("5s 0", "4s 0");
    assert!(in_turns.problems(&[]).warnings(&["no_efficiency"]).find("core_time part=mpi_balance").is_none());
    let in_regions = "delays 0 0 0 0\nspun 0 2000000000\nend\n";
    let files = [("rank-0.a.times", rank(0, 2, 6, 11)), ("rank-1.b.times", rank(1, 6, 3, 4))]
        .map(|(name, text)| (name, text.replace("end\n", in_regions)));
    Parsed::ranks("efficiency", &files, 2)
        .has("core_time part=openmp_balance", 7.0)
        .has("core_time part=useful", 14.0);
}

const PLACES: &str = "module /b/my app\n0x10\nMPI::Comm::Barrier() const\n/usr/include/mpi/cxx/comm.h:9\nstep\n/s/main.c:7\n\
                      0x20\nstep\n/s/main.c:9 (discriminator 2)\n0x30\nchemistry.isra.0\n/s/chem.c:40\n0x40\nflow\n/s/flow.c:3\n\
                      0x50\nother\n??:0\n0x60\nother\n??:?\nsymbol 50 48 10 T finish\nsymbol 60 48 10 T finish\n";

/// Rank 1 is 4 s late at a barrier, and rank 0 is 1 s late at the sum after it.
fn placed(places: &str, change: impl Fn(String) -> String) -> Parsed {
    let rank = |number, barrier: u64, sum: u64, chemistry: u64| {
        let (work, tail) = (5 + chemistry, 5 - barrier - sum - chemistry);
        let lines = format!(
            "delays 0 0 0 0\nsite start 0 0\nmodule 0 99 /b/my app\nsite MPI_Barrier {barrier}s 0 @0:10\n\
             site MPI_Allreduce {sum}s 0 @0:20\nsite MPI_Finalize 0 0 @0:50\n\
             stretch 0 1 {work}s\nstretch 1 2 {tail}s\nstretch 2 3 0\n\
             sample 0 1 5s @0:40\nsample 0 1 {chemistry}s @0:30\n"
        );
        change(timed(number, barrier + sum, &lines))
    };
    let files = [
        ("rank-0.a.times", rank(0, 4, 0, 0)),
        ("rank-1.a.times", rank(1, 0, 1, 4)),
        ("places", places.to_owned()),
    ];
    Parsed::of("efficiency", folder(&files).path(), &Context { wall_time: Some(10.5), ..Context::default() })
}

#[test]
fn each_wait_has_its_line_and_the_work_that_was_late() {
    let barrier = "kind=mpi location=main.c:7 name=MPI_Barrier";
    let parsed = placed(PLACES, |text| text);
    parsed
        .problems(&[])
        .has(&format!("place_time {barrier}"), 4.0)
        .has(&format!("place_cause {barrier} work=chemistry work_location=chem.c:40"), 4.0)
        .has(
            "place_cause kind=mpi location=main.c:9 name=MPI_Allreduce work_before=MPI_Allreduce \
             work_location=main.c:9",
            1.0,
        )
        .has("place_time kind=start", 1.0);
    let times = parsed.0.values.iter().filter(|value| value.metric == "place_time");
    assert_eq!(times.map(|value| value.value).sum::<f64>(), 2.0 * 10.5);
    // Ranks that wait alike wait for no one's work.
    let alike = placed(PLACES, |text| text.replace("Barrier 0000000000", "Barrier 4000000000"));
    assert!(alike.find(&format!("place_cause {barrier} work=chemistry work_location=chem.c:40")).is_none());
}

#[test]
fn a_place_without_a_line_has_its_function_or_else_its_module() {
    let location = |places: &str, offset: &str| {
        let parsed = placed(places, |text| text.replace("@0:10", offset));
        let is_barrier = |value: &&crate::model::measure::Measurement| {
            value.labels.get("name").is_some_and(|name| name.to_string() == "MPI_Barrier")
        };
        parsed.0.values.iter().find(is_barrier).unwrap().labels["location"].to_string()
    };
    assert_eq!(location(PLACES, "@0:50"), "finish+0x8");
    assert_eq!(location(PLACES, "@0:60"), "my app+0x60");
    assert_eq!(location("", "@0:10"), "my app+0x10");
    assert_eq!(location(PLACES, "@0:60 @0:40"), "flow.c:3");
    placed(PLACES, |text| text.replace("@0:10", "@1:10")).count(0);
    placed(PLACES, |text| text.replace("stretch 2 3", "stretch 2 4")).count(0);
}

#[test]
fn a_receiver_waits_for_the_senders_extra_work_and_not_for_what_both_do() {
    let rank = |number, call: &str, wait: u64| {
        let lines = format!(
            "delays 0 0 0 0\nsite start 0 0\nmodule 0 99 /b/my app\nsite {call} {wait}s 0 @0:20\n\
             stretch 0 1 {}s\nsample 0 1 7s @0:40\nsample 0 1 {}s @0:30\n",
            10 - wait,
            3 - wait
        );
        timed(number, wait, &lines)
    };
    let files = [
        ("rank-0.a.times", rank(0, "MPI_Recv", 3)),
        ("rank-1.a.times", rank(1, "MPI_Send", 0)),
        ("places", PLACES.to_owned()),
    ];
    Parsed::ranks("efficiency", &files, 2).has(
        "place_cause kind=mpi location=main.c:9 name=MPI_Recv work=chemistry work_location=chem.c:40",
        3.0,
    );
}
