#![no_main]

use bytes::Bytes;
use sotto_pir::spill::Spill;
use sotto_schemas::index::Index;
use sotto_schemas::objects;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let bytes = Bytes::copy_from_slice(bytes);
    // The shape that the header itself claims, so that the checks after it are reached.
    let [rows, width] = [12, 16]
        .map(|at| bytes.get(at..at + 4).map_or(0, |word| u32::from_le_bytes(word.try_into().unwrap())) as usize);
    let extent = sotto_pir::scheme::Extent { rows, columns: width, hint_row_bytes: width, needed_by_writers: 0 };
    if let Ok(table) = objects::read_table(&bytes, &extent) {
        table.add_column(width - 1, 0, &mut vec![0; rows]);
    }
    if let Ok(hint) = objects::read_hint(&bytes, &extent) {
        let _ = Spill::new([hint.spill]).map(|spill| spill.find(&sotto_pir::KeyHash([0; 16])).is_some());
    }
    if let Ok(index) = Index::read(bytes) {
        assert_eq!(index.entries().len(), rows, "{:?}", index.digest_key());
    }
});
