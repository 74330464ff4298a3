//! Adding up partial products across GPUs. NCCL's sum of uint32 wraps, which is the sum that we want.

use std::sync::Arc;

use cudarc::driver::CudaContext;
use cudarc::nccl::result::NcclError;
use cudarc::nccl::{Comm, Id, ReduceOp};

use super::error::GpuError;
use super::libraries::Library;

/// Where the ranks of one sum meet. Rank 0's process makes it, and it serves once.
#[derive(Clone, Copy)]
pub struct Rendezvous(pub [u8; 128]);

/// NCCL's error as ours, with where to look for more.
fn failed(NcclError(code): NcclError) -> GpuError {
    GpuError::Failed { action: "sum through NCCL", reason: format!("{code:?}; NCCL_DEBUG=WARN shows more") }
}

impl Rendezvous {
    /// Starts listening for the other ranks.
    pub fn new() -> Result<Self, GpuError> {
        Library::Nccl.require()?;
        let id = Id::new().map_err(failed)?;
        // C's `char` is signed on some targets and unsigned on others.
        Ok(Self(id.internal().map(|letter| letter.to_ne_bytes()[0])))
    }

    /// Replaces `sums` by their total over all ranks, modulo 2^32. It blocks until every rank has called it.
    pub(super) fn sum(
        self,
        context: &Arc<CudaContext>,
        rank: usize,
        ranks: usize,
        sums: &mut [u32],
    ) -> Result<(), GpuError> {
        Library::Nccl.require()?;
        let stream = context.new_stream().map_err(GpuError::failed_to("make a stream"))?;
        let mut on_device = stream.clone_htod(&*sums).map_err(GpuError::failed_to("copy"))?;
        let id = Id::uninit(self.0.map(|byte| std::ffi::c_char::from_ne_bytes([byte])));
        let group = Comm::from_rank(stream.clone(), rank, ranks, id).map_err(failed)?;
        group.all_reduce_in_place(&mut on_device, &ReduceOp::Sum).map_err(failed)?;
        stream.memcpy_dtoh(&on_device, sums).map_err(GpuError::failed_to("copy"))?;
        stream.synchronize().map_err(GpuError::failed_to("copy"))
    }
}
