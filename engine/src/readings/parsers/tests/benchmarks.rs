//! OSU, IMB and `ucx_perftest`.

use proptest::prelude::*;

use super::{Context, Parsed, folder};
use crate::model::measure::Better;
use crate::model::value::Value;
use crate::testing::seeded;

const LATENCY: &str = "# OSU MPI Latency Test v5.9\n# Size          Latency (us)\n";

fn osu(name: &str) -> Parsed {
    let parsed = Parsed::sample("osu", &format!("osu/{name}.txt"));
    parsed.problems(&[]);
    parsed
}

#[test]
fn osu_latency_has_one_name_in_every_version() {
    osu("5.3-latency").count(24).has("latency size=0 test=OSU MPI Latency Test", 0.23);
    osu("7.4-latency").count(23).has("latency size=4194304 test=OSU MPI Latency Test", 530.61);
    osu("7.4-barrier-f").count(3).has("latency test=OSU MPI Barrier Latency Test", 0.31);
    osu("5.3-ibarrier").count(4).has("latency test=OSU MPI Non-blocking Barrier Latency Test", 2.15);
}

#[test]
fn osu_columns_become_metrics() {
    osu("7.4-allreduce-f-z")
        .has("latency_max size=4 test=OSU MPI Allreduce Latency Test", 0.72)
        .has("latency_percentile percentile=99 size=4 test=OSU MPI Allreduce Latency Test", 0.88);
    osu("7.4-iallreduce-f")
        .has("wait_time size=4 test=OSU MPI Non-blocking Allreduce Latency Test", 0.75)
        .has("overlap size=4 test=OSU MPI Non-blocking Allreduce Latency Test", 11.59);
    let test = "test=OSU MPI Multiple Bandwidth / Message Rate Test";
    osu("7.4-mbw_mr-V")
        .count(112)
        .has(&format!("bandwidth size=2 {test} window=128"), 13.49)
        .has(&format!("message_rate size=16 {test} window=1"), 311.71);
    let first = &osu("7.4-mbw_mr").0.values[0];
    assert_eq!((first.value, first.unit(), first.better), (8.24, Some("MB/s"), Better::Higher));
    assert_eq!(first.labels["size"], Value::Int(1));
}

#[test]
fn osu_start_up_tests() {
    osu("5.3-init").has("init_time test=OSU MPI Init Test", 65.0);
    osu("7.4-init").count(4).has("init_time_min test=OSU MPI Init Test", 54.0);
    osu("7.4-hello").count(1).has("processes test=OSU MPI Hello World Test", 2.0);
}

#[test]
fn osu_options_that_change_the_table() {
    let header = "# Size Bandwidth (MB/s) Validation P50 Tail BW(MB/s) P90 Tail BW(MB/s) Transmit Size";
    let log = format!(
        "# OSU MPI Bandwidth Test v7.4\n# Datatype: MPI_CHAR.\n{header}\n4 1.50 Pass 1.25 1.75 4\n\
         # Datatype: MPI_INT.\n{header}\n4 2.50 Pass 2.25 2.75 4\n8 3.50 Fail 3.25 3.75 8\n"
    );
    Parsed::text("osu", log)
        .count(6)
        .has("bandwidth datatype=MPI_CHAR size=4 test=OSU MPI Bandwidth Test", 1.5)
        .has("bandwidth_percentile datatype=MPI_INT percentile=90 size=4 test=OSU MPI Bandwidth Test", 2.75)
        .problems(&["stdout:8: OSU MPI Bandwidth Test: validation failed"]);
    Parsed::text("osu", "# OSU New Test\n# Size  Jitter(us)  Latency (us)\n1  2.00  3.00\n")
        .has("latency size=1 test=OSU New Test", 3.0)
        .problems(&["stdout:2: unknown column `Jitter(us)`"]);
}

