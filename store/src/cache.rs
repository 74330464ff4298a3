//! A daemon's own verified copies of objects.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Object, Version};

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

    /// Maps a verified copy of an object. Unless a whole one is here, it is fetched from the store, if there is one.
    pub fn fetch(&self, store: Option<&Store>, kind: Kind, object: Object) -> Result<Bytes, Error> {
        let store = store.ok_or_else(|| Error::Missing(format!("the cache's copy of {}", object.digest)));
        let Some(folder) = &self.folder else {
            let folder = std::env::temp_dir();
            let mut file = tempfile::tempfile_in(&folder).map_err(Error::io("write in", &folder))?;
            store?.copy(kind, object, &mut file, &folder)?;
            return map_file(&file).map_err(Error::io("map a file in", &folder));
        };
        let path = folder.join(object.digest.to_string());
        if let Some(bytes) = File::open(&path).and_then(|file| map_file(&file)).ok().filter(|b| Object::of(b) == object)
        {
            return Ok(bytes);
        }
        let mut file =
            tempfile::Builder::new().prefix(PARTIAL).tempfile_in(folder).map_err(Error::io("write in", folder))?;
        store?.copy(kind, object, &mut file, &path)?;
        let file = file.persist(&path).map_err(|failure| Error::io("write", &path)(failure.error))?;
        map_file(&file).map_err(Error::io("map", &path))
    }

    /// Its name tells the store, so that a cache that was used for another is never taken for this one's.
    fn manifest_file(&self, location: &str) -> Option<PathBuf> {
        let local = crate::Storage::local_path(location).ok()?.and_then(|path| std::path::absolute(path).ok());
        let location = local.map_or(location.into(), |path| path.display().to_string());
        Some(self.folder.as_ref()?.join(format!("{}.json", Digest::of(location.trim_end_matches('/').as_bytes()))))
    }

    /// Records the version of the store at `location` whose objects are all here.
    pub fn remember(&self, location: &str, version: &Version) -> Result<(), Error> {
        let Some((folder, path)) = self.folder.as_ref().zip(self.manifest_file(location)) else { return Ok(()) };
        let write =
            |mut file: tempfile::NamedTempFile| file.write_all(version.file()).and_then(|()| Ok(file.persist(&path)?));
        tempfile::Builder::new()
            .prefix(PARTIAL)
            .tempfile_in(folder)
            .and_then(write)
            .map(drop)
            .map_err(Error::io("write", &path))
    }

    /// The version that was last remembered for that store.
    pub fn version(&self, location: &str) -> Option<Version> {
        Version::parse(fs::read(self.manifest_file(location)?).ok()?.into()).ok()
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
