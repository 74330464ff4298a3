//! What the fuzz targets share: a real table to decode against, and a way to damage its messages.
//!
//! Most decoders first check a length, a checksum or an authentication tag that no fuzzer would guess. So a target
//! either fits its input to what is checked, or takes the input as [`Damage`] to something whole.

mod copy;
mod damage;
mod table;

pub use copy::{COPY, TableCopy};
pub use damage::Damage;
pub use table::{BLIND_KEY_FILE, KEY, TABLE, Table, VALUE};
