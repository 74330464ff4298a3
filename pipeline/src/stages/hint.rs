//! Hint: the product of some shards with A. Shards go together so that A is expanded once for all of them.
//!
//! A task's columns can be split among ranks. Each makes a [`Part`], and their sum is finished as a whole product is.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sotto_kernels::gpu::{Gpu, Rendezvous};
use sotto_kernels::{Audit, GROUP_COLUMNS, Kernel};
use sotto_pir::simple::{DIMENSION, Simple};
use sotto_pir::{Layout, Method};
use sotto_schemas::paths::Kind;
use sotto_schemas::{Object, objects};

use super::encode::{Encoded, spill_file};
use super::{Stage, Task, checkpoint};
use crate::Error;
use crate::job::Job;

#[derive(Serialize, Deserialize)]
pub(crate) struct Hint {
    pub job: Job,
    pub method: Method,
    pub layout: Layout,
    pub level: usize,
    pub shards: Vec<Encoded>,
    pub on_gpu: bool,
}

/// The file that names a shard's hint once that is written.
pub(crate) fn hint_file(shard: &Encoded) -> String {
    format!("done/hint-{}-{}", shard.number, shard.table.digest)
}

/// The file with a shard's hint, if that is for a second level and not for clients.
pub(crate) fn rows_file(shard: &Encoded) -> String {
    format!("{}/rows-{}", crate::job::SCRATCH, shard.number)
}

/// One rank's share of a table's columns.
pub(crate) fn columns_of(rank: usize, ranks: usize, all: usize) -> std::ops::Range<usize> {
    let edge = |rank: usize| all / GROUP_COLUMNS * rank.min(ranks) / ranks.max(1) * GROUP_COLUMNS;
    edge(rank)..edge(rank + 1)
}

/// The product over one rank's columns, or the sum of several such.
#[derive(Default)]
pub struct Part {
    /// Row by row. Empty once another rank has taken them over.
    pub sums: Vec<u32>,
    /// What the CPU says that the sums must fold to, if a GPU made them.
    pub witness: Vec<u32>,
}

impl Part {
    /// Adds another rank's part.
    pub fn add(&mut self, other: &Self) {
        for (own, other) in [(&mut self.sums, &other.sums), (&mut self.witness, &other.witness)] {
            own.resize(own.len().max(other.len()), 0);
            own.iter_mut().zip(other).for_each(|(own, other)| *own = own.wrapping_add(*other));
        }
    }

    /// Adds up all ranks' sums through NCCL, and leaves them with rank 0. Witnesses stay, so the sum is checked too.
    pub fn gather(&mut self, at: Rendezvous, rank: usize, ranks: usize) -> Result<(), Error> {
        Gpu::first()?.sum_across(at, rank, ranks, &mut self.sums)?;
        if rank > 0 {
            self.sums = Vec::new();
        }
        Ok(())
    }
}

impl Hint {
    fn scheme(&self) -> Result<Simple, Error> {
        let scheme = self.method.scheme(self.layout.clone(), &self.job.matrix_seed)?;
        scheme.hinted(self.level).cloned().ok_or_else(|| Error::system("the scheme has no such hint"))
    }

    fn audit(&self, width: usize) -> Result<Audit, Error> {
        let mut stream = self.job.audit_stream();
        Ok(Audit::new(Kernel::detect()?, width, |bytes| stream.fill(bytes)))
    }

    pub fn multiply(&self, rank: usize, ranks: usize) -> Result<Part, Error> {
        let (workspace, scheme) = (self.job.workspace()?, self.scheme()?);
        let (all, right) = (scheme.columns().end, scheme.hint_factor());
        let columns = columns_of(rank, ranks, all);
        let map = |shard: &Encoded| workspace.store().map(Kind::Table, shard.table);
        let mapped = self.shards.par_iter().map(map).collect::<Result<Vec<_>, _>>()?;
        let tables = self.shards.iter().zip(&mapped).map(|(shard, bytes)| objects::read_table(bytes, &shard.extent));
        let tables = tables.collect::<Result<Vec<_>, _>>()?;
        if !self.on_gpu {
            return Ok(Part {
                sums: Kernel::detect()?.multiply(&tables, columns.clone(), right).into_rows(),
                witness: Vec::new(),
            });
        }
        let sums = Gpu::first()?.multiply(&tables, columns.clone(), right)?.into_rows();
        Ok(Part { sums, witness: self.audit(right.width())?.witness(&tables, columns, right).into_rows() })
    }

    pub fn finish(&self, whole: &Part) -> Result<Vec<Object>, Error> {
        let (workspace, scheme) = (self.job.workspace()?, self.scheme()?);
        let width = scheme.hint_factor().width();
        let is_complete = whole.sums.len() == self.shards.iter().map(|shard| shard.extent.rows * width).sum::<usize>();
        if !is_complete
            || (self.on_gpu || !whole.witness.is_empty()) && !self.audit(width)?.accepts(&whole.sums, &whole.witness)
        {
            return Err(Error::system("a hint failed its check on the CPU, so it was not used")
                .help("run `sotto selftest --device cuda` on each GPU, or build with --device cpu"));
        }
        let mut rest = &whole.sums[..];
        let sums: Vec<_> = self.shards.iter().filter_map(|shard| rest.split_off(..shard.extent.rows * width)).collect();
        let write = |(shard, sums): (&Encoded, &[u32])| {
            let mut hint = objects::hint_header(&shard.extent, shard.spill_bytes as usize).to_vec();
            scheme.finish_hint(sums, &mut hint);
            if shard.extent.hint_row_bytes == 0 {
                let rows = hint.split_off(objects::HEADER);
                return Ok(Object { bytes: crate::work::write(&workspace, &rows_file(shard), rows)?, ..shard.table });
            }
            let spill = workspace.path(&spill_file(shard.number));
            hint.extend_from_slice(&workspace.store().storage().read_range(&spill, 0..shard.spill_bytes, None)?);
            checkpoint(&workspace, &hint_file(shard), workspace.put(Kind::Hint, hint.into())?)
        };
        self.shards.par_iter().zip(sums).map(write).collect()
    }
}

impl Task for Hint {
    const STAGE: Stage = Stage::Hint;
    type Output = Vec<Object>;

    fn memory(&self) -> u64 {
        // Each number as a sum and rounded, and the spill as read and as written.
        let shard = |shard: &Encoded| shard.extent.rows as u64 * DIMENSION as u64 * 6 + 2 * shard.spill_bytes;
        self.shards.iter().map(shard).sum::<u64>() + if self.on_gpu { 512 << 20 } else { 16 << 20 }
    }

    fn run(&self) -> Result<Vec<Object>, Error> {
        self.finish(&self.multiply(0, 1)?)
    }

    fn written(hints: &Vec<Object>) -> u64 {
        hints.iter().map(|hint| hint.bytes).sum()
    }
}
