//! A shard of bands as it is stored, and its product with an expanded index (the paper's section 3.3).
//!
//! Here a *row* is one slice of every bin in one way of one band: a polynomial for each of those bins. A shard holds, in
//! this order:
//!
//! 1. all its rows, interleaved;
//! 2. each row's product with the uniform halves of the bins' leaves, switched to the smaller modulus;
//! 3. for each way and slice, what the shard adds to the answer's coefficient of s².
//!
//! With the last two stored, a scan multiplies the table by only one half of each ciphertext.

use std::ops::Range;

use parking_lot::Mutex;
use sotto_kernels::ring::{LANES, Tile};
use sotto_kernels::{Kernel, parallel};

use super::expansion::{self, Leaves, Sections};
use super::poly::{DEGREE, FULL, Poly, RESIDUE_BYTES, RESIDUE_TILES, SWITCHED, TABLES, TILES};
use super::shape::{SLICE_BYTES, Shape};
use crate::error::{Error, check_length};

/// The number of tiles of every polynomial in one thread's task.
const TASK_TILES: usize = 32;
/// A row's polynomials are written this many at a time, so that each visit to a tile's place fills several cache lines.
const BINS_AT_ONCE: usize = 8;

/// The size of a shard with this many bands, in polynomials modulo one prime.
pub(super) fn residues(shape: &Shape, bands: usize) -> u64 {
    let band_rows = (shape.ways * shape.slices) as u64;
    bands as u64 * band_rows * (FULL * shape.width + SWITCHED) as u64 + band_rows * SWITCHED as u64
}

/// The number of rows in these bands.
fn rows_of(shape: &Shape, bands: &Range<usize>) -> usize {
    bands.len() * shape.ways * shape.slices
}

/// The length of a shard's rows, which are the first of its three sections.
fn row_section_bytes(shape: &Shape, bands: &Range<usize>) -> usize {
    rows_of(shape, bands) * shape.width * FULL * RESIDUE_BYTES
}

/// Writes a shard, band by band.
pub(super) struct Writer<'a> {
    kernel: Kernel,
    shape: Shape,
    /// The shard's bands.
    bands: Range<usize>,
    leaves: Sections<'a>,
    /// The shard's first section.
    rows: &'a mut [Tile],
    /// The shard's second and third sections.
    products: &'a mut [u8],
}

impl<'a> Writer<'a> {
    /// A writer into the zeroed `body` of the shard with these bands. `leaves` is the start of the derived shard.
    pub fn new(
        kernel: Kernel,
        shape: Shape,
        bands: Range<usize>,
        leaves: &'a [u8],
        body: &'a mut [u8],
    ) -> Result<Self, Error> {
        check_length("the stored leaves", leaves.len(), expansion::leaf_residues(&shape) as usize * RESIDUE_BYTES)?;
        check_length("a shard", body.len(), residues(&shape, bands.len()) as usize * RESIDUE_BYTES)?;
        let (rows, products) = body.split_at_mut(row_section_bytes(&shape, &bands));
        Ok(Self { kernel, shape, bands, leaves: Sections::new(&shape, leaves), rows: rows.as_chunks_mut().0, products })
    }

    /// Writes the band with this index in the shard, given its bins one after the other.
    pub fn write(&mut self, band: usize, bins: &[u8]) {
        let Shape { ways, width, slices, .. } = self.shape;
        let band_leaf = Poly::read(self.leaves.band_leaves, self.bands.start + band);
        for way in 0..ways {
            for slice in 0..slices {
                let row = (band * ways + way) * slices + slice;
                let slice_of =
                    |bin: usize| &bins[((way * width + bin) * slices + slice) * SLICE_BYTES..][..SLICE_BYTES];
                self.write_row(row, slice_of);
                let product = self.product_with_leaves(row, way);
                product.write(self.products, row);

                let top_place = rows_of(&self.shape, &self.bands) + way * slices + slice;
                let mut top = Poly::read(self.products, top_place);
                top.add_product(self.kernel, &product, &band_leaf);
                top.write(self.products, top_place);
            }
        }
    }

    /// Stores a row, given the bytes of each of its slices.
    fn write_row<'b>(&mut self, row: usize, slice_of: impl Fn(usize) -> &'b [u8]) {
        let width = self.shape.width;
        let all_rows = rows_of(&self.shape, &self.bands);
        let poly_of = |bin: usize| {
            let mut coefficients = [0; DEGREE];
            for (coefficient, word) in coefficients.iter_mut().zip(slice_of(bin).as_chunks().0) {
                *coefficient = i16::from_le_bytes(*word).into();
            }
            Poly::from_small(self.kernel, FULL, &coefficients)
        };
        for first_bin in (0..width).step_by(BINS_AT_ONCE) {
            let polys: Vec<Poly> = (first_bin..width.min(first_bin + BINS_AT_ONCE)).map(poly_of).collect();
            for tile in 0..TILES {
                for (stored, poly) in self.rows[(tile * all_rows + row) * width + first_bin..].iter_mut().zip(&polys) {
                    *stored = poly.tile(tile);
                }
            }
        }
    }

    /// The product of a stored row with the uniform halves of its way's leaves, switched to the smaller modulus.
    fn product_with_leaves(&self, row: usize, way: usize) -> Poly {
        let Shape { ways, width, .. } = self.shape;
        let all_rows = rows_of(&self.shape, &self.bands);
        let mut lanes = vec![[0; LANES]; TILES];
        for (tile, lanes) in lanes.chunks_mut(1).enumerate() {
            let row_tiles = &self.rows[(tile * all_rows + row) * width..][..width];
            let leaf_tiles = &self.leaves.bin_leaves[(tile * ways + way) * width..][..width];
            self.kernel.tile_products(&TABLES[tile / RESIDUE_TILES], row_tiles, leaf_tiles, lanes);
        }
        Poly::from_lanes(&lanes, 0).switched(self.kernel)
    }
}

