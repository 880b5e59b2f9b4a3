//! Reads the `#SBATCH` lines of a user's own job script.

use super::options;
use crate::scheduler::request::{JobRequest, NO_MAIL, OURS, header_words};

const LETTERS: [(char, &str); 15] = [
    ('N', "nodes"),
    ('n', "ntasks"),
    ('c', "cpus-per-task"),
    ('t', "time"),
    ('p', "partition"),
    ('A', "account"),
    ('q', "qos"),
    ('C', "constraint"),
    ('G', "gpus"),
    ('J', "job-name"),
    ('o', "output"),
    ('e', "error"),
    ('a', "array"),
    ('D', "chdir"),
    ('M', "clusters"),
];
const VARIABLES: [(&str, &str); 8] = [
    ("SLURM_NTASKS", "ranks"),
    ("SLURM_NPROCS", "ranks"),
    ("SLURM_NNODES", "nodes"),
    ("SLURM_JOB_NUM_NODES", "nodes"),
    ("SLURM_NTASKS_PER_NODE", "ranks_per_node"),
    ("SLURM_CPUS_PER_TASK", "threads"),
    ("SRUN_CPUS_PER_TASK", "threads"),
    ("SLURM_ARRAY_TASK_ID", "task"),
];

/// sbatch's time as a spec's: a lone number is minutes, and after days the hours come first.
fn timeout(text: &str) -> Option<String> {
    let (days, rest) = text.split_once('-').map_or((None, text), |(days, rest)| (Some(days), rest));
    let parts: Vec<u32> = rest.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let units: &[&str] = if days.is_some() || parts.len() == 3 { &["h", "m", "s"] } else { &["m", "s"] };
    let all = [(days.map_or(Some(0), |days| days.parse().ok())?, "d")]
        .into_iter()
        .chain(parts.into_iter().zip(units.iter().copied()));
    let text =
        String::from_iter(all.filter(|(count, _)| *count > 0).map(|(count, unit)| format!("{count}{unit}")));
    (!text.is_empty()).then_some(text)
}

pub fn read(script: &str) -> Option<JobRequest> {
    let words = header_words(script, "#SBATCH");
    let mut request = JobRequest {
        scheduler: "slurm",
        usual_launcher: "srun",
        folder_variable: "SLURM_SUBMIT_DIR",
        variables: &VARIABLES,
        ..JobRequest::default()
    };
    let mut gpus_in_all = None;
    let mut gpus_per_rank = None;
    for group in words.chunk_by(|_, next| !next.starts_with('-')) {
        let (name, glued) = match group[0].strip_prefix("--") {
            Some(long) => long.split_once('=').unwrap_or((long, "")),
            None => {
                let letter = LETTERS.iter().find(|(letter, _)| group[0][1..].starts_with(*letter));
                letter.map_or(("", ""), |(_, long)| (*long, group[0][2..].trim_start_matches('=')))
            }
        };
        let value = if glued.is_empty() { group.get(1).map_or("", String::as_str) } else { glued };
        let option = &group.join(" ");
        let last_number = value.rsplit(':').next().and_then(|count| count.parse::<u32>().ok());
        match name {
            "nodes" => request.set_count("nodes", value, option),
            "ntasks" => request.set_count("ranks", value, option),
            "ntasks-per-node" | "tasks-per-node" => request.set_count("ranks_per_node", value, option),
            "cpus-per-task" => request.set_count("threads", value, option),
            "time" => {
                request.timeout = timeout(value);
                if request.timeout.is_none() {
                    request.leave_out(option, "this is no time, so set `timeout` yourself");
                }
            }
            "mem" if value.starts_with(['1', '2', '3', '4', '5', '6', '7', '8', '9']) => {
                request.memory = Some(format!("{value}{}", if last_number.is_some() { "M" } else { "" }));
            }
            "gres" | "gpus-per-node" if name != "gres" || value.starts_with("gpu") => {
                let count = value.split(',').next().and_then(|first| first.rsplit(':').next()?.parse().ok());
                let count = count.unwrap_or(1);
                request.shape.insert("gpus", count);
                // A kind of GPU, or another resource, has no key of its own.
                if value != format!("gpu:{count}") && (name == "gres" || value.contains(':')) {
                    request.submit_args.push(format!("--{name}={value}"));
                }
            }
            "gpus" if !value.contains(':') && last_number.is_some() => gpus_in_all = last_number,
            "gpus-per-task" if last_number.is_some() => gpus_per_rank = last_number,
            "array" => request.set_array(value, option),
            "chdir" | "workdir" => request.folder = Some(value.to_owned()),
            "job-name" | "output" | "error" | "no-requeue" => {}
            "exclusive" if value.is_empty() => {}
            "mail-type" | "mail-user" => request.leave_out(option, NO_MAIL),
            "export" | "signal" => request.leave_out(option, OURS),
            "clusters" => request.leave_out(option, "name the cluster in SBATCH_CLUSTERS"),
            _ => match ["partition", "account", "qos", "constraint", "reservation"]
                .into_iter()
                .find(|key| *key == name)
            {
                Some(key) => drop(request.site_keys.insert(key, value.to_owned())),
                None if options::check(&group[0]).is_err() => request.leave_out(option, OURS),
                None if name.is_empty() || value.is_empty() => request.submit_args.push(option.clone()),
                None => request.submit_args.push(format!("--{name}={value}")),
            },
        }
    }
    if script
        .lines()
        .any(|line| line.starts_with("#SBATCH") && (line.contains("hetjob") || line.contains("packjob")))
    {
        request.leave_out("hetjob", "a study has one kind of node, so the job's parts were read as one");
    }
    let count = |name: &str| request.shape.get(name).copied();
    let nodes = count("nodes").unwrap_or(1);
    let on_a_node = count("ranks_per_node").unwrap_or(count("ranks").unwrap_or(1).div_ceil(nodes));
    let gpus = gpus_in_all
        .map(|all| all.div_ceil(nodes))
        .or(gpus_per_rank.map(|each| each.saturating_mul(on_a_node)));
    request.shape.extend(gpus.map(|gpus| ("gpus", gpus)));
    (!words.is_empty()).then_some(request)
}
