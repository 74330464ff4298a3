//! A request to a daemon that scans, from its bytes to its answers.

#![no_main]

use prost::Message;
use sotto_fuzz::TABLE;
use sotto_schemas::wire::{MAX_BATCH, QueryRequest};

/// Only this many queries of a request are scanned, since a scan can take a thousand times as long as the checks.
const SCANNED_QUERIES: usize = 2;

libfuzzer_sys::fuzz_target!(init: std::sync::LazyLock::force(&TABLE), |bytes: &[u8]| {
    let Ok(mut request) = QueryRequest::decode(bytes) else { return };
    let _ = request.check(TABLE.version());

    // A query is longer than the fuzzer's input, so its bytes are repeated to the length that is checked.
    let scheme = TABLE.partition.scheme().scanning().unwrap();
    request.queries.truncate(MAX_BATCH + 1);
    for query in request.queries.iter_mut().filter(|query| !query.is_empty()) {
        let mut repeated = query.repeat(scheme.query_bytes().div_ceil(query.len()));
        repeated.truncate(scheme.query_bytes());
        *query = repeated.into();
    }
    let Ok(rows) = request.check(TABLE.version()) else { return };
    assert!(!rows.is_empty() && rows.end <= scheme.rows());

    // Whatever has passed the check gets an answer, whose length depends only on the rows.
    let length = if rows.len() == scheme.rows() { scheme.answer_bytes() } else { scheme.region_bytes(&rows).unwrap() };
    let queries: Vec<&[u8]> = request.queries.iter().take(SCANNED_QUERIES).map(|query| &query[..]).collect();
    let answers = TABLE.answer(rows, &queries);
    assert_eq!(answers.len(), queries.len());
    assert!(answers.iter().all(|answer| answer.len() == length));
});
