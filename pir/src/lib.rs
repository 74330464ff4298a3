//! The mathematics of Sotto. No I/O and no async; it builds for wasm.
//!
//! A key becomes a [`KeyHash`], and its value a masked [`record`]. The [`plan`] chooses a [`Layout`], in which each
//! [`band`] of the table is a stack of [`fuse`] filters, and long records go into the [`spill`]. A [`scheme`] then reads
//! a key's columns from the table without showing which.

pub mod band;
pub mod batch;
mod error;
pub mod fuse;
mod key;
mod layout;
pub mod plan;
pub mod record;
pub mod scheme;
pub mod simple;
pub mod spill;

pub use error::Error;
pub use key::{KeyHash, Seed};
pub use layout::{Layer, Layout, MAX_COLUMNS, MAX_ROWS};
pub use sotto_kernels::{Kernel, KernelError};
