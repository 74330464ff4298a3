//! What every task of one build shares.

use serde::{Deserialize, Serialize};
use sotto_pir::blind::BlindKey;
use sotto_pir::form::Form;
use sotto_pir::plan::Goals;
use sotto_pir::{Feature, Seed};
use sotto_schemas::index::DigestKey;
use sotto_schemas::manifest::Set;
use sotto_schemas::{Digest, Version};
use sotto_store::{Store, Workspace};

use crate::parent::{Parent, ParentName};
use crate::source::Source;
use crate::{Error, Options};

/// The folder of a workspace whose files serve only the build that wrote them.
pub(crate) const SCRATCH: &str = "scratch";

/// A bucket aims at this many keys. A source with few but long rows gets more of them, so that its shards read less.
const BUCKET_KEYS: u64 = 1 << 18;
const BUCKET_BYTES: u64 = 64 << 20;
const MAX_BUCKETS_BY_BYTES: u64 = 128;
const MAX_BUCKETS: u64 = 4096;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    store: String,
    workspace: String,
    /// The build's one source of randomness. Manifests hold only seeds derived from it.
    seed: Seed,
    pub hash_seed: Seed,
    pub digest_key: DigestKey,
    /// The seed of the scheme's public randomness.
    pub matrix_seed: Seed,
    pub set: Option<Set>,
    /// The OPRF's secret. It goes to the workers with their tasks, and never into a file.
    blind_secret: Option<Seed>,
    /// Into how many equal ranges of hashes records are sorted.
    pub buckets: usize,
    parent: Option<ParentName>,
}

impl Job {
    /// A job that starts from nothing. It may yet be compared with a version that has `parent_keys`.
    pub fn new(options: &Options, workspace: &Workspace, seed: Seed, source: &Source, parent_keys: u64) -> Self {
        let by_bytes = source.bytes().div_ceil(BUCKET_BYTES).min(MAX_BUCKETS_BY_BYTES);
        // A partition's task would otherwise read the keys of many.
        let by_partitions =
            if source.rows() > BUCKET_KEYS { 1 << options.goals.reveal_bits.saturating_sub(4) } else { 1 };
        Self {
            store: workspace.store().storage().absolute_location(),
            workspace: workspace.id().into(),
            seed,
            hash_seed: seed.derive("sotto key hash v1"),
            digest_key: bytemuck::pod_read_unaligned(&seed.derive("sotto value digest v1").0[..16]),
            matrix_seed: matrix_seed(&seed),
            set: set_of(&options.goals),
            blind_secret: options.blind_key.as_ref().map(BlindKey::secret),
            buckets: source
                .rows()
                .max(parent_keys)
                .div_ceil(BUCKET_KEYS)
                .max(by_bytes)
                .max(by_partitions)
                .clamp(1, MAX_BUCKETS) as usize,
            parent: None,
        }
    }

    /// The job that adds to a version of the store, and so shares its hashes, digests and matrix.
    pub fn on_top_of(&self, store: &str, version: &Version) -> Result<Self, Error> {
        let parent = ParentName::new(store, version)?;
        Ok(Self {
            hash_seed: version.hash_seed(),
            digest_key: parent.open()?.digest_key()?,
            matrix_seed: version.manifest().scheme.parts().1,
            parent: Some(parent),
            ..self.clone()
        })
    }

    /// The job that makes a new base from the records of its parent, whose keys are known only by their hashes.
    pub fn with_new_matrix(&self) -> Self {
        Self { matrix_seed: matrix_seed(&self.seed), ..self.clone() }
    }

    /// The job for a set whose keys are now fixed. An audited set's salt follows from their digests, so not even someone
    /// who knows the seed can choose keys to suit it.
    pub fn salted(&self, keys: &[Digest]) -> Self {
        let mut hasher = blake3::Hasher::new_keyed(&self.seed.derive("sotto audit salt v1").0);
        keys.iter().for_each(|digest| _ = hasher.update(&digest.0));
        Self {
            set: if self.is_audited() { Some(Set::Audit { salt: hasher.finalize().into() }) } else { self.set },
            ..self.clone()
        }
    }

    pub fn is_audited(&self) -> bool {
        matches!(self.set, Some(Set::Audit { .. }))
    }

    pub fn blind_key(&self) -> Result<Option<BlindKey>, Error> {
        Ok(self.blind_secret.as_ref().map(BlindKey::new).transpose()?)
    }

    pub fn workspace(&self) -> Result<Workspace, Error> {
        let unseen = || {
            Error::input(format!("a worker can't see the build's work files in {}", self.store))
                .help("on a cluster, the store must be in a bucket, or on a disk that every node has at that path")
        };
        let workspace = match Store::open(&self.store) {
            Err(sotto_store::Error::NoFolder(_)) => return Err(unseen()),
            store => store?.workspace(&self.workspace),
        };
        if workspace.is_absent() { Err(unseen()) } else { Ok(workspace) }
    }

    pub fn parent(&self) -> Result<Parent, Error> {
        self.parent.as_ref().ok_or_else(|| Error::system("a task of an update has no parent"))?.open()
    }

    /// The seed of a band's free slots.
    pub fn filler(&self, band: u32) -> Seed {
        Seed(blake3::keyed_hash(&self.seed.derive("sotto filler v1").0, &band.to_le_bytes()).into())
    }

    /// Random bytes for checking a GPU's product, the same for every rank.
    pub fn audit_stream(&self) -> blake3::OutputReader {
        blake3::Hasher::new_keyed(&self.seed.derive("sotto audit v1").0).finalize_xof()
    }
}

fn matrix_seed(seed: &Seed) -> Seed {
    seed.derive("sotto matrix seed v1")
}

/// The set that these goals ask for, not yet salted.
pub(crate) fn set_of(goals: &Goals) -> Option<Set> {
    match goals.form {
        Form::Fingerprints(_) if !goals.scheme.has(Feature::Hint) => Some(Set::Records),
        Form::Fingerprints(bytes) => Some(Set::Fingerprints { bytes }),
        Form::Bits => Some(Set::Audit { salt: [0; 32] }),
        _ => None,
    }
}
