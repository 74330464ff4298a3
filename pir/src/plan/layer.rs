//! Planning a layer above the base. The base has settled the columns, so only the rows and the spill are left to choose.

use super::candidates::{Cut, Height, narrow_lane_weight};
use super::costs::{CostModel, Excess, Footprint};
use super::goals::LayoutStyle;
use super::lengths::{Class, Lengths};
use super::shape::LayerShape;
use crate::form::Form;
use crate::fuse::Geometry;
use crate::limits::MAX_LAYERS;
use crate::spill;

/// How many plans [`LayerPlanner::plan`] has for the same records, each with more room than the last.
pub const LAYER_TRIES: u32 = 3;
/// A layer with no higher a price than this costs next to nothing, so layers that stay within it always merge.
const NEGLIGIBLE_PRICE: u64 = 64 << 10;

/// Plans and prices the layers over one base.
#[derive(Clone, Copy)]
pub struct LayerPlanner {
    model: &'static dyn CostModel,
    geometry: Geometry,
}

impl LayerPlanner {
    /// The planner for a scheme with this cost model, over a base with these columns.
    pub(crate) fn new(model: &'static dyn CostModel, geometry: Geometry) -> Self {
        Self { model, geometry }
    }

    /// The layer with the lowest price for records of these lengths. `failures` is the number of plans before it that
    /// didn't peel. Each gives this plan more room, and gives a band's seed more lanes to move records among.
    pub fn plan(&self, lengths: &Lengths, failures: u32) -> LayerShape {
        let all_spill = self.all_spill(lengths);
        let mut best = all_spill;
        let mut best_cost = self.price(Footprint { hint_bytes: all_spill.spill_bytes, table_bytes: 0 }) as f64;

        // A seed can't move a key's columns here, so a lane that is too full stays so. That calls for some spare room.
        let room = 1.05 + 0.25 * f64::from(failures);
        let classes: Vec<Class> = lengths.classes().collect();
        for cut in Cut::candidates(&classes) {
            for lane_width in cut.lane_widths(LayoutStyle::Balanced) {
                let chunks = cut.chunks(lane_width) as f64 * room;
                for height in Height::candidates(cut.longest().div_ceil(lane_width) * (1 + failures)) {
                    let Some(cost) = self.cost(cut, lane_width, height) else { break };
                    if cost >= best_cost {
                        break;
                    }
                    let lane_chunks = chunks / height.lanes() as f64;
                    if self.geometry.holds(lane_chunks, height.band_lanes as usize, height.lanes()) {
                        best_cost = cost;
                        best = LayerShape {
                            lane_width,
                            band_lanes: height.band_lanes,
                            bands: height.bands,
                            cut: cut.longest(),
                            spill_bytes: cut.spill_bytes,
                            fullest_spill: cut.spill_bytes,
                            ..all_spill
                        };
                    }
                }
            }
        }
        best.with_shards()
    }

    /// How many of a version's layers should stay under a new layer that holds `changes`. The new layer absorbs the
    /// others, from the top down, as long as that leaves its price about the same.
    ///
    /// `live` has, for each layer, the records that nothing newer replaces.
    pub fn layers_to_keep(&self, changes: &Lengths, live: &[Lengths]) -> usize {
        let price_of = |lengths: &Lengths| self.price(self.footprint(&self.plan(lengths, 0)));
        let allowed = (price_of(changes) / 10 * 11).max(NEGLIGIBLE_PRICE);
        let mut kept = live.len();
        let mut merged = changes.clone();
        while kept > 1 {
            live[kept - 1].classes().for_each(|class| merged.add(class));
            let must_absorb = kept >= MAX_LAYERS;
            if !must_absorb && price_of(&merged) > allowed {
                break;
            }
            kept -= 1;
        }
        kept
    }

    /// The room that a planned layer will take.
    pub fn footprint(&self, shape: &LayerShape) -> Footprint {
        self.model.costs(shape).footprint
    }

    /// Why a new base is better than all the `layers` above this `base` together, if it is.
    pub fn excess(&self, base: Footprint, layers: Footprint) -> Option<Excess> {
        self.model.excess(base, layers)
    }

    /// The price of a layer that takes this room. See [`CostModel::layer_price`].
    fn price(&self, footprint: Footprint) -> u64 {
        self.model.layer_price(footprint)
    }

    /// What the search makes least, or `None` if the scheme can't have so many rows.
    fn cost(&self, cut: Cut<'_>, lane_width: u32, height: Height) -> Option<f64> {
        let rows = height.rows(lane_width);
        let row_costs = self.model.row_costs(rows, lane_width)?;
        let footprint = Footprint {
            hint_bytes: row_costs.hint_bytes + cut.spill_bytes,
            table_bytes: rows * self.geometry.columns() as u64 + row_costs.derived_bytes,
        };
        Some(self.price(footprint) as f64 * narrow_lane_weight(lane_width))
    }

    /// The layer that has no bands, and all its records in the spill.
    fn all_spill(&self, lengths: &Lengths) -> LayerShape {
        let spill_bytes = lengths.bytes() + lengths.records() * spill::ENTRY_OVERHEAD as u64;
        LayerShape {
            geometry: self.geometry,
            lane_width: 1,
            band_lanes: 1,
            bands: 0,
            shards: 1,
            cut: 0,
            spill_bytes,
            fullest_spill: spill_bytes,
            partitions: 1,
            form: Form::Records,
        }
    }
}
