//! How a text file's characters are stored: compressed or not, in UTF-8 or UTF-16.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::source::blob::Blob;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The byte-order marks of UTF-16, little-endian and big-endian.
const UTF16_MARKS: [[u8; 2]; 2] = [[0xff, 0xfe], [0xfe, 0xff]];
/// A file on a disk is read this much at a time.
const READ_BYTES: u64 = 256 << 10;

/// What must be undone to get a file's text as UTF-8.
#[derive(Clone, Copy)]
pub(super) struct Container {
    is_gzip: bool,
    is_utf16: bool,
}

impl Container {
    /// Tells how a file is stored from its first bytes, whatever its name says.
    pub fn detect(blob: &Blob) -> io::Result<Self> {
        let mut container = Self { is_gzip: false, is_utf16: false };
        container.is_gzip = container.first_two_bytes(blob)? == GZIP_MAGIC;
        let start = container.first_two_bytes(blob)?;
        container.is_utf16 = UTF16_MARKS.iter().any(|mark| start == mark);
        Ok(container)
    }

    /// The start of the file once it is decoded. It is shorter than two bytes only if the file is.
    fn first_two_bytes(self, blob: &Blob) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        self.decode(blob, 0)?.take(2).read_to_end(&mut start)?;
        Ok(start)
    }

    /// Whether reading can start anywhere at no cost.
    pub fn is_seekable(self) -> bool {
        !self.is_gzip && !self.is_utf16
    }

    /// The text as UTF-8, from this offset in it.
    pub fn decode(self, blob: &Blob, offset: u64) -> io::Result<Box<dyn Read>> {
        if self.is_seekable() {
            return Ok(Box::new(blob.stream(offset, READ_BYTES)));
        }
        let mut text: Box<dyn Read> = Box::new(blob.stream(0, READ_BYTES));
        if self.is_gzip {
            text = Box::new(MultiGzDecoder::new(text));
        }
        if self.is_utf16 {
            text = Box::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(text));
        }
        io::copy(&mut text.by_ref().take(offset), &mut io::sink())?;
        Ok(text)
    }
}