#[test]
fn an_osu_suite_goes_on_past_a_crash_and_names_it() {
    let log = format!(
        "{LATENCY}1  0.25\n[1.5] [n:1:0] UCX  WARN  unused\n2 more processes have sent help\n[1,0]<stdout>:2  0.50\n\
         # OSU MPI Bandwidth Test v5.9\n[n:7] Signal: Segmentation fault (11)\n{LATENCY}1  0.75\n2\n4  -nan\n8  1.2"
    );
    Parsed::of("osu", folder(&[("stdout", log)]).path(), &Context::default())
        .count(3)
        .has("latency size=2 test=OSU MPI Latency Test", 0.5)
        .has("latency size=1 table=2 test=OSU MPI Latency Test", 0.75)
        .problems(&[
            "stdout:12: OSU MPI Latency Test: the row `2` is cut off",
            "stdout:13: OSU MPI Latency Test: `-nan` is not a finite number",
            "stdout:14: OSU MPI Latency Test: the row `8 1.2` is cut off",
            "stdout:7: OSU MPI Bandwidth Test has no rows",
        ]);
    Parsed::text("osu", format!("{LATENCY}8 1.25")).count(1).problems(&[]);
}

#[test]
fn imb_tables() {
    Parsed::sample("imb", "imb/mpi1-debug4.txt")
        .count(123)
        .has("bandwidth size=4096 test=PingPong", 2529.43)
        .has("latency size=512 test=Allreduce", 24.21)
        .has("latency_max test=Barrier", 0.78)
        .problems(&[]);
    Parsed::sample("imb", "imb/nbc.txt")
        .has("latency size=4 test=Iallreduce", 4.98)
        .has("overlap size=4 test=Iallreduce", 11.62)
        .problems(&[]);
}

#[test]
fn imb_tells_repeats_of_a_test_apart_and_reports_gaps() {
    let table = |processes, mode, time| {
        format!(
            "# Benchmarking Put \n# #processes = {processes} \n#    MODE: {mode} \n #bytes #repetitions t[usec]\n 8 10 {time}\n"
        )
    };
    let log = format!(
        "#    Intel(R) MPI Benchmarks 2021.11, MPI-RMA part\n# !! Benchmark Get invalid for 1 processes !! \n{}{}{}\
         16 out-of-mem.; needed X= 1 GB\n",
        table(2, "AGGREGATE", 1.5),
        table(4, "AGGREGATE", 2.5),
        table(4, "NON-AGGREGATE", 3.5),
    );
    Parsed::text("imb", log)
        .has("latency mode=aggregate processes=2 size=8 test=Put", 1.5)
        .has("latency mode=aggregate size=8 test=Put", 2.5)
        .has("latency mode=non-aggregate size=8 test=Put", 3.5)
        .problems(&["stdout:2: IMB did not run `Get", "stops at Put"]);
}

#[test]
fn an_osu_title_that_is_printed_twice_is_one_table() {
    let title = LATENCY.lines().next().unwrap();
    Parsed::text("osu", format!("{title}\n{LATENCY}1    0.25\n")).count(1).problems(&[]);
}

const UCX_BANNER: &str = "| Test:   put |\n| Message size: 8 |\n";
const UCX_TABLE: &str =
    "| Stage | # iterations | 99.0%ile | average | overall | average | overall | average | overall |\n";
const UCX_CSV: &str = "iterations,typical_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr\n";

