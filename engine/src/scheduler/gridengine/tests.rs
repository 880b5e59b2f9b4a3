//! Reading Grid Engine's replies.

use super::*;
use crate::model::observation::Phase;
use crate::scheduler::outcome;

#[test]
fn only_a_clear_refusal_counts_as_one() {
    let cases = [
        (0, "Welcome. Load 1.5\n4.1-7:1\n", "", "4"),
        (1, "", "Unable to run job: unknown resource \"nope\"\nExiting.", "refused"),
        (25, "", "Unable to run job: job rejected: only 1 jobs are allowed per cluster", "deferred"),
        (1, "", "error: commlib error: got select error (Connection refused)", "unknown"),
        (1, "", "", "unknown"),
    ];
    for (status, stdout, stderr, expected) in cases {
        assert_eq!(outcome(&GridEngine, status, stdout, stderr), expected, "{stdout}{stderr}");
    }
}

#[test]
fn tasks_count_from_one_and_a_list_that_is_cut_off_is_no_list() {
    let job = |state: &str, tasks: &str| {
        format!(
            "<job_list state=\"x\"><JB_job_number>4</JB_job_number><JB_name>a</JB_name><state>{state}</state>\
             <tasks>{tasks}</tasks></job_list>"
        )
    };
    let (running, waiting) = (job("dr", "2"), job("qw", "1,3-7:2") + &job("Eqw", "9"));
    let xml = format!(
        "<job_info x=\"y\"><queue_info>{running}</queue_info><job_info>{waiting}</job_info></job_info>"
    );
    let listed = &replies::queue(&xml).unwrap().jobs["a"];
    assert_eq!(Vec::from_iter(listed.iter().map(|listed| listed.task)), [1, 0, 2, 4, 6, 8]);
    assert_eq!((&listed[0].phase, &listed[1].phase), (&Phase::Running, &Phase::Waiting(None)));
    assert_eq!(listed[5].phase, Phase::Waiting(Some("in error; `qstat -j 4` says why".to_owned())));
    assert!((0..xml.len()).all(|length| replies::queue(&xml[..length]).is_none()));
    let dressed =
        format!("Welcome & <hello>\n<?xml version='1.0'?>\n{}\nBye", xml.replace(">a<", ">a&amp;b<"));
    assert_eq!(replies::queue(&dressed).unwrap().jobs["a&b"].len(), 6);
}

#[test]
fn one_code_for_all_limits_is_told_apart_by_the_time_used() {
    let ending = |failed: &str, seconds: u32, requests: &str| {
        let record = format!(
            "=====\njobname a\ntaskid 1\nfailed {failed}\nexit_status 137 (Killed)\nru_wallclock {seconds}s\ncategory -l {requests}\n"
        );
        replies::accounts(&record)[&("a".to_owned(), 0)]
    };
    let (limit, killed) =
        ("37  : qmaster enforced h_rt, h_cpu, or h_vmem limit", "100 : assumedly after job");
    assert_eq!(ending(limit, 61, "h_rt=60,h_vmem=1G"), Ending::TimeLimit);
    assert_eq!(ending(limit, 9, "h_rt=60,h_vmem=1G"), Ending::OutOfMemory);
    assert_eq!(ending(limit, 9, "h_rt=60"), Ending::Failed);
    assert_eq!(ending(killed, 61, "h_rt=60"), Ending::TimeLimit);
    assert_eq!(ending(killed, 9, "h_rt=60"), Ending::Cancelled);
    for (seconds, expected) in [(61, Ending::TimeLimit), (9, Ending::Cancelled)] {
        let without_requests = format!(
            "jobname a\njob_seconds 60\ntaskid 1\nfailed {killed}\nexit_status 137\nru_wallclock {seconds}\n"
        );
        assert_eq!(replies::accounts(&without_requests)[&("a".to_owned(), 0)], expected);
    }
}

/// The records are as Open Cluster Scheduler's ocs_qacct.cc prints them.
#[test]
fn open_cluster_schedulers_kill_over_memory_is_no_qdel() {
    let ending = |limit: &str, more: &str| {
        let record = format!(
            "jobname a\njob_seconds 60\n{limit}\ntaskid 1\nfailed 100 : assumedly after job\nexit_status 137\n\
             ru_wallclock 9\nmaxvmem      3000     \nmaxrss       1000     \n{more}\n"
        );
        replies::accounts(&record)[&("a".to_owned(), 0)]
    };
    assert_eq!(ending("job_h_vmem 2000", ""), Ending::OutOfMemory);
    assert_eq!(ending("job_h_rss 900", ""), Ending::OutOfMemory);
    assert_eq!(ending("job_h_rss 2000", ""), Ending::Cancelled);
    assert_eq!(ending("job_h_rss 2000", "deleted_by execd@n1"), Ending::OutOfMemory);
    assert_eq!(ending("job_h_vmem 2000", "deleted_by ann@login"), Ending::Cancelled);
    assert_eq!(ending("", "deleted_by execd@n1"), Ending::Failed);
}

#[test]
fn a_queue_allows_what_its_most_generous_host_does() {
    let limits = replies::limits(
        "max_aj_tasks 50\nqname a\nslots 1,[@big=32]\ns_rt INFINITY\nh_rt 1:00:00,[n1=2:00:00]\n\
         qname b\nslots 4\nh_rt 0:10:00,[n1=INFINITY]\n",
    );
    let on = |queue: &str| Allocation {
        options: [("partition", queue.to_owned())].into(),
        ..Allocation::default()
    };
    assert_eq!(
        ["a", "a@n1", "b", "a,b", "*"].map(|queue| limits.max_minutes(&on(queue))),
        [Some(120), Some(120), None, None, None]
    );
    assert_eq!((limits.node_cpus(&on("a")), limits.max_array()), (Some(32), 50));
    assert_eq!(["a,b", "c*", "a,c"].map(|queue| limits.admit(&on(queue)).is_ok()), [true, true, false]);
}
