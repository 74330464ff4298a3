//! Peel: the seed of each band of one shard. It needs only hashes and lengths.

use serde::{Deserialize, Serialize};
use sotto_pir::band::Member;

use super::task::{Task, TaskType};
use crate::error::Error;
use crate::needs::Needs;
use crate::shard_plan::ShardPlan;

/// The task that finds, for each band of a shard, a seed under which all its keys have a place.
#[derive(Serialize, Deserialize)]
pub(crate) struct Peel {
    pub shard: ShardPlan,
}

impl Task for Peel {
    const TYPE: TaskType = TaskType::Peel;
    /// Each band's seed, or `None` if a band ran out of seeds.
    type Output = Option<Vec<u32>>;

    fn needs(&self) -> Needs {
        Needs::one_thread(self.shard.entries_memory())
    }

    fn run(&self) -> Result<Self::Output, Error> {
        let shard = &self.shard;
        let entries = shard.entries_to_peel()?;
        let base = shard.base_layout()?;
        let band = shard.shape().band(base.as_ref());
        let find_seed = |number| {
            let members: Vec<Member> = shard.in_band(&entries, number).map(|entry| shard.member(&entry.head)).collect();
            band.find_seed(&members)
        };
        Ok(shard.bands().map(find_seed).collect())
    }
}
