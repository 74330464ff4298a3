//! The search for the best base of fuse filters, over cuts, lane widths and heights.

use super::candidates::{Cut, Height, narrow_lane_weight};
use super::costs::{CostModel, Prices};
use super::goals::{Goals, LayoutStyle, PlanError};
use super::lengths::{Class, Lengths};
use super::shape::LayerShape;
use crate::form::Form;
use crate::fuse::{Arity, Geometry};
use crate::limits::MAX_COLUMNS;
use crate::spill;

/// A set is all table, so its size matters more. One that is larger than this many times its fingerprints is *loose*.
const LOOSE_SET_RATIO: f64 = 1.27;
/// A loose set counts as this many times dearer than it is.
const LOOSE_SET_WEIGHT: f64 = 1.5;

/// Plans the base of fuse filters whose lookups cost least, and widens it by about 2% for each of `failures`.
pub(crate) fn filters(
    model: &dyn CostModel,
    lengths: &Lengths,
    goals: &Goals,
    failures: u32,
) -> Result<LayerShape, PlanError> {
    let classes: Vec<Class> = lengths.as_stored(goals.kind.set_form().unwrap_or(Form::Records)).classes().collect();
    let objective = Objective::CheapestLookup(model.prices(goals.lookups));
    let search = Search { model, classes: &classes, goals: *goals, objective };
    let Some(mut shape) = search.best() else {
        return Err(search.least_hint().map_or(PlanError::TooLarge, |least| PlanError::HintTooSmall { least }));
    };
    for _ in 0..failures {
        shape = search.widen(&shape).ok_or(PlanError::TooLarge)?;
    }
    Ok(shape)
}

/// What a search makes least.
#[derive(Clone, Copy)]
enum Objective {
    /// The cost of a lookup at these prices.
    CheapestLookup(Prices),
    /// The size of the hint.
    SmallestHint,
}

/// One search: the records, the limits, and what is to be least.
#[derive(Clone, Copy)]
struct Search<'a> {
    model: &'a dyn CostModel,
    classes: &'a [Class],
    goals: Goals,
    objective: Objective,
}

/// The best shape that a search has found so far.
#[derive(Clone, Copy)]
struct Leader {
    cost: f64,
    shape: LayerShape,
}

/// All of a shape but its columns.
#[derive(Clone, Copy)]
struct Outline {
    lane_width: u32,
    height: Height,
    /// The mean size of a partition's spill.
    spill_bytes: f64,
    /// The size of a partition's hint with that spill, but without headers.
    hint_bytes: f64,
}

