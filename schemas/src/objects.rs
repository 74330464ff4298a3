//! The files that hold a shard of the table and its hint.
//!
//! Both start with a header of 64 bytes, so a mapped table starts on a cache line. Its numbers are little-endian.
//!
//! | Bytes | Content |
//! |---|---|
//! | 0 to 7 | A magic that says what kind of object it is |
//! | 8 to 11 | The format |
//! | 12 to 15 | The number of rows |
//! | 16 to 19 | The length of a row |
//! | 24 to 31 | The length of the spill |
//! | All others | Zeros |

use bytes::Bytes;
use sotto_kernels::Table;
use sotto_pir::scheme::{Body, ShardHint, ShardSpec};

use crate::error::FormatError;

/// The object format that this release writes.
const FORMAT: u32 = 1;
/// The length of an object's header.
pub const HEADER: usize = sotto_pir::plan::HINT_HEADER;

const TABLE_MAGIC: &[u8; 8] = b"SOTTOTBL";
const HINT_MAGIC: &[u8; 8] = b"SOTTOHNT";

/// The header of an object of any kind.
pub(crate) fn header(magic: &[u8; 8], rows: usize, row_bytes: usize, spill_bytes: usize) -> [u8; HEADER] {
    let mut header = [0; HEADER];
    header[..8].copy_from_slice(magic);
    header[8..12].copy_from_slice(&FORMAT.to_le_bytes());
    header[12..16].copy_from_slice(&(rows as u32).to_le_bytes());
    header[16..20].copy_from_slice(&(row_bytes as u32).to_le_bytes());
    header[24..32].copy_from_slice(&(spill_bytes as u64).to_le_bytes());
    header
}

/// The bytes after an object's header, which must be exactly the `expected` one. `what` names the object in an error.
pub(crate) fn body<'a>(what: &str, object: &'a [u8], expected: [u8; HEADER]) -> Result<&'a [u8], FormatError> {
    match object.split_first_chunk::<HEADER>() {
        Some((header, body)) if *header == expected => Ok(body),
        Some((header, _)) if header[..8] == expected[..8] && header[8..12] != expected[8..12] => {
            Err(FormatError::Newer(format!("{what} has another format than {FORMAT}")))
        }
        _ => Err(FormatError::Damaged(what.into())),
    }
}

/// The length of a shard's table object.
pub fn table_len(shard: &ShardSpec) -> u64 {
    HEADER as u64 + shard.body.bytes()
}

/// The header of a shard's table object. The shard's body follows it.
pub fn table_header(shard: &ShardSpec) -> [u8; HEADER] {
    header(TABLE_MAGIC, shard.body.rows(), shard.body.row_bytes(), 0)
}

/// Checks a table object's header and length, and returns the shard's body.
pub fn table_body<'a>(object: &'a [u8], shard: &ShardSpec) -> Result<&'a [u8], FormatError> {
    let body = body("a shard", object, table_header(shard))?;
    if object.len() as u64 != table_len(shard) {
        return Err(FormatError::Damaged("a shard".into()));
    }
    Ok(body)
}

/// Checks a table object, and returns the kernels' table that it holds. The shard's body must be [`Body::Panels`].
pub fn read_table<'a>(object: &'a [u8], shard: &ShardSpec) -> Result<Table<'a>, FormatError> {
    let Body::Panels { rows, columns } = shard.body else {
        return Err(FormatError::invalid("its scheme doesn't store a shard in panels"));
    };
    Table::new(table_body(object, shard)?, rows, columns).map_err(|_| FormatError::Damaged("a shard".into()))
}

/// The length of a shard's hint object, if its spill has this length.
pub fn hint_len(shard: &ShardSpec, spill_bytes: u64) -> u64 {
    HEADER as u64 + shard.public_bytes() + spill_bytes
}

/// Whether a build gives a shard a hint object. It does if the shard has public rows, or if it `shares_a_spill`: it holds
/// bands of a layer that has a spill. Its own share may be empty, so that a plan knows the number of objects.
pub fn has_hint(shard: &ShardSpec, shares_a_spill: bool) -> bool {
    shard.public_row_bytes() > 0 || shares_a_spill
}

/// The header of a shard's hint object. The shard's public rows follow it, and then the spill.
pub fn hint_header(shard: &ShardSpec, spill_bytes: usize) -> [u8; HEADER] {
    header(HINT_MAGIC, shard.public_rows(), shard.public_row_bytes(), spill_bytes)
}

/// Checks a hint object's header and length, and returns its rows and its spill without copying them.
pub fn read_hint(object: &Bytes, shard: &ShardSpec) -> Result<ShardHint, FormatError> {
    let rows_end = usize::try_from(hint_len(shard, 0)).unwrap_or(usize::MAX);
    let spill_bytes = object.len().checked_sub(rows_end).ok_or_else(|| FormatError::Damaged("a hint".into()))?;
    body("a hint", object, hint_header(shard, spill_bytes))?;
    Ok(ShardHint { rows: object.slice(HEADER..rows_end), spill: object.slice(rows_end..) })
}
