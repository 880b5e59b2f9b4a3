//! The words for GPUs that were wasted.

use super::point;
use crate::analysis::findings::gpus::{Waste, WastedGpus};
use crate::analysis::words::count;

pub fn waste(claim: &WastedGpus) -> String {
    let remedy = match claim.waste {
        Waste::Shared => "`wrappers = [\"gpu-per-rank\"]` gives each rank its own.",
        Waste::Idle => "Ask for fewer, or check that the program was built and told to use them.",
        Waste::Throttled => "The time may then differ from one GPU to another.",
    };
    let others = match claim.other_points {
        0 => String::new(),
        more => format!(", and likewise at {}", count(more, "other point")),
    };
    format!("At {}, {}{others}. {remedy}", point(&claim.at), claim.seen)
}