/// Each query's sums over some shards, each given with its bands. For each of the `wanted` slices, and within that for
/// each way, the sums are the answer's three polynomials.
pub(super) fn scan(
    kernel: Kernel,
    shape: &Shape,
    derived: &[u8],
    shards: &[(Range<usize>, &[u8])],
    wanted: Range<usize>,
    queries: &[Leaves],
) -> Result<Vec<Vec<u32>>, Error> {
    for (bands, body) in shards {
        check_length("a shard", body.len(), residues(shape, bands.len()) as usize * RESIDUE_BYTES)?;
    }
    let Shape { ways, slices, .. } = *shape;
    let uniform_band_leaves = Sections::new(shape, derived).band_leaves;
    let answers_of_a_query = wanted.len() * ways;
    let zero_answer = |_| Mutex::new([(); 3].map(|()| Poly::zero(SWITCHED)));
    let answers: Vec<_> = (0..queries.len() * answers_of_a_query).map(zero_answer).collect();

    parallel::for_each(shards, |(bands, body)| {
        let (rows, products) = body.split_at(row_section_bytes(shape, bands));
        let row_products = first_dimension(kernel, shape, rows.as_chunks().0, &wanted, queries);
        parallel::for_each(answers.iter().enumerate(), |(index, answer)| {
            let query = index / answers_of_a_query;
            let nth_slice = index % answers_of_a_query / ways;
            let slice = wanted.start + nth_slice;
            let way = index % ways;

            // The second dimension: each band's row product times that band's leaf, as ciphertexts of two halves each.
            let mut constant = Poly::zero(SWITCHED);
            let mut linear = Poly::zero(SWITCHED);
            let square = Poly::read(products, rows_of(shape, bands) + way * slices + slice);
            for (nth_band, band) in bands.clone().enumerate() {
                let band_way = nth_band * ways + way;
                let product_index = (band_way * queries.len() + query) * wanted.len() + nth_slice;
                let row = Poly::from_lanes(&row_products, product_index).switched(kernel);
                let uniform_row = Poly::read(products, band_way * slices + slice);
                let leaf = &queries[query].bands[band];
                constant.add_product(kernel, &row, leaf);
                linear.add_product(kernel, &row, &Poly::read(uniform_band_leaves, band));
                linear.add_product(kernel, &uniform_row, leaf);
            }
            for (sum, addend) in answer.lock().iter_mut().zip(&[constant, linear, square]) {
                sum.mix(kernel, addend, [1, 1]);
            }
        });
    });

    let mut answers = answers.into_iter().map(Mutex::into_inner);
    let next_sums = |_| {
        let polys = answers.by_ref().take(answers_of_a_query).flatten();
        polys.flat_map(|poly| poly.0).collect::<Vec<_>>().into_flattened()
    };
    Ok(queries.iter().map(next_sums).collect())
}

/// The one pass over a shard's rows. For each tile, band, way, query and wanted slice, in that order, it gives the row's
/// product with the query's leaves for the bins.
fn first_dimension(
    kernel: Kernel,
    shape: &Shape,
    rows: &[Tile],
    wanted: &Range<usize>,
    queries: &[Leaves],
) -> Vec<[u32; LANES]> {
    let Shape { ways, width, slices, .. } = *shape;
    // A *run* is one tile of all the rows of one way of one band. It is contiguous in the shard.
    let runs = rows.len() / (slices * width);
    let runs_of_a_tile = runs / TILES;
    let task_runs = runs_of_a_tile * TASK_TILES;
    let products_of_a_run = queries.len() * wanted.len();
    let mut products = bytemuck::zeroed_vec(runs * products_of_a_run);
    parallel::for_each(products.chunks_mut(task_runs * products_of_a_run).enumerate(), |(task, products)| {
        for (run, products) in (task * task_runs..).zip(products.chunks_mut(products_of_a_run)) {
            let tile = run / runs_of_a_tile;
            let wanted_rows = &rows[(run * slices + wanted.start) * width..][..wanted.len() * width];
            for (query, products) in queries.iter().zip(products.chunks_mut(wanted.len())) {
                let leaves = &query.bins[(tile * ways + run % ways) * width..][..width];
                kernel.tile_products(&TABLES[tile / RESIDUE_TILES], wanted_rows, leaves, products);
            }
        }
    });
    products
}
