//! How likely a lookup is to read a wrong byte.
//!
//! A row decrypts to its byte times 2^24, plus `Σ table·e − Σ δ·s + ρ`, where δ is the rounding of each number of the
//! hint and ρ that of the answer. The byte is right while that noise stays under 2^23.
//!
//! - ρ is at most 2^19, and is taken off the margin whole.
//! - δ is uniform within ±2^15 and s is ternary. E exp(λδs) = 1/3 + 2/3 · sinh(x)/x ≤ exp(x²/9) for x = 2^15 λ, term by
//!   term, so δ·s is sub-Gaussian with its own variance.
//! - e is a sum of coin flips, so it is sub-Gaussian with its variance, 41. Masking makes a table byte uniform.

use super::{ANSWER_BITS, DIMENSION, ETA, HINT_BITS};
use crate::limits::MAX_FAILURE_LOG2;
use crate::lwe::{self, BYTE_MEAN_SQUARE, rounding_variance};

/// The variance of Σ table·e − Σ δ·s in a table of this many columns.
fn variance_before_answer_rounding(columns: usize) -> f64 {
    columns as f64 * BYTE_MEAN_SQUARE * f64::from(ETA) / 2.0
        + DIMENSION as f64 * 2.0 / 3.0 * rounding_variance(HINT_BITS)
}

/// The standard deviation of a row's noise in a table of this many columns.
pub fn deviation(columns: usize) -> f64 {
    (variance_before_answer_rounding(columns) + rounding_variance(ANSWER_BITS)).sqrt()
}

/// A bound on the base-2 logarithm of the probability that any of `rows` rows decrypts wrongly.
pub fn failure_log2(columns: usize, rows: usize) -> f64 {
    lwe::failure_log2(variance_before_answer_rounding(columns), ANSWER_BITS, rows)
}

/// Whether a lookup that reads `rows` rows meets [`MAX_FAILURE_LOG2`].
pub fn is_within_bound(columns: usize, rows: usize) -> bool {
    failure_log2(columns, rows) <= MAX_FAILURE_LOG2
}
