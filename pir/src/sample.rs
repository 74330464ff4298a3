//! A query's secret and error. Neither sampler branches on, or indexes by, a random bit.

use chacha20::ChaCha20Rng;
use rand_core::{Rng, SeedableRng};
use zeroize::Zeroizing;

use crate::error::Error;
use crate::key::Seed;

/// How many errors are drawn from one filling of a buffer, which then stays in the first-level cache.
const ERRORS_AT_ONCE: usize = 256;

/// The id of this process. A prepared query remembers it, so that the query isn't used in the child of a fork.
pub(crate) fn process_id() -> u32 {
    if cfg!(target_family = "wasm") { 0 } else { std::process::id() }
}

/// Randomness for one query, keyed by the operating system and by nothing public.
pub(crate) struct Sampler(ChaCha20Rng);

impl Sampler {
    /// A sampler with a fresh key from the operating system.
    pub fn new() -> Result<Self, Error> {
        Ok(Self(ChaCha20Rng::from_seed(*Zeroizing::new(Seed::random()?.0))))
    }

    /// A secret whose numbers are uniform on {−1, 0, 1}, to within 2^-64.
    pub fn secret(&mut self, length: usize) -> Zeroizing<Vec<i16>> {
        Zeroizing::new((0..length).map(|_| ((u128::from(self.0.next_u64()) * 3) >> 64) as i16 - 1).collect())
    }

    /// Errors from the centred binomial distribution: each is the sum of `ETA` coin flips, less the sum of as many
    /// again. Their variance is `ETA` / 2.
    pub fn errors<const ETA: u32>(&mut self, count: usize) -> Zeroizing<Vec<u32>> {
        // Subtracting a flip is distributed like adding a flip and subtracting one. So an error is the number of ones
        // among 2 × ETA random bits, less ETA. Those bits fill some words, of which the last has some to spare.
        let words = (2 * ETA as usize).div_ceil(64);
        let spare_bits = 64 * words as u32 - 2 * ETA;
        let mut errors = Zeroizing::new(vec![0u32; count]);
        let mut flips = Zeroizing::new(vec![0u64; ERRORS_AT_ONCE * words]);
        for errors in errors.chunks_mut(ERRORS_AT_ONCE) {
            self.0.fill_bytes(bytemuck::cast_slice_mut(&mut flips));
            for (error, flips) in errors.iter_mut().zip(flips.chunks_exact(words)) {
                let in_whole_words: u32 = flips[..words - 1].iter().map(|word| word.count_ones()).sum();
                let in_last_word = (flips[words - 1] >> spare_bits).count_ones();
                *error = (in_whole_words + in_last_word).wrapping_sub(ETA);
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
    fn errors_are_centred_with_their_stated_deviation() {
        for (errors, deviation) in [(seeded().errors::<82>(400_001), 6.403), (seeded().errors::<21>(400_001), 3.24)] {
            let moment = |power| {
                errors.iter().map(|error| f64::from(*error as i32).powi(power)).sum::<f64>() / errors.len() as f64
            };
            assert!(moment(1).abs() < 0.04, "{}", moment(1));
            assert!((moment(2).sqrt() / deviation - 1.0).abs() < 0.005, "{}", moment(2).sqrt());
        }
    }

    #[test]
    fn secrets_are_uniform_on_three_values() {
        let mut sampler = seeded();
        let entries: Vec<i16> = (0..75).flat_map(|_| sampler.secret(1_280).to_vec()).collect();
        let counts = [-1, 0, 1].map(|value| entries.iter().filter(|entry| **entry == value).count());
        assert_eq!(counts.iter().sum::<usize>(), 96_000);
        assert!(counts.iter().all(|count| count.abs_diff(32_000) < 600), "{counts:?}");
    }
}
