//! Checking a server's key against known_hosts. libssh2's own check would accept a revoked key.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::failure::{Failure, KeyProblem};

/// What a line of known_hosts says of its key.
#[derive(Clone, Copy, PartialEq)]
enum Marker {
    Trusted,
    Revoked,
    Authority,
}

struct KnownKey {
    marker: Marker,
    kind: String,
    key: Vec<u8>,
    /// The file and line that list it.
    place: String,
    /// Whether the line names no port and ours is not 22. It may be meant for another server, so a different
    /// key does not count as changed.
    is_for_other_port: bool,
}

/// The lines that bear on one host.
pub struct KnownKeys(Vec<KnownKey>);

impl KnownKeys {
    fn read(files: &[PathBuf], host: &str) -> Self {
        let mut lines = Vec::new();
        for file in files {
            let text = std::fs::read(file).unwrap_or_default();
            for (number, line) in (1..).zip(String::from_utf8_lossy(&text).lines()) {
                lines.extend(parse(line, host, || format!("{}:{number}", file.display())));
            }
        }
        Self(lines)
    }

    /// Like OpenSSH, falls back on the lines for the host's name alone where none names its port.
    pub fn read_for_any_port(files: &[PathBuf], host: &str) -> Self {
        let mut known = Self::read(files, host);
        let bare = host.strip_prefix('[').and_then(|rest| rest.rsplit_once("]:"));
        if let Some((bare, _)) = bare
            && known.0.iter().all(|line| line.marker == Marker::Revoked)
        {
            known = Self::read(files, bare);
            known.0.iter_mut().for_each(|line| line.is_for_other_port = true);
        }
        known
    }

    /// A server has keys of several kinds, and must be asked for one that we can check.
    pub fn has_key_for(&self, algorithm: &str) -> bool {
        let kind = if algorithm.starts_with("rsa-sha2-") { "ssh-rsa" } else { algorithm };
        self.0.iter().any(|line| line.marker == Marker::Trusted && line.kind == kind)
    }

    pub fn has_authority(&self) -> bool {
        self.0.iter().any(|line| line.marker == Marker::Authority)
    }

    pub fn check(&self, key: &[u8]) -> Result<(), Failure> {
        let with = |marker: Marker| self.0.iter().filter(move |line| line.marker == marker);
        let (problem, line) = match with(Marker::Revoked).find(|line| line.key == key) {
            Some(line) => (KeyProblem::Revoked, Some(line)),
            None if with(Marker::Trusted).any(|line| line.key == key) => return Ok(()),
            None => match with(Marker::Trusted).rfind(|line| !line.is_for_other_port) {
                Some(line) => (KeyProblem::Changed, Some(line)),
                None => (KeyProblem::Unknown, None),
            },
        };
        let fingerprint = Some(format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest(key))));
        Err(Failure::HostKey { problem, fingerprint, listed_at: line.map(|line| line.place.clone()) })
    }
}

fn parse(line: &str, host: &str, place: impl Fn() -> String) -> Option<KnownKey> {
    let mut words = line.split_whitespace();
    let (marker, hosts) = match words.next()? {
        "@revoked" => (Marker::Revoked, words.next()?),
        "@cert-authority" => (Marker::Authority, words.next()?),
        word if word.starts_with(['#', '@']) => return None,
        hosts => (Marker::Trusted, hosts),
    };
    // A key that is revoked for one name is no safer under another.
    if marker != Marker::Revoked && !covers(hosts, host) {
        return None;
    }
    Some(KnownKey {
        marker,
        kind: words.next()?.to_owned(),
        key: STANDARD.decode(words.next()?).ok()?,
        place: place(),
        is_for_other_port: false,
    })
}

fn covers(hosts: &str, host: &str) -> bool {
    if let Some(hashed) = hosts.strip_prefix("|1|") {
        return hash_matches(hashed, host).is_some();
    }
    let matches = |pattern: &str| {
        if !pattern.contains(['*', '?']) {
            return pattern.eq_ignore_ascii_case(host);
        }
        let pattern = regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
        regex::Regex::new(&format!("(?i)^{pattern}$")).is_ok_and(|pattern| pattern.is_match(host))
    };
    hosts.split(',').any(matches)
        && !hosts.split(',').filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
}

fn hash_matches(hashed: &str, host: &str) -> Option<()> {
    let (salt, hash) = hashed.split_once('|')?;
    let mac = Hmac::<sha1::Sha1>::new_from_slice(&STANDARD.decode(salt).ok()?).ok()?;
    mac.chain_update(host).verify_slice(&STANDARD.decode(hash).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn problem(known_hosts: &str, host: &str) -> Option<KeyProblem> {
        let lines = known_hosts.lines().filter_map(|line| parse(line, host, String::new));
        match KnownKeys(lines.collect()).check(b"key") {
            Ok(()) => None,
            Err(Failure::HostKey { problem, .. }) => Some(problem),
            Err(other) => panic!("{other:?}"),
        }
    }

    #[test]
    fn patterns_ports_and_markers_mean_what_they_do_to_openssh() {
        use KeyProblem::{Changed, Revoked, Unknown};
        for (known_hosts, host, expected) in [
            ("a,LOGIN ssh-ed25519 a2V5 a comment", "login", None),
            ("login?.*.org ssh-ed25519 a2V5", "login2.hpc.org", None),
            ("[log*]:2222 ssh-ed25519 a2V5", "[login]:2222", None),
            ("login ssh-ed25519 b2xk\nlogin ssh-ed25519 a2V5", "login", None),
            ("*.org,!login.org ssh-ed25519 a2V5", "login.org", Some(Unknown)),
            ("login.* ssh-ed25519 a2V5", "login2", Some(Unknown)),
            ("[login]:2222 ssh-ed25519 a2V5", "login", Some(Unknown)),
            ("#,login ssh-ed25519 a2V5\nlogin\n|1|?|? x a2V5", "login", Some(Unknown)),
            ("@cert-authority login ssh-ed25519 a2V5", "login", Some(Unknown)),
            ("login ssh-rsa b2xk", "login", Some(Changed)),
            ("login ssh-ed25519 a2V5\n@revoked * ssh-ed25519 a2V5", "login", Some(Revoked)),
        ] {
            assert_eq!(problem(known_hosts, host), expected, "{known_hosts}");
        }
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn a_line_vouches_for_its_own_host_and_key_alone(
            (host, other) in ("h[a-c.]{0,4}", "[gh][a-c.]{0,4}"),
            salt: [u8; 20],
            line_end in "( a comment)?\r?\n",
        ) {
            let hash = Hmac::<sha1::Sha1>::new_from_slice(&salt).unwrap().chain_update(&host).finalize().into_bytes();
            let hashed = format!("|1|{}|{}", STANDARD.encode(salt), STANDARD.encode(hash));
            for hosts in [format!("x,{host}"), format!("?{},!g*", &host[1..]), hashed] {
                let line = |key: &str| format!("{hosts}\tssh-ed25519 {}{line_end}", STANDARD.encode(key));
                prop_assert_eq!(problem(&line("key"), &host), None);
                prop_assert_eq!(problem(&line("key"), &other), (other != host).then_some(KeyProblem::Unknown));
                prop_assert_eq!(problem(&line("old"), &host), Some(KeyProblem::Changed));
                prop_assert_eq!(problem(&format!("{0}@revoked {0}", line("key")), &host), Some(KeyProblem::Revoked));
            }
        }
    }
}
