//! Reading what Slurm's commands print.

use std::collections::BTreeMap;

use super::address::Address;
use crate::model::ledger::Batch;
use crate::model::observation::{Ending, Listed, Phase, Submission};
use crate::scheduler::{Listing, task_range};
use crate::transport::Reply;

/// The script names the cluster that the lines after this one are about.
const CLUSTER: &str = "Cluster|";
/// Slurm allows no higher index, so this bounds what a garbled range can make us hold.
const MAX_TASK_INDEX: u32 = 4_000_000;

pub fn submission(reply: &Reply) -> Submission {
    // sbatch prints `123` or `123;cluster`, perhaps between the lines of a site's banner.
    let id = |line: &str| {
        let id = line.trim().trim_start_matches("Submitted batch job ").split([';', ' ']).next()?;
        let alone = line.trim() == id || line.contains(&format!("{id};")) || line.starts_with("Submitted");
        (alone && id.parse::<u64>().is_ok()).then(|| id.to_owned())
    };
    let said = reply.complaint_or("");
    let mentions = |signs: &[&str]| signs.iter().any(|sign| reply.stderr.contains(sign));
    let ids: Vec<String> = reply.text().lines().filter_map(id).collect();
    match (reply.status, ids.as_slice()) {
        (0, [number]) => {
            let text = reply.text();
            let cluster = text.lines().find_map(|line| line.strip_prefix(CLUSTER)).unwrap_or_default();
            Submission::Accepted(Address { number, is_single: false, cluster }.to_string(), said)
        }
        // The queue will show the job under its name.
        (0, _) => Submission::Unknown(String::new()),
        // The last line is the same for limits that never lift, so only the first tells them apart.
        _ if mentions(&["MaxSubmit", "GrpSubmit", "temporarily un", "MaxJobCount", "queue full"]) => {
            Submission::Deferred(said)
        }
        _ if mentions(&[
            "timed out",
            "Unable to contact",
            "Zero Bytes",
            "Connection",
            "Communication",
            "standby mode",
            "munge",
            "Munge",
        ]) =>
        {
            Submission::Unknown(said)
        }
        (1 | 255, _) if !said.is_empty() => Submission::Refused(said),
        (status, _) => Submission::Unknown(reply.complaint_or(&format!("sbatch ended with status {status}"))),
    }
}

/// Returns `None` for a job that lives, which is also the safe reading of a state that is new to us.
fn ending(state: &str) -> Option<Ending> {
    Some(match state.split([' ', '+']).next()? {
        "COMPLETED" => Ending::Completed,
        "FAILED" => Ending::Failed,
        "CANCELLED" => Ending::Cancelled,
        "TIMEOUT" | "DEADLINE" => Ending::TimeLimit,
        "OUT_OF_MEMORY" => Ending::OutOfMemory,
        "NODE_FAIL" | "BOOT_FAIL" => Ending::NodeFailure,
        "PREEMPTED" => Ending::Preempted,
        _ => return None,
    })
}

/// Reads `7`, or a list such as `2-9,20%2` for tasks that never started.
fn tasks(text: &str) -> impl Iterator<Item = u32> {
    let ranges = text.trim_matches(['[', ']']).split('%').next().unwrap_or_default().split(',');
    ranges.filter_map(|range| task_range(range, MAX_TASK_INDEX)).flatten()
}

/// Reads what squeue printed for each cluster.
///
/// Slurm counts submitted jobs by QOS and account, so others' may not count at all. Only the `open` batches' are
/// counted as live, and sbatch tells if more than those stand in the way.
pub fn queue(text: &str, open: &[&Batch]) -> Listing {
    let (mut queue, mut cluster, mut hidden) = (Listing::default(), "", Vec::new());
    for line in text.lines() {
        cluster = line.strip_prefix(CLUSTER).unwrap_or(cluster);
        hidden.extend(line.strip_prefix("Hidden|").and_then(|rest| rest.split_once('|')));
        let &[number, index, state, reason, rest] = line.splitn(5, '|').collect::<Vec<_>>().as_slice() else {
            continue;
        };
        // The rest is the job's name and its script. A site's submit filter may have changed the name.
        let name = rest.split('|').next().unwrap_or_default().trim();
        let is_own = |batch: &&&Batch| {
            batch.token == name || rest.trim_end().ends_with(&format!("/{}/job.sh", batch.folder()))
        };
        let batch = open.iter().find(is_own);
        let phase = match ending(state) {
            Some(ending) => Phase::Ended(ending),
            None if state == "PENDING" || state.starts_with("REQUEUE") || state == "SPECIAL_EXIT" => {
                Phase::Waiting((reason != "None").then(|| reason.to_owned()))
            }
            None if state == "SUSPENDED" || state == "STOPPED" => Phase::Suspended,
            None => Phase::Running,
        };
        queue.live += usize::from(batch.is_some() && !matches!(phase, Phase::Ended(_)));
        let is_single = index == "N/A";
        let job = Address { number: number.trim(), is_single, cluster }.to_string();
        let listed = tasks(if is_single { "0" } else { index }).map(|task| Listed {
            task,
            job: job.clone(),
            phase: phase.clone(),
        });
        queue.jobs.entry(batch.map_or(name, |batch| &batch.token).to_owned()).or_default().extend(listed);
    }
    for (owner, folder) in hidden {
        let unseen =
            |batch: &&&Batch| folder.ends_with(&batch.folder()) && !queue.jobs.contains_key(&batch.token);
        if let Some(batch) = open.iter().find(unseen) {
            queue
                .elsewhere
                .insert(batch.token.clone(), format!("the account of {owner} (PrivateData hides its jobs)"));
        }
    }
    queue
}

