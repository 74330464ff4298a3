//! Listing local folders and prefixes in a cloud alike.

use std::fs::Metadata;
use std::path::Path;

use sotto_store::Storage;

use crate::Error;

/// A file in a listing.
pub(super) struct Listed {
    /// Its path from the folder listed, with slashes.
    pub path: String,
    pub bytes: u64,
    /// Changes when the file does.
    pub stamp: Option<String>,
}

/// Whether a name in a folder is a writer's own: `_SUCCESS`, `_temporary`, checksums. `_col=1` is a partition.
pub(super) fn is_hidden(name: &str) -> bool {
    let is_marker = name.ends_with(".crc") || name.ends_with("_$folder$") || name.ends_with("._COPYING_");
    name.starts_with('.') || name.starts_with('_') && !name.contains('=') || is_marker
}

pub(super) fn is_in_cloud(location: &str) -> bool {
    location.contains("://")
}

pub(super) fn join(folder: &str, path: &str) -> String {
    if folder.is_empty() { path.into() } else { format!("{}/{path}", folder.trim_end_matches('/')) }
}

/// An object's bucket, and its name there.
pub(super) fn bucket_of(location: &str) -> Result<(Storage, &str), Error> {
    let start = location.find("://").map_or(0, |index| index + 3);
    let (bucket, name) = location.split_at(location[start..].find('/').map_or(location.len(), |index| start + index));
    Ok((Storage::open(bucket)?, name.trim_matches('/')))
}

pub(super) fn stamp(file: &Metadata) -> Option<String> {
    // Unlike the time of the last write, a Unix file's time of change can't be set back.
    #[cfg(unix)]
    let changed = (std::os::unix::fs::MetadataExt::ctime(file), std::os::unix::fs::MetadataExt::ctime_nsec(file));
    #[cfg(not(unix))]
    let changed = ();
    Some(format!("{} {:?} {changed:?}", file.len(), file.modified().ok()))
}

/// The file at exactly this location, if it is one.
pub(super) fn file(location: &str) -> Result<Option<Listed>, Error> {
    if !is_in_cloud(location) {
        let file = Path::new(location).metadata().ok().filter(|file| !file.is_dir());
        return Ok(file.map(|file| Listed { path: String::new(), bytes: file.len(), stamp: stamp(&file) }));
    }
    let (bucket, name) = bucket_of(location)?;
    // An empty object is a folder's marker.
    let file = if name.is_empty() { None } else { bucket.find(name)?.filter(|file| file.bytes > 0) };
    Ok(file.map(|file| Listed { path: String::new(), bytes: file.bytes, stamp: file.tag }))
}

/// Every file under a folder. A local hidden folder stands for all in it, since a running job may be changing it.
pub(super) fn under(folder: &str) -> Result<Vec<Listed>, Error> {
    if !is_in_cloud(folder) {
        let mut files = Vec::new();
        walk(if folder.is_empty() { "." } else { folder }, "", &mut files)?;
        return Ok(files);
    }
    let (bucket, name) = bucket_of(folder)?;
    let entries = bucket.list(name)?;
    let is_marker = |file: &sotto_store::Entry| {
        let inside = format!("{}/", file.name);
        let has_files = entries
            .get(entries.partition_point(|other| other.name < inside))
            .is_some_and(|other| other.name.starts_with(&inside));
        file.bytes == 0 && (has_files || !file.name.rsplit('/').next().is_some_and(|name| name.contains('.')))
    };
    let listed =
        |file: &sotto_store::Entry| Listed { path: file.name.clone(), bytes: file.bytes, stamp: file.tag.clone() };
    Ok(entries.iter().filter(|file| !is_marker(file)).map(listed).collect())
}

fn walk(root: &str, folder: &str, files: &mut Vec<Listed>) -> Result<(), Error> {
    let unreadable = |path: &str, error: std::io::Error| {
        Error::input(format!("can't read {}: {error}", if path.is_empty() { root.into() } else { join(root, path) }))
    };
    for entry in Path::new(root).join(folder).read_dir().map_err(|error| unreadable(folder, error))? {
        let entry = entry.map_err(|error| unreadable(folder, error))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let path = join(folder, &name);
        if is_hidden(&name) {
            files.push(Listed { path: format!("{path}/"), bytes: 0, stamp: None });
            continue;
        }
        match entry.path().metadata().map_err(|error| unreadable(&path, error))? {
            metadata if metadata.is_dir() => walk(root, &path, files)?,
            metadata => files.push(Listed { path, bytes: metadata.len(), stamp: stamp(&metadata) }),
        }
    }
    Ok(())
}
