//! A sealed record, as a client finds it in the bytes that it has decrypted.

#![no_main]

use sotto_fuzz::Damage;
use sotto_pir::KeyHash;
use sotto_pir::record::{self, Record};

libfuzzer_sys::fuzz_target!(|input: (&[u8], Damage)| {
    let (value, damage) = input;
    let key = KeyHash([1; 16]);
    let mut sealed = Vec::new();
    Record::Value(value).seal(&key, &mut sealed);

    let damaged = damage.apply(&sealed);
    let opened = record::open(&key, &damaged);
    // The bytes may go on past the record.
    if damaged.starts_with(&sealed) {
        assert!(matches!(opened, Ok(Some(Record::Value(found))) if found == value));
    }
});
