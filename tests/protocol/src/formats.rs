//! What readers accept and refuse: manifests, stored objects and keys.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use sotto_pir::{Kernel, SchemeName};
use sotto_schemas::keys::{KeyColumn, KeyEncoding, KeyFormat, KeyType};
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, FormatError, SigningKey, Version, objects};

use crate::fixture::{Lake, build, numbered};

fn version() -> Version {
    Lake::with(&numbered(40, "v")).store().newest().unwrap().unwrap()
}

/// The manifest with one member changed, and a checksum to fit.
pub fn edit(version: &Version, pointer: &str, value: Value) -> bytes::Bytes {
    let mut manifest = serde_json::to_value(version.manifest()).unwrap();
    match manifest.pointer_mut(pointer) {
        Some(member) => *member = value,
        None => manifest[&pointer[1..]] = value,
    }
    let text = manifest.to_string();
    let open = &text[..text.len() - 1];
    with_checksum(open)
}

/// Ends a manifest whose closing brace is missing with the checksum that fits it.
fn with_checksum(open: &str) -> bytes::Bytes {
    format!("{open},\"checksum\":\"{}\"}}\n", Digest::of(open.as_bytes())).into()
}

fn edited(version: &Version, pointer: &str, value: Value) -> Result<Version, FormatError> {
    Version::parse(edit(version, pointer, value))
}

#[test]
fn a_signature_covers_the_store_and_the_number() {
    let manifest = version().manifest().clone();
    let key = SigningKey::generate().unwrap();
    let signed = Version::new(&manifest, Some(&key)).unwrap();
    let other = SigningKey::generate().unwrap().public();
    assert!(signed.require_signer(&[other, key.public()]).is_ok() && signed.require_signer(&[other]).is_err());
    assert!(Version::new(&manifest, None).unwrap().require_signer(&[key.public()]).is_err());

    let text = str::from_utf8(signed.bytes()).unwrap();
    let open = &text[..text.rfind(",\"checksum").unwrap()];
    assert!(Version::parse(with_checksum(open)).is_ok());
    let id = manifest.store_id.to_string();
    let own = key.public().to_string();
    for forged in [
        open.replace("\"version\":1", "\"version\":2"),
        open.replace(&id, &"0".repeat(32)),
        open.replace(&own, &other.to_string()),
        format!("{open},\"keys\":1"),
    ] {
        assert!(Version::parse(with_checksum(&forged)).is_err());
    }
}

#[test]
fn any_flipped_bit_or_cut_of_a_manifest_is_refused() {
    let bytes = version().bytes().clone();
    for bit in 0..8 * bytes.len() {
        let mut damaged = bytes.to_vec();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(Version::parse(damaged.into()).is_err(), "bit {bit}");
    }
    assert!((0..bytes.len()).all(|end| Version::parse(bytes.slice(..end)).is_err()));
}

#[test]
fn a_later_releases_manifest_is_read_or_refused_by_name() {
    let version = version();
    assert!(edited(&version, "/something_new", json!({"a": 1})).is_ok());
    for (pointer, value) in [("/format", json!(2)), ("/requires", json!(["wormholes"]))] {
        assert!(matches!(edited(&version, pointer, value), Err(FormatError::Newer(_))), "{pointer}");
    }
}

#[test]
fn a_known_feature_is_accepted_and_an_unknown_one_beside_it_is_named() {
    let version = version();
    assert!(version.manifest().requires.is_empty());
    assert!(edited(&version, "/requires", json!(["derived-shards"])).is_ok());
    let refusal = edited(&version, "/requires", json!(["derived-shards", "wormholes"])).unwrap_err().to_string();
    assert!(refusal.contains("wormholes") && refusal.contains("upgrade"), "{refusal}");
}

