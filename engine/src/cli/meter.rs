//! The progress of work on large files: a bar on a terminal, and a line now and then anywhere else.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};

use super::note;
use crate::meter::{Display, Work};

const BETWEEN_LINES: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Meter {
    bar: Option<ProgressBar>,
    last_line: Option<Instant>,
}

impl Display for Meter {
    fn show(&mut self, work: &Work) {
        if std::io::stderr().is_terminal() {
            self.bar.get_or_insert_with(|| new_bar(work)).set_position(work.bytes);
        } else if self.last_line.is_none_or(|time| time.elapsed() >= BETWEEN_LINES) {
            let total = work.total.map(|total| format!(" of {}", DecimalBytes(total))).unwrap_or_default();
            note(format_args!("{}: {}{total}", work.title, DecimalBytes(work.bytes)));
            self.last_line = Some(Instant::now());
        }
    }

    fn clear(&mut self) {
        self.bar.take().iter().for_each(ProgressBar::finish_and_clear);
        self.last_line = None;
    }
}

fn new_bar(work: &Work) -> ProgressBar {
    let template = match work.total {
        Some(_) => "{bar:24} {decimal_bytes}/{decimal_total_bytes} {wide_msg}",
        None => "{decimal_bytes} {wide_msg}",
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(work.total.unwrap_or(0)).with_style(style).with_message(work.title.clone())
}
