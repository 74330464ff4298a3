//! A key's record: `fingerprint (8) ‖ tag (1 to 5) ‖ checksum (4) ‖ value`, masked with a stream from the key's hash.
//!
//! The tag is `4 × the value's length + kind` in LEB128, and the checksum is the CRC-32 of all else before masking.
//! Masking makes the table's bytes uniform, which the noise bound relies on.

use chacha20::ChaCha12;
use chacha20::cipher::{KeyIvInit, StreamCipher};

use crate::error::Error;
use crate::key::KeyHash;

/// The longest value, in bytes.
pub const MAX_VALUE: usize = 64 << 20;
/// The length of a record without a value.
pub const MIN_LEN: usize = FINGERPRINT + 1 + CHECKSUM;

/// The length of the fingerprint that a record starts with.
pub(crate) const FINGERPRINT: usize = 8;
const CHECKSUM: usize = 4;
const MAX_TAG: usize = 5;
/// The tag of a null. That of a value is a multiple of 4.
const NULL_TAG: u64 = 1;
/// The tag of a deletion.
const DELETED_TAG: u64 = 2;

/// What a record says about its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Record<V> {
    /// The key has this value.
    Value(V),
    /// The key is there, and its value is null.
    Null,
    /// The key was deleted, whatever older layers say.
    Deleted,
}

impl Record<Vec<u8>> {
    /// This record, with its value borrowed.
    pub fn as_slice(&self) -> Record<&[u8]> {
        match self {
            Self::Value(value) => Record::Value(value),
            Self::Null => Record::Null,
            Self::Deleted => Record::Deleted,
        }
    }
}

impl Record<&[u8]> {
    /// The record's tag, which gives its kind and its value's length, and the value itself.
    pub fn tag_and_value(&self) -> (u64, &[u8]) {
        match self {
            Self::Value(value) => (4 * value.len() as u64, value),
            Self::Null => (NULL_TAG, &[]),
            Self::Deleted => (DELETED_TAG, &[]),
        }
    }

    /// The number of bytes that [`Record::seal`] appends.
    pub fn sealed_len(&self) -> usize {
        let (tag, value) = self.tag_and_value();
        MIN_LEN + tag.checked_ilog2().unwrap_or(0) as usize / 7 + value.len()
    }

    /// Appends the masked record to `out`. A value may have at most [`MAX_VALUE`] bytes.
    pub fn seal(&self, key: &KeyHash, out: &mut Vec<u8>) {
        let (mut tag, value) = self.tag_and_value();
        let start = out.len();
        out.extend(key.fingerprint());
        while tag >= 0x80 {
            out.push(tag as u8 | 0x80);
            tag >>= 7;
        }
        out.push(tag as u8);
        out.extend(checksum(&out[start..], value));
        out.extend_from_slice(value);
        mask(key, &mut out[start..]);
    }
}

/// Reads the record at the start of `bytes`, which may go on past it. `None` if it isn't this key's.
pub fn open(key: &KeyHash, bytes: &[u8]) -> Result<Option<Record<Vec<u8>>>, Error> {
    if bytes.len() < MIN_LEN {
        return Ok(None);
    }
    let mut bytes = bytes.to_vec();
    mask(key, &mut bytes);
    match bytes.iter().zip(key.fingerprint()).filter(|(found, wanted)| **found != *wanted).count() {
        0 => {}
        // One bad row of the table or the hint spoils one byte, and must not pass for an absent key. An absent key
        // comes this close by chance once in 2^53 lookups.
        1 => return Err(Error::DamagedRecord),
        _ => return Ok(None),
    }
    parse(&bytes).map(Some).ok_or(Error::DamagedRecord)
}

/// Reads the key's record wherever it starts in `bytes`. Among 2^24 bytes, some others look like its fingerprint once in
/// 2^40 times.
pub(crate) fn find(key: &KeyHash, bytes: &[u8]) -> Result<Option<Record<Vec<u8>>>, Error> {
    let wanted = masked_fingerprint(key);
    match bytes.windows(MIN_LEN).position(|start| start[..FINGERPRINT] == wanted) {
        Some(start) => open(key, &bytes[start..]),
        None => Ok(None),
    }
}

