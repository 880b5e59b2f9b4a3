//! What a reader does with the report, and where it could mislead: each in a real browser.

use serde_json::json;

use crate::report::{REPORT, SCALING, opened};
use crate::support::browser::Browser;
use crate::support::{Study, wait_until};

/// The modifier of a key, as the DevTools protocol numbers it.
const SHIFT: u32 = 8;

fn reported(spec: &str) -> (Study, Browser) {
    let study = Study::new(spec);
    study.scalerun("run study.toml --jobs 2");
    let browser = opened(&study);
    (study, browser)
}

/// A table with these columns, and a row for each line.
fn imported(metrics: &str, table: &str) -> (Study, Browser) {
    let study = Study::new(&format!("[metrics]\n{metrics}"));
    study.write("runs.csv", table);
    study.ok("import study.toml runs.csv");
    study.ok("report study.toml -o report.html");
    let mut browser = Browser::start();
    browser.open(&study.dir.join("report.html"));
    (study, browser)
}

fn rows(header: &str, rows: impl Iterator<Item = String>) -> String {
    format!("{header}\n{}", Vec::from_iter(rows).join("\n"))
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn overlapping_curves_give_every_series_that_is_not_filtered_to_pointer_finger_and_keyboard() {
    let table =
        (0..9).map(|n| format!("{},{},{}", ["a", "b", "c"][n % 3], 1 << (n / 3), (8000 >> (n / 3)) + n % 3));
    let (_study, mut browser) = imported("time = {}", &rows("kind,threads,time", table));
    let all = "kind=a threads=2 (2 cores)\n4000, 1 repeat\nkind=b threads=2 (2 cores)\n4001, 1 repeat\nkind=c threads=2 (2 cores)\n4002, 1 repeat";
    let marker = |series: usize| format!("#scaling svg g[data-at='0:{series}'] > .v:nth-of-type(2)");
    for series in 0..3 {
        browser.hover(&marker(series));
        assert_eq!(browser.text("#tip"), all);
    }
    browser.hover("h1");
    assert_eq!(browser.count("#tip"), 0);
    browser.tap(&marker(0));
    assert_eq!(browser.text("#tip"), all);

    browser.filter("kind", "a");
    browser.hover(&marker(2));
    assert_eq!(browser.text("#tip"), "kind=a threads=2 (2 cores)\n4000, 1 repeat");
    browser.evaluate("document.querySelector('#scaling .download').focus()");
    browser.press("Tab", 0);
    assert_eq!(browser.text("#tip"), "kind=a threads=1 (1 core)\n8000, 1 repeat");
    browser.press("ArrowRight", 0);
    browser.press("ArrowRight", 0);
    assert_eq!(browser.text("#tip"), "kind=a threads=4 (4 cores)\n2000, 1 repeat");
    assert_eq!(browser.complaints(), [""; 0]);
}

/// With `kind=b`, 4 threads always fail, and one repeat at 2 threads is far off.
const DOUBTFUL: &str = r#"
[run]
command = """
case {{kind}}{{threads}}-{{repeat}} in b4-*) exit 1 ;; b2-3) factor=3 ;; *) factor=1 ;; esac
echo time $((8000 / {{threads}} * factor + {{repeat}}))
for part in useful mpi_balance mpi_communication openmp_serial openmp_balance; do echo part $part {{threads}}; done
"""
repeat = 5
matrix.kind = ["a", "b"]
matrix.threads = [1, 2, 4]
[metrics]
time = { regex = 'time (\d+)', unit = "ms" }
core_time = { regex = 'part (?<part>\w+) (?<value>\d+)', unit = "s" }
[analyze]
metric = "time"
"#;

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn a_figure_carries_the_doubts_of_its_own_points_wherever_it_goes() {
    let (study, mut browser) = reported(DOUBTFUL);
    for section in ["scaling", "efficiency"] {
        let (_, svg) = browser.download(&format!("#{section} .download"));
        assert!(svg.contains(">Doubts: no result at kind=b threads=4;") && svg.contains("noisy"), "{svg}");
    }
    let of_tables = browser.texts(".factors .doubt");
    assert!(
        of_tables.iter().any(|text| text.starts_with("Doubts: no result at threads=4;")),
        "{of_tables:?}"
    );
    assert_eq!(of_tables.iter().filter(|text| text.contains("no result")).count(), 1);
    study.ok("plot study.toml -o all.svg");
    assert!(study.read("all.svg").contains("Doubts: no result at"));
    study.ok("plot study.toml --series threads --x kind -o rows.svg");
    assert!(study.read("rows.svg").contains("Doubts: no result at"));
    study.ok("plot study.toml --only \"kind == 'a'\" -o a.svg");
    assert!(!study.read("a.svg").contains("no result"));
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn the_filter_narrows_a_curve_to_one_size_and_taking_the_focus_does_not_scroll() {
    let (_study, mut browser) = reported(DOUBTFUL);
    browser.filter("threads", "2");
    let marks =
        "[...document.querySelector('#scaling svg').querySelectorAll('.v')].map(it => !it.closest('.out'))";
    assert_eq!(browser.evaluate(marks), json!([false, true, false, false, true]));
    assert_eq!(browser.count(".whole"), 0);

    browser.evaluate("scrollTo(0, 900)");
    for control in ["select", "nav a"] {
        assert_eq!(browser.evaluate(&format!("document.querySelector('{control}').focus(); scrollY")), 900);
    }
    browser.click("nav a[href='#scaling']");
    let gap = "document.querySelector('#scaling').getBoundingClientRect().top - document.querySelector('nav').offsetHeight";
    assert!((0.0..20.0).contains(&browser.evaluate(gap).as_f64().unwrap()), "{}", browser.evaluate(gap));
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn a_search_marks_the_finalists_that_tie_and_says_which_charts_the_filter_leaves_whole() {
    let (study, mut browser) = reported(
        r#"
[run]
command = "echo time $(({{slow}} * 1000 + 1000 + ({{repeat}} * 7 + {{idle}}) % 10))"
matrix.slow = [1, 0]
matrix.idle = [0, 1, 2, 3]
[metrics]
time = { regex = 'time (\d+)' }
[analyze]
metric = "time"
[search]
budget = { runs = 60 }
"#,
    );
    let finalists = study.view("search");
    assert!(
        finalists.len() > 2 && finalists.iter().all(|it| it["tied"] == (it["params"]["slow"] == 0)),
        "{finalists:?}"
    );
    assert_eq!(
        browser.texts("#search figure:first-child .key"),
        ["winner", "cannot be told from the winner"]
    );
    browser.filter("slow", "0");
    assert_eq!(browser.texts("#search figure:has(.whole) b"), ["What mattered", "Best so far by round"]);
    assert!(browser.download("#search figure:has(.whole) .download").1.contains(">Not narrowed to slow=0.<"));
}

#[test]
#[ignore = "needs Chromium and Poppler; run tests/run"]
fn on_paper_a_table_repeats_its_headings_and_keeps_its_words_whole() {
    let names = ["Sapphire_Rapids_9480", "one-rail-rendezvous", "Ice_Lake_Platinum"];
    let table = (0..240).map(|n| format!("{0},{0},{0},{0},{1},{2}", names[n % 3], n / 2, 100 + n));
    let (study, mut browser) = imported("time = {}", &rows("a,b,c,d,block,time", table));
    browser.click("#view-summary summary");
    let printed = browser.call("Page.printToPDF", json!({}));
    let pdf = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, printed["data"].as_str().unwrap());
    std::fs::write(study.dir.join("report.pdf"), pdf.unwrap()).unwrap();
    let text = study.program("pdftotext").args(["-layout", "report.pdf", "-"]).output().unwrap().stdout;
    let text = String::from_utf8(text).unwrap();
    let is_row = |line: &&str| names.iter().any(|name| line.matches(name).count() == 4);
    let table = text.split_once("Summary").unwrap().1;
    let pages = Vec::from_iter(table.split('\u{c}').filter(|page| page.lines().any(|line| is_row(&line))));
    assert!(pages.len() > 2 && pages.iter().all(|page| page.contains("median")), "{table}");
    assert_eq!(table.lines().filter(is_row).count(), 240, "{table}");
}

const WARNS_AND_FAILS: &str = r#"
#include <stdio.h>
#include <mpi.h>
int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) {
        printf("ERROR: the mesh has no cells\n");
        for (int line = 0; line < 40; line++) printf("cleaning up, error = 0.%d\n", line);
        fprintf(stderr, "Warning: this option is deprecated\n");
        fflush(NULL);
    }
    MPI_Finalize();
    return 3 * rank;
}
"#;

