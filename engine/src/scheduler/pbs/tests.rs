//! Reading PBS's replies. The samples are those of OpenPBS 23.06.06.

use super::*;
use crate::model::observation::Phase;
use crate::scheduler::outcome;

macro_rules! sample {
    ($name:literal) => {
        include_str!(concat!("../../../../tests/data/samples/pbs/", $name))
    };
}

#[test]
fn only_a_clear_refusal_counts_as_one() {
    let cases = [
        (0, "Welcome. Quota 93%\n24[].pbs1.example.org\n", "", "24[].pbs1.example.org"),
        (0, "", "", "unknown"),
        (170, "", "qsub: Unknown queue", "refused"),
        (188, "", "qsub: Job violates queue and/or server resource limits", "refused"),
        (38, "", "qsub: would exceed complex's per-user limit", "deferred"),
        (3, "", "qsub: Array job exceeds server or queue size limit", "deferred"),
        (162, "", "Connection refused\nqsub: cannot connect to server pbs1 (errno=15010)", "unknown"),
        (137, "", "Killed", "unknown"),
        (1, "25.pbs1", "a wrapper failed", "unknown"),
    ];
    for (status, stdout, stderr, expected) in cases {
        assert_eq!(outcome(&Pbs, status, stdout, stderr), expected, "{stdout}{stderr}");
    }
}

#[test]
fn jobs_and_subjobs_are_listed_with_their_reasons() {
    let queue = replies::queue(sample!("qstat-f-t.txt"), "").unwrap();
    let array =
        queue.jobs["scalerun-array"].iter().map(|listed| (Pbs.job_name(listed), listed.phase.clone()));
    // The two that have ended show their array's exit status, which says nothing of them.
    let expected = [
        ("24[1].pbs1", Phase::Running),
        ("24[2].pbs1", Phase::Running),
        ("24[3].pbs1", Phase::Waiting(None)),
    ];
    assert_eq!(Vec::from_iter(array), expected.map(|(name, phase)| (name.to_owned(), phase)));
    let never = "Can Never Run: Insufficient amount of resource: ncpus (R: 99 A: 16 T: 16)";
    assert_eq!(queue.jobs["scalerun-never"][0].phase, Phase::Waiting(Some(never.to_owned())));
    assert_eq!(queue.live, 6);
}

#[test]
fn a_job_that_pbs_does_not_account_for_spoils_the_listing() {
    let text = format!("Asked: 25.pbs1.example.org\nAsked: 9999.pbs1\n{}", sample!("qstat-f-t.txt"));
    assert!(replies::queue(&text, sample!("qstat-f-t.stderr")).is_some());
    assert!(replies::queue(&text, "qstat: 9999.pbs1 Job has finished, use -x or -H").is_some());
    assert!(replies::queue(&text, "qstat: Communication failure 9999.pbs1").is_none());
}

#[test]
fn jobs_that_are_held_for_a_deleted_one_are_found() {
    let found = replies::stranded(sample!("stranded.txt"));
    let found = Vec::from_iter(found.iter().map(|job| (job.job.as_str(), job.awaited.as_str())));
    assert_eq!(found, [("45.pbs1", "43.pbs1"), ("46[].pbs1", "43.pbs1")]);
    assert_eq!(replies::stranded(sample!("qstat-f-t.txt")), []);
}

#[test]
fn endings_are_read_from_history_and_logs() {
    let expected = [
        ("time", 0, Ending::TimeLimit),
        ("memory", 0, Ending::OutOfMemory),
        ("deleted", 0, Ending::Cancelled),
        ("unstarted", 0, Ending::Cancelled),
        ("failed", 0, Ending::Failed),
        ("array", 0, Ending::Completed),
        ("array", 1, Ending::Cancelled),
    ];
    let expected = expected.map(|(name, task, ending)| ((name.to_owned(), task), ending));
    assert_eq!(replies::history(sample!("history.txt")), expected.into());
    let told = "scalerun: the job was told to end\n";
    let logs = [
        format!("=>> PBS: job killed: walltime 3 exceeded limit 2\n{told}"),
        format!("{told}scalerun: the job was started again\n"),
        told.to_owned(),
        String::new(),
    ];
    let expected = [Some(Ending::TimeLimit), Some(Ending::Requeued), Some(Ending::Cancelled), None];
    assert_eq!(logs.map(|log| Pbs.ending_in_log(&log)), expected);
}

/// The queues are as ALCF's guide describes those of Polaris.
#[test]
fn a_job_is_fitted_to_a_routing_queues_least_time_and_most_jobs() {
    let limits = replies::limits(
        "Server: desched1.hsn.example.org\nQueue: debug\nQueue: prod\n    route_destinations = small,large\n\
         Queue: small\n    resources_min.walltime = 00:05:00\n    resources_min.nodect = 10\n    \
         max_queued = [p:PBS_GENERIC=10],[u:ann=2]\n\
         Queue: large\n    resources_min.walltime = 00:05:00\n    resources_min.nodect = 100\n",
    );
    let job = |queue: &str, nodes: u32| {
        let options = [("partition", queue.to_owned())].into();
        let mut job = Allocation { nodes, minutes: 2, options, ..Allocation::default() };
        limits.adjust(&mut job);
        (job.minutes, job.at_once, limits.admit(&job).is_ok())
    };
    assert_eq!(job("debug", 1), (2, None, true));
    assert_eq!(job("prod@desched1", 10), (5, Some(10), true));
    assert!(!job("prod", 1).2 && !job("casper", 1).2);
    assert_eq!([job("prod@casper-pbs", 1), job("casper@casper-pbs", 1)], [(2, None, true); 2]);
}
