//! Records too long for a band. They are part of the hint download, each as a 32-bit length and the sealed record.

use bytes::Bytes;

use crate::record::{self, FINGERPRINT};
use crate::{Error, KeyHash};

/// Bytes that the spill adds to each record.
pub const ENTRY_OVERHEAD: usize = 4;

/// Appends a sealed record to a spill.
pub fn append(spill: &mut Vec<u8>, record: &[u8]) {
    spill.extend((record.len() as u32).to_le_bytes());
    spill.extend_from_slice(record);
}

/// A layer's spill, ready to be searched.
#[derive(Default)]
pub struct Spill {
    records: Vec<Bytes>,
}

impl Spill {
    /// Indexes the pieces that a layer's shards hold.
    pub fn new(pieces: impl IntoIterator<Item = Bytes>) -> Result<Self, Error> {
        let mut records = Vec::new();
        for mut piece in pieces {
            while !piece.is_empty() {
                let (length, rest) = piece.split_first_chunk::<ENTRY_OVERHEAD>().ok_or(Error::MalformedSpill)?;
                let length = u32::from_le_bytes(*length) as usize;
                if !(record::MIN_LEN..=rest.len()).contains(&length) {
                    return Err(Error::MalformedSpill);
                }
                records.push(piece.split_to(ENTRY_OVERHEAD + length).slice(ENTRY_OVERHEAD..));
            }
        }
        records.sort_unstable_by(|a, b| a[..FINGERPRINT].cmp(&b[..FINGERPRINT]));
        Ok(Self { records })
    }

    /// The key's sealed record, if it is here.
    pub fn find(&self, key: &KeyHash) -> Option<&[u8]> {
        let wanted = record::masked_fingerprint(key);
        let index = self.records.binary_search_by(|record| record[..FINGERPRINT].cmp(&wanted)).ok()?;
        Some(&self.records[index])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Record;

    #[test]
    fn a_cut_spill_is_refused() {
        let (key, mut record, mut bytes) = (KeyHash([1; 16]), Vec::new(), Vec::new());
        Record::Value(&[3; 50][..]).seal(&key, &mut record);
        append(&mut bytes, &record);
        let bytes = Bytes::from(bytes);
        let spill = Spill::new([bytes.clone()]).unwrap();
        assert_eq!(spill.find(&key), Some(&record[..]));
        assert_eq!(spill.find(&KeyHash([2; 16])), None);
        assert!((1..bytes.len()).all(|end| Spill::new([bytes.slice(..end)]).is_err()));
    }
}
