//! The search over chunks, dimensions and tunings.

use super::poly::RESIDUE_BYTES;
use super::{CHUNK_BYTES, DIGITS, MAX_CHUNKS, SPANS, Shape, Tuning, expansion, message, table};
use crate::Method;
use crate::buckets::Demand;
use crate::fuse::{Arity, Geometry};
use crate::plan::{Class, Plan, PlanError};

/// A byte of traffic counts as this many read by the daemon: a link of 100 Mbit/s beside a core that reads 25 GB/s. Under
/// a limit that the user has set, traffic only breaks ties.
const TRAFFIC_PRICE: u64 = 2_000;
const TIE_PRICE: u64 = 50;
/// What a row's or a leaf's own arithmetic costs, as the polynomials modulo one prime that could be read meanwhile.
const ARITHMETIC: u64 = 64;
/// The most bytes of stored rotations, which one task must hold.
const MAX_ROTATION_BYTES: u64 = 8 << 30;

fn traffic(shape: &Shape) -> u64 {
    (message::query_bytes(shape) + shape.ways * shape.chunks * message::CHUNK_ANSWER_BYTES) as u64
}

/// The daemon's time, as bytes read.
fn time(shape: &Shape) -> u64 {
    let steps = shape.bands * shape.ways * shape.chunks + shape.ciphertexts() * shape.tuning.span as usize;
    (table::residues(shape, shape.bands) + expansion::residues(shape) + ARITHMETIC * steps as u64)
        * RESIDUE_BYTES as u64
}

/// From `first` on, about 3% apart.
fn rising(first: usize, most: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(first), |number| Some(number + number.div_ceil(32)))
        .take_while(move |number| *number <= most)
}

/// Every shape worth trying that holds the records and meets the noise bound, each with the fewest digits that do.
fn shapes(classes: &[Class], failures: u32) -> Vec<Shape> {
    let (least, mut shapes) =
        (classes.last().map_or(1, |class| (class.longest as usize).div_ceil(CHUNK_BYTES)), Vec::new());
    for (ways, chunks) in [1, 2]
        .into_iter()
        .flat_map(|ways| rising(least, (2 * least + 48).min(MAX_CHUNKS)).map(move |chunks| (ways, chunks)))
    {
        let Some(demand) = Demand::new(classes, (chunks * CHUNK_BYTES) as u32, ways as u32) else { continue };
        // The index is shortest where both dimensions are as long.
        let square = demand.total().sqrt() as usize;
        for (bands, span) in rising(1 + square / 8, 1 + 2 * square).flat_map(|bands| SPANS.map(|span| (bands, span))) {
            let width = (demand.of_band(bands as u32, failures).ceil() as usize).next_multiple_of(4) / ways;
            let shape = |digits| Shape { ways, width, bands, chunks, tuning: Tuning { span, digits } };
            let fits = |shape: &Shape| expansion::residues(shape) * RESIDUE_BYTES as u64 <= MAX_ROTATION_BYTES;
            shapes.extend(DIGITS.map(shape).find(Shape::is_usable).filter(fits));
        }
    }
    shapes
}

/// The fastest plan within `max_traffic`, or without that the one whose lookups take least time in all.
pub(crate) fn plan(classes: &[Class], max_traffic: Option<u64>, failures: u32) -> Result<Plan, PlanError> {
    let (shapes, price) = (shapes(classes, failures), if max_traffic.is_some() { TIE_PRICE } else { TRAFFIC_PRICE });
    let allowed = shapes.iter().filter(|shape| max_traffic.is_none_or(|most| traffic(shape) <= most));
    let refusal =
        || shapes.iter().map(traffic).min().map_or(PlanError::TooLarge, |least| PlanError::TrafficTooLow { least });
    let shape = allowed.min_by_key(|shape| time(shape) + price * traffic(shape)).ok_or_else(refusal)?;

    let arity = if shape.ways == 1 { Arity::One } else { Arity::Two };
    let geometry = Geometry::new(arity, shape.width as u32, shape.ways as u32).map_err(|_| PlanError::TooLarge)?;
    let (capacity, band_bytes) =
        ((shape.chunks * CHUNK_BYTES) as u32, table::residues(shape, 1) * RESIDUE_BYTES as u64);
    Ok(Plan::of_buckets(Method::Whispir(shape.tuning), geometry, capacity, shape.bands as u32, band_bytes))
}
