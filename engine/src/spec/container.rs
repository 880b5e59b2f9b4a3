//! `[run] container`.

use super::document::{Content, Node};
use super::keys;
use super::template::{Template, Words};
use crate::error::Result;

#[derive(Debug)]
pub struct Container {
    pub image: Template,
    pub runtime: &'static str,
    pub args: Words,
}

impl Container {
    /// A path alone is an image for Apptainer.
    pub fn of(node: &Node) -> Result<Self> {
        let runtimes = keys::RUNTIMES.map(|name| (name, name));
        let (image, runtime, args) = match &node.content {
            Content::Table(table) => (
                table.only(keys::CONTAINER)?.required("image", "a container")?,
                table.optional("runtime", |node| node.choice("container runtime", &runtimes))?,
                table.get("args"),
            ),
            _ => (node, None, None),
        };
        if image.text()?.contains("://") {
            let error =
                image.place.error("an image must be a file or folder, so that it cannot change between runs");
            return Err(error.help("pull it in a prepare step, and write \"{{prepare.NAME}}/image.sif\""));
        }
        Ok(Self {
            image: Template::of(image)?,
            runtime: runtime.unwrap_or(keys::RUNTIMES[0]),
            args: Words::of(args)?,
        })
    }

    /// Whether a step of the study makes the image, whose key then stands for it.
    pub fn is_made_by_a_step(&self) -> bool {
        self.image.names().iter().any(|name| name.starts_with("prepare.") || name == "build_dir")
    }
}
