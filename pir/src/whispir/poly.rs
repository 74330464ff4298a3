//! Polynomials modulo X^4096 + 1 and a product of primes, held as their values modulo each prime.

use std::sync::LazyLock;

use chacha20::ChaCha12Rng;
use rand_core::{Rng, SeedableRng};
use sotto_kernels::Kernel;
use sotto_kernels::ring::{self, LANES, Prime, Tile, power};
use zeroize::{Zeroize, Zeroizing};

use crate::key::Seed;

/// The number of a polynomial's coefficients.
pub(super) const DEGREE: usize = 4096;
/// The four largest primes under 2^26.5 that are 1 modulo 8192.
pub(super) const PRIMES: [u32; FULL] = [94_904_321, 94_887_937, 94_863_361, 94_789_633];
/// A root of unity of order 8192 modulo each prime.
const ROOTS: [u32; FULL] = [9_556_030, 29_546_505, 49_489_174, 10_083_538];
/// The number of primes in a query's modulus.
pub(super) const FULL: usize = 4;
/// The number of primes in the smaller modulus, which is switched to after the first dimension.
pub(super) const SWITCHED: usize = 3;
/// The number of bits in a query's modulus.
pub(super) const MODULUS_BITS: u32 = 106;
const _: () = assert!(modulus(FULL) < 1 << MODULUS_BITS, "a larger modulus would fall short of 128 bits");

/// The stored length of a polynomial modulo one prime.
pub(super) const RESIDUE_BYTES: usize = 4 * DEGREE;
/// The number of tiles in a polynomial modulo one prime. A tile is as many values as a vector register holds.
pub(super) const RESIDUE_TILES: usize = DEGREE / LANES;
/// The number of tiles in a polynomial modulo all primes.
pub(super) const TILES: usize = FULL * RESIDUE_TILES;

/// The tables of the number-theoretic transform modulo each prime.
pub(super) static TABLES: LazyLock<[Prime; FULL]> =
    LazyLock::new(|| std::array::from_fn(|index| Prime::new(PRIMES[index], ROOTS[index], DEGREE)));

/// The product of this many of the first primes.
pub(super) const fn modulus(primes: usize) -> u128 {
    if primes == 0 { 1 } else { modulus(primes - 1) * PRIMES[primes - 1] as u128 }
}

/// The inverse of a number modulo a prime.
fn inverse(number: u32, prime: u32) -> u32 {
    power(number, prime - 2, prime)
}

/// For each of the values of f(X^`exponent`), its place among those of f(X). The exponent is odd.
pub(super) fn substitution(exponent: usize) -> Vec<u16> {
    ring::substitution(exponent, DEGREE)
}

/// A polynomial's coefficients or values modulo one prime.
type Residues = [u32; DEGREE];

/// A polynomial, as its values modulo each of the first few primes.
#[derive(Clone)]
pub(super) struct Poly(pub Vec<Residues>);

impl Zeroize for Poly {
    fn zeroize(&mut self) {
        self.0.zeroize();
    }
}

impl Poly {
    /// The zero polynomial, modulo this many primes.
    pub fn zero(primes: usize) -> Self {
        Self(bytemuck::zeroed_vec(primes))
    }

    /// The uniform polynomial with this number. Its values are the words of ChaCha12's stream `number`, each cut to 27 bits,
    /// leaving out any that isn't under its prime.
    pub fn uniform(seed: &Seed, number: usize) -> Self {
        let mut poly = Self::zero(FULL);
        let mut stream = ChaCha12Rng::from_seed(seed.0);
        stream.set_stream(number as u64);
        for (residues, prime) in poly.0.iter_mut().zip(PRIMES) {
            let drawn = std::iter::repeat_with(|| stream.next_u32() % (1 << 27)).filter(|word| *word < prime);
            residues.iter_mut().zip(drawn).for_each(|(residue, word)| *residue = word);
        }
        poly
    }

    /// The polynomial with these coefficients, which are smaller in size than every prime. It doesn't branch on them.
    pub fn from_small(kernel: Kernel, primes: usize, coefficients: &[i32; DEGREE]) -> Self {
        let mut poly = Self::zero(primes);
        for (residues, prime) in poly.0.iter_mut().zip(&*TABLES) {
            let lift = |number: &i32| (*number as u32).wrapping_add((number >> 31) as u32 & prime.value());
            residues.iter_mut().zip(coefficients).for_each(|(residue, number)| *residue = lift(number));
            kernel.to_values(prime, residues);
        }
        poly
    }

    /// The polynomial with these coefficients of up to 128 bits, modulo this many primes.
    pub fn from_wide(kernel: Kernel, primes: usize, coefficients: &[u128]) -> Self {
        let limbs: Vec<Residues> =
            (0..4).rev().map(|limb| std::array::from_fn(|index| (coefficients[index] >> (32 * limb)) as u32)).collect();
        let mut poly = Self::zero(primes);
        for (residues, prime) in poly.0.iter_mut().zip(&*TABLES) {
            limbs.iter().for_each(|limb| kernel.mix(prime, residues, limb, [power(2, 32, prime.value()), 1]));
            kernel.to_values(prime, residues);
        }
        poly
    }

