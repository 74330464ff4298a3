//! The ring's words in AVX2. The compiler's own vector loops spend too many shuffles on the high halves of products.

use std::arch::x86_64::*;

use crate::ring::words::Words;

/// Eight words in a register. Only the routines of the `avx2` kernel may use it, since they run only on a CPU with AVX2.
#[derive(Clone, Copy)]
pub(super) struct Avx2Words(__m256i);

impl Words for Avx2Words {
    const COUNT: usize = 8;

    #[inline(always)]
    fn splat(word: u32) -> Self {
        // SAFETY: this type is used only with AVX2.
        Self(unsafe { _mm256_set1_epi32(word as i32) })
    }

    #[inline(always)]
    fn load(words: &[u32]) -> Self {
        // SAFETY: this type is used only with AVX2, and the slice has a register's words.
        Self(unsafe { _mm256_loadu_si256(words[..Self::COUNT].as_ptr().cast()) })
    }

    #[inline(always)]
    fn store(self, words: &mut [u32]) {
        // SAFETY: this type is used only with AVX2, and the slice has a register's words.
        unsafe { _mm256_storeu_si256(words[..Self::COUNT].as_mut_ptr().cast(), self.0) }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        // SAFETY: this type is used only with AVX2.
        Self(unsafe { _mm256_add_epi32(self.0, other.0) })
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        // SAFETY: this type is used only with AVX2.
        Self(unsafe { _mm256_sub_epi32(self.0, other.0) })
    }

    #[inline(always)]
    fn low_product(self, other: Self) -> Self {
        // SAFETY: this type is used only with AVX2.
        Self(unsafe { _mm256_mullo_epi32(self.0, other.0) })
    }

    #[inline(always)]
    fn high_product(self, other: Self) -> Self {
        // SAFETY: this type is used only with AVX2.
        unsafe {
            // The instruction multiplies the even words into 64 bits, so the odd words are moved down for a second one.
            let even = _mm256_mul_epu32(self.0, other.0);
            let odd = _mm256_mul_epu32(_mm256_srli_epi64::<32>(self.0), _mm256_srli_epi64::<32>(other.0));
            Self(_mm256_blend_epi32::<0b1010_1010>(_mm256_srli_epi64::<32>(even), odd))
        }
    }

    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        // SAFETY: this type is used only with AVX2.
        Self(unsafe { _mm256_min_epu32(self.0, other.0) })
    }

    #[inline(always)]
    fn interleave([a, b]: [Self; 2]) -> [Self; 2] {
        // SAFETY: this type is used only with AVX2.
        unsafe {
            // Unpacking works within each half of a register, so the halves are put in order afterwards.
            let low = _mm256_unpacklo_epi32(a.0, b.0);
            let high = _mm256_unpackhi_epi32(a.0, b.0);
            [Self(_mm256_permute2x128_si256::<0x20>(low, high)), Self(_mm256_permute2x128_si256::<0x31>(low, high))]
        }
    }

    #[inline(always)]
    fn deinterleave([a, b]: [Self; 2]) -> [Self; 2] {
        // SAFETY: this type is used only with AVX2.
        unsafe {
            // Shuffling works within each half of a register, so the halves are put in order first.
            let low = _mm256_castsi256_ps(_mm256_permute2x128_si256::<0x20>(a.0, b.0));
            let high = _mm256_castsi256_ps(_mm256_permute2x128_si256::<0x31>(a.0, b.0));
            let even = _mm256_shuffle_ps::<0b10_00_10_00>(low, high);
            let odd = _mm256_shuffle_ps::<0b11_01_11_01>(low, high);
            [Self(_mm256_castps_si256(even)), Self(_mm256_castps_si256(odd))]
        }
    }
}
