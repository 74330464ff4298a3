//! A backend on the CPU that runs `limbs.cu` itself, and is as unforgiving as a device may be: its memory is limited
//! and starts as rubbish, its sums saturate, and queued work runs only when it is waited for.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, LazyLock};

use libloading::Library;
use parking_lot::Mutex;

use super::backend::{Address, Arguments, BLOCK_THREADS, Backend, Function, Gemm, Rows, STAGING_BYTES, STREAMS};
use super::error::GpuError;

/// Bytes after each buffer that nothing may write.
const GUARD: usize = 256;
/// The byte that fresh memory and the guards are filled with.
const RUBBISH: u8 = 0xa5;

/// `limbs.cu`, compiled for the CPU by way of `shim.cpp`.
static SHIM: LazyLock<Library> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/gpu/shim.cpp");
    let object = folder.path().join("shim.so");
    let mut compiler = Command::new(std::env::var("CC").unwrap_or("cc".into()));
    compiler.args(["-O2", "-shared", "-fPIC", source, "-o"]).arg(&object);
    assert!(compiler.status().unwrap().success());
    // SAFETY: it is our own code, without initialisers.
    unsafe { Library::new(&object).unwrap() }
});

/// The signature of each function of `limbs.cu`.
type DeviceFunction = unsafe extern "C" fn(Arguments);
/// The signature of the shim's `launch`, which takes the numbers of blocks and of threads in a block.
type Launcher = unsafe extern "C" fn(DeviceFunction, &Arguments, u32, u32);

/// What waits in a stream's queue.
enum Work {
    Copy { to: Address, bytes: Vec<u8> },
    Launch { function: Function, arguments: Arguments },
    Gemm(Gemm),
}

/// A stand-in's memory and queues, and counts of what it was asked to do.
#[derive(Default)]
pub struct State {
    /// The live buffers by their addresses, each followed by its guard.
    buffers: BTreeMap<Address, Vec<u8>>,
    queues: [Vec<Work>; STREAMS],
    /// How many products of bytes have run.
    pub gemms: usize,
    /// How many bytes have been uploaded.
    pub uploaded: usize,
    /// How often a copy was queued while the other stream still had work.
    pub overlaps: usize,
}

/// A device that is simulated on the CPU.
pub struct StandIn {
    /// The size of the device's memory, in bytes.
    memory: usize,
    pub state: Mutex<State>,
}

impl StandIn {
    /// A device with so many bytes of memory, all free.
    pub fn new(memory: usize) -> Arc<Self> {
        Arc::new(Self { memory, state: Mutex::default() })
    }

    /// This device as a product takes it.
    pub fn backend(self: &Arc<Self>) -> Arc<dyn Backend> {
        self.clone()
    }
}

impl State {
    /// The number of bytes in live buffers.
    pub fn used(&self) -> usize {
        self.buffers.values().map(|buffer| buffer.len() - GUARD).sum()
    }

    /// A range of the device's memory. It panics unless the range is inside one live buffer.
    fn bytes(&mut self, start: Address, length: usize) -> &mut [u8] {
        let (base, buffer) = self.buffers.range_mut(..=start).next_back().unwrap();
        let end = buffer.len() - GUARD;
        &mut buffer[..end][(start - base) as usize..][..length]
    }

    /// Runs all the work in one stream's queue.
    fn drain(&mut self, stream: usize) {
        for work in std::mem::take(&mut self.queues[stream]) {
            match work {
                Work::Copy { to, bytes } => self.bytes(to, bytes.len()).copy_from_slice(&bytes),
                Work::Gemm(gemm) => self.gemm(gemm),
                // SAFETY: these are the signatures in the shim. The guards catch a kernel that writes too far.
                Work::Launch { function, arguments } => unsafe {
                    let name: &str = function.into();
                    let function = SHIM.get::<DeviceFunction>(name).unwrap();
                    let launch = SHIM.get::<Launcher>("launch").unwrap();
                    launch(*function, &arguments, arguments.blocks(), BLOCK_THREADS);
                },
            }
        }
    }

