//! Hint: the product of some shards with A. Shards go together so that A is expanded once for all of them.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sotto_kernels::Kernel;
use sotto_pir::Layout;
use sotto_pir::simple::DIMENSION;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Object, objects};

use super::encode::{Encoded, spill_file};
use super::{Stage, Task};
use crate::Error;
use crate::job::Job;

#[derive(Serialize, Deserialize)]
pub(crate) struct Hint {
    pub job: Job,
    pub layout: Layout,
    pub shards: Vec<Encoded>,
}

impl Task for Hint {
    const STAGE: Stage = Stage::Hint;
    type Output = Vec<Object>;

    fn memory(&self) -> u64 {
        // Each number as a sum and rounded, and the spill as read and as written.
        let shard = |shard: &Encoded| shard.rows as u64 * DIMENSION as u64 * 6 + 2 * shard.spill_bytes;
        self.shards.iter().map(shard).sum::<u64>() + (16 << 20)
    }

    fn run(&self) -> Result<Vec<Object>, Error> {
        let workspace = self.job.workspace()?;
        let scheme = self.job.scheme().for_layout(self.layout.clone())?;
        let map = |shard: &Encoded| workspace.store().map(Kind::Table, shard.table);
        let mapped = self.shards.par_iter().map(map).collect::<Result<Vec<_>, _>>()?;
        let tables =
            self.shards.iter().zip(&mapped).map(|(s, bytes)| objects::read_table(bytes, s.rows, scheme.columns().end));
        let product =
            Kernel::detect()?.multiply(&tables.collect::<Result<Vec<_>, _>>()?, scheme.columns(), scheme.hint_factor());

        let write = |(index, shard): (usize, &Encoded)| {
            let mut hint =
                objects::hint_header(shard.rows, scheme.hint_row_bytes(), shard.spill_bytes as usize).to_vec();
            scheme.finish_hint(product.of_table(index), &mut hint);
            let spill = workspace.path(&spill_file(shard.number));
            hint.extend_from_slice(&workspace.store().storage().read_range(&spill, 0..shard.spill_bytes)?);
            Ok(workspace.put(Kind::Hint, hint.into())?)
        };
        self.shards.par_iter().enumerate().map(write).collect()
    }

    fn written(hints: &Vec<Object>) -> u64 {
        hints.iter().map(|hint| hint.bytes).sum()
    }
}
