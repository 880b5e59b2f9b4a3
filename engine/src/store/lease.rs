//! One writer for each campaign.
//!
//! File locks may hold on one node only of a shared file system, so the lease is a folder, which
//! appears atomically with a file in it that names the holder.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::layout;
use crate::error::{Error, OnDisk, Result};

#[derive(Debug, Serialize, Deserialize)]
pub struct Holder {
    host: String,
    pid: u32,
    /// When it started, which tells the process from a later one with its id.
    born: String,
    command: String,
}

pub struct Lease {
    file: PathBuf,
}

pub fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// When a process started, or `None` if it has ended or cannot be seen.
fn start_time(pid: u32) -> Option<String> {
    if !Path::new("/proc/self/stat").exists() {
        let output = std::process::Command::new("ps")
            .args(["-o", "lstart=", "-p", &pid.to_string()])
            .env("LC_ALL", "C")
            .env("TZ", "UTC")
            .output()
            .ok()?;
        return output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // After the program's name come the state and, 19 fields on, the start time. A zombie has ended.
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    if fields[0] == "Z" { None } else { fields.get(19).map(|ticks| (*ticks).to_owned()) }
}

/// A lease that may not be read is not thereby free.
fn unless_gone<T>(outcome: std::io::Result<T>) -> std::io::Result<Option<T>> {
    match outcome {
        Err(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => Err(cause),
        outcome => Ok(outcome.ok()),
    }
}

impl Holder {
    fn is_gone(&self, take_over: bool) -> bool {
        if self.host != host() {
            return take_over;
        }
        match start_time(self.pid) {
            Some(born) => born != self.born,
            // With hidepid, a colleague's process shows only by refusing a signal.
            None => {
                let pid = i32::try_from(self.pid).ok().and_then(rustix::process::Pid::from_raw);
                let is_hidden = !Path::new(&format!("/proc/{}/stat", self.pid)).exists();
                !(is_hidden
                    && pid.map(rustix::process::test_kill_process) == Some(Err(rustix::io::Errno::PERM)))
            }
        }
    }

    pub fn process(&self) -> String {
        format!("process {} on {}", self.pid, self.host)
    }

    pub fn refusal(&self) -> Error {
        let error = Error::unavailable(format!(
            "`scalerun {}` holds this campaign ({})",
            self.command,
            self.process()
        ));
        match self.host == host() {
            true => error.help(
                "wait for it, follow it with `scalerun status --watch`, or stop it with `scalerun cancel`",
            ),
            false => error.help("if that process is gone, add --take-over to `run` or `resume`"),
        }
    }
}

impl Lease {
    /// The inner result has the holder if the lease is not free. `take_over` takes a holder on another host for gone.
    pub fn try_take(dir: &Path, command: &str, take_over: bool) -> Result<Result<Self, Holder>> {
        Self::try_take_at(&dir.join(layout::LEASE), command, take_over)
    }

    /// Does the same for the lease that the folder `lease` stands for.
    pub fn try_take_at(lease: &Path, command: &str, take_over: bool) -> Result<Result<Self, Holder>> {
        let dir = lease.parent().unwrap_or(lease);
        let name = format!("holder-{:016x}", rand::random::<u64>());
        let pid = std::process::id();
        let own = Holder {
            host: host(),
            pid,
            born: start_time(pid).unwrap_or_default(),
            command: command.to_owned(),
        };
        loop {
            // A dead holder's file goes by its unique name, so two heirs cannot remove each other's.
            for file in unless_gone(fs::read_dir(lease)).on("read", lease)?.into_iter().flatten().flatten() {
                let bytes = unless_gone(fs::read(file.path())).on("read", &file.path())?;
                match bytes.and_then(|bytes| serde_json::from_slice::<Holder>(&bytes).ok()) {
                    Some(holder) if !holder.is_gone(take_over) => return Ok(Err(holder)),
                    _ => fs::remove_file(file.path())
                        .or_else(|cause| if file.path().exists() { Err(cause) } else { Ok(()) })
                        .on("remove", &file.path())?,
                }
            }
            let offer = tempfile::Builder::new().prefix(".lease").tempdir_in(dir).on("write in", dir)?;
            fs::write(offer.path().join(&name), serde_json::json!(own).to_string()).on("write in", dir)?;
            match fs::rename(offer.path(), lease) {
                Ok(()) => return Ok(Ok(Self { file: lease.join(name) })),
                Err(cause)
                    if matches!(
                        cause.kind(),
                        std::io::ErrorKind::DirectoryNotEmpty | std::io::ErrorKind::AlreadyExists
                    ) => {}
                Err(cause) => return Err(cause).on("create", lease),
            }
        }
    }

    /// Waits a minute for a holder that will soon be done, which `run` and `resume` will not.
    pub async fn take(dir: &Path, command: &str, take_over: bool) -> Result<Self> {
        let began = Instant::now();
        loop {
            match Self::try_take(dir, command, take_over)? {
                Ok(lease) => return Ok(lease),
                Err(holder)
                    if ["run", "resume"].contains(&holder.command.as_str())
                        || began.elapsed() > Duration::from_secs(60) =>
                {
                    return Err(holder.refusal());
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    /// Fails if this process no longer holds the lease.
    pub fn confirm(&self) -> Result<()> {
        match self.file.exists() {
            true => Ok(()),
            false => Err(Error::unavailable(
                "this campaign was taken over by another process, or its folder was moved",
            )),
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if fs::remove_file(&self.file).is_ok() {
            let _ = self.file.parent().map(fs::remove_dir);
        }
    }
}
