//! The ring's loops, written so that the compiler turns each into the vector instructions of the set that inlines it.
//!
//! The transforms have Pease's constant geometry: every stage pairs the two halves and interleaves its results, so no
//! stage needs shuffles of its own.

#![allow(clippy::needless_range_loop)]

use super::shoup::{Multiplier, fold, mixed, reduced};
use super::{LANES, MAX_DEGREE, Prime, Tile};
use crate::prefetch::prefetch;

/// Butterflies in one run of the innermost loop.
const RUN: usize = 128;
/// The degree whose stages have a single run.
pub(super) const MIN_DEGREE: usize = 2 * RUN;
/// A product of two residues is under 2^53, so this many fit 64 bits.
const MAX_TERMS: usize = 2048;
/// How far ahead of an inner product to ask for memory, in tiles: one page.
const PREFETCH_TILES: usize = 64;

/// A loop to run, with its operands. One entry point for all of them keeps each instruction set's routines few.
pub(crate) enum Operation<'a> {
    /// Turns coefficients into values.
    Forward(&'a mut [u32]),
    /// Turns values into coefficients.
    Inverse(&'a mut [u32]),
    /// Adds `left × right` to `sum`, residue by residue.
    AddProduct { sum: &'a mut [u32], left: &'a [u32], right: &'a [u32] },
    /// Multiplies every residue by `factor`.
    Scale { residues: &'a mut [u32], factor: u32 },
    /// Sets `own` to `own × factors[0] + other × factors[1]`.
    Mix { own: &'a mut [u32], other: &'a [u32], factors: [u32; 2] },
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
    let places = prime.places;
    match operation {
        // Multiplying by one brings the numbers under the prime.
        Operation::Forward(residues) => transform::<true>(prime, residues, places[0]),
        Operation::Inverse(residues) => transform::<false>(prime, residues, prime.inverse_degree),
        Operation::AddProduct { sum, left, right } => {
            for ((sum, left), right) in sum.iter_mut().zip(left).zip(right) {
                let product = u64::from(*left).wrapping_mul((*right).into());
                *sum = reduced(product.wrapping_add((*sum).into()), places, p);
            }
        }
        Operation::Scale { residues, factor } => scale(residues, Multiplier::new(factor, p), p),
        Operation::Mix { own, other, factors } => {
            let factors = [Multiplier::new(factors[0], p), Multiplier::new(factors[1], p)];
            for (own, other) in own.iter_mut().zip(other) {
                *own = mixed(*own, *other, factors, p);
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

/// Takes `residues` through all stages of a transform, and then multiplies them by `factor`.
#[inline(always)]
fn transform<const IS_FORWARD: bool>(prime: &Prime, residues: &mut [u32], factor: Multiplier) {
    assert_eq!(residues.len(), prime.degree);
    let p = prime.value;
    let stages = if IS_FORWARD { &prime.forward } else { &prime.inverse };
    let mut room = Scratch([0; MAX_DEGREE]);
    let scratch = &mut room.0[..prime.degree];

    // The stages go to the scratch buffer and back in pairs. If the buffers swapped places in a loop instead, the compiler
    // could not tell that they never overlap, and would use no vector instructions.
    let (pairs, odd_stage) = stages.as_chunks();
    for [first, second] in pairs {
        stage::<IS_FORWARD>(residues, scratch, first, p);
        stage::<IS_FORWARD>(scratch, residues, second, p);
    }
    if let [last] = odd_stage {
        stage::<IS_FORWARD>(residues, scratch, last, p);
        for (residue, number) in residues.iter_mut().zip(&*scratch) {
            *residue = fold(factor.times(*number, p), p);
        }
    } else {
        scale(residues, factor, p);
    }

    // The polynomial may be a secret. `black_box` keeps the compiler from leaving out the wipe.
    scratch.fill(0);
    std::hint::black_box(scratch);
}

/// One stage of a transform in either direction.
#[inline(always)]
fn stage<const IS_FORWARD: bool>(from: &[u32], to: &mut [u32], twiddles: &Twiddles, p: u32) {
    if IS_FORWARD { forward_stage(from, to, twiddles, p) } else { inverse_stage(from, to, twiddles, p) }
}

/// The second buffer of a transform. It starts on a cache line, so that no vector straddles two.
#[repr(align(64))]
struct Scratch([u32; MAX_DEGREE]);

/// Multiplies every number by `factor`, and leaves it under the prime.
#[inline(always)]
fn scale(residues: &mut [u32], factor: Multiplier, p: u32) {
    for residue in residues {
        *residue = fold(factor.times(*residue, p), p);
    }
}

/// One stage of Cooley-Tukey butterflies, from the two halves of `from` to neighbouring pairs in `to`.
///
/// Each stage adds at most twice the prime to a number, so after twelve of them it is still under 2^32.
#[inline(always)]
fn forward_stage(from: &[u32], to: &mut [u32], twiddles: &Twiddles, p: u32) {
    let (lows, highs) = from.as_chunks::<RUN>().0.split_at(from.len() / (2 * RUN));
    let to = to.as_chunks_mut::<{ 2 * RUN }>().0;
    for run in 0..lows.len() {
        let [constants, quotients] = twiddles.of_run(run);
        let low = &lows[run];
        let high = &highs[run];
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
fn inverse_stage(from: &[u32], to: &mut [u32], twiddles: &Twiddles, p: u32) {
    let from = from.as_chunks::<{ 2 * RUN }>().0;
    let (lows, highs) = to.as_chunks_mut::<RUN>().0.split_at_mut(from.len());
    for run in 0..from.len() {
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
