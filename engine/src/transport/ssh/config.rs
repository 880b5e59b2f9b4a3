//! What the user's SSH configuration says of a host. `ssh -G` resolves it, so `Match` and `Include` apply.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use super::Target;
use super::failure::last_words;
use crate::error::{Error, Result};
use crate::spec::site::local_path;

/// Settings that only OpenSSH can honour, once they are on.
const OPENSSH_ONLY: [&str; 12] = [
    "ProxyJump",
    "ProxyCommand",
    "ControlPath",
    "CertificateFile",
    "PKCS11Provider",
    "HostbasedAuthentication",
    "KnownHostsCommand",
    "RevokedHostKeys",
    "VerifyHostKeyDNS",
    "BindAddress",
    "BindInterface",
    "SetEnv",
];

/// What `ssh -G` would print without any configuration, for a machine that has no ssh.
const WITHOUT_OPENSSH: &str = "identityfile ~/.ssh/id_rsa
identityfile ~/.ssh/id_ecdsa
identityfile ~/.ssh/id_ed25519
userknownhostsfile ~/.ssh/known_hosts
globalknownhostsfile /etc/ssh/ssh_known_hosts
pubkeyauthentication yes
passwordauthentication yes
kbdinteractiveauthentication yes";

#[derive(Clone)]
pub struct Host {
    /// Lines of a lower-case keyword and its value.
    settings: String,
    pub has_openssh: bool,
}

impl Host {
    pub async fn resolve(target: &Target) -> Result<Self> {
        let mut command = target.command();
        match command
            .args(["-G", "--", &target.destination])
            .stdin(Stdio::null())
            .process_group(0)
            .output()
            .await
        {
            Ok(output) if output.status.success() => {
                Ok(Self { settings: String::from_utf8_lossy(&output.stdout).into_owned(), has_openssh: true })
            }
            Ok(output) => {
                let why = last_words(&String::from_utf8_lossy(&output.stderr))
                    .unwrap_or_else(|| output.status.to_string());
                Err(Error::input(format!(
                    "ssh cannot look up {} in its configuration: {why}",
                    target.destination
                )))
            }
            Err(cause) if target.config.is_some() || expand("~/.ssh/config").exists() => {
                let error =
                    Error::input(format!("cannot run ssh, which reads the SSH configuration: {cause}"));
                Err(error.help("install OpenSSH's client"))
            }
            Err(_) => {
                let me = std::env::var("USER").unwrap_or_default();
                let (user, name) = target.destination.rsplit_once('@').unwrap_or((&me, &target.destination));
                Ok(Self {
                    settings: format!("user {user}\nhostname {name}\n{WITHOUT_OPENSSH}"),
                    has_openssh: false,
                })
            }
        }
    }

    fn all(&self, keyword: &str) -> impl Iterator<Item = &str> {
        let settings = self.settings.lines().filter_map(|line| line.split_once(' '));
        settings.filter(move |(name, _)| name.eq_ignore_ascii_case(keyword)).map(|(_, value)| value)
    }

    pub fn get(&self, keyword: &str) -> Option<&str> {
        self.all(keyword).next()
    }

    pub fn is_on(&self, keyword: &str) -> bool {
        self.get(keyword).is_some_and(|value| !["no", "false", "none"].contains(&value))
    }

    /// Returns `None` for 0, by which OpenSSH means that there is no value.
    pub fn number(&self, keyword: &str) -> Option<u32> {
        self.get(keyword)?.parse().ok().filter(|number| *number > 0)
    }

    pub fn name(&self) -> &str {
        self.get("HostName").unwrap_or_default()
    }

    pub fn user(&self) -> &str {
        self.get("User").unwrap_or_default()
    }

    pub fn port(&self) -> u16 {
        self.get("Port").and_then(|port| port.parse().ok()).unwrap_or(22)
    }

    pub fn connect_timeout(&self) -> Duration {
        Duration::from_secs(self.number("ConnectTimeout").unwrap_or(20).into())
    }

