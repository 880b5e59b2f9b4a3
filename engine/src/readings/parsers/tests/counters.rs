//! `perf stat` and PAPI.

use proptest::prelude::*;
use serde_json::json;

use super::{Context, Parsed, sample};
use crate::model::value::Value;
use crate::testing::seeded;

fn stat(name: &str) -> Parsed {
    Parsed::sample("perf-stat", &format!("perf/stat-{name}"))
}

fn stat_row(count: &str, event: &str) -> String {
    format!("{count};;{event};1000;100.00;;\n")
}

#[test]
fn perf_stat_in_every_form_and_locale() {
    let forms = [
        ("events.csv", 268.07, 5771.0),
        ("events.json", 422.330137, 5764.0),
        ("human.txt", 347.46, 5760.0),
        ("de_DE-semicolon.csv", 382.32, 5764.0),
        ("de_DE-json.json", 1214.882148, 5770.0),
        ("de_DE-human.txt", 1026.25, 5763.0),
        ("repeat3.csv", 1.02, 73.0),
        ("mpi-shared-stderr.csv", 495.26, 10839.0),
    ];
    for (name, clock, faults) in forms {
        let parsed = stat(name);
        parsed.has("counter event=task-clock", clock).has("counter event=page-faults", faults);
        parsed.problems(&[]).warnings(&["unsupported_counter"]);
        assert_eq!(parsed.find("counter event=cycles"), None);
        assert_eq!(parsed.0.values[0].unit(), Some("msec"));
    }
    stat("interval.csv").has("counter event=task-clock", 465.55);
    stat("comma-in-event-name.csv").has("counter event=software/config=1,period=100000/", 819_095.0);
    assert_eq!(stat("unprivileged.csv").count(3).find("counter event=context-switches:u"), None);
}

#[test]
fn perf_stats_plain_form_with_a_table_intervals_or_advice() {
    stat("table.txt")
        .has("counter event=task-clock", 2.01)
        .has("counter event=page-faults", 74.0)
        .problems(&[]);
    stat("interval.txt").has("counter event=task-clock", 264.44).problems(&[]);
    let advised = "  1.234      cycles\n 1,5 seconds time elapsed\n\n\
        Some events weren't counted. Try disabling the NMI watchdog:\n\techo 0 > /proc/sys/kernel/nmi_watchdog\n\
        \tperf stat ...\n\techo 1 > /proc/sys/kernel/nmi_watchdog\n";
    Parsed::text("perf-stat", advised).has("counter event=cycles", 1234.0).problems(&[]);
    Parsed::text("perf-stat", "  1.234      cycles\n").count(0).problems(&["cut off"]);
    Parsed::text("perf-stat", advised.replace("1.234", "1.5")).count(0).problems(&["`1.5` is not a count"]);
}

#[test]
fn perf_stats_plain_form_from_old_versions_and_with_digits_in_pairs() {
    let plain = |row: &str| Parsed::text("perf-stat", format!("  {row}\n 1.5 seconds time elapsed\n"));
    for row in
        ["1234.567891   task-clock (msec)  #  0.9 CPUs utilized", "1234,567891 task-clock  #  0,9 CPUs"]
    {
        let parsed = plain(row);
        parsed.has("counter event=task-clock", 1234.567891).problems(&[]);
        assert_eq!(parsed.0.values[0].unit(), Some("msec"));
    }
    plain("1,234 cycles  #  2.0 GHz   [50.10%]")
        .has("counter event=cycles", 1234.0)
        .warnings(&["multiplexed"]);
    plain("12,34,56,78,901   cycles").has("counter event=cycles", 12_345_678_901.0).problems(&[]);
}

#[test]
fn perf_stat_names_the_cause_of_a_fault() {
    stat("de_DE-comma.csv").count(0).problems(&["comma.csv:3: decimal commas"]);
    stat("unknown-event.txt").problems(&["nosuchevent"]);
    stat("workload-segv.txt").problems(&["segv.txt:1: the program died"]);
    Parsed::text("perf-stat", stat_row("<not supported>", "cycles"))
        .problems(&["none of cycles could be counted"]);
    Parsed::text("perf-stat", format!("CPU0;{}", stat_row("5", "cycles"))).problems(&["without -A"]);
}

