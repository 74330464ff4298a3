//! The journal in which a client remembers what it has asked its copy, as the next process finds it.
//!
//! Asking for a position twice would show the daemon that a key was repeated. So a journal must count as spent if it may
//! have lost a position, and must otherwise never let one of its positions be asked for again.

#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use sotto_client::fuzzing::ReadyJournal;
use sotto_fuzz::{COPY, Damage};
use sotto_pir::KeyHash;
use sotto_pir::copies::Position;
use sotto_schemas::Digest;

// The file's format is written out here, so that the target can put right checksums on any content.
const MAGIC: &[u8] = b"SOTTOCP1";
const CHECKSUM_BYTES: usize = 8;
/// What a header has in place of a boot's name when the file has been synced.
const SYNCED: [u8; 16] = [0; 16];

#[derive(Debug, Arbitrary)]
struct Input {
    /// The key that the client looks up next. Keys are bytes, so that they often repeat.
    next_key: u8,
    /// The key of each lookup in the journal.
    keys: Vec<u8>,
    fault: Option<Fault>,
}

#[derive(Debug, Arbitrary)]
enum Fault {
    /// The header counts this many lookups as sent.
    Count(u64),
    /// The file was last written in the boot of this name, and not synced.
    Boot([u8; 16]),
    /// The records are damaged under right checksums, so their positions may be anything.
    Records(Damage),
    /// The file is damaged.
    File(Damage),
}

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&COPY), |input: Input| {
    let protocol = COPY.protocol;
    let bin_bytes = protocol.shuffle().content_bytes();
    let mut records: Vec<Vec<u8>> = input.keys.iter().map(|key| record_of(*key)).collect();
    let mut sent = records.len() as u64;
    let mut boot = SYNCED;
    match &input.fault {
        Some(Fault::Count(count)) => sent = *count,
        Some(Fault::Boot(name)) => boot = *name,
        Some(Fault::Records(damage)) => {
            let damaged = damage.apply_within(&records.concat());
            records = damaged.chunks(record_of(0).len()).map(<[u8]>::to_vec).collect();
        }
        Some(Fault::File(_)) | None => {}
    }
    let whole = file_of(sent, boot, &records);
    let file = match &input.fault {
        Some(Fault::File(damage)) => damage.apply(&whole),
        _ => whole.clone(),
    };

    let is_complete = file.starts_with(&whole) && sent <= records.len() as u64;
    let should_be_ready = is_complete && sent < protocol.budget() as u64 && boot == SYNCED;
    let Some(mut journal) = ReadyJournal::read(&file, protocol) else {
        assert!(!should_be_ready, "a whole journal counts as spent");
        return;
    };
    // Comparisons guide the fuzzer, so it can find the name of the present boot, in which nothing has been lost.
    assert!(should_be_ready || (is_complete && boot != SYNCED), "a journal that may have lost a position is used");
    assert_eq!(journal.lookups_left(), protocol.budget() - sent as usize);

    let key = hash_of(input.next_key);
    let asked_before: Vec<Position> = records[..sent as usize]
        .iter()
        .flat_map(|record| &record.as_chunks().0[..protocol.ways()])
        .copied()
        .collect();
    let asked_now = journal.promise(key, protocol);
    assert_eq!(asked_now.len(), protocol.ways());
    assert!(asked_now.iter().all(|position| !asked_before.contains(position)), "a position is asked for twice");

    // Each of the key's bins is now in the journal, whether it was asked for now or before.
    journal.record(&asked_now.iter().map(|position| bin_at(position, bin_bytes)).collect::<Vec<_>>());
    let positions = protocol.positions(&key);
    let bins = journal.bins(&positions);
    if !matches!(input.fault, Some(Fault::Records(_))) {
        assert_eq!(bins, positions.iter().flat_map(|position| bin_at(position, bin_bytes)).collect::<Vec<_>>());
    }
});

fn hash_of(key: u8) -> KeyHash {
    sotto_pir::Seed([0; 32]).hash_key(&[key])
}

/// A made-up bin that shows which position it is from.
fn bin_at(position: &Position, bin_bytes: usize) -> Vec<u8> {
    position.iter().copied().cycle().take(bin_bytes).collect()
}

/// The record of a lookup, without its checksum: the key's positions, and then their bins.
fn record_of(key: u8) -> Vec<u8> {
    let positions = COPY.protocol.positions(&hash_of(key));
    let mut record = positions.as_flattened().to_vec();
    for position in &positions {
        record.extend(bin_at(position, COPY.protocol.shuffle().content_bytes()));
    }
    record
}

/// A journal's file with right checksums.
fn file_of(sent: u64, boot: [u8; 16], records: &[Vec<u8>]) -> Vec<u8> {
    let name = [1; 32];
    let secret = [2; 32];
    let header = [MAGIC, &name, &secret, &sent.to_le_bytes(), &boot].concat();
    let mut file = Vec::new();
    for content in [&header].into_iter().chain(records) {
        file.extend(content);
        file.extend(&Digest::of(content).0[..CHECKSUM_BYTES]);
    }
    file
}
