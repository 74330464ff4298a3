//! The answer of a daemon that keeps copies, as its client decrypts and decodes it.

#![no_main]

use std::sync::LazyLock;

use sotto_fuzz::{COPY, Damage, TABLE, VALUE};
use sotto_pir::KeyHash;
use sotto_pir::copies::Position;

/// A lookup without damage.
struct Lookup {
    key: KeyHash,
    /// Each position of the key, with the daemon's answer for it.
    answers: Vec<(Position, &'static [u8])>,
}

static LOOKUP: LazyLock<Lookup> = LazyLock::new(|| {
    let key = TABLE.key_hash();
    let answers = COPY.protocol.positions(&key).into_iter().map(|position| (position, COPY.answer(position)));
    Lookup { key, answers: answers.collect() }
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&LOOKUP), |damage: Damage| {
    let mut bins = Vec::new();
    for &(position, whole) in &LOOKUP.answers {
        // An entry is authenticated, so nothing else passes for it. Only a miss needs no proof.
        let damaged = damage.apply(whole);
        let is_miss = COPY.protocol.is_chargeable() && damaged.is_empty();
        assert_eq!(COPY.keys.open(position, &damaged).is_ok(), damaged == whole || is_miss);
        bins.extend(COPY.keys.open(position, whole).unwrap());
    }

    // The bins inside may still be damaged, in the table or in the client's journal.
    let damaged = damage.apply_within(&bins);
    match TABLE.value_in(COPY.protocol.read(&LOOKUP.key, &damaged)) {
        Some(value) => assert_eq!(value, VALUE.as_bytes(), "damage gave a wrong value"),
        None => assert!(damaged != bins, "whole bins gave no value"),
    }
});
