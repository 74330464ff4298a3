//! A client's copy of the table, with every message of its set-up.

use std::sync::LazyLock;

use sotto_pir::Seed;
use sotto_pir::copies::{CopyKeys, CopyProtocol, Position, TAG};

use crate::table::{TABLE, Table};

/// A copy of the table that this process fuzzes, whose scheme must keep copies.
pub static COPY: LazyLock<TableCopy> = LazyLock::new(|| TableCopy::set_up(&TABLE));

/// A set-up that ran without damage, under a fixed secret.
pub struct TableCopy {
    table: &'static Table,
    /// The protocol of the table's version.
    pub protocol: &'static CopyProtocol,
    /// The client's keys.
    pub keys: CopyKeys,
    /// The bins that the daemon sent for each batch of the first pass.
    pub batches: Vec<Vec<u8>>,
    /// What the client made of each batch: a piece for each pile.
    pub pieces: Vec<Vec<Vec<u8>>>,
    /// The entries that the daemon keeps, in order of tag.
    pub entries: Vec<u8>,
}

impl TableCopy {
    fn set_up(table: &'static Table) -> Self {
        let protocol = table.partition.scheme().copying().expect("the store's scheme keeps no copies");
        let shuffle = protocol.shuffle();
        let keys = shuffle.keys(&Seed([1; 32]));
        let mut copy = Self { table, protocol, keys, batches: Vec::new(), pieces: Vec::new(), entries: Vec::new() };

        let bins: Vec<u8> = table.shards().iter().flat_map(|shard| shard.body).copied().collect();
        let mut bins = &bins[..];
        for number in 0..shuffle.batches() {
            let batch = bins.split_off(..shuffle.batch_bytes(number)).unwrap();
            copy.pieces.push(shuffle.scatter(&copy.keys, number, batch).unwrap());
            copy.batches.push(batch.to_vec());
        }
        for pile in 0..shuffle.piles() {
            let entries = shuffle.gather(&copy.keys, pile, copy.pieces_of(pile)).unwrap();
            copy.entries.extend(entries);
        }
        copy
    }

    /// A pile's piece of each batch, which is what the daemon sends in the second pass.
    pub fn pieces_of(&self, pile: usize) -> Vec<Vec<u8>> {
        self.pieces.iter().map(|batch| batch[pile].clone()).collect()
    }

    /// The tag that the daemon looks for when it gets this query, or `None` if it must refuse the query.
    pub fn tag_of(&self, query: &[u8]) -> Option<[u8; TAG]> {
        match &self.table.blind_key {
            Some(blind_key) if self.protocol.is_chargeable() => blind_key.tag(query).ok(),
            _ => query.try_into().ok(),
        }
    }

    /// What follows the tag in each of `entries` that has this tag, found by looking at them all.
    pub fn contents_under<'a>(&self, entries: &'a [u8], tag: [u8; TAG]) -> Vec<&'a [u8]> {
        let entries = entries.chunks_exact(self.protocol.shuffle().entry_bytes());
        entries.filter_map(|entry| entry.strip_prefix(&tag)).collect()
    }

    /// The daemon's answer for a position that the copy has.
    pub fn answer(&self, position: Position) -> &[u8] {
        let tag = self.tag_of(&self.keys.query(position)).unwrap();
        self.contents_under(&self.entries, tag)[0]
    }
}
