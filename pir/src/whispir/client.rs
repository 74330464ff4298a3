//! The client's side. The uniform halves are the same for every query, so a secret used twice would reveal the index.

use std::sync::Arc;

use sotto_kernels::Kernel;
use sotto_kernels::ring::{DEGREE, substitution};
use zeroize::Zeroizing;

use super::expansion::Generator;
use super::poly::{self, FULL, PRIMES, Poly, SWITCHED};
use super::{CHUNK_BYTES, ETA, PLAIN_BITS, Whispir, message};
use crate::error::check_length;
use crate::layout::mask_if_equal;
use crate::record::Record;
use crate::sample::{Sampler, process_id};
use crate::scheme::{PendingAnswer, PreparedQuery, Retrieved, ScanClient, Scheme};
use crate::{Error, KeyHash};

pub(super) struct Client {
    kernel: Kernel,
    scheme: Arc<Whispir>,
    uniform: Vec<Poly>,
}

impl Client {
    pub fn new(kernel: Kernel, scheme: Whispir) -> Self {
        Self { kernel, uniform: scheme.uniform(), scheme: Arc::new(scheme) }
    }

    pub fn prepare_concrete(&self) -> Result<Prepared, Error> {
        let (kernel, shape, mut sampler) = (self.kernel, &self.scheme.shape, Sampler::new()?);
        let small = |numbers: &dyn Fn(usize) -> i32| {
            Zeroizing::new(Poly::from_small(kernel, FULL, &Zeroizing::new(std::array::from_fn(numbers))))
        };
        let drawn = sampler.secret(DEGREE);
        let secret = small(&|index| drawn[index].into());
        let rotated = Zeroizing::new(secret.substituted(&substitution(Generator::of(shape).exponent)));

        // Each is e − a·s. The key's parts add the rotated secret at their digit's place.
        let encrypt = |(number, uniform): (u32, &Poly)| {
            let (errors, mut poly) = (sampler.errors::<ETA>(DEGREE), uniform.times(kernel, &secret));
            poly.mix(kernel, &small(&|index| errors[index] as i32), [-1, 1]);
            if number < shape.tuning.digits {
                poly.mix(kernel, &rotated, [1, 1 << shape.digit_place(number)]);
            }
            poly.into_wide(kernel)
        };
        let polys = Zeroizing::new((0..).zip(&self.uniform).map(encrypt).collect());
        Ok(Prepared { kernel, scheme: self.scheme.clone(), secret, polys, process: process_id() })
    }
}

impl ScanClient for Client {
    fn prepare(&self, count: usize) -> Result<Vec<Box<dyn PreparedQuery>>, Error> {
        poly::map(0..count, |_| self.prepare_concrete().map(|prepared| Box::new(prepared) as _)).into_iter().collect()
    }

    fn decode(&self, retrieved: Retrieved) -> Result<Option<Record<Vec<u8>>>, Error> {
        self.scheme.layout.form().read(&retrieved.key, &retrieved.bytes)
    }
}

/// The rotation key, and ciphertexts of zero.
pub(super) struct Prepared {
    kernel: Kernel,
    scheme: Arc<Whispir>,
    secret: Zeroizing<Poly>,
    polys: Zeroizing<Vec<Vec<u128>>>,
    process: u32,
}

impl Prepared {
    pub fn aim_concrete(self, key: &KeyHash) -> Result<(Vec<u8>, Pending), Error> {
        let Self { kernel, scheme, secret, mut polys, process } = self;
        if process != process_id() {
            return Err(Error::Forked);
        }
        // An entry is 1/p, and the expansion will multiply it by the span.
        let (shape, modulus) = (&scheme.shape, poly::modulus(FULL));
        let one =
            (0..PLAIN_BITS + shape.tuning.span.ilog2()).fold(1, |number: u128, _| (number + number % 2 * modulus) / 2);
        let band = (shape.columns() + scheme.layout.band_of(key, 0)) as u32;
        let wanted = Zeroizing::new([scheme.layout.columns_of(key).as_slice(), &[band]].concat());
        // Every entry is touched alike, so the memory touched doesn't show the key's.
        for entry in 0..shape.columns() + shape.bands {
            let mask =
                std::hint::black_box(wanted.iter().fold(0, |mask, wanted| mask | mask_if_equal(entry as u32, *wanted)));
            let number =
                &mut polys[shape.tuning.digits as usize + entry % shape.ciphertexts()][entry / shape.ciphertexts()];
            let over = (*number + (one & mask as i32 as u128)).wrapping_sub(modulus);
            *number = over.wrapping_add(modulus & (over as i128 >> 127) as u128);
        }
        Ok((message::write_query(shape, &polys), Pending { kernel, scheme, secret, key: *key }))
    }
}

impl PreparedQuery for Prepared {
    fn aim(self: Box<Self>, key: &KeyHash) -> Result<(Vec<u8>, Box<dyn PendingAnswer>), Error> {
        self.aim_concrete(key).map(|(query, pending)| (query, Box::new(pending) as _))
    }
}

pub(super) struct Pending {
    kernel: Kernel,
    scheme: Arc<Whispir>,
    secret: Zeroizing<Poly>,
    key: KeyHash,
}

impl Pending {
    /// One chunk's answer at the secret, modulo 2^32.
    pub fn evaluate(&self, answer: &[u8]) -> Zeroizing<Vec<u32>> {
        // The true value is under 2^57 in size, so with this offset the primes give it exactly.
        let (kernel, [mut constant, linear, square]) = (self.kernel, message::read_answer(answer));
        constant.iter_mut().for_each(|number| *number += 1 << 60);
        let [mut constant, linear, square] =
            [constant, linear, square].map(|numbers| Poly::from_wide(kernel, SWITCHED, &numbers));
        let mut linear = Zeroizing::new(linear);
        linear.add_product(kernel, &square, &self.secret);
        constant.add_product(kernel, &linear, &self.secret);
        Zeroizing::new(Zeroizing::new(constant.into_wide(kernel)).iter().map(|number| *number as u32).collect())
    }
}

impl PendingAnswer for Pending {
    fn receive(self: Box<Self>, answer: &[u8]) -> Result<Retrieved, Error> {
        check_length("the answer", answer.len(), self.scheme.answer_bytes())?;
        // m/p modulo q is k/p of q, where m = −k·q modulo p. Both factors were also divided by the last prime.
        let factor = (poly::modulus(FULL) as u16).wrapping_mul(PRIMES[SWITCHED] as u16).wrapping_neg();
        let (shape, mut is_noise) = (&self.scheme.shape, false);
        let mut bytes = Zeroizing::new(vec![0; shape.ways * shape.chunks * CHUNK_BYTES]);
        for (index, answer) in answer.chunks(message::CHUNK_ANSWER_BYTES).enumerate() {
            let (numbers, chunk) = (self.evaluate(answer), index % shape.ways * shape.chunks + index / shape.ways);
            for (word, number) in bytes[chunk * CHUNK_BYTES..].as_chunks_mut().0.iter_mut().zip(numbers.iter()) {
                *word = ((number.wrapping_add(1 << 15) >> 16) as u16).wrapping_mul(factor).to_le_bytes();
            }
            // Real noise averages under an eighth of the margin, and that of any other bytes half.
            is_noise |=
                numbers.iter().map(|number| usize::from((*number as i16).unsigned_abs())).sum::<usize>() > DEGREE << 13;
        }
        if is_noise { Err(Error::Undecryptable) } else { Ok(Retrieved { key: self.key, bytes }) }
    }
}
