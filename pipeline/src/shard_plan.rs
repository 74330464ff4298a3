//! Which keys one shard of bands holds, and in which of its bands.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sotto_pir::band::Member;
use sotto_pir::plan::LayerShape;
use sotto_pir::{KeyHash, Layout};
use sotto_schemas::index::IndexEntry;
use sotto_schemas::manifest::Set;
use sotto_store::Workspace;

use crate::error::Error;
use crate::job::Job;
use crate::layer_plan::LayerPlan;
use crate::work::{ENTRY_BYTES, Entry, List, ListFile};

/// The memory that peeling a band takes for each of its keys.
const PEELING_BYTES_PER_KEY: u64 = 100;
/// The memory that peeling a band takes for each of its columns.
const PEELING_BYTES_PER_COLUMN: u64 = 16;

/// One shard's share of a layer, and of the list of its records.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ShardPlan {
    pub job: Job,
    pub layer: LayerPlan,
    /// The shard's number, counted through all partitions.
    pub number: u32,
    share: Share,
    /// The files of the list that have any of the shard's keys.
    files: Vec<ListFile>,
}

/// Which of a layer's keys a shard holds.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Share {
    /// The keys whose hashes lie in the shard's bands, since the layer's bands divide all hashes evenly among them.
    HashRange,
    /// All keys, since the shard is a Bloom filter of an audited set. It hashes them anew under a salt of its own.
    Everything,
}

impl ShardPlan {
    /// Every shard that holds bands of a layer with the records of this list.
    pub fn all(job: &Job, layer: &LayerPlan, list: &List) -> Vec<Self> {
        let shape = layer.plan.shape;
        let share = if layer.kind.repeats_keys() { Share::Everything } else { Share::HashRange };
        let shard = |number| {
            let bands = shape.bands_of(number);
            let all_bands = shape.bands as usize;
            // The one shard of a layer without bands has all records in its spill.
            let hash_ranges = if share == Share::Everything || all_bands == 0 {
                0..job.hash_ranges
            } else {
                let first = bands.start as usize * job.hash_ranges / all_bands;
                first..(bands.end as usize * job.hash_ranges).div_ceil(all_bands)
            };
            let files = hash_ranges.map(|hash_range| list.file(hash_range)).collect();
            Self { job: job.clone(), layer: layer.clone(), number, share, files }
        };
        (0..shape.shards).map(shard).collect()
    }

    pub fn shape(&self) -> &LayerShape {
        &self.layer.plan.shape
    }

    /// The layout that gives keys their columns, unless this layer is a base and does so itself.
    pub fn base_layout(&self) -> Result<Option<Layout>, Error> {
        if self.layer.is_base() { Ok(None) } else { Ok(Some(self.job.parent()?.layout())) }
    }

    /// The shard's bands, counted through all partitions.
    pub fn bands(&self) -> Range<u32> {
        self.shape().bands_of(self.number)
    }

    pub fn partition(&self) -> u32 {
        self.number / self.shape().partition_shards()
    }

    /// The memory that reading the shard's entries and peeling them takes.
    pub fn entries_memory(&self) -> u64 {
        let keys: u64 = self.files.iter().map(|file| file.keys).sum();
        // The entries are held both as the bytes that were read and as items.
        2 * ENTRY_BYTES * keys
            + PEELING_BYTES_PER_KEY * keys / self.bands().len().max(1) as u64
            + PEELING_BYTES_PER_COLUMN * self.shape().geometry.columns() as u64
    }

    /// The shard's entries, in order of hash.
    pub fn entries(&self, workspace: &Workspace) -> Result<Vec<Entry>, Error> {
        let mut entries = ListFile::read_all(&self.files, workspace)?;
        let bands = self.bands();
        entries.retain(|entry| bands.is_empty() || bands.contains(&self.band_of(entry.key())));
        Ok(entries)
    }

    /// The entries that decide the bands' seeds. A Bloom filter has none such, since any keys have a place in it.
    pub fn entries_to_peel(&self) -> Result<Vec<Entry>, Error> {
        match self.share {
            Share::HashRange => self.entries(&self.job.workspace()?),
            Share::Everything => Ok(Vec::new()),
        }
    }

    /// Whether the shard stores an index of its keys. Of shards that all have the same keys, only the first does.
    pub fn has_index(&self) -> bool {
        self.share == Share::HashRange || self.number == 0
    }

    /// The entries under the hashes by which the shard places them, in order of those.
    pub fn salted(&self, mut entries: Vec<Entry>) -> Vec<Entry> {
        if self.share == Share::Everything {
            let salted = Set::salting(self.layer.set, self.partition());
            for entry in &mut entries {
                entry.head.key = salted(entry.key());
            }
            entries.sort_unstable_by_key(Entry::key);
        }
        entries
    }

    /// Those of the shard's entries that lie in this band and not in the spill.
    pub fn in_band<'a, T: AsRef<IndexEntry>>(&'a self, entries: &'a [T], band: u32) -> impl Iterator<Item = &'a T> {
        let start_of = |band: u32| entries.partition_point(|entry| self.band_of(entry.as_ref().key) < band);
        entries[start_of(band)..start_of(band + 1)].iter().filter(|entry| !self.spills(entry.as_ref()))
    }

    /// Whether a record is too long for a band, and so goes into the spill.
    pub fn spills(&self, head: &IndexEntry) -> bool {
        self.shape().form.stored_length(head.length()) > self.shape().cut
    }

    /// What a band needs to know of a record to find it a place.
    pub fn member(&self, head: &IndexEntry) -> Member {
        Member { key: head.key, length: self.shape().form.stored_length(head.length()) as usize }
    }

    fn band_of(&self, key: KeyHash) -> u32 {
        match self.share {
            Share::HashRange => key.range_of(self.shape().bands as usize) as u32,
            Share::Everything => self.bands().start + key.range_of(self.bands().len()) as u32,
        }
    }
}
