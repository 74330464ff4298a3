//! The real backend: the CUDA driver, and cuBLAS for the product on int8 tensor cores.

use std::sync::Arc;

use cudarc::cublas::sys::{cublasComputeType_t, cublasGemmAlgo_t, cublasOperation_t, cudaDataType};
use cudarc::cublas::{self, CudaBlas};
use cudarc::driver::{self, CudaContext, CudaFunction, CudaStream, LaunchConfig, PinnedHostSlice, PushKernelArg};
use cudarc::nvrtc::Ptx;
use parking_lot::Mutex;
use strum::VariantNames;

use super::backend::{Address, Arguments, BLOCK_THREADS, Backend, Function, Gemm, STAGING_BYTES, STREAMS};
use super::error::GpuError;
use super::libraries::{self, Library};

// SAFETY: it is `repr(C)`, and plain numbers without padding.
unsafe impl driver::DeviceRepr for Arguments {}

/// A GPU as the CUDA driver gives it, with the functions of `limbs.cu` loaded.
pub(super) struct Cuda {
    pub context: Arc<CudaContext>,
    /// The loaded functions, in the order of [`Function`]'s variants.
    functions: Vec<CudaFunction>,
    streams: Vec<Stream>,
}

/// A queue of work, with a cuBLAS handle and staging memory of its own.
struct Stream {
    queue: Arc<CudaStream>,
    blas: CudaBlas,
    /// Where an upload is put together. Only a copy from pinned memory runs while the host goes on.
    staging: Mutex<PinnedHostSlice<u8>>,
}

impl Stream {
    fn new(context: &Arc<CudaContext>) -> Result<Self, GpuError> {
        let queue = context.new_stream().map_err(GpuError::failed_to("make a stream"))?;
        let blas = CudaBlas::new(queue.clone()).map_err(GpuError::failed_to("start cuBLAS"))?;
        // SAFETY: the memory is set just below, before anything reads it.
        let mut staging = unsafe { context.alloc_pinned(STAGING_BYTES) }.map_err(GpuError::failed_to("pin memory"))?;
        let start = staging.as_mut_ptr().map_err(GpuError::failed_to("pin memory"))?;
        // SAFETY: the staging memory has that many bytes.
        unsafe { std::ptr::write_bytes::<u8>(start, 0, STAGING_BYTES) };
        Ok(Self { queue, blas, staging: Mutex::new(staging) })
    }
}

/// How many GPUs this process sees: at least one.
pub(super) fn count() -> Result<usize, GpuError> {
    Library::Driver.require()?;
    match CudaContext::device_count() {
        Ok(count) if count > 0 => Ok(count as usize),
        Ok(_) => Err(GpuError::Absent("the NVIDIA driver sees none".into())),
        Err(error) => Err(GpuError::Absent(format!("the NVIDIA driver says {:?}", error.0))),
    }
}

impl Cuda {
    /// Starts the GPU of this number, compiles `limbs.cu` for it, and makes its streams.
    pub fn open(ordinal: usize) -> Result<Self, GpuError> {
        // Without a GPU, that is the error to give, whichever libraries are missing too.
        count()?;
        Library::Cublas.require()?;
        let context = CudaContext::new(ordinal).map_err(GpuError::failed_to("start"))?;
        let capability = context.compute_capability().map_err(GpuError::failed_to("start"))?;
        let code = libraries::compile(capability)?;
        let module = context.load_module(Ptx::from_binary(code)).map_err(GpuError::failed_to("load the kernels"))?;
        let functions = Function::VARIANTS
            .iter()
            .map(|name| module.load_function(name))
            .collect::<Result<_, _>>()
            .map_err(GpuError::failed_to("load the kernels"))?;
        let streams = (0..STREAMS).map(|_| Stream::new(&context)).collect::<Result<_, _>>()?;
        Ok(Self { context, functions, streams })
    }

    /// Makes this GPU's context the calling thread's. Raw calls act on the context of the thread that makes them.
    fn bind(&self) -> Result<(), GpuError> {
        self.context.bind_to_thread().map_err(GpuError::failed_to("enter its context"))
    }
}

