//! The manifest: the JSON file that is a version.
//!
//! Readers ignore members that they don't know. A change that an older reader must not ignore is named in `requires`.

use bytes::Bytes;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::keys::KeyEncoding;
use crate::signing::Signature;
use crate::{BlindKeyId, Digest, FormatError, PublicKey, SigningKey, StoreId};

/// The manifest format that this release writes.
pub const FORMAT: u32 = 1;
/// The largest manifest, or directory.
pub const MAX_BYTES: usize = 8 << 20;
/// The largest manifest's file, with its directories.
pub const MAX_FILE_BYTES: usize = 256 << 20;

/// A version as written. [`crate::Version`] is one that has been checked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of this format.
    pub format: u32,
    /// Features that a reader must know to use this version.
    pub requires: Vec<String>,
    /// The store that this version belongs to.
    pub store_id: StoreId,
    /// The version's number, from 1.
    pub version: u64,
    /// When it was published.
    pub created: DateTime<Utc>,
    /// The version whose objects a rollback published again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restores: Option<u64>,
    /// The snapshot of the Delta Lake or Iceberg table that was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// How many keys are live.
    pub keys: u64,
    /// The form of keys.
    pub key: KeyEncoding,
    /// The form of values.
    pub value: ValueEncoding,
    /// The key under which keys are hashed.
    #[serde(with = "hex")]
    pub hash_seed: [u8; 32],
    /// The scheme, and what it needs.
    pub scheme: Scheme,
    /// What the base was planned for. Only a build reads it, to see whether a new base is wanted.
    pub planned_for: String,
    /// The name of the OPRF's key, if keys are blinded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blind_key: Option<BlindKeyId>,
    /// How many bits of a key's hash a lookup shows. There is a partition for each of their values.
    pub reveal_bits: u8,
    /// What the table holds for a key, if it is a set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set: Option<Set>,
    /// The first of the tables that each have a hint of their own. All have its shape.
    pub partition: Partition,
    /// If there are more, the objects that list them all, the same number in each but the last. So a client that needs
    /// one partition of thousands reads one short list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub directories: Vec<Object>,
    /// Those objects. A store's copy of the manifest has them as further lines, and a client's doesn't.
    #[serde(skip)]
    pub lines: Vec<Bytes>,
}

/// What a set holds for a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Set {
    /// Some bytes of its hash.
    Fingerprints {
        /// How many.
        bytes: u8,
    },
    /// A record without a value, in a scheme that has no filters.
    Records,
    /// A bit in each of [`sotto_pir::form::AUDIT_FILTERS`] Bloom filters, which are the partitions.
    Audit {
        /// The source of each filter's salt.
        #[serde(with = "hex")]
        salt: [u8; 32],
    },
}

/// Where values came from and how they are written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueEncoding {
    /// The source's columns.
    pub columns: Vec<String>,
    /// What a value's bytes are.
    pub form: ValueForm,
}

/// What a value's bytes are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueForm {
    /// One string column, in UTF-8.
    Text,
    /// One binary column.
    Binary,
    /// One column of another type as its JSON, or several as a JSON object.
    Json,
    /// There are none: the table is a set.
    Set,
}

/// How a table is read privately. Its security parameters are constants, and a manifest that names any is refused.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "lowercase", deny_unknown_fields)]
pub enum Scheme {
    /// See [`sotto_pir::simple`].
    Simple {
        /// The seed of the matrix A.
        #[serde(with = "hex")]
        matrix_seed: [u8; 32],
    },
    /// See [`sotto_pir::double`].
    Double {
        /// The seed of both levels' matrices.
        #[serde(with = "hex")]
        matrix_seed: [u8; 32],
    },
    /// See [`sotto_pir::whispir`].
    Whispir {
        /// The seed of the uniform polynomials.
        #[serde(with = "hex")]
        seed: [u8; 32],
        /// How many entries of the index a ciphertext holds.
        span: u32,
        /// The parts of the rotation key.
        digits: u32,
    },
    /// See [`sotto_pir::pai`].
    Pai {
        /// Whether the daemon sees which lookups hit.
        chargeable: bool,
    },
}

/// One table: a stack of layers over the same columns.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// How many columns a key has.
    pub arity: u8,
    /// Columns in a segment.
    pub segment_length: u32,
    /// The number of segments.
    pub segments: u32,
    /// The layers, base first.
    pub layers: Vec<Layer>,
    /// The scheme's shard of level 1, if it has one. That has no bands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub second: Option<LayerShard>,
}

/// A run of equal bands, and the objects that hold them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    /// Rows in a lane.
    pub lane_width: u32,
    /// Lanes in a band.
    pub band_lanes: u32,
    /// The shards, top to bottom.
    pub shards: Vec<LayerShard>,
}

