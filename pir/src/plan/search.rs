//! The search over cuts, lane widths and numbers of lanes.

use super::{Class, Goals, Lengths, Plan, Shape};
use crate::form::Form;
use crate::fuse::{Arity, Geometry};
use crate::{MAX_COLUMNS, MAX_ROWS, Method, SchemeName, record, simple, spill};

/// The spill is for outliers. Without this floor, the cheapest plan for a small table would be to download all of it.
/// A record may spill if it is longer than this, or among the longest hundredth.
const ORDINARY_LENGTH: u32 = 4096;

/// Every chunk costs the build some time, so a plan with lanes of width w counts as dearer by this over w.
pub(super) const NARROW_LANE_COST: f64 = 0.08;

/// A set is all table, so one that is larger than this many times its fingerprints counts as this much dearer.
const LOOSE_SET: (f64, f64) = (1.27, 1.5);

/// Bytes of traffic for each thing that a plan has.
struct Prices {
    column: f64,
    row: f64,
    lane: f64,
    spill_byte: f64,
    narrow: f64,
}

pub(super) fn cheapest(lengths: &Lengths, goals: &Goals) -> Option<Plan> {
    let download = 1.0 / goals.lookups.max(1) as f64;
    // A second level's hint is the same for any number of rows, and its query has a number for each lane.
    let (row, lane) =
        if goals.scheme == SchemeName::Double { (0.0, 4.0) } else { (simple::HINT_ROW_BYTES as f64 * download, 0.0) };
    let row = row + simple::ANSWER_BITS as f64 / 8.0;
    search(lengths, goals, &Prices { column: 4.0, row, lane, spill_byte: download, narrow: NARROW_LANE_COST })
}

pub(super) fn smallest_hint(lengths: &Lengths, goals: &Goals) -> Option<Plan> {
    let prices = Prices { column: 0.0, row: simple::HINT_ROW_BYTES as f64, lane: 0.0, spill_byte: 1.0, narrow: 0.0 };
    let mut best = search(lengths, &Goals { max_hint: u64::MAX, ..*goals }, &prices)?;
    // The prices leave out the headers, so a plan with fewer shards may yet be a few bytes smaller.
    while let Some(plan) = search(lengths, &Goals { max_hint: best.hint_bytes() - 1, ..*goals }, &prices) {
        best = plan;
    }
    Some(best)
}

fn search(lengths: &Lengths, goals: &Goals, prices: &Prices) -> Option<Plan> {
    let classes: Vec<Class> = lengths.classes().collect();
    let mut best: Option<(f64, Plan)> = None;
    let (partitions, form, is_double) = (goals.partitions(), goals.form, goals.scheme == SchemeName::Double);
    // Each Bloom filter has all keys, and any other partition its share.
    let sharing = if form == Form::Bits { 1 } else { partitions as usize };
    let is_one_lane = is_double || form != Form::Records;
    for (kept, spill_bytes) in if is_one_lane { vec![(&classes[..], 0)] } else { cuts(&classes) } {
        let (cut, spill) = (longest(kept), spill_bytes as f64 / f64::from(partitions));
        // Bernstein's bound, or a little more, on a share of records that are no longer than the longest.
        let odds = libm::log(f64::from(partitions)) * f64::from(longest(&classes) + spill::ENTRY_OVERHEAD as u32);
        let fullest_spill = spill_bytes.min((spill + (4.0 * spill * odds).sqrt() + 1.5 * odds) as u64);
        for lane_width in lane_widths(kept, if is_one_lane { Shape::Frodo } else { goals.shape }) {
            let chunks = chunks(kept, lane_width) as f64;
            let weight = 1.0 + prices.narrow / f64::from(lane_width);
            for (bands, band_lanes) in band_shapes(cut.div_ceil(lane_width)) {
                let lanes = bands as usize * band_lanes as usize;
                let rows = lanes as f64 * f64::from(lane_width);
                let cost = |columns: f64| {
                    weight
                        * (prices.column * columns
                            + prices.row * rows
                            + prices.lane * lanes as f64
                            + prices.spill_byte * spill)
                };
                let least = best.map_or(f64::INFINITY, |(cost, _)| cost);
                let second_rows = if is_double { f64::from(lane_width) * simple::HINT_ROW_BYTES as f64 } else { 0.0 };
                let hint = (if is_double { second_rows } else { rows }) * simple::HINT_ROW_BYTES as f64 + spill;
                let too_tall = rows + second_rows > MAX_ROWS as f64 || goals.shape == Shape::Frodo && lanes > 1;
                let all_bands = bands
                    .checked_mul(partitions)
                    .filter(|_| !too_tall && hint <= goals.max_hint as f64 && cost(0.0) < least);
                let Some(bands) = all_bands else { break };
                let mean = chunks / (lanes * sharing) as f64;
                if mean > MAX_COLUMNS as f64 || cost(mean) >= least {
                    continue;
                }
                let geometry = match form {
                    Form::Fingerprints(_) => Geometry::for_single_lanes(goals.arity, mean, lanes * sharing),
                    Form::Bits => Geometry::new(Arity::One, (mean.ceil().max(1.0) as u32).next_multiple_of(4), 1).ok(),
                    _ => Geometry::for_load(goals.arity, mean, band_lanes as usize, lanes * sharing),
                };
                let Some(geometry) = geometry else { continue };
                let plan = Plan {
                    geometry,
                    lane_width,
                    band_lanes,
                    bands,
                    shards: 1,
                    cut,
                    spill_bytes,
                    fullest_spill,
                    partitions,
                    form,
                    method: if is_double { Method::Double } else { Method::Simple },
                }
                .with_shards();
                let is_loose =
                    form != Form::Records && prices.column > 0.0 && geometry.columns() as f64 > LOOSE_SET.0 * mean;
                let cost = cost(geometry.columns() as f64) * if is_loose { LOOSE_SET.1 } else { 1.0 };
                // A plan that can't widen could fail for bad luck.
                if cost < least && plan.hint_bytes() <= goals.max_hint && plan.widen().is_ok() {
                    best = Some((cost, plan));
                }
            }
        }
    }
    best.map(|(_, plan)| plan)
}

