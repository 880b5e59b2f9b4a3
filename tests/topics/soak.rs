//! scalerun is killed at random moments on every kind of site, in a graph four deep. No step may be lost or done twice.
//!
//! `SOAK_KILLS=100 tests/run soak` is the long form: that many kills on each site, with a search in every
//! second campaign.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::lab::Lab;
use crate::support::{Study, signal};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Each campaign is killed until one `run` gets through, so every stage of its life is hit.
fn soak(site: &str, prepare: impl Fn(Study) -> Study) {
    let spec = r#"prepare.lib.command = 'echo "lib {{o}}" >>"$LEDGER"; echo 0 >lib'
        build = { needs = ["lib"], command = 'echo "build {{o}}" >>"$LEDGER"; cp {{prepare.lib}}/lib .', matrix.o = [1, 2] }
        prepare.mesh = { needs = ["build"], command = 'echo "mesh {{o}}" >>"$LEDGER"; cp {{build_dir}}/lib mesh' }
        metrics.t.regex = 't=(\d)'
        [run]
        needs = ["mesh"]
        command = 'echo "run {{o}} {{n}} {{repeat}}" >>"$LEDGER"; m=$(<{{prepare.mesh}}/mesh); echo t=$(({{n}} + m))'
        repeat = 2
        timeout = "1m"
        retries = 0
        matrix.n = [1, 2, 3]"#;
    let searched = spec.replace("repeat = 2", "").replace("[1, 2, 3]", "[3, 2, 1]");
    let search = format!("search.budget.runs = 15\nanalyze.metric = 't'\n{searched}");
    let mut random = ChaCha8Rng::seed_from_u64(setting("SOAK_SEED", 1));
    let mut kills = 0;
    for is_search in [false, true].into_iter().cycle() {
        if kills >= setting("SOAK_KILLS", 8) {
            return println!("{kills} kills");
        }
        let spec = if is_search { &search } else { spec };
        let study = prepare(Study::new(&format!("{spec}\n[sites.s]\npoll = '1s'\n{site}")));
        for round in 1.. {
            let run = study.start("run study.toml --site s");
            std::thread::sleep(Duration::from_millis(random.random_range(0..120 * round)));
            signal("KILL", &[run.pid()]);
            let outcome = run.finish();
            if outcome.status != -1 {
                outcome.exits(0);
                break;
            }
            kills += 1;
        }
        let (mut ledger, runs) = (study.take_ledger(), if is_search { 15 } else { 12 });
        assert_eq!(ledger.len(), 3 * 2 + runs, "{ledger:?}");
        ledger.dedup();
        assert_eq!(ledger.len(), 3 * 2 + runs);
        if is_search {
            assert_eq!(study.view("search")[0]["mean"], 1.0);
        } else {
            assert_eq!(study.values("t"), [1.0, 1.0, 2.0, 2.0, 3.0, 3.0].repeat(2));
        }
    }
}

#[test]
fn on_this_machine() {
    soak("", |study| study);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn through_slurm() {
    let lab = Lab::up(&[]);
    soak("scheduler = 'slurm'\npack = 5\nexclusive = false", |study| lab.serve(study));
    assert!(lab.queue_is_empty());
}

fn soak_over_ssh(lab: &Lab, site: &str) {
    let dir = lab.dir.display();
    soak(
        &format!(
            "ssh = 'lab-login'\nssh_config = '{dir}/ssh_config'\nworkdir = '{dir}/work'\nenv.LEDGER = 'THE_LEDGER'\n{site}"
        ),
        |study| {
            study.edit("THE_LEDGER", &study.env["LEDGER"]);
            study
        },
    );
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn over_ssh() {
    soak_over_ssh(&Lab::up(&[]), "");
}

fn soak_through(scheduler: &str, over_ssh: bool) {
    let (lab, site) =
        (Lab::with(scheduler), format!("scheduler = {scheduler:?}\npack = 5\nexclusive = false"));
    if over_ssh {
        soak_over_ssh(&lab, &site)
    } else {
        soak(&site, |study| lab.serve(study))
    }
    assert_eq!(lab.slurm("qstat"), "");
}

#[test]
#[ignore = "needs Grid Engine; run tests/run"]
fn through_gridengine() {
    soak_through("gridengine", false);
}

#[test]
#[ignore = "needs Grid Engine and sshd; run tests/run"]
fn through_gridengine_over_ssh() {
    soak_through("gridengine", true);
}

#[test]
#[ignore = "needs the PBS that TEST_PBS names"]
fn through_real_pbs() {
    soak_through("pbs", false);
}

#[test]
#[ignore = "needs the PBS that TEST_PBS names"]
fn through_real_pbs_over_ssh() {
    soak_through("pbs", true);
}
