//! The ring's words in wasm's SIMD. The browser's client is linked for size, and so gets no vector loops from the
//! compiler.

use std::arch::wasm32::*;

use crate::ring::words::Words;

impl Words for v128 {
    const COUNT: usize = 4;

    #[inline(always)]
    fn splat(word: u32) -> Self {
        u32x4_splat(word)
    }

    #[inline(always)]
    fn load(words: &[u32]) -> Self {
        // SAFETY: the slice has a register's words, and the load may be unaligned.
        unsafe { v128_load(words[..Self::COUNT].as_ptr().cast()) }
    }

    #[inline(always)]
    fn store(self, words: &mut [u32]) {
        // SAFETY: the slice has a register's words, and the store may be unaligned.
        unsafe { v128_store(words[..Self::COUNT].as_mut_ptr().cast(), self) }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        u32x4_add(self, other)
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        u32x4_sub(self, other)
    }

    #[inline(always)]
    fn low_product(self, other: Self) -> Self {
        u32x4_mul(self, other)
    }

    #[inline(always)]
    fn high_product(self, other: Self) -> Self {
        u32x4_shuffle::<1, 3, 5, 7>(u64x2_extmul_low_u32x4(self, other), u64x2_extmul_high_u32x4(self, other))
    }

    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        u32x4_min(self, other)
    }

    #[inline(always)]
    fn interleave([a, b]: [Self; 2]) -> [Self; 2] {
        [u32x4_shuffle::<0, 4, 1, 5>(a, b), u32x4_shuffle::<2, 6, 3, 7>(a, b)]
    }

    #[inline(always)]
    fn deinterleave([a, b]: [Self; 2]) -> [Self; 2] {
        [u32x4_shuffle::<0, 2, 4, 6>(a, b), u32x4_shuffle::<1, 3, 5, 7>(a, b)]
    }
}
