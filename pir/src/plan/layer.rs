//! Planning a layer above the base. Its columns are given, so all that counts is what a client must download.

use super::search::{NARROW_LANE_COST, band_shapes, chunks, cuts, lane_widths, longest};
use super::{Class, Lengths, Plan, Shape};
use crate::form::Form;
use crate::fuse::Geometry;
use crate::{MAX_ROWS, Method, simple, spill};

/// How many plans [`Plan::layer`] has for the same records, each with more room than the last.
pub const LAYER_TRIES: u32 = 3;
/// The most layers of a version. Each costs a lookup a little time, and the manifest a few hundred bytes.
pub const MAX_LAYERS: usize = 32;
/// A download of this size costs next to nothing, so layers that stay within it always merge.
const SMALL_DOWNLOAD: u64 = 64 << 10;

impl Plan {
    /// The layer with the smallest hint. After `failures` tries, it gives a seed more lanes to move records among.
    pub fn layer(lengths: &Lengths, geometry: Geometry, failures: u32) -> Self {
        let classes: Vec<Class> = lengths.classes().collect();
        let spill_bytes = lengths.bytes() + lengths.records() * spill::ENTRY_OVERHEAD as u64;
        let all_spill = Self {
            geometry,
            lane_width: 1,
            band_lanes: 1,
            bands: 0,
            shards: 1,
            cut: 0,
            spill_bytes,
            fullest_spill: spill_bytes,
            partitions: 1,
            form: Form::Records,
            method: Method::Simple,
        };
        let mut best = (spill_bytes as f64, all_spill);
        for (kept, spill_bytes) in cuts(&classes) {
            let cut = longest(kept);
            for lane_width in lane_widths(kept, Shape::Balanced) {
                // A seed can't move a key's columns here, so a lane that is too full stays so: leave some room.
                let chunks = chunks(kept, lane_width) as f64 * (1.05 + 0.25 * f64::from(failures));
                for (bands, band_lanes) in band_shapes(cut.div_ceil(lane_width) * (1 + failures)) {
                    let plan = Self {
                        lane_width,
                        band_lanes,
                        bands,
                        cut,
                        spill_bytes,
                        fullest_spill: spill_bytes,
                        ..all_spill
                    };
                    let (lanes, rows) = (bands as usize * band_lanes as usize, plan.rows() as f64);
                    let hint = rows * simple::HINT_ROW_BYTES as f64 + spill_bytes as f64;
                    let cost = hint * (1.0 + NARROW_LANE_COST / f64::from(lane_width));
                    if cost >= best.0 || rows > MAX_ROWS as f64 {
                        break;
                    } else if geometry.holds(chunks / lanes as f64, band_lanes as usize, lanes) {
                        best = (cost, plan);
                    }
                }
            }
        }
        best.1.with_shards()
    }
}

/// How many of a version's layers stay under a new one that holds `changes`. It absorbs the others, which it does as
/// far as that leaves it about as small. `live` has, for each layer, the records that nothing newer replaces.
pub fn layers_to_keep(changes: &Lengths, live: &[Lengths], geometry: Geometry) -> usize {
    let download = |lengths: &Lengths| Plan::layer(lengths, geometry, 0).hint_bytes();
    let allowed = (download(changes) / 10 * 11).max(SMALL_DOWNLOAD);
    let (mut kept, mut merged) = (live.len(), changes.clone());
    while kept > 1 {
        live[kept - 1].classes().for_each(|class| merged.add(class));
        if kept < MAX_LAYERS && download(&merged) > allowed {
            break;
        }
        kept -= 1;
    }
    kept
}
