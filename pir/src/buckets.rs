//! Buckets that hold whole records: a cuckoo table if a key has a choice of them, and padded buckets if it has none.

use std::cmp::Reverse;

use crate::band::{Band, Member};
use crate::plan::Class;

/// Seeds that a band tries. A try that fails is slow, and mostly for too many keys, which no seed mends.
pub(crate) const SEEDS: u32 = 6;
const EVICTIONS_A_KEY: usize = 30;

/// Each bucket's members. Long records go first, each where there is most room; one that finds none evicts at random.
pub(crate) fn place(band: &Band<'_>, members: &[Member], seed: u32) -> Option<Vec<Vec<u32>>> {
    let (mut buckets, mut room) =
        (vec![Vec::new(); band.geometry.columns()], vec![band.lane_width as usize; band.geometry.columns()]);
    let mut waiting: Vec<(u32, Option<usize>)> = (0..members.len() as u32).map(|member| (member, None)).collect();
    waiting.sort_by_key(|(member, _)| members[*member as usize].length);
    let mut steps = 0..(EVICTIONS_A_KEY * members.len() + 1_000) as u64;
    let mut draw =
        |count: usize| Some((xxhash_rust::xxh3::xxh3_64(&steps.next()?.to_le_bytes()) % count as u64) as usize);

    while let Some((member, evicted_from)) = waiting.pop() {
        let Member { key, length } = members[member as usize];
        let choices = band.geometry.columns_of(&key, seed);
        let others =
            || choices.as_slice().iter().map(|bucket| *bucket as usize).filter(|bucket| Some(*bucket) != evicted_from);
        let mut bucket = others().min_by_key(|bucket| Reverse(room[*bucket]))?;
        if room[bucket] < length {
            bucket = others().nth(draw(others().count())?)?;
        }
        while room[bucket] < length {
            let victim = draw(Some(buckets[bucket].len()).filter(|count| *count > 0)?)?;
            let victim: u32 = buckets[bucket].swap_remove(victim);
            room[bucket] += members[victim as usize].length;
            waiting.push((victim, Some(bucket)));
        }
        buckets[bucket].push(member);
        room[bucket] -= length;
    }
    Some(buckets)
}

/// How many buckets some records need.
pub(crate) struct Demand {
    mean: f64,
    /// That of a band's share, times the number of bands.
    variance: f64,
}

impl Demand {
    /// For buckets of `capacity` bytes, which no record passes, and `ways` choices.
    pub fn new(classes: &[Class], capacity: u32, ways: u32) -> Option<Self> {
        let moment = |weight: &dyn Fn(&Class) -> f64, power| {
            classes.iter().map(|class| class.count as f64 * libm::pow(weight(class), power)).sum::<f64>()
        };
        if ways > 1 {
            let weight = |class: &Class| {
                let together = f64::from(capacity / class.longest);
                1.0 / (together * load(ways, together))
            };
            return Some(Self { mean: moment(&weight, 1.0), variance: moment(&weight, 2.0) });
        }
        // Bernstein's bound on the fullest of T buckets, solved for 1/√T. In units of buckets.
        let share = |class: &Class| f64::from(class.longest) / f64::from(capacity);
        let (total, squares, mut mean) = (moment(&share, 1.0), moment(&share, 2.0), 1.0);
        for _ in 0..if total > 1.0 { 3 } else { 0 } {
            let odds = libm::log(total.max(mean).max(8.0));
            let (spread, room) =
                ((2.0 * squares * odds).sqrt(), 1.0 - classes.last().map_or(0.0, share) * (odds / 3.0).max(1.0));
            let root = ((spread * spread + 4.0 * total * room).sqrt() - spread) / (2.0 * total);
            mean = (room > 0.0).then(|| 1.0 / (root * root))?;
        }
        Some(Self { mean, variance: 0.0 })
    }

    /// For records that each take a column.
    pub fn one_each(records: u64) -> Self {
        Self { mean: records as f64, variance: records as f64 }
    }

    /// The buckets in all bands, without room for chance.
    pub fn total(&self) -> f64 {
        self.mean
    }

    /// The buckets that the fullest of so many bands needs, with more room for each plan that has failed.
    pub fn of_band(&self, bands: u32, failures: u32) -> f64 {
        let bands = f64::from(bands);
        let fullest = self.mean / bands + (self.variance / bands).sqrt() * (1.5 + (2.0 * libm::log(bands)).sqrt());
        fullest.max(1.0) * libm::pow(1.08, failures.into())
    }
}

/// How full a cuckoo table gets whose buckets hold so many records: a little under the known thresholds, which for two
/// ways are 0.5, 0.897, 0.959 and 0.980, and for three 0.918 and 0.988.
fn load(ways: u32, together: f64) -> f64 {
    let loads: &[f64] = if ways == 2 { &[0.45, 0.85, 0.92, 0.95, 0.97, 0.98] } else { &[0.89, 0.96, 0.98] };
    loads[(together as usize).min(loads.len()) - 1]
}
