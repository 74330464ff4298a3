//! Encode: one shard of bands, with its spill and its index.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sotto_kernels::Kernel;
use sotto_pir::band::Member;
use sotto_pir::scheme::{Public, ShardSpec};
use sotto_pir::spill;
use sotto_schemas::index::Index;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Object, objects};
use sotto_store::{Workspace, Write};

use super::check::Probe;
use super::outputs::{self, Download, StoredShard, TableBuffer};
use super::task::{Task, TaskType};
use crate::error::Error;
use crate::needs::Needs;
use crate::records::{Handle, Records};
use crate::shard_plan::ShardPlan;
use crate::work::{Entry, Runs};

/// The task that writes one shard of bands.
#[derive(Serialize, Deserialize)]
pub(crate) struct Encode {
    pub shard: ShardPlan,
    pub spec: ShardSpec,
    pub band_seeds: Vec<u32>,
    /// Where the records are that come from the source.
    pub runs: Runs,
    /// What the scheme's writer needs of the layer's shard from the seed, if it has one.
    pub from_seed: Option<BodyPrefix>,
}

/// The first bytes of the body of a stored table.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct BodyPrefix {
    pub table: Object,
    pub bytes: u64,
}

/// What an [`Encode`] wrote.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EncodeOutput {
    pub shard: StoredShard,
    pub index: Option<Object>,
    /// Keys for the check to look up.
    pub probes: Vec<Probe>,
}

impl Task for Encode {
    const TYPE: TaskType = TaskType::Encode;
    type Output = EncodeOutput;

    fn needs(&self) -> Needs {
        let shape = self.shard.shape();
        let columns = shape.geometry.columns() as u64;
        let records = (self.shard.bands().len() * shape.band_rows()) as u64 * columns;
        let one_lane = u64::from(shape.lane_width) * columns;
        let from_seed = self.from_seed.map_or(0, |prefix| prefix.bytes);
        // The spill is held both as read and as written.
        let spill = 2 * shape.spill_bytes / u64::from(shape.shards);
        let table = objects::table_len(&self.spec);
        Needs::one_thread(records + one_lane + table + from_seed + spill + self.shard.entries_memory())
    }

    fn run(&self) -> Result<EncodeOutput, Error> {
        let shard = &self.shard;
        let workspace = shard.job.workspace()?;
        let entries = shard.entries(&workspace)?;
        let index = self.store_index(&workspace, &entries)?;
        let (records, handles) = Records::gather(&shard.job, &workspace, &self.runs, shard.salted(entries))?;
        let download = self.store_spill(&workspace, &records, &handles)?;
        let probes = self.probes(&records, &handles);
        let table = self.encode_bands(&workspace, records, &handles)?.store(&workspace)?;

        let stored = StoredShard { number: shard.number, spec: self.spec.clone(), table, download };
        let output = EncodeOutput { shard: stored, index, probes };
        outputs::write_checkpoint(&workspace, &outputs::encoding_checkpoint(&shard.job, shard.number), &output)?;
        Ok(output)
    }

    fn bytes_written(EncodeOutput { shard, index, .. }: &EncodeOutput) -> u64 {
        shard.table.bytes + index.map_or(0, |index| index.bytes) + shard.download.bytes_written()
    }
}

impl Encode {
    fn store_index(&self, workspace: &Workspace, entries: &[Entry]) -> Result<Option<Object>, Error> {
        if !self.shard.has_index() {
            return Ok(None);
        }
        let index = Index::write(&self.shard.job.digest_key, entries.iter().map(|entry| entry.head));
        Ok(Some(workspace.put(Kind::Index, index)?))
    }

    /// Stores the records that are too long for a band: for clients at once, unless row hints must come before them.
    fn store_spill(&self, workspace: &Workspace, records: &Records, handles: &[Handle]) -> Result<Download, Error> {
        let mut spill = Vec::new();
        for handle in handles.iter().filter(|handle| self.shard.spills(&handle.head)) {
            spill::append(&mut spill, &records.sealed(handle));
        }
        if !matches!(self.spec.public, Public::RowHints { .. }) {
            let layer_spills = self.shard.shape().spill_bytes > 0;
            return outputs::store_download(workspace, &self.spec, &[], layer_spills.then_some(&spill));
        }
        let spill_bytes = spill.len() as u64;
        if spill_bytes > 0 {
            let path = workspace.path(&outputs::spill_file(&self.shard.job, self.shard.number));
            workspace.store().storage().write(&path, spill.into(), Write::Durable)?;
        }
        Ok(Download::AfterRowHints { spill_bytes })
    }

    /// The shard's first key, the first one in its spill, and its last.
    fn probes(&self, records: &Records, handles: &[Handle]) -> Vec<Probe> {
        let first_in_spill = handles.iter().find(|handle| self.shard.spills(&handle.head));
        let probe = |handle: &Handle| Probe::present(self.shard.partition(), handle.head.key, &records.sealed(handle));
        [handles.first(), first_in_spill, handles.last()].into_iter().flatten().map(probe).collect()
    }

    /// Solves each band, and has the scheme write its lanes. It takes the records by value, so that their memory is free
    /// before the table is stored.
    fn encode_bands(&self, workspace: &Workspace, records: Records, handles: &[Handle]) -> Result<TableBuffer, Error> {
        let shard = &self.shard;
        let shape = shard.shape();
        let base = shard.base_layout()?;
        let from_seed = self.read_from_seed(workspace)?;
        let scheme = shard.layer.scheme(&shard.job.matrix_seed)?;

        let mut table = TableBuffer::new(&self.spec);
        let mut write_lane = scheme.writer(Kernel::detect()?, &self.spec, &from_seed, table.body())?;
        for (index, (band, seed)) in shard.bands().zip(&self.band_seeds).enumerate() {
            let in_band: Vec<&Handle> = shard.in_band(handles, band).collect();
            let members: Vec<Member> = in_band.iter().map(|handle| shard.member(&handle.head)).collect();
            let mut buffer = Vec::new();
            let stored = records.stored(shape.form, &in_band, &mut buffer);
            let write = |row: usize, lane: &[u8]| write_lane(index * shape.band_rows() + row, lane);
            shape.band(base.as_ref()).encode(&members, &stored, *seed, shard.job.filler(band), write)?;
        }
        drop(write_lane);
        Ok(table)
    }

    fn read_from_seed(&self, workspace: &Workspace) -> Result<Bytes, Error> {
        let Some(BodyPrefix { table, bytes }) = self.from_seed else { return Ok(Bytes::new()) };
        let start = objects::HEADER as u64;
        Ok(workspace.store().storage().read_range(&Kind::Table.path(&table.digest), start..start + bytes, None)?)
    }
}
