//! The benchmarks' output as other versions, launchers and scales shape it.

use super::Parsed;

const OSU_7_3: &str = "# OSU MPI-CUDA Latency Test v7.3\n\
    # Send Buffer on DEVICE (D) and Receive Buffer on DEVICE (D)\n\
    # Size          Latency (us)        Validation\n\
    # Datatype: MPI_CHAR.\n\
    1                       1.25              Pass\n\
    4                       1.50              Pass\n";
const TEST: &str = "test=OSU MPI-CUDA Latency Test";

#[test]
fn osu_datatypes_may_stand_below_the_header_and_between_the_rows() {
    Parsed::text("osu", OSU_7_3).count(2).has(&format!("latency size=4 {TEST}"), 1.5).problems(&[]);
    Parsed::text(
        "osu",
        format!("{OSU_7_3}# Datatype: MPI_INT.\n4  2.50  Pass\n# Datatype: MPI_FLOAT.\n4  3.50  Pass\n"),
    )
    .count(4)
    .has(&format!("latency datatype=MPI_CHAR size=4 {TEST}"), 1.5)
    .has(&format!("latency datatype=MPI_INT size=4 {TEST}"), 2.5)
    .has(&format!("latency datatype=MPI_FLOAT size=4 {TEST}"), 3.5)
    .problems(&[]);
    Parsed::text("osu", format!("{OSU_7_3}# Datatype: MPI_INT.\n"))
        .problems(&["stdout:7: OSU MPI-CUDA Latency Test has no rows"]);
}

#[test]
fn no_launchers_tag_changes_a_reading() {
    let tags = [
        "  0: ",
        "P1  0: ",
        "1: 0: ",
        "[0] ",
        "[1,0]<stdout>:",
        "Sun Mar  1 10:00:00 2026<stdout>:",
        "Sun Mar  1 10:00:00 2026[1,0]<stdout>:",
        "[prterun-n1-77@1,0]<stdout>: ",
        "[prterun-n1-77@1,0][n1:4711]<stdout>: ",
        "[Sun Mar  1 10:00:00 2026][1,0]<stdout>: ",
        "[Sun Mar  1 10:00:00 2026]<stdout>: ",
        "x1c0s7b0n0.hsn.example 0: ",
        "[n1:0] ",
    ];
    let logs = [
        ("osu", OSU_7_3.to_owned()),
        ("imb", std::fs::read_to_string(super::sample("imb/nbc.txt")).unwrap()),
        ("ucx-perftest", client(1)),
    ];
    for (parser, log) in logs {
        let plain = Parsed::text(parser, &log);
        for tag in tags {
            let tagged: String = log.lines().map(|line| format!("{tag}{line}\n")).collect();
            assert_eq!(
                Parsed::text(parser, tagged).problems(&[]).0.values,
                plain.0.values,
                "{parser}, {tag}"
            );
        }
    }
}

#[test]
fn a_line_may_be_tagged_piece_by_piece_but_other_lines_stay_foreign() {
    let log = "[0] # OSU MPI Latency Test v7.4\n[0] # Size    [0]    Avg Latency(us)[0] \n[0] 8    [0]    1.2[0] 5[0] \n\
               Step 3: 16  9.00\n[0] 32    1.2[1] 5\n";
    Parsed::text("osu", log)
        .count(1)
        .has("latency size=8 test=OSU MPI Latency Test", 1.25)
        .problems(&["stdout:5"]);
}

#[test]
fn imbs_skipped_sizes_are_a_warning_unless_nothing_was_measured() {
    let header = "# Benchmarking Alltoall\n# #processes = 64\n #bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n";
    let skipped = " 16 out-of-mem.; needed X=   1.001 GB\n 32 out-of-mem.; needed X=   2.001 GB\n\
                   64 time-out.; over\n 128 int-overflow; too large\n";
    let parsed = Parsed::text("imb", format!("{header} 8 10 1.00 3.00 2.00\n{skipped}"));
    parsed.count(3).has("latency size=8 test=Alltoall", 2.0).problems(&[]).warnings(&["skipped_sizes"; 3]);
    assert!(parsed.0.warnings[0].message.contains("Alltoall at 16, 32 bytes, for lack of memory"));
    Parsed::text("imb", format!("{header}{skipped}")).count(0).problems(&["-mem", "-time", "overflows"]);
}

fn client(latency: u32) -> String {
    format!(
        "+--------------+--------------+----------+\n\
         | Stage | # iterations | 50.0%ile | average | overall | average | overall | average | overall |\n\
         Final: 1000 0.900 0.950 {latency}.000 7.00 7.63 900 1000  rc/dev0:1\n"
    )
}

fn server(size: u32) -> String {
    format!("+------------+\n| Test:  put |\n| Message size: {size} |\n+------------+\n")
}

#[test]
fn ucx_perftests_client_is_read_alone_or_with_its_server_in_any_order() {
    Parsed::text("ucx-perftest", client(1)).count(4).has("latency test=ucx_perftest", 1.0).problems(&[]);
    Parsed::text("ucx-perftest", client(1) + &client(2)).has("latency table=2 test=ucx_perftest", 2.0);
    let orders = [
        [server(8), client(1), server(16), client(2)],
        [client(1), server(8), client(2), server(16)],
        [client(1), server(8), server(16), client(2)],
    ];
    for order in orders {
        Parsed::text("ucx-perftest", order.concat())
            .has("latency size=8 test=put", 1.0)
            .has("latency size=16 test=put", 2.0)
            .problems(&[]);
    }
    Parsed::text("ucx-perftest", server(8)).problems(&["1 banner from a server, but 0 tables"]);
}
