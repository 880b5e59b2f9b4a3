//! The `gpu` probe's files and the logs of nccl-tests, written here in the tools' formats.

use super::*;

/// The layout of the versions of 2025.
const NCCL_2025: &str = "\
#  Rank  0 Group  0 Pid    4100 on         n1 device  0 [0x07] NVIDIA A100
#
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
    33554432       8388608     float    none      -1    25.60  1310.72    0.00      0     0.80  41943.04    0.00    N/A
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 0
";

/// The layout of the versions of 2020.
const NCCL_2020: &str = "\
       size         count    type     time   algbw   busbw  error     time   algbw   busbw  error
        (B)    (elements)             (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
  4294967296     134217728   float    30000  125.27  125.27  1e+00    30100  124.85  124.85  1e+00
 Out of bounds values : 2 FAILED
 Avg bus bandwidth    : 125.060
";

#[test]
fn nccl_tests_of_any_age_give_both_places_unless_the_results_are_wrong() {
    let parsed = |text: &str| Parsed::text("nccl-tests", text);
    parsed(NCCL_2025)
        .count(6)
        .has("time place=out size=33554432", 25.60)
        .has("algbw place=in size=33554432", 41943.04)
        .problems(&[]);
    parsed(&NCCL_2025.replace("0.00      0", "0.00     12")).problems(&["stdout:6: the results are wrong"]);
    parsed(NCCL_2020).problems(&["wrong: out of bounds values: 2 FAILED"]);
    let rounded = NCCL_2020.replace("1e+00", "2e-07").replace("2 FAILED", "0 OK");
    parsed(&rounded).has("busbw place=in size=4294967296", 124.85).problems(&[]);
    parsed(NCCL_2025.split("# Out").next().unwrap()).problems(&["cut off before its last line"]);
}

#[test]
fn the_table_of_before_2019_has_milliseconds_and_a_failure_is_quoted() {
    let log = "#      bytes             N    type    root     time  algbw  busbw      res\n\
               4000000 1000000 float 0 0.625 6.40 6.40 0e+00\n4000000 1000000 float 1 0.500 8.00 8.00 \tN/A\n";
    Parsed::text("nccl-tests", format!("{log} Out of bounds values : 0 OK\n"))
        .count(6)
        .has("time place=out root=0 size=4000000", 625.0)
        .has("busbw place=out root=1 size=4000000", 8.0)
        .problems(&[]);
    Parsed::text("nccl-tests", format!("{log} Out of bounds values : 1 FAILED\n")).problems(&["wrong"]);
    Parsed::text("nccl-tests", format!("{log}n1: Test NCCL failure common.cu:9 'internal error'\n"))
        .problems(&["'internal error'", "cut off"]);
}

#[test]
fn nccl_rows_survive_the_librarys_own_lines_and_are_told_apart_by_what_changes() {
    let info = "n1:23920:24013 [7] NCCL INFO Launch mode Parallel\n";
    let broken = NCCL_2025.replace("-1  ", &format!("-1{info}{info}"));
    assert_eq!(Parsed::text("nccl-tests", broken).0, Parsed::text("nccl-tests", NCCL_2025).0);
    let within = NCCL_2025.replace("0.00      0", &format!("0.00      0{info}"));
    Parsed::text("nccl-tests", within).count(0).problems(&["is cut off; NCCL_DEBUG_FILE"]);
    let more = "0 0 float none -1 1 0 0 0 1 0 0 0\n33554432 4194304 double none -1 7 2 3 0 8 2 3 0\n# Out";
    Parsed::text("nccl-tests", NCCL_2025.replace("# Out", more))
        .count(12)
        .has("time place=in size=33554432 type=double", 8.0);
    Parsed::ranks("nccl-tests", &[("stdout", NCCL_2025.repeat(2))], 2).problems(&["MPI=1"]);
}

/// Six samples of a node, on which GPU 2 is another job's. `second` has GPU 1's cells from its load on.
fn sampled(lists: &[&str], second: &str, processes: &str) -> Reading {
    let round = format!(
        "0, GPU-aa11, 80, 6212, 300.00, 0x0000000000000000, NVIDIA A100\n1, GPU-bb22, {second}\n\
         2, GPU-cc33, 100, 40000, 400.00, 0x0000000000000004, NVIDIA A100\n"
    );
    let ranks = String::from_iter(lists.iter().map(|list| format!("7 FASTEST_FIRST {list}\n")));
    let samples = round.repeat(6) + "0, GPU-aa11, 8";
    let files = [("n1.x.samples", samples), ("n1.x.ranks", ranks), ("n1.x.processes", processes.to_owned())];
    parse("gpu", folder(&files).path(), &Context { wall_time: Some(10.0), ..Context::default() })
}

const IDLE: &str = "0, 4, 50.00, 0x0000000000000001, NVIDIA A100";

#[test]
fn only_the_runs_own_gpus_are_measured() {
    for lists in [&["0", "1"][..], &["GPU-bb,GPU-aa11"]] {
        Parsed(sampled(lists, "40, 100, 200.00, 0x0000000000000000, NVIDIA A100", ""))
            .count(8)
            .has("gpu_busy gpu=1 node=n1.x", 40.0)
            .has("gpu_memory gpu=0 node=n1.x", 6212.0)
            .has("energy domain=gpu gpu=0 node=n1.x", 3000.0)
            .warnings(&[])
            .problems(&[]);
    }
}

#[test]
fn idle_shared_and_throttled_gpus_are_told_apart() {
    let (together, in_turn) =
        ("GPU-aa11, 5\nGPU-aa11, 6\n".repeat(2), "GPU-aa11, 5\nGPU-aa11, 5\nGPU-aa11, 6\n");
    Parsed(sampled(&["0,1"], IDLE, in_turn)).warnings(&["idle_gpu"]);
    Parsed(sampled(&["0,1"], IDLE, &together)).warnings(&["shared_gpu"]);
    Parsed(sampled(&["0"], IDLE, &together)).warnings(&[]);
    let hot = sampled(&["0,1"], "99, 4, 390.00, 0x0000000000000024, NVIDIA A100", "");
    assert_eq!(hot.warnings[0].message, "a GPU's clock was held down by its temperature");
}

#[test]
fn what_nvidia_smi_cannot_tell_is_absent_and_never_zero() {
    let absent = ["no_gpu_figure", "no_energy"];
    Parsed(sampled(&["0,1"], "[N/A], 13, [N/A], [N/A], NVIDIA A100", "")).count(3).warnings(&absent);
    for lists in [["MIG-4f1c"], [""]] {
        Parsed(sampled(&lists, IDLE, "")).count(0).warnings(&absent).problems(&[]);
    }
    let unlike = IDLE.replace("A100", "T400");
    Parsed(sampled(&["0"], &unlike, "")).count(0).warnings(&absent);
    Parsed(sampled(&["GPU-aa11"], &unlike, "")).count(4);
}

#[test]
fn a_part_of_the_run_does_not_pass_for_all_of_it() {
    let absent = ["no_gpu_figure", "no_energy"];
    let after_two_samples = |rest: &str| {
        let samples = "0, GPU-aa11, 80, 6212, 300.00, 0x0, NVIDIA A100\n".repeat(2) + rest;
        let files =
            [("n1.samples", samples.as_str()), ("n1.ranks", "7 PCI_BUS_ID 0\n"), ("n1.processes", "")];
        Parsed(parse("gpu", folder(&files).path(), &Context::default()))
    };
    after_two_samples("").count(3).warnings(&[]);
    after_two_samples("Unable to determine the device handle\n\nfailed\n").count(0).warnings(&absent);
    let lost = "0, GPU-aa11, [GPU is lost], [GPU is lost], [GPU is lost], [GPU is lost], NVIDIA A100\n";
    after_two_samples(&lost.repeat(4)).count(0).warnings(&absent);
}

/// Each card is its node in the topology, how busy it is and its power.
fn sampled_by_rocm(list: &str, cards: &[[&str; 3]]) -> Parsed {
    let card = |(number, [node, busy, watts]): (usize, &[&str; 3])| {
        let fields = serde_json::json!({
            "Unique ID": format!("0xabc{number}"), "Node ID": node, "GPU use (%)": busy,
            "VRAM Total Used Memory (B)": "3145728", "Average Graphics Package Power (W)": watts,
        });
        (format!("card{number}"), fields)
    };
    let sample = serde_json::Value::from_iter(cards.iter().enumerate().map(card));
    let files = [
        ("n1.samples", format!("WARNING: asleep\n\n{sample}\n").repeat(6)),
        ("n1.ranks", format!("7 - {list}\n")),
    ];
    Parsed(parse("gpu", folder(&files).path(), &Context { wall_time: Some(10.0), ..Context::default() }))
}

#[test]
fn amds_gpus_are_numbered_as_their_runtime_does_and_a_card_of_two_dies_counts_once() {
    let cards = [["5", "0", "90.0"], ["4", "70", "400.0"]];
    for list in ["0", "GPU-000000000000abc1"] {
        sampled_by_rocm(list, &cards)
            .count(4)
            .has("gpu_busy gpu=0 node=n1", 70.0)
            .has("gpu_memory gpu=0 node=n1", 3.0)
            .has("energy domain=gpu gpu=0 node=n1", 4000.0)
            .warnings(&[]);
    }
    sampled_by_rocm("0,1", &cards).count(8).warnings(&["idle_gpu"]);
    sampled_by_rocm("0", &[["", "9", "90.0"]; 2]).count(0).warnings(&["no_gpu_figure", "no_energy"]);
    let dies = [["4", "70", "400.0"], ["5", "70", "N/A (Secondary die)"]];
    sampled_by_rocm("0,1", &dies).count(6).has("power domain=gpu gpu=0 node=n1", 400.0).warnings(&[]);
    sampled_by_rocm("0", &dies).count(2).warnings(&["no_energy"]);
}
