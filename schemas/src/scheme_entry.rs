//! Each scheme's entry in the manifest. This is the one file outside `sotto-pir` that tells the schemes apart.

use serde::{Deserialize, Serialize};
use sotto_pir::{SchemeName, SchemeSettings, Seed, double, packed, pai, simple, whispir};

use crate::features::Feature;

/// A manifest's `scheme`: how the table is read privately.
///
/// A scheme's security parameters are constants of the client, so a manifest with any other member here is refused.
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
        /// How many entries of the index one ciphertext holds.
        span: u32,
        /// How many digits the rotation key has.
        digits: u32,
    },
    /// See [`sotto_pir::pai`].
    Pai {
        /// Whether the daemon sees which lookups hit.
        chargeable: bool,
    },
    /// See [`sotto_pir::packed`].
    Packed {
        /// The seed of the public polynomials.
        #[serde(with = "hex")]
        seed: [u8; 32],
        /// How many of the top bits of each number of a query are sent.
        query_bits: u32,
    },
}

impl Scheme {
    /// The entry for a scheme with these settings, whose public randomness comes from this seed.
    pub fn new(settings: SchemeSettings, Seed(seed): Seed) -> Self {
        match settings {
            SchemeSettings::Simple(simple::Settings) => Self::Simple { matrix_seed: seed },
            SchemeSettings::Double(double::Settings) => Self::Double { matrix_seed: seed },
            SchemeSettings::Whispir(whispir::Settings { span, digits }) => Self::Whispir { seed, span, digits },
            SchemeSettings::Pai(pai::Settings { chargeable }) => Self::Pai { chargeable },
            SchemeSettings::Packed(packed::Settings { query_bits }) => Self::Packed { seed, query_bits },
        }
    }

    /// The scheme with its settings.
    pub fn settings(&self) -> SchemeSettings {
        match *self {
            Self::Simple { .. } => SchemeSettings::Simple(simple::Settings),
            Self::Double { .. } => SchemeSettings::Double(double::Settings),
            Self::Whispir { span, digits, .. } => SchemeSettings::Whispir(whispir::Settings { span, digits }),
            Self::Pai { chargeable } => SchemeSettings::Pai(pai::Settings { chargeable }),
            Self::Packed { query_bits, .. } => SchemeSettings::Packed(packed::Settings { query_bits }),
        }
    }

    /// The seed of the scheme's public randomness. It is all zeros for a scheme that has none.
    pub fn seed(&self) -> Seed {
        match *self {
            Self::Simple { matrix_seed: seed }
            | Self::Double { matrix_seed: seed }
            | Self::Whispir { seed, .. }
            | Self::Packed { seed, .. } => Seed(seed),
            Self::Pai { .. } => Seed([0; 32]),
        }
    }

    /// The scheme, as `--scheme` names it.
    pub fn name(&self) -> SchemeName {
        self.settings().name()
    }

    /// The feature that a reader must know to read this scheme. The schemes of the first release need none.
    pub(crate) fn feature(&self) -> Option<Feature> {
        match self {
            Self::Simple { .. } | Self::Double { .. } | Self::Whispir { .. } | Self::Pai { .. } => None,
            Self::Packed { .. } => Some(Feature::PackedScheme),
        }
    }

    /// Whether the scheme's one derived shard is written as the partition's `second`, where the first release looks for
    /// it, and not in its layer's `derived`.
    pub(crate) fn writes_second(&self) -> bool {
        match self {
            Self::Double { .. } | Self::Whispir { .. } => true,
            Self::Simple { .. } | Self::Pai { .. } | Self::Packed { .. } => false,
        }
    }
}
