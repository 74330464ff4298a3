//! Peel: the seed of each band of one shard. It needs only hashes and lengths.

use serde::{Deserialize, Serialize};
use sotto_pir::band::Member;

use super::{Stage, Task};
use crate::Error;
use crate::shard::ShardPlan;

#[derive(Serialize, Deserialize)]
pub(crate) struct Peel {
    pub shard: ShardPlan,
}

impl Task for Peel {
    const STAGE: Stage = Stage::Peel;
    /// `None` if a band ran out of seeds.
    type Output = Option<Vec<u32>>;

    fn memory(&self) -> u64 {
        self.shard.index_memory()
    }

    fn run(&self) -> Result<Self::Output, Error> {
        // Any keys have a place in a Bloom filter.
        let entries =
            if self.shard.job.is_audited() { Vec::new() } else { self.shard.entries(&self.shard.job.workspace()?)? };
        let base = self.shard.base()?;
        let band = self.shard.plan.band(base.as_ref());
        let seed = |number| {
            let members: Vec<Member> =
                self.shard.in_band(&entries, number).map(|entry| entry.member(band.form)).collect();
            band.find_seed(&members)
        };
        Ok(self.shard.bands().map(seed).collect())
    }
}
