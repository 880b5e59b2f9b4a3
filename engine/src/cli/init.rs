//! `init`: writes a study to start from.

use std::path::PathBuf;

use clap::Args;

use super::note;
use crate::error::{Error, Exit, OnDisk, Result};
use crate::shell::quote;

macro_rules! starter {
    ($name:literal) => {
        include_str!(concat!("../../../templates/starter/", $name))
    };
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Starter {
    /// Two workers in bash; needs no compiler
    Shell,
    /// Strong scaling over threads, with two sets of flags
    Openmp,
    /// Strong scaling over ranks, and why it stops
    Mpi,
    /// Ranks against threads
    Hybrid,
    /// Latency and bandwidth from the OSU Micro-Benchmarks on your PATH
    Osu,
}

impl Starter {
    /// Each file's name and text, with the spec first.
    fn files(self) -> Vec<(&'static str, &'static str)> {
        let program = ("src/relax.c", starter!("relax.c"));
        let (spec, program) = match self {
            Self::Shell => (starter!("study.toml"), None),
            Self::Openmp => (starter!("openmp.toml"), Some(program)),
            Self::Mpi => (starter!("mpi.toml"), Some(program)),
            Self::Hybrid => (starter!("hybrid.toml"), Some(program)),
            Self::Osu => (starter!("osu.toml"), None),
        };
        [("study.toml", spec), (".gitignore", "campaigns/\n")].into_iter().chain(program).collect()
    }
}

#[derive(Args)]
pub struct Arguments {
    /// The folder to write it in
    #[arg(default_value = "study")]
    name: PathBuf,
    /// The kind of study to start from
    #[arg(long, short, value_enum, default_value = "shell", ignore_case = true)]
    template: Starter,
}

pub fn execute(arguments: &Arguments) -> Result<Exit> {
    let files = arguments.template.files();
    let spec = arguments.name.join(files[0].0);
    if spec.exists() || spec.is_symlink() {
        return Err(Error::input(format!("{} exists already", spec.display())).help("choose another name"));
    }
    for (path, text) in files.iter().map(|(name, text)| (arguments.name.join(name), text)) {
        let folder = path.parent().unwrap_or(&arguments.name);
        std::fs::create_dir_all(folder).on("create", folder).map_err(|error| Error::input(error.message))?;
        if !path.exists() && !path.is_symlink() {
            std::fs::write(&path, text).on("write", &path)?;
        }
    }
    note(format_args!("Wrote {}\nNext: scalerun run {}", spec.display(), quote(&spec.to_string_lossy())));
    Ok(Exit::Done)
}
