//! A place where steps run: a transport to reach it, and a folder there.

use std::path::{Path, PathBuf};
use std::time::Instant;

use tokio::sync::OnceCell;

use super::{Exchange, Reply, Script, Transport, files};
use crate::error::{Error, Result};
use crate::model::ledger::Batch;
use crate::secrets;
use crate::spec;

pub struct Site {
    pub name: String,
    pub transport: Transport,
    /// The campaign's folder on this machine.
    pub campaign_dir: PathBuf,
    /// The site's `workdir`, unless steps run in the campaign's own folder.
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
            let script = files::library().call("sr_print_home", [""; 0]);
            self.ask("find the home folder", &script).await.map(|reply| reply.text().into_owned())
        };
        let below = if workdir == "~" { "." } else { workdir.strip_prefix("~/").unwrap_or(workdir) };
        Ok(Some(format!("{}/{below}/{folder_name}", self.home.get_or_try_init(ask).await?)))
    }

    pub fn is_in_campaign_dir(&self) -> bool {
        self.workdir.is_none()
    }

    /// The campaign's absolute folder on the site, given what `workplace` returned.
    pub fn root(&self, workplace: Option<&str>) -> String {
        workplace.map_or_else(|| self.campaign_dir.to_string_lossy().into_owned(), str::to_owned)
    }

    /// A batch's folder on the site.
    pub fn batch_folder(&self, batch: &Batch) -> String {
        format!("{}/{}", self.root(batch.workplace.as_deref()), batch.folder())
    }

    /// Runs a script whose status is part of its answer. `action` completes "cannot …", and names it in the log.
    pub async fn run(&self, action: &str, script: &Script) -> Result<Reply> {
        self.exchange(action, script, None, None).await
    }

    /// Runs a script that should succeed. Its failure is an error that may pass, and so is tried again.
    pub async fn ask(&self, action: &str, script: &Script) -> Result<Reply> {
        self.expect_success(action, self.run(action, script).await?)
    }

    /// Does as `ask`, with a file for the script's standard input or output.
    pub async fn transfer(
        &self,
        action: &str,
        script: &Script,
        input: Option<&Path>,
        output: Option<&Path>,
    ) -> Result<()> {
        self.expect_success(action, self.exchange(action, script, input, output).await?).map(drop)
    }

    fn expect_success(&self, action: &str, reply: Reply) -> Result<Reply> {
        match reply.status {
            0 => Ok(reply),
            status => {
                let why = reply.complaint_or(&format!("exit status {status}"));
                Err(Error::transient(format!("cannot {action} on site {}: {why}", self.name)))
            }
        }
    }

    /// All that is sent to a site passes through here, and is logged before it goes, in case it never returns.
    async fn exchange(
        &self,
        action: &str,
        script: &Script,
        input: Option<&Path>,
        output: Option<&Path>,
    ) -> Result<Reply> {
        tracing::info!("{} <- {action}: {}", self.name, script.for_log());
        let began = Instant::now();
        let reply = self.transport.exchange(Exchange { script: script.text(), input, output }).await;
        let seconds = began.elapsed().as_secs_f64();
        match &reply {
            Ok(reply) => {
                tracing::info!("{} -> {action}: status {} after {seconds:.3} s", self.name, reply.status)
            }
            Err(error) => {
                let why = secrets::hide(&error.message);
                tracing::info!("{} -> {action}: no answer after {seconds:.3} s: {why}", self.name);
            }
        }
        if tracing::enabled!(tracing::Level::DEBUG)
            && let Ok(reply) = &reply
        {
            for line in
                script.reply_for_log(&reply.text(), &reply.stderr).lines().filter(|line| !line.is_empty())
            {
                tracing::debug!("{}  | {line:.500}", self.name);
            }
        }
        reply
    }
}
