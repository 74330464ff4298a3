//! The instruction sets. Each supplies the few operations of [`Isa`]; [`tile`] holds the loops that they share.

#![allow(unsafe_code)]

use std::ops::Range;

use crate::ring::Prime;
use crate::ring::loops::Operation;
use crate::table::{Block, GROUP_COLUMNS, PANEL_ROWS};

/// Declares an instruction set's [`Routines`]: the shared loops, compiled with its CPU features. Tiles are given as
/// panels × vectors, and are sized so that their sums stay in registers.
macro_rules! routines {
    ($name:literal, $isa:ty, $supported:expr, scan: $scan:literal x 1, batch: $panels:literal x $vectors:literal
        $(, $features:literal)?) => {{
        use $crate::isa::{Limbs, Pass, Routines, Tile, tile};

        $(#[target_feature(enable = $features)])?
        unsafe fn multiply<const PANELS: usize, const VECTORS: usize>(pass: Pass<'_>) {
            // SAFETY: the caller vouches for the CPU's features.
            unsafe { tile::multiply::<$isa, PANELS, VECTORS>(pass) }
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn split<const VECTORS: usize>(numbers: &[u32], width: usize, first: usize, limbs: &mut [Limbs]) {
            tile::split::<$isa, VECTORS>(numbers, width, first, limbs)
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn dots_u32(rows: &[u32], secret: &[i16], sums: &mut [u32]) {
            $crate::ternary::add_dots_u32(rows, secret, sums)
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn dots_u16(rows: &[[u8; 2]], secret: &[i16], sums: &mut [u16]) {
            $crate::ternary::add_dots_u16(rows, secret, sums)
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn ring(prime: &$crate::ring::Prime, operation: $crate::ring::loops::Operation<'_>) {
            $crate::ring::loops::run(prime, operation)
        }
        Routines {
            ring,
            name: $name,
            is_supported: || $supported,
            scan: Tile { panels: $scan, split: split::<1>, multiply: multiply::<$scan, 1> },
            batch: Tile { panels: $panels, split: split::<$vectors>, multiply: multiply::<$panels, $vectors> },
            dots_u32,
            dots_u16,
        }
    }};
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512bw;
#[cfg(target_arch = "x86_64")]
mod avx512vnni;
#[cfg(target_arch = "aarch64")]
mod neon;
pub(crate) mod portable;
mod tile;

/// Every instruction set of this architecture, fastest first.
pub(crate) static ALL: &[&Routines] = &[
    #[cfg(target_arch = "x86_64")]
    &avx512vnni::ROUTINES,
    #[cfg(target_arch = "x86_64")]
    &avx512bw::ROUTINES,
    #[cfg(target_arch = "x86_64")]
    &avx2::ROUTINES,
    #[cfg(target_arch = "aarch64")]
    &neon::ROUTINES,
    &portable::ROUTINES,
    #[cfg(all(test, target_arch = "x86_64"))]
    &avx512vnni::emulated::ROUTINES,
];

/// One vector's numbers for one group of columns, cut up as an instruction set wants them.
pub(crate) type Limbs = [u32; GROUP_COLUMNS];
/// One vector's sums for the rows of one panel.
pub(crate) type PanelSums = [u32; PANEL_ROWS];

/// The arithmetic of one block times one vector. The unsafe methods need the instruction set's CPU features.
trait Isa {
    /// A block, in registers.
    type Bytes: Copy;
    /// A panel's running sums, limb by limb, in registers.
    type Sums: Copy;

    fn split(numbers: [u32; GROUP_COLUMNS]) -> Limbs;
    unsafe fn zero() -> Self::Sums;
    unsafe fn load(block: &Block) -> Self::Bytes;
    unsafe fn multiply_add(sums: Self::Sums, bytes: Self::Bytes, limbs: &Limbs) -> Self::Sums;
    /// Weighs each limb's sums by its place and adds them up.
    unsafe fn recombine(sums: Self::Sums) -> PanelSums;
}

/// Word `i` holds byte `i` of each of the four numbers.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
fn byte_limbs([a, b, c, d]: [u32; GROUP_COLUMNS]) -> Limbs {
    let [a, b, c, d] = [a.to_le_bytes(), b.to_le_bytes(), c.to_le_bytes(), d.to_le_bytes()];
    let mut limbs = [0; GROUP_COLUMNS];
    for (i, limb) in limbs.iter_mut().enumerate() {
        *limb = u32::from_le_bytes([a[i], b[i], c[i], d[i]]);
    }
    limbs
}

/// Signed 16-bit limbs for `vpmaddwd`: the low halves of the even and of the odd columns, then their high halves.
///
/// Without VNNI, x86's only byte product saturates. `vpmaddwd` is exact, and takes two byte limbs at once.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn word_limbs([a, b, c, d]: [u32; GROUP_COLUMNS]) -> Limbs {
    let low = |x: u32, y: u32| x & 0xffff | y << 16;
    // A low half of 2^15 or more counts as negative, so the high half makes up for it.
    let high = |x: u32, y: u32| x.wrapping_add(0x8000) >> 16 | y.wrapping_add(0x8000) & 0xffff_0000;
    [low(a, c), low(b, d), high(a, c), high(b, d)]
}

/// Some panels' columns times some vectors.
pub(crate) struct Pass<'a> {
    pub panels: &'a [&'a [Block]],
    pub groups: Range<usize>,
    /// The vectors, as [`Tile::split`] lays them out.
    pub limbs: &'a [Limbs],
    /// Added to: a panel's sums for a vector are at `panel * width + vector`.
    pub sums: &'a mut [PanelSums],
    pub width: usize,
}

/// The loops for one shape of register tile.
pub(crate) struct Tile {
    pub panels: usize,
    split: unsafe fn(&[u32], usize, usize, &mut [Limbs]),
    multiply: unsafe fn(Pass<'_>),
}

/// One instruction set's entry points. They are called only through a `Kernel`, which has checked `is_supported`.
pub(crate) struct Routines {
    pub name: &'static str,
    pub is_supported: fn() -> bool,
    pub scan: Tile,
    pub batch: Tile,
    dots_u32: unsafe fn(&[u32], &[i16], &mut [u32]),
    dots_u16: unsafe fn(&[[u8; 2]], &[i16], &mut [u16]),
    ring: unsafe fn(&Prime, Operation<'_>),
}

impl Tile {
    /// Fills `limbs` from the vectors `first..` of `numbers`, which has rows of `width`.
    pub fn split(&self, numbers: &[u32], width: usize, first: usize, limbs: &mut [Limbs]) {
        // SAFETY: see `Routines`.
        unsafe { (self.split)(numbers, width, first, limbs) }
    }

    pub fn multiply(&self, pass: Pass<'_>) {
        // SAFETY: see `Routines`.
        unsafe { (self.multiply)(pass) }
    }
}

impl Routines {
    pub fn ring(&self, prime: &Prime, operation: Operation<'_>) {
        // SAFETY: see `Routines`.
        unsafe { (self.ring)(prime, operation) }
    }

    pub fn add_dots_u32(&self, rows: &[u32], secret: &[i16], sums: &mut [u32]) {
        // SAFETY: see `Routines`.
        unsafe { (self.dots_u32)(rows, secret, sums) }
    }

    pub fn add_dots_u16(&self, rows: &[[u8; 2]], secret: &[i16], sums: &mut [u16]) {
        // SAFETY: see `Routines`.
        unsafe { (self.dots_u16)(rows, secret, sums) }
    }
}
