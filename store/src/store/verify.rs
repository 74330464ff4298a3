//! Checking a whole store against its manifests.

use std::collections::HashSet;

use super::{Store, retirement};
use crate::error::Error;
use crate::objects;

/// What [`Store::verify`] found.
#[derive(Debug, Default)]
pub struct VerificationReport {
    /// The versions whose objects are all whole.
    pub whole: Vec<u64>,
    /// The versions that `gc` has retired.
    pub collected: Vec<u64>,
    /// How many bytes of objects were read.
    pub bytes: u64,
    /// Each fault, with the first version that it spoils.
    pub faults: Vec<(u64, Error)>,
}

/// Checks every manifest, and every object of the versions that `gc` hasn't retired.
pub(super) fn verify(store: &Store) -> Result<VerificationReport, Error> {
    let numbers = store.numbers()?;
    if numbers.is_empty() {
        return Err(Error::Empty(store.storage.location().into()));
    }
    let oldest_kept = retirement::oldest_kept(&store.storage)?;
    let mut report = VerificationReport::default();
    // Versions share objects, and each is read once.
    let mut seen = HashSet::new();
    let mut faulty = HashSet::new();
    for number in numbers {
        let version = match store.version(number) {
            Ok(version) => version,
            Err(fault) => {
                report.faults.push((number, fault));
                continue;
            }
        };
        if number < oldest_kept {
            report.collected.push(number);
            continue;
        }
        for (kind, object) in version.objects() {
            if !seen.insert((kind, object)) {
                continue;
            }
            report.bytes += object.bytes;
            if let Err(fault) = objects::check(&store.storage, kind, object) {
                report.faults.push((number, fault));
                faulty.insert(object);
            }
        }
        if version.objects().all(|(_, object)| !faulty.contains(&object)) {
            report.whole.push(number);
        }
    }
    Ok(report)
}
