//! Packing the hints of up to 2,048 rows, quickly. `reference.rs` says plainly what this computes: read that first.
//!
//! Write D for the degree, h_r for row r's hint, and ζ_u for the root to the odd power u. The reference works with a
//! polynomial c_g for each odd g. Here each is held *twisted*, as c_g(X^(1/g)), which has two advantages.
//!
//! - Its value at ζ_u is Σ_r ζ_(u/g)^r · h_r(ζ_u) / D. That is one entry of the hints' two-dimensional transform, so two
//!   passes of transforms give all D polynomials.
//! - Every step of a chain is the same: round, substitute X^5, and multiply by w.
//!
//! The entries follow from the digits by the same two passes, backwards.

use sotto_kernels::ring::{root_power, substitution};
use sotto_kernels::{Kernel, Table, TableWriter};

use super::message::{self, MAX_ENTRY};
use super::poly::{Constant, DEGREE, INVERSE_OF_FIVE, MODULUS, Poly, ROOT_ORDER};
use super::public::PublicPolys;
use super::row_hints::{self, ROW_HINT_BYTES};
use super::{EXTRA_COLUMNS, PACK_ROWS, STEP, noise, pack_noise};
use crate::error::{Error, check_length};
use crate::scheme::{Derivation, ShardSpec};

/// The number of polynomials in a chain: half of all g are powers of 5, and the others are their negatives.
const CHAIN_LENGTH: usize = DEGREE / 2;
/// The side of the squares in which a transposition goes. Each of their rows is one cache line.
const TILE_SIDE: usize = 16;

/// Makes packs from row hints.
pub(super) struct Packer(pub PublicPolys);

impl Derivation for Packer {
    fn stage_name(&self) -> &'static str {
        "pack"
    }

    fn is_threaded(&self) -> bool {
        false
    }

    fn memory(&self, shard: &ShardSpec) -> u64 {
        // The hints are held twice while they are read.
        (2 * shard.body.rows() * ROW_HINT_BYTES + DEGREE * size_of::<Poly>()) as u64 + shard.body.bytes()
    }

    fn derive(&self, kernel: Kernel, shard: &ShardSpec, row_hints: Vec<u8>, body: &mut [u8]) -> Result<Vec<u8>, Error> {
        let rows = shard.body.rows();
        check_length("a pack's row hints", row_hints.len(), rows.min(PACK_ROWS) * ROW_HINT_BYTES)?;
        let hints = row_hints::read(&row_hints);
        drop(row_hints);

        let pack_hint = pack(kernel, &self.0, &hints, &mut TableWriter::new(body, rows, EXTRA_COLUMNS)?)?;
        let extra = Table::new(body, rows, EXTRA_COLUMNS)?;
        let variances = pack_noise::row_variances(kernel, &self.0, &hints, &extra, &pack_hint)?;
        if variances.iter().any(|variance| *variance > noise::max_pack_variance()) {
            return Err(Error::UnluckySeed);
        }
        Ok(pack_hint)
    }
}

/// Packs some rows' hints. It writes their extra columns, and returns the bytes of c₊ and c₋.
pub(super) fn pack(
    kernel: Kernel,
    public: &PublicPolys,
    hints: &[[i32; DEGREE]],
    extra: &mut TableWriter<'_>,
) -> Result<Vec<u8>, Error> {
    let order = ChainOrder::new();
    let mut square = twisted_masks(kernel, public, hints, &order);

    let key_mask = Poly::from_wide(kernel, public.key_mask());
    let (positive_chain, negative_chain) = square.split_at_mut(CHAIN_LENGTH);
    let mut plus = run_chain(kernel, positive_chain, &key_mask);
    let mut minus = run_chain(kernel, negative_chain, &key_mask);
    // That chain ends at g = −1, whose twist is the conjugate.
    minus.conjugate();

    write_entries(kernel, &mut square, &order, hints.len(), extra)?;
    Ok(message::write_pack_hint(plus.take_coefficients(kernel).chain(minus.take_coefficients(kernel))))
}

/// Each twisted c_g, in the chains' order.
fn twisted_masks(kernel: Kernel, public: &PublicPolys, hints: &[[i32; DEGREE]], order: &ChainOrder) -> Vec<Poly> {
    // Unused rows are filled. With a single row among zeros, the two chains would mirror each other, and the variance
    // of the noise would double.
    let hint_values = |row: usize| {
        let hint = hints.get(row).copied().unwrap_or_else(|| public.filler_hint(row));
        Poly::from_wide(kernel, hint.into_iter().map(lift))
    };
    let mut square: Vec<Poly> = (0..PACK_ROWS).map(hint_values).collect();

    // Now each polynomial has one value of all the hints.
    transpose(&mut square);
    for (place, poly) in square.iter_mut().enumerate() {
        let mut values = poly.clone();
        values.transform(kernel);
        values.scale(kernel, Constant::INVERSE_DEGREE);
        poly.gather(&values, &order.quotient_places(place));
    }
    transpose(&mut square);
    square
}

