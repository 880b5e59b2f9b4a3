//! The spec that `init --from` writes for a job script. Nothing of the script is executed.

mod program;
mod sizes;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use regex::Captures;
use serde_json::json;

use super::files::{Gatherer, normal};
use super::statements::{Statement, statements};
use super::{SpecText, launch};
use crate::error::{Error, Result, SourceFile};
use crate::readings::pattern;
use crate::scheduler::request::JobRequest;
use crate::shell::{self, Simple, quote};

pub struct Converted {
    pub text: String,
    pub site: &'static str,
    /// How many of the files that the script names are there.
    pub files_found: usize,
    /// What the spec lacks, or what its author must look at.
    pub left_out: Vec<String>,
}

struct Converter {
    request: JobRequest,
    /// The script's working folder, unless it has gone to one that only the job can find.
    folder: Option<PathBuf>,
    /// The variables whose values are known and hold nothing that the shell would act on.
    values: IndexMap<String, String>,
    env: IndexMap<String, String>,
    modules: Vec<String>,
    omp_threads: Option<String>,
}

/// Whether it is exported, the name, and the value without its quotes.
fn assignment(text: &str) -> Option<(bool, &str, &str)> {
    let found = pattern!(r#"^(export\s+)?([A-Za-z_]\w*)=(?:"([^"]*)"|'([^'$]*)'|([^\s;&|'"]*));?$"#)
        .captures(text)?;
    let value = found.get(3).or(found.get(4)).or(found.get(5))?;
    Some((found.get(1).is_some(), found.get(2)?.as_str(), value.as_str()))
}

impl Converter {
    /// Puts placeholders for the job's sizes, and with `knows_values` the values of the script's own variables.
    fn expanded(&self, text: &str, knows_values: bool) -> String {
        let replace = |found: &Captures| {
            let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
            let of_job = self.request.variables.iter().find(|(known, _)| *known == name);
            let parameter = of_job
                .map(|(_, parameter)| *parameter)
                .filter(|it| *it != "task" || self.request.array_start.is_some());
            let value =
                self.values.get(name).filter(|_| knows_values || name == self.request.folder_variable);
            let is_in_single_quotes = text[..found.get_match().start()].matches('\'').count() % 2 == 1;
            // The folder's value is quoted already.
            let is_in_quotes = name == self.request.folder_variable
                && text[..found.get_match().start()].matches('"').count() % 2 == 1;
            let value = value.map(|value| {
                if is_in_quotes && value.contains('\'') { format!("\"{value}\"") } else { value.clone() }
            });
            let new = value.or(parameter.map(|parameter| format!("{{{{{parameter}}}}}")));
            new.filter(|_| !is_in_single_quotes).unwrap_or_else(|| found[0].to_owned())
        };
        pattern!(r"\$(?:\{(\w+)(?::-1)?\}|(\w+))").replace_all(text, replace).into_owned()
    }

    /// Returns the statement as a hook must have it, unless a key of the spec has taken it.
    fn take(&mut self, statement: &Statement, has_plain_modules: bool) -> Option<String> {
        let text = self.expanded(&statement.text, false);
        if statement.is_block || assignment(&text).is_none() {
            // What the shell has yet to work out replaces any earlier value.
            for found in pattern!(r"(?:^|[\s;])(\w+)\+?=").captures_iter(&text) {
                self.values.shift_remove(&found[1]);
            }
        }
        if let Some((is_exported, name, value)) = assignment(&statement.text) {
            let value = self.expanded(value, true);
            let is_known = pattern!(r"^([\w@%+=:,./ -]|\{\{\w+\}\})*$").is_match(&value);
            self.values.shift_remove(name);
            self.values.extend(is_known.then(|| (name.to_owned(), value.clone())));
            if name == "OMP_NUM_THREADS" {
                self.values.insert(name.to_owned(), "{{threads}}".to_owned());
                self.omp_threads = Some(value);
                return None;
            } else if self.request.variables.iter().any(|(known, _)| *known == name)
                && value.starts_with("{{")
            {
                return None;
            } else if name == self.request.folder_variable && !is_known {
                self.values
                    .extend(self.folder.iter().map(|folder| (name.to_owned(), folder.display().to_string())));
                return None;
            } else if is_exported && is_known && !self.env.contains_key(name) {
                self.env.insert(name.to_owned(), value);
                return None;
            }
        }
        let known = self.expanded(&statement.text, true);
        match Vec::from_iter(known.split_whitespace())[..] {
            ["module", "load" | "add", ref names @ ..] if has_plain_modules => {
                self.modules.extend(names.iter().map(|name| name.to_string()));
                None
            }
            ["cd", ..] if Simple::of(known.split("||").next()?).is_some() => {
                let target = shlex::split(&known)
                    .and_then(|words| words.into_iter().nth(1))
                    .filter(|it| !it.contains(['$', '~', '`']));
                let next =
                    self.folder.as_ref().zip(target).map(|(folder, target)| normal(&folder.join(target)));
                self.folder = next.filter(|folder| folder.is_dir());
                self.folder.is_none().then(|| {
                    self.request.leave_out(&statement.text, "this is kept, but all runs then share that folder; name its files in `inputs` instead");
                    text
                })
            }
            _ => Some(text),
        }
    }
}

/// Leaves out the assignments that nothing needs any more, since their values were put in.
fn without_idle_assignments(lines: Vec<String>, rest: &str) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    for line in lines.into_iter().rev() {
        let is_idle = assignment(&line).is_some_and(|(is_exported, name, value)| {
            !is_exported
                && !name.ends_with("PATH")
                && !value.contains(['`', '('])
                && !rest.contains(name)
                && !kept.iter().any(|later| later.contains(name))
        });
        kept.extend((!is_idle).then_some(line));
    }
    kept.reverse();
    kept
}

