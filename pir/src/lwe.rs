//! What the schemes share whose queries are learning-with-errors (LWE) ciphertexts modulo 2^32.
//!
//! Such a ciphertext carries a byte in the top 8 bits of a number, above its noise.

use zeroize::Zeroizing;

use crate::constant_time::mask_if_equal;
use crate::error::Error;

/// A byte of the table is carried in the top bits of a number, from this bit up.
const SCALE_BITS: u32 = 24;

/// The mean square of a byte of a table, which masking makes uniform. That is 5461.5. Averaging a noise's
/// moment-generating function over the byte adds about 0.02% in the wide tables where this term matters, so this is a
/// little more.
pub(crate) const BYTE_MEAN_SQUARE: f64 = 5463.0;

/// An answer whose rows' noise averages more than this, three eighths of the margin, is not an answer to the query.
/// Real noise averages under an eighth of the margin, and that of any other bytes averages half.
const MAX_MEAN_NOISE: u64 = 3 << (SCALE_BITS - 4);
/// With fewer rows than this, real noise could pass [`MAX_MEAN_NOISE`] more often than once in 2^50 times.
const MIN_JUDGED_ROWS: usize = 16;

/// Turns an encryption of a zero for each column into one of a one for these `columns`.
///
/// Every number is touched for each of the columns, so the memory touched doesn't show them.
pub(crate) fn select(masked_zero: &mut [u32], columns: &[u32]) {
    for wanted in columns {
        for (column, number) in masked_zero.iter_mut().enumerate() {
            *number = number.wrapping_add(mask_if_equal(column as u32, *wanted) & 1 << SCALE_BITS);
        }
    }
}

/// The byte in a number that is a byte times 2^24, plus noise.
pub(crate) fn byte_in(number: u32) -> u8 {
    (number.wrapping_add(1 << (SCALE_BITS - 1)) >> SCALE_BITS) as u8
}

/// The noise in a number that is a byte times 2^24, plus noise.
pub(crate) fn noise_in(number: u32) -> i32 {
    (number << (32 - SCALE_BITS)) as i32 >> (32 - SCALE_BITS)
}

/// The byte in each of an answer's unmasked numbers, unless they are too noisy to be the answer to the query.
///
/// The noise doesn't depend on the key, so it tells a wrong answer from an absent key without showing the key.
pub(crate) fn bytes_in(numbers: impl ExactSizeIterator<Item = u32> + Clone) -> Result<Zeroizing<Vec<u8>>, Error> {
    let rows = numbers.len();
    let noise: u64 = numbers.clone().map(|number| u64::from(noise_in(number).unsigned_abs())).sum();
    if rows >= MIN_JUDGED_ROWS && noise > rows as u64 * MAX_MEAN_NOISE {
        return Err(Error::Undecryptable);
    }
    Ok(Zeroizing::new(numbers.map(byte_in).collect()))
}

/// The variance of the error made by keeping only a uniform number's top `bits` bits.
pub(crate) fn rounding_variance(bits: u32) -> f64 {
    libm::exp2(2.0 * (32.0 - f64::from(bits))) / 12.0
}

/// A bound on the base-2 logarithm of the probability that any of `rows` rows decrypts wrongly.
///
/// A byte is right while its noise stays under 2^23. Rounding the answer to `answer_bits` is taken off that margin
/// whole. The rest of the noise is sub-Gaussian with `variance` V, and so passes t with probability at most
/// 2 exp(−t² / 2V).
pub(crate) fn failure_log2(variance: f64, answer_bits: u32, rows: usize) -> f64 {
    let margin = f64::from((1u32 << (SCALE_BITS - 1)) - (1 << (31 - answer_bits)));
    let exponent = margin * margin / (2.0 * variance);
    libm::log2(2.0 * rows as f64) - exponent * std::f64::consts::LOG2_E
}