/// A run of bands, stored as one object, with its hint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LayerShard {
    /// Each band's seed.
    pub band_seeds: Vec<u32>,
    /// The bands' bytes, under `private/`.
    pub table: Object,
    /// Their hint and spill, under `public/`, if clients download any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hint: Option<Object>,
    /// Their keys, under `private/`, unless they have none of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<Object>,
}

/// An immutable file of the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Object {
    /// Its length.
    pub bytes: u64,
    /// Its digest, which is also its name.
    pub digest: Digest,
}

impl Object {
    /// The object that holds `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self { bytes: bytes.len() as u64, digest: Digest::of(bytes) }
    }
}

/// The content of `public/latest.json`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Latest {
    /// The version of this format.
    pub format: u32,
    /// The store.
    pub store_id: StoreId,
    /// Its newest version.
    pub version: u64,
    /// The digest of that version's manifest.
    pub manifest: Digest,
}

/// A time as a manifest records it.
pub fn whole_seconds(time: std::time::SystemTime) -> DateTime<Utc> {
    chrono::SubsecRound::trunc_subsecs(DateTime::from(time), 0)
}

/// The file's last member. Nothing else guards a manifest, and a flipped bit in a seed would make every key absent.
fn checksum_member(before: &[u8]) -> String {
    format!(",\"checksum\":\"{}\"}}\n", Digest::of(before))
}

/// The member before the checksum. It signs all before it, the store's id and the version's number included.
fn signature_member(signature: &Signature) -> Result<String, FormatError> {
    Ok(format!(",\"signature\":{}", serde_json::to_string(signature).map_err(invalid)?))
}

pub(crate) fn invalid(error: serde_json::Error) -> FormatError {
    FormatError::Invalid(error.to_string())
}

/// How many of `count` partitions a directory lists: about as many as there are directories.
pub(crate) fn directory_size(count: u32) -> usize {
    count.isqrt().next_power_of_two() as usize
}

impl Manifest {
    /// How many partitions it has.
    pub fn partitions(&self) -> u32 {
        match self.set {
            Some(Set::Audit { .. }) => sotto_pir::form::AUDIT_FILTERS,
            _ => 1 << self.reveal_bits.min(sotto_pir::MAX_PARTITION_BITS),
        }
    }

    /// Lists every partition, the first included, if there are several.
    pub fn list_partitions(&mut self, all: &[Partition]) -> Result<(), FormatError> {
        let line =
            |listed: &[Partition]| serde_json::to_string(listed).map(|text| Bytes::from(text + "\n")).map_err(invalid);
        let directories = all.chunks(directory_size(self.partitions())).filter(|_| all.len() > 1);
        self.lines = directories.map(line).collect::<Result<_, _>>()?;
        self.directories = self.lines.iter().map(|line| Object::of(line)).collect();
        Ok(())
    }

    /// The manifest's file.
    pub fn to_bytes(&self, key: Option<&SigningKey>) -> Result<Vec<u8>, FormatError> {
        let mut bytes = serde_json::to_vec(self).map_err(invalid)?;
        bytes.pop();
        if let Some(key) = key {
            bytes.extend(signature_member(&key.sign(&bytes))?.into_bytes());
        }
        bytes.extend(checksum_member(&bytes).into_bytes());
        self.lines.iter().for_each(|line| bytes.extend_from_slice(line));
        Ok(bytes)
    }

    /// The manifest in a file, and the key that has signed it.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<(Self, Option<PublicKey>), FormatError> {
        #[derive(Deserialize)]
        struct Preamble {
            format: u32,
            #[serde(default)]
            requires: Vec<String>,
            signature: Option<Signature>,
        }

        if bytes.len() > MAX_BYTES {
            return Err(FormatError::Invalid(format!("it is larger than {MAX_BYTES} bytes")));
        }
        let damaged = || FormatError::Damaged("the manifest".into());
        let preamble: Preamble = serde_json::from_slice(bytes).map_err(|_| damaged())?;
        let (before, last) = bytes.split_at(bytes.len().saturating_sub(checksum_member(&[]).len()));
        if last != checksum_member(before).as_bytes() {
            return Err(damaged());
        } else if preamble.format != FORMAT {
            return Err(FormatError::Newer(format!("the manifest has format {}", preamble.format)));
        }
        if let Some(signature) = &preamble.signature
            && !before
                .strip_suffix(signature_member(signature)?.as_bytes())
                .is_some_and(|signed| signature.is_on(signed))
        {
            return Err(FormatError::Damaged("the manifest's signature".into()));
        }
        if let Some(feature) = preamble.requires.first() {
            return Err(FormatError::Newer(format!("the version uses the feature {feature:?}")));
        }
        Ok((serde_json::from_slice(bytes).map_err(invalid)?, preamble.signature.map(|signature| signature.key)))
    }
}
