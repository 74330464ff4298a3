//! A fuzzer's input as changes to a whole message.

use arbitrary::Arbitrary;

/// Changes that can reach any byte of a message, even one far longer than the fuzzer's input.
#[derive(Debug, Arbitrary)]
pub struct Damage {
    edits: Vec<Edit>,
    length: Length,
}

/// A change to some consecutive bytes. Its place counts modulo the message's length.
#[derive(Debug, Arbitrary)]
enum Edit {
    /// Flips the bits that are set in `mask`.
    Flip { place: u32, mask: Vec<u8> },
    /// Sets `count` bytes to one value, which reaches the extremes of packed numbers.
    Fill { place: u32, count: u16, byte: u8 },
}

/// A change to a message's length.
#[derive(Debug)]
enum Length {
    Keep,
    /// Cuts the message to this many bytes, modulo its length.
    Cut(u32),
    /// Appends this many zeros.
    Extend(u8),
}

impl Arbitrary<'_> for Length {
    /// Nearly always keeps the length, since a wrong one ends at a decoder's first check.
    fn arbitrary(input: &mut arbitrary::Unstructured<'_>) -> arbitrary::Result<Self> {
        Ok(match u8::arbitrary(input)? {
            1..=8 => Self::Cut(input.arbitrary()?),
            9..=16 => Self::Extend(input.arbitrary()?),
            _ => Self::Keep,
        })
    }
}

impl Damage {
    /// A damaged copy of `whole`. It may equal `whole`.
    pub fn apply(&self, whole: &[u8]) -> Vec<u8> {
        let mut bytes = self.apply_within(whole);
        match self.length {
            Length::Keep => {}
            Length::Cut(length) => bytes.truncate(length as usize % whole.len().max(1)),
            Length::Extend(count) => bytes.resize(whole.len() + usize::from(count), 0),
        }
        bytes
    }

    /// A damaged copy of `whole` that has the same length.
    pub fn apply_within(&self, whole: &[u8]) -> Vec<u8> {
        let mut bytes = whole.to_vec();
        let start_of = |place: u32| place as usize % whole.len().max(1);
        for edit in &self.edits {
            match edit {
                Edit::Flip { place, mask } => {
                    for (byte, mask) in bytes[start_of(*place)..].iter_mut().zip(mask) {
                        *byte ^= mask;
                    }
                }
                Edit::Fill { place, count, byte } => {
                    let start = start_of(*place);
                    let end = whole.len().min(start + usize::from(*count));
                    bytes[start..end].fill(*byte);
                }
            }
        }
        bytes
    }
}
