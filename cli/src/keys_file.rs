//! A file of keys, one to a line, as people and their editors save it.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail};
use encoding_rs::{Encoding, UTF_8};

/// Each key with the number of its line. `-` is standard input.
pub fn read(path: &Path) -> anyhow::Result<Vec<(usize, Vec<u8>)>> {
    let mut bytes = Vec::new();
    let read = match path.to_str() {
        Some("-") => std::io::stdin().read_to_end(&mut bytes),
        _ => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    read.map_err(anyhow::Error::from)
        .and_then(|_| lines(&bytes))
        .with_context(|| format!("can't read {}", path.display()))
}

fn lines(bytes: &[u8]) -> anyhow::Result<Vec<(usize, Vec<u8>)>> {
    let text = match Encoding::for_bom(bytes) {
        Some((encoding, mark)) if encoding == UTF_8 => bytes[mark..].to_vec(),
        Some((encoding, mark)) => {
            let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
            text.with_context(|| format!("it starts as {} but isn't", encoding.name()))?.as_bytes().to_vec()
        }
        None if bytes.contains(&0) => {
            bail!(
                "it holds zero bytes, so it is binary or UTF-16 without a byte-order mark\n  help: save it as UTF-8, or write the keys in hex and pass --hex"
            )
        }
        None => bytes.to_vec(),
    };
    // Old Mac files end their lines with a bare carriage return.
    let end = if text.contains(&b'\n') { b'\n' } else { b'\r' };
    let lines = text.split(|byte| *byte == end).map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    Ok((1..).zip(lines).filter(|(_, line)| !line.trim_ascii().is_empty()).map(|(n, line)| (n, line.to_vec())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(bytes: &[u8]) -> Vec<Vec<u8>> {
        lines(bytes).unwrap().into_iter().map(|(_, key)| key).collect()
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
