#![no_main]

use sotto_schemas::{Digest, Version};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Version::parse(bytes.to_vec().into());
    // No fuzzer guesses a checksum or a signature, so the input also goes in without the one and with the other right.
    let open = &bytes[..bytes.windows(12).position(|member| member == b",\"signature\"").unwrap_or(bytes.len())];
    if let Ok(version) = Version::parse([open, format!(",\"checksum\":\"{}\"}}\n", Digest::of(open)).as_bytes()].concat().into()) {
        assert!(version.sizes(None).query_bytes <= sotto_schemas::wire::MAX_PAYLOAD as u64);
        if let Ok(key) = version.hash_key(b"de\t7") {
            assert!(version.layout().columns_of(&key).as_slice().iter().all(|column| version.scheme().columns().contains(&(*column as usize))));
        }
    }
});
