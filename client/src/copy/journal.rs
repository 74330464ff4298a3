//! The file in which a client remembers its copy's secret, and every position that it has asked for with its bin.
//!
//! A header counts the lookups that have been sent, and a record follows for each that has been answered. If they
//! disagree, or anything fails its checksum, the copy is spent: losing this file costs a set-up, and never privacy.
//!
//! A write outlives its process at once, but outlives the machine only when it is synced, which takes as long as fifty
//! lookups. So the header names the boot in which it may be behind, and only that much is synced before a query. After a
//! restart of the machine with that name still in it, the copy is spent.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant, SystemTime};

use bytemuck::{Pod, Zeroable};
use sotto_pir::pai::{Pai, Position};
use sotto_pir::{KeyHash, Seed};
use sotto_schemas::Digest;

use crate::Error;

const MAGIC: [u8; 8] = *b"SOTTOCP1";
const CHECKSUM: usize = 8;
const HEADER: usize = size_of::<Header>() + CHECKSUM;
/// A count that no budget reaches.
const SPENT: [u8; 8] = [0xff; 8];
const SYNCED: [u8; 16] = [0; 16];

/// Where a system doesn't name its boots, every lookup is synced.
static BOOT: LazyLock<Option<[u8; 16]>> =
    LazyLock::new(|| Some(Seed([0; 32]).hash_key(&fs::read("/proc/sys/kernel/random/boot_id").ok()?).0));

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    /// The copy's name at the daemon, which the next copy takes over.
    name: [u8; 32],
    secret: [u8; 32],
    sent: [u8; 8],
    unsynced_in: [u8; 16],
}

/// What a copy is good for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    Ready,
    /// This client's last request got no answer, and nobody has done anything since.
    Unanswered,
    Spent,
}

pub(super) struct Journal {
    file: Arc<File>,
    process: u32,
    ways: usize,
    bin_bytes: usize,
    budget: usize,
    header: Header,
    /// The records that have been read or written.
    answered: usize,
    /// Each position's number, in the order asked.
    asked: HashMap<Position, usize>,
    unanswered: Vec<Position>,
}

/// The lock on the file.
pub(super) struct Lock(Arc<File>);

impl Lock {
    /// Shows those who wait that its holder is still at work.
    pub fn show_life(&self) {
        let _ = self.0.set_modified(SystemTime::now());
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(&Digest::of(&bytes).0[..CHECKSUM]);
    bytes
}

impl Journal {
    pub fn at(path: &Path, pai: &Pai) -> io::Result<Self> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        Ok(Self::new(options.read(true).write(true).create(true).truncate(false).open(path)?, pai))
    }

    pub fn unnamed(pai: &Pai) -> io::Result<Self> {
        Ok(Self::new(tempfile::tempfile()?, pai))
    }

    fn new(file: File, pai: &Pai) -> Self {
        let (ways, bin_bytes, budget, (answered, asked, unanswered)) =
            (pai.ways(), pai.shuffle().content_bytes(), pai.budget(), Default::default());
        Self {
            file: Arc::new(file),
            process: std::process::id(),
            ways,
            bin_bytes,
            budget,
            header: Header::zeroed(),
            answered,
            asked,
            unanswered,
        }
    }

    /// A record is the lookup's positions, their bins, and a checksum. A miss is a bin of zeros.
    fn record_bytes(&self) -> usize {
        self.ways * (size_of::<Position>() + self.bin_bytes) + CHECKSUM
    }

