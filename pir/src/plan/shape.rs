//! The shape of one layer: its columns, bands and shards.

use std::ops::Range;

use crate::band::Band;
use crate::error::Error;
use crate::form::Form;
use crate::fuse::Geometry;
use crate::layout::{Layer, Layout};

/// Shards aim at this size: small enough that many can be built at once, and large enough to be worth an object.
const SHARD_BYTES: u64 = 64 << 20;
/// The size that shards of bins aim at, as they are stored.
const BIN_SHARD_BYTES: u64 = 4 * SHARD_BYTES;
/// Past this many shards they grow instead, since the task that writes one reads from every run of the shuffle.
const MAX_SHARDS: u64 = 1024;

/// The shape of one layer, which all partitions share. Bands and shards are numbered through all the partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct LayerShape {
    /// The table's columns.
    pub geometry: Geometry,
    /// The number of rows in a lane.
    pub lane_width: u32,
    /// The number of lanes in a band.
    pub band_lanes: u32,
    /// The number of bands in all partitions. It is 0 for a layer whose records are all in the spill.
    pub bands: u32,
    /// The number of shards that hold those bands.
    pub shards: u32,
    /// Records longer than this go into the spill.
    pub cut: u32,
    /// The size of the spill in all partitions together.
    pub spill_bytes: u64,
    /// The largest spill that any one partition is expected to have.
    pub fullest_spill: u64,
    /// The number of partitions.
    pub partitions: u32,
    /// How the layer stores a key.
    pub form: Form,
}

impl LayerShape {
    /// The shape of a base whose bands are rows of bins. A bin holds `bin_bytes`, and a band takes `stored_band_bytes`
    /// in its shard.
    pub(crate) fn of_bins(form: Form, geometry: Geometry, bin_bytes: u32, bands: u32, stored_band_bytes: u64) -> Self {
        let shards = (u64::from(bands) * stored_band_bytes).div_ceil(BIN_SHARD_BYTES).min(MAX_SHARDS) as u32;
        Self {
            geometry,
            lane_width: bin_bytes,
            band_lanes: 1,
            bands,
            shards: shards.clamp(1, bands),
            cut: bin_bytes,
            spill_bytes: 0,
            fullest_spill: 0,
            partitions: 1,
            form,
        }
    }

    /// The same shape of fuse filters, cut into shards of about the usual size.
    pub(super) fn with_shards(self) -> Self {
        let table_bytes = self.rows() as u64 * self.geometry.columns() as u64;
        let partition_bytes = table_bytes + self.spill_bytes / u64::from(self.partitions);
        let most = if self.form == Form::Bits {
            // A task that writes any of a Bloom filter must read every key, so one task writes it all.
            1
        } else {
            (MAX_SHARDS / u64::from(self.partitions)).min(self.partition_bands() as u64)
        };
        let partition_shards = partition_bytes.div_ceil(SHARD_BYTES).min(most).max(1) as u32;
        Self { shards: partition_shards * self.partitions, ..self }
    }

    /// The same fuse filters with about 2% more columns, or `None` if that is more than a table may have.
    pub fn wider(&self) -> Option<Self> {
        // Longer segments lower the load and add choices of columns, so they mend both causes of a failure to peel.
        let old = self.geometry;
        let segment_length = (old.segment_length() + old.segment_length().div_ceil(50)).next_multiple_of(4);
        let geometry = Geometry::new(old.arity(), segment_length, old.segments()).ok()?;
        Some(Self { geometry, ..*self })
    }

    /// The shape of each of the layer's bands. `base` is the layout under the layer, unless the layer is itself a base.
    pub fn band<'a>(&self, base: Option<&'a Layout>) -> Band<'a> {
        Band { geometry: self.geometry, lane_width: self.lane_width, lanes: self.band_lanes, form: self.form, base }
    }

    /// One partition's share of the layer, before its bands have seeds.
    pub fn unseeded_layer(&self) -> Layer {
        Layer { lane_width: self.lane_width, band_lanes: self.band_lanes, band_seeds: vec![0; self.partition_bands()] }
    }

    /// The layout of one partition that has this layer as its base, before the bands have seeds.
    pub fn layout(&self) -> Result<Layout, Error> {
        Layout::of_form(self.geometry, vec![self.unseeded_layer()], self.form, 0)
    }

    /// The number of rows in a band.
    pub fn band_rows(&self) -> usize {
        self.lane_width as usize * self.band_lanes as usize
    }

    /// The number of bands in one partition.
    pub fn partition_bands(&self) -> usize {
        (self.bands / self.partitions) as usize
    }

    /// The number of shards that hold one partition's bands.
    pub fn partition_shards(&self) -> u32 {
        self.shards / self.partitions
    }

    /// The number of rows in one partition.
    pub fn rows(&self) -> usize {
        self.band_rows() * self.partition_bands()
    }

    /// The bands that a shard holds.
    pub fn bands_of(&self, shard: u32) -> Range<u32> {
        let first_band = |shard: u32| (u64::from(self.bands) * u64::from(shard) / u64::from(self.shards)) as u32;
        first_band(shard)..first_band(shard + 1)
    }

    /// The rows of each shard that holds bands of one partition, which are the same in every partition. `first_row` is
    /// the number of rows in the layers under this one.
    pub fn band_shards(&self, first_row: usize) -> Vec<Range<usize>> {
        let row_of = |band: u32| first_row + band as usize * self.band_rows();
        let bands = (0..self.partition_shards()).map(|shard| self.bands_of(shard));
        bands.map(|bands| row_of(bands.start)..row_of(bands.end)).collect()
    }
}
