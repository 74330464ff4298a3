//! One shard's share of the plan, and of a list of records.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sotto_pir::Layout;
use sotto_pir::plan::Plan;
use sotto_schemas::manifest::Set;
use sotto_store::Workspace;

use crate::Error;
use crate::job::Job;
use crate::work::{ENTRY_BYTES, Entry, List, ListPart};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ShardPlan {
    pub job: Job,
    pub plan: Plan,
    pub number: u32,
    /// Whether the layer lies over the parent's base.
    is_above: bool,
    /// The buckets that overlap the shard's range of hashes.
    buckets: Vec<ListPart>,
}

impl ShardPlan {
    /// Every shard of a plan.
    pub fn all(job: &Job, plan: Plan, list: &List, is_above: bool) -> Vec<Self> {
        let shard = |number| {
            let buckets = match (plan.bands_of(number), plan.bands as usize) {
                (_, all) if all == 0 || job.is_audited() => 0..job.buckets,
                (bands, all) => {
                    bands.start as usize * job.buckets / all..(bands.end as usize * job.buckets).div_ceil(all)
                }
            };
            Self {
                job: job.clone(),
                plan,
                number,
                is_above,
                buckets: buckets.map(|bucket| list.part(bucket)).collect(),
            }
        };
        (0..plan.shards).map(shard).collect()
    }

    /// The layout that gives keys their columns, unless this layer does.
    pub fn base(&self) -> Result<Option<Layout>, Error> {
        self.is_above.then(|| Ok(self.job.parent()?.version.layout().clone())).transpose()
    }

    pub fn bands(&self) -> Range<u32> {
        self.plan.bands_of(self.number)
    }

    pub fn partition(&self) -> u32 {
        self.number / (self.plan.shards / self.plan.partitions)
    }

    /// Its rows in the layer, counted through all partitions.
    pub fn rows(&self) -> Range<usize> {
        self.bands().start as usize * self.plan.band_rows()..self.bands().end as usize * self.plan.band_rows()
    }

    /// Gives each entry of a Bloom filter the hash by which that places it.
    pub fn salt(&self, entries: &mut [Entry]) {
        if self.job.is_audited() {
            let salted = Set::salting(self.job.set, self.partition());
            entries.iter_mut().for_each(|entry| entry.head.key = salted(entry.key()));
            entries.sort_unstable_by_key(Entry::key);
        }
    }

    /// The memory that reading the entries and peeling them takes.
    pub fn index_memory(&self) -> u64 {
        let keys: u64 = self.buckets.iter().map(|bucket| bucket.keys).sum();
        2 * ENTRY_BYTES * keys
            + 100 * keys / self.bands().len().max(1) as u64
            + 16 * self.plan.geometry.columns() as u64
    }

    /// The shard's entries, in order of hash.
    pub fn entries(&self, workspace: &Workspace) -> Result<Vec<Entry>, Error> {
        let mut entries = ListPart::read(&self.buckets, workspace)?;
        let bands = self.bands();
        entries.retain(|entry| bands.is_empty() || bands.contains(&self.band_of(entry)));
        Ok(entries)
    }

    /// Those of the shard's entries that lie in a band and not in the spill.
    pub fn in_band<'a>(&'a self, entries: &'a [Entry], band: u32) -> impl Iterator<Item = &'a Entry> {
        let [start, end] = [band, band + 1].map(|band| entries.partition_point(|entry| self.band_of(entry) < band));
        entries[start..end].iter().filter(|entry| !self.spills(entry))
    }

    pub fn spills(&self, entry: &Entry) -> bool {
        self.plan.form.stored_length(entry.length()) > self.plan.cut
    }

    fn band_of(&self, entry: &Entry) -> u32 {
        match self.job.is_audited() {
            true => self.bands().start + entry.key().part_of(self.bands().len()) as u32,
            false => entry.key().part_of(self.plan.bands as usize) as u32,
        }
    }
}
