//! What changes while jobs wait or run, and on sites other than this machine.

use crate::sources::shell;
use crate::stale::{build_library, is_an_edit, run, study, with_library, with_solver, write_solver};
use crate::support::lab::Lab;
use crate::support::sshd::{Sshd, site};
use crate::support::{Study, in_private_mounts, wait_until};

#[test]
fn a_file_that_changes_between_two_runs_of_one_job_marks_them_as_mixed() {
    let study = study(
        r#"[run]
        command = 'cat "DIR/deck"; echo run >>"$LEDGER"; [[ {{repeat}} != 1 ]] || until [[ -e $LEDGER.go ]]; do sleep 0.05; done'
        before = "sleep 0.05"
        repeat = 3"#,
    );
    study.write("deck", "t=100\n");
    let running = study.start("run study.toml");
    wait_until("a run has started", || !study.ledger().is_empty());
    study.write("deck", "t=25\n");
    study.write("../ledger.go", "");
    running.finish().says("mixed").says("deck changed while it was in use");
    study.take_ledger();
    study.write("deck", "t=100\n");
    assert_eq!(run(&study, ""), 3, "no version of the file brings those runs back");
    assert_eq!(study.values("t"), [100.0; 3]);
}

#[test]
fn a_library_that_changes_under_a_job_gives_no_sample_and_a_touched_one_does() {
    let waits = "[[ {{repeat}} != 2 ]] || until [[ -e $LEDGER.go ]]; do sleep 0.05; done";
    for seconds in [100, 25] {
        let study =
            with_library(&format!("[run]\ncommand = '\"DIR/lib/app\"'\nafter = '{waits}'\nrepeat = 3"));
        let running = study.start("run study.toml");
        wait_until("the second run waits", || study.ledger().len() == 2);
        build_library(&study, seconds);
        study.write("../ledger.go", "");
        if seconds == 100 {
            running.finish().exits(0);
            assert_eq!(study.values("t"), [100.0; 3]);
            continue;
        }
        running.finish().exits(1).says("libsolver.so changed").says("out of date");
        assert_eq!((study.values("t"), study.take_ledger().len()), (vec![100.0], 2));
        study.scalerun("resume study.toml").exits(2).says("library libsolver.so changed");
        build_library(&study, 100);
        study.ok("resume study.toml");
        assert_eq!((study.values("t"), study.take_ledger().len()), (vec![100.0; 3], 2));
    }
}

#[test]
fn a_link_or_a_copy_with_an_old_time_is_an_edit_that_can_be_undone() {
    for switch in ["ln -sf", "cp -p --remove-destination"] {
        let mut study = with_solver("");
        for seconds in [25, 100] {
            write_solver(&study, seconds);
            shell(&study, &format!("mv solver.sh {seconds}.sh"));
        }
        is_an_edit(&mut study, "", 2, "solver.sh changed: ", |study, seconds| {
            shell(study, &format!("{switch} {seconds}.sh solver.sh"));
        });
    }
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn a_library_that_changes_while_its_job_is_queued_is_not_measured_as_the_old_one() {
    let (lab, study) = under("slurm");
    assert_eq!(run(&study, "--site s --only 'repeat == 1'"), 1);
    let nodes = lab.slurm("sinfo -h -o %N").lines().next().unwrap().to_owned();
    lab.slurm(&format!("scontrol update nodename={nodes} state=drain reason=test"));
    study.ok("resume study.toml --detach");
    build_library(&study, 25);
    lab.slurm(&format!("scontrol update nodename={nodes} state=resume"));
    wait_until("the job has ended", || lab.queue_is_empty());
    assert_eq!(study.states(), "lost=1 succeeded=1");
    assert!(study.ledger().is_empty());
    assert_eq!(run(&study, "--site s"), 2);
    assert_eq!(study.values("t"), [25.0; 2]);
}

#[test]
fn the_finished_runs_of_older_formats_stay_finished_in_any_environment() {
    for format in 1..=2 {
        let study = crate::formats::copy_of(&format!("tests/formats/{format}"));
        let study = study.with_env("OMP_PROC_BIND", "spread");
        assert_eq!(run(&study, "--dir campaign --jobs 3"), 0);
        assert_eq!(run(&study, "--dir campaign"), 0);
    }
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn it_is_the_sites_files_and_variables_that_count_over_ssh() {
    let mut sshd = Sshd::up("");
    let mut study =
        with_library("[run]\nbinary = { remote = 'DIR/lib/app' }\ncommand = '{{binary}}'\nrepeat = 2");
    let far = site(&study, &sshd.workdir(), Some(("far", &sshd.dir, "builtin")));
    study.write("study.toml", &(study.read("study.toml") + &far));
    is_an_edit(&mut study, "--site far", 2, "libsolver.so changed", |study, it| build_library(study, it));
    study.env.insert("OMP_PROC_BIND".to_owned(), "spread".to_owned());
    assert_eq!(run(&study, "--site far"), 0);
    sshd.write("home/.bash_profile", "export UCX_TLS=tcp\n");
    study.ok("plan study.toml --site far").says("variable UCX_TLS changed");
    sshd.stop();
    study.ok("resume study.toml").says("taken to be as it was");
}

fn under(scheduler: &str) -> (Lab, Study) {
    let lab = Lab::with(scheduler);
    let site = format!("[sites.s]\nscheduler = '{scheduler}'\npoll = '1s'");
    let spec =
        format!("[run]\ncommand = '\"DIR/lib/app\"'\nrepeat = 2\nallocations = 1\ntimeout = '1m'\n{site}");
    let study = lab.serve(with_library(&spec));
    (lab, study)
}

#[test]
#[ignore = "needs Slurm and Grid Engine; run tests/run"]
fn under_a_scheduler_a_library_counts_and_the_login_nodes_cpus_do_not() {
    for scheduler in ["slurm", "gridengine"] {
        let (_lab, mut study) = under(scheduler);
        is_an_edit(&mut study, "--site s", 2, "libsolver.so changed", |study, it| build_library(study, it));
        study.write("cpuinfo", "model name\t: Other CPU\n");
        study.wrapper = in_private_mounts("mount --bind cpuinfo /proc/cpuinfo");
        assert_eq!(run(&study, "--site s"), 0);
    }
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn another_node_of_the_same_kind_changes_nothing_and_a_refitted_node_does() {
    let (lab, mut study) = under("slurm");
    let nodes = lab.slurm("sinfo -h -N -o %N");
    let nodes = Vec::from_iter(std::collections::BTreeSet::from_iter(nodes.lines()));
    let run_on = |study: &Study, node: usize, repeat: u32| {
        lab.slurm(&format!("scontrol update nodename={} state=drain reason=test", nodes[1 - node]));
        let runs = run(study, &format!("--site s --set run.repeat={repeat}"));
        lab.slurm(&format!("scontrol update nodename={} state=resume", nodes[1 - node]));
        runs
    };
    assert_eq!([run_on(&study, 0, 1), run_on(&study, 1, 2), run_on(&study, 1, 2)], [1, 1, 0]);
    study.write("sys/devices/system/cpu/online", "0-383\n");
    study.env.insert("SCALERUN_SYSFS".to_owned(), study.dir.join("sys").display().to_string());
    assert_eq!(run_on(&study, 0, 3), 1);
    let said = format!("1 run to do, the CPUs of {} changed", nodes[0]);
    study.ok("plan study.toml --site s --set run.repeat=3").says(&said);
}
