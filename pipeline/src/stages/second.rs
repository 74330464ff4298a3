//! The shard of level 1, for the schemes that have one: precomputed from the seed, or transposed from the first hints.

use serde::{Deserialize, Serialize};
use sotto_kernels::{Kernel, TableWriter};
use sotto_pir::plan::Plan;
use sotto_pir::scheme::Extent;
use sotto_pir::simple::HINT_ROW_BYTES;
use sotto_schemas::objects;

use super::encode::Encoded;
use super::hint::rows_file;
use super::{Stage, Task};
use crate::Error;
use crate::job::Job;

#[derive(Serialize, Deserialize)]
pub(crate) struct Precompute {
    pub job: Job,
    pub plan: Plan,
    pub extent: Extent,
}

impl Task for Precompute {
    const STAGE: Stage = Stage::Precompute;
    type Output = Encoded;

    fn memory(&self) -> u64 {
        2 * objects::table_len(&self.extent)
    }

    fn run(&self) -> Result<Encoded, Error> {
        let (kernel, scheme) =
            (Kernel::detect()?, self.plan.method.scheme(self.plan.layout()?, &self.job.matrix_seed)?);
        Encoded::write(&self.job.workspace()?, self.plan.shards, self.extent, |body| {
            scheme.precompute(kernel, body);
            Ok(())
        })
    }

    fn written(output: &Encoded) -> u64 {
        output.table.bytes
    }
}

/// Makes each lane's rows of one partition's hint a column.
#[derive(Serialize, Deserialize)]
pub(crate) struct Transpose {
    pub job: Job,
    pub number: u32,
    pub extent: Extent,
    pub shards: Vec<Encoded>,
}

impl Task for Transpose {
    const STAGE: Stage = Stage::Transpose;
    type Output = Encoded;

    fn memory(&self) -> u64 {
        3 * objects::table_len(&self.extent)
    }

    fn run(&self) -> Result<Encoded, Error> {
        let (workspace, Extent { rows, columns, .. }) = (self.job.workspace()?, self.extent);
        let range =
            |shard: &Encoded| (workspace.path(&rows_file(shard)), 0..(shard.extent.rows * HINT_ROW_BYTES) as u64);
        let mut by_column =
            workspace.store().storage().read_ranges(&self.shards.iter().map(range).collect::<Vec<_>>())?.concat();
        by_column.resize(rows * columns, 0);
        Encoded::write(&workspace, self.number, self.extent, |body| {
            TableWriter::new(body, rows, columns)?.write_rows(0, &by_column);
            Ok(())
        })
    }

    fn written(output: &Encoded) -> u64 {
        output.table.bytes
    }
}
