//! Deleting what no kept version and no running writer needs. Manifests stay, so no number is ever used twice.
//!
//! A collector announces what it will delete, and then reads the holds and after them the manifests. A writer holds
//! its objects, and then reads the announcements before it commits. So at least one of the two sees the other.

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sotto_clock::Clock;
use sotto_schemas::Digest;
use sotto_schemas::paths::{self, Kind};

use super::announcements::{self, Announcement};
use super::private_paths::WORK;
use super::{EXPIRY, Store, retirement, workspace};
use crate::error::Error;
use crate::storage::Entry;

/// What `gc` keeps.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    /// How many of the newest versions are kept, at least one.
    pub versions: usize,
    /// Any version that was the newest within this time is kept, and any object written within it.
    pub min_age: Duration,
}

/// What `gc` did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CollectionReport {
    /// How many versions were kept.
    pub kept: usize,
    /// How many files were deleted.
    pub files: u64,
    /// The size of the deleted files.
    pub bytes: u64,
}

/// Deletes the objects of retired versions, and what dead writers left behind.
pub(super) fn collect(store: &Store, retention: Retention) -> Result<CollectionReport, Error> {
    let announcement = Announcement::new(&store.storage)?;
    let report = Collector::start(store, retention, &announcement).and_then(Collector::run);
    announcement.withdraw()?;
    report
}

/// One run of `gc`.
struct Collector<'a> {
    store: &'a Store,
    retention: Retention,
    announcement: &'a Announcement<'a>,
    /// The time that files' ages are counted up to.
    now: SystemTime,
    report: CollectionReport,
}

/// Where the line between retired and kept versions falls.
struct Cutoff {
    /// The number of the oldest version that is kept, by this run and by every earlier one.
    oldest_kept: u64,
    /// Whether this run's retention leaves out any version.
    retires_any: bool,
    /// How many versions are kept.
    kept: usize,
}

/// An object that nothing needed when it was listed.
struct Candidate {
    kind: Kind,
    digest: Digest,
    bytes: u64,
}

impl<'a> Collector<'a> {
    fn start(store: &'a Store, retention: Retention, announcement: &'a Announcement<'a>) -> Result<Self, Error> {
        // The storage dates the files, so its clock tells their ages, however wrong this machine's is. The store's
        // clock adds only how far it has been moved ahead of the system's.
        let lead = store.clock.age_of(Clock::system().now());
        let now = announcement.begin()? + lead;
        Ok(Self { store, retention, announcement, now, report: CollectionReport::default() })
    }

    fn run(mut self) -> Result<CollectionReport, Error> {
        let storage = &self.store.storage;
        let cutoff = self.cutoff()?;
        self.report.kept = cutoff.kept;

        self.remove_dead_workspaces()?;
        announcements::remove_expired(storage, |file| self.age_of(file) >= EXPIRY)?;
        self.remove_half_written_objects()?;

        let candidates = self.candidates(cutoff.oldest_kept)?;
        if cutoff.retires_any {
            retirement::retire_before(storage, cutoff.oldest_kept)?;
        }
        for batch in candidates.chunks(announcements::MAX_OBJECTS) {
            self.announce_and_delete(batch, cutoff.oldest_kept)?;
        }
        Ok(self.report)
    }

    fn age_of(&self, file: &Entry) -> Duration {
        self.now.duration_since(file.modified).unwrap_or_default()
    }

    fn cutoff(&self) -> Result<Cutoff, Error> {
        let storage = &self.store.storage;
        let files = storage.list(paths::VERSIONS)?;
        let manifests: Vec<(u64, &Entry)> =
            files.iter().filter_map(|file| Some((paths::version_of(&file.name)?, file))).collect();
        let mut retired = manifests.len().saturating_sub(self.retention.versions.max(1));
        // A version's age counts from when the next one replaced it.
        while retired > 0 && self.age_of(manifests[retired].1) < self.retention.min_age {
            retired -= 1;
        }
        let oldest_retained = manifests.get(retired).map_or(0, |(number, _)| *number);
        let oldest_kept = oldest_retained.max(retirement::oldest_kept(storage)?);
        let kept = manifests.iter().filter(|(number, _)| *number >= oldest_kept).count();
        Ok(Cutoff { oldest_kept, retires_any: retired > 0, kept })
    }

