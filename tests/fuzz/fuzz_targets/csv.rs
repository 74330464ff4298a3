//! Any bytes as a text file of a build's source, from finding its dialect to its keys and values.

#![no_main]

use sotto_pipeline::ErrorKind;
use sotto_pipeline::fuzzing::{TextFlags, read_text};

// The bits of the input's last byte, each of which stands for a flag of the build.
const NAMED_TSV: u8 = 1 << 0;
const DELIMITER: u8 = 1 << 1;
const TWO_COLUMNS: u8 = 1 << 2;
const ONE_COLUMN: u8 = 1 << 3;
const VALUE: u8 = 1 << 4;
const COMPOSITE_KEY: u8 = 1 << 5;
const ORDER_BY: u8 = 1 << 6;
const DELETED: u8 = 1 << 7;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&bits, file)) = input.split_last() else { return };
    // Such a file goes to the Parquet decoder, which isn't ours.
    if file.ends_with(b"PAR1") {
        return;
    }
    if has_inner_mark(file) {
        return;
    }
    let flags = flags_of(bits);
    let rows = match read_text(file, &flags, u64::MAX) {
        Ok(rows) => rows,
        Err(error) => return assert_eq!(error.kind, ErrorKind::Input, "{error}"),
    };
    assert!(rows.is_sorted_by(|a, b| a.line < b.line), "two rows don't start on rising lines");

    // A task that starts in the middle of the file finds the same rows.
    let rows_at_once = rows.len() as u64 / 2 + 1;
    assert_eq!(read_text(file, &flags, rows_at_once), Ok(rows));
});

/// Whether a file has a byte-order mark after its start, in UTF-8 or UTF-16.
///
/// This is a known fault: the CSV parser drops such a mark if it starts reading there, and keeps it otherwise.
fn has_inner_mark(file: &[u8]) -> bool {
    let marks: [&[u8]; 3] = ["\u{feff}".as_bytes(), &[0xff, 0xfe], &[0xfe, 0xff]];
    (1..file.len()).any(|start| marks.iter().any(|mark| file[start..].starts_with(mark)))
}

fn flags_of(bits: u8) -> TextFlags {
    let has = |flag: u8| bits & flag != 0;
    let names = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
    TextFlags {
        file_name: if has(NAMED_TSV) { "rows.tsv" } else { "rows.csv" },
        key: names(if has(COMPOSITE_KEY) { &["k", "v"] } else { &["k"] }),
        value: names(if has(VALUE) { &["v"] } else { &[] }),
        is_set: has(ONE_COLUMN),
        order_by: has(ORDER_BY).then(|| "at".into()),
        deleted: has(DELETED).then(|| "gone".into()),
        delimiter: has(DELIMITER).then_some(b';'),
        columns: match (has(ONE_COLUMN), has(TWO_COLUMNS)) {
            (true, _) => names(&["k"]),
            (false, true) => names(&["k", "v"]),
            (false, false) => Vec::new(),
        },
    }
}
