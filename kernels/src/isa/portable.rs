//! Plain Rust, for any CPU. With no byte instructions to feed, it keeps each number whole.

use super::{Isa, Limbs, PanelSums, Routines};
use crate::table::{Block, GROUP_COLUMNS, PANEL_ROWS};

/// The words of the ring's arithmetic. Whether wasm has SIMD is settled when it is built, so it needs no kernel of its own.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
type RingWords = std::arch::wasm32::v128;
#[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
type RingWords = u32;

/// The entry points of the `portable` kernel.
pub(crate) static ROUTINES: Routines = routines!("portable", Portable, RingWords, true, scan: 1 x 1, batch: 1 x 2);

/// The arithmetic of a block with no particular instructions.
struct Portable;

impl Isa for Portable {
    /// Each column's 16 bytes, with their signs extended.
    type Bytes = [PanelSums; GROUP_COLUMNS];
    /// One sum for each row, since there are no limbs.
    type Sums = PanelSums;

    #[inline(always)]
    fn split(numbers: [u32; GROUP_COLUMNS]) -> Limbs {
        numbers
    }

    #[inline(always)]
    unsafe fn zero() -> PanelSums {
        [0; PANEL_ROWS]
    }

    #[inline(always)]
    unsafe fn load(block: &Block) -> Self::Bytes {
        let rows = block.as_chunks().0;
        // Shifting a column's byte to the top of its row's word, and back down, extends its sign.
        [24, 16, 8, 0].map(|shift| std::array::from_fn(|row| (i32::from_le_bytes(rows[row]) << shift >> 24) as u32))
    }

    #[inline(always)]
    unsafe fn multiply_add(mut sums: PanelSums, bytes: Self::Bytes, numbers: &Limbs) -> PanelSums {
        for (column, number) in bytes.iter().zip(numbers) {
            for (sum, byte) in sums.iter_mut().zip(column) {
                *sum = sum.wrapping_add(byte.wrapping_mul(*number));
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn recombine(sums: PanelSums) -> PanelSums {
        sums
    }
}
