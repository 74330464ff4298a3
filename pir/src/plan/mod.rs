//! The planner: from the records' lengths to the table's shape.

mod layer;
mod lengths;
mod search;

use std::ops::Range;

pub use layer::{LAYER_TRIES, MAX_LAYERS, layers_to_keep};
pub use lengths::{Class, Lengths};

use crate::band::Band;
use crate::form::{AUDIT_FILTERS, Form};
use crate::fuse::{Arity, Geometry};
use crate::{Layer, Layout, Method, SchemeName, double, pai, simple, whispir};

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
    /// The scheme.
    pub scheme: SchemeName,
    /// The overall form of the table.
    pub shape: Shape,
    /// How many columns a key has.
    pub arity: Arity,
    /// Lookups that a client makes for each hint that it downloads.
    pub lookups: u64,
    /// The most bytes that a hint may have, spill included.
    pub max_hint: u64,
    /// The most bytes of a query and its answer, for a scheme that can trade them against time.
    pub max_traffic: Option<u64>,
    /// What the table holds for a key: records, or a set's fingerprints or bits.
    pub form: Form,
    /// Whether the daemon is to see which lookups hit.
    pub chargeable: bool,
    /// The bits of a key's hash that choose its partition.
    pub reveal_bits: u8,
}

impl Goals {
    /// How many tables there are, each with its own hint.
    pub fn partitions(&self) -> u32 {
        if self.form == Form::Bits { AUDIT_FILTERS } else { 1 << self.reveal_bits }
    }
}

impl Default for Goals {
    fn default() -> Self {
        Self {
            shape: Shape::default(),
            arity: Arity::default(),
            lookups: 500,
            max_hint: 512 << 20,
            form: Form::Records,
            scheme: SchemeName::Simple,
            max_traffic: None,
            chargeable: false,
            reveal_bits: 0,
        }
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
    /// The traffic can't be as low as asked.
    #[error("a lookup takes at least {least} bytes")]
    TrafficTooLow {
        /// The least [`Goals::max_traffic`] that can be met.
        least: u64,
    },
    /// A record is longer than the scheme can fetch.
    #[error("a record may have at most {most} bytes")]
    RecordTooLong {
        /// The limit.
        most: u32,
    },
    /// The records don't fit the most rows and columns in this shape.
    #[error("the records don't fit one table")]
    TooLarge,
}

/// The shape of one layer, which all partitions share. Bands and shards are numbered through all of them.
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
    /// The size of the spill in all partitions.
    pub spill_bytes: u64,
    /// What its fullest partition is expected to have of that, at most.
    pub fullest_spill: u64,
    /// The number of partitions.
    pub partitions: u32,
    /// What it holds for a key.
    pub form: Form,
    /// Its scheme.
    pub method: Method,
}

impl Plan {
    /// The cheapest base layer: for a scheme with a hint, the one that makes `query + answer + hint / lookups` least.
    pub fn new(lengths: &Lengths, goals: &Goals) -> Result<Self, PlanError> {
        Self::after(0, lengths, goals)
    }

    /// The same, with more room for each of the `failures` plans before it in which some band ran out of seeds.
    pub fn after(failures: u32, lengths: &Lengths, goals: &Goals) -> Result<Self, PlanError> {
        let classes: Vec<Class> = lengths.classes().collect();
        match goals.scheme {
            SchemeName::Whispir => whispir::plan(&classes, goals.max_traffic, failures),
            SchemeName::Pai => pai::plan(&classes, goals.chargeable, failures),
            SchemeName::Simple | SchemeName::Double => {
                (0..failures).try_fold(Self::of_filters(lengths, goals)?, |plan, _| plan.widen())
            }
        }
    }

    /// A plan for bands of buckets, each of which takes `band_bytes` as stored.
    pub(crate) fn of_buckets(method: Method, geometry: Geometry, capacity: u32, bands: u32, band_bytes: u64) -> Self {
        let (form, shards) =
            (method.form(), (u64::from(bands) * band_bytes).div_ceil(4 * SHARD_BYTES).min(MAX_SHARDS) as u32);
        let (lane_width, cut, shards) = (capacity, capacity, shards.clamp(1, bands));
        Self {
            geometry,
            lane_width,
            band_lanes: 1,
            bands,
            shards,
            cut,
            spill_bytes: 0,
            fullest_spill: 0,
            partitions: 1,
            form,
            method,
        }
    }

