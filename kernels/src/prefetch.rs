//! Asking for memory before it is needed.

#![allow(unsafe_code)]

/// Asks for the cache line at an address, which need not be valid. It does nothing except on x86-64.
#[inline(always)]
pub(crate) fn prefetch(_address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever the address, and every x86-64 CPU has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address);
    }
}
