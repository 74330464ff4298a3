//! A real table, brought into memory to be measured.

use anyhow::Context;
use bytes::Bytes;
use rayon::prelude::*;
use sotto_kernels::Kernel;
use sotto_pir::scheme::{MappedShard, ScanClient};
use sotto_schemas::PartitionView;
use sotto_schemas::paths::Kind;
use sotto_store::Store;

/// The first partition of a store's newest version, as both a daemon and a client have it.
pub struct StoredTable {
    pub kernel: Kernel,
    pub partition: PartitionView,
    /// Each shard's object, mapped.
    pub objects: Vec<Bytes>,
    /// The hints, copied to the heap, where a client has them.
    pub hints: Vec<Bytes>,
    pub client: Box<dyn ScanClient>,
}

impl StoredTable {
    /// Maps the newest version of the store at `location`.
    pub fn open(location: &str) -> anyhow::Result<Self> {
        let store = Store::open(location)?;
        let kernel = Kernel::detect()?;
        let partition = store.newest()?.context("the store is empty")?.first_partition();
        let objects =
            partition.shards().par_iter().map(|shard| store.map(Kind::Table, shard.table)).collect::<Result<_, _>>()?;
        let mut hints = Vec::new();
        for hint in partition.hints() {
            hints.push(Bytes::copy_from_slice(&store.map(Kind::Hint, hint)?));
        }
        let client = partition.client(kernel, &hints)?;
        Ok(Self { kernel, partition, objects, hints, client })
    }

    /// Answers some queries in one scan, as a daemon does.
    pub fn answer(&self, queries: &[&[u8]]) -> anyhow::Result<Vec<Vec<u8>>> {
        let shards: Vec<MappedShard<'_>> = self
            .objects
            .iter()
            .enumerate()
            .map(|(place, object)| self.partition.mapped(place, object))
            .collect::<Result<_, _>>()?;
        Ok(self.partition.scheme().scanning()?.answer(self.kernel, &shards, queries)?)
    }
}
