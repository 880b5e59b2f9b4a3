//! `perf report` and `perf script`.

use proptest::prelude::*;

use super::Parsed;
use crate::readings::parsers::hotspots::MAX_HOTSPOTS;
use crate::testing::seeded;

/// What the plugin writes for a process 10 with threads 10 and 11. A row is milliseconds, thread, module, symbol.
fn report(rows: &[(u64, u32, &str, &str)]) -> String {
    let total: u64 = rows.iter().map(|row| row.0).sum();
    let head = format!(
        "#      pid      tid     ppid  comm\n 0 0 -1 |swapper\n 10 10 -1 |app\n 10 11 10 | app\n\
         # Total Lost Samples: 0\n# Samples: 1K of event 'cpu-clock:u'\n# Event count (approx.): {total}000000\n\
         #       Period\t    Pid:Command\tShared Object  \tSymbol  \n"
    );
    rows.iter().fold(head, |text, (time, tid, module, symbol)| {
        format!("{text} {time}000000 \t {tid}:app\t{module}  \t[.] {symbol}\n")
    })
}

#[test]
fn ranks_add_up_to_functions_threads_and_categories() {
    let first = report(&[
        (300, 10, "app", "solve<a, b>"),
        (100, 11, "app", "solve<a, b>"),
        (60, 11, "libgomp.so.1.0.0", "0x000000000001f7da"),
        (40, 11, "libgomp.so.1.0.0", "0x000000000001f622"),
    ]);
    let second = report(&[
        (200, 10, "app", "solve<a, b>"),
        (100, 10, "libopen-pal.so.40", "opal_progress"),
        (50, 10, "app", "MPIDI_progress"),
        (80, 10, "[kernel.kallsyms]", "clear_page"),
        (20, 10, "libc.so.6", "memcpy"),
        (50, 10, "libcblas.so.3", "dgemm"),
    ]);
    let files =
        [("rank-0.a.lab.tsv", first.as_str()), ("rank-0.a.lab.data", "binary"), ("rank-1.b.tsv", &second)];
    Parsed::ranks("perf-record", &files, 2)
        .has("function_time function=solve<a, b> module=app", 0.6)
        .has("function_longest_time function=solve<a, b> module=app", 0.3)
        .has("function_share function=[unknown] module=libgomp.so.1.0.0", 10.0)
        .has("thread_time node=a.lab pid=10 rank=0 tid=11", 0.2)
        .has("thread_wait_time node=a.lab pid=10 rank=0 tid=11", 0.1)
        .has("thread_wait_time node=b pid=10 rank=1 tid=10", 0.15)
        .has("time_share category=program", 65.0)
        .has("time_share category=mpi", 15.0)
        .has("time_share category=openmp", 10.0)
        .has("time_share category=system", 10.0)
        .problems(&[])
        .warnings(&[]);
    Parsed::ranks("perf-record", &files, 3).problems(&["no file for rank 2 of 3"]);
}

#[test]
fn the_sources_own_names_replace_symbols_only_if_they_cover_all_samples() {
    let symbols = report(&[(300, 10, "app", "main"), (100, 11, "app", "main._omp_fn.0")]);
    let places = "function\t300000000\tapp\tchemistry\t300000000\tchem.c:40\t200000000\n\
                  function\t100000000\tapp\tmain._omp_fn.0\t100000000\tmain.c:9\t100000000\n\
                  built\t400000000\tapp\tGNU C17 12.2.0 -g\nspan\t0.35\n";
    Parsed::ranks("perf-record", &[("rank-0.a.tsv", symbols.as_str()), ("places", places)], 1)
        .has("function_time function=chemistry module=app", 0.3)
        .has("function_time function=main module=app", 0.1)
        .has("application_time", 0.35)
        .has("line_share function=chemistry location=chem.c:40 module=app", 50.0)
        .has("build_share build=unoptimised module=app", 100.0);
    Parsed::ranks("perf-record", &[("rank-0.a.tsv", symbols.as_str()), ("places", &places[..60])], 1)
        .has("function_time function=main module=app", 0.4)
        .problems(&[]);
}

#[test]
fn time_in_the_kernel_that_may_be_waiting_for_mpi_is_pointed_out() {
    let check = |library: &str, in_kernel: &str, ranks: u32, warnings: &[&str]| {
        let text =
            report(&[(50, 10, "app", "f"), (5, 10, library, "g"), (45, 10, "[kernel.kallsyms]", in_kernel)]);
        let files = [("rank-0.a.tsv", &text), ("rank-1.a.tsv", &text)];
        Parsed::ranks("perf-record", &files[..ranks as usize], ranks).problems(&[]).warnings(warnings);
    };
    check("libmpi.so.40", "do_sched_yield", 2, &["kernel_wait"]);
    check("libmpi.so.40", "0x0000000000001234", 2, &["kernel_wait"]);
    check("libmpi.so.40", "clear_page", 2, &[]);
    check("libmpi.so.40", "do_sched_yield", 1, &[]);
    check("libblas.so.3", "do_sched_yield", 2, &[]);
}

#[test]
fn reports_that_people_made_by_hand() {
    let parsed = |name| Parsed::sample("perf-record", &format!("perf/{name}.txt"));
    parsed("report-amg-tid").count(2).has("thread_time tid=23653", 2.393393391).warnings(&[]);
    parsed("report-amg-symbol").has("function_share function=hypre_ParCSRRelaxThreads module=amg", 1.8);
    parsed("report-work-tid-symbol")
        .has("function_time function=series module=work-gcc", 0.253253253)
        .warnings(&["partial_profile"])
        .problems(&[]);
    parsed("script-work-sampled")
        .has("thread_time pid=23703 tid=23703", 0.038038038)
        .warnings(&["assumed_event"]);
    parsed("report-no-samples").count(0).problems(&["no samples"]);
}

#[test]
fn a_doubtful_report_says_so() {
    let text = report(&[(999, 10, "app", "f"), (1, 10, "app", "g")]);
    let parsed = |text: &str| Parsed::text("perf-record", text);
    parsed(&text[..text.rfind(" 1000000 ").unwrap()]).problems(&["stdout:9: the report is cut off"]);
    parsed(&text.replace("Lost Samples: 0", "Lost Samples: 7")).warnings(&["lost_samples"]);
    parsed(&text.replace("#       Period", "# Children")).count(0).problems(&["--no-children"]);
    let cycles = parsed(&text.replace("cpu-clock", "cycles"));
    cycles.has("function_share function=f module=app", 99.9);
    assert!(cycles.0.values.iter().all(|value| value.unit() == Some("%")));
}

#[test]
fn only_the_hottest_functions_are_listed() {
    let names: Vec<_> = (1..=300).map(|time| (time, format!("f{time}"))).collect();
    let rows: Vec<_> = names.iter().map(|(time, name)| (*time, 10, "app", name.as_str())).collect();
    let parsed = Parsed::text("perf-record", report(&rows));
    parsed.has("function_time function=f201 module=app", 0.201).has("thread_time pid=10 tid=10", 45.15);
    assert_eq!(parsed.0.values.iter().filter(|value| value.metric == "function_time").count(), MAX_HOTSPOTS);
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_printed_row_is_read_back(time in 1..1u64 << 30, symbol in "[a-zé][ -~]{0,30}[a-z>]") {
        Parsed::text("perf-record", report(&[(time, 11, "app", &symbol)]))
            .has(&format!("function_time function={symbol} module=app"), time as f64 / 1e3)
            .has("thread_time pid=10 tid=11", time as f64 / 1e3)
            .problems(&[]);
    }
}
