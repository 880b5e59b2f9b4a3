//! Reads the `#PBS` lines of a user's own job script.

use super::DIALECT;
use crate::scheduler::request::{JobRequest, NO_MAIL, OURS, header_words};

const VARIABLES: [(&str, &str); 6] = [
    ("PBS_NP", "ranks"),
    ("PBS_NUM_NODES", "nodes"),
    ("PBS_NUM_PPN", "ranks_per_node"),
    ("NCPUS", "threads"),
    ("PBS_ARRAY_INDEX", "task"),
    ("PBS_ARRAYID", "task"),
];

fn read_resource(request: &mut JobRequest, resource: &str) {
    let option = &format!("-l {resource}");
    let (name, value) = resource.split_once('=').unwrap_or((resource, ""));
    match name {
        "walltime" => {
            let seconds = crate::model::clock::seconds(value).filter(|seconds| *seconds >= 1.0);
            let clock = |all: u64| format!("{:02}:{:02}:{:02}", all / 3600, all / 60 % 60, all % 60);
            request.timeout = seconds.map(|seconds| clock(seconds as u64));
            if seconds.is_none() {
                request.leave_out(option, "this is no time, so set `timeout` yourself");
            }
        }
        "select" | "nodes" => {
            let (chunk, others) = value.split_once('+').unwrap_or((value, ""));
            if !others.is_empty() {
                request.leave_out(&format!("+{others}"), "a study has one kind of node");
            }
            for part in chunk.split(':') {
                match part.split_once('=') {
                    None if part.starts_with(|it: char| it.is_ascii_digit()) => {
                        request.set_count("nodes", part, option)
                    }
                    Some(("mpiprocs" | "ppn" | "ompthreads" | "ncpus" | "ngpus" | "gpus" | "mem", _)) => {
                        read_resource(request, part)
                    }
                    Some(_) => {
                        let constraint = request.site_keys.entry("constraint").or_default();
                        *constraint += &format!("{}{part}", if constraint.is_empty() { "" } else { ":" });
                    }
                    None => request.leave_out(part, "name the kind of node in `constraint`"),
                }
            }
        }
        "mpiprocs" | "ppn" => request.set_count("ranks_per_node", value, option),
        "ompthreads" => request.set_count("threads", value, option),
        "ngpus" | "gpus" => request.set_count("gpus", value, option),
        "ncpus" => request.cpus = value.parse().ok(),
        "mem" => request.memory = Some(value.to_uppercase()),
        _ if DIALECT.check(option).is_err() => request.leave_out(option, OURS),
        _ => request.submit_args.push(option.clone()),
    }
}

pub fn read(script: &str) -> Option<JobRequest> {
    let words = header_words(script, DIALECT.prefix);
    let mut request = JobRequest {
        scheduler: "pbs",
        usual_launcher: "mpirun",
        folder_variable: "PBS_O_WORKDIR",
        variables: &VARIABLES,
        ..JobRequest::default()
    };
    for setting in DIALECT.settings_in(&words) {
        let option = &setting.join(" ");
        let value = setting.get(1).cloned().unwrap_or_default();
        match setting[0].as_str() {
            "-l" => value.split(',').for_each(|resource| read_resource(&mut request, resource)),
            "-q" => drop(request.site_keys.insert("partition", value)),
            "-A" => drop(request.site_keys.insert("account", value)),
            "-J" | "-t" => request.set_array(&value, option),
            "-N" | "-o" | "-e" | "-j" | "-k" | "-S" | "-V" | "-r" => {}
            "-m" | "-M" => request.leave_out(option, NO_MAIL),
            "-v" => request.leave_out(option, "set such variables in `env`"),
            _ if DIALECT.check(option).is_err() => request.leave_out(option, OURS),
            _ => request.submit_args.push(option.clone()),
        }
    }
    (!words.is_empty()).then_some(request)
}
