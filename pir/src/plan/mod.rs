//! The planner: from the records' lengths to the table's shape.

mod layer;
mod lengths;
mod search;

use std::ops::Range;

pub use layer::{LAYER_TRIES, MAX_LAYERS, layers_to_keep};
pub use lengths::{Class, Lengths};

use crate::band::Band;
use crate::fuse::{Arity, Geometry};
use crate::{Layout, simple};

/// Bytes that each stored hint has before its rows. They count towards [`Goals::max_hint`].
pub const HINT_HEADER: usize = 64;

/// Shards aim at this size: small enough that many can be built at once, and large enough to be worth an object.
const SHARD_BYTES: u64 = 64 << 20;
/// Past this many, shards grow instead, since each reads from every run of the shuffle.
const MAX_SHARDS: u64 = 1024;

/// The overall form of the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Shape {
    /// As many lanes as make traffic least.
    #[default]
    Balanced,
    /// One lane, as in FrodoPIR: the smallest hint and the largest query.
    Frodo,
}

/// What the owner of a table asks of its plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Goals {
    /// The overall form of the table.
    pub shape: Shape,
    /// How many columns a key has.
    pub arity: Arity,
    /// Lookups that a client makes for each hint that it downloads.
    pub lookups: u64,
    /// The most bytes that a hint may have, spill included.
    pub max_hint: u64,
}

impl Default for Goals {
    fn default() -> Self {
        Self { shape: Shape::default(), arity: Arity::default(), lookups: 500, max_hint: 512 << 20 }
    }
}

/// No plan meets the goals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// The hint can't be as small as asked.
    #[error("the hint takes at least {least} bytes")]
    HintTooSmall {
        /// The least [`Goals::max_hint`] that can be met.
        least: u64,
    },
    /// The records don't fit the most rows and columns in this shape.
    #[error("the records don't fit one table")]
    TooLarge,
}

/// The shape of one layer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Plan {
    /// The table's columns.
    pub geometry: Geometry,
    /// Rows in a lane.
    pub lane_width: u32,
    /// Lanes in a band.
    pub band_lanes: u32,
    /// The number of bands, which is 0 for a layer that is all spill.
    pub bands: u32,
    /// The number of shards.
    pub shards: u32,
    /// Records longer than this go into the spill.
    pub cut: u32,
    /// The size of the spill.
    pub spill_bytes: u64,
}

impl Plan {
    /// The base layer that makes `query + answer + hint / lookups` least.
    pub fn new(lengths: &Lengths, goals: &Goals) -> Result<Self, PlanError> {
        search::cheapest(lengths, goals).ok_or_else(|| match search::smallest_hint(lengths, goals) {
            Some(plan) => PlanError::HintTooSmall { least: plan.hint_bytes() },
            None => PlanError::TooLarge,
        })
    }

    /// The same rows with about 2% more columns, for when a band runs out of seeds.
    pub fn widen(&self) -> Result<Self, PlanError> {
        let Self { geometry: old, .. } = self;
        // Longer segments lower the load and add choices of columns, so they mend both causes of failure.
        let length = (old.segment_length() + old.segment_length().div_ceil(50)).next_multiple_of(4);
        let geometry = Geometry::new(old.arity(), length, old.segments()).map_err(|_| PlanError::TooLarge)?;
        let plan = Self { geometry, ..*self };
        plan.is_quiet_enough().then_some(plan).ok_or(PlanError::TooLarge)
    }

    /// The shape of each band, over `base` unless this is the base layer.
    pub fn band<'a>(&self, base: Option<&'a Layout>) -> Band<'a> {
        Band { geometry: self.geometry, lane_width: self.lane_width, lanes: self.band_lanes, base }
    }

    /// Rows in a band.
    pub fn band_rows(&self) -> usize {
        self.lane_width as usize * self.band_lanes as usize
    }

    /// Rows in the layer.
    pub fn rows(&self) -> usize {
        self.band_rows() * self.bands as usize
    }

    /// The bands of a shard.
    pub fn bands_of(&self, shard: u32) -> Range<u32> {
        let edge = |shard: u32| (u64::from(self.bands) * u64::from(shard) / u64::from(self.shards)) as u32;
        edge(shard)..edge(shard + 1)
    }

    /// The size of the layer's hints as stored, spill included.
    pub fn hint_bytes(&self) -> u64 {
        self.rows() as u64 * simple::HINT_ROW_BYTES as u64
            + self.spill_bytes
            + HINT_HEADER as u64 * u64::from(self.shards)
    }

    fn is_quiet_enough(&self) -> bool {
        simple::noise::is_within_bound(self.geometry.columns(), self.band_rows())
    }

    fn with_shards(self) -> Self {
        let bytes = self.rows() as u64 * self.geometry.columns() as u64 + self.spill_bytes;
        Self { shards: bytes.div_ceil(SHARD_BYTES).min(MAX_SHARDS).min(self.bands.into()).max(1) as u32, ..self }
    }
}
