//! Multiplying by a constant modulo a prime without dividing or branching, by Shoup's method.

use super::words::Words;

/// A constant factor for each word, with the quotient that lets it multiply and reduce without dividing.
#[derive(Clone, Copy)]
pub(super) struct Multiplier<W = u32> {
    pub constant: W,
    /// `2^32 × constant / prime`, rounded down.
    pub quotient: W,
}

impl Multiplier {
    /// The multiplier for a constant under the prime. This is the only step that divides.
    #[inline(always)]
    pub fn new(constant: u32, prime: u32) -> Self {
        Self { constant, quotient: ((u64::from(constant) << 32) / u64::from(prime)) as u32 }
    }

    /// The same multiplier for each of several words.
    #[inline(always)]
    pub fn splat<W: Words>(self) -> Multiplier<W> {
        Multiplier { constant: W::splat(self.constant), quotient: W::splat(self.quotient) }
    }
}

impl<W: Words> Multiplier<W> {
    /// The constant's product with any number, reduced to under twice the prime.
    #[inline(always)]
    pub fn times(self, number: W, prime: W) -> W {
        let quotient = number.high_product(self.quotient);
        number.low_product(self.constant).minus(quotient.low_product(prime))
    }
}

/// Brings a number under twice `bound` under `bound`.
#[inline(always)]
pub(super) fn fold<W: Words>(number: W, bound: W) -> W {
    number.lesser(number.minus(bound))
}

/// `left × factors[0] + right × factors[1]`, under the prime.
#[inline(always)]
pub(super) fn mixed<W: Words>(left: W, right: W, factors: [Multiplier<W>; 2], prime: W) -> W {
    // Each product is under twice the prime, so their sum needs two folds.
    let sum = factors[0].times(left, prime).plus(factors[1].times(right, prime));
    fold(fold(sum, prime.plus(prime)), prime)
}

/// The place values of the two halves of a 64-bit number, 1 and 2^32, modulo the prime.
pub(super) fn place_values(prime: u32) -> [Multiplier; 2] {
    [Multiplier::new(1, prime), Multiplier::new(((1u64 << 32) % u64::from(prime)) as u32, prime)]
}

/// A 64-bit number modulo the prime, given the prime's [`place_values`].
#[inline(always)]
pub(super) fn reduced(number: u64, places: [Multiplier; 2], prime: u32) -> u32 {
    mixed(number as u32, (number >> 32) as u32, places, prime)
}
