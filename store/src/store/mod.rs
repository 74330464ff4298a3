//! The versions of one table. This module reads them, and each of its children does one other job on them.

mod announcements;
pub(crate) mod collect;
mod private_paths;
mod publish;
mod retirement;
pub(crate) mod rollback;
pub(crate) mod verify;
pub(crate) mod workspace;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use sotto_clock::Clock;
use sotto_schemas::paths::Kind;
use sotto_schemas::{FormatError, Object, SigningKey, Summary, Version, manifest, paths};

use self::collect::{CollectionReport, Retention};
use self::rollback::Reconfiguration;
use self::verify::VerificationReport;
use self::workspace::Workspace;
use crate::error::Error;
use crate::objects;
use crate::storage::{Entry, Storage};

/// A writer or collector that has been silent for this long is taken for dead.
const EXPIRY: Duration = Duration::from_secs(15 * 60);

/// The versions of one table. Cheap to clone.
#[derive(Clone)]
pub struct Store {
    storage: Storage,
    clock: Clock,
    /// The count that [`Store::waits_for_collectors`] gives, which clones share.
    waits_for_collectors: Arc<AtomicU64>,
}

/// What a new version would follow.
#[derive(Default)]
pub struct Head {
    /// The highest number, or 0 in an empty store.
    pub number: u64,
    /// The newest version whose manifest is whole.
    pub version: Option<Version>,
    /// What is wrong with the highest number's manifest, if anything.
    pub damage: Option<Error>,
}

impl Store {
    /// Opens the store at a path or URL.
    pub fn open(location: &str) -> Result<Self, Error> {
        Storage::open(location).map(Self::new)
    }

    /// Opens the store at a path or URL, making its folder if need be.
    pub fn create(location: &str) -> Result<Self, Error> {
        Storage::create(location).map(Self::new)
    }

    fn new(storage: Storage) -> Self {
        Self { storage, clock: Clock::system(), waits_for_collectors: Arc::default() }
    }

    /// Dates new versions, ages files and leases, and times a writer's patience by `clock`, and not by the system's.
    ///
    /// The storage still dates its files itself, so a skip of the clock also ages those that are written after it.
    #[must_use]
    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// The store's files.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The numbers of all versions, oldest first.
    pub fn numbers(&self) -> Result<Vec<u64>, Error> {
        let manifests = self.storage.list(paths::VERSIONS)?;
        let mut numbers: Vec<u64> = manifests.iter().filter_map(|file| paths::version_of(&file.name)).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The newest version, if there is any.
    pub fn newest(&self) -> Result<Option<Version>, Error> {
        self.numbers()?.last().map(|number| self.version(*number)).transpose()
    }

    /// What a new version would follow. It looks past damaged manifests, so that a writer can mend the store.
    pub fn head(&self) -> Result<Head, Error> {
        let numbers = self.numbers()?;
        let mut head = Head { number: numbers.last().copied().unwrap_or(0), ..Head::default() };
        for number in numbers.into_iter().rev() {
            match self.version(number) {
                Ok(version) => return Ok(Head { version: Some(version), ..head }),
                Err(damage @ Error::Format { problem: FormatError::Damaged(_), .. }) => {
                    head.damage.get_or_insert(damage);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(head)
    }

    /// The version with this number.
    pub fn version(&self, number: u64) -> Result<Version, Error> {
        let path = paths::manifest(number);
        let Some(file) = self.storage.read(&path, manifest::MAX_FILE_BYTES)? else {
            return Err(Error::NoSuchVersion { store: self.storage.location().into(), version: number });
        };
        parse_version(file, number).map_err(|problem| Error::Format { path: self.storage.describe(&path), problem })
    }

    /// A summary of every version, oldest first.
    pub fn summaries(&self) -> Result<Vec<Summary>, Error> {
        let mut summaries = Vec::new();
        let mut before = None;
        for number in self.numbers()? {
            let version = self.version(number)?;
            summaries.push(Summary::new(&version, before.as_ref()));
            before = Some(version);
        }
        Ok(summaries)
    }

    /// Maps an object: a local one in place, and one in a cloud from a temporary copy. A daemon, which must outlive
    /// whatever happens to the store, uses a [`Cache`](crate::Cache) instead.
    pub fn map(&self, kind: Kind, object: Object) -> Result<Bytes, Error> {
        objects::map(&self.storage, kind, object)
    }

    /// Checks every manifest, and every object of the versions that `gc` hasn't retired.
    pub fn verify(&self) -> Result<VerificationReport, Error> {
        verify::verify(self)
    }

    /// The folder of the writer with this id.
    pub fn workspace(&self, id: &str) -> Workspace {
        Workspace::new(self.clone(), id)
    }

    /// Each writer's files, by its id.
    pub fn workspaces(&self) -> Result<BTreeMap<String, Vec<Entry>>, Error> {
        workspace::list(&self.storage)
    }

    /// Writes `latest.json`, and again if a newer version came meanwhile, so that racing writers end at the newest.
    pub fn point_at_newest(&self) -> Result<(), Error> {
        publish::point_at_newest(self)
    }

    /// Publishes the objects of version `number` as a new version, once they have been verified. Returns the new
    /// version, with the one that it follows.
    pub fn rollback(
        &self,
        number: u64,
        key: Option<&SigningKey>,
        reconfiguration: Reconfiguration,
    ) -> Result<(Version, Option<Version>), Error> {
        rollback::rollback(self, number, key, reconfiguration)
    }

    /// Deletes the objects of retired versions, and what dead writers left behind.
    pub fn collect(&self, retention: Retention) -> Result<CollectionReport, Error> {
        collect::collect(self, retention)
    }

    /// How often a writer that uses this value or a clone has paused because a collector announced one of its objects.
    /// A waiting writer changes no file, so this is how a test sees one.
    pub fn waits_for_collectors(&self) -> u64 {
        self.waits_for_collectors.load(Ordering::Relaxed)
    }
}

/// Parses the manifest that was stored as version `number`.
fn parse_version(file: Bytes, number: u64) -> Result<Version, FormatError> {
    let version = Version::parse(file)?;
    if version.partitions().len() < version.manifest().partitions() as usize {
        return Err(FormatError::Damaged("the manifest".into()));
    }
    if version.number() != number {
        return Err(FormatError::Invalid(format!("it is that of version {}", version.number())));
    }
    Ok(version)
}
