//! The ring's loops, written so that the compiler turns each into the vector instructions of the set that inlines it.
//!
//! The transforms have Pease's constant geometry: every stage pairs the two halves and interleaves its results, so no
//! stage needs shuffles of its own.

#![allow(clippy::needless_range_loop)]

use super::shoup::{Multiplier, fold, mixed, place_values, reduced};
use super::{DEGREE, LANES, Prime, Residues, Tile, power};
use crate::prefetch::prefetch;

/// Butterflies in one stage of a transform.
const HALF: usize = DEGREE / 2;
/// Butterflies in one run of the innermost loop.
const RUN: usize = 128;
/// A product of two residues is under 2^53, so this many fit 64 bits.
const MAX_TERMS: usize = 2048;
/// How far ahead of an inner product to ask for memory, in tiles: one page.
const PREFETCH_TILES: usize = 64;

/// A loop to run, with its operands. One entry point for all of them keeps each instruction set's routines few.
pub(crate) enum Operation<'a> {
    /// Turns coefficients into values.
    Forward(&'a mut Residues),
    /// Turns values into coefficients.
    Inverse(&'a mut Residues),
    /// Adds `left × right` to `sum`, residue by residue.
    AddProduct { sum: &'a mut Residues, left: &'a Residues, right: &'a Residues },
    /// Sets `own` to `own × factors[0] + other × factors[1]`.
    Mix { own: &'a mut Residues, other: &'a Residues, factors: [u32; 2] },
    /// Sets each of `products` to the inner product of `vector` and the next row of `matrix`.
    TileProducts { matrix: &'a [Tile], vector: &'a [Tile], products: &'a mut [[u32; LANES]] },
}

/// One stage's twiddle factors, run by run: the constants, and then their quotients (see [`Multiplier`]).
pub(super) struct Twiddles(Vec<[[u32; RUN]; 2]>);

impl Twiddles {
    /// The twiddles of a stage whose butterflies go through `period` again and again. Its length is a power of two.
    pub fn repeating(period: &[u32], prime: u32) -> Self {
        let run = |run: usize| {
            let constants = std::array::from_fn(|index| period[(run * RUN + index) % period.len()]);
            [constants, constants.map(|constant| Multiplier::new(constant, prime).quotient)]
        };
        Self((0..period.len().div_ceil(RUN)).map(run).collect())
    }

    /// The constants and the quotients of one run. Only one period is stored, and its runs number a power of two.
    #[inline(always)]
    fn of_run(&self, run: usize) -> &[[u32; RUN]; 2] {
        &self.0[run & (self.0.len() - 1)]
    }
}

/// Does one operation modulo `prime`. Here and in the functions that it calls, `p` is the prime's value.
#[inline(always)]
pub(crate) fn run(prime: &Prime, operation: Operation<'_>) {
    let p = prime.value;
    let places = place_values(p);
    match operation {
        Operation::Forward(residues) => {
            let mut other = [0; DEGREE];
            for [first, second] in prime.forward.as_chunks().0 {
                forward_stage(residues, &mut other, first, p);
                forward_stage(&other, residues, second, p);
            }
            // Multiplying by one brings the numbers under the prime.
            scale(residues, places[0], p);
        }
        Operation::Inverse(residues) => {
            let mut other = [0; DEGREE];
            for [first, second] in prime.inverse.as_chunks().0.iter().rev() {
                inverse_stage(residues, &mut other, second, p);
                inverse_stage(&other, residues, first, p);
            }
            let inverse_degree = power(DEGREE as u32, p - 2, p);
            scale(residues, Multiplier::new(inverse_degree, p), p);
        }
        Operation::AddProduct { sum, left, right } => {
            for i in 0..DEGREE {
                let product = u64::from(left[i]).wrapping_mul(right[i].into());
                sum[i] = reduced(product.wrapping_add(sum[i].into()), places, p);
            }
        }
        Operation::Mix { own, other, factors } => {
            let factors = [Multiplier::new(factors[0], p), Multiplier::new(factors[1], p)];
            for i in 0..DEGREE {
                own[i] = mixed(own[i], other[i], factors, p);
            }
        }
        Operation::TileProducts { matrix, vector, products } => {
            for (row, product) in matrix.chunks_exact(vector.len()).zip(products) {
                *product = [0; LANES];
                for (row, vector) in row.chunks(MAX_TERMS).zip(vector.chunks(MAX_TERMS)) {
                    add_tiles(row, vector, product, places, p);
                }
            }
        }
    }
}

/// Multiplies every number by `factor`, and leaves it under the prime.
#[inline(always)]
fn scale(residues: &mut Residues, factor: Multiplier, p: u32) {
    for residue in residues {
        *residue = fold(factor.times(*residue, p), p);
    }
}

/// One stage of Cooley-Tukey butterflies, from the two halves of `from` to neighbouring pairs in `to`.
///
/// Each stage adds at most twice the prime to a number, so all twelve stay under 2^32 without a reduction.
#[inline(always)]
fn forward_stage(from: &Residues, to: &mut Residues, twiddles: &Twiddles, p: u32) {
    let from = from.as_chunks::<RUN>().0;
    let to = to.as_chunks_mut::<{ 2 * RUN }>().0;
    for run in 0..HALF / RUN {
        let [constants, quotients] = twiddles.of_run(run);
        let low = &from[run];
        let high = &from[HALF / RUN + run];
        for (i, pair) in to[run].as_chunks_mut().0.iter_mut().enumerate() {
            let twiddle = Multiplier { constant: constants[i], quotient: quotients[i] };
            let product = twiddle.times(high[i], p);
            *pair = [low[i].wrapping_add(product), low[i].wrapping_add(p << 1).wrapping_sub(product)];
        }
    }
}

/// One stage of Gentleman-Sande butterflies, from neighbouring pairs in `from` to the two halves of `to`.
///
/// Numbers stay under twice the prime.
#[inline(always)]
fn inverse_stage(from: &Residues, to: &mut Residues, twiddles: &Twiddles, p: u32) {
    let from = from.as_chunks::<{ 2 * RUN }>().0;
    let (lows, highs) = to.as_chunks_mut::<RUN>().0.split_at_mut(HALF / RUN);
    for run in 0..HALF / RUN {
        let [constants, quotients] = twiddles.of_run(run);
        let low = &mut lows[run];
        let high = &mut highs[run];
        for (i, [left, right]) in from[run].as_chunks().0.iter().enumerate() {
            low[i] = fold(left.wrapping_add(*right), p << 1);
            let twiddle = Multiplier { constant: constants[i], quotient: quotients[i] };
            high[i] = twiddle.times(left.wrapping_add(p << 1).wrapping_sub(*right), p);
        }
    }
}

/// Adds to `product` the inner product of `row` and `vector`, which have at most [`MAX_TERMS`] tiles.
///
/// Residues go in pairs, as the low and the high half of 64 bits, which is how vector units multiply them.
#[inline(always)]
fn add_tiles(row: &[Tile], vector: &[Tile], product: &mut [u32; LANES], places: [Multiplier; 2], p: u32) {
    const LOW_HALF: u64 = u32::MAX as u64;
    let mut even = [0u64; LANES / 2];
    let mut odd = [0u64; LANES / 2];
    for (left_tile, right_tile) in row.iter().zip(vector) {
        prefetch(std::ptr::from_ref(left_tile).wrapping_add(PREFETCH_TILES).cast());
        let left_pairs = left_tile.as_chunks().0;
        let right_pairs = right_tile.as_chunks().0;
        for pair in 0..LANES / 2 {
            let left = u64::from_le_bytes(left_pairs[pair]);
            let right = u64::from_le_bytes(right_pairs[pair]);
            even[pair] = even[pair].wrapping_add((left & LOW_HALF).wrapping_mul(right & LOW_HALF));
            odd[pair] = odd[pair].wrapping_add((left >> 32).wrapping_mul(right >> 32));
        }
    }
    // Whole arrays go out of the loop, or the compiler would keep each sum in a register of its own.
    let [even, odd] = std::hint::black_box([even, odd]);
    let mut sums = [0; LANES];
    for pair in 0..LANES / 2 {
        sums[2 * pair] = even[pair];
        sums[2 * pair + 1] = odd[pair];
    }
    for i in 0..LANES {
        product[i] = fold(product[i].wrapping_add(reduced(sums[i], places, p)), p);
    }
}
