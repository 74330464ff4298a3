//! Derive: one shard that holds no bands, which its scheme makes from the seed or from the hints of some rows.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sotto_kernels::Kernel;
use sotto_pir::scheme::{Derivation, Public, Scheme, ShardSpec};

use super::hint::RowHints;
use super::outputs::{self, Download, StoredShard, TableBuffer};
use super::task::{Task, TaskType};
use crate::error::Error;
use crate::job::Job;
use crate::layer_plan::LayerPlan;
use crate::needs::Needs;

/// The task that makes one derived shard.
#[derive(Serialize, Deserialize)]
pub(crate) struct Derive {
    pub job: Job,
    pub layer: LayerPlan,
    /// The shard's number in the build.
    pub number: u32,
    pub spec: ShardSpec,
    /// The hints of the rows that the shard is made from, in order. A shard from the seed has none.
    pub row_hints: Vec<HintExcerpt>,
    pub needs: Needs,
}

/// The hints of some consecutive rows of one shard of bands.
#[derive(Serialize, Deserialize)]
pub(crate) struct HintExcerpt {
    /// Where all of that shard's row hints are.
    pub among: RowHints,
    /// Which of their bytes are meant.
    pub bytes: Range<u64>,
}

/// How a scheme makes one of its derived shards.
pub(crate) fn derivation_of<'a>(scheme: &'a dyn Scheme, spec: &ShardSpec) -> Result<&'a dyn Derivation, Error> {
    scheme.derivation(spec).ok_or_else(|| Error::system("the scheme can't derive a shard that it declares"))
}

impl Task for Derive {
    const TYPE: TaskType = TaskType::Derive;
    /// The shard, or `None` if the scheme finds the seed unlucky for it.
    type Output = Option<StoredShard>;

    fn needs(&self) -> Needs {
        self.needs
    }

    fn run(&self) -> Result<Option<StoredShard>, Error> {
        let workspace = self.job.workspace()?;
        let scheme = self.layer.scheme(&self.job.matrix_seed)?;
        let locate = |excerpt: &HintExcerpt| excerpt.among.locate(&workspace, excerpt.bytes.clone());
        let ranges: Vec<_> = self.row_hints.iter().map(locate).collect();
        let row_hints = workspace.store().storage().read_ranges(&ranges)?.concat();

        let mut table = TableBuffer::new(&self.spec);
        let derivation = derivation_of(&*scheme, &self.spec)?;
        let public_rows = match derivation.derive(Kernel::detect()?, &self.spec, row_hints, table.body()) {
            Err(sotto_pir::Error::UnluckySeed) => return Ok(None),
            public_rows => public_rows?,
        };
        let download = match self.spec.public {
            Public::RowHints { .. } => Download::AfterRowHints { spill_bytes: 0 },
            Public::Nothing | Public::Derived { .. } => {
                outputs::store_download(&workspace, &self.spec, &public_rows, None)?
            }
        };
        Ok(Some(StoredShard {
            number: self.number,
            spec: self.spec.clone(),
            table: table.store(&workspace)?,
            download,
        }))
    }

    fn bytes_written(shard: &Option<StoredShard>) -> u64 {
        shard.as_ref().map_or(0, |shard| shard.table.bytes + shard.download.bytes_written())
    }
}