    /// The polynomial's coefficients, by Garner's method, from 0 up to the modulus.
    pub fn into_wide(self, kernel: Kernel) -> Vec<u128> {
        let mut digits = Zeroizing::new(self.0);
        for (index, prime) in TABLES.iter().enumerate().take(digits.len()) {
            let (lower, own) = digits.split_at_mut(index);
            kernel.to_coefficients(prime, &mut own[0]);
            for (lower, factor) in lower.iter().zip(PRIMES.map(|lower| inverse(lower, prime.value()))) {
                kernel.mix(prime, &mut own[0], lower, [factor, prime.value() - factor]);
            }
        }
        let number = |index: usize| {
            digits
                .iter()
                .zip(PRIMES)
                .rev()
                .fold(0, |high: u128, (digit, prime)| high * u128::from(prime) + u128::from(digit[index]))
        };
        (0..DEGREE).map(number).collect()
    }

    /// The polynomial with X^r substituted for X, given the [`substitution`] of r.
    pub fn substituted(&self, places: &[u16]) -> Self {
        let mut poly = Self::zero(self.0.len());
        for (new, old) in poly.0.iter_mut().zip(&self.0) {
            new.iter_mut().zip(places).for_each(|(value, place)| *value = old[usize::from(*place) % DEGREE]);
        }
        poly
    }

    /// Makes the polynomial `self × factors[0] + other × factors[1]`.
    pub fn mix(&mut self, kernel: Kernel, other: &Self, factors: [i128; 2]) {
        for ((own, other), prime) in self.0.iter_mut().zip(&other.0).zip(&*TABLES) {
            kernel.mix(prime, own, other, factors.map(|factor| factor.rem_euclid(prime.value().into()) as u32));
        }
    }

    /// Adds `left × right` to the polynomial.
    pub fn add_product(&mut self, kernel: Kernel, left: &Self, right: &Self) {
        for (index, sum) in self.0.iter_mut().enumerate() {
            kernel.add_product(&TABLES[index], sum, &left.0[index], &right.0[index]);
        }
    }

    /// The product of two polynomials.
    pub fn times(&self, kernel: Kernel, other: &Self) -> Self {
        let mut product = Self::zero(self.0.len());
        product.add_product(kernel, self, other);
        product
    }

    /// Switches to the smaller modulus: divides the polynomial by the last prime, and rounds it.
    pub fn switched(mut self, kernel: Kernel) -> Self {
        let prime = PRIMES[SWITCHED];
        let last = &mut self.0[SWITCHED];
        kernel.to_coefficients(&TABLES[SWITCHED], last);
        let remainder = Self::from_small(
            kernel,
            SWITCHED,
            &last.map(|number| number.wrapping_sub(if number > prime / 2 { prime } else { 0 }) as i32),
        );
        self.0.truncate(SWITCHED);
        for ((own, remainder), table) in self.0.iter_mut().zip(&remainder.0).zip(&*TABLES) {
            let factor = inverse(prime, table.value());
            kernel.mix(table, own, remainder, [factor, table.value() - factor]);
        }
        self
    }

    /// The tile with this index, counting through all primes.
    pub fn tile(&self, tile: usize) -> Tile {
        bytemuck::cast(self.0.as_flattened().as_chunks::<LANES>().0[tile].map(u32::to_le_bytes))
    }

    /// The polynomial with this index, among several that `lanes` holds [interleaved](interleave).
    pub fn from_lanes(lanes: &[[u32; LANES]], index: usize) -> Self {
        let mut poly = Self::zero(FULL);
        let all = lanes[index..].iter().step_by(lanes.len() / TILES);
        poly.0.as_flattened_mut().as_chunks_mut().0.iter_mut().zip(all).for_each(|(own, lanes)| *own = *lanes);
        poly
    }

    /// The polynomial with this index, among polynomials of the smaller modulus that are stored one after the other.
    pub fn read(stored: &[u8], index: usize) -> Self {
        let mut poly = Self::zero(SWITCHED);
        let words = stored[index * SWITCHED * RESIDUE_BYTES..].as_chunks().0;
        poly.0.as_flattened_mut().iter_mut().zip(words).for_each(|(value, word)| *value = u32::from_le_bytes(*word));
        poly
    }

    /// Stores the polynomial where [`Poly::read`] finds it under this index.
    pub fn write(&self, stored: &mut [u8], index: usize) {
        let words = stored[index * SWITCHED * RESIDUE_BYTES..].as_chunks_mut().0;
        words.iter_mut().zip(self.0.as_flattened()).for_each(|(word, value)| *word = value.to_le_bytes());
    }
}

/// Stores polynomials tile by tile: the first tile of each, then the second of each, and so on.
pub(super) fn interleave(polys: &[Poly], tiles: &mut [Tile]) {
    // A few tiles of each at a time keep both the reads and the writes in cache.
    const STEP: usize = 8;
    sotto_kernels::parallel::for_each(tiles.chunks_mut(STEP * polys.len()).enumerate(), |(step, tiles)| {
        for (index, poly) in polys.iter().enumerate() {
            (0..STEP).for_each(|tile| tiles[tile * polys.len() + index] = poly.tile(step * STEP + tile));
        }
    });
}

/// Each item's result, made on the caller's thread pool.
pub(super) fn map<T: Send, U: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> U + Send + Sync) -> Vec<U> {
    let items: Vec<T> = items.into_iter().collect();
    let mut results: Vec<Option<U>> = items.iter().map(|_| None).collect();
    sotto_kernels::parallel::for_each(items.into_iter().zip(&mut results), |(item, result)| *result = Some(work(item)));
    results.into_iter().flatten().collect()
}
