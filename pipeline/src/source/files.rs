//! From what the user named to a list of files.

use std::path::Path;

use serde::{Deserialize, Serialize};
use sotto_store::Storage;

use crate::Error;

/// One file of the source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SourceFile {
    /// Its path as messages give it.
    pub name: String,
    /// Its path from anywhere.
    pub location: String,
    pub bytes: u64,
}

/// The files in `sources`, each once, in order of name.
pub(crate) fn discover(sources: &[String]) -> Result<Vec<SourceFile>, Error> {
    let mut files = Vec::new();
    for source in sources {
        let before = files.len();
        let in_cloud = || Error::input(format!("can't read {source}: a source must be a local file or folder"));
        walk(&Storage::local_path(source)?.ok_or_else(in_cloud)?, &mut files)?;
        if files.len() == before {
            return Err(Error::input(format!("{source} holds no data files")));
        }
    }
    files.sort_by(|a, b| a.location.cmp(&b.location));
    files.dedup_by(|a, b| a.location == b.location);
    Ok(files)
}

fn walk(path: &Path, files: &mut Vec<SourceFile>) -> Result<(), Error> {
    let unreadable = |error: std::io::Error| Error::input(format!("can't read {}: {error}", path.display()));
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_dir() {
        let location = std::path::absolute(path).map_err(unreadable)?.display().to_string();
        files.push(SourceFile { name: path.display().to_string(), location, bytes: metadata.len() });
        return Ok(());
    }
    if path.join("_delta_log").is_dir() {
        return Err(Error::input(format!(
            "{} is a Delta Lake table, whose files include deleted rows",
            path.display()
        )));
    }
    for entry in path.read_dir().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        if !entry.file_name().to_string_lossy().starts_with(['.', '_']) {
            walk(&entry.path(), files)?;
        }
    }
    Ok(())
}
