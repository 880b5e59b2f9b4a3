//! The built-in profilers and probes, each around a program whose CPU times are known.

mod busy_waits;
mod counters;
mod efficiency;
mod efficiency_safety;
mod energy;
mod frozen;
mod losses;
mod maqao;
mod places;
mod threads;

use std::ops::Range;

use serde_json::Value;

use crate::support::Study;

/// Builds tests/data/programs/spin.c. `rest` continues `[run]`.
fn spin(arguments: &str, rest: &str) -> Study {
    spin_in("it's a study", arguments, rest)
}

fn spin_in(folder: &str, arguments: &str, rest: &str) -> Study {
    let build = "[build]\nsource = 'spin.c'\ncommand = 'cc -O1 -pthread spin.c -o spin'\nbinary = 'spin'";
    let study =
        Study::in_folder(folder, &format!("{build}\n[run]\ncommand = '{{{{binary}}}} {arguments}'\n{rest}"));
    study.write("spin.c", include_str!("../data/programs/spin.c"));
    with_libpfm(study)
}

/// Gives PAPI the newer libpfm that tests/run installs where the system's does not know the CPU.
fn with_libpfm(study: Study) -> Study {
    let folder = crate::support::repository().join("target/libpfm");
    if folder.exists() { study.with_env("LD_LIBRARY_PATH", folder.to_str().unwrap()) } else { study }
}

/// The values of a metric that have this label.
fn labelled(study: &Study, metric: &str, label: &str, text: &str) -> Vec<f64> {
    let rows = study
        .view("values")
        .into_iter()
        .filter(|row| row["metric"] == metric && row["labels"][label] == text);
    rows.map(|row| number(&row["value"])).collect()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
fn assert_within(values: &[f64], count: usize, range: Range<f64>) {
    assert!(
        values.len() == count && values.iter().all(|value| range.contains(value)),
        "{values:?}: not {count} in {range:?}"
    );
}

fn warns(study: &Study, code: &str) -> bool {
    study
        .view("runs")
        .iter()
        .flat_map(|run| run["warnings"].as_array().unwrap())
        .any(|warning| warning["code"] == code)
}

#[test]
#[ignore = "needs perf and PAPI; run tests/run"]
fn a_program_that_dies_has_failed_under_every_profiler() {
    let study =
        spin("crash", "probes = ['threads']\nmatrix.profiler = ['none', 'perf-stat', 'perf-record', 'papi']");
    study.scalerun("run study.toml").exits(1);
    assert_eq!(study.states(), "failed=4");
}

#[test]
#[ignore = "needs perf and PAPI; run tests/run"]
fn the_program_keeps_its_locale_and_path() {
    let rest = "probes = ['threads']\nmatrix.profiler = ['perf-stat', 'perf-record', 'papi']\nenv.PATH = '/bin:/usr/bin'\n\
                env.LC_ALL = 'de_DE.UTF-8'\n[analyze]\nexpect = ['(?m)LC_ALL=de_DE.UTF-8 PATH=/bin:/usr/bin$']";
    let study = spin("", rest);
    let locales = study.dir.with_file_name("locales");
    std::fs::create_dir(&locales).unwrap();
    let mut localedef = study.program("localedef");
    localedef.args(["-i", "de_DE", "-f", "UTF-8"]).arg(locales.join("de_DE.UTF-8"));
    assert!(localedef.status().unwrap().success());
    let study = study.with_env("LOCPATH", locales.to_str().unwrap());
    study.ok("run study.toml");
    assert_within(&labelled(&study, "counter", "event", "task-clock"), 1, 550.0..1500.0);
}

#[test]
#[ignore = "needs perf and PAPI; run tests/run"]
fn the_studys_variables_reach_the_program_and_its_ifs_harms_no_plugin() {
    let names =
        ["folder", "output", "rank", "node", "events", "library", "options", "interval", "job", "names"];
    let variables = String::from_iter(names.map(|name| format!("env.{name} = 'own'\n")));
    let study = spin(
        "",
        &format!(
            "probes = ['threads', 'energy', 'efficiency']\nbefore = 'IFS=,'\n{variables}\
             matrix.profiler = ['perf-stat', 'perf-record', 'papi']\n[plugins.energy]\noptional = true"
        ),
    );
    let command =
        format!(r#"sh -c "printenv {} >>\"\$LEDGER\"; exec \"\$0\"" {{{{binary}}}}"#, names.join(" "));
    study.edit("{{binary}} ", &command);
    study.ok("run study.toml");
    assert_eq!(study.ledger(), vec!["own"; 3 * names.len()]);
}

#[test]
#[ignore = "needs perf and PAPI; run tests/run"]
fn a_missing_tool_or_a_refused_counter_is_found_before_any_run() {
    let faults = [
        ("perf-stat", "program = 'no-perf'", "linux-perf"),
        ("perf-stat", "events = ['no-such-event']", "perf list"),
        ("perf-record", "event = 'no-such-event'", "cpu-clock"),
        ("papi", "events = ['NO_SUCH_EVENT']", "perf::TASK-CLOCK"),
        ("papi", "flags = ['-nostdinc']", "libpapi-dev"),
        ("maqao", "program = 'no-maqao'", "maqao.org"),
    ];
    for (profiler, option, remedy) in faults {
        let study = Study::new(&format!(
            "[run]\ncommand = 'touch \"$LEDGER\"'\nmatrix.profiler = '{profiler}'\n[plugins.{profiler}]\n{option}"
        ));
        for command in ["doctor study.toml", "run study.toml"] {
            assert_ne!(study.scalerun(command).says(remedy).status, 0);
        }
        assert!(!std::path::Path::new(&study.env["LEDGER"]).exists());
    }
}