#[test]
fn a_summary_is_not_added_to_its_intervals() {
    let intervals = "  0.100000000  30.00 msec task-clock\n  0.200000000  20.00 msec task-clock\n";
    let summary = " Performance counter stats for 'x':\n  50.00 msec task-clock\n 0.2 seconds time elapsed\n";
    Parsed::text("perf-stat", format!("{intervals}{summary}")).has("counter event=task-clock", 50.0);
}

#[test]
fn multiplexing_is_a_warning_in_every_form() {
    let forms = [
        "900;;cycles;1000;49.50;;\n;;;;;0.50;stalled cycles per insn\n",
        "{\"counter-value\" : \"900.000000\", \"unit\" : \"\", \"event\" : \"cycles\", \"pcnt-running\" : 49.50}\n",
        "  900      cycles   #  3.1 GHz   ( +-  0.10% )  (49.50%)\n 1.5 +- 0.1 seconds time elapsed\n",
    ];
    for form in forms {
        Parsed::text("perf-stat", form)
            .has("counter event=cycles", 900.0)
            .warnings(&["multiplexed"])
            .problems(&[]);
    }
}

#[test]
fn perf_stat_sums_only_what_every_rank_counted() {
    let rank = |cycles, misses| {
        [(cycles, "cycles"), (misses, "misses"), (cycles, "cycles"), (cycles, "duration_time")]
            .map(|(count, event)| stat_row(count, event))
            .concat()
    };
    let files = [("rank-0.a.b.csv", rank("10", "1")), ("rank-1.c.csv", rank("20", "<not counted>"))];
    let parsed = Parsed::ranks("perf-stat", &files, 2);
    parsed.has("counter event=cycles", 30.0).has("counter event=duration_time", 20.0);
    parsed.has("rank_counter event=misses rank=0", 1.0).problems(&[]).warnings(&["unsupported_counter"]);
    assert_eq!(parsed.find("counter event=misses"), None);
    Parsed::ranks("perf-stat", &files, 4).problems(&["no file for rank 2, 3 of 4"]);
    Parsed::ranks("perf-stat", &files, 1).problems(&["rank-1.c.csv: the run should have had only 1"]);
    let twins =
        [("rank-0.a.csv", rank("1", "1")), ("rank-0.b.csv", rank("1", "1")), ("rank-1.b.csv", String::new())];
    Parsed::ranks("perf-stat", &twins, 2)
        .problems(&["the same rank", "rank-1.b.csv: perf stat wrote no counter"]);
}

#[test]
fn ranks_that_share_a_stream_add_up_as_those_with_a_file_each() {
    let rank = |count, misses| {
        stat_row(count, "cycles") + &stat_row(misses, "misses") + &stat_row(count, "duration_time")
    };
    Parsed::text("perf-stat", rank("10", "1") + &rank("20", "<not counted>"))
        .count(2)
        .has("counter event=cycles", 30.0)
        .has("counter event=duration_time", 20.0)
        .warnings(&["unsupported_counter"]);
}

#[test]
fn papi_sums_threads_and_does_not_take_elapsed_cycles_for_a_counter() {
    let parsed = Parsed::sample("papi", "papi/regions-1x2");
    parsed.has("rank_counter event=perf::PAGE-FAULTS rank=0 region=triad", 12290.0);
    parsed
        .has("counter event=perf::PAGE-FAULTS", 12291.0)
        .has("region_time rank=0 region=series", 0.321319115);
    assert_eq!(parsed.problems(&[]).find("counter event=cycles"), None);
    Parsed::sample("papi", "papi/shim-no-mpi")
        .has("rank_counter event=perf::PAGE-FAULTS rank=0 region=main", 20.0);
}

