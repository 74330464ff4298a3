//! How likely a lookup is to read a wrong byte.
//!
//! A row decrypts to its byte times 2^24, plus noise, and the byte is right while the noise stays under 2^23. Rounding
//! the answer is taken off that margin whole. The rest is a sum of these terms, each sub-Gaussian with its own variance:
//!
//! - The table's bytes times the query's errors, and times what rounding the query has lost.
//! - The secret times what the pack's digits, c₊ and c₋ have lost in rounding.
//! - The pack's entries times the packing key's errors, and times what rounding the key has lost.
//! - The bytes of those entries times what rounding the key's windows has lost.
//!
//! All 2,046 steps of a pack use one key, so their noises are not independent, and no formula bounds their sum for every
//! pack. Instead the build works out the real variance of the second and third terms for each row, and refuses a pack
//! in which one passes [`max_pack_variance`]. The bound here counts on that.
//!
//! The probability is also over the table's bytes, which masking makes uniform. As is usual for such schemes, what rounding loses of a ciphertext is taken to be uniform and independent.

use super::poly::{DEGREE, MODULUS};
use super::{ANSWER_BITS, DIGIT_BITS, ETA, HINT_BITS, KEY_BITS, QUERY_BITS};
use crate::limits::MAX_FAILURE_LOG2;
use crate::lwe::{self, BYTE_MEAN_SQUARE, rounding_variance};

/// The variance of a coefficient of the secret, which is −1, 0 or 1.
const SECRET_VARIANCE: f64 = 2.0 / 3.0;
/// The variance of an error.
const ERROR_VARIANCE: f64 = ETA as f64 / 2.0;
/// A bound on the variance that rounding the windows adds. Two of an entry's bytes meet a rounded window.
const WINDOW_VARIANCE: f64 = DEGREE as f64 * (2.0 * 128.0) * (2.0 * 128.0) / 12.0;
/// How many times its expected variance a row may have. A row's variance has a standard deviation of 2.5%, so about
/// one row in 2^46 has more.
const PACK_ALLOWANCE: f64 = 1.2;

/// The variance that a pack adds to a row, given the sums of the squares of the secret's factors and of the entries.
pub(super) fn pack_variance(secret_squares: f64, entry_squares: f64) -> f64 {
    let key_unit = libm::exp2(32.0) / MODULUS as f64;
    let key_variance = ERROR_VARIANCE * key_unit * key_unit + rounding_variance(KEY_BITS);
    SECRET_VARIANCE * secret_squares + key_variance * entry_squares
}

/// The variance that a pack adds to a row on average.
pub fn expected_pack_variance() -> f64 {
    let degree = DEGREE as f64;
    // Each of the two chains has a digit for all its links but the last.
    let digits = degree - 2.0;
    let lost_in_rounding = 2.0 * rounding_variance(HINT_BITS) + digits * rounding_variance(DIGIT_BITS);
    let digit_mean_square = libm::exp2(f64::from(2 * DIGIT_BITS)) / 12.0;
    pack_variance(degree * lost_in_rounding, degree * digits * digit_mean_square)
}

/// The most variance that a pack may add to any of its rows.
pub fn max_pack_variance() -> f64 {
    PACK_ALLOWANCE * expected_pack_variance()
}

/// The variance of all that doesn't depend on the pack, but for the answer's rounding.
fn query_variance(columns: usize, query_bits: u32) -> f64 {
    // Whole numbers are rounded with ties to even, which is centred, and has a sixth more variance than real numbers do.
    let rounding = rounding_variance(query_bits) + 1.0 / 6.0;
    columns as f64 * BYTE_MEAN_SQUARE * (ERROR_VARIANCE + rounding) + WINDOW_VARIANCE
}

/// The expected standard deviation of a row's noise in a table of this many columns.
pub fn deviation(columns: usize, query_bits: u32) -> f64 {
    (query_variance(columns, query_bits) + expected_pack_variance() + rounding_variance(ANSWER_BITS)).sqrt()
}

/// A bound on the base-2 logarithm of the probability that any of `rows` rows decrypts wrongly.
pub fn failure_log2(columns: usize, query_bits: u32, rows: usize) -> f64 {
    lwe::failure_log2(query_variance(columns, query_bits) + max_pack_variance(), ANSWER_BITS, rows)
}

/// Whether a lookup that reads `rows` rows fails at most once in 2^40 times.
pub fn is_within_bound(columns: usize, query_bits: u32, rows: usize) -> bool {
    failure_log2(columns, query_bits, rows) <= MAX_FAILURE_LOG2
}

/// The fewest bits of each number of a query with which a lookup that reads `rows` rows is within the bound.
pub fn least_query_bits(columns: usize, rows: usize) -> Option<u32> {
    QUERY_BITS.into_iter().find(|bits| is_within_bound(columns, *bits, rows))
}
