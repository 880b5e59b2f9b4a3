//! A place where steps run: a transport to reach it, and a folder there.

use std::path::{Path, PathBuf};

use tokio::sync::OnceCell;

use super::{Exchange, Reply, Transport};
use crate::error::{Error, Result};
use crate::shell::quote;
use crate::spec;

pub struct Site {
    pub name: String,
    pub transport: Transport,
    /// The campaign's folder on this machine.
    pub campaign_dir: PathBuf,
    /// As written, when steps do not run in the campaign's own folder.
    workdir: Option<String>,
    home: OnceCell<String>,
}

impl Site {
    pub fn new(site: &spec::site::Site, spec_dir: &Path, campaign_dir: &Path) -> Self {
        let workdir = match (&site.ssh, &site.workdir) {
            (None, None) => None,
            (None, Some(workdir)) => Some(workdir.local(spec_dir).to_string_lossy().into_owned()),
            (Some(_), workdir) => {
                Some(workdir.as_ref().map_or("~/scalerun", |workdir| &workdir.written.name).to_owned())
            }
        };
        Self {
            name: site.name.clone(),
            transport: Transport::new(site.ssh.as_ref(), spec_dir),
            campaign_dir: campaign_dir.to_owned(),
            workdir,
            home: OnceCell::new(),
        }
    }

    /// The campaign's absolute folder on the site, or `None` where that is its folder here, which may move.
    pub async fn workplace(&self, folder_name: &str) -> Result<Option<String>> {
        let Some(workdir) = &self.workdir else { return Ok(None) };
        let workdir = workdir.trim_end_matches('/');
        if workdir.starts_with('/') || workdir.is_empty() {
            return Ok(Some(format!("{workdir}/{folder_name}")));
        }
        let ask = || async {
            self.ask("find the home folder", "printf %s \"$HOME\"")
                .await
                .map(|reply| reply.text().into_owned())
        };
        let below = if workdir == "~" { "." } else { workdir.strip_prefix("~/").unwrap_or(workdir) };
        Ok(Some(format!("{}/{below}/{folder_name}", self.home.get_or_try_init(ask).await?)))
    }

    pub fn is_in_campaign_dir(&self) -> bool {
        self.workdir.is_none()
    }

    pub fn root(&self, workplace: Option<&str>) -> String {
        workplace.map_or_else(|| self.campaign_dir.to_string_lossy().into_owned(), str::to_owned)
    }

    /// A batch's folder on the site, quoted for the shell.
    pub fn batch_folder(&self, batch: &crate::model::ledger::Batch) -> String {
        quote(&format!("{}/{}", self.root(batch.workplace.as_deref()), batch.folder())).into_owned()
    }

    pub async fn run(&self, script: &str) -> Result<Reply> {
        self.transport.exchange(Exchange { script, ..Exchange::default() }).await
    }

    /// For a script that has no business failing. `action` completes "cannot …".
    pub async fn ask(&self, action: &str, script: &str) -> Result<Reply> {
        self.demand(action, Exchange { script, ..Exchange::default() }).await
    }

    pub async fn demand(&self, action: &str, exchange: Exchange<'_>) -> Result<Reply> {
        let reply = self.transport.exchange(exchange).await?;
        match reply.status {
            0 => Ok(reply),
            status => {
                let why = reply.complaint_or(&format!("exit status {status}"));
                Err(Error::transient(format!("cannot {action} on site {}: {why}", self.name)))
            }
        }
    }
}
