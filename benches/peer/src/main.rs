//! Times the ChalametPIR crates on a file of 32-byte keys, each followed by its 1 KiB value, and prints one JSON object.
//! `RAYON_NUM_THREADS` sets the threads.

use std::collections::HashMap;
use std::error::Error;
use std::time::Instant;

use chalametpir_client::Client;
use chalametpir_server::Server;

const KEY_BYTES: usize = 32;
const VALUE_BYTES: usize = 1024;
/// How many lookups are timed.
const ROUNDS: usize = 15;

fn main() -> Result<(), Box<dyn Error>> {
    let data = std::fs::read(std::env::args().nth(1).ok_or("usage: sotto-peer-bench FILE")?)?;
    let rows: Vec<(&[u8], &[u8])> =
        data.chunks_exact(KEY_BYTES + VALUE_BYTES).map(|row| row.split_at(KEY_BYTES)).collect();
    let seed = [7; 32];
    let map: HashMap<_, _> = rows.iter().copied().collect();

    let start = Instant::now();
    let (server, hint, filter) = Server::setup::<4>(&seed, map)?;
    let build = start.elapsed().as_secs_f64();
    let mut client = Client::setup(&seed, &hint, &filter)?;

    let mut queries = Vec::new();
    let mut answers = Vec::new();
    for (key, value) in &rows {
        let start = Instant::now();
        // The peer refuses about one query in a hundred, by design.
        let Ok(query) = client.query(key) else { continue };
        queries.push(start.elapsed().as_secs_f64());
        let start = Instant::now();
        let answer = server.respond(&query)?;
        answers.push(start.elapsed().as_secs_f64());
        if client.process_response(key, &answer)? != *value {
            return Err("the peer returned a wrong value".into());
        } else if answers.len() == ROUNDS {
            break;
        }
    }
    let query = median(queries);
    let answer = median(answers);
    println!(
        r#"{{"build_seconds": {build}, "query_seconds": {query}, "answer_seconds": {answer}, "hint_bytes": {}}}"#,
        hint.len()
    );
    Ok(())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
