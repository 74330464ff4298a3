//! What a build is asked to do.

use serde::{Deserialize, Serialize};
use sotto_pir::Seed;
use sotto_pir::plan::Goals;
use sotto_schemas::keys::KeyFormat;

/// What to do when rows share a key. Rows are in order of file name, then of their place in the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum OnDuplicate {
    /// Fail, naming the key and both rows.
    #[default]
    Error,
    /// Keep the first row.
    First,
    /// Keep the last row.
    Last,
}

/// What to do with a row whose key, or a part of it, is null.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum OnNullKey {
    /// Fail, naming the row.
    #[default]
    Error,
    /// Leave the row out, and count it.
    Skip,
}

/// The schemes that a build can make.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SchemeName {
    /// See [`sotto_pir::simple`].
    #[default]
    Simple,
}

/// The options of a build. Start from [`Options::new`].
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Options {
    /// Files and folders to read.
    pub sources: Vec<String>,
    /// The key's columns.
    pub key: Vec<String>,
    /// The value's columns. If there are none, all but the key's.
    pub value: Vec<String>,
    /// The store's path or URL.
    pub store: String,
    /// The scheme.
    pub scheme: SchemeName,
    /// What the planner aims for.
    pub goals: Goals,
    /// What is done to text keys.
    pub key_format: KeyFormat,
    /// What to do when rows share a key.
    pub on_duplicate: OnDuplicate,
    /// What to do with a null key.
    pub on_null_key: OnNullKey,
    /// Whether a version may have no keys.
    pub allow_empty: bool,
    /// Makes the build repeatable. Without it, one is drawn at random.
    pub seed: Option<Seed>,
    /// Plan the build, and write nothing to the store.
    pub dry_run: bool,
}

impl Options {
    /// A build with the defaults.
    pub fn new(sources: Vec<String>, key: Vec<String>, store: String) -> Self {
        Self { sources, key, store, ..Self::default() }
    }
}
