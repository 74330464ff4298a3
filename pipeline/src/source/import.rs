//! Tables that only another library can read: Delta Lake, Iceberg, and what a Python program holds.
//!
//! That library reads one snapshot, and its rows are staged as Parquet in a workspace, where every worker can read
//! them. Such a table's own files are never read as a bare folder, since they include deleted rows.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use bytes::Bytes;
use serde::Serialize;
use sotto_schemas::Digest;
use sotto_store::{Storage, Workspace, Write};

use super::listing::{self, is_in_cloud, join};
use super::{SourceFile, Wanted, files};
use crate::Error;

/// A source that starts with this is one that the [`Importer`] holds in memory.
pub const MEMORY_SCHEME: &str = "memory://";

/// What kind of table a source is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TableFormat {
    /// Delta Lake.
    Delta,
    /// Apache Iceberg.
    Iceberg,
    /// Held by the program that runs the build.
    Memory,
}

impl fmt::Display for TableFormat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Delta => "a Delta Lake table",
            Self::Iceberg => "an Iceberg table",
            Self::Memory => "a table in memory",
        })
    }
}

/// A table to be staged.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Import<'a> {
    /// Its kind.
    pub format: TableFormat,
    /// A Delta Lake table's folder, or an Iceberg table's metadata file.
    pub location: &'a str,
    /// The snapshot to read, if not the current one.
    pub snapshot: Option<&'a str>,
    /// The columns needed, in any letter case. Empty for all.
    pub columns: Vec<String>,
    /// The first argument of [`stage_part`].
    pub folder: String,
}

/// Reads such tables.
pub trait Importer: Sync {
    /// Passes the table's rows to [`stage_part`], and returns the snapshot that it read.
    fn import(&self, import: &Import<'_>) -> Result<Option<String>, Error>;
}

/// The importer of a program without Python.
pub struct NoImporter;

impl Importer for NoImporter {
    fn import(&self, Import { format, location, .. }: &Import<'_>) -> Result<Option<String>, Error> {
        let extra = if *format == TableFormat::Iceberg { "iceberg" } else { "delta" };
        Err(Error::input(format!("{location} is {format}: read as bare files, it would bring deleted rows back"))
            .help(format!("run the `sotto` command of the Python package, from pip install \".[{extra}]\"")))
    }
}

/// Stores the Parquet file that holds part `number` of an import. Any worker may call it, and more than once.
pub fn stage_part(folder: &str, number: u64, parquet: Bytes) -> Result<(), Error> {
    let name = format!("{number:012}-{}", Digest::of(&parquet));
    Ok(Storage::create(folder)?.write(&name, parquet, Write::Scratch)?)
}

/// The staged files of a table, and its snapshot.
pub(crate) fn import(
    (format, location): (TableFormat, &str),
    snapshot: Option<&str>,
    wanted: &Wanted,
    importer: &dyn Importer,
    workspace: &Workspace,
) -> Result<(Vec<SourceFile>, Option<String>), Error> {
    let folder = join(&workspace.store().storage().absolute_location(), &workspace.path("staged"));
    let columns = if wanted.takes_all() { Vec::new() } else { wanted.named().cloned().collect() };
    let snapshot = importer.import(&Import { format, location, snapshot, columns, folder: folder.clone() })?;
    let mut parts = listing::under(&folder)?;
    parts.retain(|part| !part.path.contains('#'));
    parts.sort_by(|a, b| a.path.cmp(&b.path));
    // A task that ran twice may have written its part twice.
    parts.dedup_by(|a, b| a.path.get(..12) == b.path.get(..12));
    let table = if format == TableFormat::Memory { "the table" } else { location };
    let name = |number| if parts.len() == 1 { table.into() } else { format!("part {number} of {table}") };
    let names: Vec<String> = (1..=parts.len()).map(name).collect();
    let file = |(part, name)| Ok(SourceFile { name, ..files::source_file(&folder, part)? });
    Ok((parts.into_iter().zip(names).map(file).collect::<Result<_, Error>>()?, snapshot))
}

/// The table, if any, that these paths under `root` show: its format, its folder under `root`, and its location.
pub(super) fn table_among(root: &str, paths: &[&str]) -> Result<Option<(TableFormat, String, String)>, Error> {
    let before = |path: &str, folder: &str| {
        let found = format!("/{path}").find(&format!("/{folder}/"));
        found.map(|end| path[..end].to_owned())
    };
    if let Some(folder) = paths.iter().find_map(|path| before(path, ".hoodie")) {
        return Err(Error::input(format!("{} is a Hudi table, whose files include deleted rows", join(root, &folder)))
            .help("export its current rows as Parquet"));
    } else if let Some(folder) = paths.iter().filter_map(|path| before(path, "_delta_log")).min() {
        return Ok(Some((TableFormat::Delta, folder, root.into())));
    }
    let metadata: Vec<&str> = paths.iter().copied().filter(|path| path.ends_with(".metadata.json")).collect();
    let Some(folder) = metadata.iter().filter_map(|path| before(path, "metadata")).min() else { return Ok(None) };
    // Their names are `v12.metadata.json` or `00012-UUID.metadata.json`.
    let number =
        |path: &str| path.rsplit('/').next()?.trim_start_matches('v').split(['-', '.']).next()?.parse::<u64>().ok();
    let newest = metadata.iter().filter_map(|path| number(path)).max();
    match metadata.iter().filter(|path| number(path) == newest).collect::<Vec<_>>()[..] {
        [path, ..] if !folder.is_empty() => Ok(Some((TableFormat::Iceberg, folder, join(root, path)))),
        [path] => Ok(Some((TableFormat::Iceberg, folder, join(root, path)))),
        _ => Err(Error::input(format!(
            "{root} is an Iceberg table, but only its catalog knows which metadata is current"
        ))
        .help("name that .metadata.json file as the source")),
    }
}

/// Refuses a source that lies inside a table. `checked` has the folders that are known to be none.
pub(super) fn require_outside(source: &str, location: &str, checked: &mut HashSet<String>) -> Result<(), Error> {
    let real = Path::new(location).canonicalize().ok().filter(|_| !is_in_cloud(location));
    let location = real.map_or(location.into(), |path| path.display().to_string());
    let start = location.find("://").map_or(0, |index| index + 3);
    for (end, _) in location.trim_end_matches('/').rmatch_indices('/').filter(|(end, _)| *end > start) {
        let folder = &location[..end];
        if !checked.insert(folder.into()) {
            break;
        }
        // Folders above the source need not be readable.
        let names = |name: &str| -> Vec<String> {
            let paths: Vec<String> = match join(folder, name) {
                inner if is_in_cloud(&inner) => {
                    listing::under(&inner).into_iter().flatten().map(|file| file.path).collect()
                }
                inner => Path::new(&inner)
                    .read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|file| file.file_name().to_string_lossy().into())
                    .collect(),
            };
            paths.iter().map(|path| join(name, path)).collect()
        };
        let paths = ["_delta_log", "metadata", ".hoodie"].map(names).concat();
        if let Some((format, ..)) = table_among(folder, &paths.iter().map(String::as_str).collect::<Vec<_>>())? {
            return Err(inside(source, format, folder));
        }
    }
    Ok(())
}

pub(super) fn inside(source: &str, format: TableFormat, table: &str) -> Error {
    Error::input(format!("{source} takes in the files of {format}, which include deleted rows"))
        .help(format!("name the table itself as the source: {}", table.trim_end_matches('/')))
}
