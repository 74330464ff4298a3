//! Where a key's record lies in a version's table.

use std::ops::Range;

use sotto_kernels::Table;
use zeroize::Zeroizing;

use crate::form::{Form, MAX_FINGERPRINT};
use crate::fuse::{self, Columns, Geometry};
use crate::record::Record;
use crate::spill::Spill;
use crate::{Error, KeyHash};

/// The most columns of a table, which makes a query 8 MiB.
pub const MAX_COLUMNS: usize = 1 << 21;
/// The most rows of a table over all its layers, which makes a hint 10.7 GB.
pub const MAX_ROWS: usize = 1 << 22;

/// The most bits of a key's hash that may choose a partition.
pub const MAX_PARTITION_BITS: u8 = 16;

/// A run of equal bands. A layer whose records are all in the spill has none.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Layer {
    /// Rows in a lane, and so bytes in a chunk.
    pub lane_width: u32,
    /// Lanes in a band.
    pub band_lanes: u32,
    /// For each band, the seed under which it peeled.
    pub band_seeds: Vec<u32>,
}

impl Layer {
    /// Rows in a band.
    pub fn band_rows(&self) -> usize {
        self.lane_width as usize * self.band_lanes as usize
    }

    /// Rows in the layer.
    pub fn rows(&self) -> usize {
        self.band_rows() * self.band_seeds.len()
    }
}

/// All ones if two numbers under 2^31 are equal, else zero, without a branch.
#[inline(always)]
pub(crate) fn mask_if_equal(a: u32, b: u32) -> u32 {
    ((a ^ b).wrapping_sub(1) as i32 >> 31) as u32
}

/// A stack of layers over the same columns, base first. The newest record of a key wins.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Layout {
    geometry: Geometry,
    layers: Vec<Layer>,
    form: Form,
    /// The bits of a key's position that chose this partition.
    partition_bits: u8,
}

impl Layout {
    /// A table of records in one partition.
    pub fn new(geometry: Geometry, layers: Vec<Layer>) -> Result<Self, Error> {
        Self::of_form(geometry, layers, Form::Records, 0)
    }

    /// Checks that the layers make a table with a base of this form, as one of 2 to the power of `partition_bits`.
    pub fn of_form(geometry: Geometry, layers: Vec<Layer>, form: Form, partition_bits: u8) -> Result<Self, Error> {
        let Some(base) = layers.first().filter(|base| !base.band_seeds.is_empty()) else {
            return Err(Error::Layout("the base layer has no band"));
        };
        let band_rows = |layer: &Layer| u128::from(layer.lane_width) * u128::from(layer.band_lanes);
        let rows: u128 = layers.iter().map(|layer| band_rows(layer) * layer.band_seeds.len() as u128).sum();
        // Buckets have no hint to bound.
        let most = if form.is_whole() { 1 << 31 } else { MAX_ROWS as u128 };
        let is_own_width =
            |length| (length, 1) == (base.lane_width, base.band_lanes) && length <= MAX_FINGERPRINT.into();
        let problem = if layers.iter().any(|layer| band_rows(layer) == 0) {
            "a band has no rows"
        } else if layers.iter().any(|layer| band_rows(layer).max(rows) > most) {
            "too many rows"
        } else if !form.length().is_none_or(is_own_width) {
            "a set's bands are not one fingerprint tall"
        } else if form.is_whole()
            && (layers.len(), base.band_lanes, geometry.segments(), partition_bits)
                != (1, 1, geometry.arity() as u32, 0)
        {
            "buckets have one layer, one lane in a band, a segment for each choice and no partitions"
        } else if partition_bits > MAX_PARTITION_BITS {
            "too many partitions"
        } else {
            return Ok(Self { geometry, layers, form, partition_bits });
        };
        Err(Error::Layout(problem))
    }

    /// What the base holds for a key.
    pub fn form(&self) -> Form {
        self.form
    }

    /// The key's band in a layer.
    pub fn band_of(&self, key: &KeyHash, layer: usize) -> usize {
        key.split(self.partition_bits).1.part_of(self.layers[layer].band_seeds.len())
    }

