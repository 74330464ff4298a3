//! The names of the files in the folder of copies.
//!
//! A copy is `STORE_ID-VERSION-CLIENT-NAME`. `NAME` is a digest of the version and a secret of the client's, so nobody
//! else can name the copy.

use sotto_schemas::{Digest, Version};

use crate::caller::Caller;

/// How the name of a set-up's file starts. The file is locked for as long as its set-up runs.
pub(super) const PARTIAL: &str = ".partial-";

/// The name of a caller's copy of a version.
pub(super) fn of_copy(version: &Version, caller: Caller, secret: &Digest) -> String {
    let own = Digest::of(&[version.digest().0, secret.0].concat());
    format!("{}-{}-{}-{own}", version.manifest().store_id, version.number(), caller.name())
}

/// Whether a file belongs to a set-up that hasn't ended.
pub(super) fn is_partial(name: &str) -> bool {
    name.starts_with(PARTIAL)
}

/// Whether a file is a copy of an earlier version of the same store.
pub(super) fn is_before(name: &str, version: &Version) -> bool {
    let Some(rest) = name.strip_prefix(&version.manifest().store_id.to_string()) else { return false };
    let number = rest.split('-').nth(1).and_then(|number| number.parse::<u64>().ok());
    number.is_some_and(|number| number < version.number())
}

/// The name of the caller whose copy a file is.
pub(super) fn owner(name: &str) -> Option<&str> {
    name.split('-').nth(2)
}
