//! What a job asks Slurm for, and which of sbatch's options a study may not touch.

use indexmap::IndexSet;

use crate::error::{Error, Result};
use crate::model::allocation::Allocation;

/// Replacing one of these would hide a job from scalerun, or break the order of builds and runs.
const OURS: [(&str, &str); 13] = [
    ("job-name", "J"),
    ("array", "a"),
    ("output", "o"),
    ("error", "e"),
    ("dependency", "d"),
    ("chdir", "D"),
    ("wait", "W"),
    ("wrap", ""),
    ("test-only", ""),
    ("requeue", ""),
    ("open-mode", ""),
    ("parsable", ""),
    ("clusters", "M"),
];
/// These follow from the study, each from the key beside it.
const DERIVED: [(&str, &str, &str); 5] = [
    ("time", "t", "`timeout` and `job_time`"),
    ("nodes", "N", "`nodes`"),
    ("ntasks", "n", "`ranks`"),
    ("ntasks-per-node", "", "`ranks_per_node`"),
    ("cpus-per-task", "c", "`threads`"),
];

/// The options that choose where and as whom a job runs.
const CHOICES: [(&str, &str); 5] =
    [("partition", "p"), ("account", "A"), ("qos", "q"), ("constraint", "C"), ("reservation", "")];

/// The letter for one of `CHOICES`, which is empty for any other option.
pub fn short_name(long: &str) -> &'static str {
    CHOICES.iter().find(|(name, _)| *name == long).map_or("", |(_, short)| short)
}

/// An allocation in the words of sbatch.
pub struct Sbatch<'a>(pub &'a Allocation);

/// Whether `word` is this option. sbatch takes any unambiguous start of a long option. A short one may have its value
/// glued to it, and may follow the letters that take no value.
fn spells(word: &str, long: &str, short: &str) -> bool {
    match word.strip_prefix("--") {
        Some(rest) => {
            rest.split(['=', ' ']).next().is_some_and(|name| !name.is_empty() && long.starts_with(name))
        }
        None => {
            !short.is_empty()
                && word
                    .strip_prefix('-')
                    .is_some_and(|rest| rest.trim_start_matches(['H', 'O', 'Q', 's', 'v']).starts_with(short))
        }
    }
}

/// Refuses a word that neither `submit_args` nor a site's own header may hold.
pub fn refuse_ours(word: &str) -> Result<()> {
    if ["hetjob", "packjob", ":"].contains(&word) {
        return Err(Error::input(format!(
            "`{word}` asks for a heterogeneous job, which scalerun cannot submit"
        ))
        .help("ask for one kind of node, and give the ranks their roles in the command"));
    }
    match OURS.iter().find(|(long, short)| spells(word, long, short)) {
        Some(("requeue", _)) => {
            Err(Error::input(format!("`{word}` would run a job again in the same folders"))
                .help("remove it: scalerun tries lost runs again itself, up to `retries` times"))
        }
        Some((long, _)) => {
            Err(Error::input(format!("`{word}` would replace --{long}, which scalerun needs for itself"))
                .help("remove it"))
        }
        None => Ok(()),
    }
}

/// Refuses a word that `submit_args` may not hold.
pub fn check(word: &str) -> Result<()> {
    refuse_ours(word)?;
    match DERIVED.iter().find(|(long, short, _)| spells(word, long, short)) {
        Some((long, _, key)) => {
            Err(Error::input(format!("`{word}` would replace --{long}"))
                .help(format!("it follows from {key}")))
        }
        None => Ok(()),
    }
}

/// The words of an item of `submit_args`, where people also write "-C skylake" as one.
pub fn words_of(item: &str) -> Vec<String> {
    match item.split_once(' ') {
        Some((option, value)) if option.starts_with('-') && !option.contains('=') => {
            vec![option.to_owned(), value.trim().to_owned()]
        }
        _ => vec![item.to_owned()],
    }
}

/// On a `#SBATCH` line a bare space ends a value, `#` cuts it off, `'` is an error and `\` escapes.
pub fn quoted(value: &str) -> String {
    if crate::shell::quote(value) == value {
        value.to_owned()
    } else {
        format!("\"{}\"", value.replace('\\', r"\\").replace('"', "\\\""))
    }
}

