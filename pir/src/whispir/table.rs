//! A shard as it is stored, and its product with an expanded index (the paper's section 3.3).
//!
//! A *row* is the polynomials of one band, way and chunk: one for each bucket. A shard holds, in this order: all rows,
//! interleaved; each row's product with the uniform halves of the first dimension, switched; and for each way and chunk
//! the shard's part of the answer's top coefficient. So a scan multiplies the table by only one half of each ciphertext.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use sotto_kernels::ring::{DEGREE, LANES, Tile};
use sotto_kernels::{Kernel, parallel};

use super::expansion::{self, Leaves};
use super::poly::{FULL, Poly, RESIDUE_BYTES, RESIDUE_TILES, SWITCHED, TABLES, TILES};
use super::{CHUNK_BYTES, Shape};
use crate::Error;
use crate::error::check_length;

/// Tiles in one thread's piece of work.
const TASK_TILES: usize = 32;

/// The size of a shard, in polynomials modulo one prime.
pub(super) fn residues(shape: &Shape, bands: usize) -> u64 {
    let (bands, rows) = (bands as u64, (shape.ways * shape.chunks) as u64);
    bands * rows * (FULL * shape.width + SWITCHED) as u64 + rows * SWITCHED as u64
}

fn rows_of(shape: &Shape, bands: &Range<usize>) -> usize {
    bands.len() * shape.ways * shape.chunks
}

/// Writes a shard, band by band.
pub(super) struct Writer<'a> {
    kernel: Kernel,
    shape: Shape,
    bands: Range<usize>,
    leaves: &'a [u8],
    table: &'a mut [Tile],
    products: &'a mut [u8],
}

impl<'a> Writer<'a> {
    pub fn new(
        kernel: Kernel,
        shape: Shape,
        bands: Range<usize>,
        leaves: &'a [u8],
        body: &'a mut [u8],
    ) -> Result<Self, Error> {
        check_length("the stored leaves", leaves.len(), expansion::leaf_residues(&shape) as usize * RESIDUE_BYTES)?;
        check_length("a shard", body.len(), residues(&shape, bands.len()) as usize * RESIDUE_BYTES)?;
        let (table, products) = body.split_at_mut(rows_of(&shape, &bands) * shape.width * FULL * RESIDUE_BYTES);
        Ok(Self { kernel, shape, bands, leaves, table: table.as_chunks_mut().0, products })
    }

    /// Writes the shard's band of this number from its buckets.
    pub fn write(&mut self, band: usize, buckets: &[u8]) {
        let (kernel, Shape { ways, width, chunks, .. }, rows) =
            (self.kernel, self.shape, rows_of(&self.shape, &self.bands));
        let (first, second, _) = expansion::split(&self.shape, self.leaves);
        let (second, mut lanes) = (Poly::read(second, self.bands.start + band), vec![[0; LANES]; TILES]);
        for (way, chunk) in (0..ways).flat_map(|way| (0..chunks).map(move |chunk| (way, chunk))) {
            let row = (band * ways + way) * chunks + chunk;
            // A few buckets at a time, so that each visit to a tile's place writes several cache lines.
            for start in (0..width).step_by(8) {
                let poly = |bucket: usize| {
                    let words = buckets[((way * width + bucket) * chunks + chunk) * CHUNK_BYTES..].as_chunks().0
                        [..DEGREE]
                        .iter();
                    let mut coefficients = [0; DEGREE];
                    coefficients
                        .iter_mut()
                        .zip(words)
                        .for_each(|(number, word)| *number = i16::from_le_bytes(*word).into());
                    Poly::from_small(kernel, FULL, &coefficients)
                };
                let polys: Vec<Poly> = (start..width.min(start + 8)).map(poly).collect();
                for tile in 0..TILES {
                    self.table[(tile * rows + row) * width + start..]
                        .iter_mut()
                        .zip(&polys)
                        .for_each(|(stored, poly)| *stored = poly.tile(tile));
                }
            }
            for (tile, lanes) in lanes.chunks_mut(1).enumerate() {
                let (own, leaves) = (
                    &self.table[(tile * rows + row) * width..][..width],
                    &first[(tile * ways + way) * width..][..width],
                );
                kernel.tile_products(&TABLES[tile / RESIDUE_TILES], own, leaves, lanes);
            }
            let (product, place) = (Poly::from_lanes(&lanes, 0).switched(kernel), rows + way * chunks + chunk);
            let mut top = Poly::read(self.products, place);
            top.add_product(kernel, &product, &second);
            product.write(self.products, row);
            top.write(self.products, place);
        }
    }
}

