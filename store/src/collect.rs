//! Deleting what no kept version and no running writer needs. Manifests stay, so no number is ever used twice.
//!
//! A collector announces what it will delete, and then reads the holds and after them the manifests. A writer holds
//! its objects, and then reads the announcements before it commits. So at least one of the two sees the other.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Version};

use crate::lease::{EXPIRY, HOLDS, WORK, random_id};
use crate::{Entry, Error, Store, Write};

/// Each file here lists, a digest to a line, what a collector is about to delete.
const ANNOUNCEMENTS: &str = "private/gc/deleting";
/// An empty file here, named by a version, says that the versions before it are retired.
const OLDEST_KEPT: &str = "private/gc/oldest-kept";
/// Objects in one announcement. Few enough to be deleted long before it expires.
const BATCH: usize = 256;
/// How long a writer waits for a collector that has announced one of its objects.
const PATIENCE: Duration = Duration::from_secs(30);

/// What `gc` keeps.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    /// This many of the newest versions, at least one.
    pub versions: usize,
    /// Any version that was the newest within this time, and any object written within it.
    pub min_age: Duration,
}

/// What `gc` did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Collected {
    /// Versions kept.
    pub kept: usize,
    /// Files deleted.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

impl Store {
    /// Deletes the objects of retired versions, and what dead writers left behind.
    pub fn collect(&self, retention: Retention) -> Result<Collected, Error> {
        let announcement = format!("{ANNOUNCEMENTS}/{}", hex::encode(random_id()?));
        let collected = self.collect_announced(retention, &announcement);
        self.storage.delete(&announcement).and(collected)
    }

    fn collect_announced(&self, retention: Retention, announcement: &str) -> Result<Collected, Error> {
        let now = self.storage_clock(announcement)?;
        let is_older = |file: &Entry, age: Duration| now.duration_since(file.modified).unwrap_or_default() >= age;
        let manifests = self.storage.list(sotto_schemas::paths::VERSIONS)?;
        let manifests: Vec<_> =
            manifests.iter().filter_map(|m| Some((sotto_schemas::paths::version_of(&m.name)?, m))).collect();
        let mut retired = manifests.len().saturating_sub(retention.versions.max(1));
        // A version's age counts from when the next one replaced it.
        while retired > 0 && !is_older(manifests[retired].1, retention.min_age) {
            retired -= 1;
        }
        let oldest_kept = manifests.get(retired).map_or(0, |(number, _)| *number).max(self.oldest_kept()?);
        let mut report =
            Collected { kept: manifests.iter().filter(|(n, _)| *n >= oldest_kept).count(), ..Collected::default() };

        for (id, files) in self.workspaces()? {
            let silence = if self.workspace(&id).is_abandoned() { Duration::ZERO } else { EXPIRY };
            if files.iter().all(|file| is_older(file, silence.max(retention.min_age))) {
                self.storage.delete_folder(&format!("{WORK}/{id}"))?;
                report.files += files.len() as u64;
                report.bytes += files.iter().map(|file| file.bytes).sum::<u64>();
            }
        }
        for stale in self.storage.list(ANNOUNCEMENTS)?.iter().filter(|file| is_older(file, EXPIRY)) {
            self.storage.delete(&format!("{ANNOUNCEMENTS}/{}", stale.name))?;
        }

        self.remove_half_written()?;
        let needed = self.needed(oldest_kept)?;
        let mut doomed = Vec::new();
        for kind in Kind::ALL {
            let old = self.storage.list(kind.folder())?.into_iter().filter(|file| is_older(file, retention.min_age));
            let objects = old.filter_map(|file| Some((kind, file.name.parse::<Digest>().ok()?, file.bytes)));
            doomed.extend(objects.filter(|(_, digest, _)| !needed.contains(digest)));
        }
        if retired > 0 {
            self.retire_before(oldest_kept)?;
        }
        for batch in doomed.chunks(BATCH) {
            let lines: String = batch.iter().map(|(_, digest, _)| format!("{digest}\n")).collect();
            self.storage.write(announcement, lines.into(), Write::Durable)?;
            let needed = self.needed(oldest_kept)?;
            for (kind, digest, bytes) in batch.iter().filter(|(_, digest, _)| !needed.contains(digest)) {
                self.storage.delete(&kind.path(digest))?;
                report.files += 1;
                report.bytes += bytes;
            }
        }
        Ok(report)
    }

