//! What `build --json` and `versions --json` say of a version.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::manifest::Set;
use crate::{PublicKey, Version};

/// A version's sizes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sizes {
    /// What a daemon maps.
    pub table_bytes: u64,
    /// What a new client reads of the manifest.
    pub manifest_bytes: u64,
    /// What a new client downloads.
    pub hint_bytes: u64,
    /// What a client of the version before downloads.
    pub new_hint_bytes: u64,
    /// What a client sends and receives to set up its copy, if the scheme has copies.
    pub setup_bytes: u64,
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
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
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
    /// How many partitions it has.
    pub partitions: u32,
    /// How many bits of a key's hash each lookup shows.
    pub reveal_bits: u8,
    /// For a set, how likely an absent key is to be found.
    pub false_positive_rate: Option<f64>,
    /// Whether its keys are blinded.
    pub blinded: bool,
    /// Whether the daemon sees which lookups hit.
    pub chargeable: bool,
    /// Its scheme.
    pub scheme: String,
    /// How many keys are live.
    pub keys: u64,
    /// Its sizes, with those of the partition whose hint is largest.
    #[serde(flatten)]
    pub sizes: Sizes,
}

impl Summary {
    /// The same for a version that a command didn't publish.
    pub fn unpublished(self) -> Self {
        Self { published: false, ..self }
    }

    /// The summary of a published version that follows `before`.
    pub fn new(version: &Version, before: Option<&Version>) -> Self {
        let (manifest, largest) = (
            version.manifest(),
            version.partitions().max_by_key(|partition| partition.hints().map(|hint| hint.bytes).sum::<u64>()),
        );
        Self {
            version: manifest.version,
            published: true,
            created: Some(manifest.created),
            restores: manifest.restores,
            snapshot: manifest.snapshot.clone(),
            signer: version.signer(),
            layers: version.layout().layers().len(),
            partitions: manifest.partitions(),
            reveal_bits: manifest.reveal_bits,
            false_positive_rate: manifest.set.map(|set| match set {
                Set::Fingerprints { bytes } => 0.5f64.powi(8 * i32::from(bytes)),
                Set::Records => 0.5f64.powi(64),
                Set::Audit { .. } => 0.5,
            }),
            blinded: manifest.blind_key.is_some(),
            chargeable: version.scheme().copying().is_some_and(|pai| pai.is_chargeable()),
            scheme: manifest.scheme.name().name().into(),
            keys: manifest.keys,
            sizes: largest.as_ref().unwrap_or(version).sizes(before),
        }
    }
}
