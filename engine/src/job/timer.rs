//! The timer's source, which goes to the site like a plugin's files and is compiled there.

use std::sync::LazyLock;

use crate::model::files::{Bundle, Entry};
use crate::shell;

pub static SOURCE: LazyLock<Bundle> = LazyLock::new(|| {
    Bundle::new(vec![
        Entry::embedded("relay.h", template!("timer/relay.h").as_bytes()),
        Entry::embedded("timer.c", template!("timer/timer.c").as_bytes()),
        Entry::embedded("watch.h", template!("timer/watch.h").as_bytes()),
    ])
});

/// Builds it outside a job, in a campaign's folder on the site that already has the source.
pub fn build_script(root: &str) -> String {
    format!("{}\nsr_find_timer {}", template!("job/timer.sh"), shell::words([root, &SOURCE.folder()]))
}
