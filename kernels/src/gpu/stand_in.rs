//! A backend on the CPU that runs `limbs.cu` itself, and is as unforgiving as a device may be: its memory is limited
//! and starts as rubbish, its sums saturate, and queued work runs only when it is waited for.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use libloading::Library;

use super::GpuError;
use super::backend::*;

/// Bytes after each buffer that nothing may write.
const GUARD: usize = 256;
const RUBBISH: u8 = 0xa5;

static SHIM: LazyLock<Library> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let (source, object) = (concat!(env!("CARGO_MANIFEST_DIR"), "/src/gpu/shim.cpp"), folder.path().join("shim.so"));
    let mut compiler = Command::new(std::env::var("CC").unwrap_or("cc".into()));
    assert!(compiler.args(["-O2", "-shared", "-fPIC", source, "-o"]).arg(&object).status().unwrap().success());
    // SAFETY: it is our own code, without initialisers.
    unsafe { Library::new(&object).unwrap() }
});

enum Work {
    Copy(Address, Vec<u8>),
    Launch(Function, Arguments),
    Gemm(Gemm),
}

#[derive(Default)]
pub struct State {
    buffers: BTreeMap<Address, Vec<u8>>,
    queues: [Vec<Work>; STREAMS],
    pub gemms: usize,
    pub uploaded: usize,
    /// How often a copy was queued while the other stream still had work.
    pub overlaps: usize,
}

pub struct StandIn {
    pub memory: usize,
    pub state: Mutex<State>,
}

impl State {
    pub fn used(&self) -> usize {
        self.buffers.values().map(|buffer| buffer.len() - GUARD).sum()
    }

    fn bytes(&mut self, start: Address, length: usize) -> &mut [u8] {
        let (base, buffer) = self.buffers.range_mut(..=start).next_back().unwrap();
        let end = buffer.len() - GUARD;
        &mut buffer[..end][(start - base) as usize..][..length]
    }

    fn drain(&mut self, stream: usize) {
        for work in std::mem::take(&mut self.queues[stream]) {
            match work {
                Work::Copy(to, bytes) => self.bytes(to, bytes.len()).copy_from_slice(&bytes),
                Work::Gemm(gemm) => self.gemm(gemm),
                // SAFETY: these are the signatures in the shim. The guards catch a kernel that writes too far.
                Work::Launch(function, arguments) => unsafe {
                    type Kernel = unsafe extern "C" fn(Arguments);
                    let kernel = SHIM.get::<Kernel>(FUNCTIONS[function as usize]).unwrap();
                    let launch = SHIM.get::<unsafe extern "C" fn(Kernel, &Arguments, u32, u32)>("launch").unwrap();
                    launch(*kernel, &arguments, arguments.blocks(), BLOCK_THREADS);
                },
            }
        }
    }

    fn gemm(&mut self, Gemm { table, limbs, depth, to }: Gemm) {
        let sizes = [table.count, table.stride, table.start as usize, limbs.count, limbs.stride, depth];
        assert!(sizes.iter().all(|size| size % 16 == 0), "{sizes:?}");
        self.gemms += 1;
        let mut rows = |rows: Rows| -> Vec<Vec<u8>> {
            (0..rows.count).map(|row| self.bytes(rows.start + (row * rows.stride) as u64, depth).to_vec()).collect()
        };
        let (table, limbs) = (rows(table), rows(limbs));
        let dot = |a: &[u8], b: &[u8]| {
            let exact: i64 = a.iter().zip(b).map(|(a, b)| i64::from(*a as i8) * i64::from(*b as i8)).sum();
            (exact.clamp(i32::MIN.into(), i32::MAX.into()) as i32).to_le_bytes()
        };
        let sums: Vec<u8> = table.iter().flat_map(|row| limbs.iter().flat_map(|limb| dot(row, limb))).collect();
        self.bytes(to, sums.len()).copy_from_slice(&sums);
    }
}

impl Backend for StandIn {
    fn free_memory(&self) -> Result<usize, GpuError> {
        Ok(self.memory - self.state.lock().unwrap().used())
    }

    fn allocate(&self, bytes: usize) -> Result<Address, GpuError> {
        if bytes > self.free_memory()? {
            return Err(GpuError::of("allocate memory")(bytes));
        }
        let mut buffer = vec![RUBBISH; bytes + GUARD];
        let start = buffer.as_mut_ptr().expose_provenance() as Address;
        self.state.lock().unwrap().buffers.insert(start, buffer);
        Ok(start)
    }

    unsafe fn free(&self, buffer: Address) {
        self.wait().unwrap();
        assert!(self.state.lock().unwrap().buffers.remove(&buffer).unwrap().ends_with(&[RUBBISH; GUARD]));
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
        let mut state = self.state.lock().unwrap();
        state.drain(stream);
        state.uploaded += bytes;
        state.overlaps += usize::from(!state.queues[1 - stream].is_empty());
        state.queues[stream].push(Work::Copy(to, staging));
        Ok(())
    }

    unsafe fn launch(&self, stream: usize, function: Function, arguments: Arguments) -> Result<(), GpuError> {
        assert!(arguments.threads > 0);
        self.state.lock().unwrap().queues[stream].push(Work::Launch(function, arguments));
        Ok(())
    }

    unsafe fn gemm(&self, stream: usize, gemm: Gemm) -> Result<(), GpuError> {
        self.state.lock().unwrap().queues[stream].push(Work::Gemm(gemm));
        Ok(())
    }

    fn wait(&self) -> Result<(), GpuError> {
        (0..STREAMS).rev().for_each(|stream| self.state.lock().unwrap().drain(stream));
        Ok(())
    }

    unsafe fn download(&self, from: Address, into: &mut [u32]) -> Result<(), GpuError> {
        let mut state = self.state.lock().unwrap();
        let bytes = state.bytes(from, 4 * into.len()).as_chunks().0;
        into.iter_mut().zip(bytes).for_each(|(number, bytes)| *number = u32::from_le_bytes(*bytes));
        Ok(())
    }
}
