//! What Ctrl-C and TERM do.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::signal::unix::{SignalKind, signal};

use crate::error::{Error, Exit, Result};

static COMMAND_LISTENS: AtomicBool = AtomicBool::new(false);

/// From now on either signal ends the process with the status for an interruption, unless the command listens.
///
/// A signal's default action cannot be put back once it has a listener. So the listener gets a thread of its own,
/// where it also works while the main thread waits at a prompt.
pub fn exit_on_signal() {
    static STARTED: Once = Once::new();
    if !COMMAND_LISTENS.load(Ordering::SeqCst) {
        // If this fails the default action remains, which ends the process too.
        STARTED.call_once(|| drop(std::thread::Builder::new().spawn(await_signal)));
    }
}

fn await_signal() -> std::io::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        if !COMMAND_LISTENS.load(Ordering::SeqCst) {
            std::process::exit(Exit::Interrupted as i32);
        }
        Ok(())
    })
}

/// Runs `work` unless Ctrl-C or TERM comes first.
pub async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    let listen = |kind| {
        signal(kind).map_err(|cause| Error::unavailable(format!("cannot listen for signals: {cause}")))
    };
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    COMMAND_LISTENS.store(true, Ordering::SeqCst);
    tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(None),
        _ = terminate.recv() => Ok(None),
        outcome = work => outcome.map(Some),
    }
}
