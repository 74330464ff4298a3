//! How likely a lookup is to read a wrong byte.
//!
//! A row decrypts to its byte times 2^24, plus `Σ table·e − Σ δ·s + ρ`, where δ is the rounding of each number of the
//! hint and ρ that of the answer. The byte is right while that noise stays under 2^23.
//!
//! - ρ is at most 2^19, and is taken off the margin whole.
//! - δ is uniform within ±2^15 and s is ternary. E exp(λδs) = 1/3 + 2/3 · sinh(x)/x ≤ exp(x²/9) for x = 2^15 λ, term by
//!   term, so δ·s is sub-Gaussian with its own variance.
//! - e is a sum of coin flips, so it is sub-Gaussian with its variance, 41. Masking makes a table byte uniform, with mean
//!   square 5461.5. At the λ that matters (under 2^-15) averaging over the byte adds less than 0.02%: call it 5463.
//!
//! A sum of such terms with variance V passes t with probability at most 2 exp(−t² / 2V).

use super::{ANSWER_BITS, DIMENSION, ETA, HINT_BITS, SCALE_BITS};
use crate::limits::MAX_FAILURE_LOG2;

/// The mean square of a uniform signed byte, with the small allowance that is derived above.
const BYTE_MEAN_SQUARE: f64 = 5463.0;

/// The variance of the error made by keeping only a uniform number's top `bits` bits.
fn rounding_variance(bits: u32) -> f64 {
    (1u64 << (2 * (32 - bits))) as f64 / 12.0
}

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
    let margin = f64::from((1u32 << (SCALE_BITS - 1)) - (1 << (31 - ANSWER_BITS)));
    let exponent = margin * margin / (2.0 * variance_before_answer_rounding(columns));
    libm::log2(2.0 * rows as f64) - exponent * std::f64::consts::LOG2_E
}

/// Whether a lookup that reads `rows` rows meets [`MAX_FAILURE_LOG2`].
pub fn is_within_bound(columns: usize, rows: usize) -> bool {
    failure_log2(columns, rows) <= MAX_FAILURE_LOG2
}
