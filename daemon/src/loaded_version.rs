//! One version in memory: its objects verified and mapped, and its shards on the GPU if there is one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use rayon::prelude::*;
use sotto_kernels::gpu::{Gpu, Resident};
use sotto_pir::scheme::{Body, MappedShard};
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, FormatError, Object, PartitionView, Shard, Version, objects};

use crate::error::Error;
use crate::share::Share;

/// A version with all that the daemon needs to answer for it.
pub(crate) struct LoadedVersion {
    pub version: Version,
    /// Which of the version's shards are here.
    share: Share,
    objects: HashMap<(Kind, Digest), Bytes>,
    /// The shards that are kept on the GPU, by the digests of their objects.
    on_gpu: HashMap<Digest, Arc<Resident>>,
}

/// The objects that a daemon needs of a version: all that are public, and its share of the shards.
pub(crate) fn needed_objects(version: &Version, share: Share) -> HashSet<(Kind, Object)> {
    let mut needed: HashSet<_> = version.objects().filter(|(kind, _)| *kind == Kind::Hint).collect();
    for partition in version.partitions() {
        needed.extend(share.shards(&partition).map(|(_, shard)| (Kind::Table, shard.table)));
    }
    needed
}

impl LoadedVersion {
    /// Loads a share of a version. What it has in common with the `earlier` ones is neither fetched nor held twice.
    pub fn load(
        version: &Version,
        share: Share,
        gpu: Option<&'static Gpu>,
        earlier: &[Arc<Self>],
        fetch: impl Fn(Kind, Object) -> Result<Bytes, sotto_store::Error> + Sync,
    ) -> Result<Self, Error> {
        let reuse_or_fetch = |(kind, object): (Kind, Object)| {
            let key = (kind, object.digest);
            match earlier.iter().find_map(|loaded| loaded.objects.get(&key)) {
                Some(bytes) => Ok((key, bytes.clone())),
                None => fetch(kind, object).map(|bytes| (key, bytes)),
            }
        };
        let needed: Vec<_> = needed_objects(version, share).into_iter().collect();
        let objects = needed.into_par_iter().with_max_len(1).map(reuse_or_fetch).collect::<Result<_, _>>()?;

        let mut loaded = Self { version: version.clone(), share, objects, on_gpu: HashMap::new() };
        for partition in version.partitions() {
            // Reading the shards checks that each object has the shape that the manifest gives it.
            loaded.shards(&partition).map_err(damaged_shard)?;
            let Some(gpu) = gpu else { continue };
            for (_, shard) in share.shards(&partition) {
                // A GPU multiplies panels by vectors, and does no other arithmetic.
                if matches!(shard.spec.body, Body::Panels { .. }) {
                    loaded.keep_on_gpu(gpu, shard, earlier)?;
                }
            }
        }
        Ok(loaded)
    }

    fn keep_on_gpu(&mut self, gpu: &'static Gpu, shard: &Shard, earlier: &[Arc<Self>]) -> Result<(), Error> {
        let digest = shard.table.digest;
        let resident = match earlier.iter().find_map(|loaded| loaded.on_gpu.get(&digest)) {
            Some(resident) => resident.clone(),
            None => {
                let table = objects::read_table(&self.objects[&(Kind::Table, digest)], &shard.spec);
                Arc::new(gpu.keep(table.map_err(damaged_shard)?).map_err(Error::Gpu)?)
            }
        };
        self.on_gpu.insert(digest, resident);
        Ok(())
    }

    /// Those of a partition's shards that the daemon has.
    pub fn shards(&self, partition: &PartitionView) -> Result<Vec<MappedShard<'_>>, FormatError> {
        let read = |(place, shard)| partition.mapped(place, self.object_of(shard).map_or(&[], |bytes| bytes));
        self.share.shards(partition).map(read).collect()
    }

    /// The bytes after each shard's header, in the first partition. Together they are a table that has no other, if the
    /// daemon has every shard.
    pub fn bodies(&self) -> Vec<Bytes> {
        let partition = self.version.first_partition();
        let own = partition.shards().iter().filter_map(|shard| self.object_of(shard));
        own.map(|object| object.slice(objects::HEADER..)).collect()
    }

    /// The public object with this digest, if the version has one.
    pub fn hint(&self, digest: &Digest) -> Option<&Bytes> {
        self.objects.get(&(Kind::Hint, *digest))
    }

    /// A shard as the GPU has it, if it is kept there.
    pub fn on_gpu(&self, shard: &Shard) -> Option<&Resident> {
        self.on_gpu.get(&shard.table.digest).map(|resident| &**resident)
    }

    fn object_of(&self, shard: &Shard) -> Option<&Bytes> {
        self.objects.get(&(Kind::Table, shard.table.digest))
    }
}

fn damaged_shard(problem: FormatError) -> sotto_store::Error {
    sotto_store::Error::Format { path: Kind::Table.folder().into(), problem }
}
