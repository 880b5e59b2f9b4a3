//! The timer's source, which goes to the site like a plugin's files and is compiled there.

use std::sync::LazyLock;

use crate::model::files::{Bundle, Entry};

pub static SOURCE: LazyLock<Bundle> = LazyLock::new(|| {
    Bundle::new(vec![
        Entry::embedded("relay.h", template!("timer/relay.h").as_bytes()),
        Entry::embedded("serve.h", template!("timer/serve.h").as_bytes()),
        Entry::embedded("timer.c", template!("timer/timer.c").as_bytes()),
        Entry::embedded("watch.h", template!("timer/watch.h").as_bytes()),
    ])
});

/// Defines `sr_find_timer` and `sr_begin_timer`, which build it.
pub const FUNCTIONS: &str = template!("job/timer.sh");
