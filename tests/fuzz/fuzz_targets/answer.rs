//! The answer of a daemon that scans, as its client decrypts and decodes it.
//!
//! Each lookup has a fresh secret, so a finding may take a few tries to repeat.

#![no_main]

use std::sync::LazyLock;

use sotto_fuzz::{Damage, TABLE, VALUE};
use sotto_pir::scheme::ScanClient;

static CLIENT: LazyLock<Box<dyn ScanClient>> = LazyLock::new(|| TABLE.client());

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CLIENT), |damage: Damage| {
    let (query, pending) = CLIENT.prepare(1).unwrap().remove(0).aim(&TABLE.key_hash()).unwrap();
    let all_rows = 0..TABLE.partition.scheme().scanning().unwrap().rows();
    let whole = TABLE.answer(all_rows, &[&query]).remove(0);
    let damaged = damage.apply(&whole);

    let retrieval = pending.receive(&damaged);
    assert!(retrieval.is_err() || damaged.len() == whole.len(), "an answer of the wrong length was taken");
    match TABLE.value_in(retrieval.and_then(|retrieval| CLIENT.decode(retrieval))) {
        Some(value) => assert_eq!(value, VALUE.as_bytes(), "damage gave a wrong value"),
        None => assert!(damaged != whole, "a whole answer gave no value"),
    }
});
