//! Furnishing a run's folder, and checking that what it reads is what was planned.

use std::collections::{BTreeMap, BTreeSet};

use super::Step;
use crate::job::timer;
use crate::model::digest::Digest;
use crate::model::files::Bundle;
use crate::plan::setting::Locations;
use crate::shell::{self, quote};

impl Step<'_> {
    /// These lines go before and after the command: a run that read other data than its key says must not count.
    pub(super) fn checks(&self) -> Vec<String> {
        let on_site = self
            .recipe
            .inputs
            .iter()
            .filter_map(|placed| Some((placed.input.stamp(), placed.input.site_path.as_ref()?)));
        let check = |(stamp, path): (String, &String)| {
            format!("sr_check_input {}", shell::words([&self.at.absolute(&stamp), path]))
        };
        let linked =
            self.recipe.inputs.iter().filter(|placed| !placed.copy && placed.input.site_path.is_none());
        let copies = shell::words(linked.map(|placed| self.at.absolute(&placed.input.files.folder())));
        let copies = (!copies.is_empty()).then(|| format!("sr_check_copies {copies}"));
        self.program_check().into_iter().chain(on_site.map(check)).chain(copies).collect()
    }

    /// The arguments of `sr_require_whole`, if the step reads any copy or prerequisite.
    pub(super) fn folders_read(&self) -> Option<String> {
        let recipe = &self.recipe;
        let Locations { prepared, build_dir, .. } = &self.locations;
        let made = prepared.iter().map(|(_, folder)| folder).chain(build_dir);
        let made = made.filter_map(|folder| folder.strip_prefix(self.at.root)?.strip_prefix('/'));
        let inputs = recipe.inputs.iter().filter(|placed| placed.input.site_path.is_none());
        let program = recipe.program.filter(|program| !self.at.runs_in_place(program));
        let copies = inputs
            .map(|placed| &placed.input.files)
            .chain(recipe.source)
            .chain(program.map(|program| &program.files))
            .chain(recipe.plugins.iter().map(|applied| &applied.plugin.files))
            .chain(recipe.is_wrapped().then(|| &*timer::SOURCE));
        let folders: BTreeSet<String> = made
            .filter(|folder| *folder != self.at.dir)
            .map(str::to_owned)
            .chain(copies.map(Bundle::folder))
            .collect();
        let folders = shell::words(folders);
        (!folders.is_empty()).then(|| format!("{:.16} {folders}", Digest::of(&folders)))
    }

    fn program_check(&self) -> Option<String> {
        let program = self.recipe.program.filter(|program| self.at.runs_in_place(program))?;
        Some(format!("sr_check_program {} {}", quote(&program.original), program.digest))
    }

    /// The lines that get a run's environment and folder ready, before any hook.
    pub(super) fn preparation(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let shape = self.setting.shape;
        if self.setting.study.site.queue.is_some() && !self.setting.is_launched() {
            lines.push(format!(
                "sr_tell_shape {} {} {}",
                shape.ranks, shape.ranks_per_node, self.setting.cpus_per_rank
            ));
            lines.extend((shape.threads > 1).then(|| format!("sr_check_cores {}", shape.threads)));
        }
        let codes = &self.setting.study.run.success_codes;
        if *codes != [0] {
            lines.push(format!("sr_success_codes=({})", shell::words(codes.iter().map(u32::to_string))));
        }
        lines.extend(self.taking_of_gpus());
        if let Some(program) = self.recipe.program.filter(|program| program.frozen) {
            let folder = self.at.absolute(&program.files.folder());
            lines
                .push(format!("sr_use_frozen {}", shell::words([&folder, &program.name, &program.original])));
        }
        lines.extend(self.checks());
        let paths =
            self.recipe.inputs.iter().flat_map(|placed| &placed.paths).chain(self.recipe.decks.keys());
        let folders: BTreeSet<&str> = paths.filter_map(|path| Some(path.rsplit_once('/')?.0)).collect();
        if !folders.is_empty() {
            lines.push(format!("mkdir -p -- {}", shell::words(folders)));
        }
        lines.extend(self.placing_of_inputs());
        lines.extend(
            self.recipe
                .decks
                .iter()
                .map(|(name, text)| format!("printf %s {} >{}", quote(text), quote(&format!("./{name}")))),
        );
        lines
    }

    /// One command places many inputs, since a process for each would take seconds for a glob of thousands.
    /// That works because an input has the same name in every folder where it is placed.
    fn placing_of_inputs(&self) -> Vec<String> {
        const AT_ONCE: usize = 200;
        let (mut copies, mut links) = (BTreeMap::new(), BTreeMap::new());
        let mut made_writable = Vec::new();
        for placed in &self.recipe.inputs {
            let input = placed.input;
            let mut target = input
                .site_path
                .clone()
                .unwrap_or_else(|| format!("{}/{}", self.at.absolute(&input.files.folder()), input.name));
            for (index, path) in placed.paths.iter().enumerate() {
                let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
                // Python looks for a script's modules beside the file that a link leads to, and not beside the link.
                let is_copy = (placed.copy || input.is_python_script()) && index == 0;
                let into = if is_copy { &mut copies } else { &mut links };
                into.entry(folder).or_insert_with(Vec::new).push(target.clone());
                if is_copy {
                    target = (*path).to_owned();
                    made_writable.extend(placed.copy.then_some(*path));
                }
            }
        }
        let mut lines = Vec::new();
        for (command, by_folder) in [("cp -RL --reflink=auto", copies), ("ln -s", links)] {
            for (folder, targets) in by_folder {
                let line =
                    |some: &[String]| format!("{command} -- {} {}/", shell::words(some), quote(folder));
                lines.extend(targets.chunks(AT_ONCE).map(line));
            }
        }
        lines.extend(
            made_writable.chunks(AT_ONCE).map(|some| format!("chmod -R u+w -- {}", shell::words(some))),
        );
        lines
    }
}
