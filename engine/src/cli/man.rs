//! `man`: a manual page for each command, made from its help.

use std::path::Path;

use clap::Command;
use clap::builder::Resettable;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use crate::error::{Exit, OnDisk, Result};

pub fn execute(top: Command, dir: &Path) -> Result<Exit> {
    let mut top = top.disable_help_subcommand(true);
    // This gives each subcommand its full name and the global flags.
    top.build();
    std::fs::create_dir_all(dir).on("write in", dir)?;
    for command in top.get_subcommands().chain([&top]) {
        write_page(command, dir).on("write in", dir)?;
    }
    Ok(Exit::Done)
}

/// Each paragraph at the end of the help, such as `Example:`, becomes a section. clap_mangen would put them all under
/// the heading EXTRA, and join their lines.
fn write_page(command: &Command, dir: &Path) -> std::io::Result<()> {
    let ending = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let mut sections = Roff::new();
    for (heading, lines) in ending.split("\n\n").filter_map(|paragraph| paragraph.split_once(":\n")) {
        sections.control("SH", [heading.to_uppercase().as_str()]).control("nf", []);
        for line in lines.lines() {
            sections.text([roman(line.trim_start())]);
        }
        sections.control("fi", []);
    }
    let page = Man::new(command.clone().after_help(Resettable::Reset))
        .source(concat!("scalerun ", env!("CARGO_PKG_VERSION")));
    let mut text = Vec::new();
    page.render(&mut text)?;
    sections.to_writer(&mut text)?;
    std::fs::write(dir.join(page.get_filename()), text)
}
