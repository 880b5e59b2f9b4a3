//! Temporary folders on this machine. A `TMPDIR` that is missing or full is never taken for a fault of what was to be put
//! there.

use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use crate::error::{Error, Result};

/// Whether the place that was written to is at fault.
pub fn is_out_of_room(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
}

/// The error for a temporary file that could not be written.
pub fn unusable(cause: ErrorKind) -> Error {
    Error::unavailable(format!("cannot write temporary files in {}: {cause}", std::env::temp_dir().display()))
        .help("set TMPDIR to a folder with room")
}

/// Only its owner may enter it, since it may get a copy of something private.
pub fn folder() -> Result<TempDir> {
    tempfile::Builder::new()
        .prefix(".scalerun")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()
        .map_err(|cause| unusable(cause.kind()))
}
