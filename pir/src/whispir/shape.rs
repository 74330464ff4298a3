//! The numbers from which all of a table's sizes follow.

use std::ops::RangeInclusive;

use super::poly::{DEGREE, MODULUS_BITS};

/// How many bits of the table one coefficient holds. The plaintext modulus p is 2 to this power.
pub(super) const PLAIN_BITS: u32 = 16;
/// How many bytes of a bin one polynomial holds. Those bytes are a *slice* of the bin, which the paper calls a chunk.
pub(super) const SLICE_BYTES: usize = DEGREE * PLAIN_BITS as usize / 8;
/// An error is this many coin flips less as many again, which is a deviation of 3.24.
pub(super) const ETA: u32 = 21;
/// The values that [`Settings::span`] may have.
pub(super) const SPANS: [u32; 9] = [2, 4, 8, 16, 32, 64, 128, 256, 512];
/// The values that [`Settings::digits`] may have.
pub(super) const DIGITS: RangeInclusive<u32> = 4..=12;
/// The most slices of a bin, which is room for twice the longest record.
pub(super) const MAX_SLICES: usize = 16_400;
/// The most ciphertexts of the index, which keeps a query inside one message.
const MAX_CIPHERTEXTS: usize = 256;

/// What the planner settles besides the layout. It affects speed and noise, but not security.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Settings {
    /// How many entries of the index one ciphertext holds: the paper's d.
    pub span: u32,
    /// How many digits a coefficient is cut into for a key switch: the paper's w. The rotation key has a polynomial for
    /// each digit.
    pub digits: u32,
}

/// The dimensions of a table, with its settings.
///
/// A query's *index* has an entry for each bin of a band, and then one for each band. The entries of the key's bins and
/// of its band are one, and all others are zero.
#[derive(Debug, Clone, Copy)]
pub(super) struct Shape {
    /// How many bins a key has. A band is cut into that many *ways*, and a key has one bin in each.
    pub ways: usize,
    /// The number of bins in one way of a band, which is the first dimension.
    pub width: usize,
    /// The number of bands, which is the second dimension.
    pub bands: usize,
    /// The number of slices in a bin.
    pub slices: usize,
    pub settings: Settings,
}

impl Shape {
    /// The number of bins in a band.
    pub fn columns(&self) -> usize {
        self.ways * self.width
    }

    /// The length of a bin, which is also the number of the layout's rows in a band.
    pub fn bin_bytes(&self) -> usize {
        self.slices * SLICE_BYTES
    }

    /// The number c of ciphertexts that hold the index. Entry i is coefficient i / c of ciphertext i % c.
    pub fn ciphertexts(&self) -> usize {
        (self.columns() + self.bands).div_ceil(self.settings.span as usize)
    }

    /// The number of bits in a digit. A coefficient's lowest bits have no digit, since leaving them out adds about as much
    /// noise as one more digit would.
    pub fn digit_bits(&self) -> u32 {
        104u32.div_ceil(self.settings.digits + 1)
    }

    /// The power of two by which the digit with this index counts.
    pub fn digit_place(&self, digit: u32) -> u32 {
        MODULUS_BITS - (self.settings.digits - digit) * self.digit_bits()
    }

    /// How many low bits of the index's coefficients aren't sent. The noise of the rotations would drown them.
    pub fn dropped_bits(&self) -> u32 {
        self.digit_bits() + 8
    }

    /// Whether the dimensions and settings are ones that the code can work with. It says nothing about noise.
    pub fn is_within_limits(&self) -> bool {
        SPANS.contains(&self.settings.span)
            && DIGITS.contains(&self.settings.digits)
            && self.ways <= 2
            && self.slices <= MAX_SLICES
            && self.ciphertexts() <= MAX_CIPHERTEXTS
    }
}
