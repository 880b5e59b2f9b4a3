//! Users' text stays text, and figures stay readable, in every format.

use super::display::Display;
use super::{Format, extrap, write_fitted};
use crate::analysis::View;
use crate::analysis::testing::*;
use crate::analysis::words::{self, digits};
use crate::model::dataset::Dataset;
use crate::model::measure::Measurement;
use crate::model::value::Value;

const TEXTS: [&str; 8] = ["=1+1", "+x", "@x", "-2+3|cmd", "-O3", "a,\"b\"\nc", "\u{1b}[2J", "日本 <b>*|"];

fn awkward() -> Dataset {
    let values = TEXTS.iter().map(Value::text).chain([Value::Unset, Value::text("")]);
    Study::new().axis("flags", values).times(|_, _| -1.5)
}

#[test]
fn csv_keeps_text_and_disarms_formulas() {
    let csv = written(&table(View::Values, &awkward()), Format::Csv);
    assert!(csv.starts_with("params.flags,repeat,metric,value,unit,warnings\n'=1+1,1,wall_time,-1.5,s,\n"));
    let flags = Vec::from_iter(
        csv::Reader::from_reader(csv.as_bytes()).records().map(|it| it.unwrap()[0].to_owned()),
    );
    assert_eq!(flags, [&["'=1+1", "'+x", "'@x", "'-2+3|cmd"], &TEXTS[4..], &["(unset)", ""]].concat());
}

#[test]
fn an_empty_view_is_still_a_valid_file() {
    let empty = table(View::Counters, &amg());
    assert_eq!(written(&empty, Format::Json), "[]\n");
    assert_eq!(written(&empty, Format::Csv), "event,count,per_cycle,unit,warnings\n");
    assert_eq!(written(&empty, Format::Table), "");
    let mut book = Vec::new();
    super::write(&empty, Format::Xlsx, &mut book).unwrap();
    assert!(book.starts_with(b"PK"));
}

#[test]
fn text_cannot_disturb_a_terminal_or_a_markdown_table() {
    let table = table(View::Values, &awkward());
    let (terminal, markdown) = (written(&table, Format::Table), written(&table, Format::Markdown));
    assert!(
        terminal.contains(
            "\na,\"b\"\\nc         1  -1.500\n\\u{1b}[2J        1  -1.500\n日本 <b>*|       1  -1.500\n"
        ),
        "{terminal}"
    );
    assert!(markdown.contains(r"日本 \<b\>\*\|") && !markdown.contains('\u{1b}'));
    assert_eq!(markdown.lines().count(), 4 + table.rows.len());
}

#[test]
fn values_of_single_threads_stay_out_of_the_terminals_summary() {
    let dataset = Study::new().repeat(3).measure(|_, repeat| {
        vec![time(1.0), Measurement::new("thread_time", 1.0, None).labelled("tid", Value::Int(repeat.into()))]
    });
    let terminal = written(&table(View::Summary, &dataset), Format::Table);
    assert!(!terminal.contains("tid") && terminal.contains("Not shown: 3 minor rows"));
    assert_eq!(rows(View::Summary, &dataset).len(), 4);
}

#[test]
fn a_parameter_or_label_never_shares_a_heading_with_another_column() {
    let study = Study::new().numbers("n", [1, 2]).numbers("size", [3, 4]).numbers("unit", [5]);
    let dataset = study.measure(|_, _| {
        let labelled = |n| time(1.0).labelled("size", Value::Int(n)).labelled("max", Value::Int(n));
        vec![labelled(8), labelled(16)]
    });
    for format in [Format::Table, Format::Markdown] {
        let text = written(&table(View::Summary, &dataset), format).replace('|', " ");
        assert!(text.starts_with("params.unit: 5, metric: wall_time, unit: s, better: lower\n"), "{text}");
        let headings = Vec::from_iter(text.lines().nth(2).unwrap().split_whitespace()).join(" ");
        assert_eq!(headings, "params.n size labels.max labels.size n mean median min max");
    }
}

