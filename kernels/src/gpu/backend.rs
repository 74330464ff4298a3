//! The few things that a product asks of a device. CUDA is one backend; tests have another that runs on the CPU.

use std::sync::Arc;

use super::GpuError;

/// Work on one stream runs in order. Two streams let one tile's copy overlap the other's arithmetic.
pub(super) const STREAMS: usize = 2;
/// The most bytes in one upload.
pub(super) const STAGING_BYTES: usize = 32 << 20;
/// Threads in a block.
pub(super) const BLOCK_THREADS: u32 = 128;
/// A product of two signed bytes is at most 2^14, so 2^17 - 1 of them fit an i32. Beyond that cuBLAS may saturate.
pub(super) const MAX_DEPTH: usize = (1 << 17) - 1;

/// A place in the device's memory.
pub(super) type Address = u64;

/// The functions of `limbs.cu`.
#[derive(Clone, Copy)]
pub(super) enum Function {
    Unpanel,
    Split,
    Expand,
    Recombine,
}

pub(super) const FUNCTIONS: [&str; 4] = ["unpanel", "split", "expand", "recombine"];

/// The same as `Arguments` in `limbs.cu`, where each function says what it reads.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Arguments {
    pub from: Address,
    pub to: Address,
    pub threads: u64,
    pub first_column: u64,
    pub columns: u32,
    pub stride: u32,
    pub width: u32,
    pub add: u32,
    pub key: [u32; 8],
}

impl Arguments {
    pub fn blocks(&self) -> u32 {
        self.threads.div_ceil(BLOCK_THREADS.into()) as u32
    }
}

/// Rows of signed bytes in the device's memory.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    pub start: Address,
    pub count: usize,
    pub stride: usize,
}

/// For each row of `table` in turn, its dot products with all rows of `limbs` over `depth` bytes, as i32 at `to`.
/// Every size and address is a multiple of 16, which tensor cores want.
#[derive(Clone, Copy)]
pub(super) struct Gemm {
    pub table: Rows,
    pub limbs: Rows,
    pub depth: usize,
    pub to: Address,
}

/// The unsafe methods need every address to be inside a live buffer of this backend until the work has been waited for.
pub(super) trait Backend: Send + Sync {
    fn free_memory(&self) -> Result<usize, GpuError>;
    fn allocate(&self, bytes: usize) -> Result<Address, GpuError>;
    /// Waits for all work, and then frees a buffer.
    unsafe fn free(&self, buffer: Address);
    /// Waits for the stream, has `fill` write at most [`STAGING_BYTES`], and queues their copy.
    unsafe fn upload(&self, stream: usize, to: Address, bytes: usize, fill: &dyn Fn(&mut [u8]))
    -> Result<(), GpuError>;
    unsafe fn launch(&self, stream: usize, function: Function, arguments: Arguments) -> Result<(), GpuError>;
    unsafe fn gemm(&self, stream: usize, gemm: Gemm) -> Result<(), GpuError>;
    /// Waits for every stream.
    fn wait(&self) -> Result<(), GpuError>;
    /// Copies what finished work has left.
    unsafe fn download(&self, from: Address, into: &mut [u32]) -> Result<(), GpuError>;
}

/// Memory on the device, freed when it is dropped.
pub(super) struct Buffer {
    pub backend: Arc<dyn Backend>,
    start: Address,
}

impl Buffer {
    pub fn new(backend: &Arc<dyn Backend>, bytes: usize) -> Result<Self, GpuError> {
        Ok(Self { start: backend.allocate(bytes.max(1))?, backend: backend.clone() })
    }

    pub fn at(&self, offset: usize) -> Address {
        self.start + offset as u64
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: this backend allocated it, and it is freed only here.
        unsafe { self.backend.free(self.start) }
    }
}
