//! The mathematics of Sotto. No I/O and no async; it builds for wasm.
//!
//! A key becomes a [`KeyHash`], perhaps through an OPRF ([`blind`]), and its value a masked [`record`]. The [`plan`]
//! chooses a [`Layout`], in which each [`band`] of the table is a stack of [`fuse`] filters or a row of buckets, and long
//! records go into the [`spill`]. A [`scheme`] then reads a key's columns from the table without showing which.

pub mod band;
pub mod batch;
pub mod blind;
mod buckets;
pub mod double;
mod error;
pub mod form;
pub mod fuse;
mod key;
mod layout;
mod method;
pub mod pai;
pub mod plan;
pub mod record;
mod sample;
pub mod scheme;
pub mod simple;
pub mod spill;
pub mod whispir;

pub use error::Error;
pub use key::{KeyHash, Seed};
pub use layout::{Layer, Layout, MAX_COLUMNS, MAX_PARTITION_BITS, MAX_ROWS};
pub use method::{Feature, Method, SchemeName};
pub use sotto_kernels::{Kernel, KernelError};
