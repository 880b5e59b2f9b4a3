//! `sweep`: writes a short spec for a command, and runs it.

use std::path::{Path, PathBuf};

use clap::{Args, Parser};

use super::{note, run};
use crate::error::{Error, Exit, Result, SourceFile};
use crate::paths::locate::absolute;
use crate::shell::quote;
use crate::starter::{self, sweep::Sweep};
use crate::study::{StudyChoice, UnresolvedStudy};

#[derive(Args)]
pub struct Arguments {
    /// Thread counts, as 1,2,4; each sets OMP_NUM_THREADS and {threads}
    #[arg(long, value_name = "COUNTS", value_delimiter = ',')]
    threads: Vec<u32>,
    /// MPI rank counts; scalerun adds the launcher
    #[arg(long, value_name = "COUNTS", value_delimiter = ',')]
    ranks: Vec<u32>,
    /// Node counts
    #[arg(long, value_name = "COUNTS", value_delimiter = ',')]
    nodes: Vec<u32>,
    /// Counts of GPUs on each node
    #[arg(long, value_name = "COUNTS", value_delimiter = ',')]
    gpus: Vec<u32>,
    /// Values for {NAME} in the command; may be given several times
    #[arg(long, value_name = "NAME=A,B")]
    param: Vec<String>,
    /// Values of an environment variable; may be given several times
    #[arg(long, value_name = "VAR=A,B")]
    env: Vec<String>,
    /// Runs of each point [default: 3, and more for short runs until they are precise]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeat: Option<u32>,
    /// Where to run: local, slurm, pbs, gridengine, or a site of sites.toml
    #[arg(long, default_value = "local")]
    site: String,
    /// The spec is NAME.toml in the working folder
    #[arg(long, default_value = "sweep")]
    name: String,
    /// The program and its arguments, or one word of shell code
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

/// `run`'s own arguments, so that a sweep has all its defaults.
#[derive(Parser)]
struct Run {
    #[command(flatten)]
    arguments: run::RunArguments,
}

pub async fn execute(arguments: &Arguments) -> Result<Exit> {
    let Arguments { threads, ranks, nodes, gpus, site, name, .. } = arguments;
    if name.is_empty() || name.contains(|it: char| it == '/' || it.is_control()) {
        return Err(Error::input("--name takes a name, not a path"));
    }
    let file = format!("{}.toml", name.trim_end_matches(".toml"));
    let sweep = Sweep {
        command: &arguments.command,
        sizes: [("nodes", nodes), ("ranks", ranks), ("threads", threads), ("gpus", gpus)],
        params: &arguments.param,
        variables: &arguments.env,
        repeat: arguments.repeat,
    };
    let text = sweep.spec(&absolute(Path::new("."))?, &file)?;
    let spec = PathBuf::from(&file);
    if !spec.exists() && !spec.is_symlink() {
        // A slip on the command line must not leave a file that is in the way of the next try.
        let choice = StudyChoice { spec: &spec, site, dir: None, settings: &[] };
        UnresolvedStudy::of(&SourceFile::new(&file, &text), choice).await?.resolve(None).await?;
        starter::write_new(&spec, &text)?;
        note(format_args!("Wrote {file}"));
    } else if std::fs::read(&spec).ok().is_none_or(|earlier| earlier != text.as_bytes()) {
        return Err(Error::input(format!("{file} exists already, and has another study")).help(format!(
            "give this sweep another --name, or edit that file and use `scalerun run {}`",
            quote(&file)
        )));
    }
    let run = Run::try_parse_from(["run", &format!("--site={site}"), "--", &file]);
    run::run(run.map_err(|cause| Error::input(cause.to_string()))?.arguments).await
}
