//! `plot`: what a figure shows, and that it is a file that other programs open.

use crate::report::SCALING;
use crate::support::Study;

fn texts(study: &Study, flags: &str) -> Vec<String> {
    study.ok(&format!("plot {flags} -o figure.svg"));
    let (svg, pattern) = (study.read("figure.svg"), regex::Regex::new("<text[^>]*>([^<]*)").unwrap());
    pattern.captures_iter(&svg).map(|found| found[1].to_owned()).collect()
}

#[track_caller]
fn assert_has(texts: &[String], wanted: &[&str]) {
    wanted.iter().for_each(|text| assert!(texts.iter().any(|it| it == text), "no {text:?} in {texts:?}"));
}

fn hybrid() -> Study {
    let study = Study::new("[metrics]\ntime = { unit = 's' }\nflops = { unit = 'GF/s', better = 'higher' }");
    let rows = (0..24).map(|n| (["gcc", "clang"][n / 12], 1 << (n / 6 % 2), 1 << (n / 2 % 3), n % 2));
    let rows = rows.map(|(cc, ranks, threads, repeat)| {
        format!("{cc},{ranks},{threads},{},{}\n", 800 / (ranks * threads) + repeat, ranks)
    });
    study.write("runs.csv", &format!("cc,ranks,threads,time,flops\n{}", String::from_iter(rows)));
    study.ok("import study.toml runs.csv");
    study
}

#[test]
fn a_figure_names_what_was_swept_held_and_measured() {
    let study = hybrid();
    let all = texts(&study, "study.toml");
    assert_has(
        &all,
        &["study: time over threads", "threads", "time (s)", "ideal", "cc=gcc ranks=1", "cc=clang ranks=2"],
    );
    assert_has(&all, &["Means of 2 runs, with 95% intervals. Imported data."]);
    assert_has(
        &texts(&study, "study.toml --series cc --y speedup --title 'A <b> & c'"),
        &["A &lt;b&gt; &amp; c", "ranks=1", "cc=gcc", "speedup"],
    );
    study.ok("plot study.toml --series cc -o figure.svg").says("Holding ranks=1");
    assert_has(
        &texts(&study, "study.toml --x cores --y efficiency --only \"cc == 'gcc'\""),
        &["cores", "8", "cc=gcc", "ranks=2"],
    );
    assert_has(
        &texts(&study, "study.toml --x cc --y flops --only 'threads == 4'"),
        &["flops (GF/s), higher is better", "threads=4", "clang"],
    );
}

#[test]
fn a_legend_has_a_label_only_where_no_axis_says_the_same() {
    let study = Study::new(
        r#"
[run]
command = "for kind in {{kinds}}; do for size in 1 2; do echo Test-of-{{benchmark}} $kind $size 5; done; done"
matrix.benchmark = { put = { kinds = ["int"] }, get = { kinds = ["int", "char"] } }
[metrics]
latency = { regex = '(?<test>Test-\S+) (?<kind>\w+) (?<size>\d) (?<value>\d)' }
[analyze]
metric = "latency"
"#,
    );
    study.ok("run study.toml");
    assert_has(
        &texts(&study, "study.toml"),
        &["kind=int benchmark=put", "kind=int benchmark=get", "kind=char benchmark=get"],
    );
}

#[test]
fn an_svg_has_the_kind_of_unit_that_was_asked_for() {
    let study = hybrid();
    // At 1875 pixels the layout is magnified just as much as for print.
    for (size, width) in [("1875x1250px", "1875"), ("4x3in", "101.60mm")] {
        study.ok(&format!("plot study.toml --size {size} -o figure.svg"));
        assert!(study.read("figure.svg").contains(&format!("svg\" width=\"{width}\"")), "{size}");
    }
}

#[test]
fn a_marker_stands_at_its_value() {
    let study = Study::new("[metrics]\ntime = {}");
    study.write("runs.csv", "threads,time\n1,12\n2,8\n3,4\n");
    study.ok("import study.toml runs.csv");
    study.ok("report campaigns/study/imported campaigns/study/imported -o both.html");
    // The figure's own file has outlines, and the same chart in a report has its elements.
    let page = study.read("both.html");
    let chart = page.split("<svg").nth(2).unwrap();
    let number = |pattern: &str| {
        regex::Regex::new(pattern).unwrap().captures(chart).unwrap()[1].parse::<f64>().unwrap()
    };
    let marker = number(r#"threads=3\n3</title><circle cx="[\d.]+" cy="([\d.]+)""#);
    assert!((number(r#"y="([\d.]+)" text-anchor="end" fill="[^"]*">3<"#) - 4.2 - marker).abs() < 0.2);
}

#[test]
fn what_cannot_be_drawn_truthfully_is_refused() {
    let study = hybrid();
    study.write("other.toml", "[metrics]\ntime = { unit = 'ms' }");
    study.ok("import other.toml runs.csv --ignore flops");
    for (flags, message) in [
        ("other.toml", "time (s) and time (ms) differ in unit"),
        ("--y tme", "did you mean `time`?"),
        ("--x thread", "did you mean `threads`?"),
        ("--x cc --y speedup", "no scaling curve along cc"),
        ("--series compiler", "unknown axis `compiler`"),
        ("--size 50x28mm", "times the height that --size gives"),
        ("--size wide", "as 85x60mm"),
    ] {
        study.scalerun(&format!("plot study.toml {flags} -o figure.svg")).exits(2).says(message);
    }
    study.scalerun("plot study.toml -o figure.jpg").exits(2).says(".svg, .pdf or .png");
    assert!(!study.dir.join("figure.svg").exists());
    assert_has(
        &texts(&study, "study.toml other.toml --y speedup --series cc --label old --label new"),
        &["old cc=gcc", "new cc=clang"],
    );
}

#[test]
#[ignore = "needs Poppler; run tests/run"]
fn pdf_and_png_have_the_size_that_was_asked_for_and_bring_their_font() {
    let study = Study::new(SCALING).with_env("FONTCONFIG_FILE", "/dev/null");
    study.ok("run study.toml");
    let output = |program: &str, arguments: &[&str]| {
        String::from_utf8(study.program(program).args(arguments).output().unwrap().stdout).unwrap()
    };
    study.ok("plot study.toml --size 4x3in -o figure.pdf");
    assert!(output("pdfinfo", &["figure.pdf"]).contains("288 x 216 pts"));
    assert!(
        output("pdffonts", &["figure.pdf"])
            .lines()
            .nth(2)
            .is_some_and(|font| font.contains("DejaVuSans") && font.contains(" yes "))
    );
    assert!(output("pdftotext", &["figure.pdf", "-"]).contains("compiler=clang"));
    for (size, pixels) in [("4x3in", (1200, 900)), ("1500x1000", (1500, 1000))] {
        study.ok(&format!("plot study.toml --size {size} -o figure.png"));
        let mut reader = png::Decoder::new(std::fs::File::open(study.dir.join("figure.png")).unwrap())
            .read_info()
            .unwrap();
        let mut picture = vec![0; reader.output_buffer_size()];
        let frame = reader.next_frame(&mut picture).unwrap();
        assert_eq!((frame.width, frame.height), pixels);
        let count = |colour: [u8; 3], rows: usize| {
            picture.chunks(3).take(rows * frame.width as usize).filter(|pixel| *pixel == colour).count()
        };
        assert!(count([0x22; 3], 50) > 500, "the title is not drawn");
        assert!(count([0xD5, 0x5E, 0x00], 2000) > 500, "the second curve is not drawn");
    }
}
