//! All that a daemon which keeps copies reads of a client's: the copy itself, and the queries for its entries.
//!
//! The daemon stores whatever a set-up sends, so the entries may be in any order, and their tags far from uniform.

#![no_main]

use std::sync::LazyLock;

use arbitrary::Arbitrary;
use bytes::Bytes;
use sotto_fuzz::{COPY, Damage, TABLE};
use sotto_pir::copies::{TAG, position_of};

#[derive(Debug, Arbitrary)]
struct Input {
    queries: Vec<Query>,
    /// Whether the copy's entries are sorted again after the damage.
    sorts_copy: bool,
    copy_damage: Damage,
}

#[derive(Debug, Arbitrary)]
enum Query {
    /// What a client sends for the key that the table has, with this damage.
    ForKey(Damage),
    /// What a client sends for a bin.
    ForBin(u16),
    /// The tag of the entry at this place in the damaged copy, modulo the number of entries.
    TagAt(u16),
}

/// What a client sends for the first position of the key that the table has.
static KEY_QUERY: LazyLock<Vec<u8>> = LazyLock::new(|| COPY.keys.query(COPY.protocol.positions(&TABLE.key_hash())[0]));

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&KEY_QUERY), |input: Input| {
    // The daemon keeps a copy only if it has the right length.
    let damaged = input.copy_damage.apply_within(&COPY.entries);
    let mut entries: Vec<&[u8]> = damaged.chunks(COPY.protocol.shuffle().entry_bytes()).collect();
    if input.sorts_copy {
        entries.sort_unstable();
    }
    let is_sorted = entries.is_sorted_by_key(|entry| &entry[..TAG]);
    let copy = entries.concat();

    let mut queries = Vec::new();
    for query in &input.queries {
        queries.push(Bytes::from(match query {
            Query::ForKey(damage) => damage.apply(&KEY_QUERY),
            Query::ForBin(bin) => COPY.keys.query(position_of(u32::from(*bin))),
            Query::TagAt(place) => entries[usize::from(*place) % entries.len()][..TAG].to_vec(),
        }));
    }

    let Some(answers) = sotto_daemon::fuzzing::fetch(COPY.protocol, TABLE.blind_key.as_ref(), &copy, &queries) else {
        return;
    };
    assert_eq!(answers.len(), queries.len());
    for (query, answer) in queries.iter().zip(answers) {
        let tag = COPY.tag_of(query).expect("a malformed query was answered");
        let contents = COPY.contents_under(&copy, tag);
        match answer {
            Some(content) => assert!(contents.contains(&&content[..]), "the answer is not an entry with that tag"),
            None => assert!(contents.is_empty() || !is_sorted, "an entry of a sorted copy was missed"),
        }
    }
});