    /// The seed of that band. It reads every seed, so that the memory touched doesn't show which.
    fn seed_of(&self, key: &KeyHash, layer: usize) -> u32 {
        let band = self.band_of(key, layer) as u32;
        (0..)
            .zip(&self.layers[layer].band_seeds)
            .fold(0, |found, (index, seed)| found | seed & mask_if_equal(index, band))
    }

    /// The columns that all layers share.
    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// The layers, base first.
    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    /// Rows in all layers.
    pub fn rows(&self) -> usize {
        self.layers.iter().map(Layer::rows).sum()
    }

    /// The key's columns, which the base layer settles for all. The time taken doesn't depend on the key.
    pub fn columns_of(&self, key: &KeyHash) -> Columns {
        self.geometry.columns_of(key, self.seed_of(key, 0))
    }

    /// The first `length` bytes of a key's record, read in the open from the shard of `layer` that starts at `first_band`.
    /// `None` if it can't lie there.
    pub fn extract(
        &self,
        key: &KeyHash,
        length: usize,
        layer: usize,
        first_band: usize,
        shard: &Table<'_>,
    ) -> Option<Vec<u8>> {
        let (number, layer) = (layer, self.layers.get(layer)?);
        let top = self.band_of(key, number).checked_sub(first_band)? * layer.band_rows();
        if length > layer.band_rows()
            || top + layer.band_rows() > shard.rows()
            || shard.columns() != self.geometry.columns()
        {
            return None;
        }
        let start =
            fuse::first_lane(key, self.seed_of(key, number), layer.band_lanes) as usize * layer.lane_width as usize;
        let mut record = vec![0; length];
        let (head, wrapped) = record.split_at_mut(length.min(layer.band_rows() - start));
        for column in self.columns_of(key).as_slice() {
            shard.add_column(*column as usize, top + start, head);
            shard.add_column(*column as usize, top, wrapped);
        }
        Some(record)
    }

    /// From the sum of the key's columns in some whole bands, which start at row `first`, keeps the key's band of each
    /// layer, or zeros if that isn't among them. It touches every row alike.
    pub(crate) fn keep_bands(&self, key: &KeyHash, first: usize, rows: &[u8]) -> Zeroizing<Vec<u8>> {
        let mut kept = Zeroizing::new(vec![0; self.layers.iter().map(kept_rows).sum()]);
        let mut top = 0usize;
        for (number, (layer, place)) in self.layers.iter().zip(self.kept_places()).enumerate() {
            let wanted = self.band_of(key, number) as u32;
            for index in 0..layer.band_seeds.len() as u32 {
                let band = top.checked_sub(first).and_then(|start| rows.get(start..start + layer.band_rows()));
                let mask = std::hint::black_box(mask_if_equal(index, wanted) as u8);
                kept[place.clone()]
                    .iter_mut()
                    .zip(band.unwrap_or_default())
                    .for_each(|(kept, byte)| *kept |= byte & mask);
                top += layer.band_rows();
            }
        }
        kept
    }

    fn kept_places(&self) -> Vec<Range<usize>> {
        let mut end = 0;
        let place = |layer| {
            end += kept_rows(layer);
            end - kept_rows(layer)..end
        };
        self.layers.iter().map(place).collect()
    }

    /// The key's newest record, from what [`Layout::keep_bands`] kept and each layer's spill.
    pub(crate) fn read(&self, key: &KeyHash, kept: &[u8], spills: &[Spill]) -> Result<Option<Record<Vec<u8>>>, Error> {
        crate::error::check_length("a retrieval", kept.len(), self.layers.iter().map(kept_rows).sum())?;
        for (number, (layer, place)) in self.layers.iter().zip(self.kept_places()).enumerate().rev() {
            let mut band = kept[place].to_vec();
            if !band.is_empty() {
                let first_lane = fuse::first_lane(key, self.seed_of(key, number), layer.band_lanes);
                band.rotate_left(first_lane as usize * layer.lane_width as usize);
            }
            let (form, spilled) = (
                if number == 0 { self.form } else { Form::Records },
                spills.get(number).and_then(|spill| spill.find(key)),
            );
            if let Some(record) = form.read(key, spilled.unwrap_or(&band))? {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

fn kept_rows(layer: &Layer) -> usize {
    layer.band_rows().min(layer.rows())
}
