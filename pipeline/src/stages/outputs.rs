//! Storing what the tasks that make shards leave: tables, hint objects, and the notes by which a killed build resumes.

use serde::{Deserialize, Serialize};
use sotto_pir::scheme::ShardSpec;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Object, objects};
use sotto_store::{Workspace, Write};

use crate::error::Error;
use crate::job::Job;

/// A shard whose table is in the store.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredShard {
    /// The shard's number in the build. See [`crate::layer_plan::LayerShards`].
    pub number: u32,
    pub spec: ShardSpec,
    pub table: Object,
    pub download: Download,
}

/// How far the object has come that clients download for a shard.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Download {
    /// The shard has nothing public.
    Nothing,
    /// The object needs no row hints, so it is already stored.
    Complete(Object),
    /// The object starts with the shard's row hints, so the hint stage will store it.
    AfterRowHints {
        /// The length of the spill that follows them. Until then it waits in the [`spill_file`].
        spill_bytes: u64,
    },
}

impl Download {
    /// The object, if it is already stored.
    pub fn complete(self) -> Option<Object> {
        match self {
            Self::Complete(object) => Some(object),
            Self::Nothing | Self::AfterRowHints { .. } => None,
        }
    }

    /// The length of the shard's [`spill_file`], which is 0 if there is none.
    pub fn waiting_spill_bytes(self) -> u64 {
        match self {
            Self::AfterRowHints { spill_bytes } => spill_bytes,
            Self::Nothing | Self::Complete(_) => 0,
        }
    }

    /// How many bytes have been written for it so far.
    pub fn bytes_written(self) -> u64 {
        self.complete().map_or(self.waiting_spill_bytes(), |object| object.bytes)
    }
}

/// A shard's table object in memory, while it is being written.
pub(super) struct TableBuffer(Vec<u8>);

impl TableBuffer {
    /// The object with its header, and a body of zeros.
    pub fn new(spec: &ShardSpec) -> Self {
        let mut object = vec![0; objects::table_len(spec) as usize];
        object[..objects::HEADER].copy_from_slice(&objects::table_header(spec));
        Self(object)
    }

    pub fn body(&mut self) -> &mut [u8] {
        &mut self.0[objects::HEADER..]
    }

    pub fn store(self, workspace: &Workspace) -> Result<Object, Error> {
        Ok(workspace.put(Kind::Table, self.0.into())?)
    }
}

/// Stores the object that clients download for a shard, from its public rows and its share of the spill, unless it has
/// neither. See [`objects::has_hint`].
pub(super) fn store_download(
    workspace: &Workspace,
    spec: &ShardSpec,
    rows: &[u8],
    spill: Option<&[u8]>,
) -> Result<Download, Error> {
    if rows.len() as u64 != spec.public_bytes() {
        return Err(Error::system("a shard's public bytes are not as long as its scheme declares"));
    }
    if !objects::has_hint(spec, spill.is_some()) {
        return Ok(Download::Nothing);
    }
    let spill = spill.unwrap_or_default();
    let object = [&objects::hint_header(spec, spill.len())[..], rows, spill].concat();
    Ok(Download::Complete(workspace.put(Kind::Hint, object.into())?))
}

/// The file in which a shard's spill waits for its row hints.
pub(crate) fn spill_file(job: &Job, shard: u32) -> String {
    format!("{}/spill-{shard}", job.checkpoint_folder())
}

/// The file that holds the output of a shard's encoding, once all that it names is written.
pub(crate) fn encoding_checkpoint(job: &Job, shard: u32) -> String {
    format!("{}/shard-{shard}", job.checkpoint_folder())
}

/// The file that names the object with a shard's public row hints, once that is written.
pub(crate) fn hint_checkpoint(job: &Job, shard: &StoredShard) -> String {
    format!("{}/hint-{}-{}", job.checkpoint_folder(), shard.number, shard.table.digest)
}

/// Stores an output where a later build finds it, if this one is killed.
pub(super) fn write_checkpoint(workspace: &Workspace, name: &str, output: &impl Serialize) -> Result<(), Error> {
    let json = serde_json::to_vec(output)?;
    Ok(workspace.store().storage().write(&workspace.path(name), json.into(), Write::Scratch)?)
}
