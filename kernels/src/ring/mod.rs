//! Arithmetic on polynomials modulo X^n + 1 and a prime of at most 26.5 bits, where n is a power of two.
//!
//! With primes this small, every product is one 32 × 32-bit multiplication, which all our instruction sets have as a
//! vector operation, and 2,048 products add up in 64 bits before one reduction. The NTT crates work on 64-bit words.

pub(crate) mod loops;
mod shoup;
mod transform;
pub(crate) mod words;

use self::shoup::{Multiplier, place_values};
use self::transform::{MIN_DEGREE, Twiddles};

/// The most coefficients that a polynomial may have.
pub const MAX_DEGREE: usize = 4096;
/// Residues in a [`Tile`]: the SIMD lanes of a 512-bit register. They have nothing to do with a table's lanes.
pub const LANES: usize = 16;

/// Consecutive residues as they are stored: little-endian, and one cache line.
pub type Tile = [u8; 4 * LANES];

/// A prime with the tables of its transforms, for polynomials of one degree.
pub struct Prime {
    value: u32,
    /// The number of a polynomial's coefficients.
    degree: usize,
    /// One divided by the degree, which ends the transform from values to coefficients.
    inverse_degree: Multiplier,
    /// The place values of the two halves of a 64-bit number.
    places: [Multiplier; 2],
    /// The twiddles of each stage of the transform from coefficients to values.
    forward: Vec<Twiddles>,
    /// The inverses of the forward twiddles, from the last stage to the first, for the transform from values to coefficients.
    inverse: Vec<Twiddles>,
}

/// An index under `degree` with its bits in reverse order.
fn reversed(index: usize, degree: usize) -> usize {
    index.reverse_bits() >> (usize::BITS - degree.ilog2())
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

/// The odd power of the root at which a transform of this degree has its value number `place`.
pub fn root_power(place: usize, degree: usize) -> usize {
    2 * reversed(place, degree) + 1
}

/// For each of the values of f(X^`exponent`), its place among those of f(X). The exponent is odd.
pub fn substitution(exponent: usize, degree: usize) -> Vec<u16> {
    let original_place = |place: usize| {
        // The root's order is twice the degree.
        let substituted_power = root_power(place, degree) * exponent % (2 * degree);
        reversed(substituted_power / 2, degree) as u16
    };
    (0..degree).map(original_place).collect()
}

impl Prime {
    /// A prime under 2^26.5, with a root whose power `degree` is −1. A polynomial's values are those at the odd powers of
    /// that root, in the order that [`root_power`] gives.
    ///
    /// # Panics
    /// If the prime is too large, the degree isn't a power of two from 256 to [`MAX_DEGREE`], or the root doesn't fit it.
    pub fn new(value: u32, root: u32, degree: usize) -> Self {
        assert!(degree.is_power_of_two() && (MIN_DEGREE..=MAX_DEGREE).contains(&degree));
        assert!(u64::from(value).pow(2) < 1 << 53 && power(root, degree as u32, value) == value - 1);
        let stages = |root: u32| {
            let next_power = |power: &u32| Some((u64::from(*power) * u64::from(root) % u64::from(value)) as u32);
            let powers: Vec<u32> = std::iter::successors(Some(1), next_power).take(degree).collect();
            let twiddles: Vec<u32> = (0..degree).map(|index| powers[reversed(index, degree)]).collect();
            (0..degree.ilog2())
                .map(|stage| Twiddles::repeating(&twiddles[1 << stage..2 << stage], value))
                .collect::<Vec<_>>()
        };
        // By Fermat's little theorem.
        let inverse_of = |number: u32| power(number, value - 2, value);
        Self {
            value,
            degree,
            inverse_degree: Multiplier::new(inverse_of(degree as u32), value),
            places: place_values(value),
            forward: stages(root),
            inverse: stages(inverse_of(root)).into_iter().rev().collect(),
        }
    }

    /// The prime itself.
    pub fn value(&self) -> u32 {
        self.value
    }
}
