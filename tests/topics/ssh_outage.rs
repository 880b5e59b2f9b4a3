//! A connection that breaks, and a site that sends what it should not.

use crate::support::sshd::{CLIENTS, Sshd, find};
use crate::support::{Study, signal, wait_until};

const RUN: &str = "run study.toml --site far";
const SPEC: &str = r#"
[run]
command = 'echo {{n}} >>"$LEDGER"; pause run; cat mesh; echo "bytes $(wc -c <mesh)"'
inputs = ["mesh"]
matrix.n = [1, 2, 3]

[metrics]
bytes = { regex = 'bytes (\d+)' }
"#;
/// More than SSH and the pipes on its way can hold.
const MESH_BYTES: usize = 6_000_000;

/// A site that waits at `moment`, which is `upload`, `run` or `download`, until it is let go.
fn pausing_at(moment: &str, client: &str) -> (Sshd, Study) {
    let sshd = Sshd::up("RekeyLimit 4M");
    sshd.write(&format!("home/hold-{moment}"), "");
    sshd.write("home/bin/pause", "#!/bin/bash\nwhile [[ -e ~/hold-$1 ]]; do : >~/paused; sleep 0.1; done");
    sshd.write("home/bin/cat", "#!/bin/bash\n[[ $(readlink /proc/$$/fd/1) != */arriving.* ]] || { head -c 100000; pause upload; }\nexec /bin/cat \"$@\"");
    sshd.write("home/bin/tar", "#!/bin/bash\n[[ $1 == -cf ]] || exec /bin/tar \"$@\"\n/bin/tar \"$@\" | { head -c 100000; pause download; /bin/cat; }");
    let study = sshd.study(client, SPEC);
    study.write("mesh", &"123456789\n".repeat(MESH_BYTES / 10));
    (sshd, study)
}

fn await_pause(sshd: &Sshd) {
    wait_until("the site pauses", || sshd.dir.join("home/paused").exists());
}

fn let_go(sshd: &Sshd, moment: &str) {
    std::fs::remove_file(sshd.dir.join(format!("home/hold-{moment}"))).unwrap();
}

#[track_caller]
fn each_ran_once(study: &Study) {
    assert_eq!(study.take_ledger(), ["1", "2", "3"]);
    assert_eq!(study.values("bytes"), [MESH_BYTES as f64; 3]);
    assert!(study.view("runs").iter().all(|run| run["attempts"] == 1));
}

fn resume_completes_after_an_outage(moment: &str) {
    for client in CLIENTS {
        let (mut sshd, study) = pausing_at(moment, client);
        let run = study.start(RUN);
        await_pause(&sshd);
        sshd.stop();
        let_go(&sshd, moment);
        wait_until("scalerun notices", || run.stderr().contains("trying again"));
        drop(run);
        if moment == "upload" {
            wait_until("the half upload is removed", || find(&sshd.workdir(), "arriving.*").is_empty());
            assert!(find(&sshd.workdir(), "mesh").is_empty());
        }
        assert!(
            study
                .view("runs")
                .iter()
                .all(|run| !["failed", "lost", "invalid"].contains(&run["state"].as_str().unwrap()))
        );
        sshd.start();
        study.ok("resume study.toml");
        each_ran_once(&study);
    }
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn sshd_stops_in_an_upload() {
    resume_completes_after_an_outage("upload");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn sshd_stops_in_a_run() {
    resume_completes_after_an_outage("run");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn sshd_stops_in_a_download() {
    resume_completes_after_an_outage("download");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_site_that_stays_down_gives_status_3_and_loses_nothing() {
    let (mut sshd, study) = pausing_at("run", "auto");
    let run = study.start(RUN);
    await_pause(&sshd);
    sshd.stop();
    let_go(&sshd, "run");
    run.finish().exits(3).says("cannot reach far").says("scalerun resume");
    assert_eq!(study.ledger().len(), 3, "the runs went on without a connection");
    sshd.start();
    study.ok("resume study.toml");
    each_ran_once(&study);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn keep_alives_find_a_silent_server_and_the_run_goes_on() {
    for client in CLIENTS {
        let (sshd, study) = pausing_at("download", client);
        sshd.configure("ServerAliveInterval 2\nServerAliveCountMax 1");
        let run = study.start(RUN);
        await_pause(&sshd);
        let frozen = sshd.connections();
        signal("STOP", &frozen);
        let_go(&sshd, "download");
        let outcome = run.finish();
        signal("KILL", &frozen);
        outcome.exits(0).says("lost the connection to far");
        assert_eq!(sshd.logins(), 2);
        each_ran_once(&study);
    }
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_slow_command_is_not_taken_for_a_silent_server() {
    let (sshd, study) = pausing_at("upload", "builtin");
    sshd.configure("ServerAliveInterval 2\nServerAliveCountMax 1");
    let run = study.start(RUN);
    await_pause(&sshd);
    std::thread::sleep(std::time::Duration::from_secs(5));
    let_go(&sshd, "upload");
    run.finish().exits(0);
    assert_eq!(sshd.logins(), 1);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_host_key_that_changes_during_a_run_ends_it_at_once() {
    let (sshd, study) = pausing_at("run", "auto");
    let run = study.start(RUN);
    await_pause(&sshd);
    sshd.write("known_hosts", &format!("[127.0.0.1]:{} {}", sshd.port, sshd.read("key.pub")));
    signal("KILL", &sshd.connections());
    let outcome = run.finish().exits(3).says("has changed");
    assert!(
        !outcome.stderr.lines().any(|line| line.contains("has changed") && line.contains("trying again"))
    );
    assert_eq!(sshd.logins(), 1);
    let_go(&sshd, "run");
    wait_until("the runs end", || study.ledger().len() == 3);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn an_archive_from_the_site_cannot_write_outside_the_runs() {
    let sshd = Sshd::up("");
    sshd.write(
        "home/bin/tar",
        "#!/bin/bash\n[[ $1 == -cf && -e ~/forged ]] && exec cat ~/forged\nexec /bin/tar \"$@\"",
    );
    let study = sshd.study("auto", "run.command = 'true'");
    study.ok(RUN);
    let outside = study.dir.join("outside");
    std::fs::create_dir(&outside).unwrap();
    let forge = |entries: &[(&str, tar::EntryType)]| {
        let mut archive = tar::Builder::new(std::fs::File::create(sshd.dir.join("home/forged")).unwrap());
        for (name, kind) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(*kind);
            header.set_link_name(&outside).unwrap();
            header.set_mode(0o644);
            header.set_size(0);
            header.set_cksum();
            archive.append(&header, std::io::empty()).unwrap();
        }
        archive.finish().unwrap();
    };
    let file = tar::EntryType::Regular;
    for name in ["runs/../../../../outside/planted", outside.join("planted").to_str().unwrap()] {
        forge(&[(name, file)]);
        study.scalerun("fetch study.toml").exits(3).says("outside the campaign");
    }
    forge(&[
        ("runs/link", tar::EntryType::Symlink),
        ("runs/link/planted", file),
        ("planted", file),
        ("files/planted", file),
    ]);
    study.ok("fetch study.toml");
    assert_eq!(find(&study.dir, "planted"), [study.dir.join("campaigns/study/far/runs/link/planted")]);
}
