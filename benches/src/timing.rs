//! Timing some work, and summing up the times.

use std::hint::black_box;
use std::time::Instant;

/// Does `work`, and appends the seconds that it took to `times`.
pub fn timed<T>(times: &mut Vec<f64>, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let output = black_box(work());
    times.push(start.elapsed().as_secs_f64());
    output
}

/// The median of `values`, or 0 if there are none.
pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(0.0)
}
