//! Reading a file in a cloud with few requests, little memory, and no bytes of the columns that aren't wanted.

use std::ops::Range;

use bytes::Bytes;
use sotto_store::Storage;

use crate::error::Error;
use crate::source::file::SourceFile;
use crate::source::listing;

/// The first request takes this much from a file's end, which holds most footers and the whole of a small file.
const TAIL_BYTES: u64 = 128 << 10;
/// Reading through a gap of this size is cheaper than another request.
const MAX_GAP: u64 = 128 << 10;
/// A request takes at most this much more than is needed at the moment.
const MAX_WINDOW: u64 = 8 << 20;
/// However many columns are read side by side, each may read this far ahead.
const MIN_WINDOW: u64 = MAX_WINDOW / 16;
/// The columns that are read side by side share this much for reading ahead.
const ALL_WINDOWS: u64 = 32 << 20;
/// Only a span of at most this size is fetched before it is needed, since many files are opened at once.
const MAX_PREFETCH: u64 = MAX_WINDOW / 4;
/// A request outside every span takes at least this much, since a decoder asks for a page's header byte by byte.
const MIN_UNEXPECTED_READ: u64 = 1024;

/// An object in a bucket, with the ranges of it that have been fetched.
pub(super) struct RemoteFile {
    bucket: Storage,
    /// The object's name in the bucket.
    name: String,
    /// The end of the file, which is kept for as long as it is open.
    tail: Window,
    /// What will be read, in rising order.
    spans: Vec<Span>,
    /// How far a request within a span reads ahead.
    window_bytes: u64,
}

/// A range of the file that will be read from its start to its end.
struct Span {
    range: Range<u64>,
    /// The bytes of the range that were fetched last.
    window: Window,
}

/// Consecutive bytes of the file that are in memory.
#[derive(Default)]
struct Window {
    /// The offset of the first byte in the file.
    start: u64,
    bytes: Bytes,
}

impl Window {
    /// All that the window has from this offset in the file on, if it has the byte there.
    fn bytes_from(&self, offset: u64) -> Option<Bytes> {
        let skip = offset.checked_sub(self.start)?;
        if skip < self.bytes.len() as u64 { Some(self.bytes.slice(skip as usize..)) } else { None }
    }
}

impl RemoteFile {
    /// Opens an object and fetches its tail.
    pub fn open(source: &SourceFile) -> Result<Self, Error> {
        let (bucket, name) = listing::bucket_of(&source.location)?;
        let mut file =
            Self { bucket, name: name.into(), tail: Window::default(), spans: Vec::new(), window_bytes: MAX_WINDOW };
        let start = source.bytes.saturating_sub(TAIL_BYTES);
        file.tail = Window { start, bytes: file.fetch(source, start..source.bytes)? };
        Ok(file)
    }

    /// Plans the requests for these ranges, `at_once` of which are read side by side. Near ranges share a request.
    pub fn expect(&mut self, mut ranges: Vec<Range<u64>>, at_once: usize) {
        self.window_bytes = (ALL_WINDOWS / at_once.max(1) as u64).clamp(MIN_WINDOW, MAX_WINDOW);
        self.spans.clear();
        ranges.sort_by_key(|range| range.start);
        for range in ranges {
            if let Some(Span { range: last, .. }) = self.spans.last_mut()
                && range.start <= last.end.saturating_add(MAX_GAP)
                && range.end - last.start <= self.window_bytes
            {
                last.end = last.end.max(range.end);
            } else {
                self.spans.push(Span { range, window: Window::default() });
            }
        }
    }

    /// Fetches the first span, if it is small.
    pub fn prefetch(&mut self, source: &SourceFile) {
        if let Some(Span { range, .. }) = self.spans.first()
            && range.end - range.start <= MAX_PREFETCH
        {
            // A failure shows again when the bytes are needed.
            let _ = self.read_at_least(source, range.start, 1);
        }
    }

    /// Drops the spans that end at or before this offset, with their windows.
    pub fn forget_before(&mut self, offset: u64) {
        self.spans.retain(|span| span.range.end > offset);
    }

    /// At least `length` bytes from `start` on.
    pub fn read_at_least(&mut self, source: &SourceFile, start: u64, length: u64) -> Result<Bytes, Error> {
        if let Some(bytes) = self.tail.bytes_from(start) {
            return Ok(bytes);
        }
        let span = self.spans.iter().position(|span| span.range.contains(&start));
        let in_window = span.and_then(|span| self.spans[span].window.bytes_from(start)).unwrap_or_default();
        if in_window.len() as u64 >= length {
            return Ok(in_window);
        }

        let ahead = match span {
            Some(span) => self.spans[span].range.end.min(start + self.window_bytes),
            None => start + MIN_UNEXPECTED_READ,
        };
        let end = ahead.max(start + length).min(source.bytes);

        // The bytes up to `end` are what the window still has, then what must be fetched, then the start of the tail.
        let window_end = start + in_window.len() as u64;
        let fetch_end = end.min(self.tail.start);
        let fetched = self.fetch(source, window_end.min(fetch_end)..fetch_end)?;
        let place_in_tail = |offset: u64| offset.saturating_sub(self.tail.start) as usize;
        let in_tail = self.tail.bytes.slice(place_in_tail(window_end)..place_in_tail(end));
        let bytes = if in_window.is_empty() && in_tail.is_empty() {
            fetched
        } else {
            [in_window, fetched, in_tail].concat().into()
        };

        if let Some(span) = span {
            self.spans[span].window = Window { start, bytes: bytes.clone() };
        }
        Ok(bytes)
    }

    /// Requests a range, on condition that the object is still the one that was listed.
    fn fetch(&self, source: &SourceFile, range: Range<u64>) -> Result<Bytes, Error> {
        self.bucket.read_range(&self.name, range, source.stamp.as_deref()).map_err(|error| match error {
            sotto_store::Error::Changed(_) | sotto_store::Error::Missing(_) => source.changed(),
            error => error.into(),
        })
    }
}
