//! Logging in with the builtin client: the agent, key files, then questions. No answer is kept.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ssh2::{ErrorCode, KeyboardInteractivePrompt, Prompt, Session};

use super::config::{Host, with_suffix};
use super::failure::Failure;
use super::terminal::Terminal;

/// libssh2's AUTHENTICATION_FAILED: the server does not take this key or answer.
const REJECTED: ErrorCode = ErrorCode::Session(-18);
/// libssh2's PUBLICKEY_UNVERIFIED: the server knows the key, but we could not sign or it wants a second factor.
const UNVERIFIED: ErrorCode = ErrorCode::Session(-19);

/// A login that fails after the user took longer than this may only have been dropped by the server.
const SERVERS_PATIENCE: Duration = Duration::from_secs(30);

/// How a key file in OpenSSH's format begins when its cipher is "none".
const PLAIN_KEY: &str = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmU";

struct Login<'a> {
    session: &'a Session,
    host: &'a Host,
    terminal: Option<Terminal>,
    /// The methods with which the server would go on.
    offered: String,
    rejections: u32,
}

/// With `may_fall_back`, gives way to ssh before asking for a password that ssh might not need.
pub fn log_in(session: &Session, host: &Host, may_fall_back: bool) -> Result<(), Failure> {
    let terminal = if host.is_on("BatchMode") { None } else { Terminal::open() };
    let mut login = Login { session, host, terminal, offered: String::new(), rejections: 0 };
    login.ask_for_methods()?;
    let (token_keys, keys): (Vec<PathBuf>, Vec<PathBuf>) =
        host.identity_files().into_iter().partition(|key| needs_token(key));
    login.try_keys(&keys)?;
    if may_fall_back && login.may_use("gssapi-with-mic", "GSSAPIAuthentication") {
        return Err(Failure::Unsuited("the server offers a Kerberos login".to_owned()));
    }
    if may_fall_back && login.takes_keys() && !token_keys.is_empty() {
        return Err(Failure::Unsuited("the login needs a security key".to_owned()));
    }
    let asking_since = Instant::now();
    let took_keys = login.takes_keys();
    let was_asked = login.try_questions()?;
    if !took_keys && login.takes_keys() {
        login.try_keys(&keys)?;
        if !session.authenticated() {
            return Err(Failure::NoLogin(
                "the server took the answer, but then none of the builtin client's keys".to_owned(),
            ));
        }
    }
    // A prompt in the middle of a campaign may wait for hours, and servers do not.
    if !session.authenticated()
        && asking_since.elapsed() > SERVERS_PATIENCE
        && login.ask_for_methods().is_err()
    {
        return Err(Failure::Unreachable("the server did not wait for the answer".to_owned()));
    }
    let server = format!("the server asks {} for {}", host.user(), login.offered.replace(',', " or "));
    match (session.authenticated(), was_asked) {
        (true, _) => Ok(()),
        (false, true) => {
            Err(Failure::Denied("permission denied: the server took none of the answers".to_owned()))
        }
        (false, false) => {
            Err(Failure::NoLogin(format!("{server}, and the builtin client has nothing that it takes")))
        }
    }
}

