//! The mathematics of Sotto. It has no I/O and no async code, and it builds for wasm.
//!
//! A key becomes a [`KeyHash`], perhaps through an oblivious pseudorandom function ([`blind`]), and its value becomes a
//! masked [`record`]. A [`Plan`] chooses the table's [`Layout`]. Each [`band`] of the table is a stack of [`fuse`]
//! filters or a row of bins, and records that are too long for a band go into the [`spill`]. A [`scheme`] then reads a
//! key's columns from the table without showing which they are. [`SchemeName`] lists the schemes.
//!
//! This crate is internal to Sotto, and may change in any release.

pub mod band;
pub mod batch;
mod binomial;
pub mod blind;
mod constant_time;
pub mod copies;
pub mod double;
mod error;
pub mod form;
pub mod fuse;
mod key;
mod kind;
mod layout;
mod limits;
mod lwe;
pub mod packed;
pub mod pai;
pub mod plan;
pub mod record;
mod sample;
pub mod scheme;
mod scheme_list;
pub mod simple;
pub mod spill;
pub mod whispir;

pub use error::Error;
pub use key::{KeyHash, Seed};
pub use kind::{AUDIT_FILTERS, Access, Contents, TableKind};
pub use layout::{Layer, Layout};
pub use limits::{MAX_COLUMNS, MAX_LAYERS, MAX_PARTITION_BITS, MAX_ROWS};
pub use scheme::Capabilities;
pub use scheme_list::{Plan, SchemeName, SchemeSettings};
pub use sotto_kernels::{Kernel, KernelError};
