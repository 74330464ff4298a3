//! Check: real lookups against the stored objects, through the same code as a daemon and a client.
//!
//! It reads only the newest layer, which is what the build wrote. Older ones count as all zeros, and so as empty.
//! A scheme with copies would take a whole set-up, so there the bins are read in the open.

use bytes::Bytes;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sotto_kernels::Kernel;
use sotto_pir::KeyHash;
use sotto_pir::copies::{CopyProtocol, position_of};
use sotto_pir::record::Record;
use sotto_pir::scheme::{Protocol, ScanScheme};
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, PartitionView, Shard, Version, objects};
use sotto_store::Store;

use super::task::{Task, TaskType};
use crate::error::Error;
use crate::job::Job;
use crate::needs::{Needs, Processor, Threads};
use crate::parent::place_of_band;

/// About this much of the table is mapped at a time, since from a cloud it takes a copy on disk.
const BYTES_AT_ONCE: u64 = 1 << 30;
/// The memory that a lookup takes, as a multiple of its query's length.
const QUERY_COPIES: u64 = 3;
/// The memory that a lookup's sums take, as a multiple of its answer's length.
const ANSWER_COPIES: u64 = 8;

/// A key to look up, and what the lookup must find.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Probe {
    pub partition: u32,
    key: KeyHash,
    /// The digest of the sealed record that the key must yield, or `None` if it must be absent.
    record: Option<Digest>,
}

/// What a lookup gave: a record, none, or bytes that can't be decoded.
type LookupResult = Result<Option<Record<Vec<u8>>>, sotto_pir::Error>;

impl Probe {
    /// A key that must yield this sealed record.
    pub fn present(partition: u32, key: KeyHash, sealed: &[u8]) -> Self {
        Self { partition, key, record: Some(Digest::of(sealed)) }
    }

    /// A key that the first partition must not have.
    pub fn absent(key: KeyHash) -> Self {
        Self { partition: 0, key, record: None }
    }

    fn accepts(&self, result: LookupResult) -> bool {
        let digest = |record: Record<Vec<u8>>| {
            let mut sealed = Vec::new();
            record.as_slice().seal(&self.key, &mut sealed);
            Digest::of(&sealed)
        };
        result.is_ok_and(|record| record.map(digest) == self.record)
    }
}

/// The task that checks one partition.
#[derive(Serialize, Deserialize)]
pub(crate) struct Check {
    job: Job,
    /// The manifest, as a client gets it.
    manifest: String,
    partition: u32,
    /// The directory that lists the partition, if there are several.
    directory: Option<String>,
    probes: Vec<Probe>,
}

impl Task for Check {
    const TYPE: TaskType = TaskType::Check;
    type Output = ();

    fn needs(&self) -> Needs {
        let lookup_bytes = self.open_partition().map_or(0, |partition| {
            let sizes = partition.sizes(None);
            QUERY_COPIES * sizes.query_bytes + ANSWER_COPIES * sizes.answer_bytes
        });
        Needs {
            memory: self.probes.len() as u64 * lookup_bytes,
            threads: Threads::OfMachine,
            processor: Processor::Cpu,
        }
    }

    fn run(&self) -> Result<(), Error> {
        let workspace = self.job.workspace()?;
        let partition = self.open_partition()?;
        let results = match partition.scheme().protocol() {
            Protocol::Scan(scheme) => self.look_up(workspace.store(), &partition, scheme)?,
            Protocol::Copies(copies) => {
                let read = |probe: &Probe| self.read_bins(workspace.store(), &partition, copies, &probe.key);
                self.probes.iter().map(read).collect::<Result<_, _>>()?
            }
        };
        if self.probes.iter().zip(results).all(|(probe, result)| probe.accepts(result)) {
            return Ok(());
        }
        Err(Error::system("a lookup against the new version went wrong, so it was not published")
            .help("check this machine's memory and disk, or try SOTTO_KERNEL=portable; then report it as a bug"))
    }
}

impl Check {
    /// The task that looks up these probes, all of which are of this partition.
    pub fn new(job: &Job, version: &Version, partition: u32, probes: &[Probe]) -> Self {
        let manifest = version.manifest();
        let text = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
        let directory = version.directory_of(partition);
        let line = manifest.directories.iter().position(|listed| Some(*listed) == directory);
        Self {
            job: job.clone(),
            manifest: text(version.bytes()),
            partition,
            directory: line.map(|line| text(&manifest.lines[line])),
            probes: probes.to_vec(),
        }
    }

    fn open_partition(&self) -> Result<PartitionView, Error> {
        let version = Version::parse(self.manifest.clone().into())?;
        match &self.directory {
            Some(directory) => Ok(version.partition_from_directory(self.partition, directory.as_bytes())?),
            None => Ok(version.first_partition()),
        }
    }

