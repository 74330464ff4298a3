//! From a few ciphertexts to one for each entry of the index, with a single rotation key (the paper's section 3.2).
//!
//! The expansion is a binary tree, whose leaves are the entries. At each level a ciphertext is substituted once, and its
//! secret is brought back by u key switches under rotations of the key (algorithms 2 and 3; [`Generator`] has each
//! level's u). A switch's digits depend only on the ciphertexts' uniform halves. So the build stores them, and a query
//! takes just their inner product with the key.
//!
//! The derived shard holds, in this order:
//!
//! 1. the uniform halves of the leaves for the bins, interleaved;
//! 2. the uniform halves of the leaves for the bands, switched to the smaller modulus;
//! 3. for each level, the digits of all its nodes, interleaved.

use sotto_kernels::ring::{LANES, Tile};
use sotto_kernels::{Kernel, parallel};

use super::generator::Generator;
use super::poly::{
    self, DEGREE, FULL, Poly, RESIDUE_BYTES, RESIDUE_TILES, SWITCHED, TABLES, TILES, interleave, substitution,
};
use super::shape::Shape;
use crate::error::{Error, check_length};

/// The stored size of the leaves, in polynomials modulo one prime.
pub(super) fn leaf_residues(shape: &Shape) -> u64 {
    (FULL * shape.columns() + SWITCHED * shape.bands) as u64
}

/// The size of the whole derived shard, in polynomials modulo one prime.
pub(super) fn residues(shape: &Shape) -> u64 {
    let switches = shape.ciphertexts() * Generator::of(shape).rotations();
    leaf_residues(shape) + (FULL * switches) as u64 * u64::from(shape.settings.digits)
}

/// The three sections of the derived shard.
pub(super) struct Sections<'a> {
    pub bin_leaves: &'a [Tile],
    pub band_leaves: &'a [u8],
    /// Empty if only the leaves were given.
    digits: &'a [Tile],
}

impl<'a> Sections<'a> {
    /// Cuts up the derived shard, or just its leaves.
    pub fn new(shape: &Shape, stored: &'a [u8]) -> Self {
        let (leaves, digits) = stored.split_at(leaf_residues(shape) as usize * RESIDUE_BYTES);
        let (bin_leaves, band_leaves) = leaves.split_at(FULL * shape.columns() * RESIDUE_BYTES);
        Self { bin_leaves: bin_leaves.as_chunks().0, band_leaves, digits: digits.as_chunks().0 }
    }
}

/// One half of each ciphertext of the expanded index.
pub(super) struct Leaves {
    /// The leaf for each bin of a band, interleaved.
    pub bins: Vec<Tile>,
    /// The leaf for each band, switched to the smaller modulus.
    pub bands: Vec<Poly>,
}

/// Algorithm 1, on one half of each of the index's ciphertexts, which are the `nodes` of the first level.
///
/// `switch_keys` is given a level's number and its substituted nodes, and takes them back to the secret.
fn grow(
    kernel: Kernel,
    shape: &Shape,
    mut nodes: Vec<Poly>,
    mut switch_keys: impl FnMut(usize, Vec<Poly>) -> Vec<Poly>,
) -> Leaves {
    for level in 0..shape.settings.span.ilog2() as usize {
        // X to the power of −2^level.
        let mut shift = [0; DEGREE];
        shift[DEGREE - (1 << level)] = -1;
        let shift = Poly::from_small(kernel, FULL, &shift);
        let places = substitution((DEGREE >> level) + 1);
        let rotated = switch_keys(level, poly::map(&nodes, |node| node.substituted(&places)));
        // A node becomes its sum with its rotation, which keeps its even entries. Their difference keeps the odd ones.
        let odd_nodes = poly::map(nodes.iter_mut().zip(rotated), |(node, mut rotated)| {
            node.mix(kernel, &rotated, [1, 1]);
            rotated.mix(kernel, node, [-2, 1]);
            rotated.times(kernel, &shift)
        });
        nodes.extend(odd_nodes);
    }
    let mut bins = bytemuck::zeroed_vec(TILES * shape.columns());
    interleave(&nodes[..shape.columns()], &mut bins);
    let bands = poly::map(nodes.into_iter().skip(shape.columns()).take(shape.bands), |leaf| leaf.switched(kernel));
    Leaves { bins, bands }
}

/// Cuts the high bits of a polynomial's coefficients into balanced digits, and returns a polynomial for each digit,
/// lowest first.
fn decompose(kernel: Kernel, shape: &Shape, poly: Poly) -> Vec<Poly> {
    let modulus = poly::modulus(FULL) as i128;
    let centred = |number: i128| if number > modulus / 2 { number - modulus } else { number };
    let rounded_off = |number: i128, bits: u32| (number + (1 << (bits - 1))) >> bits;
    let digit_bits = shape.digit_bits();
    let lowest_place = shape.digit_place(0);
    let coefficients = poly.into_wide(kernel);
    let mut rest: Vec<i128> =
        coefficients.iter().map(|number| rounded_off(centred(*number as i128), lowest_place)).collect();
    let next_digit = |_| {
        let digits = std::array::from_fn(|index| {
            let higher = rounded_off(rest[index], digit_bits);
            let digit = rest[index] - (higher << digit_bits);
            rest[index] = higher;
            digit as i32
        });
        Poly::from_small(kernel, FULL, &digits)
    };
    (0..shape.settings.digits).map(next_digit).collect()
}