#[test]
fn a_derived_shard_is_written_as_second_and_read_from_its_layer_only_with_the_feature() {
    let lake = Lake::new();
    let mut options = lake.options(&numbered(5, "v"));
    options.scheme = SchemeName::Whispir;
    build(&options);
    let version = lake.store().newest().unwrap().unwrap();
    assert!(version.manifest().requires.is_empty());
    assert!(!str::from_utf8(version.bytes()).unwrap().contains("derived"));

    let mut manifest = version.manifest().clone();
    let derived = manifest.partition.second.take().unwrap();
    assert!(matches!(Version::new(&manifest, None), Err(FormatError::Invalid(_))), "the shard is missing");
    manifest.partition.layers[0].derived.push(derived.clone());
    assert!(matches!(Version::new(&manifest, None), Err(FormatError::Invalid(_))), "the feature isn't required");
    manifest.requires = manifest.features().iter().map(ToString::to_string).collect();
    assert_eq!(manifest.requires, ["derived-shards"]);
    assert!(Version::new(&manifest, None).unwrap().objects().eq(version.objects()));
    manifest.partition.second = Some(derived);
    assert!(matches!(Version::new(&manifest, None), Err(FormatError::Invalid(_))), "the shard is there twice");
}

#[test]
fn a_version_gives_a_view_of_each_of_its_partitions() {
    let lake = Lake::new();
    let mut options = lake.options(&numbered(400, "v"));
    options.reveal_bits = 2;
    build(&options);
    let version = lake.store().newest().unwrap().unwrap();
    assert_eq!(version.partitions().map(|partition| partition.number()).collect::<Vec<_>>(), [0, 1, 2, 3]);
    assert!(version.partition(4).is_none());
    let last = version.partition(3).unwrap();
    assert_eq!(last.sizes(Some(&last)).new_hint_bytes, 0);
    assert_eq!(last.sizes(Some(&version.first_partition())).new_hint_bytes, last.sizes(None).hint_bytes);
}

#[test]
fn sizes_out_of_bounds_are_refused_before_anything_is_allocated() {
    let version = version();
    let layer = "/partition/layers/0";
    let shard = "/partition/layers/0/shards/0";
    let numbers = ["/partition/arity", "/partition/segments", "/partition/segment_length"].map(String::from);
    let numbers = numbers.into_iter().chain([
        format!("{layer}/lane_width"),
        format!("{layer}/band_lanes"),
        format!("{shard}/table/bytes"),
    ]);
    for pointer in numbers {
        for number in [0, 255, 1 << 31, u64::from(u32::MAX), u64::MAX] {
            assert!(
                matches!(edited(&version, &pointer, json!(number)), Err(FormatError::Invalid(_))),
                "{pointer} = {number}"
            );
        }
    }
    for (pointer, value) in [
        (format!("{shard}/hint/bytes"), json!(64)),
        (format!("{shard}/hint/bytes"), json!(u64::MAX)),
        (format!("{shard}/band_seeds"), json!([])),
        ("/partition/layers".into(), json!([])),
        ("/reveal_bits".into(), json!(1)),
        ("/set".into(), json!({"kind": "fingerprints", "bytes": 200})),
        ("/scheme".into(), json!({"name": "pai", "chargeable": false})),
        ("/scheme".into(), json!({"name": "whispir", "seed": "00".repeat(32), "span": 0, "digits": 0})),
        ("/key/columns".into(), json!([])),
    ] {
        assert!(matches!(edited(&version, &pointer, value), Err(FormatError::Invalid(_))), "{pointer}");
    }
}

