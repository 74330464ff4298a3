//! The files that hold a shard of the table and its hint.
//!
//! Both start with 64 bytes: a magic of 8, then little-endian the format (4), rows (4), bytes in a row (4), 4 zeros, and
//! bytes of spill (8), then zeros. A mapped table therefore starts on a cache line.

use bytes::Bytes;
use sotto_kernels::Table;
use sotto_pir::scheme::ShardHint;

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
pub fn table_len(rows: usize, columns: usize) -> u64 {
    HEADER as u64 + Table::stored_len(rows, 1) as u64 * columns as u64
}

/// The header of a table object. The table follows, in the kernels' order.
pub fn table_header(rows: usize, columns: usize) -> [u8; HEADER] {
    header(TABLE_MAGIC, rows, columns, 0)
}

/// The table in an object, without a copy.
pub fn read_table(bytes: &[u8], rows: usize, columns: usize) -> Result<Table<'_>, FormatError> {
    let body = body("a shard", bytes, table_header(rows, columns))?;
    Table::new(body, rows, columns).map_err(|_| FormatError::Damaged("a shard".into()))
}

/// The header of a hint object. The rows follow, and then the spill.
pub fn hint_header(rows: usize, row_bytes: usize, spill: usize) -> [u8; HEADER] {
    header(HINT_MAGIC, rows, row_bytes, spill)
}

/// The rows and the spill in a hint object, without a copy.
pub fn read_hint(bytes: &Bytes, rows: usize, row_bytes: usize) -> Result<ShardHint, FormatError> {
    let end = rows.checked_mul(row_bytes).and_then(|length| length.checked_add(HEADER));
    let end = end.filter(|end| *end <= bytes.len()).ok_or_else(|| FormatError::Damaged("a hint".into()))?;
    body("a hint", bytes, hint_header(rows, row_bytes, bytes.len() - end))?;
    Ok(ShardHint { rows: bytes.slice(HEADER..end), spill: bytes.slice(end..) })
}
