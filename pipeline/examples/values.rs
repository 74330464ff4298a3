//! `values FILE` prints each row of a file as the JSON object that a build would store for it.

use std::io::{BufWriter, Write};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    sotto_pipeline::silence_caught_panics();
    let file = std::env::args().nth(1).ok_or("usage: values FILE")?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    sotto_pipeline::each_value(&file, |value| {
        out.write_all(value)?;
        out.write_all(b"\n")
    })?;
    out.flush()?;
    Ok(())
}
