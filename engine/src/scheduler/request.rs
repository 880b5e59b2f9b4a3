//! What the header of a user's own job script asks for, in a spec's words.

use indexmap::IndexMap;

#[derive(Clone, Default)]
pub struct JobRequest {
    pub scheduler: &'static str,
    /// The launcher that the scheduler's sites have unless they name one.
    pub usual_launcher: &'static str,
    /// Values of `nodes`, `ranks`, `ranks_per_node`, `threads` and `gpus`.
    pub shape: IndexMap<&'static str, u32>,
    /// The CPUs on each node, where the header does not say how the program uses them.
    pub cpus: Option<u32>,
    pub timeout: Option<String>,
    pub memory: Option<String>,
    /// The folder in which the script starts, if the header names one.
    pub folder: Option<String>,
    /// The first index of a job array.
    pub array_start: Option<u32>,
    pub site_keys: IndexMap<&'static str, String>,
    pub submit_args: Vec<String>,
    /// Each is an option and the reason.
    pub left_out: Vec<String>,
    /// The variable that holds the folder from which the job was submitted.
    pub folder_variable: &'static str,
    /// The job's variables that a parameter stands for.
    pub variables: &'static [(&'static str, &'static str)],
}

pub const NO_MAIL: &str = "a study has many jobs, and each would send mail";
pub const OURS: &str = "scalerun decides this itself";

impl JobRequest {
    pub fn leave_out(&mut self, option: &str, why: &str) {
        self.left_out.push(format!("`{option}`: {why}"));
    }

    /// A range such as `2-4` counts as its lower end.
    pub fn set_count(&mut self, name: &'static str, value: &str, option: &str) {
        match value.split('-').next().and_then(|least| least.parse().ok()).filter(|count| *count > 0) {
            Some(count) => drop(self.shape.insert(name, count)),
            None => self.leave_out(option, &format!("this is no count, so set `{name}` yourself")),
        }
    }

    pub fn set_array(&mut self, range: &str, option: &str) {
        self.array_start = range.split(['-', ',', '%']).next().and_then(|first| first.parse().ok());
        self.leave_out(option, "only its first index is in the matrix, as `task`");
    }
}

/// The words of the header's lines. Schedulers read none after the first command.
pub fn header_words(script: &str, prefix: &str) -> Vec<String> {
    let header = script.lines().map(str::trim).take_while(|line| line.is_empty() || line.starts_with('#'));
    let words = |line: &str| {
        shlex::split(line).unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect())
    };
    let lines =
        header.filter_map(|line| line.strip_prefix(prefix)).filter(|rest| rest.trim_start().starts_with('-'));
    lines.flat_map(words).collect()
}
