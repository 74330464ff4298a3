//! Arithmetic on polynomials modulo X^4096 + 1 and a prime of 26.5 bits.
//!
//! With primes this small, every product is one 32 × 32-bit multiplication, which all our instruction sets have as a
//! vector operation, and 2,048 products add up in 64 bits before one reduction. The NTT crates work on 64-bit words.

pub(crate) mod loops;
mod shoup;

use self::loops::Twiddles;

/// The number of a polynomial's coefficients.
pub const DEGREE: usize = 4096;
/// Residues in a [`Tile`]: the SIMD lanes of a 512-bit register. They have nothing to do with a table's lanes.
pub const LANES: usize = 16;

/// A polynomial's coefficients, or its values, each under the prime.
pub type Residues = [u32; DEGREE];
/// Consecutive residues as they are stored: little-endian, and one cache line.
pub type Tile = [u8; 4 * LANES];

/// A prime with the tables of its transforms.
pub struct Prime {
    value: u32,
    /// The twiddles of each stage of the transform from coefficients to values.
    forward: Vec<Twiddles>,
    /// The inverses of the forward twiddles, stage by stage, for the transform from values to coefficients.
    inverse: Vec<Twiddles>,
}

/// An index under [`DEGREE`] with its 12 bits in reverse order.
fn reversed(index: usize) -> usize {
    index.reverse_bits() >> (usize::BITS - DEGREE.ilog2())
}

/// `base` to the power of `exponent`, modulo `modulus`.
pub const fn power(base: u32, mut exponent: u32, modulus: u32) -> u32 {
    let modulus = modulus as u64;
    let mut result = 1;
    let mut square = base as u64;
    while exponent > 0 {
        if exponent % 2 == 1 {
            result = result * square % modulus;
        }
        square = square * square % modulus;
        exponent /= 2;
    }
    result as u32
}

/// For each of the values of f(X^`exponent`), its place among those of f(X). The exponent is odd.
pub fn substitution(exponent: usize) -> Vec<u16> {
    let original_place = |place: usize| {
        // The value at this place is the one at the root to this odd power. The root's order is twice the degree.
        let root_power = 2 * reversed(place) + 1;
        let substituted_power = root_power * exponent % (2 * DEGREE);
        reversed(substituted_power / 2) as u16
    };
    (0..DEGREE).map(original_place).collect()
}

impl Prime {
    /// A prime under 2^26.5, with a root whose 4096th power is −1. Value j of a polynomial is the one at that root to the
    /// power of 2r + 1, where r is j with its 12 bits reversed.
    ///
    /// # Panics
    /// If the prime is too large, or the root's 4096th power is not −1.
    pub fn new(value: u32, root: u32) -> Self {
        assert!(u64::from(value).pow(2) < 1 << 53 && power(root, DEGREE as u32, value) == value - 1);
        let stages = |root: u32| {
            let twiddles: Vec<u32> = (0..DEGREE).map(|index| power(root, reversed(index) as u32, value)).collect();
            (0..DEGREE.ilog2()).map(|stage| Twiddles::repeating(&twiddles[1 << stage..2 << stage], value)).collect()
        };
        // By Fermat's little theorem.
        let inverse_root = power(root, value - 2, value);
        Self { value, forward: stages(root), inverse: stages(inverse_root) }
    }

    /// The prime itself.
    pub fn value(&self) -> u32 {
        self.value
    }
}
