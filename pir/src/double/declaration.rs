//! What `double` can do, and what its tables cost.

use super::{Double, is_within_bound, second_columns, second_rows};
use crate::error::Error;
use crate::form::Form;
use crate::key::Seed;
use crate::layout::Layout;
use crate::limits::{MAX_COLUMNS, MAX_ROWS};
use crate::plan::{
    self, CostModel, Costs, Excess, Footprint, Goals, HINT_HEADER, LayerShape, Lengths, PlanError, Prices, RowCosts,
};
use crate::scheme::{Capabilities, Declaration, Scheme};
use crate::simple::{ANSWER_BITS, HINT_ROW_BYTES, answer_bytes, query_bytes};

/// With a value much longer than this, the second level would have too many rows.
const MAX_VALUE: u32 = 1536;
/// The most that a record's framing and its encryption add to such a value.
const RECORD_OVERHEAD: u32 = 30;

/// The settings of `double`. There are none, since everything follows from the table's shape.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Settings;

impl Declaration for Settings {
    const CAPABILITIES: Capabilities = Capabilities {
        fuse_filters: true,
        frodo_layout: false,
        spill: false,
        layers: false,
        readable_records: true,
        partitions: true,
        audited_sets: true,
        batch: false,
        gpu: true,
        traffic_limit: false,
        copies: false,
        charging: false,
    };

    const IS_EXPERIMENTAL: bool = false;

    const COST_MODEL: Option<&'static dyn CostModel> = Some(&DoubleCosts);

    fn plan(lengths: &Lengths, goals: &Goals, failures: u32) -> Result<(LayerShape, Self), PlanError> {
        let holds_records = goals.kind.set_form().is_none();
        if holds_records && lengths.longest().is_some_and(|longest| longest > MAX_VALUE + RECORD_OVERHEAD) {
            return Err(PlanError::RecordTooLong { most: MAX_VALUE });
        }
        Ok((plan::filters(&DoubleCosts, lengths, goals, failures)?, Self))
    }

    fn form(self) -> Form {
        Form::Records
    }

    fn scheme(self, layout: Layout, seed: &Seed) -> Result<Box<dyn Scheme>, Error> {
        Ok(Box::new(Double::new(layout, seed)?))
    }
}

/// Counts only traffic. The hint is the second level's, so it follows from the lanes' width and not from their number.
struct DoubleCosts;

impl CostModel for DoubleCosts {
    fn needs_single_lanes(&self) -> bool {
        true
    }

    fn default_lookups(&self) -> u64 {
        Goals::default().lookups
    }

    fn prices(&self, lookups: u64) -> Prices {
        Prices {
            column: query_bytes(1) as f64,
            row: f64::from(ANSWER_BITS) / 8.0,
            // Each lane is a column of the second level.
            lane: query_bytes(1) as f64,
            hint_byte: 0.0,
            spill_byte: 1.0 / lookups.max(1) as f64,
        }
    }

    fn row_costs(&self, rows: u64, lane_width: u32) -> Option<RowCosts> {
        let second_rows = second_rows(lane_width) as u64;
        (rows + second_rows <= MAX_ROWS as u64).then(|| RowCosts {
            hint_bytes: second_rows * HINT_ROW_BYTES as u64,
            derived_bytes: rows * HINT_ROW_BYTES as u64,
        })
    }

    fn is_within_noise_bound(&self, shape: &LayerShape) -> bool {
        let lanes = shape.partition_bands();
        second_columns(lanes) <= MAX_COLUMNS && is_within_bound(shape.geometry.columns(), lanes, shape.lane_width)
    }

    fn costs(&self, shape: &LayerShape) -> Costs {
        let columns = shape.geometry.columns();
        let second_rows = second_rows(shape.lane_width);
        let second_columns = second_columns(shape.partition_bands());
        Costs {
            footprint: Footprint {
                hint_bytes: second_rows as u64 * HINT_ROW_BYTES as u64 + HINT_HEADER as u64,
                table_bytes: shape.rows() as u64 * columns as u64 + second_rows as u64 * second_columns as u64,
            },
            message_bytes: (query_bytes(columns + second_columns) + answer_bytes(shape.rows() + second_rows)) as u64,
        }
    }

    fn layer_price(&self, footprint: Footprint) -> u64 {
        footprint.hint_bytes
    }

    fn excess(&self, base: Footprint, layers: Footprint) -> Option<Excess> {
        Excess::over_a_quarter(base.hint_bytes, layers.hint_bytes)
    }
}
