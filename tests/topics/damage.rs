//! Damage to a campaign's folder gives a clear message, and loses no finished result.

use std::path::PathBuf;

use crate::support::Study;

const STUDY: &str = r#"
build = { command = 'echo build >>"$LEDGER"', matrix.o = 1 }
run = { command = 'echo {{n}} >>"$LEDGER"; echo t={{n}} u=1{{n}}; echo kept >file', repeat = 2, matrix.n = [1, 2] }
metrics.t.regex = 't=(\d+)'
"#;
const CAMPAIGN: &str = "campaigns/study/local";

fn finished(more: &str) -> (Study, PathBuf) {
    let study = Study::new(&format!("{STUDY}{more}"));
    study.ok("run study.toml");
    study.take_ledger();
    let database = study.dir.join(CAMPAIGN).join("campaign.db");
    (study, database)
}

#[test]
fn a_deleted_or_damaged_database_is_made_again_from_the_records() {
    for site in ["", "sites.local = { workdir = '../scratch', archive = true }"] {
        let (study, database) = finished(site);
        study.ok("run study.toml --redo 'n == 1'");
        study.take_ledger();
        let before = study.ok("results study.toml --view values --history --format json").stdout;

        let mut bytes = std::fs::read(&database).unwrap();
        bytes[100..].fill(0xAB);
        std::fs::write(&database, &bytes).unwrap();
        study.scalerun("run study.toml").exits(3).says("is damaged").says("move it aside");
        assert_eq!(std::fs::read(&database).unwrap(), bytes);

        std::fs::remove_file(&database).unwrap();
        assert_eq!(study.states(), "succeeded=4");
        study.ok("run study.toml");
        assert!(study.ledger().is_empty());
        assert_eq!(study.ok("results study.toml --view values --history --format json").stdout, before);
    }
}

#[test]
fn a_database_from_a_newer_version_is_refused_untouched() {
    use sqlx::Connection;
    let (study, database) = finished("");
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut connection = sqlx::SqliteConnection::connect_with(
            &sqlx::sqlite::SqliteConnectOptions::new().filename(&database),
        )
        .await
        .unwrap();
        sqlx::query("UPDATE _sqlx_migrations SET version = 999 WHERE version = 1")
            .execute(&mut connection)
            .await
            .unwrap();
    });
    let bytes = std::fs::read(&database).unwrap();
    for command in ["run", "resume", "status", "results", "plan"] {
        study.scalerun(&format!("{command} study.toml")).exits(2).says("newer scalerun");
    }
    assert_eq!(std::fs::read(&database).unwrap(), bytes);
}

#[test]
fn deleted_run_folders_lose_no_result() {
    let (study, _) = finished("");
    std::fs::remove_dir_all(study.dir.join(CAMPAIGN).join("runs")).unwrap();
    study.ok("run study.toml");
    study.edit("regex = 't=", "regex = 'u=");
    study.scalerun("run study.toml").exits(1).says("its output is gone");
    study.edit("regex = 'u=", "regex = 't=");
    study.ok("run study.toml");
    assert_eq!(study.values("t"), [1.0, 1.0, 2.0, 2.0]);
    assert!(study.ledger().is_empty());
}

#[test]
fn an_archive_replaces_the_run_folders_and_is_still_read() {
    let (study, _) = finished("sites.local = { workdir = '../scratch', archive = true }");
    let files = study
        .program("sh")
        .args(["-c", "find campaigns ../scratch -path '*/runs/*/*' -printf '%f '"])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8(files.stdout).unwrap(), "job-0.tar job-0.tar ");
    study.edit("regex = 't=", "regex = 'u=");
    study.ok("run study.toml");
    assert_eq!(study.values("t"), [11.0, 11.0, 12.0, 12.0]);
    study.ok("logs study.toml --only 'n == 2'").says("t=2 u=12");
    study.ok("fetch study.toml --only 'n == 1'");
    assert_eq!(study.read(format!("{}/file", study.view("runs")[0]["dir"].as_str().unwrap())), "kept\n");
}