    /// Looks up every probe as a client and a daemon would.
    fn look_up(
        &self,
        store: &Store,
        partition: &PartitionView,
        scheme: &dyn ScanScheme,
    ) -> Result<Vec<LookupResult>, Error> {
        let kernel = Kernel::detect()?;
        let client = partition.client(kernel, &hints_of_newest_layer(store, partition)?)?;
        let prepared = client.prepare(self.probes.len())?;
        let aimed = prepared.into_iter().zip(&self.probes).map(|(query, probe)| query.aim(&probe.key));
        let (queries, pending): (Vec<_>, Vec<_>) = aimed.collect::<Result<_, _>>()?;
        let queries: Vec<&[u8]> = queries.iter().map(Vec::as_slice).collect();

        let sums = scan_newest_layer(kernel, store, partition, scheme, &queries)?;
        let results = pending.into_iter().zip(sums).map(|(pending, sums)| {
            let answer = scheme.finish_answer(kernel, &sums);
            client.decode(pending.receive(&answer)?)
        });
        Ok(results.collect())
    }

    /// Reads a key's record from the bins that a client would fetch from its copy.
    fn read_bins(
        &self,
        store: &Store,
        partition: &PartitionView,
        copies: &CopyProtocol,
        key: &KeyHash,
    ) -> Result<LookupResult, Error> {
        let layout = partition.layout();
        let place = place_of_band(partition, 0, layout.band_of(key, 0));
        let shard = &partition.shards()[place];
        let object = store.map(Kind::Table, shard.table)?;

        let label = match self.job.blind_key()? {
            Some(blind_key) if copies.is_chargeable() => Some(blind_key.label(key)),
            _ => None,
        };
        let positions = copies.positions(key);
        let first_bin = (shard.bands.start * layout.geometry().columns()) as u32;
        let all_bins = partition.mapped(place, &object)?.body.chunks(copies.shuffle().bin_bytes());
        let mut bins = Vec::new();
        for (number, bin) in (first_bin..).zip(all_bins) {
            let is_fetched = match &label {
                Some(label) => bin.starts_with(label),
                None => positions.contains(&position_of(number)),
            };
            if is_fetched {
                bins.extend_from_slice(bin);
            }
        }
        Ok(copies.read(key, &bins))
    }
}

fn newest_layer(partition: &PartitionView) -> usize {
    partition.layout().layers().len() - 1
}

/// What a client downloads for a partition, but with zeros and no spill for all layers under the newest.
fn hints_of_newest_layer(store: &Store, partition: &PartitionView) -> Result<Vec<Bytes>, sotto_store::Error> {
    let newest = newest_layer(partition);
    let hint = |shard: &Shard| {
        let object = shard.hint?;
        if shard.spec.layer == newest {
            return Some(store.map(Kind::Hint, object));
        }
        let mut zeros = vec![0; objects::hint_len(&shard.spec, 0) as usize];
        zeros[..objects::HEADER].copy_from_slice(&objects::hint_header(&shard.spec, 0));
        Some(Ok(zeros.into()))
    };
    partition.shards().par_iter().filter_map(hint).collect()
}

/// Each query's sums over the shards of the newest layer, which are scanned a few at a time.
fn scan_newest_layer(
    kernel: Kernel,
    store: &Store,
    partition: &PartitionView,
    scheme: &dyn ScanScheme,
    queries: &[&[u8]],
) -> Result<Vec<Vec<u32>>, Error> {
    let shards = partition.shards();
    let map = |places: &[usize]| -> Result<Vec<(usize, Bytes)>, sotto_store::Error> {
        places.par_iter().map(|place| Ok((*place, store.map(Kind::Table, shards[*place].table)?))).collect()
    };
    let (shared_places, mut places): (Vec<usize>, Vec<usize>) =
        (0..shards.len()).partition(|place| shards[*place].spec.is_needed_by_every_scan());
    places.retain(|place| shards[*place].spec.layer == newest_layer(partition));
    let shared = map(&shared_places)?;
    let largest = places.iter().map(|place| shards[*place].table.bytes).max().unwrap_or(1);

    let mut sums = vec![vec![0; scheme.rows() * scheme.row_sums()]; queries.len()];
    for places in places.chunks(BYTES_AT_ONCE.div_ceil(largest) as usize) {
        let objects = map(places)?;
        let mapped = objects.iter().chain(&shared).map(|(place, object)| partition.mapped(*place, object));
        let mut mapped = mapped.collect::<Result<Vec<_>, _>>()?;
        mapped.sort_by_key(|shard| shard.place);
        for (sums, more) in sums.iter_mut().zip(scheme.scan(&kernel, &mapped, 0..scheme.rows(), queries)?) {
            scheme.add_sums(sums, &more);
        }
    }
    Ok(sums)
}
