//! A daemon's own verified copies of objects.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Object};

use crate::fetch::map_file;
use crate::{Error, Store};

const PARTIAL: &str = ".partial-";

/// Where copies are kept while they are mapped.
pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// Copies without a name, in the system's temporary folder. They go when they are dropped, even after a crash.
    pub fn unnamed() -> Self {
        Self { folder: None }
    }

    /// Copies in `folder`, named by digest, which a later process can use again.
    pub fn in_folder(folder: PathBuf) -> Result<Self, Error> {
        fs::create_dir_all(&folder).map_err(Error::io("make the cache", &folder))?;
        Ok(Self { folder: Some(folder) })
    }

    /// Maps a verified copy of an object, fetching it unless a whole one is here.
    pub fn fetch(&self, store: &Store, kind: Kind, object: Object) -> Result<Bytes, Error> {
        let Some(folder) = &self.folder else {
            let folder = std::env::temp_dir();
            let mut file = tempfile::tempfile_in(&folder).map_err(Error::io("write in", &folder))?;
            store.copy(kind, object, &mut file, &folder)?;
            return map_file(&file).map_err(Error::io("map a file in", &folder));
        };
        let path = folder.join(object.digest.to_string());
        if let Some(bytes) = File::open(&path).and_then(|file| map_file(&file)).ok().filter(|b| Object::of(b) == object)
        {
            return Ok(bytes);
        }
        let mut file =
            tempfile::Builder::new().prefix(PARTIAL).tempfile_in(folder).map_err(Error::io("write in", folder))?;
        store.copy(kind, object, &mut file, &path)?;
        let file = file.persist(&path).map_err(|failure| Error::io("write", &path)(failure.error))?;
        map_file(&file).map_err(Error::io("map", &path))
    }

    /// Removes the copies of all other objects, and what a crash left half written.
    pub fn keep_only(&self, wanted: &HashSet<Digest>) -> Result<(), Error> {
        let Some(folder) = &self.folder else { return Ok(()) };
        for entry in fs::read_dir(folder).map_err(Error::io("list", folder))?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.parse().is_ok_and(|digest| !wanted.contains(&digest))
                || name.starts_with(PARTIAL) && is_stale(&entry.path())
            {
                fs::remove_file(entry.path()).map_err(Error::io("delete", &entry.path()))?;
            }
        }
        Ok(())
    }
}

/// Whether nobody has written to the file for ten minutes.
fn is_stale(path: &Path) -> bool {
    let modified = fs::metadata(path).and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age.as_secs() > 600))
}
