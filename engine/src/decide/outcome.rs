//! What became of one attempt, from its record or from the end of its job.

use std::time::Duration;

use crate::model::ledger::Attempt;
use crate::model::observation::Ending;
use crate::model::records::{How, Record};
use crate::model::state::State;
use crate::spec::units;

impl Attempt {
    pub fn ended(&self, state: State, reason: impl Into<String>) -> Self {
        Self { state, reason: Some(reason.into()), ..self.clone() }
    }

    /// The attempt as its record ends it, or `None` while the record alone does not tell.
    pub fn concluded(&self, record: &Record) -> Option<Self> {
        let end = record.end?;
        let command_status = record.timed.map(|timed| record.inner_status.unwrap_or(timed.status));
        // A command whose shell was killed is then ended by the watchdog, which says nothing about the cause.
        let status = command_status.filter(|status| *status != 0 && end.status <= 128).unwrap_or(end.status);
        let phase = match record.phase.as_str() {
            _ if command_status.is_some_and(|status| status != 0) => String::new(),
            "" | "command" => String::new(),
            phase => format!(" in {phase}{}", record.describe_line()),
        };
        let failed = |reason: String| Self { exit_code: Some(status), ..self.ended(State::Failed, reason) };
        Some(match (end.how, &record.fault, &record.refusal) {
            (How::Signalled, ..) => return None,
            (How::Exited | How::Timeout, ..) if self.slot.is_run() && record.was_stopped() => {
                let reason =
                    format!("it was stopped for {:.2} s, as when a job is suspended", record.stopped);
                self.ended(State::Lost, reason)
            }
            (How::Timeout, ..) if self.may_be_cut_short => {
                self.ended(State::TimedOut, "cut short by the search, as far slower than the best so far")
            }
            (How::Timeout, ..) => {
                let limit = units::show(Duration::from_millis(self.timeout_ms.unwrap_or(0)));
                self.ended(State::TimedOut, format!("exceeded its timeout of {limit}{phase}"))
            }
            (How::Memory, ..) => self.out_of_memory(),
            (How::Cancelled, ..) if self.withdrawn.is_some() => self.ended(State::Cancelled, "cancelled"),
            (How::Cancelled, ..) => self.ended(State::Lost, "its job had left the queue, so it was stopped"),
            (How::Exited, Some(fault), _) => self.ended(State::Lost, fault),
            (How::Exited, None, _) if record.is_timing => self.ended(State::Lost, "its timer was killed"),
            (How::Exited, None, Some(refusal)) => failed(refusal.clone()),
            (How::Exited, None, None) if status != 0 => failed(format!("{}{phase}", describe_status(status))),
            (How::Exited, None, None) if record.timed.is_none() => {
                failed(format!("exit{phase}, before the command ended"))
            }
            (How::Exited, None, None) => {
                Self { state: State::Succeeded, reason: None, exit_code: Some(0), ..self.clone() }
            }
        })
    }

    pub fn out_of_memory(&self) -> Self {
        let limit = self.memory.map(|mebibytes| format!(" (limit {mebibytes}M)")).unwrap_or_default();
        Self { verdict: None, ..self.ended(State::OutOfMemory, format!("ran out of memory{limit}")) }
    }

    /// Ends an attempt that was running when its job ended. `alone` says that no other step had used the job's time.
    pub fn cut_short(&self, ending: Option<Ending>, alone: bool) -> Self {
        match ending {
            _ if self.withdrawn.is_some() => self.ended(State::Cancelled, "cancelled"),
            Some(Ending::Cancelled) => self.ended(State::Cancelled, "its job was cancelled from outside"),
            Some(Ending::OutOfMemory) => self.out_of_memory(),
            Some(Ending::TimeLimit) if alone => self.ended(State::TimedOut, describe_ending(ending)),
            _ => self.ended(State::Lost, describe_ending(ending)),
        }
    }
}

impl Record {
    /// Whether it was stopped for long enough to spoil its time. Tools that attach to a program stop it for a moment.
    fn was_stopped(&self) -> bool {
        let seconds = self.timed.map_or(0.0, |timed| timed.seconds);
        self.stopped > (seconds / 100.0).clamp(0.02, 1.0)
    }

    fn describe_line(&self) -> String {
        let Some((number, text)) = &self.line else { return String::new() };
        let sources =
            text.split_whitespace().any(|word| word == "source") || text.trim_start().starts_with(". ");
        let remedy = if sources && self.phase != "setup" {
            "; `set -e` also holds in a script that a hook sources, so it may need `set +e` first"
        } else {
            ""
        };
        format!(", at line {number}: `{}`{remedy}", text.trim())
    }
}

pub fn describe_ending(ending: Option<Ending>) -> &'static str {
    match ending {
        Some(Ending::Requeued) => "its job was requeued",
        Some(Ending::Preempted) => "its job was preempted",
        Some(Ending::NodeFailure) => "its node failed",
        Some(Ending::TimeLimit) => "its job reached the time limit",
        Some(Ending::OutOfMemory) => "its job ran out of memory",
        Some(Ending::Cancelled) => "its job was cancelled from outside",
        Some(Ending::Failed) => "its job failed without a record of it",
        Some(Ending::Completed) | None => "its job ended without a record of it",
    }
}

fn describe_status(status: i32) -> String {
    let meaning = match status {
        126 => "not executable",
        127 => "command not found",
        129 => "SIGHUP",
        130 => "SIGINT",
        132 => "SIGILL, illegal instruction",
        134 => "SIGABRT, aborted",
        135 => "SIGBUS, bus error",
        136 => "SIGFPE, arithmetic error",
        137 => "SIGKILL, killed",
        139 => "SIGSEGV, segmentation fault",
        141 => "SIGPIPE; if a pipe may close early, add `set +o pipefail`",
        143 => "SIGTERM, terminated",
        153 => "SIGXFSZ, file too large",
        _ => return format!("exit status {status}"),
    };
    format!("exit status {status} ({meaning})")
}
