//! From a few ciphertexts to one for each entry of the index, with a single rotation key (the paper's section 3.2).
//!
//! Level i of the tree substitutes X^(n/2^i + 1) for X, which is some power u of the key's rotation. The ciphertext is
//! rotated once, and its secret is brought back by u switches under rotations of the key (algorithms 2 and 3). A switch's
//! digits depend only on the uniform halves, so the build stores them, and a query takes just their inner product with
//! the key.
//!
//! What is stored, in this order: the uniform halves of the first dimension's leaves, interleaved; those of the second's,
//! switched; and for each level the digits of all its nodes, interleaved.

use std::sync::LazyLock;

use sotto_kernels::ring::{DEGREE, LANES, Tile, substitution};
use sotto_kernels::{Kernel, parallel};

use super::poly::{self, FULL, Poly, RESIDUE_BYTES, RESIDUE_TILES, SWITCHED, TABLES, TILES, interleave};
use super::{SPANS, Shape};
use crate::Error;
use crate::error::check_length;

/// A rotation, and how often each level of the tree takes it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Generator {
    /// It substitutes X to this power for X.
    pub exponent: usize,
    /// The u of each level.
    pub powers: Vec<usize>,
}

impl Generator {
    /// The one with the fewest rotations for expanding `span` coefficients in a ring of this degree.
    pub fn best(degree: usize, span: usize) -> Option<Self> {
        // The substitutions make up the cyclic group of those that are 1 modulo `step`. These are its generators.
        let step = 2 * degree / span;
        let candidate = |exponent: usize| {
            let orbit: Vec<usize> =
                std::iter::successors(Some(1), |power| Some(power * exponent % (2 * degree))).take(span).collect();
            let power = |level| orbit.iter().position(|power| *power == (degree >> level) + 1);
            Some(Self { exponent, powers: (0..span.ilog2()).map(power).collect::<Option<_>>()? })
        };
        (1 + step..2 * degree).step_by(2 * step).filter_map(candidate).min_by_key(Self::rotations)
    }

    /// The rotations that one ciphertext takes in all.
    pub fn rotations(&self) -> usize {
        self.powers.iter().enumerate().map(|(level, power)| power << level).sum()
    }

    pub(super) fn of(shape: &Shape) -> &'static Self {
        static BEST: LazyLock<Vec<Generator>> =
            LazyLock::new(|| SPANS.iter().filter_map(|span| Generator::best(DEGREE, *span as usize)).collect());
        &BEST[shape.tuning.span.ilog2() as usize - 1]
    }

    /// The places of the values under each power of the rotation that a switch uses.
    fn substitutions(&self) -> Vec<Vec<u16>> {
        let exponents = std::iter::successors(Some(1), |power| Some(power * self.exponent % (2 * DEGREE)));
        exponents.take(self.powers.iter().copied().max().unwrap_or(0)).map(substitution).collect()
    }
}

/// The stored size of the leaves, in polynomials modulo one prime.
pub(super) fn leaf_residues(shape: &Shape) -> u64 {
    (FULL * shape.columns() + SWITCHED * shape.bands) as u64
}

/// The same for all that is stored.
pub(super) fn residues(shape: &Shape) -> u64 {
    leaf_residues(shape)
        + (FULL * shape.ciphertexts() * Generator::of(shape).rotations()) as u64 * u64::from(shape.tuning.digits)
}

/// The leaves of the first dimension and of the second, and what follows them.
pub(super) fn split<'a>(shape: &Shape, stored: &'a [u8]) -> (&'a [Tile], &'a [u8], &'a [Tile]) {
    let (leaves, digits) = stored.split_at(leaf_residues(shape) as usize * RESIDUE_BYTES);
    let (first, second) = leaves.split_at(FULL * shape.columns() * RESIDUE_BYTES);
    (first.as_chunks().0, second, digits.as_chunks().0)
}

/// One half of each ciphertext of the expanded index.
pub(super) struct Leaves {
    /// For each bucket of a band, interleaved.
    pub first: Vec<Tile>,
    /// For each band, switched.
    pub second: Vec<Poly>,
}

/// Algorithm 1, on one half of the ciphertexts. `switch` takes a level's nodes, substituted, back to the secret.
fn grow(
    kernel: Kernel,
    shape: &Shape,
    mut nodes: Vec<Poly>,
    mut switch: impl FnMut(usize, Vec<Poly>) -> Vec<Poly>,
) -> Leaves {
    for level in 0..shape.tuning.span.ilog2() as usize {
        let (places, mut shift) = (substitution((DEGREE >> level) + 1), [0; DEGREE]);
        // X to the power of −2^level.
        shift[DEGREE - (1 << level)] = -1;
        let shift = Poly::from_small(kernel, FULL, &shift);
        let rotated = switch(level, poly::map(&nodes, |node| node.substituted(&places)));
        let odd = poly::map(nodes.iter_mut().zip(rotated), |(node, mut rotated)| {
            node.mix(kernel, &rotated, [1, 1]);
            rotated.mix(kernel, node, [-2, 1]);
            rotated.times(kernel, &shift)
        });
        nodes.extend(odd);
    }
    let mut first = bytemuck::zeroed_vec(TILES * shape.columns());
    interleave(&nodes[..shape.columns()], &mut first);
    Leaves {
        first,
        second: poly::map(nodes.into_iter().skip(shape.columns()).take(shape.bands), |leaf| leaf.switched(kernel)),
    }
}

