//! Campaigns that earlier releases made, and results that outlive their spec.

use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use crate::sources::shell;
use crate::support::lab::Lab;
use crate::support::{Study, repository, wait_until};

pub fn copy_of(folder: &str) -> Study {
    let study = Study::in_folder("study", "");
    assert!(
        study
            .program("cp")
            .arg("-R")
            .arg(repository().join(folder).join("."))
            .arg(".")
            .status()
            .unwrap()
            .success()
    );
    study
}

/// Runs one statement on a campaign's database, and returns the first number of its result.
fn query(study: &Study, campaign: &str, statement: &'static str) -> Option<i64> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let options = SqliteConnectOptions::new().filename(study.dir.join(campaign).join("campaign.db"));
        sqlx::query_scalar(statement).fetch_optional(&mut options.connect().await.unwrap()).await.unwrap()
    })
}

fn format_of(study: &Study) -> i64 {
    query(study, "campaign", "SELECT max(version) FROM _sqlx_migrations").unwrap()
}

fn is_whole_and_finished(study: &Study) {
    let results = || study.ok("results campaign --view values --format csv --history").stdout;
    assert_eq!(results(), study.read("values.csv"));
    study.ok("resume campaign");
    study.ok("run study.toml --dir campaign");
    assert!(study.ledger().is_empty());
    assert_eq!(results(), study.read("values.csv"));
}

#[test]
fn a_campaign_of_every_released_format_opens_whole_and_stays_finished() {
    for (folder, format) in [("1", 1), ("2", 2), ("2-whole-release", 2)] {
        let study = copy_of(&format!("tests/formats/{folder}"));
        assert_eq!(format_of(&study), format);
        is_whole_and_finished(&study);
        assert_eq!(format_of(&study), 2);
        std::fs::remove_file(study.dir.join("campaign/campaign.db")).unwrap();
        study.ok("resume campaign");
        assert!(study.ledger().is_empty());
    }
}

#[test]
fn a_study_from_format_1_gets_its_aliases_stored_by_the_first_command_that_may_write() {
    let study = copy_of("tests/formats/1");
    let stored = "SELECT count(*) FROM settings WHERE name = 'study' AND value LIKE '%\"aliases\":{%'";
    assert_eq!(query(&study, "campaign", stored), Some(0));
    study.ok("logs campaign");
    assert_eq!(query(&study, "campaign", stored), Some(1));
    assert!(study.read("campaign/campaign.json").contains("\"aliases\":{"));
    is_whole_and_finished(&study);
}

/// The spec and its included file use all that the first language had and today's has not.
#[test]
fn a_stored_spec_in_the_first_language_goes_on_and_the_upgrade_steps_repeat_no_run() {
    let study = copy_of("tests/formats/2-first-language");
    let results = || study.ok("results campaign --view values --format csv --history").stdout;
    study.ok("resume campaign");
    assert_eq!((results(), study.ledger().len()), (study.read("values.csv"), 0));
    study.ok("resume campaign --add 'cpus_per_rank = \"none\", distribution = \"even\"'");
    assert_eq!(study.take_ledger(), ["none"]);

    let study = copy_of("tests/formats/2-first-language");
    let run = "run study.toml --site pbs --dir campaign";
    study.scalerun(run).exits(2).says("unknown key `sbatch_args`").says("submit_args");
    study.edit("sbatch_args", "submit_args");
    study.write("common.toml", &study.read("common.toml").replace("sbatch_args", "submit_args"));
    study.edit("[sites.pbs]", "[sites.pbs]\nscheduler = 'direct'");
    study.scalerun(run).exits(2).says("`cpus_per_rank` must be a whole number");
    study.write("study.toml", &study.read("study.toml").replace("cpus_per_rank", "share"));
    study.scalerun(run).exits(2).says("`distribution` has no effect in this table");
    study.edit("matrix.distribution = [\"even\"]", "");
    study.ok(run);
    assert_eq!(study.ledger(), [""; 0]);
}

