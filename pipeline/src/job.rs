//! What every task of one build shares.

use serde::{Deserialize, Serialize};
use sotto_pir::Seed;
use sotto_schemas::manifest::Scheme;
use sotto_store::{Store, Workspace};

use crate::Error;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub store: String,
    pub workspace: String,
    /// The build's one source of randomness. Manifests hold only seeds derived from it.
    pub seed: Seed,
    /// Into how many equal ranges of hashes the shuffle sorts records.
    pub buckets: usize,
}

impl Job {
    pub fn workspace(&self) -> Result<Workspace, Error> {
        Ok(Store::open(&self.store)?.workspace(&self.workspace))
    }

    pub fn hash_seed(&self) -> Seed {
        self.seed.derive("sotto key hash v1")
    }

    pub fn scheme(&self) -> Scheme {
        Scheme::Simple { matrix_seed: self.seed.derive("sotto matrix seed v1").0 }
    }

    /// The seed of a band's free slots.
    pub fn filler(&self, band: u32) -> Seed {
        Seed(blake3::keyed_hash(&self.seed.derive("sotto filler v1").0, &band.to_le_bytes()).into())
    }
}