    /// Deletes the workspaces of writers that are known to have ended, or whose leases have expired.
    fn remove_dead_workspaces(&mut self) -> Result<(), Error> {
        for (id, files) in self.store.workspaces()? {
            let silence = if self.store.workspace(&id).is_abandoned() { Duration::ZERO } else { EXPIRY };
            let min_age = silence.max(self.retention.min_age);
            if files.iter().all(|file| self.age_of(file) >= min_age) {
                self.store.storage.delete_folder(&format!("{WORK}/{id}"))?;
                self.report.files += files.len() as u64;
                self.report.bytes += files.iter().map(|file| file.bytes).sum::<u64>();
            }
        }
        Ok(())
    }

    /// Deletes the objects that killed writers left half written on a local disk. A live writer holds their digests.
    fn remove_half_written_objects(&self) -> Result<(), Error> {
        let half_written = self.store.storage.folder().map(half_written_objects).unwrap_or_default();
        let holds = workspace::holds(&self.store.storage)?;
        for (digest, path) in half_written {
            if !holds.contains(&digest) {
                // Its writer may have finished it since it was listed.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    /// The objects that are old enough to go, and that nothing needs now.
    fn candidates(&self, oldest_kept: u64) -> Result<Vec<Candidate>, Error> {
        let needed = self.needed(oldest_kept)?;
        let mut candidates = Vec::new();
        for kind in Kind::ALL {
            for file in self.store.storage.list(kind.folder())? {
                if self.age_of(&file) >= self.retention.min_age
                    && let Ok(digest) = file.name.parse()
                    && !needed.contains(&digest)
                {
                    candidates.push(Candidate { kind, digest, bytes: file.bytes });
                }
            }
        }
        Ok(candidates)
    }

    /// Announces some candidates, and deletes those that nothing needs even after that.
    fn announce_and_delete(&mut self, batch: &[Candidate], oldest_kept: u64) -> Result<(), Error> {
        self.announcement.announce(batch.iter().map(|candidate| candidate.digest))?;
        let needed = self.needed(oldest_kept)?;
        for candidate in batch.iter().filter(|candidate| !needed.contains(&candidate.digest)) {
            self.store.storage.delete(&candidate.kind.path(&candidate.digest))?;
            self.report.files += 1;
            self.report.bytes += candidate.bytes;
        }
        Ok(())
    }

    /// The objects that a writer holds or a kept version names.
    fn needed(&self, oldest_kept: u64) -> Result<HashSet<Digest>, Error> {
        // Holds come first: a writer lets go of them only after its manifest is there.
        let mut needed = workspace::holds(&self.store.storage)?;
        for number in self.store.numbers()?.into_iter().filter(|number| *number >= oldest_kept) {
            needed.extend(self.store.version(number)?.objects().map(|(_, object)| object.digest));
        }
        Ok(needed)
    }
}

/// The files named `DIGEST#N` in the local store at `root`. An object has that name while it is written, and no listing
/// of the storage shows it.
fn half_written_objects(root: &Path) -> Vec<(Digest, PathBuf)> {
    let digest_of = |file: &DirEntry| file.file_name().to_str()?.split_once('#')?.0.parse().ok();
    let mut half_written = Vec::new();
    for kind in Kind::ALL {
        let Ok(files) = root.join(kind.folder()).read_dir() else { continue };
        for file in files.flatten() {
            if let Some(digest) = digest_of(&file) {
                half_written.push((digest, file.path()));
            }
        }
    }
    half_written
}
