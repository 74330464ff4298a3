//! Encode: one shard of the table, with its spill and its index.

use serde::{Deserialize, Serialize};
use sotto_kernels::TableWriter;
use sotto_pir::spill;
use sotto_schemas::index::Index;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Object, objects};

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
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Encoded {
    pub number: u32,
    pub rows: usize,
    pub table: Object,
    pub index: Object,
    pub spill_bytes: u64,
    /// Keys for the check to look up.
    pub probes: Vec<Probe>,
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
        let bytes = (2 * self.shard.rows() + plan.lane_width as usize) as u64 * plan.geometry.columns() as u64;
        bytes + 2 * plan.spill_bytes / u64::from(plan.shards) + self.shard.index_memory()
    }

    fn run(&self) -> Result<Encoded, Error> {
        let Self { shard, band_seeds, runs } = self;
        let workspace = shard.job.workspace()?;
        let (mut entries, base) = (shard.entries(&workspace)?, shard.base()?);
        let records = Records::gather(&shard.job, &workspace, runs, &mut entries)?;

        let (rows, columns) = (shard.rows(), shard.plan.geometry.columns());
        let mut object = vec![0; objects::table_len(rows, columns) as usize];
        let (header, body) = object.split_at_mut(objects::HEADER);
        header.copy_from_slice(&objects::table_header(rows, columns));
        let mut table = TableWriter::new(body, rows, columns)?;
        for (index, (band, seed)) in shard.bands().zip(band_seeds).enumerate() {
            let (members, sealed): (Vec<_>, Vec<_>) =
                shard.in_band(&entries, band).map(|e| (e.member(), records.of(e))).unzip();
            let seeds = (*seed, shard.job.filler(band));
            shard.plan.band(base.as_ref()).encode(
                &members,
                &sealed,
                seeds,
                &mut table,
                index * shard.plan.band_rows(),
            )?;
        }

        let mut spilled = Vec::new();
        entries
            .iter()
            .filter(|entry| shard.spills(entry))
            .for_each(|entry| spill::append(&mut spilled, records.of(entry)));
        let spill_bytes = spilled.len() as u64;
        if spill_bytes > 0 {
            let path = workspace.path(&spill_file(shard.number));
            workspace.store().storage().write(&path, spilled.into(), sotto_store::Write::Durable)?;
        }

        let probed = [entries.first(), entries.iter().find(|entry| shard.spills(entry)), entries.last()];
        let probes = probed.into_iter().flatten().map(|entry| Probe::new(entry.key(), records.of(entry))).collect();
        drop(records);
        let table = workspace.put(Kind::Table, object.into())?;
        let index =
            workspace.put(Kind::Index, Index::write(&shard.job.digest_key, entries.iter().map(|entry| entry.head)))?;
        checkpoint(
            &workspace,
            &encoded_file(shard.number),
            Encoded { number: shard.number, rows, table, index, spill_bytes, probes },
        )
    }

    fn written(output: &Encoded) -> u64 {
        output.table.bytes + output.index.bytes + output.spill_bytes
    }
}
