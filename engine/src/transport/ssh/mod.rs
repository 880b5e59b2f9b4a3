//! Reaching a site over SSH: choosing a client, logging in once, and logging in again after a drop.
//!
//! A client only provides a [`shell::Link`] to one remote command. All that is said over it is in `shell`.

mod builtin;
mod config;
mod failure;
mod host_keys;
mod login;
mod openssh;
mod pump;
mod shell;
mod terminal;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::{Exchange, Reply};
use crate::error::{Error, Place, Result};
use crate::spec::site::{Ssh, SshClient};
use config::Host;
use failure::Failure;
use shell::Shell;

/// The pauses between logins suffice for a server that sheds some under load. The caller sits out longer outages.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_millis(600), Duration::from_millis(1800)];
const STOP_TRYING_AFTER: Duration = Duration::from_secs(15);

/// What the user would give to `ssh`.
#[derive(PartialEq)]
struct Target {
    destination: String,
    config: Option<PathBuf>,
}

impl Target {
    fn command(&self) -> tokio::process::Command {
        let mut command = tokio::process::Command::new("ssh");
        if let Some(config) = &self.config {
            command.arg("-F").arg(config);
        }
        command.arg("-T");
        command
    }

    /// The command that a message asks the user to try.
    fn command_line(&self) -> String {
        let config = self.config.iter().flat_map(|config| ["-F".to_owned(), config.display().to_string()]);
        format!("ssh {}", crate::shell::words(config.chain([self.destination.clone()])))
    }
}

pub struct Connection {
    target: Target,
    config_place: Option<Place>,
    wanted: SshClient,
    state: Mutex<LoginState>,
}

#[derive(Default)]
struct LoginState {
    /// It is taken out while in use, so that an exchange which fails or is abandoned takes the shell with it.
    shell: Option<Shell>,
    /// Why `auto` took the system's ssh.
    beyond_builtin: Option<String>,
    /// A refusal is kept and given again, because another try could lock the account.
    refusal: Option<Failure>,
}

impl Connection {
    /// A command may open its site many times, as `status --watch` does, and must still log in only once.
    pub fn to(ssh: &Ssh, spec_dir: &Path) -> Rc<Self> {
        thread_local!(static CONNECTIONS: RefCell<Vec<Rc<Connection>>> = RefCell::default());
        let config = ssh.config.as_ref();
        let target =
            Target { destination: ssh.destination.clone(), config: config.map(|path| path.local(spec_dir)) };
        CONNECTIONS.with_borrow_mut(|connections| {
            if let Some(known) =
                connections.iter().find(|known| known.target == target && known.wanted == ssh.client)
            {
                return known.clone();
            }
            let config_place = config.map(|path| path.written.place.clone());
            let connection =
                Rc::new(Self { target, config_place, wanted: ssh.client, state: Mutex::default() });
            connections.push(connection.clone());
            connection
        })
    }

    pub fn destination(&self) -> &str {
        &self.target.destination
    }

    pub async fn exchange(&self, exchange: Exchange<'_>) -> Result<Reply> {
        let mut state = self.state.lock().await;
        let mut shell = self.take_shell(&mut state).await?;
        match shell.exchange(exchange).await? {
            Some(reply) => {
                state.shell = Some(shell);
                match reply.status {
                    signalled @ 129..=192 => Err(Error::transient(format!(
                        "a command on {} was killed by signal {}",
                        self.target.destination,
                        signalled - 128
                    ))),
                    _ => Ok(reply),
                }
            }
            None => Err(Error::transient(format!(
                "lost the connection to {}: {}",
                self.target.destination,
                shell.close().await.reason()
            ))),
        }
    }

    pub async fn describe(&self) -> Result<String> {
        let mut state = self.state.lock().await;
        state.shell = Some(self.take_shell(&mut state).await?);
        let client = match (self.wanted, &state.beyond_builtin) {
            (SshClient::Builtin, _) => "the builtin client (ssh2), as ssh_client asks".to_owned(),
            (SshClient::Openssh, _) => "the system's ssh (openssh), as ssh_client asks".to_owned(),
            (SshClient::Auto, None) => {
                "the builtin client (ssh2), since this host needs nothing more".to_owned()
            }
            (SshClient::Auto, Some(why)) => format!("the system's ssh (openssh), since {why}"),
        };
        Ok(format!("{} through {client}", self.target.destination))
    }

    async fn take_shell(&self, state: &mut LoginState) -> Result<Shell> {
        if let Some(refusal) = &state.refusal {
            return Err(refusal.error(&self.target));
        }
        if let Some(mut shell) = state.shell.take()
            && shell.is_alive().await
        {
            return Ok(shell);
        }
        let host = self.resolve().await?;
        let (began, mut pauses) = (Instant::now(), PAUSES.into_iter());
        loop {
            match (self.log_in(&host, state).await, pauses.next()) {
                (Ok(shell), _) => return Ok(shell),
                (Err(Failure::Unreachable(_)), Some(pause)) if began.elapsed() < STOP_TRYING_AFTER => {
                    tokio::time::sleep(pause).await;
                }
                (Err(failure @ Failure::Unreachable(_)), _) => return Err(failure.error(&self.target)),
                (Err(failure), _) => return Err(state.refusal.insert(failure).error(&self.target)),
            }
        }
    }

    async fn resolve(&self) -> Result<Host> {
        Host::resolve(&self.target).await.map_err(|error| match &self.config_place {
            Some(place) => error.at(place),
            None => error,
        })
    }

    async fn log_in(&self, host: &Host, state: &mut LoginState) -> Result<Shell, Failure> {
        let may_fall_back = self.wanted == SshClient::Auto && host.has_openssh;
        let mut beyond_builtin = state.beyond_builtin.clone();
        if self.wanted != SshClient::Openssh && beyond_builtin.is_none() {
            match builtin::connect(host, may_fall_back).await {
                Ok(link) => return Shell::start(link).await,
                Err(Failure::Unsuited(why) | Failure::NoLogin(why)) if may_fall_back => {
                    beyond_builtin = Some(why)
                }
                Err(failure) => return Err(failure),
            }
        }
        let shell = Shell::start(openssh::connect(&self.target, host)?).await?;
        state.beyond_builtin = beyond_builtin;
        Ok(shell)
    }
}
