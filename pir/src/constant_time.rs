//! Comparing without a branch, so that the time taken doesn't show a secret.

/// Returns all ones if `a` equals `b`, and zero otherwise. Both must be under 2^31.
#[inline(always)]
pub(crate) fn mask_if_equal(a: u32, b: u32) -> u32 {
    // Subtracting one sets the top bit only if the difference was zero. The signed shift copies that bit to all others.
    ((a ^ b).wrapping_sub(1) as i32 >> 31) as u32
}