/// Reads an unmasked record whose fingerprint is right. It is `None` if the rest is not as it was written.
fn parse(bytes: &[u8]) -> Option<Record<Vec<u8>>> {
    let tag_len = bytes[FINGERPRINT..].iter().take(MAX_TAG).position(|byte| *byte < 0x80)? + 1;
    let (head, rest) = bytes.split_at(FINGERPRINT + tag_len);
    let tag = head[FINGERPRINT..].iter().rev().fold(0, |tag, byte| tag << 7 | u64::from(byte & 0x7f));
    let (stored, rest) = rest.split_first_chunk()?;
    let value = rest.get(..usize::try_from(tag / 4).ok()?)?;
    if *stored != checksum(head, value) {
        return None;
    }
    match tag {
        NULL_TAG => Some(Record::Null),
        DELETED_TAG => Some(Record::Deleted),
        _ => tag.is_multiple_of(4).then(|| Record::Value(value.to_vec())),
    }
}

/// The first bytes of any record of this key.
pub(crate) fn masked_fingerprint(key: &KeyHash) -> [u8; FINGERPRINT] {
    let mut fingerprint = key.fingerprint();
    mask(key, &mut fingerprint);
    fingerprint
}

/// The CRC-32 of a record's fingerprint and tag, which are its `head`, and of its value.
fn checksum(head: &[u8], value: &[u8]) -> [u8; CHECKSUM] {
    let mut crc = crc32fast::Hasher::new();
    crc.update(head);
    crc.update(value);
    crc.finalize().to_le_bytes()
}

/// XORs `bytes` with the stream that follows from the key's hash. Doing so twice restores them.
fn mask(key: &KeyHash, bytes: &mut [u8]) {
    let cipher_key: [u8; 32] = bytemuck::cast([key.0, *b"sotto record v1\0"]);
    // The cipher makes four blocks at once in less time than it makes one alone, so the end is taken from four.
    let mut cipher = ChaCha12::new(&cipher_key.into(), &[0; 12].into());
    let mut stream = [0; 256];
    let (whole, end) = bytes.split_at_mut(bytes.len() - bytes.len() % stream.len());
    if !whole.is_empty() {
        cipher.apply_keystream(whole);
    }
    cipher.write_keystream(&mut stream);
    end.iter_mut().zip(stream).for_each(|(byte, mask)| *byte ^= mask);
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: KeyHash = KeyHash([7; 16]);

    fn sealed(record: Record<&[u8]>) -> Vec<u8> {
        let mut bytes = Vec::new();
        record.seal(&KEY, &mut bytes);
        bytes
    }

    #[test]
    fn records_open_with_their_key_only() {
        for length in [0, 1, 31, 32, 4_095, 4_096, 600_000] {
            let value = vec![0; length];
            let mut bytes = sealed(Record::Value(&value));
            assert_eq!(bytes.len(), Record::Value(&value[..]).sealed_len());
            bytes.extend([9; 5]);
            assert_eq!(open(&KEY, &bytes), Ok(Some(Record::Value(value))));
            assert_eq!(open(&KeyHash([8; 16]), &bytes), Ok(None));
        }
        assert_eq!(open(&KEY, &sealed(Record::Null)), Ok(Some(Record::Null)));
        assert_eq!(open(&KEY, &sealed(Record::Deleted)), Ok(Some(Record::Deleted)));
        assert_eq!(sealed(Record::Null).len(), MIN_LEN);
    }

    #[test]
    fn any_one_damaged_byte_is_an_error() {
        let bytes = sealed(Record::Value(&[5; 40]));
        for index in 0..bytes.len() {
            for change in 1..=255 {
                let mut damaged = bytes.clone();
                damaged[index] ^= change;
                assert_eq!(open(&KEY, &damaged), Err(Error::DamagedRecord), "byte {index}");
            }
        }
    }
}
