//! The ring's loops, written so that the compiler turns each into the vector instructions of the set that inlines it.
//!
//! The transforms have Pease's constant geometry: every stage pairs the two halves and interleaves its results, so no
//! stage needs shuffles of its own.

#![allow(clippy::needless_range_loop)]

use super::{DEGREE, LANES, Prime, Residues, Tile, power};
use crate::prefetch::prefetch;

const HALF: usize = DEGREE / 2;
/// Butterflies in one run of the innermost loop.
const RUN: usize = 128;
/// A product of two residues is under 2^53, so this many fit 64 bits.
const MAX_TERMS: usize = 2048;
const PREFETCH_TILES: usize = 64;

pub(crate) enum Operation<'a> {
    Forward(&'a mut Residues),
    Inverse(&'a mut Residues),
    AddProduct(&'a mut Residues, &'a Residues, &'a Residues),
    Mix(&'a mut Residues, &'a Residues, [u32; 2]),
    TileProducts(&'a [Tile], &'a [Tile], &'a mut [[u32; LANES]]),
}

/// One stage's twiddles, run by run: the factors, and then their quotients.
pub(super) struct Factors(Vec<[[u32; RUN]; 2]>);

impl Factors {
    pub fn repeating(period: &[u32], prime: u32) -> Self {
        let run = |run: usize| {
            let factors = std::array::from_fn(|index| period[(run * RUN + index) % period.len()]);
            [factors, factors.map(|factor| Factor::new(factor, prime).1)]
        };
        Self((0..period.len().div_ceil(RUN)).map(run).collect())
    }
}

/// A constant and `2^32 × constant / prime`, with which Shoup's method multiplies and reduces without dividing.
#[derive(Clone, Copy)]
struct Factor(u32, u32);

impl Factor {
    #[inline(always)]
    fn new(constant: u32, prime: u32) -> Self {
        Self(constant, ((u64::from(constant) << 32) / u64::from(prime)) as u32)
    }

    /// The product with any number, under twice the prime.
    #[inline(always)]
    fn times(self, number: u32, prime: u32) -> u32 {
        let quotient = (u64::from(number).wrapping_mul(self.1.into()) >> 32) as u32;
        number.wrapping_mul(self.0).wrapping_sub(quotient.wrapping_mul(prime))
    }
}

/// Brings a number under twice `bound` under `bound`.
#[inline(always)]
fn fold(number: u32, bound: u32) -> u32 {
    number.min(number.wrapping_sub(bound))
}

/// `left × factors[0] + right × factors[1]`, under the prime.
#[inline(always)]
fn mixed(left: u32, right: u32, factors: [Factor; 2], p: u32) -> u32 {
    fold(fold(factors[0].times(left, p).wrapping_add(factors[1].times(right, p)), p << 1), p)
}

#[inline(always)]
fn reduced(number: u64, places: [Factor; 2], p: u32) -> u32 {
    mixed(number as u32, (number >> 32) as u32, places, p)
}

#[inline(always)]
pub(crate) fn run(prime: &Prime, operation: Operation<'_>) {
    let p = prime.value;
    let places = [Factor::new(1, p), Factor::new(((1u64 << 32) % u64::from(p)) as u32, p)];
    match operation {
        Operation::Forward(residues) => {
            let mut other = [0; DEGREE];
            for [first, second] in prime.forward.as_chunks().0 {
                forward_stage(residues, &mut other, first, p);
                forward_stage(&other, residues, second, p);
            }
            scale(residues, places[0], p);
        }
        Operation::Inverse(residues) => {
            let mut other = [0; DEGREE];
            for [first, second] in prime.inverse.as_chunks().0.iter().rev() {
                inverse_stage(residues, &mut other, second, p);
                inverse_stage(&other, residues, first, p);
            }
            scale(residues, Factor::new(power(DEGREE as u32, p - 2, p), p), p);
        }
        Operation::AddProduct(sum, left, right) => {
            for i in 0..DEGREE {
                let product = u64::from(left[i]).wrapping_mul(right[i].into());
                sum[i] = reduced(product.wrapping_add(sum[i].into()), places, p);
            }
        }
        Operation::Mix(own, other, factors) => {
            let factors = [Factor::new(factors[0], p), Factor::new(factors[1], p)];
            for i in 0..DEGREE {
                own[i] = mixed(own[i], other[i], factors, p);
            }
        }
        Operation::TileProducts(matrix, vector, products) => {
            for (row, product) in matrix.chunks_exact(vector.len()).zip(products) {
                *product = [0; LANES];
                for (row, vector) in row.chunks(MAX_TERMS).zip(vector.chunks(MAX_TERMS)) {
                    add_tiles(row, vector, product, places, p);
                }
            }
        }
    }
}

#[inline(always)]
fn scale(residues: &mut Residues, factor: Factor, p: u32) {
    for residue in residues {
        *residue = fold(factor.times(*residue, p), p);
    }
}

/// Each stage adds at most twice the prime to a number, so all twelve stay under 2^32 without a reduction.
#[inline(always)]
fn forward_stage(from: &Residues, to: &mut Residues, twiddles: &Factors, p: u32) {
    let (from, to) = (from.as_chunks::<RUN>().0, to.as_chunks_mut::<{ 2 * RUN }>().0);
    for run in 0..HALF / RUN {
        let ([factors, quotients], low, high) =
            (&twiddles.0[run & (twiddles.0.len() - 1)], &from[run], &from[HALF / RUN + run]);
        for (i, pair) in to[run].as_chunks_mut().0.iter_mut().enumerate() {
            let product = Factor(factors[i], quotients[i]).times(high[i], p);
            *pair = [low[i].wrapping_add(product), low[i].wrapping_add(p << 1).wrapping_sub(product)];
        }
    }
}

/// Numbers stay under twice the prime.
#[inline(always)]
fn inverse_stage(from: &Residues, to: &mut Residues, twiddles: &Factors, p: u32) {
    let (from, (lows, highs)) =
        (from.as_chunks::<{ 2 * RUN }>().0, to.as_chunks_mut::<RUN>().0.split_at_mut(HALF / RUN));
    for run in 0..HALF / RUN {
        let ([factors, quotients], low, high) =
            (&twiddles.0[run & (twiddles.0.len() - 1)], &mut lows[run], &mut highs[run]);
        for (i, [left, right]) in from[run].as_chunks().0.iter().enumerate() {
            low[i] = fold(left.wrapping_add(*right), p << 1);
            high[i] = Factor(factors[i], quotients[i]).times(left.wrapping_add(p << 1).wrapping_sub(*right), p);
        }
    }
}

/// Lanes go in pairs, as the low and the high half of 64 bits, which is how vector units multiply them.
#[inline(always)]
fn add_tiles(row: &[Tile], vector: &[Tile], product: &mut [u32; LANES], places: [Factor; 2], p: u32) {
    const LOW: u64 = u32::MAX as u64;
    let (mut even, mut odd) = ([0u64; LANES / 2], [0u64; LANES / 2]);
    for (left, right) in row.iter().zip(vector) {
        prefetch(std::ptr::from_ref(left).wrapping_add(PREFETCH_TILES).cast());
        let (left, right) = (left.as_chunks().0, right.as_chunks().0);
        for pair in 0..LANES / 2 {
            let (left, right) = (u64::from_le_bytes(left[pair]), u64::from_le_bytes(right[pair]));
            even[pair] = even[pair].wrapping_add((left & LOW).wrapping_mul(right & LOW));
            odd[pair] = odd[pair].wrapping_add((left >> 32).wrapping_mul(right >> 32));
        }
    }
    // Whole arrays go out of the loop, or the compiler would keep each sum in a register of its own.
    let [even, odd] = std::hint::black_box([even, odd]);
    let mut sums = [0; LANES];
    for pair in 0..LANES / 2 {
        (sums[2 * pair], sums[2 * pair + 1]) = (even[pair], odd[pair]);
    }
    for lane in 0..LANES {
        product[lane] = fold(product[lane].wrapping_add(reduced(sums[lane], places, p)), p);
    }
}
