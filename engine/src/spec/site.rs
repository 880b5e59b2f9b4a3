//! `[sites.NAME]`, from the study and from the user's sites.toml.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::compose::END_OF_FOLDER;
use super::document::{self, Content, Entry, Node, Table};
use super::matrix::Layer;
use super::steps::Named;
use super::template::{Template, Words};
use super::{keys, site_values, units};
use crate::error::{Error, Result, SourceFile};
use crate::model::ledger::NO_QUEUE;
use crate::model::migration::Language;
use crate::model::value::{Params, Value};

/// The keys whose values a scheduler passes on as options of a job.
pub const JOB_OPTIONS: [&str; 5] = ["partition", "account", "qos", "constraint", "reservation"];
/// The option by which `each = "node"` sends a job to one node. A scheduler that can do so lists it among its own.
pub const ON_NODE: &str = "nodelist";
/// The other keys that only a scheduler with a queue has.
const QUEUE_KEYS: [&str; 6] = ["submit_args", "template", "exclusive", "pack", "job_time", "max_jobs"];

/// What a spec must know of a scheduler. Each scheduler supplies its own.
#[derive(Debug)]
pub struct SchedulerRules {
    /// The value of a site's `scheduler` that chooses it. A site of this name has it by default, and needs no entry.
    pub name: &'static str,
    /// Its name as messages write it.
    pub title: &'static str,
    /// The plugin that starts ranks unless the site names another.
    pub launcher: &'static str,
    /// A command that starts its own ranks on several nodes can have only the layout that its job asked for.
    pub has_fixed_layout: bool,
    /// The entries of `JOB_OPTIONS` that it has.
    pub options: &'static [&'static str],
    /// Refuses a word of `submit_args` that would replace one of scalerun's own.
    pub check_argument: fn(&str) -> Result<()>,
    /// Splits an item of `submit_args` wherever the scheduler would be given a further option.
    pub split_argument: fn(&str) -> Vec<String>,
}

#[derive(Debug)]
pub struct Site {
    pub name: String,
    pub scheduler: &'static SchedulerRules,
    /// A direct site has no queue.
    pub queue: Option<Queue>,
    pub ssh: Option<Ssh>,
    pub workdir: Option<FilePath>,
    pub archive: bool,
    pub setup: Vec<Template>,
    pub environment: Layer,
    pub launcher: Option<Named>,
    pub launcher_args: Words,
    pub poll: Duration,
    pub params: Params,
    /// The X of each `site.X` that its own keys use.
    pub mentioned_values: BTreeSet<String>,
}

/// The keys of a site whose jobs wait in a queue.
#[derive(Debug)]
pub struct Queue {
    pub options: Vec<(&'static str, Template)>,
    pub submit_args: Words,
    pub header: Option<FilePath>,
    pub exclusive: bool,
    /// `None` packs as many runs as fit `job_time`.
    pub pack: Option<u32>,
    pub job_time: Duration,
    pub max_jobs: Option<u32>,
}

/// Whether the first line of a site's own header is one like `#!/bin/bash -l`.
pub fn asks_for_login_shell(line: &str) -> bool {
    let is_login = |word: &str| {
        word == "--login" || (word.starts_with('-') && !word.starts_with("--") && word.contains('l'))
    };
    line.starts_with("#!") && line.contains("bash") && line.split_whitespace().any(is_login)
}

impl Queue {
    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.options.iter().map(|(_, template)| template).chain(self.submit_args.templates())
    }
}

