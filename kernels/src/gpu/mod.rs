//! The same product on an NVIDIA GPU. The libraries are loaded at run time, so one binary runs with or without them.

#![allow(unsafe_code)]

mod backend;
mod cuda;
mod libraries;
mod nccl;
mod product;
#[cfg(test)]
mod stand_in;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use backend::Backend;
pub use nccl::Rendezvous;
use product::Operand;
pub use product::Resident;

use crate::{Factor, Product, Table};

/// Why a GPU can't be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// There is none.
    #[error("there is no CUDA GPU: {0}")]
    Absent(String),
    /// There is one, but not this library.
    #[error(
        "{0} can't be loaded: put CUDA 12 or 13 and NCCL on the library path, or install the Python package's `cuda` extra"
    )]
    Library(&'static str),
    /// A call failed.
    #[error("the GPU failed to {action}: {reason}")]
    Failed {
        /// What was asked of it.
        action: &'static str,
        /// What the library said.
        reason: String,
    },
}

impl GpuError {
    fn of<E: std::fmt::Debug>(action: &'static str) -> impl Fn(E) -> Self {
        move |error| Self::Failed { action, reason: format!("{error:?}") }
    }
}

/// Where a user wants products made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Device {
    /// On a GPU if one can be used.
    #[default]
    Auto,
    /// On the CPU.
    Cpu,
    /// On a GPU, or not at all.
    Cuda,
}

impl Device {
    /// This process's GPU, if it is to be used. `passed_over` hears of one that is there but can't be.
    pub fn gpu(self, passed_over: impl FnOnce(GpuError)) -> Result<Option<&'static Gpu>, GpuError> {
        match (self, (self != Self::Cpu).then(Gpu::first).transpose()) {
            (Self::Auto, Err(GpuError::Absent(_))) => Ok(None),
            (Self::Auto, Err(error)) => {
                passed_over(error);
                Ok(None)
            }
            (_, gpu) => gpu,
        }
    }
}

/// One GPU, with its kernels compiled. Calls from several threads take turns.
pub struct Gpu {
    name: String,
    cuda: Arc<cuda::Cuda>,
    backend: Mutex<Arc<dyn Backend>>,
}

impl Gpu {
    /// How many GPUs this process sees: at least one.
    pub fn count() -> Result<usize, GpuError> {
        cuda::count()
    }

    /// The GPU of this number.
    pub fn open(ordinal: usize) -> Result<Self, GpuError> {
        let cuda = Arc::new(cuda::Cuda::open(ordinal)?);
        let name = cuda.context.name().map_err(GpuError::of("give its name"))?;
        Ok(Self { name, backend: Mutex::new(cuda.clone()), cuda })
    }

    /// The first GPU that this process sees, opened once. `CUDA_VISIBLE_DEVICES` says which that is.
    pub fn first() -> Result<&'static Self, GpuError> {
        static FIRST: OnceLock<Result<Gpu, GpuError>> = OnceLock::new();
        FIRST.get_or_init(|| Self::open(0)).as_ref().map_err(Clone::clone)
    }

    /// Its model.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// As [`crate::Kernel::multiply`]. The tables may be larger than the GPU's memory.
    pub fn multiply(
        &self,
        tables: &[Table<'_>],
        columns: Range<usize>,
        right: &dyn Factor,
    ) -> Result<Product, GpuError> {
        product::multiply(
            &self.backend(),
            &tables.iter().copied().map(Operand::Host).collect::<Vec<_>>(),
            columns,
            right,
        )
    }

    /// Copies a table into the GPU's memory, to stay.
    pub fn keep(&self, table: Table<'_>) -> Result<Resident, GpuError> {
        Resident::new(&self.backend(), table)
    }

    /// As [`Gpu::multiply`], over all `columns` of tables that this GPU keeps.
    pub fn multiply_kept(&self, tables: &[&Resident], columns: usize, right: &dyn Factor) -> Result<Product, GpuError> {
        let tables: Vec<_> = tables.iter().copied().map(Operand::Device).collect();
        product::multiply(&self.backend(), &tables, 0..columns, right)
    }

    /// Replaces `sums` by their total over all ranks, modulo 2^32. It blocks until every rank has called it, each with
    /// a GPU of its own, so whoever starts the ranks must also end them if one is lost.
    pub fn sum_across(&self, at: Rendezvous, rank: usize, ranks: usize, sums: &mut [u32]) -> Result<(), GpuError> {
        at.sum(&self.cuda.context, rank, ranks, sums)
    }

    fn backend(&self) -> MutexGuard<'_, Arc<dyn Backend>> {
        self.backend.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
