//! The line of a job script that starts the ranks: its launcher, that one's options, and the program's command.

use crate::readings::pattern;

const LAUNCHERS: [&str; 7] = ["srun", "mpirun", "mpiexec", "mpiexec_mpt", "orterun", "aprun", "ibrun"];
/// The options whose value may be the next word, besides the counts. Any other is taken to have none, unless a number follows.
const WITH_VALUE: &str = "mpi cpu-bind cpu_bind mem-bind gpu-bind hint distribution m bind-to map-by rank-by x hostfile machinefile \
                          f host hosts H export gres mem mem-per-cpu o output e error p partition A account t time J job-name \
                          wdir genvlist envlist launcher bootstrap cc prefix";
const WITH_TWO_VALUES: [&str; 4] = ["mca", "gmca", "genv", "env"];
/// scalerun chooses the hosts, and passes on the variables.
const SPARE: &str = "hostfile machinefile f host hosts H J job-name export genvall envall";

#[derive(Default)]
pub struct Launch {
    pub launcher: Option<&'static str>,
    /// The counts that its options give, as they are written.
    pub counts: Vec<(&'static str, String)>,
    pub options: Vec<String>,
    /// The options that send the output to a file.
    pub outputs: Vec<String>,
    pub command: String,
}

fn is_in(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

/// Splits off the first word, with its quotes and substitutions.
fn next_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    let word = pattern!(r#"^(\$\(\(.*?\)\)|\$\([^)]*\)|`[^`]*`|"[^"]*"|'[^']*'|\S)*"#).find(text);
    let (word, rest) = text.split_at(word.map_or(0, |word| word.end()));
    (word, rest.trim_start())
}

fn without_time(line: &str) -> &str {
    let time = pattern!(r"^\s*((/usr/bin/)?time(\s+-[pv])*\s+|exec\s+)?").find(line);
    &line[time.map_or(0, |time| time.end())..]
}

pub fn launcher_of(line: &str) -> Option<&'static str> {
    let program = next_word(without_time(line)).0.rsplit('/').next()?.split('.').next()?;
    LAUNCHERS.into_iter().find(|launcher| *launcher == program)
}

pub fn read(line: &str) -> Launch {
    let mut launch = Launch { launcher: launcher_of(line), ..Launch::default() };
    let mut rest = without_time(line);
    if launch.launcher.is_some() {
        rest = next_word(rest).1;
    }
    while let Some(launcher) = launch.launcher.filter(|_| rest.starts_with('-')) {
        let start = rest;
        let (option, after) = next_word(rest);
        rest = after;
        let bare = option.trim_start_matches('-');
        let glued =
            pattern!(r"^([nNc])(\d+|\$.*)$").captures(bare).map(|found| bare.split_at(found[1].len()));
        let (name, mut value) = glued.or(bare.split_once('=')).unwrap_or((bare, ""));
        let count = match name {
            "n" | "np" | "ntasks" => Some("ranks"),
            "N" | "nodes" if launcher == "srun" => Some("nodes"),
            "N" | "ppn" | "perhost" | "npernode" | "ntasks-per-node" | "tasks-per-node" => {
                Some("ranks_per_node")
            }
            "c" | "cpus-per-task" if launcher == "srun" => Some("threads"),
            "d" | "depth" if launcher != "mpirun" => Some("threads"),
            _ => None,
        };
        let is_number_next = next_word(rest).0.parse::<u32>().is_ok();
        if value.is_empty() && (count.is_some() || is_in(WITH_VALUE, name) || is_number_next) {
            (value, rest) = next_word(rest);
        } else if value.is_empty() && WITH_TWO_VALUES.contains(&name) {
            let (first, after) = next_word(rest);
            rest = if first.contains('=') { after } else { next_word(after).1 };
        }
        let written = start[..start.len() - rest.len()].trim_end().to_owned();
        match count {
            Some(count) => launch.counts.push((count, value.trim_matches('"').to_owned())),
            None if name.is_empty() || is_in(SPARE, name) || name == "x" && !value.contains('=') => {}
            None if is_in("o output e error", name) => launch.outputs.push(written),
            None => launch.options.push(written),
        }
    }
    launch.command = rest.trim_end_matches([' ', '&', ';']).to_owned();
    launch
}
