//! NVIDIA's libraries, which are loaded at run time. `cudarc` panics where one is missing, so each is looked for first.

use std::ffi::CString;

use cudarc::nvrtc;

use super::GpuError;

#[derive(Clone, Copy)]
pub(super) enum Library {
    Driver,
    Nvrtc,
    Cublas,
    Nccl,
}

impl Library {
    pub fn require(self) -> Result<(), GpuError> {
        // SAFETY: these only load a library, which runs NVIDIA's own initialisers.
        let (is_present, name) = unsafe {
            match self {
                Self::Driver => (cudarc::driver::sys::is_culib_present(), "libcuda"),
                Self::Nvrtc => (nvrtc::sys::is_culib_present(), "libnvrtc"),
                Self::Cublas => (cudarc::cublas::sys::is_culib_present(), "libcublas"),
                Self::Nccl => (cudarc::nccl::sys::is_culib_present(), "libnccl"),
            }
        };
        match self {
            _ if is_present => Ok(()),
            Self::Driver => Err(GpuError::Absent("the NVIDIA driver (libcuda) isn't installed".into())),
            _ => Err(GpuError::Library(name)),
        }
    }
}

/// `limbs.cu` as machine code for one kind of GPU. Unlike PTX, that loads on a driver older than the compiler.
pub(super) fn compile((major, minor): (i32, i32)) -> Result<Vec<u8>, GpuError> {
    Library::Nvrtc.require()?;
    let source = CString::new(include_str!("limbs.cu")).map_err(GpuError::of("read the kernels"))?;
    let program = nvrtc::result::create_program(&source, Some(c"limbs.cu")).map_err(GpuError::of("start NVRTC"))?;
    // SAFETY: the program and its source live until the end of the block, and `code` has the size that NVRTC asks for.
    unsafe {
        let (mut code, mut size) = (Vec::new(), 0);
        let compiled = nvrtc::result::compile_program(program, &[format!("--gpu-architecture=sm_{major}{minor}")])
            .and_then(|()| nvrtc::sys::nvrtcGetCUBINSize(program, &mut size).result())
            .and_then(|()| {
                code.resize(size, 0u8);
                nvrtc::sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result()
            });
        let log = nvrtc::result::get_program_log(program).unwrap_or_default();
        let _ = nvrtc::result::destroy_program(program);
        let log: Vec<u8> = log.iter().map(|letter| letter.to_ne_bytes()[0]).filter(|letter| *letter != 0).collect();
        let reason = |error| format!("{error:?} for sm_{major}{minor}: {}", String::from_utf8_lossy(&log));
        compiled
            .map(|()| code)
            .map_err(|error| GpuError::Failed { action: "compile the kernels", reason: reason(error) })
    }
}