/// The values that these words give an option, in any of its spellings. The last one counts.
pub fn values_of<'a>(words: &'a [String], long: &str, short: &str) -> Vec<&'a str> {
    let value = |(index, word): (usize, &'a String)| {
        let glued = match word.strip_prefix("--") {
            Some(rest) => rest.split_once('=').map_or("", |(_, value)| value),
            None => word.split_once(short).map_or("", |(_, value)| value),
        };
        if glued.is_empty() { words.get(index + 1).map(String::as_str) } else { Some(glued) }
    };
    words.iter().enumerate().filter(|(_, word)| spells(word, long, short)).filter_map(value).collect()
}

/// The words on a header's `#SBATCH` lines.
pub fn stated_in(header: &str) -> Vec<String> {
    header.lines().filter_map(|line| shlex::split(line.strip_prefix("#SBATCH")?)).flatten().collect()
}

/// Whether this option asks for GPUs in another way than `--gres`, and conflicts with it.
fn counts_gpus(word: &str) -> bool {
    word.starts_with("--gpus") || word.starts_with("-G")
}

impl Sbatch<'_> {
    /// The last `--gres` or `--mem` replaces those before it, so the study's own must come after the site's.
    fn last_words(&self, header: &[String]) -> Vec<String> {
        let (stated, mut words) = ([header, &self.extra_words()].concat(), Vec::new());
        let gpus = self.0.gpus;
        if gpus > 0 && !stated.iter().any(|word| counts_gpus(word)) {
            let lists = values_of(&stated, "gres", "");
            let is_gpu =
                |resource: &&str| resource.trim_start_matches("gres/").split(':').next() == Some("gpu");
            let (asked, others): (Vec<&str>, Vec<&str>) =
                lists.iter().flat_map(|list| list.split(',')).partition(is_gpu);
            // The site may name a kind of GPU, or need all of a node's to be asked for.
            let asked = asked.last().copied().unwrap_or("gpu");
            let counted =
                asked.rsplit_once(':').and_then(|(kind, count)| Some((kind, count.parse::<u32>().ok()?)));
            let (kind, count) = counted.unwrap_or((asked, 1));
            let mut all = IndexSet::<&str>::from_iter(others);
            let own = format!("{kind}:{}", count.max(gpus));
            all.insert(&own);
            let merged = Vec::from_iter(all).join(",");
            words.extend(lists.last().filter(|last| **last != merged).map(|_| format!("--gres={merged}")));
        }
        if let Some(memory) = self.0.memory.map(|mebibytes| format!("{mebibytes}M")) {
            let last = values_of(&stated, "mem", "").pop();
            words.extend(last.filter(|last| *last != memory).map(|_| format!("--mem={memory}")));
        }
        words
    }

    /// The options that follow from the study, each as its long name, its short name and its value.
    fn settings(&self) -> Vec<(&str, &str, Option<String>)> {
        let mut settings = vec![
            ("nodes", "N", Some(self.0.nodes.to_string())),
            ("ntasks-per-node", "n", Some(self.0.tasks_per_node.to_string())),
            ("cpus-per-task", "c", Some(self.0.cpus_per_task.to_string())),
            ("time", "t", Some(self.0.time())),
        ];
        settings.extend(self.0.memory.map(|mebibytes| ("mem", "", Some(format!("{mebibytes}M")))));
        let states_gpus = self.extra_words().iter().any(|word| counts_gpus(word));
        settings.extend(self.0.needs_whole_cores.then(|| ("threads-per-core", "", Some("1".to_owned()))));
        settings.extend(
            (self.0.gpus > 0 && !states_gpus).then(|| ("gres", "G", Some(format!("gpu:{}", self.0.gpus)))),
        );
        settings.extend(self.0.exclusive.then_some(("exclusive", "", None)));
        settings
            .extend(self.0.options.iter().map(|(key, value)| (*key, short_name(key), Some(value.clone()))));
        settings
    }

    /// What follows `#SBATCH` on each line.
    pub fn directives(&self) -> Vec<String> {
        let line = |(long, _, value): (&str, &str, Option<String>)| match value {
            Some(value) => format!("--{long}={}", quoted(&value)),
            None => format!("--{long}"),
        };
        let extra = self
            .extra_words()
            .chunk_by(|_, next| !next.starts_with('-'))
            .map(|words| words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>();
        self.settings().into_iter().map(line).chain(extra).collect()
    }

    /// The words of `submit_args`.
    pub fn extra_words(&self) -> Vec<String> {
        self.0.extra.iter().flat_map(|item| words_of(item)).collect()
    }

    /// What a site's own header leaves out goes on the command line, so that no key is silently lost.
    pub fn arguments_beside(&self, header: &str) -> Vec<String> {
        let words = stated_in(header);
        let is_stated = |long: &str, short: &str| {
            let states = |word: &String| {
                spells(word, long, short)
                    || (long == "gres" && word.starts_with("--gpus"))
                    || (long == "mem" && word.starts_with("--mem-per"))
            };
            words.iter().any(states)
        };
        let left_out = self.settings().into_iter().filter(|(long, short, _)| !is_stated(long, short));
        let mut arguments: Vec<String> = left_out
            .map(|(long, _, value)| {
                format!("--{long}{}", value.map(|value| format!("={value}")).unwrap_or_default())
            })
            .collect();
        if !self.extra_words().iter().all(|word| words.contains(word)) {
            arguments.extend(self.extra_words());
        }
        arguments.extend(self.last_words(&words));
        arguments
    }

    /// The variables that would beat a line of the header. A site's other defaults are left alone.
    pub fn overriding_variables(&self) -> Vec<String> {
        let mut names = vec!["ARRAY_INX", "WAIT", "TIMELIMIT", "EXPORT", "ERROR", "SIGNAL", "REQUEUE"];
        names.extend(self.0.memory.iter().flat_map(|_| ["MEM_PER_NODE", "MEM_PER_CPU", "MEM_PER_GPU"]));
        names.extend((self.0.gpus > 0).then_some("GRES"));
        let extra = self.extra_words();
        let chosen = CHOICES.iter().filter(|(long, short)| !values_of(&extra, long, short).is_empty());
        names.extend(chosen.map(|(long, _)| *long));
        names
            .into_iter()
            .chain(self.0.options.keys().copied())
            .map(|name| format!("SBATCH_{}", name.to_uppercase()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn the_studys_gpus_and_memory_outlast_the_sites_own_words() {
        for (extra, header, last) in [
            ("--gres=scratch:1", "", "--gres=scratch:1,gpu:2"),
            ("--gres gpu:a100:1", "", "--gres=gpu:a100:2"),
            ("--gres=gpu:4", "", ""),
            ("", "#SBATCH --gres=gpu:a100,nvme:5 --mem=1G", "--gres=nvme:5,gpu:a100:2 --mem=64M"),
            ("--gpus-per-node=2 --mem 64M", "", ""),
        ] {
            let extra = shlex::split(extra).unwrap();
            let allocation = Allocation { gpus: 2, memory: Some(64), extra, ..Allocation::default() };
            assert_eq!(Sbatch(&allocation).last_words(&stated_in(header)).join(" "), last);
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_header_states_each_value_whole(value in r#"[a-z "'\\#&|=é]{1,8}"#) {
            let allocation = Allocation {
                options: [("constraint", value.clone())].into(),
                extra: vec![format!("--comment={value}")],
                ..Allocation::default()
            };
            let lines: Vec<_> = Sbatch(&allocation).directives().iter().map(|line| format!("#SBATCH {line}\n")).collect();
            prop_assert_eq!(Sbatch(&allocation).arguments_beside(&lines.concat()), [""; 0]);
            let without_both = Sbatch(&allocation).arguments_beside(&lines[..lines.len() - 2].concat());
            prop_assert_eq!(without_both, [format!("--constraint={value}"), format!("--comment={value}")]);
        }
    }
}