#[test]
fn ucx_perftest_gives_the_final_overall_figures() {
    Parsed::sample("ucx-perftest", "ucx/perftest-tag_lat.txt")
        .has("message_rate size=8 test=tag match latency", 22_423_438.0)
        .problems(&[]);
    Parsed::sample("ucx-perftest", "ucx/perftest-tag_bw-csv.txt")
        .has("latency_percentile percentile=50 size=4096 test=tag match bandwidth", 0.411)
        .has("bandwidth size=4096 test=tag match bandwidth", 9741.36);
    let forms = [
        format!(
            "{UCX_TABLE}[thread 0] 5 9.000 9.000 9.000 9.00 9.00 9 9\nFinal: 10 0.100 0.200 0.300 4.00 5.00 6 7,000\n"
        ),
        format!("{UCX_TABLE}  10 0.100 0.200 0.300 4.00 5.00 6 7000\n"),
        format!("{UCX_TABLE}Final: 10    0.300    5.00    7000\n"),
        format!("{UCX_CSV}5,9.000,9.000,9.000,9.00,9.00,9,9\n10,0.100,0.200,0.300,4.00,5.00,6,7000\n"),
    ];
    for form in forms {
        Parsed::text("ucx-perftest", format!("{UCX_BANNER}{form}"))
            .has("latency size=8 test=put", 0.3)
            .has("bandwidth size=8 test=put", 5.0)
            .has("message_rate size=8 test=put", 7000.0)
            .problems(&[]);
    }
}

#[test]
fn ucx_perftest_batches_and_faults() {
    let row = "10 0.100 0.200 0.300 4.00 5.00 6 7\n";
    let batches = [
        format!("{UCX_TABLE}+a------+----+\nFinal: {row}+b-2----+----+\nFinal: {row}"),
        format!("{UCX_TABLE} a {row} b-2 {row}"),
        format!("batch,{UCX_CSV}a,{0}b-2,{0}", row.replace(' ', ",")),
    ];
    for batch in batches {
        Parsed::text("ucx-perftest", format!("{UCX_BANNER}{batch}"))
            .count(8)
            .has("latency test=b-2", 0.3)
            .problems(&[]);
    }
    let threaded = [
        format!("{UCX_TABLE}  8  10  0.300  5.00  7\n  64  10  0.400  6.00  8\n"),
        format!("size,{UCX_CSV}8,Final:   10,0.300,5.00,7\n64,Final:   10,0.400,6.00,8\n"),
    ];
    for batch in threaded {
        Parsed::text("ucx-perftest", batch).count(6).has("latency test=64", 0.4).problems(&[]);
    }
    let faults = [
        (format!("{UCX_TABLE}  10 0.100 0.200 0.300 4.00\n"), "is cut off"),
        (format!("{UCX_TABLE}[thread 0] {row}"), "stdout:1: put has no rows"),
        (format!("{UCX_TABLE}Final: 10 0.100 0.200 0.300\n"), "stdout:4: put: the row"),
        (format!("{UCX_CSV}{}", row.replace([' ', '.'], ",")), "LC_ALL=C"),
    ];
    for (text, cause) in faults {
        let parsed = Parsed::text("ucx-perftest", format!("{UCX_BANNER}{text}"));
        assert!(parsed.count(0).0.problems[0].contains(cause), "{:?}", parsed.0);
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn printed_curves_are_read_back(curve in prop::collection::btree_map(0..1u32 << 30, 0..u32::MAX, 1..8)) {
        let (mut osu, mut ucx) = (LATENCY.to_owned(), String::new());
        let mut imb = "# Benchmarking PingPong\n #bytes #repetitions t[usec]\n".to_owned();
        for (size, hundredths) in &curve {
            let time = f64::from(*hundredths) / 100.0;
            osu += &format!("{size:<10}{time:>18.2}\n");
            imb += &format!("{size:>13} 1000 {time:>12.2}\n");
            ucx += &format!("| Test: put |\n| Message size: {size} |\n{UCX_CSV}1,0.1,0.1,{time:.3},1.0,1.0,1,1\n");
        }
        for (parser, text, test) in [("osu", osu, "OSU MPI Latency Test"), ("imb", imb, "PingPong"), ("ucx-perftest", ucx, "put")] {
            let parsed = Parsed::text(parser, text);
            for (size, hundredths) in &curve {
                parsed.problems(&[]).has(&format!("latency size={size} test={test}"), f64::from(*hundredths) / 100.0);
            }
        }
    }
}