/// Reads from sacct how jobs ended, by their names and tasks.
pub fn accounts(text: &str) -> BTreeMap<(String, u32), Ending> {
    let mut endings = BTreeMap::new();
    for line in text.lines() {
        let &[id, state, name] = line.splitn(3, '|').collect::<Vec<_>>().as_slice() else { continue };
        if let Some(ending) = ending(state) {
            let index = id.split_once('_').map_or("0", |(_, index)| index);
            endings.extend(tasks(index).map(|task| ((name.trim().to_owned(), task), ending)));
        }
    }
    endings
}

/// To a job's script every ending looks the same. Slurm writes the cause into its log, which outlasts the queue.
pub fn ending_in_log(log: &str) -> Option<Ending> {
    let signs = [
        ("oom-kill event", Ending::OutOfMemory),
        ("oom_kill event", Ending::OutOfMemory),
        ("Exceeded job memory limit", Ending::OutOfMemory),
        ("exceeded memory limit", Ending::OutOfMemory),
        ("DUE TO TIME LIMIT", Ending::TimeLimit),
        ("DUE TO NODE FAILURE", Ending::NodeFailure),
        ("DUE TO PREEMPTION", Ending::Preempted),
        ("DUE TO JOB REQUEUE", Ending::Requeued),
        (" CANCELLED AT ", Ending::Cancelled),
    ];
    let from_slurm = || log.lines().filter(|line| line.contains("slurmstepd") || line.contains("error:"));
    signs.into_iter().find(|(sign, _)| from_slurm().any(|line| line.contains(sign))).map(|(_, ending)| ending)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn outcome(status: i32, stdout: &str, stderr: &str) -> String {
        crate::scheduler::outcome(&crate::scheduler::slurm::Slurm, status, stdout, stderr)
    }

    #[test]
    fn the_id_is_found_among_banners_and_refusals_are_told_apart() {
        assert_eq!(outcome(0, "123;cluster\n", ""), "123");
        assert_eq!(
            outcome(0, "Welcome, quota 93%\n7 days to maintenance\n123\nBye\n", "sbatch: Warning: x"),
            "123"
        );
        assert_eq!(outcome(0, "Welcome, quota 93%3\n", ""), "unknown");
        let policy = "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";
        assert_eq!(
            outcome(1, "", &format!("sbatch: error: QOSMaxSubmitJobPerUserLimit\n{policy}")),
            "deferred"
        );
        assert_eq!(
            outcome(1, "", &format!("sbatch: error: QOSMaxWallDurationPerJobLimit\n{policy}")),
            "refused"
        );
        assert_eq!(
            outcome(
                1,
                "",
                "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation"
            ),
            "unknown"
        );
        assert_eq!(outcome(255, "", "sbatch: unrecognized option '--bogus'"), "refused");
    }

    #[test]
    fn unknown_states_live_and_ranges_of_tasks_are_expanded() {
        let queue = queue(
            "CLUSTER: lab\n4|0|EXPEDITING|None|a|/b\n4|1|PENDING|Priority|a|/b\n5|N/A|FAILED|x|other\n",
            &[],
        );
        let phases: Vec<&Phase> = queue.jobs["a"].iter().map(|listed| &listed.phase).collect();
        assert_eq!(phases, [&Phase::Running, &Phase::Waiting(Some("Priority".to_owned()))]);
        let endings = accounts("11_0|TIMEOUT|a\n11_[2-3,7%2]|CANCELLED by 0|a\n11_1|RUNNING|a\n");
        assert_eq!(endings.keys().map(|key| key.1).collect::<Vec<_>>(), [0, 2, 3, 7]);
        assert_eq!(endings[&("a".to_owned(), 7)], Ending::Cancelled);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn printed_jobs_are_read_back(
            (id, name) in (1..1u32 << 26, "[a-z][a-z_ é]{0,8}[a-z]"),
            ranges in prop::collection::vec((0..999u32, 0..9u32, 1..4usize), 1..4),
            banner in "([A-Z][a-z0-9 %]{0,12}\n){0,2}",
        ) {
            prop_assert_eq!(outcome(0, &format!("{banner}{id};lab\n{banner}"), ""), id.to_string());
            let written: Vec<_> = ranges.iter().map(|(first, more, step)| format!("{first}-{}:{step}", first + more)).collect();
            let written = written.join(",") + "%2";
            let tasks: Vec<u32> = ranges.iter().flat_map(|&(first, more, step)| (first..=first + more).step_by(step)).collect();
            let waiting = |&task: &u32| Listed { task, job: id.to_string(), phase: Phase::Waiting(Some("Priority".to_owned())) };
            let listed = queue(&format!("{banner}{id}|{written}|PENDING|Priority|{name}|/x|y\n"), &[]).jobs;
            prop_assert_eq!(listed, BTreeMap::from([(name.clone(), tasks.iter().map(waiting).collect())]));
            let ended = tasks.iter().map(|task| ((name.clone(), *task), Ending::Cancelled));
            prop_assert_eq!(accounts(&format!("{banner}{id}_[{written}]|CANCELLED by 7|{name}\n")), ended.collect());
            let log = format!("{banner}slurmstepd: error: *** JOB {id} ON n1 CANCELLED AT 12:00 DUE TO TIME LIMIT ***\n");
            prop_assert_eq!((ending_in_log(&log), ending_in_log(&banner)), (Some(Ending::TimeLimit), None));
        }

        #[test]
        fn no_reply_invents_a_job(text in r"([|_\[\]%:,\n-]|[0-9]{1,3},|PENDING|FAILED|é){0,30}") {
            prop_assert!(queue(&text, &[]).jobs.len() <= text.lines().count());
            prop_assert!(accounts(&text).is_empty() || text.contains("FAILED"));
        }
    }
}
