//! `values FILE` prints each row of a file as the JSON object that a build would store for it.

use std::io::Write;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    let file = std::env::args().nth(1).ok_or("usage: values FILE")?;
    sotto_pipeline::each_value(&file, |value| out.write_all(value).and_then(|()| out.write_all(b"\n")))?;
    Ok(out.flush()?)
}
