//! Many keys for the price of few scans: the batch PIR of SimplePIR's section 4.3.
//!
//! The base is cut into *regions*, which are runs of bands (the paper's chunks). In each round every region gets one
//! query, real or dummy, so the work of one scan serves a key in each region.

use std::ops::Range;

use crate::binomial::most_in_one_place;
use crate::key::KeyHash;
use crate::layout::Layout;

/// More regions would save more scans, but every one of them costs a whole query in each round.
const MAX_REGIONS: usize = 32;

/// The regions and rounds for a number of keys. Nothing in it depends on which keys they are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Schedule {
    /// The rows of each region.
    pub regions: Vec<Range<usize>>,
    /// How many queries each region gets. Some region has more keys than this once in 2^40 batches.
    pub rounds: usize,
    /// The rows of the layers above the base, for which each key gets an ordinary query.
    pub layers: Range<usize>,
    base_bands: usize,
    bands_in_a_region: usize,
}

impl Schedule {
    /// The schedule for a batch of this many distinct keys.
    pub fn new(layout: &Layout, keys: usize) -> Self {
        let base = layout.base();
        let base_bands = base.band_seeds.len();
        let bands_in_a_region = base_bands.div_ceil(MAX_REGIONS);
        let rows_from = |first_band: usize| {
            let end_band = base_bands.min(first_band + bands_in_a_region);
            first_band * base.band_rows()..end_band * base.band_rows()
        };
        let regions: Vec<_> = (0..base_bands).step_by(bands_in_a_region).map(rows_from).collect();
        let rounds = most_in_one_place(keys, bands_in_a_region as f64 / base_bands as f64, regions.len());
        Self { regions, rounds, layers: base.rows()..layout.rows(), base_bands, bands_in_a_region }
    }

    /// The index of the region that holds a key's record.
    pub fn region_of(&self, key: &KeyHash) -> usize {
        key.range_of(self.base_bands) / self.bands_in_a_region
    }
}
