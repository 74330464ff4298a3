//! The mark that says which versions `gc` has retired.

use bytes::Bytes;

use super::private_paths::OLDEST_KEPT;
use crate::error::Error;
use crate::storage::{Storage, Write};

/// The number of the oldest version that isn't retired, or 0 if none is. Earlier ones may have lost their objects.
pub(super) fn oldest_kept(storage: &Storage) -> Result<u64, Error> {
    Ok(storage.list(OLDEST_KEPT)?.iter().filter_map(|mark| mark.name.parse().ok()).max().unwrap_or(0))
}

/// Marks the versions before `number` as retired, and removes the marks that say less.
pub(super) fn retire_before(storage: &Storage, number: u64) -> Result<(), Error> {
    storage.write(&format!("{OLDEST_KEPT}/{number}"), Bytes::new(), Write::Durable)?;
    for mark in storage.list(OLDEST_KEPT)? {
        if mark.name.parse().is_ok_and(|older: u64| older < number) {
            storage.delete(&format!("{OLDEST_KEPT}/{}", mark.name))?;
        }
    }
    Ok(())
}
