#![no_main]

use prost::Message;
use sotto_fuzz::{VERSION, answer};
use sotto_schemas::wire::QueryRequest;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut request) = QueryRequest::decode(bytes) else { return };
    let _ = request.check(&VERSION);
    request
        .queries
        .iter_mut()
        .for_each(|query| *query = query.iter().copied().cycle().take(VERSION.scheme().query_bytes()).collect());
    if let Ok(rows) = request.check(&VERSION) {
        assert!(!rows.is_empty() && rows.end <= VERSION.layout().rows());
        let queries: Vec<&[u8]> = request.queries.iter().map(|query| &query[..]).collect();
        assert!(answer(&queries).iter().all(|answer| answer.len() == VERSION.scheme().answer_bytes()));
    }
});
