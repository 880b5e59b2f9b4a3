//! What others can see and take of a campaign: the time left, a stop after failures, and `export`.

use serde_json::json;

use crate::support::{Study, wait_until};

const WAIT: &str = r#"until [[ -e $LEDGER.go ]]; do sleep 0.05; done"#;

fn let_go(study: &Study) {
    study.write("../ledger.go", "");
}

#[test]
fn status_says_what_is_running_and_how_long_is_left() {
    let command = format!("if (({{{{repeat}}}} == 1)); then sleep 1; else {WAIT}; fi");
    let study = Study::new(&format!("[run]\ncommand = '{command}'\nrepeat = 6\nmatrix.threads = [1]"));
    let status = || study.ok("status study.toml --json").json();
    study.ok("run study.toml --detach");
    wait_until("the second run has begun", || {
        let now = status();
        now["runs"]["succeeded"] == 1 && now["running"] == json!([{ "threads": 1 }])
    });
    assert!(status()["seconds_left"].as_f64().unwrap() >= 4.0);
    study.ok("status study.toml").says("running threads=1").says("s left");
    let resumed = study.start("resume study.toml");
    wait_until("the log names the run", || resumed.stderr().contains("[1/6] running threads=1"));
    let_go(&study);
    resumed.finish().exits(0);
    assert_eq!([&status()["running"], &status()["seconds_left"]], [&json!([]), &json!(0.0)]);
}

#[test]
fn a_study_stops_when_its_first_runs_fail_alike_and_resume_goes_on() {
    let spec = |code: &str| {
        format!("[run]\ncommand = 'if (({{{{repeat}}}} > 6)); then {WAIT}; fi; exit {code}'\nrepeat = 14")
    };
    let study = Study::new(&spec("3"));
    study.scalerun("run study.toml").exits(1).says("the first 6 runs all failed in the same way");
    assert!(study.states().contains("failed=6") && study.states().contains("pending"), "{}", study.states());
    for (study, command) in [(study, "resume"), (Study::new(&spec("{{repeat}}")), "run")] {
        let running = study.start(&format!("{command} study.toml"));
        wait_until("six have failed", || running.stderr().contains("[6/14]"));
        let_go(&study);
        running.finish().exits(1);
        assert_eq!(study.states(), "failed=14");
    }
}

#[test]
fn an_export_runs_without_the_original_files() {
    let study = Study::new(
        "include = ['common/run.toml']\n[build]\nsource = '../code'\ncommand = 'cp solver.sh solver'\nbinary = 'solver'\n\
         [metrics]\nsum = { regex = 'sum (\\d+)' }\n[sites.big]\nscheduler = 'slurm'\naccount = 'private7'\n",
    );
    study.write(
        "common/run.toml",
        "[run]\ncommand = '{{binary}}'\ninputs = ['data/a', '../../b']\nfiles.c = { template = 'c.hbs' }\nmatrix.n = [1]",
    );
    study.write("../code/solver.sh", "#!/bin/bash\necho sum $(($(cat data/a) + $(cat b) + $(cat c)))\n");
    for (path, text) in [("common/data/a", "100"), ("../b", "20"), ("common/c.hbs", "{{n}}")] {
        study.write(path, text);
    }
    study.ok("run study.toml --set 'run.matrix.n=[3, 4]'");
    study.write("../b", "50");
    study.ok("export study.toml -o shared");
    study.scalerun("export study.toml -o shared").exits(2).says("exists already");
    assert!(study.read("shared/values.csv").contains(",sum,123"));
    assert!(
        study.read("shared/report.html").contains("<svg")
            && !study.read("shared/study.toml").contains("private7")
    );

    let elsewhere = Study::new("");
    std::fs::remove_dir_all(&elsewhere.dir).unwrap();
    std::fs::rename(study.dir.join("shared"), &elsewhere.dir).unwrap();
    drop(study);
    elsewhere.ok("run study.toml");
    assert_eq!(elsewhere.values("sum"), [123.0, 124.0]);
    elsewhere.ok("export study.toml -o again");
    assert_eq!(elsewhere.read("again/study.toml"), elsewhere.read("study.toml"));
}
