//! The user's choice between the CPU and a GPU.

use super::Gpu;
use super::error::GpuError;

/// Where a user wants products made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Device {
    /// On a GPU if one can be used, and otherwise on the CPU.
    #[default]
    Auto,
    /// On the CPU.
    Cpu,
    /// On a GPU, or not at all.
    Cuda,
}

impl Device {
    /// This process's GPU, if it is to be used. With [`Device::Auto`], `passed_over` hears of a GPU that is there but
    /// can't be used.
    pub fn gpu(self, passed_over: impl FnOnce(GpuError)) -> Result<Option<&'static Gpu>, GpuError> {
        match self {
            Self::Cpu => Ok(None),
            Self::Cuda => Gpu::first().map(Some),
            Self::Auto => match Gpu::first() {
                Ok(gpu) => Ok(Some(gpu)),
                Err(GpuError::Absent(_)) => Ok(None),
                Err(error) => {
                    passed_over(error);
                    Ok(None)
                }
            },
        }
    }
}