/// For each query: the three coefficients of the answer for each of these chunks and each way.
pub(super) fn scan(
    kernel: Kernel,
    shape: &Shape,
    precomputed: &[u8],
    shards: &[(Range<usize>, &[u8])],
    wanted: Range<usize>,
    queries: &[Leaves],
) -> Result<Vec<Vec<u32>>, Error> {
    shards.iter().try_for_each(|(bands, body)| {
        check_length("a shard", body.len(), residues(shape, bands.len()) as usize * RESIDUE_BYTES)
    })?;
    let (Shape { ways, chunks, .. }, uniform) = (*shape, expansion::split(shape, precomputed).1);
    let each = wanted.len() * ways;
    let answers: Vec<_> =
        (0..queries.len() * each).map(|_| Mutex::new([(); 3].map(|()| Poly::zero(SWITCHED)))).collect();

    parallel::for_each(shards, |(bands, body)| {
        let rows = rows_of(shape, bands);
        let (table, products) = body.split_at(rows * shape.width * FULL * RESIDUE_BYTES);
        let lanes = first_dimension(kernel, shape, table.as_chunks().0, &wanted, queries);
        parallel::for_each(answers.iter().enumerate(), |(index, answer)| {
            let (query, chunk, way) = (index / each, index % each / ways, index % ways);
            let mut own = [
                Poly::zero(SWITCHED),
                Poly::zero(SWITCHED),
                Poly::read(products, rows + way * chunks + wanted.start + chunk),
            ];
            for (number, band) in bands.clone().enumerate() {
                let run = number * ways + way;
                let row = [
                    Poly::from_lanes(&lanes, (run * queries.len() + query) * wanted.len() + chunk).switched(kernel),
                    Poly::read(products, run * chunks + wanted.start + chunk),
                ];
                let selector = [&queries[query].second[band], &Poly::read(uniform, band)];
                own[0].add_product(kernel, &row[0], selector[0]);
                own[1].add_product(kernel, &row[0], selector[1]);
                own[1].add_product(kernel, &row[1], selector[0]);
            }
            let mut answer = answer.lock().unwrap_or_else(PoisonError::into_inner);
            answer.iter_mut().zip(&own).for_each(|(sum, own)| sum.mix(kernel, own, [1, 1]));
        });
    });
    let mut answers = answers.into_iter().map(|answer| answer.into_inner().unwrap_or_else(PoisonError::into_inner));
    Ok(queries
        .iter()
        .map(|_| answers.by_ref().take(each).flatten().flat_map(|poly| poly.0).collect::<Vec<_>>().into_flattened())
        .collect())
}

/// The one pass over the table. For each tile, band, way, query and chunk: the row's product with the query's leaves.
fn first_dimension(
    kernel: Kernel,
    shape: &Shape,
    table: &[Tile],
    wanted: &Range<usize>,
    queries: &[Leaves],
) -> Vec<[u32; LANES]> {
    let Shape { ways, width, chunks, .. } = *shape;
    let (runs, each) = (table.len() / (chunks * width), queries.len() * wanted.len());
    let (mut lanes, task_runs) = (bytemuck::zeroed_vec(runs * each), runs / TILES * TASK_TILES);
    parallel::for_each(lanes.chunks_mut(task_runs * each).enumerate(), |(task, lanes)| {
        for (run, lanes) in (task * task_runs..).zip(lanes.chunks_mut(each)) {
            let (tile, rows) =
                (run / (runs / TILES), &table[(run * chunks + wanted.start) * width..][..wanted.len() * width]);
            for (query, lanes) in queries.iter().zip(lanes.chunks_mut(wanted.len())) {
                kernel.tile_products(
                    &TABLES[tile / RESIDUE_TILES],
                    rows,
                    &query.first[(tile * ways + run % ways) * width..][..width],
                    lanes,
                );
            }
        }
    });
    lanes
}