#[test]
#[ignore = "needs strace; run tests/run"]
fn a_kill_at_any_write_of_the_migration_loses_nothing() {
    let mut formats_left = Vec::new();
    for call in ["pwrite64", "fsync", "unlink"] {
        for count in 1.. {
            let mut study = copy_of("tests/formats/1");
            let inject = format!("inject={call}:signal=KILL:when={count}");
            study.wrapper = ["strace", "-f", "-qq", "-o", "/dev/null", "-e", call, "-e", &inject]
                .map(str::to_owned)
                .to_vec();
            let was_killed = study.scalerun("clean campaign").status != 0;
            study.wrapper.clear();
            let is_over = !was_killed
                || query(&study, "campaign", "SELECT 1 FROM settings WHERE name = 'outline'").is_some();
            formats_left.push(format_of(&study));
            is_whole_and_finished(&study);
            if is_over {
                break;
            }
        }
    }
    assert!(formats_left.contains(&1) && formats_left.contains(&2), "{formats_left:?}");
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn the_jobs_that_the_first_release_queued_are_adopted() {
    adopts_queued_jobs(1);
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn the_jobs_that_the_second_release_queued_are_adopted() {
    adopts_queued_jobs(2);
}

/// The folder is what a release left after `run --detach`. Its own job scripts are submitted as it submitted them.
fn adopts_queued_jobs(format: i64) {
    let lab = Lab::up(&[]);
    let study = lab.serve(copy_of(&format!("tests/data/format-{format}-queued")));
    shell(
        &study,
        r#"cd campaign
        sed -i "s|/tmp/scalerun-format-./campaign|$PWD|g" batches/*/{job.sh,steps.*}
        grep -aho '\(builds\|runs\)/[0-9a-f-]*/[0-9]*' batches/*/steps.* | xargs mkdir -p
        for batch in "$PWD"/batches/*; do
            tasks=("$batch"/steps.*)
            after=$(sbatch --parsable --job-name="$(sed -n 's/^sr_token=//p' "$batch/job.sh")" --array=0-$((${#tasks[@]} - 1))%1 \
                --output="$batch/log.%a" ${after:+--dependency=afterany:$after} "$batch/job.sh")
        done"#,
    );
    wait_until("a run has started", || study.ledger().len() == 2);
    assert_eq!(format_of(&study), format);
    let status = study.ok("status campaign --json").json();
    assert_eq!((format_of(&study), &status["runs"]), (2, &serde_json::json!({ "queued": 3, "running": 1 })));

    // New runs use the old build, and wait beside the old jobs.
    study.edit("[1, 2]", "[1, 2, 3]");
    study.ok("run study.toml --site slurm --dir campaign --detach");
    study.write("../ledger.go", "");
    study.ok("resume campaign");
    assert_eq!(
        study.take_ledger(),
        ["build", "run 1 1", "run 1 2", "run 2 1", "run 2 2", "run 3 1", "run 3 2"]
    );
    assert!(lab.queue_is_empty());
}

#[test]
fn results_open_although_the_stored_spec_can_no_longer_be_read() {
    let study =
        Study::new("run = { command = 'echo t={{n}}', matrix.n = [1, 2] }\nmetrics.t.regex = 't=(.)'");
    study.ok("run study.toml --dir campaign");
    query(
        &study,
        "campaign",
        "UPDATE settings SET value = json_set(value, '$.spec_text', 'no TOML') WHERE name = 'study'",
    );
    study.scalerun("resume campaign").exits(2);
    let rows =
        study.ok("results campaign --view values --format json --only 'n == 2 and threads == 1'").json();
    assert!(rows.as_array().unwrap().iter().any(|row| row["metric"] == "t" && row["value"] == 2.0), "{rows}");
    study.ok("report campaign");
    study.ok("compare campaign campaign --no-strict");
}
