//! The HTML report: when it is written, and how it behaves in a browser.

use std::os::unix::fs::MetadataExt;

use serde_json::json;

use crate::support::Study;
use crate::support::browser::Browser;

pub const REPORT: &str = "campaigns/study/local/report.html";

pub const SCALING: &str = r#"
[run]
command = "echo time $((64000 * {{cost}} / {{threads}} + {{repeat}}))"
repeat = 2

[run.matrix]
compiler.gcc = { cost = 1 }
compiler.clang = { cost = 2 }
threads = [1, 2, 16]

[metrics]
time = { regex = 'time (\d+)', unit = "ms" }

[analyze]
metric = "time"
"#;

pub fn opened(study: &Study) -> Browser {
    let mut browser = Browser::start();
    browser.open(&study.dir.join(REPORT));
    browser
}

#[test]
fn run_writes_the_report_again_only_when_it_is_out_of_date() {
    let study = Study::new(SCALING);
    let file = || {
        std::fs::metadata(study.dir.join(REPORT)).map(|file| (file.ino(), file.modified().unwrap())).unwrap()
    };
    study.ok("run study.toml").says(&format!("Report: {REPORT}"));
    let first = file();
    study.ok("run study.toml").says(&format!("Report: {REPORT}"));
    assert_eq!(file(), first);

    study.edit(r#"unit = "ms""#, r#"unit = "ticks""#);
    study.ok("run study.toml");
    assert!(study.read(REPORT).contains("time (ticks)"));

    std::fs::remove_file(study.dir.join(REPORT)).unwrap();
    study.ok("resume study.toml");
    assert_eq!(study.ok("report study.toml -o copy.html").stdout, "copy.html\n");
    assert_eq!(study.read("copy.html"), study.read(REPORT));
    study.scalerun("report study.toml -o missing/copy.html").exits(2).says("missing/copy.html");
}

#[test]
fn a_report_that_cannot_be_written_does_not_fail_the_run() {
    let study = Study::new("[run]\ncommand = 'true'");
    study.scalerun("report study.toml").exits(2);
    study.ok("run study.toml");
    std::fs::remove_file(study.dir.join(REPORT)).unwrap();
    std::fs::create_dir(study.dir.join(REPORT)).unwrap();
    study.ok("run study.toml").says("warning: no report: cannot write");
    study.scalerun("report study.toml").exits(3).says("report.html");
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn sorting_filtering_hovering_and_downloads_work_without_a_network() {
    let study = Study::new(SCALING);
    study.ok("run study.toml");
    let mut browser = opened(&study);
    assert!(browser.text("#findings").contains("slower than compiler=gcc"));
    assert_eq!(browser.count("#unfinished, #threads, #sizes, #counters"), 0);

    let threads = "#view-scaling td:nth-child(2)";
    assert_eq!(browser.text("#view-scaling th:nth-child(2)"), "threads");
    browser.click("#view-scaling th:nth-child(2)");
    assert_eq!(browser.texts(threads), ["1", "1", "2", "2", "16", "16"]);
    browser.click("#view-scaling th:nth-child(2)");
    assert_eq!(browser.texts(threads), ["16", "16", "2", "2", "1", "1"]);

    browser.hover("#scaling svg g[data-at='0:1'] > .v > polygon");
    let tip = browser.text("#tip");
    assert!(
        tip.contains("compiler=clang threads=1 (1 core)\n128002 ms (95%: 127995 to 128008), 2 repeats"),
        "{tip}"
    );
    browser.hover(".grid i:nth-child(2)");
    assert_eq!(browser.text("#tip"), "compiler=gcc threads=1\nrepeat 2: succeeded");

    let (name, csv) = browser.download("#view-scaling .download");
    assert_eq!(
        (name.as_str(), csv),
        ("scaling.csv", study.ok("results study.toml --view scaling --format csv").stdout)
    );
    let (name, svg) = browser.download("#scaling figure:nth-child(2) .download");
    assert_eq!(name, "speedup-over-threads.svg");
    let parsed = format!("new DOMParser().parseFromString({}, 'image/svg+xml')", json!(svg));
    assert_eq!(browser.evaluate(&format!("{parsed}.querySelector('parsererror, svg').nodeName")), "svg");
    assert!(svg.contains(">compiler=clang<") && svg.contains(">speedup<"), "{svg}");

    browser.evaluate("{ const menu = document.querySelector('select'); menu.value = '1'; menu.dispatchEvent(new Event('change', { bubbles: true })) }");
    assert_eq!(browser.texts("#view-scaling td:first-child"), ["clang"; 3]);
    assert_eq!((browser.count(".grid i"), browser.count("#filtered")), (6, 1));
    assert_eq!(
        browser.evaluate("getComputedStyle(document.querySelector(`#scaling g[data-at='0:0']`)).opacity"),
        "0.12"
    );
    browser.click("#filter button");
    assert_eq!((browser.count(".grid i"), browser.count("#filtered")), (12, 0));
    assert_eq!(browser.complaints(), [""; 0]);

    let colour = "getComputedStyle(document.querySelector('svg text')).fill";
    for (media, scheme, ink) in [
        ("screen", "dark", "rgb(228, 230, 234)"),
        ("print", "dark", "rgb(34, 34, 34)"),
        ("screen", "light", "rgb(34, 34, 34)"),
    ] {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({ "media": media, "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
        assert_eq!(browser.evaluate(colour), ink, "{media} {scheme}");
    }
    browser.call(
        "Emulation.setDeviceMetricsOverride",
        json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false }),
    );
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= 360"), true);

    browser.call("Emulation.setScriptExecutionDisabled", json!({ "value": true }));
    browser.open(&study.dir.join(REPORT));
    assert_eq!(
        (browser.count("#filter, button"), browser.count("#scaling svg"), browser.count(threads)),
        (0, 3, 6)
    );
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn a_square_names_its_own_repeat_when_earlier_ones_are_left_out() {
    let study = Study::new("run = { command = 'true', repeat = 3 }");
    study.ok("run study.toml");
    study.ok("report study.toml --only 'repeat != 2'");
    let mut browser = opened(&study);
    for (square, repeat) in [(1, 1), (2, 3)] {
        browser.hover(&format!(".grid i:nth-child({square})"));
        assert_eq!(browser.text("#tip"), format!("the only point\nrepeat {repeat}: succeeded"));
    }
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn markup_in_parameters_functions_and_logs_stays_text() {
    const MARKUP: &str =
        r#"</title></pre></svg></script>"><img id=planted src=x onerror=console.log(1)>&amp;"#;
    let study = Study::new(&format!(
        r#"
[run]
command = "echo {{{{word}}}}; printf 'bell \\a\\n'; test {{{{repeat}}}} != 3"
repeat = 3

[run.matrix]
word = ["plain", '{MARKUP}']
threads = [1, 2]

[metrics]
function_share = {{ regex = '^(?<function>.*log.(?<value>1).*)$', optional = true }}
"#
    ));
    study.scalerun("run study.toml").exits(1);
    // The page's policy would hide a mistake, so it is switched off.
    let mut browser = Browser::start();
    browser.call("Page.setBypassCSP", json!({ "enabled": true }));
    browser.open(&study.dir.join(REPORT));
    browser.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)");
    assert_eq!(browser.evaluate("document.querySelectorAll('#planted, img, script').length"), 1);
    for place in ["#view-runs", "#view-hotspots", ".failures", "#machine"] {
        assert!(browser.text(place).contains(MARKUP), "{place}: {}", browser.text(place));
    }
    assert!(
        browser
            .texts("#hotspots svg title")
            .iter()
            .chain(&browser.texts("#hotspots svg g"))
            .any(|text| text.contains(MARKUP))
    );
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium; run tests/run"]
fn a_half_done_campaign_says_so_and_explains_its_failures() {
    let study = Study::new(
        r#"
[run]
command = "test {{threads}} != 2 || { echo 'solver' 'diverged' >&2; exit 7; }"

[run.matrix]
threads = [1, 2, 4, 8]
"#,
    );
    study.scalerun("run study.toml --only 'threads <= 2'").exits(1);
    assert_eq!(study.ok("report study.toml").stdout, format!("{REPORT}\n"));
    let mut browser = opened(&study);
    assert!(browser.text("#unfinished").contains("not finished. 2 of 4 runs had not ended"));
    assert!(browser.text("#doubts").contains("1 of 4 runs gave no result"));
    assert_eq!(
        [".succeeded", ".failed", ".pending"].map(|state| browser.count(&format!(".grid {state}"))),
        [1, 1, 2]
    );
    let failure = browser.text(".failure");
    for part in ["threads=2", "exit status 7", "test 2 != 2 ||", "solver diverged"] {
        assert!(failure.contains(part), "no {part:?} in {failure}");
    }
    assert_eq!(browser.complaints(), [""; 0]);
}
