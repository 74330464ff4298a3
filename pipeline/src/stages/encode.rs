//! Encode: one shard of the table, with its spill and its index.

use serde::{Deserialize, Serialize};
use sotto_kernels::Kernel;
use sotto_pir::scheme::Extent;
use sotto_pir::spill;
use sotto_schemas::index::Index;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Object, objects};

use sotto_store::Workspace;

use super::check::Probe;
use super::{Stage, Task, checkpoint};
use crate::Error;
use crate::records::Records;
use crate::shard::ShardPlan;
use crate::work::Runs;

#[derive(Serialize, Deserialize)]
pub(crate) struct Encode {
    pub shard: ShardPlan,
    pub band_seeds: Vec<u32>,
    pub runs: Runs,
    pub extent: Extent,
    /// The scheme's shard of level 1, if that comes first.
    pub precomputed: Option<Encoded>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Encoded {
    pub number: u32,
    pub extent: Extent,
    pub table: Object,
    pub index: Option<Object>,
    pub spill_bytes: u64,
    /// Keys for the check to look up.
    pub probes: Vec<Probe>,
}

impl Encoded {
    /// Stores the table that `fill` writes, as a shard without keys.
    pub fn write(
        workspace: &Workspace,
        number: u32,
        extent: Extent,
        fill: impl FnOnce(&mut [u8]) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let mut object = vec![0; objects::table_len(&extent) as usize];
        let (header, body) = object.split_at_mut(objects::HEADER);
        header.copy_from_slice(&objects::table_header(&extent));
        fill(body)?;
        Ok(Self {
            number,
            extent,
            table: workspace.put(Kind::Table, object.into())?,
            index: None,
            spill_bytes: 0,
            probes: Vec::new(),
        })
    }
}

pub(crate) fn spill_file(shard: u32) -> String {
    format!("done/spill-{shard}")
}

/// The file that holds a shard's [`Encoded`] once all of that is written.
pub(crate) fn encoded_file(shard: u32) -> String {
    format!("done/shard-{shard}")
}

impl Task for Encode {
    const STAGE: Stage = Stage::Encode;
    type Output = Encoded;

    fn memory(&self) -> u64 {
        let plan = &self.shard.plan;
        // The records, the table and one lane; and the spill as read and as written.
        let plain = (self.shard.rows().len() + plan.lane_width as usize) as u64 * plan.geometry.columns() as u64;
        let precomputed = self.precomputed.as_ref().map_or(0, |shard| shard.extent.needed_by_writers as u64);
        plain
            + objects::table_len(&self.extent)
            + precomputed
            + 2 * plan.spill_bytes / u64::from(plan.shards)
            + self.shard.index_memory()
    }

    fn run(&self) -> Result<Encoded, Error> {
        let Self { shard, band_seeds, runs, extent, precomputed } = self;
        let (workspace, plan, base) = (shard.job.workspace()?, &shard.plan, shard.base()?);
        let mut entries = shard.entries(&workspace)?;
        // Every Bloom filter has the same keys.
        let index = (!shard.job.is_audited() || shard.number == 0)
            .then(|| Index::write(&shard.job.digest_key, entries.iter().map(|entry| entry.head)));
        let index = index.map(|index| workspace.put(Kind::Index, index)).transpose()?;
        shard.salt(&mut entries);
        let records = Records::gather(&shard.job, &workspace, runs, &mut entries)?;

        let mut spilled = Vec::new();
        entries
            .iter()
            .filter(|entry| shard.spills(entry))
            .for_each(|entry| spill::append(&mut spilled, &records.sealed(entry)));
        let spill_bytes = spilled.len() as u64;
        if spill_bytes > 0 {
            workspace.store().storage().write(
                &workspace.path(&spill_file(shard.number)),
                spilled.into(),
                sotto_store::Write::Durable,
            )?;
        }
        let probed = [entries.first(), entries.iter().find(|entry| shard.spills(entry)), entries.last()];
        let probes = probed
            .into_iter()
            .flatten()
            .map(|entry| Probe::new(shard.partition(), entry.key(), &records.sealed(entry)))
            .collect();

        let read = |Encoded { table, extent, .. }: &Encoded| {
            workspace.store().storage().read_range(
                &Kind::Table.path(&table.digest),
                objects::HEADER as u64..(objects::HEADER + extent.needed_by_writers) as u64,
                None,
            )
        };
        let precomputed = precomputed.as_ref().map(read).transpose()?.unwrap_or_default();
        let scheme = plan.method.scheme(base.clone().map_or_else(|| plan.layout(), Ok)?, &shard.job.matrix_seed)?;
        let fill = |body: &mut [u8]| {
            let mut write = scheme.writer(Kernel::detect()?, shard.rows(), &precomputed, body)?;
            for (index, (band, seed)) in shard.bands().zip(band_seeds).enumerate() {
                let (own, mut made): (Vec<_>, _) = (shard.in_band(&entries, band).collect(), Vec::new());
                let (members, stored): (Vec<_>, _) = (
                    own.iter().map(|entry| entry.member(plan.form)).collect(),
                    records.stored(plan.form, &own, &mut made),
                );
                let write = |row: usize, lane: &[u8]| write(index * plan.band_rows() + row, lane);
                plan.band(base.as_ref()).encode(&members, &stored, (*seed, shard.job.filler(band)), write)?;
            }
            drop(records);
            Ok(())
        };
        let table = Encoded::write(&workspace, shard.number, *extent, fill)?;
        checkpoint(&workspace, &encoded_file(shard.number), Encoded { index, spill_bytes, probes, ..table })
    }

    fn written(output: &Encoded) -> u64 {
        output.table.bytes + output.index.map_or(0, |index| index.bytes) + output.spill_bytes
    }
}