impl Search<'_> {
    /// The best shape within the goals, if there is any.
    fn best(&self) -> Option<LayerShape> {
        let has_single_lanes = self.model.needs_single_lanes() || self.form() != Form::Records;
        let cuts =
            if has_single_lanes { vec![Cut::without_spill(self.classes)] } else { Cut::candidates(self.classes) };
        let style = if has_single_lanes { LayoutStyle::Frodo } else { self.goals.style };
        let mut leader = None;
        for cut in cuts {
            for lane_width in cut.lane_widths(style) {
                self.try_heights(cut, lane_width, &mut leader);
            }
        }
        leader.map(|leader| leader.shape)
    }

    /// The size of the smallest hint that any shape has, whatever the goals' limit on it.
    fn least_hint(&self) -> Option<u64> {
        let smallest_within = |max_hint| {
            let goals = Goals { max_hint, ..self.goals };
            let shape = Search { goals, objective: Objective::SmallestHint, ..*self }.best()?;
            Some(self.model.costs(&shape).footprint.hint_bytes)
        };
        let mut least = smallest_within(u64::MAX)?;
        // The objective leaves out the headers, so a shape with fewer shards may yet be a few bytes smaller.
        while let Some(smaller) = smallest_within(least - 1) {
            least = smaller;
        }
        Some(least)
    }

    /// Tries ever taller shapes with one cut and lane width, until no taller one can win.
    fn try_heights(&self, cut: Cut<'_>, lane_width: u32, leader: &mut Option<Leader>) {
        let partitions = self.goals.kind.partitions();
        // The keys are shared out among the partitions, unless each partition has them all.
        let sharing_partitions = if self.goals.kind.repeats_keys() { 1 } else { partitions as usize };
        let chunks = cut.chunks(lane_width) as f64;
        let spill_bytes = cut.spill_bytes as f64 / f64::from(partitions);

        for height in Height::candidates(cut.longest().div_ceil(lane_width)) {
            let cost_to_beat = leader.map_or(f64::INFINITY, |leader| leader.cost);
            let Some(row_costs) = self.model.row_costs(height.rows(lane_width), lane_width) else { break };
            let Some(bands) = height.bands.checked_mul(partitions) else { break };
            let hint_bytes = row_costs.hint_bytes as f64 + spill_bytes;
            let outline = Outline { lane_width, height, spill_bytes, hint_bytes };
            let has_too_many_lanes = self.goals.style == LayoutStyle::Frodo && height.lanes() > 1;
            if has_too_many_lanes || hint_bytes > self.goals.max_hint as f64 || self.cost(outline, 0.0) >= cost_to_beat
            {
                break;
            }

            // A lane needs at least a column for each of its chunks, which rules out most shapes cheaply.
            let all_lanes = height.lanes() * sharing_partitions;
            let lane_chunks = chunks / all_lanes as f64;
            if lane_chunks > MAX_COLUMNS as f64 || self.cost(outline, lane_chunks) >= cost_to_beat {
                continue;
            }
            let Some(geometry) = self.geometry(lane_chunks, height, all_lanes) else { continue };
            let columns = geometry.columns() as f64;
            let cost = self.cost(outline, columns) * self.looseness_weight(columns, lane_chunks);
            let shape = LayerShape {
                geometry,
                lane_width,
                band_lanes: height.band_lanes,
                bands,
                shards: partitions,
                cut: cut.longest(),
                spill_bytes: cut.spill_bytes,
                fullest_spill: self.fullest_spill(cut),
                partitions,
                form: self.form(),
            }
            .with_shards();
            if cost < cost_to_beat && self.is_allowed(&shape) {
                *leader = Some(Leader { cost, shape });
            }
        }
    }

    /// How the base stores a key.
    fn form(&self) -> Form {
        self.goals.kind.set_form().unwrap_or(Form::Records)
    }

    /// The objective's value for an outline with this many columns.
    fn cost(&self, outline: Outline, columns: f64) -> f64 {
        match self.objective {
            Objective::SmallestHint => outline.hint_bytes,
            Objective::CheapestLookup(prices) => {
                let traffic = prices.column * columns
                    + prices.row * outline.height.rows(outline.lane_width) as f64
                    + prices.lane * outline.height.lanes() as f64
                    + prices.hint_byte * (outline.hint_bytes - outline.spill_bytes)
                    + prices.spill_byte * outline.spill_bytes;
                narrow_lane_weight(outline.lane_width) * traffic
            }
        }
    }

    /// The factor by which a shape counts as dearer for being a loose set.
    fn looseness_weight(&self, columns: f64, lane_chunks: f64) -> f64 {
        let is_loose_set = self.form() != Form::Records && columns > LOOSE_SET_RATIO * lane_chunks;
        match self.objective {
            Objective::CheapestLookup(_) if is_loose_set => LOOSE_SET_WEIGHT,
            _ => 1.0,
        }
    }

    /// The narrowest columns that hold `lane_chunks` chunks, on average, in each of `all_lanes` lanes.
    fn geometry(&self, lane_chunks: f64, height: Height, all_lanes: usize) -> Option<Geometry> {
        match self.form() {
            Form::Fingerprints(_) => Geometry::for_single_lanes(self.goals.arity, lane_chunks, all_lanes),
            Form::Bits => {
                // A column is a byte, so this gives each key 8 bits.
                let columns = (lane_chunks.ceil().max(1.0) as u32).next_multiple_of(4);
                Geometry::new(Arity::One, columns, 1).ok()
            }
            _ => Geometry::for_load(self.goals.arity, lane_chunks, height.band_lanes as usize, all_lanes),
        }
    }

    /// The largest spill that a partition is expected to have. It is Bernstein's bound, or a little more, on a random
    /// share of records that are no longer than the longest.
    fn fullest_spill(&self, cut: Cut<'_>) -> u64 {
        let partitions = f64::from(self.goals.kind.partitions());
        let mean = cut.spill_bytes as f64 / partitions;
        let longest_entry = Cut::without_spill(self.classes).longest() + spill::ENTRY_OVERHEAD as u32;
        let odds = libm::log(partitions) * f64::from(longest_entry);
        cut.spill_bytes.min((mean + (4.0 * mean * odds).sqrt() + 1.5 * odds) as u64)
    }

    /// Whether a shape's exact hint is within the limit, and the shape can widen. One that can't could fail for bad luck.
    fn is_allowed(&self, shape: &LayerShape) -> bool {
        self.model.costs(shape).footprint.hint_bytes <= self.goals.max_hint && self.widen(shape).is_some()
    }

    /// The shape with about 2% more columns, unless that has too many or is too noisy.
    fn widen(&self, shape: &LayerShape) -> Option<LayerShape> {
        shape.wider().filter(|wider| self.model.is_within_noise_bound(wider))
    }
}
