//! What is sent to a site: functions from templates/, and calls of them whose every word is quoted.

use crate::secrets::{hide, hide_values};
use crate::shell;

/// A look at a thousand jobs has a call for each, which would drown the log.
const MAX_LOGGED_CALLS: usize = 12;
const MAX_LOGGED_WORDS: usize = 40;

#[derive(Clone)]
pub struct Script {
    text: String,
    calls: usize,
    /// The first calls, as the log shows them.
    logged: Vec<String>,
    /// What the log shows of the reply. `None` shows nothing, because it may hold anything of the user's.
    reply_filter: Option<fn(&str) -> String>,
}

impl Script {
    pub fn new(libraries: &[&str]) -> Self {
        Self {
            text: libraries.join("\n") + "\n",
            calls: 0,
            logged: Vec::new(),
            reply_filter: Some(str::to_owned),
        }
    }

    pub fn call(mut self, command: &str, words: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.add(command, words);
        self
    }

    pub fn add(&mut self, command: &str, words: impl IntoIterator<Item = impl AsRef<str>>) {
        let words: Vec<_> = words.into_iter().collect();
        self.push(command, &words, || {
            let shown = words.iter().take(MAX_LOGGED_WORDS).map(|word| hide_values(word.as_ref()));
            let more = if words.len() > MAX_LOGGED_WORDS { " …" } else { "" };
            shell::words(shown) + more
        });
    }

    /// Adds a call whose words hold the user's code or variables. Neither they nor the reply are logged.
    pub fn add_private(&mut self, command: &str, words: impl IntoIterator<Item = impl AsRef<str>>) {
        self.push(command, &Vec::from_iter(words), || "***".to_owned());
        self.reply_filter = None;
    }

    fn push(&mut self, command: &str, words: &[impl AsRef<str>], shown: impl FnOnce() -> String) {
        self.text.extend([command, " ", &shell::words(words), "\n"]);
        self.calls += 1;
        if self.calls <= MAX_LOGGED_CALLS && tracing::enabled!(tracing::Level::INFO) {
            self.logged.push(format!("{command} {}", shown()).trim_end().to_owned());
        }
    }

    /// Has the log show what `filter` leaves of the reply.
    pub fn with_reply_filter(self, filter: fn(&str) -> String) -> Self {
        Self { reply_filter: Some(filter), ..self }
    }

    pub fn has_calls(&self) -> bool {
        self.calls > 0
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The last call. In a submission, that is the command that submits.
    pub fn last_call(&self) -> &str {
        self.text.lines().next_back().unwrap_or_default()
    }

    pub(super) fn for_log(&self) -> String {
        let more = self.calls - self.logged.len();
        let more = (more > 0).then(|| format!("and {more} more"));
        Vec::from_iter(self.logged.iter().cloned().chain(more)).join("; ")
    }

    pub(super) fn reply_for_log(&self, stdout: &str, stderr: &str) -> String {
        match self.reply_filter {
            Some(filter) => hide(&format!("{}\n{stderr}", filter(stdout))).replace('\0', " "),
            None => {
                format!("({} bytes, not shown since the study's own code ran)", stdout.len() + stderr.len())
            }
        }
    }
}
