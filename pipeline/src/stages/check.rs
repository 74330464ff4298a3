//! Check: real lookups against the stored objects, through the same code as a daemon and a client.
//!
//! It reads only the newest layer, which is what the build wrote. Older ones count as all zeros, and so as empty.

use bytes::Bytes;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sotto_kernels::{Kernel, Vectors};
use sotto_pir::KeyHash;
use sotto_pir::record::Record;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Manifest, Shard, Version, objects};

use super::{Stage, Task};
use crate::Error;
use crate::job::Job;

/// About this much of the table is mapped at a time, since from a cloud it takes a copy on disk.
const BYTES_AT_ONCE: u64 = 1 << 30;

/// A key, and the digest of the sealed record that it must yield, or `None` if it must be absent.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Probe {
    pub key: KeyHash,
    pub record: Option<Digest>,
}

impl Probe {
    pub fn new(key: KeyHash, sealed: &[u8]) -> Self {
        Self { key, record: Some(Digest::of(sealed)) }
    }

    fn found(key: KeyHash, record: Option<Record<Vec<u8>>>) -> Self {
        let Some(record) = record else { return Self { key, record: None } };
        let mut sealed = Vec::new();
        record.as_slice().seal(&key, &mut sealed);
        Self::new(key, &sealed)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Check {
    pub job: Job,
    pub manifest: Manifest,
    pub probes: Vec<Probe>,
}

impl Task for Check {
    const STAGE: Stage = Stage::Check;
    type Output = ();

    fn memory(&self) -> u64 {
        let sizes = Version::new(&self.manifest, None).map(|version| version.sizes(None));
        sizes.map_or(0, |sizes| self.probes.len() as u64 * (3 * sizes.query_bytes + 8 * sizes.answer_bytes))
    }

    fn run(&self) -> Result<(), Error> {
        let (kernel, workspace, version) =
            (Kernel::detect()?, self.job.workspace()?, Version::new(&self.manifest, None)?);
        let (store, scheme) = (workspace.store(), version.scheme());
        let newest = version.layout().layers().len() - 1;
        let (old, new) = version.shards().split_at(version.shards().partition_point(|shard| shard.layer < newest));
        let empty = |shard: &Shard| {
            let mut hint = vec![0; objects::HEADER + shard.rows * scheme.hint_row_bytes()];
            hint[..objects::HEADER].copy_from_slice(&objects::hint_header(shard.rows, scheme.hint_row_bytes(), 0));
            Ok(Bytes::from(hint))
        };
        let hints = old.par_iter().map(empty).chain(new.par_iter().map(|shard| store.map(Kind::Hint, shard.hint)));
        let client = version.client(kernel, &hints.collect::<Result<Vec<_>, _>>()?)?;
        let aimed = client
            .prepare(self.probes.len())?
            .into_iter()
            .zip(&self.probes)
            .map(|(query, probe)| query.aim(&probe.key));
        let (queries, pending): (Vec<_>, Vec<_>) = aimed.collect::<Result<_, _>>()?;

        let vectors = queries.iter().map(|query| scheme.read_query(query)).collect::<Result<Vec<_>, _>>()?;
        let mut sums = vec![vec![0; old.iter().map(|shard| shard.rows).sum()]; vectors.len()];
        let largest = new.iter().map(|shard| shard.table.bytes).max().unwrap_or(1);
        for shards in new.chunks(BYTES_AT_ONCE.div_ceil(largest) as usize) {
            let mapped =
                shards.par_iter().map(|shard| store.map(Kind::Table, shard.table)).collect::<Result<Vec<_>, _>>()?;
            let tables = shards
                .iter()
                .zip(&mapped)
                .map(|(shard, bytes)| objects::read_table(bytes, shard.rows, scheme.columns().end));
            let product =
                kernel.multiply(&tables.collect::<Result<Vec<_>, _>>()?, scheme.columns(), &Vectors(&vectors));
            sums.iter_mut().zip(product.by_vector()).for_each(|(sums, more)| sums.extend(more));
        }

        for ((pending, sums), probe) in pending.into_iter().zip(sums).zip(&self.probes) {
            let record = pending.receive(&scheme.finish_answer(&sums)?).and_then(|retrieved| client.decode(retrieved));
            let found = record.map(|record| Probe::found(probe.key, record));
            if found != Ok(*probe) {
                return Err(Error::system("a lookup against the new version went wrong, so it was not published")
                    .help(
                        "check this machine's memory and disk, or try SOTTO_KERNEL=portable; then report it as a bug",
                    ));
            }
        }
        Ok(())
    }
}