impl Backend for Cuda {
    fn free_memory(&self) -> Result<usize, GpuError> {
        self.bind()?;
        let (free, _total) = self.context.mem_get_info().map_err(GpuError::failed_to("measure its memory"))?;
        Ok(free)
    }

    fn allocate(&self, bytes: usize) -> Result<Address, GpuError> {
        self.bind()?;
        // SAFETY: the host never reads this memory, and the kernels write it before they read it.
        unsafe { driver::result::malloc_sync(bytes) }.map_err(GpuError::failed_to("allocate memory"))
    }

    unsafe fn free(&self, buffer: Address) {
        // A device that has failed can't free either, and its next use reports that.
        let _ = self.bind().and_then(|()| self.wait());
        // SAFETY: the caller vouches for the buffer, and no queued work is left.
        let _ = unsafe { driver::result::free_sync(buffer) };
    }

    unsafe fn upload(
        &self,
        stream: usize,
        to: Address,
        bytes: usize,
        fill: &dyn Fn(&mut [u8]),
    ) -> Result<(), GpuError> {
        let Stream { queue, staging, .. } = &self.streams[stream];
        let mut staging = staging.lock();
        queue.synchronize().map_err(GpuError::failed_to("compute"))?;
        let staging = &mut staging.as_mut_slice().map_err(GpuError::failed_to("copy"))?[..bytes];
        fill(staging);
        self.bind()?;
        // SAFETY: the caller vouches for `to`. The staging memory changes again only after this stream is
        // waited for.
        unsafe { driver::result::memcpy_htod_async(to, staging, queue.cu_stream()) }
            .map_err(GpuError::failed_to("copy"))
    }

    unsafe fn launch(&self, stream: usize, function: Function, arguments: Arguments) -> Result<(), GpuError> {
        let grid = LaunchConfig {
            grid_dim: (arguments.blocks(), 1, 1),
            block_dim: (BLOCK_THREADS, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut launch = self.streams[stream].queue.launch_builder(&self.functions[function as usize]);
        // SAFETY: every function takes one `Arguments`, whose addresses the caller vouches for.
        unsafe { launch.arg(&arguments).launch(grid) }.map(drop).map_err(GpuError::failed_to("launch a kernel"))
    }

    unsafe fn gemm(&self, stream: usize, Gemm { table, limbs, depth, to }: Gemm) -> Result<(), GpuError> {
        self.bind()?;
        // cuBLAS computes alpha × product + beta × what was there.
        let alpha = 1i32;
        let beta = 0i32;
        // cuBLAS counts by columns, so our rows are its columns, and limbsᵀ × table comes out table row by table row.
        // SAFETY: the caller vouches for the addresses. The two scalars are read before the call returns.
        let queued = unsafe {
            cublas::result::gemm_ex(
                *self.streams[stream].blas.handle(),
                cublasOperation_t::CUBLAS_OP_T,
                cublasOperation_t::CUBLAS_OP_N,
                limbs.count as i32,
                table.count as i32,
                depth as i32,
                (&raw const alpha).cast(),
                limbs.start as _,
                cudaDataType::CUDA_R_8I,
                limbs.stride as i32,
                table.start as _,
                cudaDataType::CUDA_R_8I,
                table.stride as i32,
                (&raw const beta).cast(),
                to as _,
                cudaDataType::CUDA_R_32I,
                limbs.count as i32,
                cublasComputeType_t::CUBLAS_COMPUTE_32I,
                cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        };
        queued.map_err(GpuError::failed_to("multiply"))
    }

    fn wait(&self) -> Result<(), GpuError> {
        self.streams.iter().try_for_each(|stream| stream.queue.synchronize()).map_err(GpuError::failed_to("compute"))
    }

    unsafe fn download(&self, from: Address, into: &mut [u32]) -> Result<(), GpuError> {
        self.bind()?;
        // SAFETY: the caller vouches for `from`, and the call returns once the copy is done.
        unsafe { driver::result::memcpy_dtoh_sync(into, from) }.map_err(GpuError::failed_to("copy"))
    }
}
