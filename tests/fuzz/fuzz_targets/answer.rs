#![no_main]

use std::sync::LazyLock;

use sotto_fuzz::{HINTS, VERSION, answer};
use sotto_pir::record::{self, Record};
use sotto_pir::scheme::ScanClient;
use sotto_pir::{Kernel, KeyHash};

static CLIENT: LazyLock<Box<dyn ScanClient>> =
    LazyLock::new(|| VERSION.client(Kernel::detect().unwrap(), &HINTS).unwrap());

/// The input as changes to something whole, since other bytes would be refused at the first check.
fn spoil(mut whole: Vec<u8>, changes: &[u8]) -> Vec<u8> {
    whole.resize(whole.len().max(changes.len()), 0);
    whole.iter_mut().zip(changes).for_each(|(byte, change)| *byte ^= change);
    whole
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (key, mut sealed) = (KeyHash([1; 16]), Vec::new());
    Record::Value(&b"value"[..]).seal(&key, &mut sealed);
    let _ = record::open(&key, &spoil(sealed, bytes));

    // A whole lookup is slow, so only some inputs get one.
    if let [0xa5, changes @ ..] = bytes {
        let (query, pending) =
            CLIENT.prepare(1).unwrap().remove(0).aim(&VERSION.hash_seed().hash_key(b"de\t7")).unwrap();
        let found = pending
            .receive(&spoil(answer(&[&query]).remove(0), changes))
            .and_then(|retrieved| CLIENT.decode(retrieved));
        assert!(!matches!(found, Ok(Some(Record::Value(value))) if value != b"seven"));
    }
});
