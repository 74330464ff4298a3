//! The errors of GPUs and of NVIDIA's libraries.

/// Why a GPU can't be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GpuError {
    /// There is no GPU, or no driver for one, for the reason given.
    #[error("there is no CUDA GPU: {0}")]
    Absent(String),
    /// There is a GPU, but the library of this name can't be loaded.
    #[error(
        "{0} can't be loaded: put CUDA 12 or 13 and NCCL on the library path, or install the Python package's `cuda` extra"
    )]
    Library(&'static str),
    /// A call to the driver or to a library failed.
    #[error("the GPU failed to {action}: {reason}")]
    Failed {
        /// What the GPU was asked to do.
        action: &'static str,
        /// What the library said.
        reason: String,
    },
}

impl GpuError {
    /// A function for `map_err` that turns a library's error into a failure to do `action`.
    pub(super) fn failed_to<E: std::fmt::Debug>(action: &'static str) -> impl Fn(E) -> Self {
        move |error| Self::Failed { action, reason: format!("{error:?}") }
    }
}
