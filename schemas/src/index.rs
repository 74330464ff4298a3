//! A shard's index: what a build needs to tell which keys have changed. It is private, and no daemon reads it.
//!
//! After an object's header, whose rows are the entries and whose last 16 bytes are the key of the value digests, come
//! the entries in order of hash.

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;
use sotto_pir::KeyHash;

use crate::error::FormatError;
use crate::objects::{self, HEADER};

const MAGIC: &[u8; 8] = b"SOTTOIDX";

/// The secret under which a store's values are digested, from one base to the next.
pub type DigestKey = [u8; 16];

/// What an index says about one record of its shard.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct IndexEntry {
    /// The hash of the record's key.
    pub key: KeyHash,
    /// The digest of the record's kind and value, or zeros if the record is a deletion.
    pub digest: [u8; 12],
    length: [u8; 4],
}

impl IndexEntry {
    /// The entry of a record whose sealed form has this length.
    pub fn new(key: KeyHash, digest: [u8; 12], length: u32) -> Self {
        Self { key, digest, length: length.to_le_bytes() }
    }

    /// The entry of a deletion.
    pub fn deleted(key: KeyHash) -> Self {
        Self::new(key, [0; 12], sotto_pir::record::MIN_LEN as u32)
    }

    /// Whether the record is a deletion.
    pub fn is_deleted(&self) -> bool {
        self.digest == [0; 12]
    }

    /// The length of the sealed record.
    pub fn length(&self) -> u32 {
        u32::from_le_bytes(self.length)
    }
}

/// The bytes of an index object, whose header and length have been checked.
pub struct Index(Bytes);

/// The header of an index with this many entries, whose values are digested under this key.
fn header(entries: usize, key: &[u8]) -> [u8; HEADER] {
    let mut header = objects::header(MAGIC, entries, size_of::<IndexEntry>(), 0);
    header[HEADER - size_of::<DigestKey>()..].copy_from_slice(key);
    header
}

impl Index {
    /// The object that holds these entries.
    pub fn write(key: &DigestKey, entries: impl ExactSizeIterator<Item = IndexEntry>) -> Bytes {
        let mut bytes = header(entries.len(), key).to_vec();
        bytes.reserve_exact(entries.len() * size_of::<IndexEntry>());
        entries.for_each(|entry| bytes.extend_from_slice(bytemuck::bytes_of(&entry)));
        bytes.into()
    }

    /// Checks an object's header and length.
    pub fn read(bytes: Bytes) -> Result<Self, FormatError> {
        let damaged = || FormatError::Damaged("an index".into());
        let key = bytes.get(HEADER - size_of::<DigestKey>()..HEADER).ok_or_else(damaged)?;
        let body = objects::body("an index", &bytes, header((bytes.len() - HEADER) / size_of::<IndexEntry>(), key))?;
        if !body.len().is_multiple_of(size_of::<IndexEntry>()) {
            return Err(damaged());
        }
        Ok(Self(bytes))
    }

    /// The key under which the entries' values were digested.
    pub fn digest_key(&self) -> DigestKey {
        bytemuck::pod_read_unaligned(&self.0[HEADER - size_of::<DigestKey>()..HEADER])
    }

    /// The entries, in order of hash.
    pub fn entries(&self) -> &[IndexEntry] {
        bytemuck::cast_slice(&self.0[HEADER..])
    }
}
