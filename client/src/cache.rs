//! Hints on disk: `CACHE/STORE_ID/DIGEST`.
//!
//! A file appears whole or not at all, and is read into memory and checked each time that it is used. So processes
//! can share a cache without locks, and nothing that happens to it can change a result.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fs, time::Duration};

use bytes::Bytes;
use sotto_schemas::{Digest, Object, StoreId};

const PARTIAL: &str = ".partial-";

/// One store's part of a cache.
#[derive(Clone)]
pub(crate) struct Cache {
    folder: PathBuf,
}

impl Cache {
    pub fn new(root: &Path, store: StoreId) -> Self {
        Self { folder: root.join(store.to_string()) }
    }

    pub fn path(&self, digest: &Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    /// The object, or `None` if it isn't here. A file that isn't the object is an error.
    pub fn read(&self, object: Object) -> io::Result<Option<Bytes>> {
        let path = self.path(&object.digest);
        let Ok(metadata) = fs::metadata(&path) else { return Ok(None) };
        let bytes = (metadata.len() == object.bytes).then(|| fs::read(&path)).transpose()?;
        let whole = bytes.filter(|bytes| Object::of(bytes) == object);
        whole.map(|bytes| Some(bytes.into())).ok_or_else(|| io::Error::other("it is damaged"))
    }

    pub fn write(&self, digest: &Digest, bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::Builder::new().prefix(PARTIAL).tempfile_in(&self.folder)?;
        file.write_all(bytes)?;
        file.persist(self.path(digest)).map(drop).map_err(|failure| failure.error)
    }

    /// Removes all other hints, and what a crash left half written. What can't be removed stays.
    pub fn keep_only(&self, wanted: &HashSet<Digest>) {
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let age = entry.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
            let abandoned = name.starts_with(PARTIAL) && age > Some(Duration::from_secs(600));
            if abandoned || name.parse().is_ok_and(|digest| !wanted.contains(&digest)) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
