//! What launchers declare about themselves. Nothing else in scalerun lists their programs or variables.

use std::sync::LazyLock;

use super::find;
use super::manifest::Kind;
use crate::error::Result;
use crate::shell::is_variable_name;
use crate::spec::document::{Node, Table};

/// The keys of one item of `rank_variables`, in the order in which templates/job/rank.sh takes them.
const RANK_FACTS: [&str; 4] = ["rank", "local_rank", "ranks", "node"];

#[derive(Clone, Debug, Default)]
pub struct Launching {
    /// The names under which a command may start this launcher itself.
    pub programs: Vec<String>,
    /// The names of its processes that may outlast it, and that do no work of the program's.
    pub helpers: Vec<String>,
    /// For each way in which it tells a rank who it is, the variables for `RANK_FACTS` with colons between them.
    pub rank_variables: Vec<String>,
}

impl Launching {
    pub const KEYS: [&str; 3] = ["programs", "helpers", "rank_variables"];

    pub fn of(manifest: &Table) -> Result<Self> {
        Ok(Self {
            programs: manifest.list("programs", Node::string)?,
            helpers: manifest.list("helpers", Node::string)?,
            rank_variables: manifest.list("rank_variables", rank_variables)?,
        })
    }

    /// Whether a program's name, such as `mpirun.mpich`, is one of this launcher's.
    pub fn has_program(&self, name: &str) -> bool {
        self.programs.iter().any(|program| name.split('.').next() == Some(program))
    }

    pub fn is_named_in(&self, command: &str) -> bool {
        command.split(|c: char| !c.is_alphanumeric()).any(|word| self.has_program(word))
    }
}

fn rank_variables(node: &Node) -> Result<String> {
    let table = node.table()?.only_named(&RANK_FACTS)?;
    table.required("rank", "an item of `rank_variables`")?;
    let name = |node: &Node| match node.text()? {
        name if is_variable_name(name) => Ok(name.to_owned()),
        _ => Err(node.expected("the name of a variable")),
    };
    let names = RANK_FACTS.iter().map(|fact| Ok(table.optional(fact, name)?.unwrap_or_default()));
    Ok(names.collect::<Result<Vec<_>>>()?.join(":"))
}

/// All that the built-in launchers declare. It stands for a launcher that declares nothing, and for one that a command
/// starts itself.
pub static KNOWN: LazyLock<Launching> = LazyLock::new(|| {
    let mut all = Launching::default();
    for plugin in find::all_built_in().filter(|plugin| plugin.manifest.kind == Kind::Launcher) {
        let Launching { programs, helpers, rank_variables } = plugin.manifest.launching;
        all.programs.extend(programs);
        all.helpers.extend(helpers);
        all.rank_variables.extend(rank_variables);
    }
    // A group that tells a rank's number on its node must be tried before one that does not.
    all.rank_variables.sort_by_key(|group| group.split(':').nth(1) == Some(""));
    all
});
