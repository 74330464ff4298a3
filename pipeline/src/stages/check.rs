//! Check: real lookups against the stored objects, through the same code as a daemon and a client.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sotto_kernels::Kernel;
use sotto_pir::KeyHash;
use sotto_pir::record::Record;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Manifest, Object, Shard, Version};

use super::{Stage, Task};
use crate::Error;
use crate::job::Job;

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
        let sizes = Version::new(&self.manifest).map(|version| version.sizes(None));
        sizes.map_or(0, |sizes| self.probes.len() as u64 * (3 * sizes.query_bytes + 8 * sizes.answer_bytes))
    }

    fn run(&self) -> Result<(), Error> {
        let (kernel, workspace, version) = (Kernel::detect()?, self.job.workspace()?, Version::new(&self.manifest)?);
        let map = |kind, object: fn(&Shard) -> Object| -> Result<Vec<_>, _> {
            version.shards().par_iter().map(|shard| workspace.store().map(kind, object(shard))).collect()
        };
        let client = version.client(kernel, &map(Kind::Hint, |shard| shard.hint)?)?;
        let aimed = client
            .prepare(self.probes.len())?
            .into_iter()
            .zip(&self.probes)
            .map(|(query, probe)| query.aim(&probe.key));
        let (queries, pending): (Vec<_>, Vec<_>) = aimed.collect::<Result<_, _>>()?;

        let tables = map(Kind::Table, |shard| shard.table)?;
        let queries: Vec<&[u8]> = queries.iter().map(Vec::as_slice).collect();
        let answers = version.scheme().answer(kernel, &version.tables(&tables)?, &queries)?;

        for ((pending, answer), probe) in pending.into_iter().zip(answers).zip(&self.probes) {
            let found = client.decode(pending.receive(&answer)?).map(|record| Probe::found(probe.key, record));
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
