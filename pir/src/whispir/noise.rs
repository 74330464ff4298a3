//! How likely a lookup is to read a wrong coefficient.
//!
//! We follow the variance of a coefficient of e, where a ciphertext evaluates to m/p + e. A product of independent
//! polynomials has n times the product of their variances. The final noise is a sum of millions of small terms, and is
//! taken to be Gaussian, as is usual for BGV; a test compares the bound with measured noise.

use sotto_kernels::ring::DEGREE;

use super::expansion::Generator;
use super::message::ANSWER_BITS;
use super::poly::{self, PRIMES, SWITCHED};
use super::{ETA, PLAIN_BITS, Shape};
use crate::simple::noise::MAX_FAILURE_LOG2;

/// The variance of a number that is uniform over this many bits.
fn uniform(bits: u32) -> f64 {
    libm::exp2(2.0 * f64::from(bits)) / 12.0
}

/// A bound on the deviation of a decrypted coefficient modulo 2^32, where the margin is 2^15.
pub(super) fn deviation(shape: &Shape) -> f64 {
    let (n, error) = (DEGREE as f64, f64::from(ETA) / 2.0);
    let (secret, square) = (n * 2.0 / 3.0, |number: f64| number * number);

    // A switch adds each digit times its part's error, and the bits under the digits times the secret.
    let switch = n * f64::from(shape.tuning.digits) * uniform(shape.digit_bits()) * error
        + uniform(shape.digit_place(0)) * secret;
    // A level's sum and difference double the variance.
    let leaf = Generator::of(shape)
        .powers
        .iter()
        .fold(error + uniform(shape.dropped_bits()), |node, power| 2.0 * node + *power as f64 * switch);
    let row = leaf * n * shape.width as f64 * uniform(PLAIN_BITS);
    let switched = |variance: f64| variance / square(PRIMES[SWITCHED].into()) + (1.0 + secret) / 12.0;
    // The factors share the secret and the key's errors. That at most doubles the variance of their product.
    let product = 2.0 * n * shape.bands as f64 * switched(row) * switched(leaf) * square(libm::exp2(PLAIN_BITS.into()));

    // A coefficient of s² is a sum of n/2 doubled products.
    let weights = [1.0, secret, 2.0 * square(secret)];
    let rounding: f64 = ANSWER_BITS.iter().zip(weights).map(|(bits, weight)| uniform(32 - bits) * weight).sum();
    (product * square(libm::exp2(32.0) / poly::modulus(SWITCHED) as f64) + rounding).sqrt()
}

pub(super) fn is_within_bound(shape: &Shape) -> bool {
    let (coefficients, margin) =
        ((shape.ways * shape.chunks * DEGREE) as f64, libm::exp2((31 - PLAIN_BITS).into()) / deviation(shape));
    libm::log2(2.0 * coefficients) - margin * margin / 2.0 * std::f64::consts::LOG2_E <= MAX_FAILURE_LOG2
}
