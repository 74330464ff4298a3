//! Picking up what a killed build left.
//!
//! A workspace's name starts with a digest of all that settles the result but the seed, which is stored inside. A build
//! always has a workspace of its own, and only reads others with its digest. So it is safe even if they are alive.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use sotto_pir::Seed;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Object, Version};
use sotto_store::{Entry, Head, Lease, Store, Workspace, Write};

use crate::job::SCRATCH;
use crate::source::{Source, SourceFile};
use crate::stages::RELEASE;
use crate::stages::encode::{Encoded, encoded_file, spill_file};
use crate::stages::hint::hint_file;
use crate::{Error, ErrorKind, Options};

const SEED: &str = "seed";

pub(super) struct Resume {
    lease: Lease,
    pub seed: Seed,
    /// Other builds of the same thing with the same seed, and their files.
    earlier: Vec<(Workspace, Vec<Entry>)>,
}

pub(super) fn random_name() -> Result<String, Error> {
    Ok(hex::encode(&Seed::random()?.0[..12]))
}

fn fingerprint(options: &Options, source: &Source, head: &Head) -> Result<String, Error> {
    // A staged file is new each time, but named by its content.
    let file = |file: &SourceFile| match source.is_staged {
        true => (file.location.rsplit('/').next().unwrap_or_default().to_owned(), None),
        false => (file.location.clone(), file.stamp.clone()),
    };
    let blind_key = options.blind_key.as_ref().map(sotto_schemas::BlindKeyId::of);
    let Options { goals, on_duplicate, on_null_key, seed, full, reconfigure, changes, .. } = options;
    let settings = (
        blind_key,
        goals,
        on_duplicate,
        on_null_key,
        seed,
        full,
        reconfigure,
        changes,
        &source.wanted,
        &source.encoding,
    );
    let all = (
        RELEASE,
        head.version.as_ref().map(Version::digest),
        settings,
        source.files.iter().map(file).collect::<Vec<_>>(),
    );
    Ok(hex::encode(&Digest::of(&serde_json::to_vec(&all)?).0[..12]))
}

impl Resume {
    pub fn start(store: &Store, options: &Options, source: &Source, head: &Head) -> Result<Self, Error> {
        let fingerprint = fingerprint(options, source, head)?;
        let mut earlier = Vec::new();
        for (name, files) in store.workspaces()?.into_iter().filter(|(name, _)| name.starts_with(&fingerprint)) {
            let workspace = store.workspace(&name);
            let seed = store.storage().read(&workspace.path(SEED), 32)?.and_then(|seed| seed[..].try_into().ok());
            earlier.extend(seed.map(|seed| (Seed(seed), workspace, files)));
        }
        let furthest = earlier.iter().max_by_key(|(_, _, files)| files.len()).map(|(seed, ..)| *seed);
        let seed = options.seed.or(furthest).map_or_else(Seed::random, Ok)?;
        let earlier: Vec<_> = earlier
            .into_iter()
            .filter(|(own, ..)| *own == seed)
            .map(|(_, workspace, files)| (workspace, files))
            .collect();
        for (workspace, _) in earlier.iter().filter(|(workspace, _)| workspace.is_abandoned()) {
            store.storage().delete_folder(&workspace.path(SCRATCH))?;
        }

        let lease = store.workspace(&format!("{fingerprint}-{}", random_name()?)).lease()?;
        let resume = Self { lease, seed, earlier };
        match resume.write(SEED, Bytes::copy_from_slice(&seed.0)) {
            Ok(()) => Ok(resume),
            Err(error) => {
                resume.end(Some(&error));
                Err(error)
            }
        }
    }

    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// A shard that is already encoded, now held by this build.
    pub fn encoded(&self, shard: u32) -> Result<Option<Encoded>, Error> {
        let Some(encoded) = self.take::<Encoded>(&encoded_file(shard))? else { return Ok(None) };
        let has_spill = encoded.spill_bytes == 0
            || self
                .copy(&spill_file(shard), encoded.spill_bytes)?
                .is_some_and(|spill| spill.len() as u64 == encoded.spill_bytes);
        let has_index = encoded.index.map_or(Ok(true), |index| self.hold(Kind::Index, index))?;
        Ok((has_spill && has_index && self.hold(Kind::Table, encoded.table)?).then_some(encoded))
    }

    /// A shard's hint that is already made, now held by this build.
    pub fn hint(&self, shard: &Encoded) -> Result<Option<Object>, Error> {
        let Some(hint) = self.take(&hint_file(shard))? else { return Ok(None) };
        Ok(self.hold(Kind::Hint, hint)?.then_some(hint))
    }

    /// An interrupted build leaves its finished shards for the next. After any other end, nothing is to be used again.
    pub fn end(self, error: Option<&Error>) {
        let storage = self.lease.workspace().store().storage();
        // Whatever can't be deleted now is left for `gc`.
        if error.is_some_and(|error| error.kind == ErrorKind::Interrupted) {
            let _ = storage.delete_folder(&self.lease.workspace().path(SCRATCH));
            return;
        }
        for (workspace, _) in &self.earlier {
            if workspace.is_abandoned() { workspace.delete() } else { drop(storage.delete(&workspace.path(SEED))) }
        }
        self.lease.release();
    }

    fn take<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        Ok(self.copy(name, 1 << 20)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// Copies an earlier build's file into this one's workspace.
    fn copy(&self, name: &str, limit: u64) -> Result<Option<Bytes>, Error> {
        let has = |files: &[Entry]| {
            files.binary_search_by(|file| (*file.name).cmp(name)).is_ok_and(|index| files[index].bytes <= limit)
        };
        let Some((workspace, _)) = self.earlier.iter().find(|(_, files)| has(files)) else { return Ok(None) };
        let bytes = workspace.store().storage().read(&workspace.path(name), limit as usize)?;
        bytes.map(|bytes| self.write(name, bytes.clone()).map(|()| bytes)).transpose()
    }

    fn write(&self, name: &str, bytes: Bytes) -> Result<(), Error> {
        let workspace = self.lease.workspace();
        Ok(workspace.store().storage().write(&workspace.path(name), bytes, Write::Durable)?)
    }

    fn hold(&self, kind: Kind, object: Object) -> Result<bool, Error> {
        let workspace = self.lease.workspace();
        workspace.hold(&object.digest)?;
        Ok(workspace.store().storage().length(&kind.path(&object.digest))? == Some(object.bytes))
    }
}
