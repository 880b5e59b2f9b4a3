//! What a person sees in a terminal: short, fitted, and with the part that matters.

use serde_json::json;

use crate::report::SCALING;
use crate::support::Study;

const PROFILED: &str = r#"
[run]
command = ": {{flags}}; echo time $((800 / {{threads}} + {{repeat}})); echo memory $((10 * {{threads}})); for n in {1..60}; do echo in function_$n 1.$n; done"
repeat = 3
matrix.flags = ["-march=native -mtune=native -O2 -funroll-loops -ffast-math -flto", "-march=native -mtune=native -O3 -funroll-loops -ffast-math -flto"]
matrix.threads = [1, 2, 4]

[metrics]
time = { regex = '^time (\S+)', unit = "s" }
memory = { regex = '^memory (\S+)', unit = "MiB" }
function_time = { regex = '^in (?<function>\S+) (?<value>\S+)', unit = "s" }

[analyze]
metric = "time"
"#;

#[test]
fn results_are_short_and_fit_the_terminal() {
    let study = Study::new(PROFILED).with_env("COLUMNS", "80");
    let fits = |text: &str| assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    fits(&study.ok("run study.toml").stdout);
    let shown = study.ok("results study.toml").says("Other metrics: ").says("-O2").says("-O3").says("402");
    assert!(shown.stdout.lines().count() < 60, "{}", shown.stdout);
    fits(&shown.stdout);
    for view in ["summary", "scaling", "variants", "runs", "ranking", "fits"] {
        fits(&study.ok(&format!("results study.toml --view {view}")).stdout);
    }
    assert!(study.ok("results study.toml --format json").json().as_array().unwrap().len() > 6 * 62);

    let of_memory = |view: &str| {
        study.ok(&format!("results study.toml --metric memory --view {view} --format json")).json()
    };
    assert_eq!(
        Vec::from_iter(of_memory("summary").as_array().unwrap().iter().map(|row| &row["mean"])),
        [10.0, 20.0, 40.0, 10.0, 20.0, 40.0]
    );
    assert_eq!(of_memory("scaling")[2]["speedup"], 0.25);
    study.scalerun("results study.toml --metric memroy").exits(2).says("did you mean `memory`?");
}

#[test]
fn list_and_a_bare_status_find_the_campaigns() {
    let study = Study::new(SCALING);
    assert_eq!(study.ok("list --json").json(), json!([]));
    study.scalerun("status").exits(2).says("no campaign below");
    study.ok("run study.toml --only 'threads == 1'");
    study.ok("status").says("12 runs on site local: 4 succeeded, 8 pending");
    study.write("deep/other.toml", "[run]\ncommand = 'false'");
    study.scalerun("run deep/other.toml").exits(1);
    study
        .scalerun("status")
        .exits(2)
        .says("several campaigns here: campaigns/study/local; deep/campaigns/other/local");
    study.write("broken/campaign.json", "{");
    let listed = study.ok("list --json").json();
    assert!(listed[0]["error"].as_str().unwrap().contains("damaged"));
    assert_eq!(
        [&listed[1]["site"], &listed[1]["runs"], &listed[2]["name"]],
        [&json!("local"), &json!({ "pending": 8, "succeeded": 4 }), &json!("other")]
    );
    let time: jiff::Timestamp = listed[2]["last_activity"].as_str().unwrap().parse().unwrap();
    assert!(jiff::Timestamp::now().duration_since(time).as_secs().abs() < 600);
    study.ok("list deep").says("deep/campaigns/other/local  local  1 failed");
}

#[test]
fn plan_shows_the_words_that_changed_and_inherited_variables_once() {
    let command = format!("true --size 512 {} --steps 10", "--a-long-option value ".repeat(20));
    let study = Study::new(&format!("[run]\ncommand = '{command}'")).with_env("UCX_TLS", "tcp");
    study.ok("run study.toml").says("runs inherit these variables");
    study.edit("512", "1024");
    study.edit("--steps 10", "--steps 20 --fast");
    for command in ["plan", "run"] {
        let said = study
            .ok(&format!("{command} study.toml"))
            .says("changed: 512 → 1024 after `--size`, 10 → 20 --fast after `--steps`");
        assert!(!said.stderr.contains("inherit") && !said.stdout.contains("a-long-option"), "{said:?}");
    }
}

#[test]
#[ignore = "needs MPI; run tests/run"]
fn each_template_runs_as_it_is() {
    let mut study = Study::new("");
    // The real benchmarks are in no package of Debian 12.
    study.stand_in("osu_latency", "((OMPI_COMM_WORLD_RANK)) || printf '# OSU MPI Latency Test v7.5\\n# Size Avg Latency(us)\\n1 0.2\\n2 0.3\\n'");
    study.stand_in("osu_bw", "((OMPI_COMM_WORLD_RANK)) || printf '# OSU MPI Bandwidth Test v7.5\\n# Size Bandwidth (MB/s)\\n1 9.5\\n2 19.5\\n'");
    for template in ["openmp", "mpi", "hybrid", "osu"] {
        study.ok(&format!("init {template} --template {template}"));
        let run = study.ok(&format!("run {template}/study.toml --set run.repeat=1"));
        assert!(!run.stderr.contains("missing_metric"), "{run:?}");
        study.ok(&format!("plot {template}/study.toml -o {template}.svg"));
    }
}
