//! NVIDIA's libraries, which are loaded at run time. `cudarc` panics where one is missing, so each is looked for first.

use std::ffi::CString;

use cudarc::nvrtc;
use strum::IntoStaticStr;

use super::error::GpuError;

/// One of NVIDIA's shared libraries, with the name that errors give it.
#[derive(Clone, Copy, IntoStaticStr)]
pub(super) enum Library {
    /// The driver, without which there is no GPU.
    #[strum(serialize = "libcuda")]
    Driver,
    /// The compiler, for `limbs.cu`.
    #[strum(serialize = "libnvrtc")]
    Nvrtc,
    /// Linear algebra, for the product of bytes.
    #[strum(serialize = "libcublas")]
    Cublas,
    /// Communication, for sums across GPUs.
    #[strum(serialize = "libnccl")]
    Nccl,
}

impl Library {
    /// Checks that the library can be loaded. It must be called before any of the library's functions.
    pub fn require(self) -> Result<(), GpuError> {
        if self.is_present() {
            return Ok(());
        }
        match self {
            Self::Driver => Err(GpuError::Absent("the NVIDIA driver (libcuda) isn't installed".into())),
            Self::Nvrtc | Self::Cublas | Self::Nccl => Err(GpuError::Library(self.into())),
        }
    }

    fn is_present(self) -> bool {
        // SAFETY: these only load a library, which runs NVIDIA's own initialisers.
        unsafe {
            match self {
                Self::Driver => cudarc::driver::sys::is_culib_present(),
                Self::Nvrtc => nvrtc::sys::is_culib_present(),
                Self::Cublas => cudarc::cublas::sys::is_culib_present(),
                Self::Nccl => cudarc::nccl::sys::is_culib_present(),
            }
        }
    }
}

/// `limbs.cu` as machine code for GPUs of one compute capability. Unlike PTX, that loads on a driver older than the
/// compiler.
pub(super) fn compile((major, minor): (i32, i32)) -> Result<Vec<u8>, GpuError> {
    Library::Nvrtc.require()?;
    let architecture = format!("sm_{major}{minor}");
    let source = CString::new(include_str!("limbs.cu")).map_err(GpuError::failed_to("read the kernels"))?;
    let program =
        nvrtc::result::create_program(&source, Some(c"limbs.cu")).map_err(GpuError::failed_to("start NVRTC"))?;
    // SAFETY: the program lives until it is destroyed below, and its source until this function returns.
    let code = unsafe { machine_code(program, &architecture) };
    // SAFETY: the program hasn't been destroyed yet.
    let log = unsafe { nvrtc::result::get_program_log(program) }.unwrap_or_default();
    // SAFETY: the program is destroyed only here, and isn't used again.
    let _ = unsafe { nvrtc::result::destroy_program(program) };

    code.map_err(|error| {
        let log: Vec<u8> = log.iter().map(|letter| letter.to_ne_bytes()[0]).filter(|letter| *letter != 0).collect();
        let reason = format!("{error:?} for {architecture}: {}", String::from_utf8_lossy(&log));
        GpuError::Failed { action: "compile the kernels", reason }
    })
}

/// Compiles a program for an architecture such as `sm_90`, and returns its machine code.
///
/// # Safety
/// The program and its source must be live.
unsafe fn machine_code(
    program: nvrtc::sys::nvrtcProgram,
    architecture: &str,
) -> Result<Vec<u8>, nvrtc::result::NvrtcError> {
    // SAFETY: the caller vouches for the program, and `code` has the size that NVRTC asks for.
    unsafe {
        nvrtc::result::compile_program(program, &[format!("--gpu-architecture={architecture}")])?;
        let mut size = 0;
        nvrtc::sys::nvrtcGetCUBINSize(program, &mut size).result()?;
        let mut code = vec![0u8; size];
        nvrtc::sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result()?;
        Ok(code)
    }
}
