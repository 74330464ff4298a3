//! Placing whole records in bins: as in a cuckoo table if a key has a choice of bins, and in padded bins if it has none.

use std::cmp::Reverse;

use super::{Band, Member};

/// A placement gives up after this many random choices for each member, and [`SPARE_CHOICES`] more.
const CHOICES_FOR_A_MEMBER: usize = 30;
const SPARE_CHOICES: usize = 1_000;

/// A limited supply of pseudorandom choices, which are the same in every build.
struct Choices {
    counters: std::ops::Range<u64>,
}

impl Choices {
    /// A number under `count`. It is `None` if the supply has run out, or there is nothing to choose from.
    fn below(&mut self, count: usize) -> Option<usize> {
        let random = xxhash_rust::xxh3::xxh3_64(&self.counters.next()?.to_le_bytes());
        Some(random.checked_rem(count as u64)? as usize)
    }
}

/// A member that is in no bin.
struct Homeless {
    member: u32,
    /// The bin that it has just been evicted from, and so must not go straight back to.
    evicted_from: Option<usize>,
}

/// The indexes of the members in each bin, or `None` if they don't all find room under this seed.
///
/// Long records go first, each into the one of its bins that has most room. A record that finds too little takes one of
/// its bins at random, and evicts records from it at random.
pub(super) fn place(band: &Band<'_>, members: &[Member], seed: u32) -> Option<Vec<Vec<u32>>> {
    let mut bins: Vec<Vec<u32>> = vec![Vec::new(); band.geometry.columns()];
    let mut room = vec![band.lane_width as usize; band.geometry.columns()];
    let mut choices = Choices { counters: 0..(CHOICES_FOR_A_MEMBER * members.len() + SPARE_CHOICES) as u64 };
    let mut homeless: Vec<_> =
        (0..members.len() as u32).map(|member| Homeless { member, evicted_from: None }).collect();
    homeless.sort_by_key(|homeless| members[homeless.member as usize].length);

    while let Some(Homeless { member, evicted_from }) = homeless.pop() {
        let Member { key, length } = members[member as usize];
        let columns = band.geometry.columns_of(&key, seed);
        let candidates = || columns.as_slice().iter().map(|bin| *bin as usize).filter(|bin| Some(*bin) != evicted_from);
        let mut bin = candidates().min_by_key(|bin| Reverse(room[*bin]))?;
        if room[bin] < length {
            bin = candidates().nth(choices.below(candidates().count())?)?;
        }
        while room[bin] < length {
            let place = choices.below(bins[bin].len())?;
            let victim = bins[bin].swap_remove(place);
            room[bin] += members[victim as usize].length;
            homeless.push(Homeless { member: victim, evicted_from: Some(bin) });
        }
        bins[bin].push(member);
        room[bin] -= length;
    }
    Some(bins)
}
