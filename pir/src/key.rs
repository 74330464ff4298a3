//! Seeds, and the one hash from which everything about a key derives.

use std::fmt;

use crate::error::Error;

/// 32 bytes from which random choices are derived.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Seed(pub [u8; 32]);

impl Seed {
    /// A seed from the operating system's generator.
    pub fn random() -> Result<Self, Error> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(Error::Randomness)?;
        Ok(Self(bytes))
    }

    /// An independent seed for the purpose that `label` names. It doesn't reveal this one.
    pub fn derive(&self, label: &'static str) -> Self {
        Self(blake3::derive_key(label, &self.0))
    }

    /// The first 128 bits of the key's BLAKE3 hash, keyed with this seed.
    pub fn hash_key(&self, key: &[u8]) -> KeyHash {
        let hash = blake3::keyed_hash(&self.0, key);
        KeyHash(std::array::from_fn(|index| hash.as_bytes()[index]))
    }
}

impl fmt::Debug for Seed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Seed(..)")
    }
}

/// A key's hash. Hashes sort by [`KeyHash::position`] first.
#[derive(Clone, Copy, PartialEq, Eq, Hash, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct KeyHash(pub [u8; 16]);

impl KeyHash {
    fn number(&self) -> u128 {
        u128::from_be_bytes(self.0)
    }

    /// The key's *position*: the first eight bytes of its hash, big-endian. A band, and so a shard, holds a range of positions.
    pub fn position(&self) -> u64 {
        (self.number() >> 64) as u64
    }

    /// The key's *fingerprint*: the last eight bytes of its hash, which mark its record.
    pub fn fingerprint(&self) -> [u8; 8] {
        (self.number() as u64).to_be_bytes()
    }

    /// The key's partition, out of 2^`bits`: the top bits of its position.
    pub fn partition(&self, bits: u8) -> u32 {
        ((u128::from(self.position()) << bits) >> 64) as u32
    }

    /// The hash whose position is the key's within its partition, out of 2^`bits`. Its fingerprint is the key's own.
    pub fn within_partition(&self, bits: u8) -> Self {
        let position = u128::from(self.position()) << bits;
        Self((position << 64 | self.number() & u128::from(u64::MAX)).to_be_bytes())
    }

    /// The index of the range that the key is in, if all positions are cut into this many equal ranges.
    pub fn range_of(&self, ranges: usize) -> usize {
        ((u128::from(self.position()) * ranges as u128) >> 64) as usize
    }
}

impl Ord for KeyHash {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.number().cmp(&other.number())
    }
}

impl PartialOrd for KeyHash {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Debug for KeyHash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("KeyHash(..)")
    }
}
