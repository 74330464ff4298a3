//! The salt of an audited set.
//!
//! It follows from the digests of all the set's keys, so not even someone who knows the build's seed can choose keys to
//! suit it. How an audited set's keys are placed in its filters is in [`crate::shard_plan`].

use sotto_pir::{Seed, TableKind};
use sotto_schemas::Digest;

use crate::work::Entry;

/// The digest of one hash range's keys, if this kind of table has a salt.
pub(crate) fn key_digest(kind: TableKind, entries: &[Entry]) -> Option<Digest> {
    if !kind.repeats_keys() {
        return None;
    }
    let keys: Vec<u8> = entries.iter().flat_map(|entry| entry.key().0).collect();
    Some(Digest::of(&keys))
}

/// The salt that follows from the build's seed and each hash range's [`key_digest`].
pub(crate) fn salt(seed: &Seed, key_digests: &[Digest]) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new_keyed(&seed.derive("sotto audit salt v1").0);
    for digest in key_digests {
        hasher.update(&digest.0);
    }
    hasher.finalize().into()
}
