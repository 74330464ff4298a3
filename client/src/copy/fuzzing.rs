//! The fuzz target's way into the journal. Every function panics if the temporary file fails.

use std::time::Duration;

use futures::FutureExt;
use sotto_clock::Clock;
use sotto_pir::KeyHash;
use sotto_pir::copies::{CopyProtocol, Position};

use super::journal::{Journal, Standing};
use super::journal_file::{FileLock, JournalFile};

/// A journal whose copy can serve another lookup, with its lock.
pub struct ReadyJournal {
    _lock: FileLock,
    journal: Journal,
}

impl ReadyJournal {
    /// Reads a journal whose file has these bytes, as a new process would. `None` if it says that its copy is spent.
    pub fn read(bytes: &[u8], protocol: &CopyProtocol) -> Option<Self> {
        let file = JournalFile::temporary(Clock::system()).unwrap();
        file.write(0, bytes).unwrap();
        let mut journal = Journal::new(file, protocol);
        let (lock, standing) = journal.lock(Duration::ZERO).now_or_never().expect("no one else has the file").unwrap();
        if standing == Standing::Ready { Some(Self { _lock: lock, journal }) } else { None }
    }

    /// The lookups that the copy will still serve.
    pub fn lookups_left(&self) -> usize {
        self.journal.lookups_left()
    }

    /// Starts a lookup, and returns the positions that it asks the daemon for.
    pub fn promise(&mut self, key: KeyHash, protocol: &CopyProtocol) -> Vec<Position> {
        self.journal.promise(std::iter::once(key), protocol).unwrap();
        self.journal.unanswered().to_vec()
    }

    /// Ends that lookup, with the bin of each position that it asked for.
    pub fn record(&mut self, bins: &[Vec<u8>]) {
        self.journal.record(bins).unwrap();
    }

    /// The bins at these positions, one after the other. All must have been asked for.
    pub fn bins(&self, positions: &[Position]) -> Vec<u8> {
        self.journal.bins(positions).unwrap()
    }
}
