//! A query's secret and error. Neither sampler branches on, or indexes by, a random bit.

use chacha20::ChaCha20Rng;
use rand_core::{Rng, SeedableRng};
use zeroize::Zeroizing;

use super::DIMENSION;
use crate::{Error, Seed};

/// The error is centred binomial: this many coin flips less as many again. Its variance is 41, a deviation of 6.4.
pub(super) const ETA: u32 = 82;

/// Randomness for one query, keyed by the operating system and by nothing public.
pub(super) struct Sampler(ChaCha20Rng);

impl Sampler {
    pub fn new() -> Result<Self, Error> {
        Ok(Self(ChaCha20Rng::from_seed(*Zeroizing::new(Seed::random()?.0))))
    }

    /// Uniform on {-1, 0, 1}, to within 2^-64.
    pub fn secret(&mut self) -> Zeroizing<Vec<i16>> {
        Zeroizing::new((0..DIMENSION).map(|_| ((u128::from(self.0.next_u64()) * 3) >> 64) as i16 - 1).collect())
    }

    pub fn errors(&mut self, count: usize) -> Zeroizing<Vec<u32>> {
        // Less 82 flips is the same as plus 82 flips less 82, so one count of 164 bits does.
        let mut errors = Zeroizing::new(vec![0u32; count]);
        let mut flips = Zeroizing::new([[0u64; 3]; 64]);
        for errors in errors.chunks_mut(flips.len()) {
            self.0.fill_bytes(bytemuck::cast_slice_mut(&mut flips[..]));
            for (error, [a, b, c]) in errors.iter_mut().zip(flips.iter()) {
                *error = (a.count_ones() + b.count_ones() + (c >> (192 - 2 * ETA)).count_ones()).wrapping_sub(ETA);
            }
        }
        errors
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeded() -> Sampler {
        Sampler(ChaCha20Rng::from_seed([3; 32]))
    }

    #[test]
    fn errors_are_centred_with_deviation_6_4() {
        let errors: Vec<f64> = seeded().errors(400_001).iter().map(|error| f64::from(*error as i32)).collect();
        let moment = |power| errors.iter().map(|error| error.powi(power)).sum::<f64>() / errors.len() as f64;
        assert!(moment(1).abs() < 0.04, "{}", moment(1));
        assert!((moment(2).sqrt() - 6.403).abs() < 0.03, "{}", moment(2).sqrt());
    }

    #[test]
    fn secrets_are_uniform_on_three_values() {
        let mut sampler = seeded();
        let entries: Vec<i16> = (0..75).flat_map(|_| sampler.secret().to_vec()).collect();
        let counts = [-1, 0, 1].map(|value| entries.iter().filter(|entry| **entry == value).count());
        assert_eq!(counts.iter().sum::<usize>(), 96_000);
        assert!(counts.iter().all(|count| count.abs_diff(32_000) < 600), "{counts:?}");
    }
}