#[test]
fn a_narrow_table_keeps_a_parameter_that_is_named_like_a_dispensable_column() {
    let dataset = Study::new().numbers("max", [777, 888]).times(|_, _| 1.5);
    let mut out = Vec::new();
    write_fitted(Display::of(&table(View::Values, &dataset)), Some(16), &mut out).unwrap();
    let text = String::from_utf8(out).unwrap();
    assert!(text.contains("888") && !text.contains("No room"), "{text}");
}

#[test]
fn a_share_reads_as_a_percentage_and_stays_a_number_for_programs() {
    let share = Measurement::new("function_share", 62.5, None).labelled("function", Value::text("solve"));
    let dataset = Study::new().measure(|_, _| vec![time(1.0), share.clone()]);
    assert!(written(&table(View::Hotspots, &dataset), Format::Table).ends_with("solve     62.5%\n"));
    assert_eq!(rows(View::Hotspots, &dataset)[0]["share"], 62.5);
}

#[test]
fn a_parameter_named_mean_keeps_its_heading_beside_medians() {
    let mut dataset = Study::new().numbers("mean_a", [1, 2]).numbers("threads", [1, 2]).times(|_, _| 1.5);
    dataset.question.statistic = crate::model::dataset::Statistic::Median;
    let text = written(&table(View::Scaling, &dataset), Format::Table);
    assert!(
        text.contains("mean_a  threads  cores  median") && text.contains("baseline_median: 1.5"),
        "{text}"
    );
}

#[test]
fn figures_keep_four_digits() {
    let shown = [0.0, -0.0, 12.0, 90710.37, 173.351, 0.012_345_6, 0.99999, 2.5e-7, 1e20]
        .map(|number| digits(number, 4));
    assert_eq!(shown, ["0", "0", "12", "90710", "173.4", "0.01235", "1.000", "2.500e-7", "1.000e20"]);
}

#[test]
fn small_percentages_and_ratios_near_one_keep_their_digits() {
    let shown = [0.0, 1e-12, 0.000_412, 0.005, 0.0714, 0.1, 0.666, 1.0].map(words::percent);
    assert_eq!(shown, ["0%", "0%", "0.041%", "0.5%", "7.1%", "10%", "67%", "100%"]);
    assert_eq!([0.0, 0.1, 0.125].map(words::exact_percent), ["0%", "10%", "12.5%"]);
    assert_eq!([1.04, 1.2512, 11.73, 120.4].map(words::factor), ["1.04×", "1.3×", "11.7×", "120×"]);
    let of_time = words::Wording::of("t", Some("s"), crate::model::measure::Better::Lower);
    let intervals = [(1.2, 1.6), (1.2, 2.0), (1.599, 1.601), (0.98, 1.03)]
        .map(|(low, high)| of_time.interval(f64::midpoint(low, high), Some((low, high))));
    assert_eq!(intervals, [" (20% to 60%)", " (1.2× to 2.0×)", "", " (2% faster to 3% slower)"]);
}

#[test]
fn extrap_gets_numeric_axes_as_parameters_and_the_rest_as_call_paths() {
    let export = |dataset| {
        let mut out = Vec::new();
        extrap::write(&[dataset], &mut out).map(|()| String::from_utf8(out).unwrap())
    };
    let lines = export(
        Study::new().names("cc", &["gcc", "clang"]).numbers("ranks", [1, 2]).repeat(2).times(|_, _| 1.5),
    )
    .unwrap();
    assert_eq!(lines.lines().count(), 8);
    assert!(lines.starts_with(
        r#"{"params":{"ranks":1.0},"callpath":"study->cc=gcc","metric":"wall_time","value":1.5}"#
    ));
    assert!(export(ucx()).unwrap_err().contains("no axis here"));
}
