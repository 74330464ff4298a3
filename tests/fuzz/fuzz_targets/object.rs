//! The objects of a store: a shard's table, its hint with its spill, and its index.

#![no_main]

use bytes::Bytes;
use sotto_pir::KeyHash;
use sotto_pir::scheme::{Body, Origin, Public, ShardSpec};
use sotto_pir::spill::Spill;
use sotto_schemas::index::Index;
use sotto_schemas::objects;

/// Where an object's header has its number of rows.
const ROWS_OFFSET: usize = 12;
/// Where an object's header has the length of a row.
const ROW_BYTES_OFFSET: usize = 16;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The shape that the header itself claims, so that the checks after it are reached.
    let rows = number_at(bytes, ROWS_OFFSET);
    let row_bytes = number_at(bytes, ROW_BYTES_OFFSET);
    let shard = ShardSpec {
        layer: 0,
        origin: Origin::Bands { rows: 0..rows },
        body: Body::Panels { rows, columns: row_bytes },
        public: Public::RowHints { row_bytes },
    };

    let bytes = Bytes::copy_from_slice(bytes);
    if let Ok(table) = objects::read_table(&bytes, &shard) {
        table.add_column(row_bytes - 1, 0, &mut vec![0; rows]);
    }
    if let Ok(hint) = objects::read_hint(&bytes, &shard)
        && let Ok(spill) = Spill::new([hint.spill])
    {
        let _ = spill.find(&KeyHash([0; 16]));
    }
    if let Ok(index) = Index::read(bytes) {
        assert_eq!(index.entries().len(), rows, "{:?}", index.digest_key());
    }
});

/// The little-endian number at an offset, or 0 if the bytes end before it does.
fn number_at(bytes: &[u8], offset: usize) -> usize {
    let word = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    word.map_or(0, |word| u32::from_le_bytes(*word) as usize)
}
