//! Random ids, for stores, writers and collectors.

use crate::error::Error;

/// 16 bytes from the operating system's generator.
pub(crate) fn random_id() -> Result<[u8; 16], Error> {
    let mut id = [0; 16];
    match getrandom::fill(&mut id) {
        Ok(()) => Ok(id),
        Err(error) => Err(Error::Storage { verb: "draw", path: "a random id".into(), reason: error.to_string() }),
    }
}

/// A random id in hex, as the name of a file or folder that nobody else uses.
pub(crate) fn random_name() -> Result<String, Error> {
    random_id().map(hex::encode)
}
