//! The `energy` probe, on a powercap tree that the test makes and its program moves.

use super::{assert_within, labelled, warns};
use crate::support::Study;
use crate::support::lab::Lab;

/// The last rank alone draws energy, after the others have ended: 210 J, which wraps the counter twice.
const DRAW: &str = r#"#!/bin/bash
[[ ${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-1}} == 1 ]] || exit 0
for joules in 60 30 0; do
    sleep 0.5
    for zone in intel-rapl:0 intel-rapl-mmio:0; do
        echo $((joules * 1000000)) >"$POWERCAP/new" && mv "$POWERCAP/new" "$POWERCAP/$zone/energy_uj"
    done
done
"#;

fn study(rest: &str) -> Study {
    let study = Study::new("");
    let powercap = study.dir.with_file_name("powercap").display().to_string();
    let options = format!("[plugins.energy]\npowercap = '{powercap}'\ninterval = 0.05");
    study.write(
        "study.toml",
        &format!(
            "[run]\nbinary = './draw'\ncommand = '{{{{binary}}}}'\nprobes = ['energy']\n{rest}\n{options}\n"
        ),
    );
    study.write("draw", DRAW);
    std::fs::create_dir(&powercap).unwrap();
    study.with_env("POWERCAP", &powercap)
}

fn draws_210_joules(study: &Study) {
    for (zone, name) in
        [("intel-rapl:0", "package-0"), ("intel-rapl-mmio:0", "package-0"), ("intel-rapl:0:0", "dram")]
    {
        for (file, text) in [("name", name), ("energy_uj", "90000000"), ("max_energy_range_uj", "100000000")]
        {
            study.write(&format!("../powercap/{zone}/{file}"), &format!("{text}\n"));
        }
    }
    study.ok("run study.toml");
    assert_eq!(labelled(study, "energy", "domain", "package"), [210.0]);
    assert_within(&study.values("power"), 1, 210.0 / study.values("wall_time")[0]..210.0 / 1.2);
}

#[test]
fn energy_is_followed_through_wraps() {
    draws_210_joules(&study(""));
}

#[test]
fn energy_is_read_when_the_program_succeeds_with_a_status_of_its_own() {
    let study = study("success_codes = [3]");
    study.write("draw", &format!("{DRAW}exit 3\n"));
    draws_210_joules(&study);
}

#[test]
#[ignore = "needs MPI; run tests/run"]
fn a_node_counts_once_and_until_its_last_rank_ends() {
    // Rank 1 starts with rank 0, and then only after rank 0 has ended.
    for delay in ["0", "1"] {
        let study = study(
            "matrix = { ranks = 2, bind = 'none' }\nprefix = 'late'\n[plugins.mpirun]\nprogram = 'mpirun.mpich'",
        );
        let mut study = study.with_env("DELAY", delay);
        study.stand_in("late", r#"sleep $((PMI_RANK * DELAY)); exec "$@""#);
        draws_210_joules(&study);
    }
}

#[test]
fn without_counters_a_study_is_refused_unless_energy_is_optional() {
    let study = study("");
    assert_ne!(study.scalerun("run study.toml").says("optional = true").status, 0);
    study.edit("interval", "optional = true\ninterval");
    study.write("draw", "#!/bin/bash\n");
    study.ok("run study.toml");
    assert!(study.values("energy").is_empty() && warns(&study, "no_energy"));
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn slurm_accounts_for_a_step() {
    let lab = Lab::up(&[]);
    let mut study = lab.serve(study("matrix.nodes = 2\n[sites.lab]\nscheduler = 'slurm'\npoll = '1s'"));
    study.write(
        "draw",
        "#!/bin/bash\necho \"${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID.$SLURM_STEP_ID\" >\"$LEDGER\"\n",
    );
    // The cluster is real but has no meter, so these two answer for one.
    study.stand_in(
        "scontrol",
        r#"/usr/bin/scontrol "$@" | sed 's,^\(AcctGatherEnergyType *=\).*,\1 acct_gather_energy/ipmi,'"#,
    );
    study.stand_in("sacct", r#"[[ $* == *Energy* ]] || exec /usr/bin/sacct "$@"; [[ $* == *" $(<"$LEDGER") "* ]] && echo 'COMPLETED|4200'"#);
    study.ok("run study.toml --site lab");
    assert_eq!(labelled(&study, "energy", "domain", "node"), [4200.0]);
}
