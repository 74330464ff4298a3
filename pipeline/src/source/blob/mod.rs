//! A source file's bytes, from a disk or by ranges from a cloud, and only as they were when it was listed.

mod remote;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use parking_lot::{Mutex, MutexGuard};

use self::remote::RemoteFile;
use super::file::SourceFile;
use super::listing;
use crate::error::Error;

/// An open source file. Clones are cheap, and share what has been fetched.
#[derive(Clone)]
pub(super) struct Blob(Arc<OpenFile>);

/// What the clones of a [`Blob`] share.
struct OpenFile {
    source: SourceFile,
    state: Mutex<State>,
}

/// What reading a file changes.
struct State {
    backend: Backend,
    /// Decoders wrap errors beyond recognition, so the storage's own is kept here.
    failure: Option<Error>,
}

/// Where a file's bytes come from.
enum Backend {
    Disk(File),
    Cloud(Box<RemoteFile>),
}

impl Blob {
    /// Opens a file. In a cloud this fetches its end.
    pub fn open(source: &SourceFile) -> Result<Self, Error> {
        let backend = if listing::is_in_cloud(&source.location) {
            Backend::Cloud(Box::new(RemoteFile::open(source)?))
        } else {
            Backend::Disk(File::open(&source.location).map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => source.changed().help("on a cluster, every node must see the source"),
                _ => source.unreadable(error),
            })?)
        };
        let state = Mutex::new(State { backend, failure: None });
        Ok(Self(Arc::new(OpenFile { source: source.clone(), state })))
    }

    /// The file as it was listed.
    pub fn source(&self) -> &SourceFile {
        &self.0.source
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    /// Says which ranges will be read, `at_once` of them side by side, so that no request takes in others.
    pub fn expect(&self, ranges: Vec<Range<u64>>, at_once: usize) {
        if let Backend::Cloud(remote) = &mut self.state().backend {
            remote.expect(ranges, at_once);
        }
    }

    /// Fetches the start of the ranges given to [`Self::expect`]. A failure shows again when the bytes are needed.
    pub fn prefetch(&self) {
        if let Backend::Cloud(remote) = &mut self.state().backend {
            remote.prefetch(self.source());
        }
    }

    /// Lets go of what was fetched for the ranges that end at or before this offset.
    pub fn forget_before(&self, offset: u64) {
        if let Backend::Cloud(remote) = &mut self.state().backend {
            remote.forget_before(offset);
        }
    }

    /// Reads exactly this range.
    pub fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.end > self.source().bytes || range.start > range.end {
            return Err(io::Error::other("it points past its own end"));
        }
        let length = (range.end - range.start) as usize;
        Ok(self.read_at_least(range.start, length)?.slice(..length))
    }

    /// Reads `length` bytes from `start` on. From a cloud, it also gives what has been fetched beyond them.
    fn read_at_least(&self, start: u64, length: usize) -> io::Result<Bytes> {
        if length == 0 {
            return Ok(Bytes::new());
        }
        let mut state = self.state();
        let outcome = match &mut state.backend {
            Backend::Cloud(remote) => remote.read_at_least(self.source(), start, length as u64),
            Backend::Disk(file) => read_from_disk(file, self.source(), start, length),
        };
        outcome.map_err(|error| {
            state.failure = Some(error.clone());
            io::Error::other(error)
        })
    }

    /// The bytes from `start` on. From a disk they are read `step` at a time.
    pub fn stream(&self, start: u64, step: u64) -> Stream {
        // A remote file chooses for itself how far to read ahead.
        let step = if listing::is_in_cloud(&self.source().location) { 1 } else { step };
        Stream { blob: self.clone(), next: start, step, buffer: Bytes::new() }
    }

    /// The outcome of reading, unless the storage failed or the file has changed, which is then the real cause.
    pub fn vouch<T>(&self, outcome: Result<T, Error>) -> Result<T, Error> {
        let state = self.state();
        if let Backend::Disk(file) = &state.backend
            && file.metadata().is_ok_and(|now| listing::stamp(&now) != self.source().stamp)
        {
            return Err(self.source().changed());
        }
        match &state.failure {
            Some(failure) => Err(failure.clone()),
            None => outcome,
        }
    }
}

/// Reads exactly `length` bytes of a local file. One that ends sooner has shrunk since it was listed.
fn read_from_disk(file: &mut File, source: &SourceFile, start: u64, length: usize) -> Result<Bytes, Error> {
    let mut bytes = Vec::with_capacity(length);
    file.seek(SeekFrom::Start(start)).map_err(|error| source.unreadable(error))?;
    file.take(length as u64).read_to_end(&mut bytes).map_err(|error| source.unreadable(error))?;
    if bytes.len() == length { Ok(bytes.into()) } else { Err(source.changed()) }
}

/// Reads a [`Blob`] from some offset to its end.
pub(super) struct Stream {
    blob: Blob,
    /// The offset of the first byte that has not been in `buffer` yet.
    next: u64,
    /// How much to ask for when `buffer` is empty.
    step: u64,
    buffer: Bytes,
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.buffer.is_empty() {
            let left = self.blob.source().bytes.saturating_sub(self.next);
            self.buffer = self.blob.read_at_least(self.next, left.min(self.step) as usize)?;
            self.next += self.buffer.len() as u64;
        }
        let length = out.len().min(self.buffer.len());
        self.buffer.copy_to_slice(&mut out[..length]);
        Ok(length)
    }
}
