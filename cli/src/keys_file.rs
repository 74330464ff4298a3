//! A file of keys, one to a line, as people and their editors save it.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail};
use encoding_rs::{Encoding, UTF_8};

/// A line that holds a key.
#[derive(Debug)]
pub struct Line {
    /// The line's number in its file, from 1.
    pub number: usize,
    pub key: Vec<u8>,
}

/// The lines of a file that aren't blank. `-` is standard input.
pub fn read(path: &Path) -> anyhow::Result<Vec<Line>> {
    let context = || format!("can't read {}", path.display());
    let bytes = read_bytes(path).with_context(context)?;
    lines(&bytes).with_context(context)
}

fn read_bytes(path: &Path) -> std::io::Result<Vec<u8>> {
    if path.to_str() != Some("-") {
        return std::fs::read(path);
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Splits a file's bytes into its lines, and leaves out the blank ones.
fn lines(bytes: &[u8]) -> anyhow::Result<Vec<Line>> {
    let text = decode(bytes)?;
    // Old Mac files end their lines with a bare carriage return.
    let line_end = if text.contains(&b'\n') { b'\n' } else { b'\r' };
    let mut lines = Vec::new();
    for (number, line) in (1..).zip(text.split(|byte| *byte == line_end)) {
        let key = line.strip_suffix(b"\r").unwrap_or(line);
        if !key.trim_ascii().is_empty() {
            lines.push(Line { number, key: key.to_vec() });
        }
    }
    Ok(lines)
}

/// A file's text without its byte-order mark. UTF-16 becomes UTF-8, and any other bytes stay as they are.
fn decode(bytes: &[u8]) -> anyhow::Result<Vec<u8>> {
    match Encoding::for_bom(bytes) {
        Some((encoding, mark_length)) if encoding == UTF_8 => Ok(bytes[mark_length..].to_vec()),
        Some((encoding, mark_length)) => {
            let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark_length..]);
            Ok(text.with_context(|| format!("it starts as {} but isn't", encoding.name()))?.as_bytes().to_vec())
        }
        None if bytes.contains(&0) => {
            bail!(
                "it holds zero bytes, so it is binary or UTF-16 without a byte-order mark\n  help: save it as UTF-8, or write the keys in hex and pass --hex"
            )
        }
        None => Ok(bytes.to_vec()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(bytes: &[u8]) -> Vec<Vec<u8>> {
        lines(bytes).unwrap().into_iter().map(|line| line.key).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_keys() {
        let expected = ["a b ".as_bytes(), "é\t2".as_bytes()];
        let utf16 =
            |bytes: fn(u16) -> [u8; 2]| "\u{feff}a b \r\né\t2\r\n".encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
        for text in ["a b \né\t2\n", "a b \r\né\t2", "\u{feff}a b \n\n \né\t2\n\n", "a b \ré\t2\r"] {
            assert_eq!(keys(text.as_bytes()), expected, "{text:?}");
        }
        assert_eq!(keys(&utf16(u16::to_le_bytes)), expected);
        assert_eq!(keys(&utf16(u16::to_be_bytes)), expected);
        assert_eq!(keys(b"\xe9\n"), [b"\xe9"]);
        assert!(lines(&utf16(u16::to_le_bytes)[2..]).unwrap_err().to_string().contains("UTF-16"));
    }
}
