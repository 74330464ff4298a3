//! From what the user named to a list of files.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use sotto_store::Storage;

use super::import::{self, MEMORY_SCHEME, TableFormat};
use super::listing::{self, Listed, is_hidden, is_in_cloud, join};
use crate::Error;

const GLOB_LETTERS: [char; 4] = ['*', '?', '[', '{'];
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// One file of the source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SourceFile {
    /// Its path as messages give it.
    pub name: String,
    /// Its path from anywhere, or its URL.
    pub location: String,
    pub bytes: u64,
    /// Changes when the file does.
    pub stamp: Option<String>,
    /// The columns that its folders' names give, each with its value.
    pub partition: Vec<(String, Option<String>)>,
}

/// What the sources turn out to be.
pub(crate) enum Found {
    /// Files, each once, in order of name.
    Files(Vec<SourceFile>),
    /// A table that only another library can read, with its location.
    Table(TableFormat, String),
}

pub(crate) fn discover(sources: &[String]) -> Result<Found, Error> {
    let (mut files, mut outside_tables) = (Vec::new(), HashSet::new());
    for source in sources {
        match find(source, &mut outside_tables)? {
            Found::Files(found) if found.is_empty() => {
                return Err(Error::input(format!("{source} holds no data files")));
            }
            Found::Files(found) => files.extend(found),
            table if sources.len() == 1 => return Ok(table),
            Found::Table(format, _) => {
                return Err(Error::input(format!("{source} is {format}, which must be the only source")));
            }
        }
    }
    if files.is_empty() {
        return Err(Error::input("no source was named"));
    }
    files.sort_by(|a, b| a.location.cmp(&b.location));
    files.dedup_by(|a, b| a.location == b.location);
    Ok(Found::Files(files))
}

/// Fails if any of the files is no longer as it was. Files that have come since don't matter.
pub(crate) fn require_unchanged(sources: &[String], files: &[SourceFile]) -> Result<(), Error> {
    let mut now = HashMap::new();
    for source in sources {
        match expand(&plain(source)?) {
            Ok((root, listed)) => now.extend(
                listed
                    .into_iter()
                    .filter_map(|file| source_file(&root, file).ok())
                    .map(|file| (file.location, file.stamp)),
            ),
            Err(error) if is_in_cloud(source) && error.kind == crate::ErrorKind::System => return Err(error),
            Err(_) => {}
        }
    }
    files
        .iter()
        .find(|file| now.get(&file.location) != Some(&file.stamp))
        .map_or(Ok(()), |file| Err(changed(&file.name)))
}

pub(super) fn changed(name: &str) -> Error {
    Error::input(format!("{name} changed during the build")).help("run the build again once its writer has finished")
}

/// A source without `file://`.
fn plain(source: &str) -> Result<String, Error> {
    Ok(Storage::local_path(source)?.map_or(source.into(), |path| path.display().to_string()))
}

fn find(source: &str, outside_tables: &mut HashSet<String>) -> Result<Found, Error> {
    if source.starts_with(MEMORY_SCHEME) {
        return Ok(Found::Table(TableFormat::Memory, source.into()));
    }
    let source = plain(source)?;
    if source.ends_with(".metadata.json") {
        return Ok(Found::Table(TableFormat::Iceberg, absolute(&source)?));
    }
    let (root, listed) = expand(&source)?;
    let paths: Vec<&str> = listed.iter().map(|file| &*file.path).collect();
    match import::table_among(&root, &paths)? {
        Some((format, folder, location)) if folder.is_empty() && root == source => {
            return Ok(Found::Table(format, absolute(&location)?));
        }
        Some((format, folder, _)) => return Err(import::inside(&source, format, &join(&root, &folder))),
        None => import::require_outside(&source, &absolute(&root)?, outside_tables)?,
    }
    let pattern = source[root.len()..].trim_matches('/');
    let glob = globset::GlobBuilder::new(pattern).literal_separator(true).build();
    let glob = glob
        .map_err(|error| Error::input(format!("{source} is not a valid pattern: {}", error.kind())))?
        .compile_matcher();
    // A pattern that fits a folder takes all that is in it.
    let fits = |path: &str| {
        pattern.is_empty() || glob.is_match(path) || path.match_indices('/').any(|(end, _)| glob.is_match(&path[..end]))
    };
    let wanted = listed.into_iter().filter(|file| !file.path.split('/').any(is_hidden) && fits(&file.path));
    wanted.map(|file| source_file(&root, file)).collect::<Result<_, _>>().map(Found::Files)
}

/// The file, or the folder, that a source starts with, and all that is there.
fn expand(source: &str) -> Result<(String, Vec<Listed>), Error> {
    if let Some(file) = listing::file(source)? {
        return Ok((source.into(), vec![file]));
    }
    let is_folder = !is_in_cloud(source) && std::path::Path::new(source).is_dir();
    let root = match source.find(GLOB_LETTERS).filter(|_| !is_folder) {
        Some(first) => &source[..source[..first].rfind('/').map_or(0, |slash| slash + 1)],
        None => source,
    };
    Ok((root.into(), listing::under(root)?))
}

fn absolute(location: &str) -> Result<String, Error> {
    if is_in_cloud(location) {
        return Ok(location.into());
    }
    let path = std::path::absolute(if location.is_empty() { "." } else { location });
    Ok(path.map_err(|error| Error::input(format!("can't read {location}: {error}")))?.display().to_string())
}

pub(super) fn source_file(root: &str, Listed { path, bytes, stamp }: Listed) -> Result<SourceFile, Error> {
    let name = if path.is_empty() { root.into() } else { join(root, &path) };
    let decode = |text: &str| match percent_encoding::percent_decode_str(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err(Error::input(format!("a partition's name in {name} is not UTF-8"))),
    };
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    let column = |(column, value): (&str, &str)| {
        Ok((decode(column)?, (value != NULL_PARTITION).then(|| decode(value)).transpose()?))
    };
    let partition = folders.filter_map(|folder| folder.split_once('=')).map(column).collect::<Result<_, Error>>()?;
    Ok(SourceFile { location: absolute(&name)?, name, bytes, stamp, partition })
}