#[test]
fn objects_of_the_wrong_shape_are_refused() {
    let lake = Lake::with(&numbered(40, "v"));
    let partition = lake.store().newest().unwrap().unwrap().first_partition();
    let shard = &partition.shards()[0];
    let table = lake.store().map(Kind::Table, shard.table).unwrap();
    let hint = lake.store().map(Kind::Hint, shard.hint.unwrap()).unwrap();
    let spoil = |bytes: &[u8]| {
        let flipped = |index: usize| [&bytes[..index], &[bytes[index] ^ 1], &bytes[index + 1..]].concat();
        let resized = [bytes[..bytes.len() - 1].to_vec(), [bytes, &[0]].concat(), vec![]];
        (0..objects::HEADER).map(flipped).chain(resized).collect::<Vec<_>>()
    };
    assert!(spoil(&table).into_iter().all(|bytes| partition.mapped(0, &bytes).is_err()));
    assert!(
        spoil(&hint).into_iter().all(|bytes| partition.client(Kernel::detect().unwrap(), &[bytes.into()]).is_err())
    );
    assert!(partition.mapped(0, &table).is_ok() && partition.client(Kernel::detect().unwrap(), &[hint]).is_ok());
}

fn encoding(kinds: &[KeyType], format: KeyFormat) -> KeyEncoding {
    KeyEncoding { columns: kinds.iter().map(|kind| KeyColumn { name: "k".into(), kind: *kind }).collect(), format }
}

const BINARY: KeyType = KeyType::Binary { length: None };
const PAIR: KeyType = KeyType::Binary { length: Some(2) };
const CENTS: KeyType = KeyType::Decimal { scale: 2 };

#[test]
fn keys_are_brought_to_one_form_or_refused() {
    use KeyFormat::{Exact, Hex, Lowercase};
    use KeyType::{Boolean, Date, Integer, String, Uuid};
    let uuid = "123e4567-e89b-12d3-a456-426614174000";
    for (kinds, format, given, normal) in [
        (&[String][..], Exact, "A\tb ", Some("A\tb ")),
        (&[String], Lowercase, "AÉ", Some("aÉ")),
        (&[String], Hex, "0aF", Some("0af")),
        (&[String], Hex, "0x0a", None),
        (&[BINARY], Hex, "0aF", None),
        (&[PAIR], Hex, "0aFF", Some("0aff")),
        (&[PAIR], Hex, "0a", None),
        (&[PAIR], Exact, "abc", None),
        (&[Integer], Exact, "+007", Some("7")),
        (&[Integer], Exact, "-0", Some("0")),
        (&[Integer], Exact, "7.0", None),
        (&[Integer], Exact, " 7", None),
        (&[Integer], Exact, "", None),
        (&[Boolean], Exact, "TRUE", Some("true")),
        (&[Date], Exact, "2024-02-29", Some("2024-02-29")),
        (&[Date], Exact, "2023-02-29", None),
        (&[Date], Exact, "24-2-9", None),
        (&[Uuid], Exact, "123E4567E89B12D3A456426614174000", Some(uuid)),
        (&[Uuid], Exact, "123e4567", None),
        (&[CENTS], Exact, "01.5", Some("1.50")),
        (&[CENTS], Exact, "-.000", Some("0.00")),
        (&[CENTS], Exact, "-100", Some("-100.00")),
        (&[CENTS], Exact, "1.505", None),
        (&[CENTS], Exact, "1e2", None),
        (&[String, Integer], Lowercase, "DE\t07", Some("de\t7")),
        (&[String, Integer], Exact, "DE,7", None),
        (&[String, Integer], Exact, "DE\t7\t", None),
    ] {
        let found = encoding(kinds, format).normalize(given.as_bytes()).ok();
        assert_eq!(found.as_deref(), normal.map(str::as_bytes), "{given:?} as {kinds:?}");
    }
    assert!(encoding(&[String], Exact).normalize(b"\xff").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

    #[test]
    fn a_normal_key_stays_as_it_is(key in "[-+.0-9aF\té]{0,8}", kind in 0..6usize, format in 0..3usize) {
        let kind = [KeyType::String, BINARY, PAIR, KeyType::Integer, CENTS, KeyType::Decimal { scale: 0 }][kind];
        let encoding = encoding(&[kind], [KeyFormat::Exact, KeyFormat::Lowercase, KeyFormat::Hex][format]);
        if let Ok(normal) = encoding.normalize(key.as_bytes()) {
            prop_assert_eq!(encoding.normalize(&normal), Ok(normal));
        }
    }
}
