//! The cuts, lane widths and heights that are worth trying, for a base and for a layer alike.

use super::goals::LayoutStyle;
use super::lengths::Class;
use crate::{record, spill};

/// The spill is for outliers: a record may spill only if it is longer than this, or among the longest hundredth.
/// Without that rule, the cheapest plan for a small table would be to download all of it.
const ORDINARY_LENGTH: u32 = 4096;

/// Every chunk costs the build some time, and narrow lanes make many chunks. So a shape counts as dearer by this
/// fraction, divided by its lanes' width.
const NARROW_LANE_COST: f64 = 0.08;

/// The factor by which a shape with lanes of this width counts as dearer than it is.
pub(super) fn narrow_lane_weight(lane_width: u32) -> f64 {
    1.0 + NARROW_LANE_COST / f64::from(lane_width)
}

/// A division of the records between the bands and the spill.
#[derive(Clone, Copy)]
pub(super) struct Cut<'a> {
    /// The classes of the records that stay in bands, shortest first.
    pub kept: &'a [Class],
    /// The size of the spill that holds the longer records.
    pub spill_bytes: u64,
}

impl<'a> Cut<'a> {
    /// The cut that keeps every record in a band.
    pub fn without_spill(classes: &'a [Class]) -> Self {
        Self { kept: classes, spill_bytes: 0 }
    }

    /// The cuts worth trying, about 15% apart in their longest record, starting with the one that spills nothing.
    pub fn candidates(classes: &'a [Class]) -> Vec<Self> {
        let records: u64 = classes.iter().map(|class| class.count).sum();
        let mut lowest = Self::without_spill(classes);
        let mut cuts = vec![lowest];
        let mut spilled_records = 0;
        for (index, class) in classes.iter().enumerate().rev() {
            spilled_records += class.count;
            if class.longest <= ORDINARY_LENGTH && spilled_records > records / 100 {
                break;
            }
            let class_bytes = class.bytes + class.count * spill::ENTRY_OVERHEAD as u64;
            lowest = Self { kept: &classes[..index], spill_bytes: lowest.spill_bytes + class_bytes };
            if cuts.last().is_some_and(|previous| lowest.longest() < previous.longest() / 8 * 7) {
                cuts.push(lowest);
            }
        }
        cuts.push(lowest);
        cuts.dedup_by_key(|cut| cut.kept.len());
        cuts
    }

    /// The length of the longest record that stays in a band. If none does, it is the least length of any record.
    pub fn longest(&self) -> u32 {
        self.kept.last().map_or(record::MIN_LEN as u32, |class| class.longest)
    }

    /// How many chunks the kept records make in lanes of this width, or a little more.
    pub fn chunks(&self, lane_width: u32) -> u64 {
        self.kept.iter().map(|class| class.count * u64::from(class.longest.div_ceil(lane_width))).sum()
    }

    /// The lane widths worth trying, widest first: widths about 12% apart, and those that divide the longest or the
    /// commonest length evenly.
    pub fn lane_widths(&self, style: LayoutStyle) -> Vec<u32> {
        let longest = self.longest();
        if style == LayoutStyle::Frodo {
            return vec![longest];
        }
        let commonest = self.kept.iter().max_by_key(|class| class.count).map_or(longest, |class| class.longest);
        let even = (1..=8).flat_map(|chunks| [longest.div_ceil(chunks), commonest.div_ceil(chunks)]);
        let spread = std::iter::successors(Some(1u32), |width| Some(width + width.div_ceil(8)));
        let mut widths: Vec<u32> = even.chain(spread.take_while(|width| *width < longest)).collect();
        widths.sort_unstable_by(|a, b| b.cmp(a));
        widths.dedup();
        widths
    }
}

/// The number of bands in one partition of a layer, and the number of lanes in each.
#[derive(Clone, Copy)]
pub(super) struct Height {
    pub bands: u32,
    pub band_lanes: u32,
}

impl Height {
    /// The heights worth trying, rising about 1% at a time, in which a band has at least `least_band_lanes` lanes.
    pub fn candidates(least_band_lanes: u32) -> impl Iterator<Item = Self> {
        let lanes = std::iter::successors(Some(least_band_lanes), |lanes| lanes.checked_add(lanes.div_ceil(100)));
        lanes.map(move |lanes| {
            let bands = lanes / least_band_lanes;
            Self { bands, band_lanes: lanes / bands }
        })
    }

    /// The number of lanes in all the bands.
    pub fn lanes(self) -> usize {
        self.bands as usize * self.band_lanes as usize
    }

    /// The number of rows in all the bands.
    pub fn rows(self, lane_width: u32) -> u64 {
        self.lanes() as u64 * u64::from(lane_width)
    }
}
