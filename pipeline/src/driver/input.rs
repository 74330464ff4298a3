//! From the sources that the user named to surveyed files: finding them, importing a table, and the survey.

use sotto_store::{Lease, Store};
use tempfile::TempDir;

use super::context::Context;
use super::resume::random_name;
use crate::error::Error;
use crate::options::Options;
use crate::source::{self, Discovery, Encoding, Importer, Source, SourceFile, StagedTable, TableFormat, WantedColumns};
use crate::stage::Stage;
use crate::stages::survey::Survey;

/// A task of the survey takes at most this many files.
const SURVEY_FILES: usize = 256;
/// A task of the survey takes no more files once they have this many bytes.
const SURVEY_BYTES: u64 = 256 << 20;

/// The store that takes a build's work files.
pub(super) enum WorkStore {
    /// The store at this location, to which the build will publish.
    Target(String),
    /// A temporary one, since a dry run must not write to the real one. It is deleted when it is dropped.
    Temporary(TempDir),
}

impl WorkStore {
    pub fn new(options: &Options) -> Result<Self, Error> {
        if options.dry_run {
            Ok(Self::Temporary(tempfile::tempdir().map_err(Error::system)?))
        } else {
            Ok(Self::Target(options.store.clone()))
        }
    }

    /// Opens the store, and creates it if need be. That is left until the last moment, so that a build whose source is
    /// refused leaves nothing behind.
    pub fn create(&self) -> Result<Store, Error> {
        Ok(match self {
            Self::Target(location) => Store::create(location)?,
            Self::Temporary(folder) => Store::create(&folder.path().display().to_string())?,
        })
    }
}

/// The workspace that holds the files of an imported table. Dropping this deletes them.
struct Staging(Option<Lease>);

impl Drop for Staging {
    fn drop(&mut self) {
        if let Some(lease) = self.0.take() {
            lease.release();
        }
    }
}

/// A source that is ready to be read.
pub(super) struct Input {
    pub source: Source,
    /// The snapshot of the Delta Lake or Iceberg table that was imported.
    pub snapshot: Option<String>,
    /// Keeps the files of an imported table for as long as they may be read.
    _staging: Option<Staging>,
}

impl Input {
    /// Finds the source, imports it if it is a table that another library must read, and surveys its files.
    pub fn open(context: &Context<'_>, importer: &dyn Importer, work_store: &WorkStore) -> Result<Self, Error> {
        match source::discover(&context.options.sources)? {
            Discovery::Files(_) if context.options.snapshot.is_some() => {
                Err(Error::input("--snapshot is for Delta Lake and Iceberg tables, and the source is neither"))
            }
            Discovery::Files(files) => Ok(Self { source: survey(context, files)?, snapshot: None, _staging: None }),
            Discovery::Table(format, location) => Self::import(context, importer, work_store, format, &location),
        }
    }

    /// Refuses to go on if the source's files have changed since they were found. An imported copy can't have.
    pub fn require_unchanged(&self, options: &Options) -> Result<(), Error> {
        if self.source.is_staged {
            return Ok(());
        }
        source::require_unchanged(&options.sources, &self.source.files)
    }

    fn import(
        context: &Context<'_>,
        importer: &dyn Importer,
        work_store: &WorkStore,
        format: TableFormat,
        location: &str,
    ) -> Result<Self, Error> {
        let workspace = work_store.create()?.workspace(&random_name()?);
        let staging = Staging(Some(workspace.clone().lease()?));

        let running = context.schedule.begin_in_driver(Stage::Import);
        let wanted = WantedColumns::new(context.options)?;
        let asked_snapshot = context.options.snapshot.as_deref();
        let StagedTable { files, snapshot } =
            source::stage_table(format, location, asked_snapshot, &wanted, importer, &workspace)?;
        context.schedule.end_in_driver(running);

        let mut source = survey(context, files)?;
        source.is_staged = true;
        Ok(Self { source, snapshot, _staging: Some(staging) })
    }
}

/// Reads the columns and row groups of every file, and settles how rows become keys and values.
fn survey(context: &Context<'_>, files: Vec<SourceFile>) -> Result<Source, Error> {
    let options = context.options;
    let wanted = WantedColumns::new(options)?;
    let has_room = |task: &Survey| {
        task.files.len() < SURVEY_FILES && task.files.iter().map(|file| file.bytes).sum::<u64>() < SURVEY_BYTES
    };
    let mut tasks: Vec<Survey> = Vec::new();
    for file in &files {
        match tasks.last_mut() {
            Some(task) if has_room(task) => task.files.push(file.clone()),
            _ => tasks.push(Survey { files: vec![file.clone()], wanted: wanted.clone() }),
        }
    }
    let surveys = context.schedule.run(Stage::Survey, tasks)?.concat();
    let last_encoding = match &context.head.version {
        Some(version) if !options.reconfigure => Some(Encoding::of(version.manifest())),
        _ => None,
    };
    Source::new(files, &surveys, wanted, options.key_format, last_encoding.as_ref())
}
