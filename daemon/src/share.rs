//! Which shards each part has, when several daemons serve one table.

use sotto_schemas::{PartitionView, Shard};

/// Part `index`, from 0, of `count`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Share {
    /// Which part this is, from 0.
    pub index: usize,
    /// How many parts there are.
    pub count: usize,
}

impl Share {
    /// The share of a daemon that has every shard.
    pub(crate) const WHOLE: Self = Self { index: 0, count: 1 };

    /// The shards of a partition that this part has, each with its place among all the partition's shards.
    ///
    /// Shards are dealt out by place, so a base's stay where they are as layers come and go. Every part has those that
    /// every scan needs. Daemons of different releases may serve one table together, so this rule must never change.
    pub(crate) fn shards(self, partition: &PartitionView) -> impl Iterator<Item = (usize, &Shard)> {
        let number = partition.number() as usize;
        let all = partition.shards().iter().enumerate();
        all.filter(move |(place, shard)| {
            shard.spec.is_needed_by_every_scan() || (number + place) % self.count == self.index
        })
    }
}
