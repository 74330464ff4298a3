//! Queries and answers: polynomials as their coefficients' high bits, packed from the low end of each byte.

use sotto_kernels::Kernel;
use sotto_kernels::ring::DEGREE;

use super::poly::{self, FULL, MODULUS_BITS, Poly, SWITCHED};
use super::{PLAIN_BITS, Shape};
use crate::Error;
use crate::error::check_length;

/// The bits kept of the answer's coefficients of 1, s and s². Rounding each then adds about as much noise.
pub(super) const ANSWER_BITS: [u32; 3] = [20, 26, 32];
/// The size of the answer for one chunk of one bucket, and the sums from which that is made.
pub(super) const CHUNK_ANSWER_BYTES: usize = packed_bytes(ANSWER_BITS[0] + ANSWER_BITS[1] + ANSWER_BITS[2]);
pub(super) const CHUNK_SUMS: usize = 3 * SWITCHED * DEGREE;

const fn packed_bytes(bits: u32) -> usize {
    DEGREE / 8 * bits as usize
}

fn pack(numbers: impl Iterator<Item = u128>, bits: u32, bytes: &mut Vec<u8>) {
    let (mut held, mut count) = (0u128, 0);
    for number in numbers {
        (held, count) = (held | (number & ((1 << bits) - 1)) << count, count + bits);
        bytes.extend_from_slice(&held.to_le_bytes()[..count as usize / 8]);
        (held, count) = (held >> (count / 8 * 8), count % 8);
    }
}

/// Takes one polynomial off the front.
fn unpack<'a>(bytes: &mut &'a [u8], bits: u32) -> impl Iterator<Item = u128> + use<'a> {
    let own = bytes.split_off(..packed_bytes(bits)).unwrap_or_default();
    (0..own.len() * 8).step_by(bits as usize).map(move |start| {
        let (rest, mut word) = (&own[start / 8..], [0; 16]);
        word[..rest.len().min(16)].copy_from_slice(&rest[..rest.len().min(16)]);
        u128::from_le_bytes(word) >> (start % 8) & ((1 << bits) - 1)
    })
}

/// The low bits that each polynomial of a query goes without: the key's parts, and then the index's ciphertexts.
fn dropped(shape: &Shape) -> impl Iterator<Item = u32> {
    std::iter::repeat_n(0, shape.tuning.digits as usize)
        .chain(std::iter::repeat_n(shape.dropped_bits(), shape.ciphertexts()))
}

pub(super) fn query_bytes(shape: &Shape) -> usize {
    shape.tuning.digits as usize * packed_bytes(MODULUS_BITS)
        + shape.ciphertexts() * packed_bytes(MODULUS_BITS - shape.dropped_bits())
}

pub(super) fn write_query(shape: &Shape, polys: &[Vec<u128>]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(query_bytes(shape));
    polys
        .iter()
        .zip(dropped(shape))
        .for_each(|(poly, low)| pack(poly.iter().map(|number| number >> low), MODULUS_BITS - low, &mut bytes));
    bytes
}

/// Each polynomial's coefficients. Bits that were dropped count as half their range.
pub(super) fn read_query(shape: &Shape, mut bytes: &[u8]) -> Result<Vec<Vec<u128>>, Error> {
    check_length("a query", bytes.len(), query_bytes(shape))?;
    let poly = |low: u32| {
        let whole = |high: u128| (high << low < poly::modulus(FULL)).then_some(high << low | 1 << low >> 1);
        unpack(&mut bytes, MODULUS_BITS - low).map(whole).collect::<Option<_>>()
    };
    dropped(shape).map(poly).collect::<Option<_>>().ok_or(Error::Malformed("a ciphertext"))
}

/// Switches each coefficient of the answer to its power of two.
pub(super) fn write_answer(kernel: Kernel, sums: &[u32]) -> Vec<u8> {
    let (modulus, residues) = (poly::modulus(SWITCHED), sums.as_chunks::<DEGREE>().0);
    let write = |(residues, bits): (&[[u32; DEGREE]], u32)| {
        // Both factors were divided by p, and their product is to be so just once.
        let (mut poly, mut bytes) = (Poly::zero(SWITCHED), Vec::new());
        poly.mix(kernel, &Poly(residues.to_vec()), [0, 1 << PLAIN_BITS]);
        pack(poly.into_wide(kernel).iter().map(|number| ((number << bits) + modulus / 2) / modulus), bits, &mut bytes);
        bytes
    };
    poly::map(residues.chunks_exact(SWITCHED).zip(ANSWER_BITS.into_iter().cycle()), write).concat()
}

/// The three coefficients of one chunk's answer, modulo 2^32.
pub(super) fn read_answer(mut bytes: &[u8]) -> [Vec<u128>; 3] {
    ANSWER_BITS.map(|bits| unpack(&mut bytes, bits).map(|number| number << (32 - bits)).collect())
}