/// `folder` is where the script would be submitted from. It and `spec_folder` are absolute.
pub fn convert(script: &SourceFile, folder: &Path, spec_folder: &Path) -> Result<Converted> {
    let mut request = crate::scheduler::read_request(&script.text).ok_or_else(|| {
        Error::input(format!("{} has no header for Slurm or PBS before its first command", script.name))
            .help("for a plain script, use `scalerun sweep`")
    })?;
    let mut body = statements(&script.text.replace("{{", r"\{{"));
    let stops_at_errors = body.iter().any(|it| pattern!(r"^set +(-\w*e|-o errexit)").is_match(&it.text));
    body.retain(|statement| !program::is_chatter(statement));
    let (line, after) = program::split_at_program(&mut body, &mut request)
        .ok_or_else(|| Error::input(format!("found no line in {} that starts a program", script.name)))?;
    // A list of modules is loaded before any hook, so it serves only if no other line prepares them.
    let has_plain_modules = body.iter().all(|it| {
        pattern!(r"^module +(load|add)( +\w[\w./+-]*)+$").is_match(&it.text)
            || !pattern!(r"\b(module|ml|source|MODULEPATH)\b|^\. ").is_match(&it.text)
    });
    let mut converter = Converter {
        folder: Some(normal(&folder.join(request.folder.as_deref().unwrap_or(".")))),
        values: IndexMap::from([(
            request.folder_variable.to_owned(),
            quote(&folder.to_string_lossy()).into_owned(),
        )]),
        request,
        env: IndexMap::new(),
        modules: Vec::new(),
        omp_threads: None,
    };
    let before =
        Vec::from_iter(body.iter().filter_map(|statement| converter.take(statement, has_plain_modules)));
    let later =
        Vec::from_iter(after.iter().map(|statement| converter.expanded(&statement.text, true))).join("\n");
    let mut after =
        Vec::from_iter(after.iter().map(|statement| converter.expanded(&statement.text, false))).join("\n");
    let launch = launch::read(&converter.expanded(&line, true));
    converter.settle_shape(&launch);
    let mut command = program::command(&launch, &later, &mut converter.request);
    if command.is_empty() {
        return Err(Error::input(format!("found no program in the line `{line}` of {}", script.name)));
    }
    let mut before =
        without_idle_assignments(before, &format!("{command} {after} {}", launch.options.join(" ")))
            .join("\n");
    let start = converter.folder.clone();
    let examples =
        Vec::from_iter(converter.request.array_start.map(|first| ("task".to_owned(), first.to_string())));
    let mut files = Gatherer {
        folder: start.as_deref().unwrap_or(folder),
        spec_folder,
        examples,
        binary: None,
        inputs: IndexMap::new(),
    };
    if start.is_some() {
        let program = command.split_whitespace().next().unwrap_or_default().trim_start_matches("./");
        let is_made_before = shell::commands::commands(&before)
            .iter()
            .flat_map(|it| it.words.iter().flatten())
            .any(|word| word.text().ends_with(program) || word.text() == "make");
        if !is_made_before {
            command = files.take_program(&command);
        }
        command = files.take_inputs(&command);
        before = files.take_inputs(&before);
        // Only the programs of the later lines are inputs, since their other files may be left from an earlier job.
        for line in later.lines().filter(|_| !later.contains("cd ")) {
            let own = launch::read(line).command;
            let is_program = |(place, word): &(usize, &str)| {
                *place == 0 && word.contains('/')
                    || *place == 1 && pattern!(r"\.(py|sh|pl|jl|R)$").is_match(word)
            };
            for (_, word) in own.split_whitespace().enumerate().filter(is_program) {
                after = after.replace(word, &files.take_inputs(&format!("run {word}"))["run ".len()..]);
            }
        }
    }

    let request = &mut converter.request;
    for line in before.lines().chain(after.lines()) {
        if launch::launcher_of(line).is_some() {
            request.leave_out(
                line.trim(),
                "this is kept, but only the largest launch is timed, and of several such the last",
            );
        } else if pattern!(
            r"^\s*(make|cmake|mpi(cc|cxx|f90|fort|icc)|gcc|g\+\+|gfortran|icc|ifort|nvcc|cc|ftn)\s"
        )
        .is_match(line)
        {
            request.leave_out(line.trim(), "this is kept, but is done before every run; move it to [build]");
        }
    }
    let missing = files
        .binary
        .as_ref()
        .filter(|path| !path.contains("{{") && !normal(&spec_folder.join(path)).is_file());
    let files_found = files.inputs.len() + usize::from(missing.is_none());
    if let Some(binary) = missing {
        request.leave_out(binary, "no such program is here yet; mend `binary`");
    }
    if command.starts_with(['$', '"'])
        || command.starts_with("eval ")
        || launch.launcher.is_some() && Simple::of(&command).is_none()
    {
        request.leave_out(
            &command,
            "check this command: under a launcher it must be one program with its arguments",
        );
    }
    let launcher = launch.launcher.map(|name| if name == "srun" { name } else { "mpirun" });
    let mut options = Vec::new();
    let mut srun_mpi = None;
    for option in &launch.options {
        match option.strip_prefix("--mpi").filter(|_| launcher == Some("srun")) {
            Some(value) => srun_mpi = Some(value.trim_start_matches(['=', ' '])),
            None if matches!(launch.launcher, Some("aprun" | "ibrun"))
                || pattern!(r"ppr:|[pP][eE]=|OMP_NUM_THREADS").is_match(option) =>
            {
                request.leave_out(option, "scalerun places the ranks and threads itself");
            }
            None => options.push(option.as_str()),
        }
    }
    if let Some(name @ ("aprun" | "ibrun")) = launch.launcher {
        request.leave_out(
            name,
            "mpirun stands in for it; if that cannot start ranks here, set the site's `launcher`",
        );
    }
    // A job script goes on after a line that fails, and a hook would not.
    if !stops_at_errors {
        let is_harmless =
            |line: &str| assignment(line).is_some() || line.starts_with("module ") || line.starts_with("cd ");
        for hook in [&mut before, &mut after].into_iter().filter(|hook| !hook.lines().all(is_harmless)) {
            hook.insert_str(0, "set +e\n");
        }
    }

    let mut spec = SpecText::default();
    let site = request.scheduler;
    let left_out = std::mem::take(&mut request.left_out);
    spec.line(&format!(
        "# From {}. Run it with: scalerun run study.toml --site {site}",
        script.name.escape_debug()
    ));
    if !left_out.is_empty() {
        spec.line("#\n# Not carried over as it was:");
    }
    left_out.iter().for_each(|remark| spec.line(&format!("#   {}", remark.replace(char::is_control, " "))));
    spec.table("run");
    spec.key("binary", json!(files.binary), "");
    spec.key("command", json!(command), "");
    spec.key("inputs", json!(Vec::from_iter(files.inputs.keys())), "");
    spec.line("# Each run starts in an empty folder: name all files that the program reads in `inputs`.");
    spec.key("before", json!(before), "");
    spec.key("after", json!(after), "");
    spec.key("timeout", json!(request.timeout), "of each run");
    spec.key("memory", json!(request.memory), "on each node");
    spec.key("repeat", json!(1), "3 or more give intervals");
    converter.env.iter().for_each(|(name, value)| spec.line(&format!("env.{name} = {}", json!(value))));
    converter.write_matrix(&mut spec, launcher.is_some());
    if let Some(mpi) = srun_mpi {
        spec.table("plugins.srun");
        spec.key("mpi", json!(mpi), "");
    }
    let request = &converter.request;
    spec.table(&format!("sites.{site}"));
    request.site_keys.iter().for_each(|(key, value)| spec.key(key, json!(value), ""));
    spec.key("submit_args", json!(request.submit_args), "");
    spec.key("modules", json!(converter.modules), "");
    spec.key("launcher", json!(launcher.filter(|name| *name != request.usual_launcher)), "");
    spec.key("launcher_args", json!(options.join(" ")), "");
    spec.line(
        "# exclusive = false                     # share nodes with other jobs, which disturbs the times",
    );
    Ok(Converted { text: spec.finish(), site, files_found, left_out })
}
