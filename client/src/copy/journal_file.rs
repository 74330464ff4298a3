//! The file under a journal: its lock, which all processes share, and its checksummed reads and writes.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sotto_clock::Clock;
use sotto_schemas::Digest;

use crate::error::Error;
use crate::platform::sleep;

/// The length of the checksum that ends the header and each record.
pub(super) const CHECKSUM_BYTES: usize = 8;
/// How long a client waits between tries at the lock.
const LOCK_POLL: Duration = Duration::from_millis(1);

/// The bytes with their checksum after them.
pub(super) fn with_checksum(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(&Digest::of(&bytes).0[..CHECKSUM_BYTES]);
    bytes
}

/// An open journal's file.
pub(super) struct JournalFile {
    file: Arc<File>,
    /// The process that opened the file.
    process: u32,
    clock: Clock,
}

/// The lock on a journal's file, until it is dropped.
pub(super) struct FileLock {
    file: Arc<File>,
    clock: Clock,
}

impl FileLock {
    /// Shows those who wait that the lock's holder is still at work.
    pub fn show_life(&self) {
        let _ = self.file.set_modified(self.clock.now());
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl JournalFile {
    /// Opens or creates the file at `path`. It holds a secret, so only its owner may read it.
    pub fn open(path: &Path, clock: Clock) -> io::Result<Self> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(true).write(true).create(true).truncate(false).open(path)?;
        Ok(Self::new(file, clock))
    }

    /// A file without a name, which is gone once it is closed.
    pub fn temporary(clock: Clock) -> io::Result<Self> {
        Ok(Self::new(tempfile::tempfile()?, clock))
    }

    fn new(file: File, clock: Clock) -> Self {
        Self { file: Arc::new(file), process: std::process::id(), clock }
    }

    /// Waits for the lock, for as long as its holder changes the file within every span of `patience`.
    pub async fn lock(&self, patience: Duration) -> Result<FileLock, Error> {
        if self.is_inherited() {
            return Err(sotto_pir::Error::Forked.into());
        }
        let mut last_modified = None;
        let mut unchanged_since = self.clock.instant();
        while let Err(refusal) = self.file.try_lock() {
            let modified = self.file.metadata()?.modified().ok();
            if modified != last_modified {
                last_modified = modified;
                unchanged_since = self.clock.instant();
            }
            match refusal {
                TryLockError::WouldBlock if self.clock.since(unchanged_since) > patience => {
                    return Err(Error::System(format!(
                        "another process holds this client's copy, and has done nothing for {patience:?}\n  help: end that one, or use another cache"
                    )));
                }
                TryLockError::WouldBlock => sleep(LOCK_POLL).await,
                TryLockError::Error(error) => return Err(error.into()),
            }
        }
        Ok(self.guard())
    }

    /// Takes the lock, if that needs no waiting.
    pub fn try_lock(&self) -> Option<FileLock> {
        if self.is_inherited() || self.file.try_lock().is_err() { None } else { Some(self.guard()) }
    }

    /// Whether this is the child of a fork. A child shares its parent's lock, so that wouldn't keep them apart.
    fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// What releases the lock that the caller has just taken.
    fn guard(&self) -> FileLock {
        FileLock { file: self.file.clone(), clock: self.clock.clone() }
    }

    pub fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads `length` bytes that end in a checksum. If they are whole, it returns them without it.
    pub fn read_checked(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = self.read(offset, length).ok()?;
        let checksum = bytes.split_off(length - CHECKSUM_BYTES);
        if checksum == Digest::of(&bytes).0[..CHECKSUM_BYTES] { Some(bytes) } else { None }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)
    }

    pub fn set_length(&self, length: u64) -> io::Result<()> {
        self.file.set_len(length)
    }

    /// Waits until all that was written would outlive the machine.
    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::Poll;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(3600);

    /// One file, opened twice as two processes would.
    fn opened_twice(folder: &Path, clock: &Clock) -> [JournalFile; 2] {
        [(); 2].map(|()| JournalFile::open(&folder.join("journal"), clock.clone()).unwrap())
    }

    /// Lets a wait for the lock make at least one more try.
    async fn try_again<T>(mut waiting: impl Future<Output = T> + Unpin) -> Poll<T> {
        // The timers fire in order, so the waiter's own is due after this one.
        sleep(2 * LOCK_POLL).await;
        futures::poll!(&mut waiting)
    }

    #[tokio::test]
    async fn a_holder_that_does_nothing_is_given_up_on() {
        let folder = tempfile::tempdir().unwrap();
        let clock = Clock::system();
        let [holder, waiter] = opened_twice(folder.path(), &clock);
        let _lock = holder.lock(PATIENCE).await.unwrap();

        let mut waiting = pin!(waiter.lock(PATIENCE));
        assert!(try_again(&mut waiting).await.is_pending());
        clock.skip(2 * PATIENCE);
        assert!(matches!(waiting.await, Err(Error::System(_))));
    }

    #[tokio::test]
    async fn a_holder_that_shows_life_is_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let clock = Clock::system();
        let [holder, waiter] = opened_twice(folder.path(), &clock);
        let lock = holder.lock(PATIENCE).await.unwrap();

        let mut waiting = pin!(waiter.lock(PATIENCE));
        for _ in 0..4 {
            assert!(try_again(&mut waiting).await.is_pending());
            clock.skip(PATIENCE * 3 / 4);
            lock.show_life();
        }
        drop(lock);
        assert!(waiting.await.is_ok());
    }
}
