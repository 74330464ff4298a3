//! The real backend: the CUDA driver, and cuBLAS for the product on int8 tensor cores.

use std::sync::{Arc, Mutex, PoisonError};

use cudarc::cublas::sys::{cublasComputeType_t, cublasGemmAlgo_t, cublasOperation_t, cudaDataType};
use cudarc::cublas::{self, CudaBlas};
use cudarc::driver::{self, CudaContext, CudaFunction, CudaStream, LaunchConfig, PinnedHostSlice, PushKernelArg};
use cudarc::nvrtc::Ptx;

use super::GpuError;
use super::backend::{Address, Arguments, BLOCK_THREADS, Backend, FUNCTIONS, Function, Gemm, STAGING_BYTES, STREAMS};
use super::libraries::{self, Library};

// SAFETY: it is `repr(C)`, and plain numbers without padding.
unsafe impl driver::DeviceRepr for Arguments {}

pub(super) struct Cuda {
    pub context: Arc<CudaContext>,
    functions: Vec<CudaFunction>,
    streams: Vec<Stream>,
}

struct Stream {
    queue: Arc<CudaStream>,
    blas: CudaBlas,
    /// Only a copy from pinned memory runs while the host goes on.
    staging: Mutex<PinnedHostSlice<u8>>,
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
    pub fn open(ordinal: usize) -> Result<Self, GpuError> {
        count()?;
        Library::Cublas.require()?;
        let context = CudaContext::new(ordinal).map_err(GpuError::of("start"))?;
        let code = libraries::compile(context.compute_capability().map_err(GpuError::of("start"))?)?;
        let module = context.load_module(Ptx::from_binary(code)).map_err(GpuError::of("load the kernels"))?;
        let functions = FUNCTIONS.iter().map(|name| module.load_function(name)).collect::<Result<_, _>>();
        let stream = |_| {
            let queue = context.new_stream().map_err(GpuError::of("make a stream"))?;
            let blas = CudaBlas::new(queue.clone()).map_err(GpuError::of("start cuBLAS"))?;
            // SAFETY: the memory is set just below, before anything reads it.
            let mut staging = unsafe { context.alloc_pinned(STAGING_BYTES) }.map_err(GpuError::of("pin memory"))?;
            // SAFETY: it has that many bytes.
            unsafe {
                std::ptr::write_bytes::<u8>(staging.as_mut_ptr().map_err(GpuError::of("pin memory"))?, 0, STAGING_BYTES)
            };
            Ok(Stream { queue, blas, staging: Mutex::new(staging) })
        };
        let streams = (0..STREAMS).map(stream).collect::<Result<_, GpuError>>()?;
        Ok(Self { functions: functions.map_err(GpuError::of("load the kernels"))?, streams, context })
    }

    /// Raw calls act on the context of the thread that makes them.
    fn bind(&self) -> Result<(), GpuError> {
        self.context.bind_to_thread().map_err(GpuError::of("enter its context"))
    }
}

impl Backend for Cuda {
    fn free_memory(&self) -> Result<usize, GpuError> {
        self.bind()?;
        Ok(self.context.mem_get_info().map_err(GpuError::of("measure its memory"))?.0)
    }

    fn allocate(&self, bytes: usize) -> Result<Address, GpuError> {
        self.bind()?;
        // SAFETY: the host never reads this memory, and the kernels write it before they read it.
        unsafe { driver::result::malloc_sync(bytes) }.map_err(GpuError::of("allocate memory"))
    }

    unsafe fn free(&self, buffer: Address) {
        // A device that has failed can't free either, and its next use reports that.
        let _ = self.bind().and_then(|()| self.wait());
        // SAFETY: the caller's promise, and no queued work is left.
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
        let mut staging = staging.lock().unwrap_or_else(PoisonError::into_inner);
        queue.synchronize().map_err(GpuError::of("compute"))?;
        let staging = &mut staging.as_mut_slice().map_err(GpuError::of("copy"))?[..bytes];
        fill(staging);
        self.bind()?;
        // SAFETY: the caller's promise for `to`. The staging memory changes again only after this stream is waited for.
        unsafe { driver::result::memcpy_htod_async(to, staging, queue.cu_stream()) }.map_err(GpuError::of("copy"))
    }

    unsafe fn launch(&self, stream: usize, function: Function, arguments: Arguments) -> Result<(), GpuError> {
        let grid = LaunchConfig {
            grid_dim: (arguments.blocks(), 1, 1),
            block_dim: (BLOCK_THREADS, 1, 1),
            shared_mem_bytes: 0,
        };
        let mut launch = self.streams[stream].queue.launch_builder(&self.functions[function as usize]);
        // SAFETY: every function takes one `Arguments`, whose addresses the caller vouches for.
        unsafe { launch.arg(&arguments).launch(grid) }.map(drop).map_err(GpuError::of("launch a kernel"))
    }

    unsafe fn gemm(&self, stream: usize, Gemm { table, limbs, depth, to }: Gemm) -> Result<(), GpuError> {
        self.bind()?;
        let (one, zero) = (1i32, 0i32);
        // cuBLAS counts by columns, so our rows are its columns, and limbsᵀ × table comes out table row by table row.
        // SAFETY: the caller's promise for the addresses. The two scalars are read before the call returns.
        let queued = unsafe {
            cublas::result::gemm_ex(
                *self.streams[stream].blas.handle(),
                cublasOperation_t::CUBLAS_OP_T,
                cublasOperation_t::CUBLAS_OP_N,
                limbs.count as i32,
                table.count as i32,
                depth as i32,
                (&raw const one).cast(),
                limbs.start as _,
                cudaDataType::CUDA_R_8I,
                limbs.stride as i32,
                table.start as _,
                cudaDataType::CUDA_R_8I,
                table.stride as i32,
                (&raw const zero).cast(),
                to as _,
                cudaDataType::CUDA_R_32I,
                limbs.count as i32,
                cublasComputeType_t::CUBLAS_COMPUTE_32I,
                cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        };
        queued.map_err(GpuError::of("multiply"))
    }

    fn wait(&self) -> Result<(), GpuError> {
        self.streams.iter().try_for_each(|stream| stream.queue.synchronize()).map_err(GpuError::of("compute"))
    }

    unsafe fn download(&self, from: Address, into: &mut [u32]) -> Result<(), GpuError> {
        self.bind()?;
        // SAFETY: the caller's promise, and the call returns once the copy is done.
        unsafe { driver::result::memcpy_dtoh_sync(into, from) }.map_err(GpuError::of("copy"))
    }
}
