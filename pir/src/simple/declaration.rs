//! What `simple` can do, and what its tables cost.

use super::{ANSWER_BITS, HINT_ROW_BYTES, Simple, answer_bytes, noise, query_bytes};
use crate::error::Error;
use crate::form::Form;
use crate::key::Seed;
use crate::layout::Layout;
use crate::limits::MAX_ROWS;
use crate::plan::{
    self, CostModel, Costs, Excess, Footprint, Goals, HINT_HEADER, LayerShape, Lengths, PlanError, Prices, RowCosts,
};
use crate::scheme::{Capabilities, Declaration, Scheme};

/// The settings of `simple`. There are none, since everything follows from the table's shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Settings;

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

    const IS_EXPERIMENTAL: bool = false;

    const COST_MODEL: Option<&'static dyn CostModel> = Some(&SimpleCosts);

    fn plan(lengths: &Lengths, goals: &Goals, failures: u32) -> Result<(LayerShape, Self), PlanError> {
        Ok((plan::filters(&SimpleCosts, lengths, goals, failures)?, Self))
    }

    fn form(self) -> Form {
        Form::Records
    }

    fn scheme(self, layout: Layout, seed: &Seed) -> Result<Box<dyn Scheme>, Error> {
        Ok(Box::new(Simple::new(layout, seed)?))
    }
}

/// Counts only traffic, since the scan takes about as long whatever the table's shape.
struct SimpleCosts;

impl CostModel for SimpleCosts {
    fn needs_single_lanes(&self) -> bool {
        false
    }

    fn default_lookups(&self) -> u64 {
        Goals::default().lookups
    }

    fn prices(&self, lookups: u64) -> Prices {
        let download = 1.0 / lookups.max(1) as f64;
        Prices {
            column: query_bytes(1) as f64,
            row: HINT_ROW_BYTES as f64 * download + f64::from(ANSWER_BITS) / 8.0,
            lane: 0.0,
            hint_byte: 0.0,
            spill_byte: download,
        }
    }

    fn row_costs(&self, rows: u64, _: u32) -> Option<RowCosts> {
        (rows <= MAX_ROWS as u64).then(|| RowCosts { hint_bytes: rows * HINT_ROW_BYTES as u64, derived_bytes: 0 })
    }

    fn is_within_noise_bound(&self, shape: &LayerShape) -> bool {
        noise::is_within_bound(shape.geometry.columns(), shape.band_rows())
    }

    fn costs(&self, shape: &LayerShape) -> Costs {
        let rows = shape.rows() as u64;
        let headers = HINT_HEADER as u64 * u64::from(shape.partition_shards());
        Costs {
            footprint: Footprint {
                hint_bytes: rows * HINT_ROW_BYTES as u64 + shape.fullest_spill + headers,
                table_bytes: rows * shape.geometry.columns() as u64,
            },
            message_bytes: (query_bytes(shape.geometry.columns()) + answer_bytes(shape.rows())) as u64,
        }
    }

    /// Every client downloads a layer's hint, which outweighs all else that the layer costs.
    fn layer_price(&self, footprint: Footprint) -> u64 {
        footprint.hint_bytes
    }

    fn excess(&self, base: Footprint, layers: Footprint) -> Option<Excess> {
        Excess::over_a_quarter(base.hint_bytes, layers.hint_bytes)
    }
}
