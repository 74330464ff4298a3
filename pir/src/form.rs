//! What the base layer holds for a key, and how: a whole record or, in a set, much less.
//!
//! Layers above a base always hold whole records, whose 64-bit fingerprints and checksums neither hide a member nor add
//! noticeably to a set's rate of false positives.

use crate::KeyHash;
use crate::record::{self, Record};

/// The most bytes of a set's fingerprint.
pub const MAX_FINGERPRINT: u8 = 8;
/// An audited set has this many Bloom filters of 8 bits a key. Whatever the set and the key, at most half of them are
/// then wrong, but with probability 2^-128 (SimplePIR's proposition 6.2).
pub const AUDIT_FILTERS: u32 = 768;

/// What the base layer holds for a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Form {
    /// Its [`record`], as the sum of its columns.
    #[default]
    Records,
    /// This many bytes of its hash. Any other key matches with probability 2^-8 for each.
    Fingerprints(u8),
    /// One bit of a Bloom filter with one hash function. A key has one column, and a lane one row.
    Bits,
    /// Its record, whole, in one of its columns. A column of a band is then a bucket, which may hold many.
    Buckets,
    /// A label and its record, in a column of their own. The label finds them, so the column may be any.
    Labelled,
}

impl Form {
    /// The bytes that every key takes, unless that depends on its value.
    pub fn length(self) -> Option<u32> {
        match self {
            Self::Records | Self::Buckets | Self::Labelled => None,
            Self::Fingerprints(bytes) => Some(bytes.into()),
            Self::Bits => Some(1),
        }
    }

    /// The bytes that a key takes whose record has this length.
    pub fn stored_length(self, record: u32) -> u32 {
        self.length().unwrap_or(record + if self == Self::Labelled { crate::blind::ELEMENT as u32 } else { 0 })
    }

    /// Whether a record lies whole in one column.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Buckets | Self::Labelled)
    }

    /// What the bytes at a key's place say. A member of a set reads as a null.
    pub(crate) fn read(self, key: &KeyHash, bytes: &[u8]) -> Result<Option<Record<Vec<u8>>>, crate::Error> {
        let is_member = match self {
            Self::Records => return record::open(key, bytes),
            Self::Buckets | Self::Labelled => return record::find(key, bytes),
            Self::Fingerprints(length) => bytes.starts_with(&key.fingerprint()[..usize::from(length)]),
            Self::Bits => bytes.first().is_some_and(|byte| byte & bit_of(key) != 0),
        };
        Ok(is_member.then_some(Record::Null))
    }
}

/// A key's bit in its byte of a Bloom filter.
pub(crate) fn bit_of(key: &KeyHash) -> u8 {
    1 << (key.fingerprint()[7] % 8)
}
