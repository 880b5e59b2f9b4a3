//! What Ctrl-C and TERM do in a command that does not listen for them itself.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::signal::unix::{SignalKind, signal};

use crate::error::Exit;

static COMMAND_LISTENS: AtomicBool = AtomicBool::new(false);

/// Says that from now on the command itself decides how an interruption ends.
pub fn leave_to_command() {
    COMMAND_LISTENS.store(true, Ordering::SeqCst);
}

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