/// Balanced digits of the coefficients' high bits.
fn decompose(kernel: Kernel, shape: &Shape, poly: Poly) -> Vec<Poly> {
    let (modulus, bits, lowest) = (poly::modulus(FULL) as i128, shape.digit_bits(), shape.digit_place(0));
    let centred = |number: i128| if number > modulus / 2 { number - modulus } else { number };
    let mut rest: Vec<i128> = poly
        .into_wide(kernel)
        .iter()
        .map(|number| (centred(*number as i128) + (1 << (lowest - 1))) >> lowest)
        .collect();
    let digit = |_| {
        let digits = std::array::from_fn(|index| {
            let (whole, higher) = (rest[index], (rest[index] + (1 << (bits - 1))) >> bits);
            rest[index] = higher;
            (whole - (higher << bits)) as i32
        });
        Poly::from_small(kernel, FULL, &digits)
    };
    (0..shape.tuning.digits).map(digit).collect()
}

/// Algorithm 2 for the whole tree, from the uniform halves of the key and the index.
pub(super) fn precompute(kernel: Kernel, shape: &Shape, mut key: Vec<Poly>, stored: &mut [u8]) {
    let (generator, roots) = (Generator::of(shape), key.split_off(shape.tuning.digits as usize));
    let keys = poly::map(generator.substitutions(), |places| {
        key.iter().map(|part| part.substituted(&places)).collect::<Vec<_>>()
    });
    let (leaves, rest) = stored.split_at_mut(leaf_residues(shape) as usize * RESIDUE_BYTES);
    let mut rest = rest.as_chunks_mut().0;
    let switch = |level: usize, nodes: Vec<Poly>| {
        let switch = |mut node: Poly| {
            let mut all = Vec::new();
            for key in keys[..generator.powers[level]].iter().rev() {
                let digits = decompose(kernel, shape, std::mem::replace(&mut node, Poly::zero(FULL)));
                digits.iter().zip(key).for_each(|(digit, part)| node.add_product(kernel, digit, part));
                all.push(digits);
            }
            (node, all.into_iter().rev().flatten())
        };
        let (nodes, digits): (Vec<_>, Vec<_>) = poly::map(nodes, switch).into_iter().unzip();
        let digits: Vec<Poly> = digits.into_iter().flatten().collect();
        rest.split_off_mut(..TILES * digits.len()).into_iter().for_each(|tiles| interleave(&digits, tiles));
        nodes
    };
    let Leaves { first, second } = grow(kernel, shape, roots, switch);
    let (first_stored, second_stored) = leaves.split_at_mut(size_of_val(&first[..]));
    first_stored.copy_from_slice(first.as_flattened());
    second.iter().enumerate().for_each(|(band, leaf)| leaf.write(second_stored, band));
}

/// Algorithm 3 for the whole tree, from the coefficients of a query's key and index.
pub(super) fn expand(kernel: Kernel, shape: &Shape, stored: &[u8], query: Vec<Vec<u128>>) -> Result<Leaves, Error> {
    check_length("the stored rotations", stored.len(), residues(shape) as usize * RESIDUE_BYTES)?;
    let (generator, mut key) = (Generator::of(shape), poly::map(query, |part| Poly::from_wide(kernel, FULL, &part)));
    let (roots, substitutions) = (key.split_off(shape.tuning.digits as usize), generator.substitutions());

    // What the switches add doesn't depend on the index, so it is made for all nodes in one pass over the digits.
    let (digits, ciphertexts) = (split(shape, stored).2, shape.ciphertexts());
    let nodes = ciphertexts * (shape.tuning.span as usize - 1);
    let mut terms = bytemuck::zeroed_vec::<[u32; LANES]>(TILES * nodes);
    parallel::for_each(terms.chunks_mut(nodes).enumerate(), |(tile, mut terms)| {
        let (prime, lanes) = (tile / RESIDUE_TILES, tile % RESIDUE_TILES * LANES);
        let rotated = |places: &[u16], part: &Poly| -> Tile {
            bytemuck::cast::<[_; LANES], _>(std::array::from_fn(|lane| {
                part.0[prime][usize::from(places[lanes + lane]) % DEGREE].to_le_bytes()
            }))
        };
        let keys: Vec<Tile> =
            substitutions.iter().flat_map(|places| key.iter().map(|part| rotated(places, part))).collect();
        let mut start = 0;
        for (level, power) in generator.powers.iter().enumerate() {
            let (keys, terms) =
                (&keys[..power * key.len()], terms.split_off_mut(..ciphertexts << level).unwrap_or_default());
            let length = keys.len() * terms.len();
            kernel.tile_products(&TABLES[prime], &digits[start + tile * length..][..length], keys, terms);
            start += TILES * length;
        }
    });
    let switch = |level: usize, mut nodes: Vec<Poly>| {
        let first = ciphertexts * ((1 << level) - 1);
        parallel::for_each((first..).zip(&mut nodes), |(number, node)| {
            node.mix(kernel, &Poly::from_lanes(&terms, number), [1, 1])
        });
        nodes
    };
    Ok(grow(kernel, shape, roots, switch))
}
