//! Edits that are easy to misjudge: inside a branch on `repeat`, behind a plugin, and from a literal to an axis.

use crate::support::Study;

fn run(study: &Study) -> Vec<String> {
    study.ok("run study.toml");
    study.take_ledger()
}

#[test]
fn an_edit_in_any_branch_on_repeat_runs_the_point_again() {
    let first = "{{#if (eq repeat 1)}}old{{else}}rest{{/if}}";
    let places = [
        format!("command = 'echo {first} >>\"$LEDGER\"'"),
        format!("command = 'true'\nbefore = 'echo {first} >>\"$LEDGER\"'"),
        format!("command = 'echo $A >>\"$LEDGER\"'\nenv.A = '{first}'"),
        format!("command = 'cat deck >>\"$LEDGER\"'\nfiles.deck = \"{first}\\n\""),
        "command = 'echo {{lookup seeds repeat}} >>\"$LEDGER\"'\nmatrix.set.a.seeds = ['-', 'old', 'rest', 'rest']".to_owned(),
    ];
    for place in places {
        let study = Study::new(&format!("[run]\nrepeat = 2\n{place}"));
        assert_eq!(run(&study), ["old", "rest"], "{place}");
        study.edit("old", "new");
        study.ok("plan study.toml").says("from repeat 1");
        assert_eq!(run(&study), ["new", "rest"], "{place}");
        study.edit("repeat = 2", "repeat = 3");
        assert_eq!(run(&study), ["rest"], "{place}");
    }
}

#[test]
fn moving_the_boundary_of_a_branch_is_an_edit_and_another_points_branch_is_not() {
    let study = Study::new(
        r#"[run]
        command = 'echo {{#if (eq mode "a")}}{{#if (lt repeat 2)}}cold{{else}}warm{{/if}}{{else}}plain{{/if}} >>"$LEDGER"'
        matrix.mode = ["a", "b"]
        repeat = 2"#,
    );
    assert_eq!(run(&study), ["cold", "plain", "plain", "warm"]);
    study.edit("lt repeat 2", "lt repeat 3");
    assert_eq!(run(&study), ["cold", "cold"]);
}

#[test]
fn a_derived_value_that_only_a_plugin_reads_is_in_the_key() {
    let study = Study::new("[run]\ncommand = 'true'\nwrappers = ['own']\nderive.depth = '1'");
    study.write("plugins/own/plugin.toml", "kind = 'wrapper'\nbefore = 'echo {{depth}} >>\"$LEDGER\"'");
    assert_eq!(run(&study), ["1"]);
    study.edit("'1'", "'2'");
    assert_eq!(run(&study), ["2"]);
}

#[test]
fn a_literal_that_becomes_an_axis_keeps_its_builds_and_runs() {
    let study = Study::new(
        r#"[build]
        command = 'echo build -O2 >>"$LEDGER"'
        [run]
        command = 'echo 6 $MODE >>"$LEDGER"; echo t=6'
        env.MODE = "x"
        [metrics]
        t.regex = 't=(\d+)'"#,
    );
    assert_eq!(run(&study), ["6 x", "build -O2"]);
    study.edit(
        " 6 $MODE >>\"$LEDGER\"; echo t=6'",
        " {{n}} $MODE >>\"$LEDGER\"; echo t={{n}}'\nmatrix.n = [6, 10]",
    );
    study.ok("plan study.toml").says("1 run to do, new");
    assert_eq!(run(&study), ["10 x"]);
    assert_eq!(study.values("t"), [6.0, 10.0]);

    study.edit("-O2 >>\"$LEDGER\"'", "{{opt}} >>\"$LEDGER\"'\nmatrix.opt = ['-O2', '-O3']");
    assert_eq!(run(&study), ["10 x", "6 x", "build -O3"]);
    study.edit("env.MODE = \"x\"", "matrix.env.MODE = ['x', 'y']");
    assert_eq!(run(&study), ["10 y", "10 y", "6 y", "6 y"]);
    assert_eq!(study.states(), "succeeded=8");

    std::fs::remove_file(study.dir.join("campaigns/study/local/campaign.db")).unwrap();
    assert!(run(&study).is_empty(), "a rebuilt database knows the old keys too");
    study.edit("matrix.env.MODE = ['x', 'y']", "env.MODE = 'y'");
    assert!(run(&study).is_empty(), "an axis can become a literal again");
    assert_eq!(study.states(), "succeeded=4");
}

#[test]
fn an_axis_that_nothing_uses_gives_each_value_runs_of_its_own() {
    let study = Study::new("[run]\ncommand = 'echo x >>\"$LEDGER\"'\n#more");
    assert_eq!(run(&study).len(), 1);
    study.edit("#more", "matrix.trial = ['a', 'b']");
    assert_eq!(run(&study).len(), 2);
    study.edit("'b'", "'c'");
    assert_eq!(run(&study).len(), 1);
}

#[test]
fn an_analyze_step_waits_for_the_one_before_it() {
    let study = Study::new(
        r#"run.command = "true"
        [analyze.steps]
        first = 'test -e {{spec_dir}}/ok; cp {{spec_dir}}/ok {{spec_dir}}/middle'
        second = 'cat {{spec_dir}}/middle >>"$LEDGER"'"#,
    );
    study.write("middle", "stale\n");
    study.scalerun("run study.toml").exits(1);
    assert!(study.ledger().is_empty());
    study.write("ok", "fresh\n");
    assert_eq!(run(&study), ["fresh"]);
    study.edit("cp {{spec_dir}}/ok", "echo newer >");
    assert_eq!(run(&study), ["newer"]);
}
