//! The bytes of queries and answers. A polynomial is the high bits of each of its coefficients, packed one after the
//! other from the low end of each byte.

use sotto_kernels::Kernel;

use super::poly::{self, DEGREE, FULL, MODULUS_BITS, Poly, SWITCHED};
use super::shape::{PLAIN_BITS, Shape};
use crate::error::{Error, check_length};

/// The answer for a slice is three polynomials, which the client multiplies by 1, s and s². These are the bits that are
/// kept of each one's coefficients. Rounding each of the three then adds about as much noise.
pub(super) const ANSWER_BITS: [u32; 3] = [20, 26, 32];
/// The length of the answer for one slice of one bin.
pub(super) const SLICE_ANSWER_BYTES: usize = packed_bytes(ANSWER_BITS[0] + ANSWER_BITS[1] + ANSWER_BITS[2]);
/// The number of sums from which the answer for one slice of one bin is made.
pub(super) const SLICE_SUMS: usize = 3 * SWITCHED * DEGREE;

/// The length of a polynomial with this many bits in each coefficient.
const fn packed_bytes(bits: u32) -> usize {
    DEGREE / 8 * bits as usize
}

/// Appends the low `bits` bits of each coefficient to `bytes`.
fn pack(coefficients: impl Iterator<Item = u128>, bits: u32, bytes: &mut Vec<u8>) {
    let mut unwritten = 0u128;
    let mut unwritten_bits = 0;
    for coefficient in coefficients {
        unwritten |= (coefficient & ((1 << bits) - 1)) << unwritten_bits;
        unwritten_bits += bits;
        bytes.extend_from_slice(&unwritten.to_le_bytes()[..unwritten_bits as usize / 8]);
        unwritten >>= unwritten_bits / 8 * 8;
        unwritten_bits %= 8;
    }
}

/// Takes one polynomial off the front of `bytes`, and returns its coefficients of `bits` bits each.
fn unpack<'a>(bytes: &mut &'a [u8], bits: u32) -> impl Iterator<Item = u128> + use<'a> {
    let packed = bytes.split_off(..packed_bytes(bits)).unwrap_or_default();
    (0..packed.len() * 8).step_by(bits as usize).map(move |first_bit| {
        let rest = &packed[first_bit / 8..];
        let length = rest.len().min(16);
        let mut word = [0; 16];
        word[..length].copy_from_slice(&rest[..length]);
        u128::from_le_bytes(word) >> (first_bit % 8) & ((1 << bits) - 1)
    })
}

/// For each polynomial of a query, how many low bits of its coefficients aren't sent. The rotation key's come first, and
/// are sent whole. The index's follow.
fn dropped_bits(shape: &Shape) -> impl Iterator<Item = u32> {
    std::iter::repeat_n(0, shape.settings.digits as usize)
        .chain(std::iter::repeat_n(shape.dropped_bits(), shape.ciphertexts()))
}

/// The length of a query.
pub(super) fn query_bytes(shape: &Shape) -> usize {
    shape.settings.digits as usize * packed_bytes(MODULUS_BITS)
        + shape.ciphertexts() * packed_bytes(MODULUS_BITS - shape.dropped_bits())
}

/// The length of an answer for this many slices of each of the key's bins.
pub(super) fn answer_bytes(shape: &Shape, slices: usize) -> usize {
    shape.ways * slices * SLICE_ANSWER_BYTES
}

/// The bytes of a query, given the coefficients of each of its polynomials.
pub(super) fn write_query(shape: &Shape, polys: &[Vec<u128>]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(query_bytes(shape));
    for (poly, dropped) in polys.iter().zip(dropped_bits(shape)) {
        pack(poly.iter().map(|coefficient| coefficient >> dropped), MODULUS_BITS - dropped, &mut bytes);
    }
    bytes
}

/// The coefficients of each polynomial of a query. Bits that weren't sent count as half their range.
pub(super) fn read_query(shape: &Shape, mut bytes: &[u8]) -> Result<Vec<Vec<u128>>, Error> {
    check_length("a query", bytes.len(), query_bytes(shape))?;
    let read_poly = |dropped: u32| {
        let restore =
            |high: u128| (high << dropped < poly::modulus(FULL)).then_some(high << dropped | 1 << dropped >> 1);
        unpack(&mut bytes, MODULUS_BITS - dropped).map(restore).collect::<Option<_>>()
    };
    dropped_bits(shape).map(read_poly).collect::<Option<_>>().ok_or(Error::Malformed("a ciphertext"))
}

/// The bytes of an answer. Each of its polynomials is switched to the power of two that [`ANSWER_BITS`] gives it.
pub(super) fn write_answer(kernel: Kernel, sums: &[u32]) -> Vec<u8> {
    let modulus = poly::modulus(SWITCHED);
    let write_poly = |(residues, bits): (&[[u32; DEGREE]], u32)| {
        // Both factors were divided by p, and their product is to be divided just once.
        let mut poly = Poly::zero(SWITCHED);
        poly.mix(kernel, &Poly(residues.to_vec()), [0, 1 << PLAIN_BITS]);
        let mut bytes = Vec::new();
        pack(poly.into_wide(kernel).iter().map(|number| ((number << bits) + modulus / 2) / modulus), bits, &mut bytes);
        bytes
    };
    let polys = sums.as_chunks::<DEGREE>().0.chunks_exact(SWITCHED);
    poly::map(polys.zip(ANSWER_BITS.into_iter().cycle()), write_poly).concat()
}

/// The three polynomials of one slice's answer, modulo 2^32.
pub(super) fn read_answer(mut bytes: &[u8]) -> [Vec<u128>; 3] {
    ANSWER_BITS.map(|bits| unpack(&mut bytes, bits).map(|number| number << (32 - bits)).collect())
}
