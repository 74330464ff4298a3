//! Products of tables on an NVIDIA GPU, with the same bits as on a CPU.
//!
//! NVIDIA's libraries are loaded at run time, so one binary runs with or without them.

#![allow(unsafe_code)]

mod backend;
mod cuda;
mod device;
mod error;
mod libraries;
mod nccl;
mod operand;
mod product;
mod sizes;
#[cfg(test)]
mod stand_in;
#[cfg(test)]
mod tests;
mod workspace;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use self::backend::Backend;
use self::cuda::Cuda;
pub use self::device::Device;
pub use self::error::GpuError;
pub use self::nccl::Rendezvous;
use self::operand::Operand;
pub use self::operand::Resident;
use crate::factor::Factor;
use crate::product::Product;
use crate::table::Table;

/// One GPU, with its kernels compiled. Calls from several threads take turns.
pub struct Gpu {
    name: String,
    /// The device, for what only CUDA can do.
    cuda: Arc<Cuda>,
    /// The same device as `cuda`. The lock is held for a whole product, which uses every stream and sizes its buffers
    /// by the free memory.
    backend: Mutex<Arc<dyn Backend>>,
}

impl Gpu {
    /// How many GPUs this process sees: at least one.
    pub fn count() -> Result<usize, GpuError> {
        cuda::count()
    }

    /// Starts the GPU of this number, from 0, and compiles the kernels for it.
    pub fn open(ordinal: usize) -> Result<Self, GpuError> {
        let cuda = Arc::new(Cuda::open(ordinal)?);
        let name = cuda.context.name().map_err(GpuError::failed_to("give its name"))?;
        Ok(Self { name, backend: Mutex::new(cuda.clone()), cuda })
    }

    /// The first GPU that this process sees, opened once. `CUDA_VISIBLE_DEVICES` says which that is.
    pub fn first() -> Result<&'static Self, GpuError> {
        static FIRST: OnceLock<Result<Gpu, GpuError>> = OnceLock::new();
        FIRST.get_or_init(|| Self::open(0)).as_ref().map_err(Clone::clone)
    }

    /// The name of the GPU's model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Multiplies each table's `columns` by the same rows of `right`. The tables may be larger than the GPU's memory.
    ///
    /// # Panics
    /// If the ends of `columns` are not multiples of [`crate::GROUP_COLUMNS`] inside every table.
    pub fn multiply(
        &self,
        tables: &[Table<'_>],
        columns: Range<usize>,
        right: &dyn Factor,
    ) -> Result<Product, GpuError> {
        let tables: Vec<_> = tables.iter().copied().map(Operand::Host).collect();
        product::multiply(&self.backend.lock(), &tables, columns, right)
    }

    /// Copies a table into the GPU's memory, to stay.
    pub fn keep(&self, table: Table<'_>) -> Result<Resident, GpuError> {
        Resident::new(&self.backend.lock(), table)
    }

    /// Multiplies whole tables that this GPU keeps by `right`.
    ///
    /// # Panics
    /// If another GPU keeps one of the tables, or one doesn't have exactly `columns` columns.
    pub fn multiply_kept(&self, tables: &[&Resident], columns: usize, right: &dyn Factor) -> Result<Product, GpuError> {
        let tables: Vec<_> = tables.iter().copied().map(Operand::Device).collect();
        product::multiply(&self.backend.lock(), &tables, 0..columns, right)
    }

    /// Replaces `sums` by their total over all ranks, modulo 2^32. It blocks until every rank has called it, each with
    /// a GPU of its own, so whoever starts the ranks must also end them if one is lost.
    pub fn sum_across(&self, at: Rendezvous, rank: usize, ranks: usize, sums: &mut [u32]) -> Result<(), GpuError> {
        at.sum(&self.cuda.context, rank, ranks, sums)
    }
}