impl Login<'_> {
    /// Updates `offered`. Call it sparingly, because servers count the question as a failed attempt.
    fn ask_for_methods(&mut self) -> Result<(), Failure> {
        match self.session.auth_methods(self.host.user()) {
            Ok(methods) => self.offered = methods.to_owned(),
            Err(_) if self.session.authenticated() => {}
            Err(_) if self.rejections > 0 => {
                return Err(Failure::NoLogin(
                    "the server hung up after refusing the builtin client's keys".to_owned(),
                ));
            }
            Err(cause) => {
                return Err(Failure::Unreachable(format!("the login was cut off: {}", cause.message())));
            }
        }
        Ok(())
    }

    fn may_use(&self, method: &str, setting: &str) -> bool {
        let names = |list: &str| list.split(',').any(|name| name == method);
        let is_allowed =
            self.host.is_on(setting) && self.host.get("PreferredAuthentications").is_none_or(names);
        !self.session.authenticated() && names(&self.offered) && is_allowed
    }

    fn takes_keys(&self) -> bool {
        self.may_use("publickey", "PubkeyAuthentication")
    }

    fn after_key(&mut self, outcome: Result<(), ssh2::Error>) -> Result<(), Failure> {
        match outcome {
            Ok(()) => Ok(()),
            Err(cause) if cause.code() == REJECTED => {
                self.rejections += 1;
                Ok(())
            }
            Err(_) => self.ask_for_methods(),
        }
    }

    fn try_keys(&mut self, files: &[PathBuf]) -> Result<(), Failure> {
        self.try_agent()?;
        files.iter().try_for_each(|key| self.try_key(key))
    }

    /// libssh2 reports an answer that was right, but not enough, as a wrong one. Only the methods on offer tell.
    fn after_answer(&mut self) {
        if !self.offered.contains("publickey") {
            // A server that has hung up has simply refused the answer.
            let _ = self.ask_for_methods();
        }
    }

    fn try_agent(&mut self) -> Result<(), Failure> {
        let (Some(socket), Ok(mut agent)) = (self.host.agent_socket(), self.session.agent()) else {
            return Ok(());
        };
        let listed = agent
            .set_identity_path(&socket)
            .and_then(|()| agent.connect())
            .and_then(|()| agent.list_identities());
        let Ok(mut keys) = listed.and_then(|()| agent.identities()) else { return Ok(()) };
        let configured: Vec<Vec<u8>> =
            self.host.identity_files().iter().filter_map(|key| public_half(key)).collect();
        let is_configured = |key: &ssh2::PublicKey| configured.iter().any(|blob| blob == key.blob());
        keys.retain(|key| is_configured(key) || !self.host.is_on("IdentitiesOnly"));
        keys.sort_by_key(|key| !is_configured(key));
        for key in &keys {
            if self.takes_keys() {
                self.after_key(agent.userauth(self.host.user(), key))?;
            }
        }
        Ok(())
    }

    fn try_key(&mut self, key: &Path) -> Result<(), Failure> {
        if !self.takes_keys() {
            return Ok(());
        }
        let (session, user) = (self.session, self.host.user());
        if !is_encrypted(key) {
            return self.after_key(session.userauth_pubkey_file(user, None, key, Some("")));
        }
        let Some(terminal) = &self.terminal else { return Ok(()) };
        // The public half tells whether the passphrase is worth asking for.
        let public = with_suffix(key, ".pub");
        if public.is_file() {
            let outcome = session.userauth_pubkey_file(user, Some(&public), key, Some(""));
            if outcome.as_ref().is_err_and(|cause| cause.code() == REJECTED) {
                return self.after_key(outcome);
            }
        }
        for _ in 0..self.prompts() {
            let passphrase = terminal.ask_secret(&format!("Enter passphrase for key '{}': ", key.display()));
            let Some(passphrase) = passphrase.filter(|passphrase| !passphrase.is_empty()) else { break };
            match session.userauth_pubkey_file(user, None, key, Some(&passphrase)) {
                Err(cause) if ![REJECTED, UNVERIFIED].contains(&cause.code()) => {}
                outcome => return self.after_key(outcome),
            }
        }
        Ok(())
    }

    /// Returns whether the user answered anything.
    fn try_questions(&mut self) -> Result<bool, Failure> {
        let Some(terminal) = self.terminal.take() else { return Ok(false) };
        let (session, user) = (self.session, self.host.user());
        let mut questions = Questions { terminal: &terminal, answered: 0, abandoned: false };
        for _ in 0..self.prompts() {
            let before = questions.answered;
            if questions.abandoned || !self.may_use("keyboard-interactive", "KbdInteractiveAuthentication") {
                break;
            }
            if session.userauth_keyboard_interactive(user, &mut questions).is_ok()
                || questions.answered == before
            {
                break;
            }
            self.after_answer();
        }
        for _ in 0..self.prompts() {
            if questions.abandoned || !self.may_use("password", "PasswordAuthentication") {
                break;
            }
            let password = questions.answer(&format!("{user}@{}'s password: ", self.host.name()), false);
            if questions.abandoned
                || !session.userauth_password(user, &password).is_err_and(|cause| cause.code() == REJECTED)
            {
                break;
            }
            self.after_answer();
        }
        if questions.abandoned {
            return Err(Failure::Denied("the login's question got no answer".to_owned()));
        }
        Ok(questions.answered > 0)
    }

    fn prompts(&self) -> u32 {
        self.host.get("NumberOfPasswordPrompts").and_then(|count| count.parse().ok()).unwrap_or(3)
    }
}

struct Questions<'a> {
    terminal: &'a Terminal,
    answered: u32,
    abandoned: bool,
}

impl Questions<'_> {
    fn answer(&mut self, prompt: &str, echo: bool) -> String {
        let answer = if echo { self.terminal.ask(prompt) } else { self.terminal.ask_secret(prompt) };
        self.answered += 1;
        self.abandoned |= answer.is_none();
        answer.unwrap_or_default()
    }
}

impl KeyboardInteractivePrompt for Questions<'_> {
    fn prompt(&mut self, _: &str, instructions: &str, prompts: &[Prompt<'_>]) -> Vec<String> {
        if !instructions.is_empty() {
            self.terminal.say(instructions);
        }
        prompts.iter().map(|prompt| self.answer(&prompt.text, prompt.echo)).collect()
    }
}

fn is_encrypted(key: &Path) -> bool {
    let text = std::fs::read_to_string(key).unwrap_or_default();
    text.contains("ENCRYPTED") || (text.contains("BEGIN OPENSSH PRIVATE KEY") && !text.contains(PLAIN_KEY))
}

/// `IdentityFile` may itself name the public half, of a key that only the agent holds.
fn public_half(key: &Path) -> Option<Vec<u8>> {
    let text =
        std::fs::read_to_string(with_suffix(key, ".pub")).or_else(|_| std::fs::read_to_string(key)).ok()?;
    STANDARD.decode(text.split_whitespace().nth(1)?).ok()
}

fn needs_token(key: &Path) -> bool {
    std::fs::read_to_string(with_suffix(key, ".pub")).is_ok_and(|text| text.starts_with("sk-"))
}
