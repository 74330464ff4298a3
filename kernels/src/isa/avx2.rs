//! AVX2: `vpmaddwd` on 16-bit limbs, half a panel to a register.

use std::arch::x86_64::*;

use super::avx2_words::Avx2Words;
use super::{Isa, Limbs, PanelSums, Routines, word_limbs};
use crate::table::{Block, GROUP_COLUMNS};

/// The entry points of the `avx2` kernel.
pub(super) static ROUTINES: Routines =
    routines!("avx2", Avx2, Avx2Words, is_x86_feature_detected!("avx2"), scan: 2 x 1, batch: 1 x 2, "avx2");

/// The arithmetic of a block with AVX2.
struct Avx2;

impl Isa for Avx2 {
    /// The even and the odd columns as 16-bit numbers, each for both halves of the panel.
    type Bytes = [[__m256i; 2]; 2];
    /// The low and the high limb's sums, each for both halves of the panel.
    type Sums = [[__m256i; 2]; 2];

    #[inline(always)]
    fn split(numbers: [u32; GROUP_COLUMNS]) -> Limbs {
        word_limbs(numbers)
    }

    #[inline(always)]
    unsafe fn zero() -> Self::Sums {
        // SAFETY: the caller has AVX2.
        unsafe { [[_mm256_setzero_si256(); 2]; 2] }
    }

    #[inline(always)]
    unsafe fn load(block: &Block) -> Self::Bytes {
        // SAFETY: the caller has AVX2, and both loads are inside the block.
        unsafe {
            let top = _mm256_loadu_si256(block.as_ptr().cast());
            let bottom = _mm256_loadu_si256(block.as_ptr().add(size_of::<__m256i>()).cast());
            // Multiplying each pair of bytes by 1 and 0 extends the sign of the even one.
            let pick_even = _mm256_set1_epi16(1);
            [
                [_mm256_maddubs_epi16(pick_even, top), _mm256_maddubs_epi16(pick_even, bottom)],
                [_mm256_srai_epi16::<8>(top), _mm256_srai_epi16::<8>(bottom)],
            ]
        }
    }

    #[inline(always)]
    unsafe fn multiply_add(mut sums: Self::Sums, bytes: Self::Bytes, limbs: &Limbs) -> Self::Sums {
        // The words are the low limbs of the even and of the odd columns, and then their high limbs.
        for word in 0..4 {
            for half in 0..2 {
                // SAFETY: the caller has AVX2.
                unsafe {
                    let products = _mm256_madd_epi16(bytes[word % 2][half], _mm256_set1_epi32(limbs[word] as i32));
                    sums[word / 2][half] = _mm256_add_epi32(sums[word / 2][half], products);
                }
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn recombine([low, high]: Self::Sums) -> PanelSums {
        // SAFETY: the caller has AVX2, and any 64 bytes are 16 valid numbers.
        unsafe {
            let top = _mm256_add_epi32(low[0], _mm256_slli_epi32::<16>(high[0]));
            let bottom = _mm256_add_epi32(low[1], _mm256_slli_epi32::<16>(high[1]));
            std::mem::transmute([top, bottom])
        }
    }
}
