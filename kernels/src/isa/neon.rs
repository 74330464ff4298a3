//! NEON with the dot-product extension: `sdot` on signed byte limbs, a quarter of a panel to a register.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use super::{Isa, Limbs, PanelSums, Routines, byte_limbs};
use crate::table::{Block, GROUP_COLUMNS};

/// The entry points of the `neon` kernel.
pub(super) static ROUTINES: Routines =
    routines!("neon", Neon, u32, is_aarch64_feature_detected!("dotprod"), scan: 1 x 1, batch: 1 x 1, "neon,dotprod");

/// The bytes of x + `BIAS`, each less 128, are digits in -128..128 that add up to x. Flipping a byte's top bit takes
/// the 128 off.
const BIAS: u32 = 0x8080_8080;

/// Adds to each sum the dot product of its four bytes with limb `LIMB`. Stable Rust has no intrinsic for it.
///
/// # Safety
/// The CPU must have the dot-product extension.
#[inline]
#[target_feature(enable = "neon,dotprod")]
unsafe fn sdot<const LIMB: usize>(mut sums: int32x4_t, bytes: int8x16_t, limbs: uint32x4_t) -> int32x4_t {
    // SAFETY: the instruction touches only these registers, and the caller has the extension.
    unsafe {
        asm!(
            "sdot {sums:v}.4s, {bytes:v}.16b, {limbs:v}.4b[{limb}]",
            sums = inout(vreg) sums, bytes = in(vreg) bytes, limbs = in(vreg) limbs, limb = const LIMB,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

/// The arithmetic of a block with NEON's dot products.
struct Neon;

impl Isa for Neon {
    /// Each quarter of the block, as it is stored.
    type Bytes = [int8x16_t; 4];
    /// For each quarter of the panel, each limb's sums.
    type Sums = [[int32x4_t; 4]; 4];

    #[inline(always)]
    fn split(numbers: [u32; GROUP_COLUMNS]) -> Limbs {
        byte_limbs(numbers.map(|number| number.wrapping_add(BIAS) ^ BIAS))
    }

    #[inline(always)]
    unsafe fn zero() -> Self::Sums {
        // SAFETY: the caller has NEON.
        unsafe { [[vdupq_n_s32(0); 4]; 4] }
    }

    #[inline(always)]
    unsafe fn load(block: &Block) -> Self::Bytes {
        // SAFETY: the caller has NEON, and the load is exactly the block.
        let int8x16x4_t(a, b, c, d) = unsafe { vld1q_s8_x4(block.as_ptr().cast()) };
        [a, b, c, d]
    }

    #[inline(always)]
    unsafe fn multiply_add(mut sums: Self::Sums, bytes: Self::Bytes, limbs: &Limbs) -> Self::Sums {
        // SAFETY: the caller has the extension, and the load is exactly `limbs`.
        unsafe {
            let limbs = vld1q_u32(limbs.as_ptr());
            for quarter in 0..4 {
                let [a, b, c, d] = sums[quarter];
                let bytes = bytes[quarter];
                sums[quarter] = [
                    sdot::<0>(a, bytes, limbs),
                    sdot::<1>(b, bytes, limbs),
                    sdot::<2>(c, bytes, limbs),
                    sdot::<3>(d, bytes, limbs),
                ];
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn recombine(sums: Self::Sums) -> PanelSums {
        let mut totals = PanelSums::default();
        for (quarter, [a, b, c, d]) in totals.as_chunks_mut::<4>().0.iter_mut().zip(sums) {
            // SAFETY: the caller has NEON, and the store is exactly `quarter`.
            unsafe {
                let low = vaddq_s32(a, vshlq_n_s32::<8>(b));
                let high = vaddq_s32(vshlq_n_s32::<16>(c), vshlq_n_s32::<24>(d));
                vst1q_s32(quarter.as_mut_ptr().cast(), vaddq_s32(low, high));
            }
        }
        totals
    }
}
