//! Advice from real runs: what the spec says of its metrics and inputs, earlier attempts, and searches.

use serde_json::{Value, json};

use crate::support::Study;

/// All the advice of the view `findings` in one map, and the codes of all that is withheld.
fn decided(study: &Study) -> Value {
    let rows = study.view("findings");
    let advice = rows.iter().filter_map(|row| row["advice"].as_object()).flatten();
    let withheld = rows.iter().flat_map(|row| row["withheld"].as_array().unwrap());
    json!([
        Value::from_iter(advice.map(|(name, value)| (name.clone(), value.clone()))),
        Vec::from_iter(withheld)
    ])
}

const TIME: &str = "[analyze]\nmetric = 't'\n[metrics]\nt = { regex = 't=(\\S+)', unit = 's' }\n";

#[test]
fn a_rate_is_known_by_its_unit_and_the_table_says_so() {
    let study = Study::new(
        "[run]\ncommand = 'echo {{speed}}.{{repeat}} GFLOP/s'\nrepeat = 3\nmatrix.opt = { O0.speed = 10, O3.speed = 40 }\n\
         [metrics]\nperf = { regex = '(\\S+) GF', unit = 'GFLOP/s' }\n[analyze]\nmetric = 'perf'",
    );
    study.ok("run study.toml").says("better: higher").says("faster than opt=O0").says("Use opt=O3.");
    assert_eq!(decided(&study), json!([{ "opt": "O3" }, []]));
    study.edit("unit = 'GFLOP/s'", "unit = 'GFLOP/s', better = 'lower'");
    study.ok("run study.toml").says("better: lower").says("Use opt=O0.");
}

#[test]
fn a_changed_result_withholds_advice_until_a_check_covers_it() {
    let study = Study::new(&format!(
        "[run]\ncommand = 'echo t={{{{s}}}}.0{{{{repeat}}}} total={{{{e}}}}'\nrepeat = 3\n\
         matrix.opt = {{ O2 = {{ s = 10, e = -18.75 }}, Ofast = {{ s = 6, e = -11.25 }} }}\n\
         {TIME}energy = {{ regex = 'total=(\\S+)' }}\noff = {{ expr = 'abs(energy + 18.75)' }}"
    ));
    study.ok("run study.toml").says("but that changes energy from -18.75 to -11.25.");
    assert_eq!(decided(&study), json!([{}, ["changes_result"]]));
    study.edit("metric = 't'", "metric = 't'\nchecks = ['off < 10']");
    study.ok("run study.toml").says("Use opt=Ofast.");
}

#[test]
fn a_crash_counts_although_its_retry_succeeds_but_an_outage_of_all_does_not() {
    let spec = |fails: &str| {
        format!(
            "[run]\ncommand = '{fails}; echo t={{{{s}}}}.0{{{{repeat}}}}'\nrepeat = 3\n\
             matrix.v = {{ safe.s = 10, racy.s = 6 }}\n{TIME}"
        )
    };
    let racy = Study::new(&spec(
        "[[ {{v}}{{repeat}} != racy2 || -e $LEDGER.mended ]] || { touch $LEDGER.mended; exit 3; }",
    ));
    racy.scalerun("run study.toml").exits(1);
    racy.ok("resume study.toml").says("1 of 4 executions failed with v=racy");
    assert_eq!(decided(&racy), json!([{}, ["fails"]]));
    racy.ok("run study.toml --redo true").says("Use v=racy.");

    let outage = Study::new(&spec("echo >>$LEDGER; (($(wc -l <$LEDGER) > 6)) || exit 3"));
    outage.scalerun("run study.toml").exits(1);
    outage.ok("resume study.toml").says("Use v=racy.");
}

#[test]
fn an_axis_that_selects_the_input_is_a_workload_unless_the_spec_denies_it() {
    for inputs in ["['{{part}}.msh']", "['wing.msh', 'flap.msh']"] {
        let study = Study::new(&format!(
            "[run]\ninputs = {inputs}\ncommand = 'echo t=$(cat {{{{part}}}}.msh).0{{{{repeat}}}}'\nrepeat = 3\n\
             matrix.part = ['wing', 'flap']\n{TIME}"
        ));
        study.write("wing.msh", "80");
        study.write("flap.msh", "10");
        study.ok("run study.toml").says("part selects the input");
        assert_eq!(decided(&study), json!([{}, ["workload"]]));
        study.edit("metric = 't'", "metric = 't'\nworkload = []");
        study.ok("run study.toml").says("Use part=flap.");
    }
}

#[test]
fn the_wanted_efficiency_is_read_from_the_spec() {
    let study = Study::new(TIME);
    study.write("t.csv", "nodes,t\n1,100\n2,52\n4,30\n8,21\n16,19\n");
    study.ok("import study.toml t.csv");
    assert_eq!(decided(&study), json!([{ "nodes": 4 }, []]));
    study.ok("results study.toml --view findings").says("Use 4 nodes. Baseline: 100 s at 1 node.");
    study.edit("metric = 't'", "metric = 't'\nefficiency = '50%'");
    study.ok("import study.toml t.csv");
    assert_eq!(decided(&study), json!([{ "nodes": 8 }, []]));
    study.edit("'50%'", "0.5");
    study.scalerun("import study.toml t.csv").exits(2).says("not a percentage");
}

#[test]
fn a_search_finds_the_best_setting_that_keeps_the_answer() {
    let study = Study::new(&format!(
        "[run]\ncommand = 'echo t=$((1000 - 300 * {{{{fast}}}} - 10 * {{{{block}}}} - {{{{pad}}}})).{{{{repeat}}}} sum=$((7 + {{{{fast}}}}))'\n\
         matrix.fast = [0, 1]\nmatrix.block = [1, 2, 4, 8, 16]\nmatrix.pad = [0, 1, 2, 3]\n\
         [search]\nbudget = {{ runs = 50 }}\n{TIME}sum = {{ regex = 'sum=(\\S+)' }}"
    ));
    study.ok("run study.toml").says("cannot win for changing a result, as sum from 7 to 8").says("fast = 0");
    let advice = &decided(&study)[0];
    assert_eq!((&advice["fast"], &advice["block"]), (&json!(0), &json!(16)));
}

#[test]
fn a_search_does_not_advise_a_value_that_fails_now_and_then_or_a_smaller_problem() {
    let flaky = Study::new(&format!(
        "[run]\ncommand = '(({{{{fast}}}} && ({{{{repeat}}}} + {{{{block}}}} + {{{{pad}}}}) % 3 == 0)) && exit 1; \
         echo t=$((1000 - 300 * {{{{fast}}}} - 10 * {{{{block}}}} - {{{{pad}}}})).{{{{repeat}}}}'\n\
         matrix.fast = [0, 1]\nmatrix.block = [1, 2, 4, 8, 16]\nmatrix.pad = [0, 1, 2, 3]\n\
         [search]\nbudget = {{ runs = 36 }}\n{TIME}"
    ));
    flaky.scalerun("run study.toml");
    flaky.ok("run study.toml --set search.budget.runs=90");
    assert_eq!(decided(&flaky)[0]["fast"], 0);

    let sizes = Study::new(&format!(
        "[run]\ncommand = 'echo t=$((10 * {{{{size}}}} + {{{{pad}}}})).{{{{repeat}}}}'\n\
         matrix.size = [64, 32, 16]\nmatrix.pad = [0, 1]\n[search]\nbudget = {{ runs = 24 }}\n{TIME}"
    ));
    let said = sizes.ok("run study.toml").says("size changes the amount of work");
    assert!(!said.stdout.contains("# The winner"));
}
