//! The number-theoretic transform.
//!
//! It has Pease's constant geometry: every stage pairs the two halves and interleaves its results, so all stages are the
//! same loop. In this file `p` is the prime's value, in every word.

use super::shoup::{Multiplier, fold};
use super::words::Words;
use super::{MAX_DEGREE, Prime};

/// Butterflies in one run of the innermost loop.
const RUN: usize = 128;
/// The degree whose stages have a single run.
pub(super) const MIN_DEGREE: usize = 2 * RUN;

/// One stage's twiddle factors, run by run.
pub(super) struct Twiddles(Vec<TwiddleRun>);

/// The twiddles of one run: the constants, and then their quotients (see [`Multiplier`]). They start on a cache line.
#[repr(align(64))]
struct TwiddleRun([[u32; RUN]; 2]);

impl Twiddles {
    /// The twiddles of a stage whose butterflies go through `period` again and again. Its length is a power of two.
    pub fn repeating(period: &[u32], prime: u32) -> Self {
        let run = |run: usize| {
            let constants = std::array::from_fn(|index| period[(run * RUN + index) % period.len()]);
            [constants, constants.map(|constant| Multiplier::new(constant, prime).quotient)]
        };
        Self((0..period.len().div_ceil(RUN)).map(run).map(TwiddleRun).collect())
    }

    /// The constants and the quotients of one run. Only one period is stored, and its runs number a power of two.
    #[inline(always)]
    fn of_run(&self, run: usize) -> &[[u32; RUN]; 2] {
        &self.0[run & (self.0.len() - 1)].0
    }
}

/// The second buffer of a transform. It starts on a cache line, so that no vector straddles two.
#[repr(align(64))]
struct Scratch([u32; MAX_DEGREE]);

/// Takes `residues` through all stages of a transform, and then multiplies them by `factor`.
#[inline(always)]
pub(super) fn transform<W: Words, const IS_FORWARD: bool>(prime: &Prime, residues: &mut [u32], factor: Multiplier) {
    assert_eq!(residues.len(), prime.degree);
    let p = W::splat(prime.value);
    let factor = factor.splat::<W>();
    let stages = if IS_FORWARD { &prime.forward } else { &prime.inverse };
    let mut room = Scratch([0; MAX_DEGREE]);
    let scratch = &mut room.0[..prime.degree];

    // The stages go to the scratch buffer and back in pairs. If the buffers swapped places in a loop instead, the compiler
    // could not tell that they never overlap, and would use no vector instructions.
    let (pairs, odd_stage) = stages.as_chunks();
    for [first, second] in pairs {
        stage::<W, IS_FORWARD>(residues, scratch, first, p);
        stage::<W, IS_FORWARD>(scratch, residues, second, p);
    }
    if let [last] = odd_stage {
        stage::<W, IS_FORWARD>(residues, scratch, last, p);
        for (residues, numbers) in residues.chunks_exact_mut(W::COUNT).zip(scratch.chunks_exact(W::COUNT)) {
            fold(factor.times(W::load(numbers), p), p).store(residues);
        }
    } else {
        scale(residues, factor, p);
    }

    // The polynomial may be a secret. `black_box` keeps the compiler from leaving out the wipe.
    scratch.fill(0);
    std::hint::black_box(scratch);
}

/// Multiplies every number by `factor`, and leaves it under the prime.
#[inline(always)]
pub(super) fn scale<W: Words>(residues: &mut [u32], factor: Multiplier<W>, p: W) {
    for residues in residues.chunks_exact_mut(W::COUNT) {
        fold(factor.times(W::load(residues), p), p).store(residues);
    }
}

/// One stage of a transform in either direction.
#[inline(always)]
fn stage<W: Words, const IS_FORWARD: bool>(from: &[u32], to: &mut [u32], twiddles: &Twiddles, p: W) {
    if IS_FORWARD { forward_stage(from, to, twiddles, p) } else { inverse_stage(from, to, twiddles, p) }
}

/// One stage of Cooley-Tukey butterflies, from the two halves of `from` to neighbouring pairs in `to`.
///
/// Each stage adds at most twice the prime to a number, so after twelve of them it is still under 2^32.
#[inline(always)]
fn forward_stage<W: Words>(from: &[u32], to: &mut [u32], twiddles: &Twiddles, p: W) {
    let (lows, highs) = from.as_chunks::<RUN>().0.split_at(from.len() / (2 * RUN));
    let to = to.as_chunks_mut::<{ 2 * RUN }>().0;
    let twice_p = p.plus(p);
    for run in 0..lows.len() {
        let [constants, quotients] = twiddles.of_run(run);
        let lows = &lows[run];
        let highs = &highs[run];
        let pairs = &mut to[run];
        for step in 0..RUN / W::COUNT {
            let i = step * W::COUNT;
            let twiddle = Multiplier { constant: W::load(&constants[i..]), quotient: W::load(&quotients[i..]) };
            let low = W::load(&lows[i..]);
            let product = twiddle.times(W::load(&highs[i..]), p);
            let [first, second] = W::interleave([low.plus(product), low.plus(twice_p).minus(product)]);
            first.store(&mut pairs[2 * i..]);
            second.store(&mut pairs[2 * i + W::COUNT..]);
        }
    }
}

/// One stage of Gentleman-Sande butterflies, from neighbouring pairs in `from` to the two halves of `to`.
///
/// Numbers stay under twice the prime.
#[inline(always)]
fn inverse_stage<W: Words>(from: &[u32], to: &mut [u32], twiddles: &Twiddles, p: W) {
    let from = from.as_chunks::<{ 2 * RUN }>().0;
    let (lows, highs) = to.as_chunks_mut::<RUN>().0.split_at_mut(from.len());
    let twice_p = p.plus(p);
    for run in 0..from.len() {
        let [constants, quotients] = twiddles.of_run(run);
        let pairs = &from[run];
        let lows = &mut lows[run];
        let highs = &mut highs[run];
        for step in 0..RUN / W::COUNT {
            let i = step * W::COUNT;
            let twiddle = Multiplier { constant: W::load(&constants[i..]), quotient: W::load(&quotients[i..]) };
            let [left, right] = W::deinterleave([W::load(&pairs[2 * i..]), W::load(&pairs[2 * i + W::COUNT..])]);
            fold(left.plus(right), twice_p).store(&mut lows[i..]);
            twiddle.times(left.plus(twice_p).minus(right), p).store(&mut highs[i..]);
        }
    }
}
