//! What `build --json` and `versions --json` say of a version.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{PublicKey, Version};

/// A version's sizes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizes {
    /// What a daemon maps.
    pub table_bytes: u64,
    /// What a new client downloads.
    pub hint_bytes: u64,
    /// What a client of the version before downloads.
    pub new_hint_bytes: u64,
    /// What a lookup sends.
    pub query_bytes: u64,
    /// What a lookup receives.
    pub answer_bytes: u64,
    /// The table's height.
    pub rows: u64,
    /// The table's width.
    pub columns: u64,
}

/// A version, published or planned.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// Its number.
    pub version: u64,
    /// Whether the command published it, or, in a list, whether it is in the store.
    pub published: bool,
    /// When it was published.
    pub created: Option<DateTime<Utc>>,
    /// The version that it restores, if it is a rollback.
    pub restores: Option<u64>,
    /// The snapshot of the Delta Lake or Iceberg table that it was built from.
    pub snapshot: Option<String>,
    /// The key that signed it.
    pub signer: Option<PublicKey>,
    /// How many layers it has, the base included.
    pub layers: usize,
    /// Its scheme.
    pub scheme: String,
    /// How many keys are live.
    pub keys: u64,
    /// Its sizes.
    #[serde(flatten)]
    pub sizes: Sizes,
}

impl Summary {
    /// The summary of a published version that follows `before`.
    pub fn new(version: &Version, before: Option<&Version>) -> Self {
        let manifest = version.manifest();
        Self {
            version: manifest.version,
            published: true,
            created: Some(manifest.created),
            restores: manifest.restores,
            snapshot: manifest.snapshot.clone(),
            signer: version.signer(),
            layers: version.layout().layers().len(),
            scheme: manifest.scheme.name().into(),
            keys: manifest.keys,
            sizes: version.sizes(before),
        }
    }
}
