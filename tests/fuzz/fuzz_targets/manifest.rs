//! A manifest, as a client gets it from a daemon or a CDN.

#![no_main]

use sotto_schemas::{Digest, Version, wire};

/// What starts the first of the members that a manifest's checksum and signature leave out.
const SIGNATURE_MEMBER: &[u8] = b",\"signature\"";
/// What starts the last member of a manifest.
const CHECKSUM_MEMBER: &[u8] = b",\"checksum\"";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = Version::parse(bytes.to_vec().into());

    // No fuzzer guesses a checksum or a signature, so the input also goes in without the one and with the other right.
    let members = before(before(bytes, SIGNATURE_MEMBER), CHECKSUM_MEMBER);
    let ending = format!(",\"checksum\":\"{}\"}}\n", Digest::of(members));
    let Ok(version) = Version::parse([members, ending.as_bytes()].concat().into()) else { return };
    let partition = version.first_partition();
    assert!(partition.sizes(None).query_bytes <= wire::MAX_MESSAGE as u64);

    // One of these keys has as many fields as the manifests in the corpus want.
    for key in [&b"7"[..], b"de\t7"] {
        let Ok(key) = version.manifest().key.normalize(key) else { continue };
        let layout = partition.layout();
        for column in layout.columns_of(&version.hash_seed().hash_key(&key)).as_slice() {
            assert!((*column as usize) < layout.geometry().columns());
        }
    }
});

/// The bytes before the first `marker`, or all of them if they have none.
fn before<'a>(bytes: &'a [u8], marker: &[u8]) -> &'a [u8] {
    let end = bytes.windows(marker.len()).position(|window| window == marker);
    &bytes[..end.unwrap_or(bytes.len())]
}