/// A number modulo 2^32 as the nearest like fraction of Q.
fn lift(number: i32) -> i64 {
    ((i128::from(number) * i128::from(MODULUS) + (1 << 31)) >> 32) as i64
}

/// Folds a chain into the mask of its first g, which it returns. In place of each twisted c_g it leaves the twisted
/// digit that multiplies key(X^g).
fn run_chain(kernel: Kernel, chain: &mut [Poly], key_mask: &Poly) -> Poly {
    let fifth_power = substitution(5, DEGREE);
    let mut carry = std::mem::replace(&mut chain[CHAIN_LENGTH - 1], Poly::ZERO);
    let mut digits = [0; DEGREE];
    let mut digit_poly = Poly::ZERO;
    for link in chain[..CHAIN_LENGTH - 1].iter_mut().rev() {
        for (digit, coefficient) in digits.iter_mut().zip(carry.take_coefficients(kernel)) {
            *digit = (coefficient + STEP / 2).div_euclid(STEP) as i32;
        }
        digit_poly.set_small(kernel, &digits);
        carry.clone_from(link);
        // The carry was twisted for 5g, and the digit is wanted for g.
        link.gather(&digit_poly, &fifth_power);
        carry.add_product(kernel, link, key_mask);
    }
    carry
}

/// Turns the twisted digits into the entries of the first `rows` rows, and writes those.
fn write_entries(
    kernel: Kernel,
    square: &mut [Poly],
    order: &ChainOrder,
    rows: usize,
    extra: &mut TableWriter<'_>,
) -> Result<(), Error> {
    transpose(square);
    for (place, poly) in square.iter_mut().enumerate() {
        let by_link = poly.clone();
        poly.scatter(&by_link, &order.quotient_places(place));
        poly.transform_back(kernel);
    }
    transpose(square);

    let mut bytes = vec![0; EXTRA_COLUMNS];
    for (row, poly) in square[..rows].iter_mut().enumerate() {
        // Entry k is −Σ_u x_u · ζ_u^k, where the transform back would give Σ_u x_u · ζ_u^−k / D.
        poly.conjugate();
        poly.scale(kernel, Constant::MINUS_DEGREE);
        for (limbs, entry) in bytes.as_chunks_mut().0.iter_mut().zip(poly.take_coefficients(kernel)) {
            // An entry's deviation is 2^27.7, so this happens in about one pack of 2^50.
            if entry.abs() > MAX_ENTRY {
                return Err(Error::UnluckySeed);
            }
            *limbs = message::limbs_of(entry as i32);
        }
        extra.write_row(row, &bytes);
    }
    Ok(())
}

/// The order of the polynomials in the two chains: g = 1, 5, 25 and so on, and then the negatives of those.
struct ChainOrder {
    /// One divided by each g, modulo the root's order.
    inverses: Vec<usize>,
    /// For the odd power 2n + 1 of the root, at index n, the place of a polynomial's value there.
    places: Vec<u16>,
}

impl ChainOrder {
    fn new() -> Self {
        let chain = |first: usize| {
            let next = |inverse: &usize| Some(inverse * INVERSE_OF_FIVE % ROOT_ORDER);
            std::iter::successors(Some(first), next).take(CHAIN_LENGTH)
        };
        let mut places = vec![0; DEGREE];
        for place in 0..DEGREE {
            places[root_power(place, DEGREE) / 2] = place as u16;
        }
        Self { inverses: chain(1).chain(chain(ROOT_ORDER - 1)).collect(), places }
    }

    /// Given the place of the value at ζ_u, the place of that at ζ_(u/g) for each g.
    fn quotient_places(&self, place: usize) -> Vec<u16> {
        let power = root_power(place, DEGREE);
        self.inverses.iter().map(|inverse| self.places[power.wrapping_mul(*inverse) % ROOT_ORDER / 2]).collect()
    }
}

/// Swaps residue j of polynomial i with residue i of polynomial j, modulo both primes.
fn transpose(square: &mut [Poly]) {
    type Tile = [[u32; TILE_SIDE]; TILE_SIDE];
    let read = |square: &[Poly], prime: usize, top: usize, left: usize| -> Tile {
        std::array::from_fn(|row| square[top + row].0[prime].as_chunks().0[left / TILE_SIDE])
    };
    let write_transposed = |square: &mut [Poly], prime: usize, top: usize, left: usize, tile: &Tile| {
        for (row, poly) in square[top..top + TILE_SIDE].iter_mut().enumerate() {
            poly.0[prime].as_chunks_mut::<TILE_SIDE>().0[left / TILE_SIDE] =
                std::array::from_fn(|column| tile[column][row]);
        }
    };
    for prime in 0..2 {
        for top in (0..DEGREE).step_by(TILE_SIDE) {
            for left in (top..DEGREE).step_by(TILE_SIDE) {
                let upper = read(square, prime, top, left);
                let lower = read(square, prime, left, top);
                write_transposed(square, prime, top, left, &lower);
                write_transposed(square, prime, left, top, &upper);
            }
        }
    }
}
