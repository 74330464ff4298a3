//! A source file's bytes, from a disk or by ranges from a cloud, and only as they were when it was listed.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::{Buf, Bytes};
use sotto_store::Storage;

use super::{SourceFile, files, listing};
use crate::Error;

/// The first request takes this much from a file's end, which holds most footers and the whole of a small file.
const TAIL: u64 = 128 << 10;
/// Reading through a gap of this size is cheaper than another request.
const MAX_GAP: u64 = 128 << 10;
/// A request takes at most this much more than is needed at the moment, and all columns together at most the second.
const WINDOW: u64 = 8 << 20;
const ALL_WINDOWS: u64 = 32 << 20;

/// Cheap to clone.
#[derive(Clone)]
pub(super) struct Blob(Arc<Shared>);

struct Shared {
    source: SourceFile,
    state: Mutex<State>,
}

struct State {
    place: Place,
    /// Decoders wrap errors beyond recognition, so the storage's own is kept here.
    failure: Option<Error>,
}

enum Place {
    Disk(File),
    Cloud(Box<Remote>),
}

struct Remote {
    bucket: Storage,
    name: String,
    tail: Window,
    /// What will be read, each from its start to its end, with the part of it that was fetched last.
    spans: Vec<(Range<u64>, Window)>,
    window: u64,
}

#[derive(Default)]
struct Window {
    start: u64,
    bytes: Bytes,
}

impl Window {
    /// All that it has from this place on, if that is anything.
    fn from(&self, start: u64) -> Option<Bytes> {
        let skip = start.checked_sub(self.start).filter(|skip| *skip < self.bytes.len() as u64)?;
        Some(self.bytes.slice(skip as usize..))
    }
}

impl Blob {
    pub fn open(source: &SourceFile) -> Result<Self, Error> {
        let place = if listing::is_in_cloud(&source.location) {
            let (bucket, name) = listing::bucket_of(&source.location)?;
            let mut remote =
                Remote { bucket, name: name.into(), tail: Window::default(), spans: Vec::new(), window: WINDOW };
            let start = source.bytes.saturating_sub(TAIL);
            remote.tail = Window { start, bytes: remote.fetch(source, start..source.bytes)? };
            Place::Cloud(Box::new(remote))
        } else {
            Place::Disk(File::open(&source.location).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => {
                    files::changed(&source.name).help("on a cluster, every node must see the source")
                }
                _ => unreadable(source, error),
            })?)
        };
        Ok(Self(Arc::new(Shared { source: source.clone(), state: Mutex::new(State { place, failure: None }) })))
    }

    pub fn source(&self) -> &SourceFile {
        &self.0.source
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says which ranges will be read, `at_once` of them side by side, so that no request takes in others.
    pub fn expect(&self, mut ranges: Vec<Range<u64>>, at_once: usize) {
        let Place::Cloud(remote) = &mut self.state().place else { return };
        remote.window = (ALL_WINDOWS / at_once.max(1) as u64).clamp(WINDOW / 16, WINDOW);
        remote.spans.clear();
        ranges.sort_by_key(|range| range.start);
        for range in ranges {
            match remote.spans.last_mut() {
                Some((last, _))
                    if range.start <= last.end.saturating_add(MAX_GAP) && range.end - last.start <= remote.window =>
                {
                    last.end = last.end.max(range.end);
                }
                _ => remote.spans.push((range, Window::default())),
            }
        }
    }

    /// Fetches the start of what is expected. A failure shows again when the bytes are needed.
    pub fn warm(&self) {
        if let Place::Cloud(remote) = &mut self.state().place
            && let Some((first, _)) = remote.spans.first().filter(|(first, _)| first.end - first.start <= WINDOW / 4)
        {
            let _ = remote.from(&self.0.source, first.start, 1);
        }
    }

    /// Lets go of what was fetched for the ranges before this place.
    pub fn forget_before(&self, place: u64) {
        if let Place::Cloud(remote) = &mut self.state().place {
            remote.spans.retain(|(span, _)| span.end > place);
        }
    }

    /// Exactly this range.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.end > self.source().bytes || range.start > range.end {
            return Err(io::Error::other("it points past its own end"));
        }
        let length = (range.end - range.start) as usize;
        Ok(self.at_least(range.start, length)?.slice(..length))
    }

    fn at_least(&self, start: u64, length: usize) -> io::Result<Bytes> {
        let (source, state) = (self.source(), &mut *self.state());
        let read = match &mut state.place {
            _ if length == 0 => Ok(Bytes::new()),
            Place::Cloud(remote) => remote.from(source, start, length as u64),
            Place::Disk(file) => {
                let mut bytes = Vec::with_capacity(length);
                match file.seek(SeekFrom::Start(start)).and_then(|_| file.take(length as u64).read_to_end(&mut bytes)) {
                    Ok(read) if read == length => Ok(bytes.into()),
                    Ok(_) => Err(files::changed(&source.name)),
                    Err(error) => Err(unreadable(source, error)),
                }
            }
        };
        read.map_err(|error| io::Error::other(state.failure.insert(error).clone()))
    }

    /// The bytes from `start` on. From a disk it reads `step` at a time.
    pub fn stream(&self, start: u64, step: u64) -> Stream {
        Stream { blob: self.clone(), next: start, step, buffer: Bytes::new() }
    }

    /// The outcome of reading, unless the storage failed or the file has changed, which is then the real cause.
    pub fn vouch<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        let state = self.state();
        match (&state.place, &state.failure) {
            (Place::Disk(file), _) if file.metadata().is_ok_and(|now| listing::stamp(&now) != self.source().stamp) => {
                Err(files::changed(&self.source().name))
            }
            (_, Some(failure)) => Err(failure.clone()),
            _ => outcome,
        }
    }
}