    /// Seconds between two keep-alives, and how many may go unanswered.
    pub fn keep_alive(&self) -> (u32, u32) {
        (self.number("ServerAliveInterval").unwrap_or(15), self.number("ServerAliveCountMax").unwrap_or(3))
    }

    /// The host's name as known_hosts spells it.
    pub fn key_name(&self) -> String {
        match (self.get("HostKeyAlias"), self.port()) {
            (Some(alias), _) => alias.to_lowercase(),
            (None, 22) => self.name().to_lowercase(),
            (None, port) => format!("[{}]:{port}", self.name().to_lowercase()),
        }
    }

    pub fn known_hosts_files(&self) -> Vec<PathBuf> {
        // `ssh -G` joins the paths with spaces and quotes none, so any stretch of words may be one.
        let mut files = Vec::new();
        for list in self.all("UserKnownHostsFile").chain(self.all("GlobalKnownHostsFile")) {
            let words: Vec<&str> = list.split(' ').collect();
            for first in 0..words.len() {
                files.extend((first..words.len()).map(|last| expand(&words[first..=last].join(" "))));
            }
        }
        files.retain(|file| file.is_file());
        files
    }

    pub fn identity_files(&self) -> Vec<PathBuf> {
        self.all("IdentityFile").map(expand).filter(|file| file.is_file()).collect()
    }

    pub fn agent_socket(&self) -> Option<PathBuf> {
        match self.get("IdentityAgent").unwrap_or("SSH_AUTH_SOCK") {
            "none" => None,
            "SSH_AUTH_SOCK" => std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from),
            path => match path.strip_prefix('$') {
                Some(variable) => std::env::var_os(variable).map(PathBuf::from),
                None => Some(expand(path)),
            },
        }
    }

    /// What in the configuration is more than the builtin client can do.
    pub fn beyond_builtin(&self) -> Option<String> {
        if let Some(keyword) = OPENSSH_ONLY.iter().find(|keyword| self.is_on(keyword)) {
            return Some(format!("the host's configuration sets {keyword}"));
        }
        let has_tokens =
            |keyword: &&str| self.all(keyword).any(|path| path.contains('%') || path.contains("${"));
        if let Some(keyword) =
            ["IdentityFile", "IdentityAgent", "UserKnownHostsFile"].into_iter().find(has_tokens)
        {
            return Some(format!("the host's {keyword} has tokens to expand"));
        }
        let certified =
            self.identity_files().into_iter().find(|key| with_suffix(key, "-cert.pub").exists())?;
        Some(format!("the key {} has a certificate", certified.display()))
    }
}

fn expand(path: &str) -> PathBuf {
    local_path(Path::new(""), path)
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn settings_are_read_back_and_paths_may_hold_spaces(
            (name, user, port) in ("[a-zA-Z][a-z0-9.-]{0,8}", "[a-zé][a-z ]{0,6}[a-z]", prop_oneof![Just(22), 1..u16::MAX]),
            files in prop::collection::btree_set("[a-zé][a-z ]{0,6}\\.txt", 1..4),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let files: Vec<_> = files.iter().map(|name| folder.path().join(name)).collect();
            files.iter().for_each(|file| std::fs::write(file, "").unwrap());
            let list: Vec<_> = files.iter().map(|file| file.display().to_string()).collect();
            let settings =
                format!("userknownhostsfile {}\nuser {user}\nhostname {name}\nport {port}\ncontrolpath none\n", list.join(" "));
            let host = Host { settings, has_openssh: true };
            let key_name = if port == 22 { name.clone() } else { format!("[{name}]:{port}") };
            prop_assert_eq!((host.user(), host.name(), host.key_name()), (&*user, &*name, key_name.to_lowercase()));
            prop_assert_eq!((host.known_hosts_files(), host.beyond_builtin()), (files, None));
        }
    }
}
