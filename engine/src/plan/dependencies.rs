//! What each step may depend on beyond its identity, as far as its text tells: the things to look at on the site.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::Plan;
pub use super::mentions::Kind;
use super::mentions::{Mention, Mentions};
use super::setting::{Environment, Locations, Setting};
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::files::{PathLookup, Program};
use crate::model::graph::Node;
use crate::model::ledger::{AttemptId, Ledger};
use crate::model::state::State;
use crate::model::step::StepKind;
use crate::shell;
use crate::shell::commands::Word;

/// A step's environment, less the variables that have no bearing on what is found in it.
#[derive(PartialEq, Eq, Hash)]
pub struct Context {
    pub lookup: PathLookup,
    /// Bash that follows the modules.
    pub lines: Vec<String>,
}

pub struct Dependency {
    /// Its index in `Dependencies::contexts`.
    pub context: usize,
    pub kind: Kind,
    /// The function's arguments, as bash.
    pub arguments: String,
    /// What it is logged under. It stays the same when the campaign moves.
    pub name: String,
    /// The attempt that made the program. Only the steps that needed this very attempt depend on it.
    pub maker: Option<AttemptId>,
    /// The step may make it before executing it.
    pub may_be_made: bool,
}

/// What steps have in common that name the same things.
#[derive(PartialEq, Eq, Hash)]
pub struct Group {
    pub dependencies: Vec<usize>,
    /// The variables that the study sets or removes, so that the inherited value never arrives.
    pub own_variables: BTreeSet<String>,
}

#[derive(Default)]
pub struct Dependencies {
    pub contexts: Vec<Context>,
    pub all: Vec<Dependency>,
    pub groups: IndexSet<Group>,
    /// The group of each prerequisite, and then that of each point.
    group_of: Vec<u32>,
    prerequisites: usize,
}

impl Dependencies {
    /// `root` is the campaign's folder on the site.
    pub fn of(plan: &Plan, ledger: &Ledger, root: &str) -> Result<Self> {
        let prerequisites = plan.graph.prerequisite_indices();
        let mut found = Self { prerequisites: prerequisites.len(), ..Self::default() };
        let mut finder = Finder { plan, ledger, root, contexts: IndexSet::new(), wanted: IndexSet::new() };
        for node in prerequisites.map(Node::Prerequisite).chain(plan.points().map(Node::Point)) {
            found.group_of.push(found.groups.insert_full(finder.group(node)?).0 as u32);
        }
        let digest =
            |context: &Context| Digest::of(serde_json::json!([context.lookup, context.lines]).to_string());
        let digests = Vec::from_iter(finder.contexts.iter().map(digest));
        for (context, Wanted { kind, arguments, name, maker, may_be_made }) in finder.wanted {
            let name = format!("{:.12} {kind:?} {}", digests[context], name.as_ref().unwrap_or(&arguments));
            found.all.push(Dependency { context, kind, arguments, name, maker, may_be_made });
        }
        Ok(Self { contexts: finder.contexts.into_iter().collect(), ..found })
    }

    /// The index of a step's group.
    pub fn group_of(&self, node: Node) -> Option<usize> {
        let index = match node {
            Node::Prerequisite(index) => index as usize,
            Node::Point(index) => self.prerequisites + index as usize,
            Node::Results | Node::Analyze(_) => return None,
        };
        self.group_of.get(index).map(|group| *group as usize)
    }
}

struct Finder<'a> {
    plan: &'a Plan,
    ledger: &'a Ledger,
    root: &'a str,
    contexts: IndexSet<Context>,
    /// Each with the index of its context.
    wanted: IndexSet<(usize, Wanted)>,
}

/// A dependency without its context.
#[derive(PartialEq, Eq, Hash)]
struct Wanted {
    kind: Kind,
    arguments: String,
    /// It takes the place of the arguments in the name, where they hold a path that may move.
    name: Option<String>,
    maker: Option<AttemptId>,
    may_be_made: bool,
}

impl Wanted {
    fn new(kind: Kind, arguments: String) -> Self {
        Self { kind, arguments, name: None, maker: None, may_be_made: false }
    }
}