/// Algorithm 2 for the whole tree: writes the derived shard, given the uniform halves of the key and then of the index.
pub(super) fn precompute(kernel: Kernel, shape: &Shape, uniform_halves: Vec<Poly>, stored: &mut [u8]) {
    let generator = Generator::of(shape);
    let mut key = uniform_halves;
    let index = key.split_off(shape.settings.digits as usize);
    let rotated_keys = poly::map(generator.substitutions(), |places| {
        key.iter().map(|poly| poly.substituted(&places)).collect::<Vec<_>>()
    });
    let (stored_leaves, stored_digits) = stored.split_at_mut(leaf_residues(shape) as usize * RESIDUE_BYTES);
    let mut unwritten_digits = stored_digits.as_chunks_mut().0;

    let switch_keys = |level: usize, nodes: Vec<Poly>| {
        let switch_node = |mut node: Poly| {
            let mut digits_by_switch = Vec::new();
            for key in rotated_keys[..generator.powers[level]].iter().rev() {
                let digits = decompose(kernel, shape, std::mem::replace(&mut node, Poly::zero(FULL)));
                for (digit, key_poly) in digits.iter().zip(key) {
                    node.add_product(kernel, digit, key_poly);
                }
                digits_by_switch.push(digits);
            }
            (node, digits_by_switch.into_iter().rev().flatten())
        };
        let (nodes, digits): (Vec<_>, Vec<_>) = poly::map(nodes, switch_node).into_iter().unzip();
        let digits: Vec<Poly> = digits.into_iter().flatten().collect();
        if let Some(tiles) = unwritten_digits.split_off_mut(..TILES * digits.len()) {
            interleave(&digits, tiles);
        }
        nodes
    };
    let leaves = grow(kernel, shape, index, switch_keys);

    let (bin_leaves, band_leaves) = stored_leaves.split_at_mut(size_of_val(&leaves.bins[..]));
    bin_leaves.copy_from_slice(leaves.bins.as_flattened());
    for (band, leaf) in leaves.bands.iter().enumerate() {
        leaf.write(band_leaves, band);
    }
}

/// Algorithm 3 for the whole tree: expands a query, given the coefficients of its key and then of its index.
pub(super) fn expand(kernel: Kernel, shape: &Shape, stored: &[u8], query: Vec<Vec<u128>>) -> Result<Leaves, Error> {
    check_length("the stored rotations", stored.len(), residues(shape) as usize * RESIDUE_BYTES)?;
    let mut key = poly::map(query, |coefficients| Poly::from_wide(kernel, FULL, &coefficients));
    let index = key.split_off(shape.settings.digits as usize);
    let terms = switch_terms(kernel, shape, Sections::new(shape, stored).digits, &key);
    let switch_keys = |level: usize, mut nodes: Vec<Poly>| {
        let first_node = shape.ciphertexts() * ((1 << level) - 1);
        parallel::for_each((first_node..).zip(&mut nodes), |(number, node)| {
            node.mix(kernel, &Poly::from_lanes(&terms, number), [1, 1])
        });
        nodes
    };
    Ok(grow(kernel, shape, index, switch_keys))
}

/// What the key switches add to each inner node of the tree, tile by tile. That doesn't depend on the index, so it is
/// made for all nodes in one pass over the stored digits.
fn switch_terms(kernel: Kernel, shape: &Shape, digits: &[Tile], key: &[Poly]) -> Vec<[u32; LANES]> {
    let generator = Generator::of(shape);
    let substitutions = generator.substitutions();
    let ciphertexts = shape.ciphertexts();
    let nodes = ciphertexts * (shape.settings.span as usize - 1);
    let mut terms = bytemuck::zeroed_vec(TILES * nodes);
    parallel::for_each(terms.chunks_mut(nodes).enumerate(), |(tile, mut terms)| {
        let prime = tile / RESIDUE_TILES;
        let first_value = tile % RESIDUE_TILES * LANES;
        let rotated_tile = |places: &[u16], poly: &Poly| -> Tile {
            bytemuck::cast::<[_; LANES], _>(std::array::from_fn(|lane| {
                poly.0[prime][usize::from(places[first_value + lane]) % DEGREE].to_le_bytes()
            }))
        };
        let rotated_keys: Vec<Tile> =
            substitutions.iter().flat_map(|places| key.iter().map(|poly| rotated_tile(places, poly))).collect();
        let mut level_start = 0;
        for (level, power) in generator.powers.iter().enumerate() {
            let level_keys = &rotated_keys[..power * key.len()];
            let level_terms = terms.split_off_mut(..ciphertexts << level).unwrap_or_default();
            let length = level_keys.len() * level_terms.len();
            let level_digits = &digits[level_start + tile * length..][..length];
            kernel.tile_products(&TABLES[prime], level_digits, level_keys, level_terms);
            level_start += TILES * length;
        }
    });
    terms
}