    fn offset(&self, record: usize) -> u64 {
        HEADER as u64 + record as u64 * self.record_bytes() as u64
    }

    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let (mut bytes, mut file) = (vec![0; length], &*self.file);
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes)).map(|()| bytes)
    }

    /// What is there without its checksum, if it is whole.
    fn read_sealed(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = self.read(offset, length).ok()?;
        (bytes.split_off(length - CHECKSUM) == Digest::of(&bytes).0[..CHECKSUM]).then_some(bytes)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        (&*self.file).seek(SeekFrom::Start(offset)).and_then(|_| (&*self.file).write_all(bytes))
    }

    fn write_header(&mut self, header: Header, syncs: bool) -> io::Result<()> {
        self.header = header;
        self.write(0, &sealed(bytemuck::bytes_of(&header).into()))
            .and_then(|()| if syncs { self.file.sync_data() } else { Ok(()) })
    }

    fn read_header(&self) -> Option<Header> {
        self.read_sealed(0, HEADER)
            .map(|bytes| bytemuck::pod_read_unaligned::<Header>(&bytes))
            .filter(|header| header.magic == MAGIC)
    }

    /// Waits for the file's lock, while its holder changes it within `patience`. Then reads what others have added.
    pub async fn lock(&mut self, patience: Duration) -> Result<(Lock, Standing), Error> {
        // A child shares its parent's lock, so that wouldn't keep them apart.
        if self.process != std::process::id() {
            return Err(sotto_pir::Error::Forked.into());
        }
        let (mut changed, mut since) = (None, Instant::now());
        while let Err(refusal) = self.file.try_lock() {
            let now = self.file.metadata()?.modified().ok();
            if std::mem::replace(&mut changed, now) != now {
                since = Instant::now();
            }
            match refusal {
                TryLockError::WouldBlock if since.elapsed() > patience => {
                    return Err(Error::System(format!(
                        "another process holds this client's copy, and has done nothing for {patience:?}\n  help: end that one, or use another cache"
                    )));
                }
                TryLockError::WouldBlock => crate::platform::sleep(Duration::from_millis(1)).await,
                TryLockError::Error(error) => return Err(error.into()),
            }
        }
        let (lock, before) = (Lock(self.file.clone()), self.header);
        self.header = match self.read_header() {
            Some(header) => header,
            None => Header { magic: MAGIC, name: Seed::random()?.0, secret: [0; 32], sent: SPENT, unsynced_in: SYNCED },
        };
        let is_as_left = (before.secret, before.sent) == (self.header.secret, self.header.sent);
        if !self.unanswered.is_empty()
            && is_as_left
            && self.sent() == (self.answered + self.unanswered.len() / self.ways) as u64
        {
            return Ok((lock, Standing::Unanswered));
        } else if before.secret != self.header.secret || self.asked.len() != self.answered * self.ways {
            self.forget();
        }
        while (self.answered as u64) < self.sent()
            && let Some(record) = self.read_sealed(self.offset(self.answered), self.record_bytes())
        {
            self.asked.extend(record.as_chunks().0[..self.ways].iter().copied().zip(self.answered * self.ways..));
            self.answered += 1;
        }
        let is_whole =
            self.answered as u64 == self.sent() && [Some(SYNCED), *BOOT].contains(&Some(self.header.unsynced_in));
        Ok((lock, if is_whole && self.left() > 0 { Standing::Ready } else { Standing::Spent }))
    }

    fn forget(&mut self) {
        (self.answered, self.asked, self.unanswered) = Default::default();
    }

    fn sent(&self) -> u64 {
        u64::from_le_bytes(self.header.sent)
    }

    pub fn name(&self) -> [u8; 32] {
        self.header.name
    }

    pub fn secret(&self) -> Seed {
        Seed(self.header.secret)
    }

    /// The lookups that the copy will still serve.
    pub fn left(&self) -> usize {
        self.budget.saturating_sub(self.answered)
    }

    pub fn unanswered(&self) -> &[Position] {
        &self.unanswered
    }

    /// Gives the copy up, with all that was read from it.
    pub fn spend(&mut self) -> io::Result<()> {
        self.forget();
        self.file.set_len(HEADER as u64)?;
        self.write_header(Header { secret: [0; 32], sent: SPENT, ..self.header }, true)
    }

    /// Starts on a new copy.
    pub fn begin(&mut self, secret: Seed) -> io::Result<()> {
        self.write_header(
            Header { secret: secret.0, sent: [0; 8], unsynced_in: BOOT.unwrap_or(SYNCED), ..self.header },
            true,
        )
    }

    /// Chooses the positions for some keys, and counts their lookups as sent.
    pub fn promise(&mut self, keys: impl Iterator<Item = KeyHash>, pai: &Pai) -> Result<(), Error> {
        let mut chosen = Vec::new();
        for key in keys {
            let claim = |position| !self.asked.contains_key(&position) && self.asked.insert(position, 0).is_none();
            chosen.extend(pai.choose(&key, claim)?);
        }
        self.asked.extend(chosen.iter().copied().zip(self.answered * self.ways..));
        let sent = ((self.answered + chosen.len() / self.ways) as u64).to_le_bytes();
        self.write_header(
            Header { sent, unsynced_in: BOOT.unwrap_or(SYNCED), ..self.header },
            *BOOT != Some(self.header.unsynced_in),
        )?;
        self.unanswered = chosen;
        Ok(())
    }

    /// Adds the bin of each position that was unanswered.
    pub fn record(&mut self, bins: &[Vec<u8>]) -> io::Result<()> {
        let record = |(positions, bins): (&[Position], &[Vec<u8>])| {
            let mut record = [positions.as_flattened(), &bins.concat()].concat();
            record.resize(self.record_bytes() - CHECKSUM, 0);
            sealed(record)
        };
        let records: Vec<_> = self.unanswered.chunks(self.ways).zip(bins.chunks(self.ways)).map(record).collect();
        self.write(self.offset(self.answered), &records.concat())?;
        self.answered += records.len();
        self.unanswered.clear();
        Ok(())
    }

    /// The bins at these positions, one after the other.
    pub fn bins(&self, positions: &[Position]) -> io::Result<Vec<u8>> {
        let bin = |position: &Position| {
            let number = self.asked.get(position).ok_or(io::ErrorKind::NotFound)?;
            let within = self.ways * size_of::<Position>() + number % self.ways * self.bin_bytes;
            self.read(self.offset(number / self.ways) + within as u64, self.bin_bytes)
        };
        Ok(positions.iter().map(bin).collect::<io::Result<Vec<_>>>()?.concat())
    }
}

/// Syncs the file, so that the copy outlives a restart of the machine.
impl Drop for Journal {
    fn drop(&mut self) {
        if self.process == std::process::id() && self.file.try_lock().is_ok() {
            let _lock = Lock(self.file.clone());
            if let Some(header) = self.read_header().filter(|header| Some(header.unsynced_in) == *BOOT) {
                let _ = self
                    .file
                    .sync_data()
                    .and_then(|()| self.write_header(Header { unsynced_in: SYNCED, ..header }, false));
            }
        }
    }
}