#[derive(Debug)]
pub struct Ssh {
    pub destination: String,
    pub config: Option<FilePath>,
    pub client: SshClient,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SshClient {
    Auto,
    Builtin,
    Openssh,
}

/// A path as written, in the study or in sites.toml.
#[derive(Debug)]
pub struct FilePath {
    pub written: Named,
    in_study: bool,
}

impl FilePath {
    /// The path on this machine: relative to the file that holds it.
    pub fn local(&self, spec_dir: &Path) -> PathBuf {
        let sites_dir = Path::new(&self.written.place.file.name).parent().unwrap_or(spec_dir);
        local_path(if self.in_study { spec_dir } else { sites_dir }, &self.written.name)
    }
}

/// The folder that a path is relative to, which is that of the file that holds it, and the path as it was written.
pub fn base_of<'a>(spec_dir: &Path, path: &'a str) -> (PathBuf, &'a str) {
    path.split_once(END_OF_FOLDER)
        .map_or((spec_dir.to_owned(), path), |(folder, written)| (spec_dir.join(folder), written))
}

pub fn local_path(spec_dir: &Path, path: &str) -> PathBuf {
    let (base, written) = base_of(spec_dir, path);
    match (written.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => base.join(written),
    }
}

impl Site {
    /// Checks every site of the study, so that a slip shows before the day it is needed.
    pub fn choose(
        name: &str,
        study: &Table,
        shared: Option<&Arc<SourceFile>>,
        schedulers: &[&'static SchedulerRules],
        language: Language,
    ) -> Result<Self> {
        let shared = shared
            .map(document::parse)
            .transpose()?
            .unwrap_or_else(|| Table::empty(&SourceFile::new("sites.toml", "").whole()));
        let own_sites = study.section("sites")?;
        let shared_sites = shared.only_named(&["sites"])?.section("sites")?;
        let read = |name: &str| {
            // Its own place is in sites.toml, by which `file_path` tells the paths that were written there.
            let mut merged = Table::empty(&shared.place);
            for site in own_sites.iter().chain(shared_sites).filter(|site| site.name == name) {
                super::folder_name(name, &site.place)?;
                let mut table = site.node.table()?.clone();
                for entry in &mut table.entries {
                    entry.name = language.current_site_key(&entry.name).to_owned();
                }
                table.only(keys::SITE)?.entries.iter().for_each(|entry| fill_in(&mut merged, entry));
            }
            if language.implies_direct(name) && merged.get("scheduler").is_none() {
                merged.put(&["scheduler"], Content::Scalar(Value::text(NO_QUEUE)), &shared.place);
            }
            Self::of(name, &merged, schedulers)
        };
        own_sites.iter().try_for_each(|site| read(&site.name).map(drop))?;
        let mut known = vec!["local"];
        known.extend(schedulers.iter().map(|rules| rules.name).filter(|name| *name != NO_QUEUE));
        known.extend(own_sites.iter().chain(shared_sites).map(|site| site.name.as_str()));
        if known.contains(&name) { read(name) } else { Err(Error::unknown("site", name, known)) }
    }

    fn of(name: &str, table: &Table, schedulers: &[&'static SchedulerRules]) -> Result<Self> {
        let choices: Vec<_> = schedulers.iter().map(|rules| (rules.name, *rules)).collect();
        let named = |name: &str| schedulers.iter().copied().find(|rules| rules.name == name);
        let chosen = table.optional("scheduler", |node| node.choice("scheduler", &choices))?;
        let scheduler = chosen.or(named(name)).or(named(NO_QUEUE));
        let scheduler = scheduler.ok_or_else(|| table.place.error("this site needs a `scheduler`"))?;
        refuse_foreign_keys(table, scheduler, schedulers)?;
        Ok(Self {
            name: name.to_owned(),
            scheduler,
            queue: (scheduler.name != NO_QUEUE).then(|| queue(table)).transpose()?,
            ssh: ssh(table)?,
            workdir: file_path(table, "workdir")?,
            archive: table.optional("archive", Node::flag)?.unwrap_or(false),
            setup: table.list("setup", Template::of)?,
            environment: Layer::of(table)?,
            launcher: table.optional("launcher", Named::of)?,
            launcher_args: Words::of(table.get("launcher_args"))?,
            params: table
                .optional("params", |node| site_values::declared(node.table()?))?
                .unwrap_or_default(),
            mentioned_values: site_values::mentioned_in(&table.json().to_string()),
            poll: table.optional("poll", duration)?.unwrap_or(Duration::from_secs(30)),
        })
    }
}

fn refuse_foreign_keys(table: &Table, scheduler: &SchedulerRules, all: &[&SchedulerRules]) -> Result<()> {
    let has = |rules: &SchedulerRules, key: &str| {
        rules.options.contains(&key) || (rules.name != NO_QUEUE && QUEUE_KEYS.contains(&key))
    };
    for entry in table.entries.iter().filter(|entry| !has(scheduler, &entry.name)) {
        if let Some(other) = all.iter().find(|rules| has(rules, &entry.name)) {
            let message =
                format!("`{}` is for {}, but this site is {}", entry.name, other.title, scheduler.name);
            return Err(entry.place.error(message).help(format!("add scheduler = \"{}\"", other.name)));
        }
    }
    Ok(())
}

/// Adds what `table` lacks. Variables and values merge one by one, so a study can add to a site's `env` and `params`.
fn fill_in(table: &mut Table, entry: &Entry) {
    let existing = table.entries.iter_mut().find(|existing| existing.name == entry.name);
    match (existing.map(|existing| &mut existing.node.content), &entry.node.content) {
        (None, _) => table.entries.push(entry.clone()),
        (Some(Content::Table(own)), Content::Table(other))
            if ["env", "params"].contains(&entry.name.as_str()) =>
        {
            other.entries.iter().for_each(|variable| fill_in(own, variable));
        }
        _ => {}
    }
}

fn file_path(table: &Table, key: &str) -> Result<Option<FilePath>> {
    table.optional(key, |node| {
        let written = Named::of(node)?;
        if written.name.is_empty() || written.name.contains("{{") || written.name.contains(char::is_control) {
            return Err(node
                .place
                .error(format!("`{key}` takes a plain path, without placeholders or line breaks")));
        }
        Ok(FilePath { written, in_study: !Arc::ptr_eq(&node.place.file, &table.place.file) })
    })
}

pub fn duration(node: &Node) -> Result<Duration> {
    units::duration(&node.scalar()?.to_string()).map_err(|why| node.place.error(why))
}

fn queue(table: &Table) -> Result<Queue> {
    let option = |key: &'static str| table.get(key).map(|node| Ok((key, Template::of_scalar(node)?)));
    let pack = |node: &Node| match node.text() {
        Ok(_) => node.choice("way to pack", &[("auto", None)]),
        Err(_) => node.count(1).map(Some),
    };
    Ok(Queue {
        options: JOB_OPTIONS.into_iter().filter_map(option).collect::<Result<_>>()?,
        submit_args: Words::of(table.get("submit_args"))?,
        header: file_path(table, "template")?,
        exclusive: table.optional("exclusive", Node::flag)?.unwrap_or(true),
        pack: table.optional("pack", pack)?.flatten(),
        job_time: table.optional("job_time", duration)?.unwrap_or(Duration::from_secs(3600)),
        max_jobs: table.optional("max_jobs", |node| node.count(1))?,
    })
}

fn ssh(table: &Table) -> Result<Option<Ssh>> {
    let Some(destination) = table.get("ssh") else {
        return match table.entry("ssh_config").or(table.entry("ssh_client")) {
            Some(entry) => Err(entry.place.error(format!("`{}` needs `ssh`", entry.name))),
            None => Ok(None),
        };
    };
    let text = destination.text()?;
    if text.is_empty()
        || text.starts_with('-')
        || text.contains(|c: char| c.is_whitespace() || c.is_control())
    {
        return Err(destination
            .place
            .error("expected an SSH alias, or user@host")
            .help("options belong in the SSH configuration"));
    }
    let clients =
        [("auto", SshClient::Auto), ("builtin", SshClient::Builtin), ("openssh", SshClient::Openssh)];
    Ok(Some(Ssh {
        destination: text.to_owned(),
        config: file_path(table, "ssh_config")?,
        client: table
            .optional("ssh_client", |node| node.choice("SSH client", &clients))?
            .unwrap_or(SshClient::Auto),
    }))
}
