//! Binary fuse filters (Graf and Lemire, 2022) of arity 3 and 4.
//!
//! Columns are cut into segments, and a key gets one column in each of `arity` consecutive segments. A filter stores a
//! key's bytes as the sum of its columns, which is solvable when the keys [peel](Peeler).

mod peel;
mod size;

pub use peel::Peeler;

use crate::error::Error;
use crate::key::KeyHash;
use crate::limits::MAX_COLUMNS;

/// How many columns a key has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Arity {
    /// One column, which makes no fuse filter but a Bloom filter or padded bins.
    One = 1,
    /// Two columns, which make a cuckoo table.
    Two = 2,
    /// Three columns, which is a little tighter for small tables and looser for large ones.
    Three = 3,
    /// Four columns, which make the tightest large tables.
    #[default]
    Four = 4,
}

impl TryFrom<u8> for Arity {
    type Error = Error;

    fn try_from(arity: u8) -> Result<Self, Error> {
        match arity {
            1 => Ok(Self::One),
            2 => Ok(Self::Two),
            3 => Ok(Self::Three),
            4 => Ok(Self::Four),
            _ => Err(Error::Layout("the arity must be from 1 to 4")),
        }
    }
}

/// A key's columns, all different.
#[derive(Clone, Copy)]
pub struct Columns {
    columns: [u32; 4],
    arity: Arity,
}

impl Columns {
    /// The key's columns, in rising order.
    #[inline]
    pub fn as_slice(&self) -> &[u32] {
        &self.columns[..self.arity as usize]
    }
}

/// A table's columns, as segments. Every lane of the table has the same ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Geometry {
    arity: Arity,
    segment_length: u32,
    segments: u32,
}

impl Geometry {
    /// Checks that the numbers make a filter of at most [`MAX_COLUMNS`] columns.
    pub fn new(arity: Arity, segment_length: u32, segments: u32) -> Result<Self, Error> {
        let columns = u64::from(segment_length) * u64::from(segments);
        if segments < arity as u32 || segment_length == 0 {
            Err(Error::Layout("too few columns"))
        } else if columns > MAX_COLUMNS as u64 {
            Err(Error::Layout("too many columns"))
        } else if !columns.is_multiple_of(sotto_kernels::GROUP_COLUMNS as u64) {
            Err(Error::Layout("the number of columns must be a multiple of 4"))
        } else {
            Ok(Self { arity, segment_length, segments })
        }
    }

    /// How many columns a key has.
    pub fn arity(&self) -> Arity {
        self.arity
    }

    /// The number of columns in a segment.
    pub fn segment_length(&self) -> u32 {
        self.segment_length
    }

    /// The number of segments.
    pub fn segments(&self) -> u32 {
        self.segments
    }

    /// The table's width.
    pub fn columns(&self) -> usize {
        (self.segment_length * self.segments) as usize
    }

    /// The key's columns under a band's seed. The time taken doesn't depend on the key.
    pub fn columns_of(&self, key: &KeyHash, seed: u32) -> Columns {
        let bits = xxhash_rust::xxh3::xxh3_128_with_seed(&key.0, u64::from(seed));
        let mut halves = [bits as u64, (bits >> 64) as u64];
        // The key has one column in each segment from this one on.
        let first = draw(&mut halves[1], self.segments - self.arity as u32 + 1);
        let mut column =
            |i: u32| (first + i) * self.segment_length + draw(&mut halves[i as usize / 2], self.segment_length);
        // An array's `map` isn't inlined here, and this runs for every key.
        Columns { columns: [column(0), column(1), column(2), column(3)], arity: self.arity }
    }
}

/// The lane, out of `lanes`, in which a key's record starts under a band's seed.
pub(crate) fn first_lane(key: &KeyHash, seed: u32, lanes: u32) -> u32 {
    draw(&mut xxhash_rust::xxh3::xxh3_64_with_seed(&key.0, 1 << 32 | u64::from(seed)), lanes)
}

/// Reads `fraction` as a number in [0, 1), takes its first digit in base `count` and leaves the rest.
fn draw(fraction: &mut u64, count: u32) -> u32 {
    let product = u128::from(*fraction) * u128::from(count);
    *fraction = product as u64;
    (product >> 64) as u32
}
