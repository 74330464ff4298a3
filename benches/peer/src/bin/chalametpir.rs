//! Times the ChalametPIR crates on a file of 32-byte keys, each followed by its 1 KiB value, and prints one JSON object.
//! `RAYON_NUM_THREADS` sets the threads.

use std::collections::HashMap;
use std::error::Error;

use chalametpir_client::Client;
use chalametpir_server::Server;
use sotto_peer_bench::{ROUNDS, median, print_figures, timed};

const KEY_BYTES: usize = 32;
const VALUE_BYTES: usize = 1024;

fn main() -> Result<(), Box<dyn Error>> {
    let data = std::fs::read(std::env::args().nth(1).ok_or("usage: sotto-peer-bench FILE")?)?;
    let rows: Vec<(&[u8], &[u8])> =
        data.chunks_exact(KEY_BYTES + VALUE_BYTES).map(|row| row.split_at(KEY_BYTES)).collect();
    let seed = [7; 32];
    let map: HashMap<_, _> = rows.iter().copied().collect();

    let (built, build_seconds) = timed(|| Server::setup::<4>(&seed, map));
    let (server, hint, filter) = built?;
    let mut client = Client::setup(&seed, &hint, &filter)?;

    let mut query_times = Vec::new();
    let mut answer_times = Vec::new();
    for (key, value) in &rows {
        let (query, query_seconds) = timed(|| client.query(key));
        // The peer refuses about one query in a hundred, by design.
        let Ok(query) = query else { continue };
        let (answer, answer_seconds) = timed(|| server.respond(&query));
        if client.process_response(key, &answer?)? != *value {
            return Err("the peer returned a wrong value".into());
        }
        query_times.push(query_seconds);
        answer_times.push(answer_seconds);
        if answer_times.len() == ROUNDS {
            break;
        }
    }
    print_figures(&[
        ("build_seconds", build_seconds),
        ("query_seconds", median(query_times)),
        ("answer_seconds", median(answer_times)),
        ("hint_bytes", hint.len() as f64),
    ]);
    Ok(())
}
