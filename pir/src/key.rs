//! Seeds, and the one hash from which everything about a key derives.

use std::fmt;

use crate::Error;

/// 32 bytes that settle something random.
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

    /// The first eight bytes, big-endian. A band, and so a shard, holds a range of positions.
    pub fn position(&self) -> u64 {
        (self.number() >> 64) as u64
    }

    /// The last eight bytes, which mark the key's record.
    pub fn fingerprint(&self) -> [u8; 8] {
        (self.number() as u64).to_be_bytes()
    }

    /// The partition, out of 2 to the power of `bits`, and the hash whose position is the key's within that.
    pub fn split(&self, bits: u8) -> (u32, Self) {
        let shifted = u128::from(self.position()) << bits;
        ((shifted >> 64) as u32, Self((shifted << 64 | self.number() & u128::from(u64::MAX)).to_be_bytes()))
    }

    /// Which of `parts` equal ranges of positions the key is in.
    pub fn part_of(&self, parts: usize) -> usize {
        ((u128::from(self.position()) * parts as u128) >> 64) as usize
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