/// Runs bash where `$SR` is scalerun and mounts are private.
fn with_mounts(study: &Study, script: &str) -> String {
    let mut command = study.program("unshare");
    let output = command
        .args(["--mount", "--map-root-user", "bash", "-c", &format!("exec 2>&1; {script}")])
        .env("SR", env!("CARGO_BIN_EXE_scalerun"))
        .output()
        .unwrap();
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[test]
#[ignore = "needs to mount a file system; run tests/run"]
fn a_disk_that_fills_gives_no_cut_off_sample_and_the_campaign_goes_on_once_there_is_room() {
    let spec = r#"[run]
        command = '''
        until [[ -e $LEDGER.go ]]; do sleep 0.05; done
        if [[ {{repeat}} == 2 ]] && mkdir "$LEDGER.once"; then cat /dev/zero >{{run_dir}}/../../../../filler || true; fi
        seq 9000 || true
        echo {{repeat}} >>"$LEDGER"'''
        repeat = 3
        [metrics]
        last = { regex = '^(\d+)$', pick = "last" }"#;
    let study = Study::new(spec);
    // The job fills the disk alone: a database's journal that came and went would make room by chance.
    // Then there is no room at all, room for the lease but not the database, and enough.
    let script = r#"mkdir campaigns; mount -t tmpfs -o size=4m disk campaigns
        "$SR" run study.toml --detach; touch "$LEDGER.go"
        read -r _ job _ <campaigns/study/local/batches/*/process.0
        while grep -qs '^State:.[^Z]' /proc/$job/status; do sleep 0.05; done
        "$SR" resume study.toml; echo "first $?"
        truncate -s -4096 campaigns/study/filler
        "$SR" resume study.toml; echo "second $?"
        rm campaigns/study/filler
        "$SR" resume study.toml >/dev/null; echo "third $?"
        "$SR" results study.toml --view values --format csv | grep -c ',last,9000'"#;
    let said = with_mounts(&study, script);
    assert_eq!(said.matches("free some space").count(), 2, "{said}");
    assert!(["first 3", "campaign.db", "second 3"].iter().all(|text| said.contains(text)), "{said}");
    assert!(said.ends_with("third 0\n3\n"), "{said}");
    assert_eq!(study.ledger().iter().filter(|repeat| *repeat == "1").count(), 1);
}

#[test]
#[ignore = "needs to mount a file system; run tests/run"]
fn a_disk_that_is_full_only_for_a_while_gives_no_cut_off_sample() {
    // Each case meets a full disk in its first attempt only, and frees it again before it ends.
    let spec = r#"[run]
        matrix.case = ["end", "middle"]
        command = '''
        echo 1
        if mkdir "$LEDGER.{{case}}"; then cat /dev/zero >filler 2>/dev/null || true; fi
        seq 9000 || true
        [[ ! -e filler ]] || sleep 1
        rm -f filler
        [[ {{case}} == end ]] || echo'''
        timeout = "1m"
        [metrics]
        sum = { regex = '^(\d+)$', pick = "sum" }
        [sites.local]
        workdir = "disk""#;
    let study = Study::new(spec);
    let said =
        with_mounts(&study, r#"mkdir disk; mount -t tmpfs -o size=4m disk disk; "$SR" run study.toml"#);
    assert_eq!(study.values("sum"), [1.0 + 9000.0 * 9001.0 / 2.0; 2], "{said}");
    assert!(study.view("runs").iter().all(|run| run["attempts"] == 2), "{said}");
}

#[test]
fn under_archive_a_large_campaign_never_has_all_its_folders_at_once() {
    let spec = r#"run = { command = 'echo', repeat = 2100 }
        sites.local.archive = true"#;
    let study = Study::new(spec);
    study.ok("run study.toml --jobs 2");
    assert_eq!(study.states(), "succeeded=2100");
    let jobs = std::fs::read_dir(study.dir.join(CAMPAIGN).join("runs")).unwrap().flatten();
    let files: Vec<usize> = jobs.map(|job| std::fs::read_dir(job.path()).unwrap().count()).collect();
    assert_eq!(files, [1, 1]);
}

#[test]
#[ignore = "needs to mount a file system; run tests/run"]
fn a_read_only_campaign_can_be_read_and_says_why_it_cannot_run() {
    let (study, _) = finished("");
    let script = r#"mount --bind -o ro campaigns campaigns
        for command in results status logs run; do "$SR" $command study.toml; echo "$command $?"; done"#;
    let said = with_mounts(&study, script);
    assert!(
        ["results 0", "status 0", "logs 0", "run 3", "Read-only file system", "--dir"]
            .iter()
            .all(|text| said.contains(text)),
        "{said}"
    );
}

#[test]
fn a_run_that_prints_far_more_than_fits_in_a_window_is_read_in_flat_memory() {
    let study = Study::new(
        "run.command = 'head -c 200M /dev/zero; echo; echo t=5'\nmetrics.t.regex = 't=(\\d+)'\nanalyze.steps.peak = 'grep VmHWM /proc/$PPID/status >>\"$LEDGER\"'",
    );
    study.ok("run study.toml");
    assert_eq!(study.values("t"), [5.0]);
    let kibibytes: u64 = study.ledger()[0].split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(kibibytes < 100 << 10, "{kibibytes}");
}

#[test]
fn a_database_is_made_again_from_the_copied_records_once_the_scratch_folder_is_purged() {
    for archive in [false, true] {
        let (study, database) =
            finished(&format!("sites.local = {{ workdir = '../scratch', archive = {archive} }}"));
        let files = || crate::support::sshd::find(&study.dir, "stdout").len();
        let (before, values) = (files(), study.values("t"));
        for purged in [false, true] {
            if purged {
                std::fs::remove_dir_all(study.dir.with_file_name("scratch")).unwrap();
            }
            std::fs::remove_file(&database).unwrap();
            study.ok("run study.toml");
            assert_eq!((study.ledger(), study.values("t"), files()), (vec![], values.clone(), before));
        }
    }
}

#[test]
fn a_campaign_that_is_moved_under_its_job_says_so_and_resumes() {
    let study =
        Study::new(r#"run.command = 'echo x >>"$LEDGER"; until [[ -e $LEDGER.go ]]; do sleep 0.05; done'"#);
    study.ok("run study.toml --detach");
    crate::support::wait_until("the run", || !study.ledger().is_empty());
    std::fs::rename(study.dir.join(CAMPAIGN), study.dir.join("moved")).unwrap();
    study.write("../ledger.go", "");
    study.ok("status moved --watch").says("was moved or removed");
    study.ok("resume moved");
}
