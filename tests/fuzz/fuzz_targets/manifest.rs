#![no_main]

use sotto_schemas::{Digest, Version};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Version::parse(bytes.to_vec().into());
    // No fuzzer guesses a checksum or a signature, so the input also goes in without the one and with the other right.
    let open = &bytes[..bytes.windows(12).position(|member| member == b",\"signature\"").unwrap_or(bytes.len())];
    if let Ok(version) =
        Version::parse([open, format!(",\"checksum\":\"{}\"}}\n", Digest::of(open)).as_bytes()].concat().into())
    {
        assert!(version.sizes(None).query_bytes <= sotto_schemas::wire::MAX_MESSAGE as u64);
        if let Ok(key) = version.manifest().key.normalize(b"de\t7").map(|key| version.hash_seed().hash_key(&key)) {
            assert!(
                version
                    .layout()
                    .columns_of(&key)
                    .as_slice()
                    .iter()
                    .all(|column| (*column as usize) < version.layout().geometry().columns())
            );
        }
    }
});