    /// Does what cuBLAS would, and insists on the sizes that tensor cores want.
    fn gemm(&mut self, Gemm { table, limbs, depth, to }: Gemm) {
        let sizes = [table.count, table.stride, table.start as usize, limbs.count, limbs.stride, depth];
        assert!(sizes.iter().all(|size| size % 16 == 0), "{sizes:?}");
        self.gemms += 1;
        let table = self.copy_rows(table, depth);
        let limbs = self.copy_rows(limbs, depth);
        let mut sums = Vec::new();
        for row in &table {
            for limb_row in &limbs {
                sums.extend(saturating_dot(row, limb_row).to_le_bytes());
            }
        }
        self.bytes(to, sums.len()).copy_from_slice(&sums);
    }

    /// The first `depth` bytes of each of `rows`.
    fn copy_rows(&mut self, rows: Rows, depth: usize) -> Vec<Vec<u8>> {
        (0..rows.count).map(|row| self.bytes(rows.start + (row * rows.stride) as u64, depth).to_vec()).collect()
    }
}

/// The dot product of two rows of signed bytes. It saturates, as cuBLAS's may.
fn saturating_dot(left: &[u8], right: &[u8]) -> i32 {
    let exact: i64 = left.iter().zip(right).map(|(a, b)| i64::from(*a as i8) * i64::from(*b as i8)).sum();
    exact.clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

impl Backend for StandIn {
    fn free_memory(&self) -> Result<usize, GpuError> {
        Ok(self.memory - self.state.lock().used())
    }

    fn allocate(&self, bytes: usize) -> Result<Address, GpuError> {
        if bytes > self.free_memory()? {
            return Err(GpuError::failed_to("allocate memory")(bytes));
        }
        let mut buffer = vec![RUBBISH; bytes + GUARD];
        let start = buffer.as_mut_ptr().expose_provenance() as Address;
        self.state.lock().buffers.insert(start, buffer);
        Ok(start)
    }

    unsafe fn free(&self, buffer: Address) {
        self.wait().unwrap();
        let bytes = self.state.lock().buffers.remove(&buffer).unwrap();
        assert!(bytes.ends_with(&[RUBBISH; GUARD]));
    }

    unsafe fn upload(
        &self,
        stream: usize,
        to: Address,
        bytes: usize,
        fill: &dyn Fn(&mut [u8]),
    ) -> Result<(), GpuError> {
        assert!(bytes <= STAGING_BYTES);
        let mut staging = vec![RUBBISH; bytes];
        fill(&mut staging);
        let mut state = self.state.lock();
        state.drain(stream);
        state.uploaded += bytes;
        state.overlaps += usize::from(!state.queues[1 - stream].is_empty());
        state.queues[stream].push(Work::Copy { to, bytes: staging });
        Ok(())
    }

    unsafe fn launch(&self, stream: usize, function: Function, arguments: Arguments) -> Result<(), GpuError> {
        assert!(arguments.threads > 0);
        self.state.lock().queues[stream].push(Work::Launch { function, arguments });
        Ok(())
    }

    unsafe fn gemm(&self, stream: usize, gemm: Gemm) -> Result<(), GpuError> {
        self.state.lock().queues[stream].push(Work::Gemm(gemm));
        Ok(())
    }

    fn wait(&self) -> Result<(), GpuError> {
        // The last stream goes first, which shows up work that relies on the first stream's without waiting for it.
        for stream in (0..STREAMS).rev() {
            self.state.lock().drain(stream);
        }
        Ok(())
    }

    unsafe fn download(&self, from: Address, into: &mut [u32]) -> Result<(), GpuError> {
        let mut state = self.state.lock();
        let bytes = state.bytes(from, size_of_val(into)).as_chunks().0;
        for (number, bytes) in into.iter_mut().zip(bytes) {
            *number = u32::from_le_bytes(*bytes);
        }
        Ok(())
    }
}