    /// The time by the storage's own clock, which is the one that dates its files.
    fn storage_clock(&self, announcement: &str) -> Result<SystemTime, Error> {
        self.storage.write(announcement, Bytes::new(), Write::Scratch)?;
        let own = self.storage.list(ANNOUNCEMENTS)?.into_iter().find(|file| announcement.ends_with(&file.name));
        own.map(|file| file.modified).ok_or_else(|| Error::Missing(self.storage.describe(announcement)))
    }

    /// Each writer's files, by its id.
    pub fn workspaces(&self) -> Result<BTreeMap<String, Vec<Entry>>, Error> {
        let mut workspaces = BTreeMap::<String, Vec<Entry>>::new();
        for file in self.storage.list(WORK)? {
            if let Some((id, name)) = file.name.split_once('/') {
                workspaces.entry(id.into()).or_default().push(Entry { name: name.into(), ..file });
            }
        }
        Ok(workspaces)
    }

    /// A writer that is killed on a local disk leaves `DIGEST#N`, which no listing shows. A live one holds the digest.
    fn remove_half_written(&self) -> Result<(), Error> {
        let folders = self.storage.folder().into_iter().flat_map(|root| Kind::ALL.map(|kind| root.join(kind.folder())));
        let files = folders.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
        let digest = |file: &std::fs::DirEntry| file.file_name().to_str()?.split_once('#')?.0.parse::<Digest>().ok();
        let partial: Vec<_> = files.filter_map(|file| Some((digest(&file)?, file.path()))).collect();
        let held = self.held()?;
        for (_, path) in partial.iter().filter(|(digest, _)| !held.contains(digest)) {
            // Its writer may have finished it since it was listed.
            let _ = std::fs::remove_file(path);
        }
        Ok(())
    }

    fn held(&self) -> Result<HashSet<Digest>, Error> {
        let held = |file: Entry| file.name.strip_prefix(HOLDS)?.strip_prefix('/')?.parse::<Digest>().ok();
        Ok(self.workspaces()?.into_values().flatten().filter_map(held).collect())
    }

    /// Holds come first: a writer lets go of them only after its manifest is there.
    fn needed(&self, oldest_kept: u64) -> Result<HashSet<Digest>, Error> {
        let mut needed = self.held()?;
        for number in self.numbers()?.into_iter().filter(|number| *number >= oldest_kept) {
            needed.extend(self.version(number)?.objects().map(|(_, object)| object.digest));
        }
        Ok(needed)
    }

    /// Versions before this one may have lost their objects to `gc`.
    pub(crate) fn oldest_kept(&self) -> Result<u64, Error> {
        Ok(self.storage.list(OLDEST_KEPT)?.iter().filter_map(|file| file.name.parse().ok()).max().unwrap_or(0))
    }

    fn retire_before(&self, version: u64) -> Result<(), Error> {
        self.storage.write(&format!("{OLDEST_KEPT}/{version}"), Bytes::new(), Write::Durable)?;
        let marks = self.storage.list(OLDEST_KEPT)?;
        let mut older = marks.iter().filter(|file| file.name.parse().is_ok_and(|number: u64| number < version));
        older.try_for_each(|file| self.storage.delete(&format!("{OLDEST_KEPT}/{}", file.name)))
    }

    /// Waits until no live collector has announced any of the version's objects.
    pub(crate) fn await_collectors(&self, version: &Version) -> Result<(), Error> {
        let wanted: HashSet<String> = version.objects().map(|(_, object)| object.digest.to_string()).collect();
        let start = Instant::now();
        loop {
            let mut announced = false;
            for file in self.storage.list(ANNOUNCEMENTS)? {
                if file.modified.elapsed().unwrap_or_default() < EXPIRY {
                    let lines = self.storage.read(&format!("{ANNOUNCEMENTS}/{}", file.name), BATCH * 128)?;
                    announced |=
                        String::from_utf8_lossy(&lines.unwrap_or_default()).lines().any(|l| wanted.contains(l));
                }
            }
            if !announced {
                return Ok(());
            } else if start.elapsed() > PATIENCE {
                return Err(Error::Conflict("`sotto gc` is deleting objects that this version needs".into()));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}
