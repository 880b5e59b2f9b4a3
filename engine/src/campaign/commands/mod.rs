//! Each command's work. The CLI only prints what these return.

pub mod analyze;
pub mod cancel;
pub mod clean;
pub mod closing;
pub mod doctor;
pub mod export;
pub mod failures;
pub mod fetch;
pub mod list;
pub mod load;
pub mod logs;
pub mod outlook;
pub mod preview;
pub mod start;
pub mod status;