fn unreadable(source: &SourceFile, error: io::Error) -> Error {
    Error::input(format!("can't read {}: {error}", source.name))
}

impl Remote {
    /// At least `length` bytes from `start` on.
    fn from(&mut self, source: &SourceFile, start: u64, length: u64) -> Result<Bytes, Error> {
        if let Some(bytes) = self.tail.from(start) {
            return Ok(bytes);
        }
        let span = self.spans.iter().position(|(span, _)| span.contains(&start));
        let held = span.and_then(|span| self.spans[span].1.from(start)).unwrap_or_default();
        if held.len() as u64 >= length {
            return Ok(held);
        }
        // Outside any span, a little more than is asked for: a decoder asks for a page's header byte by byte.
        let ahead = span.map_or(start + 1024, |span| self.spans[span].0.end.min(start + self.window));
        let end = ahead.max(start + length).min(source.bytes);
        let (from, to) = (start + held.len() as u64, end.min(self.tail.start));
        let fetched = self.fetch(source, from.min(to)..to)?;
        let in_tail = self
            .tail
            .bytes
            .slice(from.saturating_sub(self.tail.start) as usize..end.saturating_sub(self.tail.start) as usize);
        let bytes =
            if held.is_empty() && in_tail.is_empty() { fetched } else { [held, fetched, in_tail].concat().into() };
        if let Some(span) = span {
            self.spans[span].1 = Window { start, bytes: bytes.clone() };
        }
        Ok(bytes)
    }

    fn fetch(&self, source: &SourceFile, range: Range<u64>) -> Result<Bytes, Error> {
        self.bucket.read_range(&self.name, range, source.stamp.as_deref()).map_err(|error| match error {
            sotto_store::Error::Changed(_) | sotto_store::Error::Missing(_) => files::changed(&source.name),
            error => error.into(),
        })
    }
}

pub(super) struct Stream {
    blob: Blob,
    next: u64,
    step: u64,
    buffer: Bytes,
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.buffer.is_empty() {
            let step = if listing::is_in_cloud(&self.blob.source().location) { 1 } else { self.step };
            self.buffer =
                self.blob.at_least(self.next, self.blob.source().bytes.saturating_sub(self.next).min(step) as usize)?;
            self.next += self.buffer.len() as u64;
        }
        let length = out.len().min(self.buffer.len());
        self.buffer.copy_to_slice(&mut out[..length]);
        Ok(length)
    }
}