/// The length of the longest record, or of the shortest possible one.
pub(super) fn longest(classes: &[Class]) -> u32 {
    classes.last().map_or(record::MIN_LEN as u32, |class| class.longest)
}

/// How many chunks the records make, or a little more.
pub(super) fn chunks(classes: &[Class], lane_width: u32) -> u64 {
    classes.iter().map(|class| class.count * u64::from(class.longest.div_ceil(lane_width))).sum()
}

/// The classes kept in the table and the size of the spill, for cuts about 15% apart.
pub(super) fn cuts(classes: &[Class]) -> Vec<(&[Class], u64)> {
    let records: u64 = classes.iter().map(|class| class.count).sum();
    let mut cuts = vec![(classes, 0)];
    let (mut spilled, mut bytes) = (0, 0);
    let mut last = (classes, 0);
    for (index, class) in classes.iter().enumerate().rev() {
        spilled += class.count;
        bytes += class.bytes + class.count * spill::ENTRY_OVERHEAD as u64;
        if class.longest <= ORDINARY_LENGTH && spilled > records / 100 {
            break;
        }
        last = (&classes[..index], bytes);
        if cuts.last().is_some_and(|(kept, _)| longest(last.0) < longest(kept) / 8 * 7) {
            cuts.push(last);
        }
    }
    cuts.push(last);
    cuts.dedup_by_key(|(kept, _)| kept.len());
    cuts
}

/// Widths worth trying, widest first: about 12% apart, and those that cut the longest or commonest length evenly.
pub(super) fn lane_widths(classes: &[Class], shape: Shape) -> Vec<u32> {
    let longest = longest(classes);
    if shape == Shape::Frodo {
        return vec![longest];
    }
    let commonest = classes.iter().max_by_key(|class| class.count).map_or(longest, |class| class.longest);
    let even = (1..=8).flat_map(|parts| [longest.div_ceil(parts), commonest.div_ceil(parts)]);
    let spread = std::iter::successors(Some(1u32), |width| Some(width + width.div_ceil(8)));
    let mut widths: Vec<u32> = even.chain(spread.take_while(|width| *width < longest)).collect();
    widths.sort_unstable_by(|a, b| b.cmp(a));
    widths.dedup();
    widths
}

/// Bands and lanes in each, with at least `least_lanes`, rising in height about 1% at a time.
pub(super) fn band_shapes(least_lanes: u32) -> impl Iterator<Item = (u32, u32)> {
    let lanes = std::iter::successors(Some(least_lanes), |lanes| lanes.checked_add(lanes.div_ceil(100)));
    lanes.map(move |lanes| (lanes / least_lanes, lanes / (lanes / least_lanes)))
}
