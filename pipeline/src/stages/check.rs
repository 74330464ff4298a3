//! Check: real lookups against the stored objects, through the same code as a daemon and a client.
//!
//! It reads only the newest layer, which is what the build wrote. Older ones count as all zeros, and so as empty.
//! A scheme with copies would take a whole set-up, so there the bins are read in the open.

use bytes::Bytes;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sotto_kernels::Kernel;
use sotto_pir::KeyHash;
use sotto_pir::pai::Pai;
use sotto_pir::record::Record;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Shard, Version, objects};
use sotto_store::Store;

use super::{Stage, Task};
use crate::Error;
use crate::job::Job;

/// About this much of the table is mapped at a time, since from a cloud it takes a copy on disk.
const BYTES_AT_ONCE: u64 = 1 << 30;

/// A key, and the digest of the sealed record that it must yield, or `None` if it must be absent.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Probe {
    pub partition: u32,
    pub key: KeyHash,
    pub record: Option<Digest>,
}

type Found = Result<Option<Record<Vec<u8>>>, sotto_pir::Error>;

impl Probe {
    pub fn new(partition: u32, key: KeyHash, sealed: &[u8]) -> Self {
        Self { partition, key, record: Some(Digest::of(sealed)) }
    }

    fn accepts(&self, found: Found) -> bool {
        let digest = |record: Record<Vec<u8>>| {
            let mut sealed = Vec::new();
            record.as_slice().seal(&self.key, &mut sealed);
            Digest::of(&sealed)
        };
        found.is_ok_and(|record| record.map(digest) == self.record)
    }
}

/// The check of one partition.
#[derive(Serialize, Deserialize)]
pub(crate) struct Check {
    job: Job,
    /// The manifest and the partition's directory, as a client gets them.
    manifest: String,
    directory: Option<String>,
    probes: Vec<Probe>,
}

impl Check {
    pub fn new(job: &Job, version: &Version, probes: &[Probe]) -> Self {
        let (manifest, text) = (version.manifest(), |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned());
        let place = manifest.directories.iter().position(|one| Some(*one) == version.directory_of(probes[0].partition));
        Self {
            job: job.clone(),
            manifest: text(version.bytes()),
            directory: place.map(|place| text(&manifest.lines[place])),
            probes: probes.to_vec(),
        }
    }

    fn version(&self) -> Result<Version, Error> {
        let version = Version::parse(self.manifest.clone().into())?;
        Ok(self
            .directory
            .as_ref()
            .map_or(Ok(version.clone()), |listed| version.turned_by(self.probes[0].partition, listed.as_bytes()))?)
    }

    fn scan(&self, store: &Store, version: &Version) -> Result<Vec<Found>, Error> {
        let (kernel, scheme, newest) =
            (Kernel::detect()?, version.scheme().scanning()?, version.layout().layers().len() - 1);
        let hint = |shard: &Shard| {
            let empty = || {
                [&objects::hint_header(&shard.extent, 0)[..], &vec![0; shard.extent.rows * shard.extent.hint_row_bytes]]
                    .concat()
            };
            shard.hint.map(|hint| if shard.layer < newest { Ok(empty().into()) } else { store.map(Kind::Hint, hint) })
        };
        let client =
            version.client(kernel, &version.shards().par_iter().filter_map(hint).collect::<Result<Vec<_>, _>>()?)?;
        let aimed = client
            .prepare(self.probes.len())?
            .into_iter()
            .zip(&self.probes)
            .map(|(query, probe)| query.aim(&probe.key));
        let (queries, pending): (Vec<_>, Vec<_>) = aimed.collect::<Result<_, _>>()?;
        let queries: Vec<&[u8]> = queries.iter().map(Vec::as_slice).collect();

        let new = version.shards().iter().enumerate().filter(|(_, shard)| shard.layer == newest);
        let (always, new): (Vec<_>, Vec<_>) = new.partition(|(_, shard)| shard.extent.is_precomputed());
        let map = |shards: &[(usize, &Shard)]| -> Result<Vec<_>, sotto_store::Error> {
            shards.par_iter().map(|(place, shard)| Ok((*place, store.map(Kind::Table, shard.table)?))).collect()
        };
        let (always, largest) = (map(&always)?, new.iter().map(|(_, shard)| shard.table.bytes).max().unwrap_or(1));
        let mut sums = vec![vec![0; scheme.rows() * scheme.row_sums()]; queries.len()];
        for shards in new.chunks(BYTES_AT_ONCE.div_ceil(largest) as usize) {
            let mapped = map(shards)?;
            let stored = mapped
                .iter()
                .chain(&always)
                .map(|(place, bytes)| version.stored(*place, bytes))
                .collect::<Result<Vec<_>, _>>()?;
            sums.iter_mut()
                .zip(scheme.scan(&kernel, &stored, 0..scheme.rows(), &queries)?)
                .for_each(|(sums, more)| scheme.add_sums(sums, &more));
        }
        Ok(pending
            .into_iter()
            .zip(sums)
            .map(|(pending, sums)| client.decode(pending.receive(&scheme.finish_answer(kernel, &sums))?))
            .collect())
    }

    fn read(&self, store: &Store, version: &Version, pai: &Pai, key: &KeyHash) -> Result<Found, Error> {
        let place = version.shards().partition_point(|shard| shard.bands.end <= version.layout().band_of(key, 0));
        let shard = &version.shards()[place];
        let (object, label) =
            (store.map(Kind::Table, shard.table)?, self.job.blind_key()?.map(|blind_key| blind_key.label(key)));
        let (first, positions) =
            ((shard.bands.start * version.layout().geometry().columns()) as u32, pai.positions(key));
        let is_keys = |(number, bin): &(u32, &[u8])| match label.filter(|_| pai.is_chargeable()) {
            Some(label) => bin.starts_with(&label),
            None => positions.contains(&sotto_pir::pai::position_of(*number)),
        };
        let bins =
            (first..).zip(version.stored(place, &object)?.body.chunks(pai.shuffle().bin_bytes())).filter(is_keys);
        Ok(pai.read(key, &bins.map(|(_, bin)| bin).collect::<Vec<_>>().concat()))
    }
}

impl Task for Check {
    const STAGE: Stage = Stage::Check;
    type Output = ();

    fn memory(&self) -> u64 {
        let sizes = self.version().map(|version| version.sizes(None));
        sizes.map_or(0, |sizes| self.probes.len() as u64 * (3 * sizes.query_bytes + 8 * sizes.answer_bytes))
    }

    fn run(&self) -> Result<(), Error> {
        let (workspace, version) = (self.job.workspace()?, self.version()?);
        let found = match version.scheme().copying() {
            Some(pai) => {
                self.probes.iter().map(|probe| self.read(workspace.store(), &version, pai, &probe.key)).collect()
            }
            None => self.scan(workspace.store(), &version),
        };
        if self.probes.iter().zip(found?).all(|(probe, found)| probe.accepts(found)) {
            return Ok(());
        }
        Err(Error::system("a lookup against the new version went wrong, so it was not published")
            .help("check this machine's memory and disk, or try SOTTO_KERNEL=portable; then report it as a bug"))
    }
}
