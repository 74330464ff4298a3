//! From four columns of a panel to their block.

#![allow(unsafe_code)]

use super::{Block, GROUP_COLUMNS, PANEL_ROWS};

/// The block that holds four columns of a panel. The shuffles are written out, since the compiler would move each byte
/// by itself.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(super) fn interleave(columns: [[u8; PANEL_ROWS]; GROUP_COLUMNS]) -> Block {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    // SAFETY: every x86-64 CPU has SSE2, and any 16 bytes are a valid register and the reverse.
    unsafe {
        let [a, b, c, d]: [__m128i; GROUP_COLUMNS] = transmute(columns);
        let rows = |left, right| [_mm_unpacklo_epi16(left, right), _mm_unpackhi_epi16(left, right)];
        transmute([
            rows(_mm_unpacklo_epi8(a, b), _mm_unpacklo_epi8(c, d)),
            rows(_mm_unpackhi_epi8(a, b), _mm_unpackhi_epi8(c, d)),
        ])
    }
}

/// The block that holds four columns of a panel.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub(super) fn interleave(columns: [[u8; PANEL_ROWS]; GROUP_COLUMNS]) -> Block {
    std::array::from_fn(|index| columns[index % GROUP_COLUMNS][index / GROUP_COLUMNS])
}
