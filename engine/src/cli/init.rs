//! `init`: writes a study to start from.

use std::path::{Path, PathBuf};

use clap::Args;

use super::note;
use crate::analysis::words::printable;
use crate::error::{Error, Exit, OnDisk, Result, SourceFile};
use crate::paths::locate::{absolute, folder_of};
use crate::shell::quote;
use crate::starter::job_script::{self, Converted};
use crate::starter::write_new;

const GITIGNORE: (&str, &str) = (".gitignore", "campaigns/\n");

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
    /// Accept a cluster: STREAM on each node, HPL and latency, from hpcc on your PATH
    Accept,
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
            Self::Accept => (starter!("accept.toml"), Some(("hpccinf.txt.hbs", starter!("hpccinf.txt.hbs")))),
            Self::Osu => (starter!("osu.toml"), None),
        };
        [("study.toml", spec), GITIGNORE].into_iter().chain(program).collect()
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
    /// Make the study from a Slurm or PBS job script
    #[arg(long, value_name = "SCRIPT", conflicts_with = "template")]
    from: Option<PathBuf>,
}

/// A script's paths start from the folder in which it is submitted: the working folder, or else its own.
fn convert(path: &Path, name: &Path) -> Result<Converted> {
    let script = SourceFile::read(path)?;
    let spec_folder = absolute(name)?;
    let from_here = job_script::convert(&script, &absolute(Path::new("."))?, &spec_folder)?;
    let from_its_folder = job_script::convert(&script, &folder_of(path)?, &spec_folder)?;
    Ok(if from_its_folder.files_found > from_here.files_found { from_its_folder } else { from_here })
}

pub fn execute(arguments: &Arguments) -> Result<Exit> {
    let converted = arguments.from.as_deref().map(|script| convert(script, &arguments.name)).transpose()?;
    let files = match &converted {
        Some(converted) => vec![("study.toml", converted.text.as_str()), GITIGNORE],
        None => arguments.template.files(),
    };
    let spec = arguments.name.join(files[0].0);
    if spec.exists() || spec.is_symlink() {
        return Err(Error::input(format!("{} exists already", spec.display())).help("choose another name"));
    }
    for (path, text) in files.iter().map(|(name, text)| (arguments.name.join(name), text)) {
        let folder = path.parent().unwrap_or(&arguments.name);
        std::fs::create_dir_all(folder).on("create", folder).map_err(|error| Error::input(error.message))?;
        if !path.exists() && !path.is_symlink() {
            write_new(&path, text)?;
        }
    }
    note(format_args!("Wrote {}", spec.display()));
    let spec = quote(&spec.to_string_lossy()).into_owned();
    let Some(Converted { site, left_out, .. }) = &converted else {
        note(format_args!("Next: scalerun run {spec}"));
        return Ok(Exit::Done);
    };
    if !left_out.is_empty() {
        note("Not carried over as it was:");
    }
    left_out.iter().for_each(|remark| note(format_args!("  {}", printable(remark))));
    note(format_args!("Next: read it, and then scalerun plan {spec} --site {site}"));
    Ok(Exit::Done)
}
