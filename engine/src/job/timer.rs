//! The timer's source, which goes to the site like a plugin's files and is compiled there, and the ranks' scripts.

use std::sync::LazyLock;

use crate::model::files::{Bundle, Entry};

/// A script that tells a rank who it is, and becomes the words after its own five. If those start with `.`, it
/// reads the script that they name.
pub const PRELUDE: &str = "rank.sh";

/// A script that takes a rank's variables into its container.
pub const INSIDE: &str = "inside.sh";

pub static SOURCE: LazyLock<Bundle> = LazyLock::new(|| {
    let prelude = concat!(
        template!("job/rank.sh"),
        "\nsr_identify_rank \"${@:1:5}\" || exit\n[[ $6 == . ]] || exec -- \"${@:6}\"\n\"${@:6}\"\n"
    );
    Bundle::new(vec![
        Entry::embedded("census.h", template!("timer/census.h").as_bytes()),
        Entry::embedded(INSIDE, template!("job/inside.sh").as_bytes()),
        Entry::embedded("program.h", template!("timer/program.h").as_bytes()),
        Entry::embedded(PRELUDE, prelude.as_bytes()),
        Entry::embedded("relay.h", template!("timer/relay.h").as_bytes()),
        Entry::embedded("timer.c", template!("timer/timer.c").as_bytes()),
        Entry::embedded("tree.h", template!("timer/tree.h").as_bytes()),
        Entry::embedded("watchdog.h", template!("timer/watchdog.h").as_bytes()),
    ])
});

/// Defines `sr_find_timer`, which builds it.
pub const FUNCTIONS: &str = template!("job/compile.sh");