impl Finder<'_> {
    fn group(&mut self, node: Node) -> Result<Group> {
        let setting = self.plan.setting(node)?;
        let case = self.plan.case_of(&setting);
        let locations = case.symbolic_locations(&setting);
        let recipe = case.recipe(&setting, &locations)?;
        let mentions = Mentions::of(&recipe, &setting.launcher);
        // A container has a PATH and libraries of its own, which its image's digest covers.
        let is_contained = recipe.container.is_some();

        let mut wanted = general(&setting, &mentions);
        for Mention { kind, word, interpreter, may_be_made } in &mentions.named {
            if is_symbolic(word.text(), &locations) {
                if *kind == Kind::Program && !is_contained {
                    wanted.extend(self.loaded_by_made(node, word.text()));
                }
            } else if word.may_be_absolute() || !is_contained {
                let words = [word].into_iter().chain(interpreter).map(Word::shell);
                let named = Wanted::new(*kind, Vec::from_iter(words).join(" "));
                wanted.push(Wanted { may_be_made: *may_be_made, ..named });
            }
        }
        wanted.extend(recipe.program.filter(|_| !is_contained).map(|program| self.loaded_by(program)));

        let Environment { setup, site_env, modules, .. } = recipe.environment;
        let own_variables = mentions.variables.into_keys().chain(site_env.keys().cloned()).collect();
        let lookup = PathLookup { setup, site_env, modules, path: None };
        let context = self.contexts.insert_full(Context { lookup, lines: mentions.settings }).0;
        let number = |wanted| self.wanted.insert_full((context, wanted)).0;
        let mut dependencies = Vec::from_iter(wanted.into_iter().map(number));
        dependencies.sort_unstable();
        dependencies.dedup();
        Ok(Group { dependencies, own_variables })
    }

    /// What a prebuilt program loads, other than the libraries that are frozen with it.
    fn loaded_by(&self, program: &Program) -> Wanted {
        let path = match self.plan.study.site.ssh.is_none() || program.files.on_site {
            true => program.original.clone(),
            false => format!("{}/{}/{}", self.root, program.files.folder(), program.name),
        };
        let frozen = program.files.entries.iter().map(|entry| &entry.path);
        Wanted {
            name: Some(program.files.digest.short()),
            ..Wanted::new(Kind::Loaded, shell::words([&path].into_iter().chain(frozen)))
        }
    }

    /// What a program in the folder of a needed step loads, for each time that the step was made.
    fn loaded_by_made(&self, node: Node, word: &str) -> Vec<Wanted> {
        let mut wanted = Vec::new();
        for need in self.plan.graph.all_needs([node]) {
            let step = self.plan.graph.prerequisite(need);
            let path = match step.kind {
                StepKind::Build if word == "@binary@" => {
                    self.plan.prerequisite(need).and_then(|build| build.product()).ok().flatten()
                }
                StepKind::Build => word.strip_prefix("@build_dir@/").map(str::to_owned),
                _ => word.strip_prefix(&format!("@prepare.{}@/", step.name)).map(str::to_owned),
            };
            let Some(path) = path else { continue };
            let made = self.ledger.history(self.plan.graph.slot_of_prerequisite(need));
            for attempt in made.filter(|attempt| attempt.state == State::Succeeded) {
                let path = format!("{}/{path}", self.ledger.dir(attempt.id));
                let arguments = shell::words([format!("{}/{path}", self.root)]);
                wanted.push(Wanted {
                    name: Some(path),
                    maker: Some(attempt.id),
                    ..Wanted::new(Kind::Loaded, arguments)
                });
            }
        }
        wanted
    }
}

/// What a step depends on without naming it. The CPUs of a login node say nothing about those of a job.
fn general(setting: &Setting<'_>, mentions: &Mentions) -> Vec<Wanted> {
    let is_run = setting.kind() == StepKind::Run;
    let has_queue = setting.study.site.queue.is_some();
    let names_compiler = mentions.named.iter().any(|mention| mention.kind == Kind::Compiler);
    let kinds = [
        (Kind::Modules, true),
        (Kind::CpuModel, !has_queue),
        (Kind::CpuCount, !has_queue && is_run),
        (Kind::TuningVariables, is_run),
        (Kind::BuildVariables, !is_run && mentions.may_compile),
        (Kind::DefaultCompilers, !is_run && mentions.may_compile && !names_compiler),
    ];
    kinds
        .into_iter()
        .filter(|(_, applies)| *applies)
        .map(|(kind, _)| Wanted::new(kind, String::new()))
        .collect()
}

/// Whether text holds a stand-in for a folder of the campaign, or for the repeat.
fn is_symbolic(text: &str, locations: &Locations) -> bool {
    let Locations { binary, build_dir, run_dir, prepared, repeat } = locations;
    let mut folders =
        [binary, build_dir, run_dir].into_iter().flatten().chain(prepared.iter().map(|(_, dir)| dir));
    (text.contains('@') && folders.any(|folder| text.contains(folder)))
        || repeat.is_some_and(|repeat| text.contains(&repeat.to_string()))
}
