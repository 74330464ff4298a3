//! The few things that a product asks of a device. CUDA is one backend; tests have another that runs on the CPU.

use std::sync::Arc;

use strum::{IntoStaticStr, VariantNames};

use super::error::GpuError;

/// Work on one stream runs in order. Two streams let one tile's copy overlap the other's arithmetic.
pub(super) const STREAMS: usize = 2;
/// The most bytes in one upload.
pub(super) const STAGING_BYTES: usize = 32 << 20;
/// Sizes and addresses that tensor cores want are multiples of this.
pub(super) const ALIGN: usize = 16;
/// Threads in one of CUDA's thread blocks.
pub(super) const BLOCK_THREADS: u32 = 128;
/// A product of two signed bytes is at most 2^14, so 2^17 - 1 of them fit an i32. Beyond that cuBLAS may saturate.
pub(super) const MAX_DEPTH: usize = (1 << 17) - 1;

/// A place in the device's memory.
pub(super) type Address = u64;

/// The functions of `limbs.cu`, where they have these names in lower case.
#[derive(Clone, Copy, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Function {
    /// Takes a table's rows out of their panels.
    Unpanel,
    /// Splits uploaded numbers into limbs.
    Split,
    /// Makes limbs straight from a ChaCha12 key.
    Expand,
    /// Weighs each limb's sums by its place and adds them up.
    Recombine,
}

/// The one argument of every [`Function`]. Its layout must match `Arguments` in `limbs.cu`, where each function says
/// what it reads.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Arguments {
    /// The function's input.
    pub from: Address,
    /// The function's output.
    pub to: Address,
    /// The number of threads that have work. The rest of the last block does nothing.
    pub threads: u64,
    /// Where the slice starts among the table's columns, which gives its place in ChaCha's stream.
    pub first_column: u64,
    /// The number of columns in the slice.
    pub columns: u32,
    /// The length of a padded row: of the output in bytes, or for [`Function::Recombine`] of the input in sums.
    pub stride: u32,
    /// The number of vectors.
    pub width: u32,
    /// 1 if [`Function::Recombine`] is to add to its output, and 0 if it is to overwrite it.
    pub add: u32,
    /// The ChaCha12 key for [`Function::Expand`].
    pub key: [u32; 8],
}

impl Arguments {
    /// The number of thread blocks to launch.
    pub fn blocks(&self) -> u32 {
        self.threads.div_ceil(BLOCK_THREADS.into()) as u32
    }
}

/// Rows of signed bytes in the device's memory.
#[derive(Clone, Copy)]
pub(super) struct Rows {
    /// The first row's first byte.
    pub start: Address,
    /// The number of rows.
    pub count: usize,
    /// The distance from each row to the next, in bytes.
    pub stride: usize,
}

/// One general matrix multiplication (GEMM): for each row of `table` in turn, its dot products with all rows of `limbs`
/// over `depth` bytes, as i32 at `to`. Every size and address is a multiple of [`ALIGN`].
#[derive(Clone, Copy)]
pub(super) struct Gemm {
    pub table: Rows,
    pub limbs: Rows,
    pub depth: usize,
    pub to: Address,
}

/// A device with memory of its own, and [`STREAMS`] queues of work.
pub(super) trait Backend: Send + Sync {
    /// The number of bytes that can still be allocated.
    fn free_memory(&self) -> Result<usize, GpuError>;

    /// Allocates memory, whose contents are rubbish.
    fn allocate(&self, bytes: usize) -> Result<Address, GpuError>;

    /// Waits for all work, and then frees a buffer.
    ///
    /// # Safety
    /// This backend must have allocated the buffer, and nothing may use it afterwards.
    unsafe fn free(&self, buffer: Address);

    /// Waits for the stream, has `fill` write at most [`STAGING_BYTES`], and queues their copy.
    ///
    /// # Safety
    /// The bytes at `to` must be inside a live buffer of this backend until the work has been waited for.
    unsafe fn upload(&self, stream: usize, to: Address, bytes: usize, fill: &dyn Fn(&mut [u8]))
    -> Result<(), GpuError>;

    /// Queues a function of `limbs.cu`.
    ///
    /// # Safety
    /// All that the function reads and writes must be inside live buffers of this backend until the work has been
    /// waited for.
    unsafe fn launch(&self, stream: usize, function: Function, arguments: Arguments) -> Result<(), GpuError>;

    /// Queues a product of signed bytes.
    ///
    /// # Safety
    /// Both operands and the result must be inside live buffers of this backend until the work has been waited for.
    unsafe fn gemm(&self, stream: usize, gemm: Gemm) -> Result<(), GpuError>;

    /// Waits for every stream.
    fn wait(&self) -> Result<(), GpuError>;

    /// Copies to the host what finished work has left.
    ///
    /// # Safety
    /// The numbers at `from` must be inside a live buffer of this backend.
    unsafe fn download(&self, from: Address, into: &mut [u32]) -> Result<(), GpuError>;
}

/// Memory on the device, freed when it is dropped.
pub(super) struct Buffer {
    pub backend: Arc<dyn Backend>,
    start: Address,
}

impl Buffer {
    /// Allocates a buffer, whose contents are rubbish. It takes at least one byte, since a device may refuse none.
    pub fn new(backend: &Arc<dyn Backend>, bytes: usize) -> Result<Self, GpuError> {
        Ok(Self { start: backend.allocate(bytes.max(1))?, backend: backend.clone() })
    }

    /// The address of the byte at `offset`.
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
