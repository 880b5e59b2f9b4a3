//! Where the scaling is lost, from a real profile, a launcher and imported logs.

use super::{labelled, number};
use crate::support::Study;
use crate::support::sshd::Sshd;

const SERIAL_HALF: &str = r#"
[build]
source = "src"
command = "{{{cxx}}} -fopenmp serial_half.cpp -o app"
binary = "app"
matrix.cxx = ["g++ -O2 -g", "clang++ -O2 -g", "g++ -O2", "g++ -O0 -g"]
[run]
command = "{{binary}}"
env.OMP_WAIT_POLICY = "passive"
matrix = { threads = [1, 2], profiler = "perf-record" }
"#;

#[test]
#[ignore = "needs perf, clang and sshd; run tests/run"]
fn perf_names_inlined_and_outlined_code_as_its_author_did_also_over_ssh_and_after_clean() {
    let sshd = Sshd::up("");
    let study = sshd.study("auto", SERIAL_HALF);
    study.write("src/serial_half.cpp", include_str!("../../data/programs/serial_half.cpp"));
    study.ok("run study.toml --site far");
    study.ok("clean study.toml");
    std::fs::remove_dir_all(sshd.workdir()).unwrap();
    let losses = study.view("losses");
    let row = |cxx: &str, name: &str| {
        let found = losses.iter().find(|row| row["params"]["cxx"] == cxx && row["name"] == name);
        found.unwrap_or_else(|| panic!("no {name} under {cxx}: {losses:#?}"))
    };
    for cxx in ["g++ -O2 -g", "clang++ -O2 -g", "g++ -O0 -g"] {
        let [serial, parallel] = ["chemistry", "app::Grid<…>::relax"].map(|name| row(cxx, name));
        assert_eq!(
            [&serial["location"], &parallel["location"]],
            ["serial_half.cpp:20", "serial_half.cpp:12"]
        );
        assert!(number(&serial["lost"]) > 0.0, "{serial}");
    }
    assert_eq!(losses[0]["metric"], "application_time");
    assert!(row("g++ -O2", "main")["location"].as_str().unwrap().starts_with("main+0x"));
    study.ok("results study.toml --view losses").says("`-g` would give files and lines");
    for build in ["generic", "unoptimised"] {
        let shares = labelled(&study, "build_share", "build", build);
        assert!(shares.len() == 2 && shares.iter().all(|share| *share > 70.0), "{build}: {shares:?}");
    }
}

#[test]
fn a_slow_launcher_is_told_apart_from_the_program() {
    let study = Study::new(
        "[run]\ncommand = 'sleep {{seconds}}'\nderive.seconds = '0.4 / ranks'\nmatrix = { launcher = 'slow', ranks = [1, 2] }",
    );
    study.write(
        "plugins/slow/start.sh",
        "sleep 1\nfor ((rank = 0; rank < $1; rank++)); do PMI_RANK=$rank PMI_SIZE=$1 taskset -c $rank \"${@:2}\" & done\nwait\n",
    );
    study.write(
        "plugins/slow/plugin.toml",
        "kind = 'launcher'\ncommand = 'bash {{plugin_dir}}/start.sh {{ranks}}'",
    );
    study.ok("run study.toml");
    let [launch, wall] = ["launch_time", "wall_time"].map(|metric| study.values(metric));
    assert!(
        launch.len() == 2
            && launch.iter().zip(wall).all(|(launch, wall)| (1.0..=wall - 0.2).contains(launch)),
        "{launch:?}"
    );
    assert_eq!(study.view("losses")[0]["kind"], "start");
}

#[test]
fn the_timers_of_imported_logs_give_the_loss_in_the_view_and_the_report() {
    let study = Study::new(
        r#"
[metrics]
time = { regex = 'elapsed (\S+)', unit = "s" }
timer = { regex = '^T (?<phase> *\w+) (?<value>\S+)', unit = "s" }
[analyze]
metric = "time"
"#,
    );
    for ranks in [1, 2, 4] {
        let spmv = 80 / ranks;
        let log =
            format!("T setup 2\nT solve {}\nT   spmv {spmv}\nT   dot 18\nelapsed {}\n", spmv + 18, spmv + 20);
        study.write(&format!("logs/{ranks}.log"), &log);
    }
    study.ok("import study.toml 'logs/{ranks}.log'");
    study.ok("results study.toml").says("90% of the loss at 4 ranks is in the timer dot.");
    let losses = study.view("losses");
    let first = losses.iter().find(|row| row["cores"] == 4).unwrap();
    assert_eq!((&first["name"], number(&first["share"]).round()), (&"dot".into(), 90.0));
    study.ok("report study.toml -o report.html");
    assert!(study.read("report.html").contains("Loss at ranks=4, from timer"));
}
