//! Arithmetic on polynomials modulo X^4096 + 1 and a prime of 26.5 bits.
//!
//! With primes this small, every product is one 32 × 32-bit multiplication, which all our instruction sets have as a
//! vector operation, and 2,048 products add up in 64 bits before one reduction. The NTT crates work on 64-bit words.

pub(crate) mod loops;

use self::loops::Factors;

/// The number of a polynomial's coefficients.
pub const DEGREE: usize = 4096;
/// Residues in a [`Tile`].
pub const LANES: usize = 16;

/// A polynomial's coefficients, or its values, each under the prime.
pub type Residues = [u32; DEGREE];
/// Consecutive residues as they are stored: little-endian, and one cache line.
pub type Tile = [u8; 4 * LANES];

/// A prime with the tables of its transforms.
pub struct Prime {
    value: u32,
    forward: Vec<Factors>,
    inverse: Vec<Factors>,
}

fn reversed(index: usize) -> usize {
    index.reverse_bits() >> (usize::BITS - DEGREE.ilog2())
}

/// `base` to the power of `exponent`, modulo `modulus`.
pub const fn power(base: u32, mut exponent: u32, modulus: u32) -> u32 {
    let (mut result, mut square, modulus) = (1, base as u64, modulus as u64);
    while exponent > 0 {
        if exponent % 2 == 1 {
            result = result * square % modulus;
        }
        (square, exponent) = (square * square % modulus, exponent / 2);
    }
    result as u32
}

/// For each of the values of f(X^`exponent`), its place among those of f(X). The exponent is odd.
pub fn substitution(exponent: usize) -> Vec<u16> {
    (0..DEGREE).map(|place| reversed((2 * reversed(place) + 1) * exponent % (2 * DEGREE) / 2) as u16).collect()
}

impl Prime {
    /// A prime under 2^26.5, with a root whose 4096th power is −1. Value j of a polynomial is the one at that root to the
    /// power of 2r + 1, where r is j with its 12 bits reversed.
    ///
    /// # Panics
    /// If the numbers are not such.
    pub fn new(value: u32, root: u32) -> Self {
        assert!(u64::from(value).pow(2) < 1 << 53 && power(root, DEGREE as u32, value) == value - 1);
        let stages = |root: u32| {
            let twiddles: Vec<u32> = (0..DEGREE).map(|index| power(root, reversed(index) as u32, value)).collect();
            (0..DEGREE.ilog2()).map(|stage| Factors::repeating(&twiddles[1 << stage..2 << stage], value)).collect()
        };
        Self { value, forward: stages(root), inverse: stages(power(root, value - 2, value)) }
    }

    /// The prime itself.
    pub fn value(&self) -> u32 {
        self.value
    }
}