    fn of_filters(lengths: &Lengths, goals: &Goals) -> Result<Self, PlanError> {
        let count = lengths.records();
        let uniform = goals
            .form
            .length()
            .map(|longest| [Class { longest, count, bytes: count * u64::from(longest) }].into_iter().collect());
        let lengths = uniform.as_ref().unwrap_or(lengths);
        if goals.scheme == SchemeName::Double && lengths.classes().any(|class| class.longest > double::MAX_VALUE + 30) {
            return Err(PlanError::RecordTooLong { most: double::MAX_VALUE });
        }
        search::cheapest(lengths, goals).ok_or_else(|| match search::smallest_hint(lengths, goals) {
            Some(plan) => PlanError::HintTooSmall { least: plan.hint_bytes() },
            None => PlanError::TooLarge,
        })
    }

    /// The same filters with about 2% more columns.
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
        Band { geometry: self.geometry, lane_width: self.lane_width, lanes: self.band_lanes, form: self.form, base }
    }

    /// The layout of a partition whose base this is, before its bands have seeds.
    pub fn layout(&self) -> Result<Layout, crate::Error> {
        let base = Layer {
            lane_width: self.lane_width,
            band_lanes: self.band_lanes,
            band_seeds: vec![0; self.partition_bands()],
        };
        Layout::of_form(self.geometry, vec![base], self.form, 0)
    }

    /// What `simple` would make of the same records, if that costs less traffic than this plan with its second level.
    pub fn simpler(&self, lengths: &Lengths, goals: &Goals) -> Option<Self> {
        let simple = (self.method == Method::Double)
            .then(|| Self::new(lengths, &Goals { scheme: SchemeName::Simple, ..*goals }))?;
        simple.ok().filter(|simple| simple.traffic(goals.lookups) < self.traffic(goals.lookups))
    }

    /// Rows in a band.
    pub fn band_rows(&self) -> usize {
        self.lane_width as usize * self.band_lanes as usize
    }

    /// Bands in one partition.
    pub fn partition_bands(&self) -> usize {
        (self.bands / self.partitions) as usize
    }

    /// Rows in one partition.
    pub fn rows(&self) -> usize {
        self.band_rows() * self.partition_bands()
    }

    fn second_shape(&self) -> Option<(usize, usize)> {
        (self.method == Method::Double).then(|| double::second_shape(self.partition_bands(), self.lane_width))
    }

    /// What a lookup with a hint sends and receives, and its share of that hint.
    pub fn traffic(&self, lookups: u64) -> u64 {
        let (rows, columns) = self.second_shape().unwrap_or_default();
        let messages =
            simple::query_bytes(self.geometry.columns() + columns) + simple::answer_bytes(self.rows() + rows);
        messages as u64 + self.hint_bytes() / lookups.max(1)
    }

    /// The bands of a shard.
    pub fn bands_of(&self, shard: u32) -> Range<u32> {
        let edge = |shard: u32| (u64::from(self.bands) * u64::from(shard) / u64::from(self.shards)) as u32;
        edge(shard)..edge(shard + 1)
    }

    /// In a scheme with a hint, the size of the largest partition's as stored, with its spill.
    pub fn hint_bytes(&self) -> u64 {
        let rows = self.second_shape().map_or(self.rows(), |(rows, _)| rows) as u64;
        let objects = if self.method == Method::Double { 1 } else { u64::from(self.shards / self.partitions) };
        rows * simple::HINT_ROW_BYTES as u64 + self.fullest_spill + HINT_HEADER as u64 * objects
    }

    fn is_quiet_enough(&self) -> bool {
        match self.second_shape() {
            Some((_, columns)) => {
                columns <= crate::MAX_COLUMNS
                    && double::is_within_bound(self.geometry.columns(), columns, self.lane_width)
            }
            None => simple::noise::is_within_bound(self.geometry.columns(), self.band_rows()),
        }
    }

    fn with_shards(self) -> Self {
        let bytes = self.rows() as u64 * self.geometry.columns() as u64 + self.spill_bytes / u64::from(self.partitions);
        // A task that writes any of a Bloom filter must read every key, so one task writes it all.
        let most = if self.form == Form::Bits {
            1
        } else {
            (MAX_SHARDS / u64::from(self.partitions)).min(self.partition_bands() as u64)
        };
        Self { shards: bytes.div_ceil(SHARD_BYTES).min(most).max(1) as u32 * self.partitions, ..self }
    }
}
