//! What `packed` can do, and what its tables cost.

use super::message::{PACK_HINT_BYTES, answer_bytes, query_bytes};
use super::{ANSWER_BITS, EXTRA_COLUMNS, PACK_ROWS, Packed, QUERY_BITS, noise};
use crate::error::Error;
use crate::form::Form;
use crate::key::Seed;
use crate::layout::Layout;
use crate::limits::{MAX_LAYERS, MAX_ROWS};
use crate::plan::{
    self, CostModel, Costs, Excess, Footprint, Goals, HINT_HEADER, LayerShape, Lengths, PlanError, Prices, RowCosts,
};
use crate::scheme::{Capabilities, Declaration, Scheme};

/// A hint is cheap, and a client often fetches one for just a few lookups.
const DEFAULT_LOOKUPS: u64 = 3;
/// The planner counts this many bytes that the daemon holds and scans as one byte of traffic.
const SCANNED_BYTES_PER_BYTE_SENT: u64 = 4096;
/// The bits of a query's numbers by which the planner prices a column. Most tables end within one bit of this.
const USUAL_QUERY_BITS: f64 = 25.0;

/// The settings of `packed`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Settings {
    /// How many of the top bits of each number of a query are sent. A wider table needs more.
    pub query_bits: u32,
}

impl Declaration for Settings {
    const CAPABILITIES: Capabilities = Capabilities {
        fuse_filters: true,
        frodo_layout: true,
        spill: true,
        layers: true,
        readable_records: true,
        partitions: true,
        audited_sets: true,
        batch: true,
        gpu: true,
        traffic_limit: false,
        copies: false,
        charging: false,
    };

    const IS_EXPERIMENTAL: bool = true;

    const COST_MODEL: Option<&'static dyn CostModel> = Some(&PackedCosts);

    fn plan(lengths: &Lengths, goals: &Goals, failures: u32) -> Result<(LayerShape, Self), PlanError> {
        let shape = plan::filters(&PackedCosts, lengths, goals, failures)?;
        Ok((shape, Self { query_bits: query_bits_for(&shape).ok_or(PlanError::TooLarge)? }))
    }

    fn form(self) -> Form {
        Form::Records
    }

    fn scheme(self, layout: Layout, seed: &Seed) -> Result<Box<dyn Scheme>, Error> {
        Ok(Box::new(Packed::new(self, layout, seed)?))
    }
}

/// The fewest bits that serve a base of this shape, and all the layers that may come to lie on it.
fn query_bits_for(base: &LayerShape) -> Option<u32> {
    // Layers have at most a quarter of the base's rows. One that is all spill still counts as a row.
    let most_rows_read = base.band_rows() + base.rows() / 4 + MAX_LAYERS;
    noise::least_query_bits(base.geometry.columns(), most_rows_read)
}

/// Counts traffic, and the extra columns, which make a tall table dearer to scan than a wide one.
struct PackedCosts;

impl CostModel for PackedCosts {
    fn needs_single_lanes(&self) -> bool {
        false
    }

    fn default_lookups(&self) -> u64 {
        DEFAULT_LOOKUPS
    }

    fn prices(&self, lookups: u64) -> Prices {
        let download = 1.0 / lookups.max(1) as f64;
        Prices {
            column: USUAL_QUERY_BITS / 8.0,
            row: f64::from(ANSWER_BITS) / 8.0 + EXTRA_COLUMNS as f64 / SCANNED_BYTES_PER_BYTE_SENT as f64,
            lane: 0.0,
            hint_byte: download,
            spill_byte: download,
        }
    }

    fn row_costs(&self, rows: u64, _: u32) -> Option<RowCosts> {
        (rows <= MAX_ROWS as u64).then(|| RowCosts {
            hint_bytes: rows.div_ceil(PACK_ROWS as u64) * PACK_HINT_BYTES as u64,
            derived_bytes: rows * EXTRA_COLUMNS as u64,
        })
    }

    fn is_within_noise_bound(&self, shape: &LayerShape) -> bool {
        query_bits_for(shape).is_some()
    }

    fn costs(&self, shape: &LayerShape) -> Costs {
        let rows = shape.rows();
        let columns = shape.geometry.columns();
        let pack_bytes = rows.div_ceil(PACK_ROWS) * (HINT_HEADER + PACK_HINT_BYTES);
        // Shards of bands have downloads only in a layer that has a spill.
        let spill_objects = if shape.spill_bytes > 0 { shape.partition_shards() } else { 0 };
        let query_bits = query_bits_for(shape).unwrap_or(*QUERY_BITS.end());
        Costs {
            footprint: Footprint {
                hint_bytes: pack_bytes as u64 + u64::from(spill_objects) * HINT_HEADER as u64 + shape.fullest_spill,
                table_bytes: rows as u64 * (columns + EXTRA_COLUMNS) as u64,
            },
            message_bytes: (query_bytes(columns, query_bits) + answer_bytes(rows)) as u64,
        }
    }

    fn layer_price(&self, footprint: Footprint) -> u64 {
        footprint.hint_bytes + footprint.table_bytes / SCANNED_BYTES_PER_BYTE_SENT
    }

    /// A new base costs clients little, so layers are judged by what they save the build and the daemon. Their hints
    /// count only once a new client would be better off by half without them.
    fn excess(&self, base: Footprint, layers: Footprint) -> Option<Excess> {
        let doubled_hint = (layers.hint_bytes > base.hint_bytes).then_some(Excess::DoubledHint);
        Excess::over_a_quarter(base.table_bytes, layers.table_bytes).or(doubled_hint)
    }
}
