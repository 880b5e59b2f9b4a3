//! `[analyze.steps]`: the user's own bash, run here on the results.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::analysis::View;
use crate::campaign::Campaign;
use crate::decide::ready;
use crate::error::{OnDisk, Result};
use crate::model::dataset::Dataset;
use crate::model::digest::Digest;
use crate::model::value::Value;
use crate::output::{self, Format};
use crate::store::layout;

/// A step that has succeeded has this file in its folder. It holds the key of what the step was given.
const PROOF: &str = ".succeeded";

pub struct Analyzed {
    pub name: String,
    pub dir: PathBuf,
    /// `None` if it had already succeeded on these results.
    pub status: Option<std::process::ExitStatus>,
}

/// Ends a step's whole group if scalerun is interrupted while it waits.
struct ProcessGroup(Option<rustix::process::Pid>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let _ = self.0.map(|group| rustix::process::kill_process_group(group, rustix::process::Signal::KILL));
    }
}

impl Campaign {
    /// Runs each step that has not yet succeeded on these results, and stops at the first that fails.
    pub async fn analyze(&self, datasets: &[Dataset]) -> Result<Vec<Analyzed>> {
        let steps = self.plan.analyze_steps();
        if steps.is_empty() {
            return Ok(Vec::new());
        }
        let (folder, spec_dir) = (self.dir.join(layout::ANALYSIS), self.stored.spec_dir(&self.dir));
        let results = self.dir.join(layout::ANALYSIS_VALUES);
        let table = output::views::view_of_cases(View::Values, datasets);
        fs::create_dir_all(&folder)
            .and_then(|()| output::write(&table, Format::Csv, &mut File::create(&results)?))
            .on("write", &results)?;
        let mut key = Digest::of_file(&results).on("read", &results)?;
        let mut outcomes = Vec::new();
        let (graph, mut succeeded, mut failed) = (&self.plan.graph, Vec::new(), Vec::new());
        while let Some(step) = ready::next_analyze_step(graph, &succeeded, &failed) {
            let (name, template) = &steps[step as usize];
            let command = template.shell(&|name: &str| {
                if let Some(value) = self.plan.cases[0].study.site_values.values.get(name) {
                    return Ok(Some(value.clone()));
                }
                let path = if name == "results" { &results } else { &spec_dir };
                Ok(Some(Value::text(path.to_string_lossy())))
            })?;
            // A script beside the spec is part of the step, and so is every step before it.
            let words = shlex::split(&command).unwrap_or_default();
            let scripts = words.iter().map(Path::new).filter(|path| {
                path.starts_with(&spec_dir)
                    && !path.starts_with(&self.dir)
                    && path.extension().is_some_and(is_script)
            });
            key = Digest::of(format!(
                "{key} {} {:?}",
                template.place.text(),
                scripts.map(|path| Digest::of_file(path).ok()).collect::<Vec<_>>()
            ));
            let dir = folder.join(name);
            let proof = dir.join(PROOF);
            let mut status = None;
            if fs::read_to_string(&proof).ok() != Some(key.to_string()) {
                // What later steps made came from this step's old files.
                for later in graph.analyze_order().into_iter().filter(|later| !succeeded.contains(later)) {
                    let _ = fs::remove_file(folder.join(&steps[later as usize].0).join(PROOF));
                }
                if status.insert(execute(&command, &dir).await?).success() {
                    fs::write(&proof, key.to_string()).on("write", &proof)?;
                }
            }
            outcomes.push(Analyzed { name: name.clone(), dir, status });
            if status.is_none_or(|status| status.success()) {
                succeeded.push(step)
            } else {
                failed.push(step)
            }
        }
        Ok(outcomes)
    }
}

/// Only scripts count as part of a step. If a file that it writes counted, it would run again every time.
fn is_script(extension: &std::ffi::OsStr) -> bool {
    ["py", "sh", "bash", "R", "r", "jl", "awk", "pl", "gp", "gnuplot", "m", "ipynb"]
        .iter()
        .any(|script| extension == *script)
}

async fn execute(command: &str, dir: &Path) -> Result<std::process::ExitStatus> {
    let log =
        |name: &str| fs::create_dir_all(dir).and_then(|()| File::create(dir.join(name))).on("write in", dir);
    let mut bash = tokio::process::Command::from(crate::shell::bash::for_user_code(command));
    bash.stdin(Stdio::null()).stdout(log("stdout")?).stderr(log("stderr")?);
    let mut child = bash.current_dir(dir).process_group(0).spawn().on("run bash in", dir)?;
    let _group = ProcessGroup(child.id().and_then(|pid| rustix::process::Pid::from_raw(pid as i32)));
    child.wait().await.on("run bash in", dir)
}
