//! What a build is asked to do.

use serde::{Deserialize, Serialize};
use sotto_kernels::gpu::Device;
use sotto_pir::Seed;
use sotto_pir::blind::BlindKey;
use sotto_pir::form::Form;
use sotto_pir::plan::Goals;
use sotto_schemas::SigningKey;
use sotto_schemas::keys::KeyFormat;

/// What to do when rows share a key. Rows are in order of [`Options::order_by`], then of file name, then of their place in the file.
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

/// How the hint product is shared among workers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Split {
    /// By columns if there are fewer shards than workers, and else by rows.
    #[default]
    Auto,
    /// Each worker takes whole shards.
    Rows,
    /// Each worker takes some columns of every shard, and their products are added up.
    Columns,
}

/// The options of a build. Start from [`Options::new`].
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// Files, folders and patterns to read, or one table.
    pub sources: Vec<String>,
    /// The key's columns.
    pub key: Vec<String>,
    /// The value's columns. If there are none, all but the key's.
    pub value: Vec<String>,
    /// The store's path or URL.
    pub store: String,
    /// Blinds the keys.
    pub blind_key: Option<BlindKey>,
    /// The scheme, and what the planner aims for.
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
    /// The column that orders rows with the same key.
    pub order_by: Option<String>,
    /// The delimiter of text files, if it isn't to be found out.
    pub delimiter: Option<u8>,
    /// The columns of text files that have no header.
    pub columns: Vec<String>,
    /// The snapshot of a Delta Lake or Iceberg table, if not the current one.
    pub snapshot: Option<String>,
    /// Whether the source holds only changes to the last version.
    pub changes: bool,
    /// The column of such a source that marks deletions.
    pub deleted: Option<String>,
    /// Make a new base, whatever has changed.
    pub full: bool,
    /// Allow other columns, another scheme or another signing key than the last version's, and make a new base.
    pub reconfigure: bool,
    /// The percentage by which the number of keys may fall.
    pub max_shrink: f64,
    /// Build only on top of this version. 0 stands for an empty store.
    pub if_version: Option<u64>,
    /// Signs the manifest.
    pub sign_key: Option<SigningKey>,
    /// Where hints are made.
    pub device: Device,
    /// How workers share that.
    pub split: Split,
}

impl Options {
    /// A build with the defaults.
    pub fn new(sources: Vec<String>, key: Vec<String>, store: String) -> Self {
        Self { sources, key, store, max_shrink: 50.0, ..Self::default() }
    }

    pub(crate) fn is_set(&self) -> bool {
        self.goals.form != Form::Records
    }

    /// The flags that shape a base, as its manifest records them.
    pub(crate) fn planned_for(&self) -> String {
        let Goals { shape, arity, lookups, max_traffic, .. } = self.goals;
        let traffic = max_traffic.map(|bytes| format!(" --max-traffic {bytes}")).unwrap_or_default();
        match self.goals.scheme.has(sotto_pir::Feature::Hint) {
            true => format!("--layout {shape:?} --arity {} --lookups {lookups}", arity as u8).to_lowercase(),
            false => format!("--scheme {}{traffic}", self.goals.scheme.name()),
        }
    }
}