#[test]
#[ignore = "needs Chromium and MPI; run tests/run"]
fn an_error_on_stdout_is_shown_beside_a_warning_on_stderr() {
    let plain = "[run]\ncommand = '''echo 'ERROR:' 'the mesh has no cells'; seq 40; echo 'Warning:' 'this option is deprecated' >&2; exit 3'''";
    let of_a_rank = "[build]\nsource = 'src'\ncommand = 'mpicc a.c'\nbinary = 'a.out'\n[run]\ncommand = '{{binary}}'\nmatrix.ranks = 2";
    for spec in [plain, of_a_rank] {
        let study = Study::new(spec);
        study.write("src/a.c", WARNS_AND_FAILS);
        study.scalerun("run study.toml").exits(1).says("| ERROR: the mesh has no cells");
        let failure = opened(&study).text(".failure");
        assert!(
            failure.contains("ERROR: the mesh has no cells") && failure.contains("Warning: this option"),
            "{failure}"
        );
    }
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn variants_share_their_charts_and_a_download_says_what_it_holds() {
    let table = (0..32)
        .map(|n| format!("{},{},{},{}", ["gcc", "clang"][n / 16], 1 << (n / 4 % 4), 1 << (n % 4), 100 + n));
    let (_study, mut browser) = imported("time = {}", &rows("cc,ranks,threads,time", table));
    let legends = browser.texts("#scaling svg");
    assert!(
        !legends.is_empty()
            && legends.iter().all(|text| text.contains("cc=gcc") && text.contains("cc=clang"))
    );
    for (place, compiler) in [(1, "gcc"), (2, "clang")] {
        let (_, svg) = browser.download(&format!("#layout figure:nth-child({place}) .download"));
        assert!(
            svg.contains(">study: time by ranks and threads<") && svg.contains(&format!(">cc={compiler}<")),
            "{svg}"
        );
    }

    let (_study, mut browser) = reported(
        r#"
[run]
command = "for size in 1 8 64 512; do echo size $size takes $((size * {{threads}} + {{cost}})); done"
matrix.algorithm = { ring = { cost = 1 }, tree = { cost = 2 }, direct = { cost = 3 } }
matrix.threads = [1, 2, 4]
[metrics]
latency = { regex = 'size (?<size>\d+) takes (?<value>\d+)', unit = "us" }
[analyze]
metric = "latency"
"#,
    );
    let first = browser.texts("figure").remove(0);
    assert!(["ring", "tree", "direct", "message size"].iter().all(|word| first.contains(word)), "{first}");
    assert!(!browser.texts("figcaption").concat().contains("Speedup"));
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn a_long_table_is_sorted_and_filtered_whole() {
    let table = (0..1200).map(|n| format!("{},{},{}", n % 400, ["a", "b", "c"][n / 400], 1 + n));
    let (_study, mut browser) = imported("time = {}", &rows("block,kind,time", table));
    browser.click("#view-summary summary");
    assert_eq!(browser.text("#view-summary summary span"), "the first 500 of 1200 rows");
    assert_eq!(browser.text("#view-summary th:nth-child(4)"), "mean");
    browser.click("#view-summary th:nth-child(4)");
    browser.click("#view-summary th:nth-child(4)");
    assert_eq!(browser.text("#view-summary td:nth-child(4)"), "1200");
    browser.filter("block", "399");
    assert_eq!(browser.texts("#view-summary td:nth-child(4)"), ["1200", "800", "400"]);
    assert_eq!(browser.text("#view-summary summary span"), "3 that match, of 1200 rows");
    assert_eq!(browser.text(".states"), " 3 of 1200 succeeded");
    browser.call("Emulation.setEmulatedMedia", json!({ "media": "print" }));
    assert!(browser.text("#filtered").starts_with("Filtered: block=399."));
    assert_eq!((browser.count("nav"), browser.count("#view-summary tbody tr")), (0, 3));
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn a_table_of_pooled_rows_says_that_the_filter_does_not_narrow_them() {
    let table = (0..12).map(|n| format!("{},{},{}", ["gcc", "clang"][n % 2], ["a", "b"][n / 6], 10 + n));
    let (_study, mut browser) = imported("time = {}", &rows("cc,kind,time", table));
    browser.filter("cc", "clang");
    assert!(browser.text("#view-effects summary span").ends_with("not all are narrowed to cc=clang"));
    assert_eq!(browser.text("#view-summary summary span"), "2 that match, of 4 rows");
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn a_mixed_column_sorts_by_number_and_large_figures_stay_short() {
    let table = ["auto", "0.5", "1M", "0.25", "-1", "64K"].map(|limit| format!("{limit};1234567890,5"));
    let (_study, mut browser) = imported("flops = {}", &rows("limit;flops", table.into_iter()));
    browser.click("#view-summary th");
    assert_eq!(browser.texts("#view-summary td:first-child"), ["-1", "0.25", "0.5", "64K", "1M", "auto"]);
    assert_eq!(browser.text("#view-summary td:nth-child(3)"), "1.235e9");
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn long_names_keep_the_part_that_differs() {
    let flags = |level: u32| {
        format!(
            "{} -O{level} {}",
            "-march=native -mtune=native ".repeat(5),
            "-fno-math-errno -funroll-loops ".repeat(5)
        )
    };
    let name = |kind: &str| {
        format!(
            "Kokkos::Impl::ParallelFor<{0}Functor<{kind}>,{0}>::execute",
            "Kokkos::View::Layout, ".repeat(9)
        )
    };
    let (_study, mut browser) = reported(&format!(
        r#"
[run]
command = ": {{{{flags}}}}; echo 'share 60 {}'; echo 'share 40 {}'"
matrix.flags = ["{}", "{}"]
matrix.threads = [1, 2]
[metrics]
function_share = {{ regex = 'share (?<value>\d+) (?<function>.*)' }}
"#,
        name("float"),
        name("double"),
        flags(2),
        flags(3)
    ));
    browser.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)");
    for (place, parts) in [
        ("#scaling .key", ["-O2", "-O3"]),
        ("#variants svg text", ["-O2", "-O3"]),
        ("#view-scaling td", ["-O2", "-O3"]),
        ("#hotspots .key", ["float", "double"]),
        ("#view-hotspots td", ["float", "double"]),
    ] {
        let texts = browser.texts(place);
        assert!(parts.iter().all(|part| texts.iter().any(|text| text.contains(part))), "{place}: {texts:?}");
    }
    browser.filter("flags", "-march=native -mtune=native …-O3 …");
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn every_failing_point_has_a_record() {
    let (_study, mut browser) =
        reported("[run]\ncommand = 'exit $(({{n}} > 0))'\nrepeat = 5\nmatrix.n = { from = 1, to = 18 }");
    let first = browser.texts(".failure summary b");
    assert_eq!(first[..18], Vec::from_iter((1..=18).map(|n| format!("n={n}, repeat 1"))));
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn a_cancelled_campaign_has_a_banner() {
    let study = Study::new("[run]\ncommand = 'echo >>$LEDGER; sleep 100'\nrepeat = 2");
    study.ok("run study.toml --detach");
    wait_until("a run has started", || !study.ledger().is_empty());
    study.ok("cancel study.toml");
    study.ok("report study.toml");
    assert!(opened(&study).text("#unfinished").starts_with("This campaign was cancelled"));
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn tree_bars_share_a_scale_on_a_phone_and_the_bar_hides_no_focused_control() {
    let (study, mut browser) = reported(
        &SCALING
            .replace(
                "\"echo time",
                "\"echo tid 1 took 4; echo tid 2 took 2; echo cpus 2 0-3,8-11,16-19 12; echo time",
            )
            .replace(
                "[analyze]",
                "thread_time = { regex = 'tid (?<tid>\\d) took (?<value>\\d)', unit = 's' }\n\
             thread_cpus = { regex = 'cpus (?<tid>\\d) (?<cpus>\\S+) (?<value>\\d+)' }\n[analyze]",
            ),
    );
    // Going backwards scrolls each control to the top, where the bar is.
    browser.evaluate("[...document.querySelectorAll('summary')].at(-1).focus()");
    for _ in 0..40 {
        browser.press("Tab", SHIFT);
        let is_clear = "{ const it = document.activeElement, bar = document.querySelector('nav'); \
                        bar.contains(it) || it.getBoundingClientRect().bottom > bar.getBoundingClientRect().bottom + 4 }";
        assert_eq!(
            browser.evaluate(is_clear),
            true,
            "{}",
            browser.evaluate("document.activeElement.outerHTML.slice(0, 200)")
        );
    }
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true }),
    );
    browser.open(&study.dir.join(REPORT));
    let widths = "[...document.querySelectorAll('.tree[open] .thread')].slice(0, 2).map(it => it.querySelector('.bar i').getBoundingClientRect().width)";
    let widths: Vec<f64> = serde_json::from_value(browser.evaluate(widths)).unwrap();
    assert!(widths[1] > 10.0 && (widths[0] - 2.0 * widths[1]).abs() < 1.0, "{widths:?}");
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn several_campaigns_share_charts_and_each_has_its_part() {
    let study = Study::new(SCALING);
    study.ok("run study.toml");
    study.write("old.csv", "compiler,threads,time\ngcc,1,90000\ngcc,2,50000\ngcc,16,9000\n");
    study.ok("import study.toml old.csv");
    study
        .ok("report campaigns/study/local campaigns/study/imported --only 'threads <= 2'")
        .says("report.html");
    let mut browser = Browser::start();
    browser.open(&study.dir.join("report.html"));
    assert_eq!(browser.texts(".case h1"), ["study/local", "study/imported"]);
    browser.hover("#together svg .v");
    let tip = browser.text("#tip");
    assert!(
        tip.contains("study/local compiler=gcc threads=1\n64002 ms")
            && tip.contains("study/imported compiler=gcc threads=1\n90000 ms"),
        "{tip}"
    );
    let provisos = browser.texts(".proviso").concat();
    assert!(
        provisos.contains("imported from old.csv")
            && provisos.contains("only the runs for which threads <= 2")
    );
    assert!(!browser.text("#case1-view-scaling").contains("16"));
    browser.filter("campaign", "study/imported");
    assert_eq!(browser.texts(".case h1"), ["study/imported"]);
    assert_eq!(browser.complaints(), [""; 0]);
}
