//! Multiplying by a constant modulo a prime without dividing or branching, by Shoup's method.

/// A constant factor, with the quotient that lets it multiply and reduce without dividing.
#[derive(Clone, Copy)]
pub(super) struct Multiplier {
    pub constant: u32,
    /// `2^32 × constant / prime`, rounded down.
    pub quotient: u32,
}

impl Multiplier {
    /// The multiplier for a constant under the prime. This is the only step that divides.
    #[inline(always)]
    pub fn new(constant: u32, prime: u32) -> Self {
        Self { constant, quotient: ((u64::from(constant) << 32) / u64::from(prime)) as u32 }
    }

    /// The constant's product with any number, reduced to under twice the prime.
    #[inline(always)]
    pub fn times(self, number: u32, prime: u32) -> u32 {
        let quotient = (u64::from(number).wrapping_mul(self.quotient.into()) >> 32) as u32;
        number.wrapping_mul(self.constant).wrapping_sub(quotient.wrapping_mul(prime))
    }
}

/// Brings a number under twice `bound` under `bound`.
#[inline(always)]
pub(super) fn fold(number: u32, bound: u32) -> u32 {
    number.min(number.wrapping_sub(bound))
}

/// `left × factors[0] + right × factors[1]`, under the prime.
#[inline(always)]
pub(super) fn mixed(left: u32, right: u32, factors: [Multiplier; 2], prime: u32) -> u32 {
    // Each product is under twice the prime, so their sum needs two folds.
    let sum = factors[0].times(left, prime).wrapping_add(factors[1].times(right, prime));
    fold(fold(sum, prime << 1), prime)
}

/// The place values of the two halves of a 64-bit number, 1 and 2^32, modulo the prime.
#[inline(always)]
pub(super) fn place_values(prime: u32) -> [Multiplier; 2] {
    [Multiplier::new(1, prime), Multiplier::new(((1u64 << 32) % u64::from(prime)) as u32, prime)]
}

/// A 64-bit number modulo the prime, given the prime's [`place_values`].
#[inline(always)]
pub(super) fn reduced(number: u64, places: [Multiplier; 2], prime: u32) -> u32 {
    mixed(number as u32, (number >> 32) as u32, places, prime)
}
