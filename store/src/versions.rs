//! Reading a store's versions.

use sotto_schemas::{FormatError, Summary, Version, manifest, paths};

use crate::{Error, Storage};

/// The versions of one table. Cheap to clone.
#[derive(Clone)]
pub struct Store {
    pub(crate) storage: Storage,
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
        Storage::open(location).map(|storage| Self { storage })
    }

    /// Opens the store at a path or URL, making its folder if need be.
    pub fn create(location: &str) -> Result<Self, Error> {
        Storage::create(location).map(|storage| Self { storage })
    }

    /// The store's files.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The numbers of all versions, oldest first.
    pub fn numbers(&self) -> Result<Vec<u64>, Error> {
        let mut numbers: Vec<u64> =
            self.storage.list(paths::VERSIONS)?.iter().filter_map(|file| paths::version_of(&file.name)).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The newest version, if there is any.
    pub fn newest(&self) -> Result<Option<Version>, Error> {
        self.numbers()?.last().map(|number| self.version(*number)).transpose()
    }

    /// As [`Store::newest`], but it looks past damaged manifests, so that a writer can mend the store.
    pub fn head(&self) -> Result<Head, Error> {
        let numbers = self.numbers()?;
        let mut head = Head { number: numbers.last().copied().unwrap_or(0), ..Head::default() };
        for number in numbers.into_iter().rev() {
            match self.version(number) {
                Err(damage @ Error::Format { problem: FormatError::Damaged(_), .. }) => {
                    head.damage = head.damage.or(Some(damage))
                }
                version => return Ok(Head { version: Some(version?), ..head }),
            }
        }
        Ok(head)
    }

    /// One version.
    pub fn version(&self, number: u64) -> Result<Version, Error> {
        let path = paths::manifest(number);
        let absent = || Error::NoSuchVersion { store: self.storage.location().into(), version: number };
        let bytes = self.storage.read(&path, manifest::MAX_FILE_BYTES)?.ok_or_else(absent)?;
        let checked = Version::parse(bytes).and_then(|version| match version.number() {
            _ if version.partitions().len() < version.manifest().partitions() as usize => {
                Err(FormatError::Damaged("the manifest".into()))
            }
            named if named == number => Ok(version),
            named => Err(FormatError::Invalid(format!("it is that of version {named}"))),
        });
        checked.map_err(|problem| Error::Format { path: self.storage.describe(&path), problem })
    }

    /// A summary of every version, oldest first.
    pub fn summaries(&self) -> Result<Vec<Summary>, Error> {
        let mut before = None;
        let summarize = |number| {
            let version = self.version(number)?;
            let summary = Summary::new(&version, before.as_ref());
            before = Some(version);
            Ok(summary)
        };
        self.numbers()?.into_iter().map(summarize).collect()
    }
}
