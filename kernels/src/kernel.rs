//! Choosing the instructions, once, at run time.

use std::fmt;

use crate::isa::{self, Routines};

/// A set of instructions that this CPU has. There is no way to make one that it lacks.
#[derive(Clone, Copy)]
pub struct Kernel(pub(crate) &'static Routines);

/// The kernel asked for is unknown, or this CPU lacks it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("no kernel {name:?} runs on this CPU\n  help: unset SOTTO_KERNEL, or set it to one of: {available}")]
pub struct KernelError {
    name: String,
    available: String,
}

impl Kernel {
    /// The kernel that `SOTTO_KERNEL` names, or else the fastest that this CPU has.
    pub fn detect() -> Result<Self, KernelError> {
        match std::env::var_os("SOTTO_KERNEL") {
            Some(name) if !name.is_empty() => Self::named(&name.to_string_lossy()),
            _ => Ok(Self::available().next().unwrap_or(Self(&isa::portable::ROUTINES))),
        }
    }

    /// Every kernel that this CPU has, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        isa::ALL.iter().filter(|routines| (routines.is_supported)()).map(|routines| Self(routines))
    }

    /// The kernel of this name: `avx512vnni`, `avx512bw`, `avx2`, `neon` or `portable`. Case, dashes and underscores
    /// don't matter, and `avx512` is the better of the two.
    pub fn named(name: &str) -> Result<Self, KernelError> {
        let wanted = name.to_ascii_lowercase().replace(['-', '_'], "");
        let fits = |kernel: &Self| kernel.name() == wanted || wanted == "avx512" && kernel.name().starts_with(&wanted);
        Self::available().find(fits).ok_or_else(|| KernelError {
            name: name.to_owned(),
            available: Self::available().map(Self::name).collect::<Vec<_>>().join(", "),
        })
    }

    /// The name that [`Kernel::named`] takes.
    pub fn name(self) -> &'static str {
        self.0.name
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
