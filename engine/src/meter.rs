//! How far the work on large files has come: hashing, copying, downloads and uploads.
//!
//! The code that moves the bytes seldom knows what they are for, so it only counts them, and whoever began the work
//! names it. One such work goes on at a time.

use std::sync::Mutex;
use std::time::{Duration, Instant};

/// Work that ends sooner is not worth a line.
const UNTIL_SHOWN: Duration = Duration::from_secs(1);

pub struct Work {
    pub title: String,
    pub bytes: u64,
    pub total: Option<u64>,
    began: Instant,
}

pub trait Display: Send {
    fn show(&mut self, work: &Work);
    fn clear(&mut self);
}

struct State {
    work: Option<Work>,
    display: Option<Box<dyn Display>>,
}

static STATE: Mutex<State> = Mutex::new(State { work: None, display: None });

fn with_state(change: impl FnOnce(&mut State)) {
    if let Ok(mut state) = STATE.lock() {
        change(&mut state);
    }
}

pub fn set_display(display: Box<dyn Display>) {
    with_state(|state| state.display = Some(display));
}

/// The work ends when this is dropped.
pub struct Begun;

#[must_use]
pub fn begin(title: String, total: Option<u64>) -> Begun {
    with_state(|state| state.work = Some(Work { title, bytes: 0, total, began: Instant::now() }));
    Begun
}

pub fn advance(bytes: u64) {
    with_state(|State { work, display }| {
        if let (Some(work), Some(display)) = (work, display) {
            work.bytes += bytes;
            if work.began.elapsed() >= UNTIL_SHOWN {
                display.show(work);
            }
        }
    });
}

/// Shows the work while a site does a part of it, and says nothing until it is done.
pub async fn while_waiting<T>(part: impl Future<Output = T>) -> T {
    let mut part = std::pin::pin!(part);
    loop {
        match tokio::time::timeout(UNTIL_SHOWN, &mut part).await {
            Ok(done) => return done,
            Err(_) => advance(0),
        }
    }
}

impl Drop for Begun {
    fn drop(&mut self) {
        with_state(|state| {
            state.work = None;
            state.display.iter_mut().for_each(|display| display.clear());
        });
    }
}
