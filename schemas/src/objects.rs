//! The files that hold a shard of the table and its hint.
//!
//! Both start with 64 bytes: a magic of 8, then little-endian the format (4), rows (4), bytes in a row (4), 4 zeros, and
//! bytes of spill (8), then zeros. A mapped table therefore starts on a cache line.

use bytes::Bytes;
use sotto_kernels::{PANEL_ROWS, Table};
use sotto_pir::scheme::{Extent, ShardHint};

use crate::FormatError;

/// The object format that this release writes.
pub const FORMAT: u32 = 1;
/// The length of an object's header.
pub const HEADER: usize = sotto_pir::plan::HINT_HEADER;

const TABLE_MAGIC: &[u8; 8] = b"SOTTOTBL";
const HINT_MAGIC: &[u8; 8] = b"SOTTOHNT";

pub(crate) fn header(magic: &[u8; 8], rows: usize, row_bytes: usize, spill: usize) -> [u8; HEADER] {
    let mut header = [0; HEADER];
    header[..8].copy_from_slice(magic);
    header[8..12].copy_from_slice(&FORMAT.to_le_bytes());
    header[12..16].copy_from_slice(&(rows as u32).to_le_bytes());
    header[16..20].copy_from_slice(&(row_bytes as u32).to_le_bytes());
    header[24..32].copy_from_slice(&(spill as u64).to_le_bytes());
    header
}

/// The bytes after the header, which must be exactly the one that the manifest implies.
pub(crate) fn body<'a>(what: &str, bytes: &'a [u8], expected: [u8; HEADER]) -> Result<&'a [u8], FormatError> {
    match bytes.split_first_chunk::<HEADER>() {
        Some((header, body)) if *header == expected => Ok(body),
        Some((header, _)) if header[..8] == expected[..8] && header[8..12] != expected[8..12] => {
            Err(FormatError::Newer(format!("{what} has another format than {FORMAT}")))
        }
        _ => Err(FormatError::Damaged(what.into())),
    }
}

/// The length of a table object.
pub fn table_len(extent: &Extent) -> u64 {
    HEADER as u64 + (extent.rows as u64).next_multiple_of(PANEL_ROWS as u64) * extent.columns as u64
}

/// The header of a table object. The table follows, in its scheme's order.
pub fn table_header(extent: &Extent) -> [u8; HEADER] {
    header(TABLE_MAGIC, extent.rows, extent.columns, 0)
}

/// The bytes of the table in an object.
pub fn table_body<'a>(bytes: &'a [u8], extent: &Extent) -> Result<&'a [u8], FormatError> {
    let body = body("a shard", bytes, table_header(extent))?;
    (bytes.len() as u64 == table_len(extent)).then_some(body).ok_or_else(|| FormatError::Damaged("a shard".into()))
}

/// The same, for a table in the kernels' order.
pub fn read_table<'a>(bytes: &'a [u8], extent: &Extent) -> Result<Table<'a>, FormatError> {
    Table::new(table_body(bytes, extent)?, extent.rows, extent.columns)
        .map_err(|_| FormatError::Damaged("a shard".into()))
}

/// The length of a hint object.
pub fn hint_len(extent: &Extent, spill: u64) -> u64 {
    HEADER as u64 + extent.rows as u64 * extent.hint_row_bytes as u64 + spill
}

/// The header of a hint object. The rows follow, and then the spill.
pub fn hint_header(extent: &Extent, spill: usize) -> [u8; HEADER] {
    header(HINT_MAGIC, extent.rows, extent.hint_row_bytes, spill)
}

/// The rows and the spill in a hint object, without a copy.
pub fn read_hint(bytes: &Bytes, extent: &Extent) -> Result<ShardHint, FormatError> {
    let end = usize::try_from(hint_len(extent, 0)).ok().filter(|end| *end <= bytes.len());
    let end = end.ok_or_else(|| FormatError::Damaged("a hint".into()))?;
    body("a hint", bytes, hint_header(extent, bytes.len() - end))?;
    Ok(ShardHint { rows: bytes.slice(HEADER..end), spill: bytes.slice(end..) })
}
