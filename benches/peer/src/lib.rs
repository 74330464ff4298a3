//! The way in which every peer is timed. Each peer is a binary that prints one JSON object.

use std::hint::black_box;
use std::time::Instant;

/// How many lookups are timed.
pub const ROUNDS: usize = 15;

/// Does `work`, and returns its output with the seconds that it took.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    let output = black_box(work());
    (output, start.elapsed().as_secs_f64())
}

/// The median of `times`, which must not be empty.
pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Prints named numbers as one JSON object. The names must need no escapes.
pub fn print_figures(figures: &[(&str, f64)]) {
    let members: Vec<String> = figures.iter().map(|(name, value)| format!(r#""{name}": {value}"#)).collect();
    println!("{{{}}}", members.join(", "));
}
