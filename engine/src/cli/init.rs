//! `init`.

use std::path::PathBuf;

use clap::Args;

use super::note;
use crate::error::{Error, Exit, OnDisk, Result};
use crate::shell::quote;

const FILES: [(&str, &str); 2] =
    [("study.toml", include_str!("../../../templates/starter/study.toml")), (".gitignore", "campaigns/\n")];

#[derive(Args)]
pub struct Arguments {
    /// The folder to write it in
    #[arg(default_value = "study")]
    name: PathBuf,
}

pub fn execute(arguments: &Arguments) -> Result<Exit> {
    let spec = arguments.name.join(FILES[0].0);
    if spec.exists() || spec.is_symlink() {
        return Err(Error::input(format!("{} exists already", spec.display())).help("choose another name"));
    }
    std::fs::create_dir_all(&arguments.name)
        .on("create", &arguments.name)
        .map_err(|error| Error::input(error.message))?;
    for (path, text) in FILES
        .map(|(name, text)| (arguments.name.join(name), text))
        .iter()
        .filter(|(path, _)| !path.exists() && !path.is_symlink())
    {
        std::fs::write(path, text).on("write", path)?;
    }
    note(format_args!("Wrote {}\nNext: scalerun run {}", spec.display(), quote(&spec.to_string_lossy())));
    Ok(Exit::Done)
}