#[test]
fn papi_warns_of_an_event_that_it_dropped() {
    let events = Value::List([Value::text("PAPI_TOT_CYC"), Value::text("perf::TASK-CLOCK")].into());
    let context = Context { options: [("events".into(), events)].into(), ..Context::default() };
    let parsed = Parsed::of("papi", &sample("papi/regions-1x2"), &context);
    assert!(
        parsed.warnings(&["unsupported_counter"]).0.warnings[0].message.starts_with("PAPI_TOT_CYC could not")
    );
}

fn papi_output(count: u64) -> String {
    let region = |name, parent, count: serde_json::Value| json!({ "name": name, "parent_region_id": parent, "real_time_nsec": "500000000", "E": count, "T": "40" });
    let inner = region("inner", "0", json!({ "read_1": "1", "region_value": "2" }));
    let regions = json!({ "0": region("outer", "-1", count.to_string().into()), "1": inner, "2": inner });
    let events = json!({ "E": { "type": "delta" }, "T": { "type": "instant" } });
    format!("{:#}", json!({ "event_definitions": events, "threads": { "0": { "regions": regions } } }))
}

#[test]
fn papi_counts_nested_regions_once_and_every_process_of_a_rank() {
    let files = [
        ("rank-0.a.papi/papi_hl_output/rank_063007.json", papi_output(10)),
        ("rank-0.a.papi/papi_hl_output-20260101/rank_000123.json", papi_output(20)),
        ("rank-1.a.papi/papi_hl_output/rank_000001.json", papi_output(40)),
    ];
    let parsed = Parsed::ranks("papi", &files, 2);
    parsed.has("counter event=E", 70.0).has("rank_counter event=E rank=1 region=inner", 4.0);
    parsed.has("rank_counter event=T rank=1 region=inner", 40.0).has("region_time rank=1 region=inner", 1.0);
    assert_eq!(parsed.problems(&[]).warnings(&[]).find("counter event=T"), None);
    Parsed::ranks("papi", &files, 3).problems(&["no file for rank 2 of 3"]);
    let cut = [("rank-0.a.papi/papi_hl_output/rank_000000.json", "{\n\"threads\": {")];
    Parsed::ranks("papi", &cut, 1).problems(&["rank-0.a.papi/rank_000000.json:3: cut off"]);
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn plain_counts_are_read_back_in_any_locale(
        (leading, groups, hundredths) in (1..999u32, prop::collection::vec("[0-9]{3}", 0..4), 0..100u32),
        (group, decimal) in prop::sample::select(vec![("", '.'), (",", '.'), (".", ','), ("\u{202f}", ','), ("'", '.')]),
    ) {
        let grouped = [vec![leading.to_string()], groups].concat();
        let (count, whole) = (grouped.join(group), grouped.concat().parse::<f64>().unwrap());
        let text = format!("{count}{decimal}{hundredths:02} msec task-clock\n{count}  cycles\n1{decimal}5 seconds time elapsed\n");
        Parsed::text("perf-stat", text)
            .has("counter event=cycles", whole)
            .has("counter event=task-clock", whole + f64::from(hundredths) / 100.0);
    }

    #[test]
    fn printed_counts_are_read_back(counts in prop::collection::vec(0..1u64 << 48, 1..4), event in "[a-z][a-z_,=/-]{0,12}") {
        let names: Vec<_> = (0..counts.len()).map(|rank| [format!("rank-{rank}.n.csv"), format!("rank_{rank:06}.json")]).collect();
        let files = names.iter().zip(&counts).flat_map(|([csv, json], count)| {
            [(csv.as_str(), stat_row(&count.to_string(), &event)), (json.as_str(), papi_output(*count))]
        });
        let (files, sum): (Vec<_>, u64) = (files.collect(), counts.iter().sum());
        for (parser, event) in [("perf-stat", event.as_str()), ("papi", "E")] {
            Parsed::ranks(parser, &files, counts.len() as u32).problems(&[]).has(&format!("counter event={event}"), sum as f64);
        }
    }
}
