//! One partition of a manifest, checked, with the scheme that it describes.

use std::ops::Range;

use sotto_pir::form::Form;
use sotto_pir::fuse::Geometry;
use sotto_pir::scheme::{self, Extent};
use sotto_pir::whispir::Tuning;
use sotto_pir::{KeyHash, Layout, Method, Seed};

use crate::manifest::{self, LayerShard, Partition, Scheme, Set};
use crate::{FormatError, Manifest, Object, objects};

/// The most bytes of hint that a partition may ask a client to hold.
const MAX_HINT_BYTES: u64 = 16 << 30;

/// One shard of a version.
#[derive(Debug, Clone)]
pub struct Shard {
    /// Its layer, from 0 for the base.
    pub layer: usize,
    /// Its level of the scheme.
    pub level: usize,
    /// Its bands in that layer.
    pub bands: Range<usize>,
    /// Its rows of that level's layout.
    pub rows: Range<usize>,
    /// How it is stored.
    pub extent: Extent,
    /// Its part of the table.
    pub table: Object,
    /// Its part of the hint.
    pub hint: Option<Object>,
    /// Its keys.
    pub index: Option<Object>,
}

pub(crate) struct Checked {
    pub number: u32,
    pub layout: Layout,
    pub scheme: Box<dyn scheme::Scheme>,
    pub shards: Vec<Shard>,
}

impl Scheme {
    /// What a manifest says of a method and the seed of its public randomness.
    pub fn new(method: Method, Seed(seed): Seed) -> Self {
        match method {
            Method::Simple => Self::Simple { matrix_seed: seed },
            Method::Double => Self::Double { matrix_seed: seed },
            Method::Whispir(Tuning { span, digits }) => Self::Whispir { seed, span, digits },
            Method::Pai { chargeable } => Self::Pai { chargeable },
        }
    }

    /// Those two again.
    pub fn parts(&self) -> (Method, Seed) {
        match *self {
            Self::Simple { matrix_seed } => (Method::Simple, Seed(matrix_seed)),
            Self::Double { matrix_seed } => (Method::Double, Seed(matrix_seed)),
            Self::Whispir { seed, span, digits } => (Method::Whispir(Tuning { span, digits }), Seed(seed)),
            Self::Pai { chargeable } => (Method::Pai { chargeable }, Seed([0; 32])),
        }
    }

    /// The scheme as `--scheme` names it.
    pub fn name(&self) -> sotto_pir::SchemeName {
        self.parts().0.name()
    }
}

impl Set {
    /// What its base holds for a key, unless that is what its scheme always holds.
    pub fn form(self) -> Option<Form> {
        match self {
            Self::Fingerprints { bytes } => Some(Form::Fingerprints(bytes)),
            Self::Records => None,
            Self::Audit { .. } => Some(Form::Bits),
        }
    }

    /// What turns a key's hash into the one by which a partition places it. Only Bloom filters have their own.
    pub fn salting(set: Option<Self>, partition: u32) -> impl Fn(KeyHash) -> KeyHash {
        let own = |salt: [u8; 32]| Seed(blake3::keyed_hash(&salt, &partition.to_le_bytes()).into());
        let salt = if let Some(Self::Audit { salt }) = set { Some(own(salt)) } else { None };
        move |key| salt.map_or(key, |salt| salt.hash_key(&key.0))
    }
}

impl manifest::Layer {
    /// The layer without its objects.
    pub fn shape(&self) -> sotto_pir::Layer {
        let band_seeds = self.shards.iter().flat_map(|shard| &shard.band_seeds).copied().collect();
        sotto_pir::Layer { lane_width: self.lane_width, band_lanes: self.band_lanes, band_seeds }
    }
}

impl Checked {
    pub fn new(manifest: &Manifest, number: u32, partition: &Partition) -> Result<Self, FormatError> {
        let invalid = |reason: &str| Err(FormatError::Invalid(reason.into()));
        let geometry = Geometry::new(partition.arity.try_into()?, partition.segment_length, partition.segments)?;
        let ((method, seed), layers) =
            (manifest.scheme.parts(), partition.layers.iter().map(manifest::Layer::shape).collect());
        let layout = Layout::of_form(
            geometry,
            layers,
            manifest.set.and_then(Set::form).unwrap_or(method.form()),
            manifest.reveal_bits,
        )?;
        let scheme = method.scheme(layout.clone(), &seed)?;

        let shard = |&LayerShard { table, hint, index, .. }: &LayerShard, layer, level, bands, rows: Range<usize>| {
            let extent = scheme.extent(level, rows.len())?;
            Some(Shard {
                layer,
                level,
                bands,
                rows: if level == 0 { rows } else { 0..extent.rows },
                extent,
                table,
                hint,
                index,
            })
        };
        let (mut shards, mut top) = (Vec::new(), 0);
        for (layer, (listed, shape)) in partition.layers.iter().zip(layout.layers()).enumerate() {
            let mut first = 0;
            for listed in &listed.shards {
                let (bands, rows) = (listed.band_seeds.len(), listed.band_seeds.len() * shape.band_rows());
                shards.push(shard(listed, layer, 0, first..first + bands, top..top + rows));
                (first, top) = (first + bands, top + rows);
            }
        }
        shards.extend(partition.second.iter().map(|listed| shard(listed, 0, 1, 0..0, 0..0)));
        let has_levels = |_: &Vec<Shard>| partition.second.is_some() == scheme.extent(1, 0).is_some();
        let Some(shards) = shards.into_iter().collect::<Option<Vec<_>>>().filter(has_levels) else {
            return invalid("its levels are not its scheme's");
        };

        let mut hint_bytes = 0u64;
        for Shard { extent, table, hint, .. } in &shards {
            hint_bytes = hint_bytes.saturating_add(hint.map_or(0, |hint| hint.bytes));
            if table.bytes != objects::table_len(extent) {
                return invalid("a shard's size doesn't fit its bands");
            } else if hint.is_some() != (extent.hint_row_bytes > 0)
                || hint.is_some_and(|hint| hint.bytes < objects::hint_len(extent, 0))
            {
                return invalid("a hint's size doesn't fit its bands");
            } else if hint_bytes > MAX_HINT_BYTES {
                return invalid("the hint is larger than 16 GiB");
            }
        }
        Ok(Self { number, layout, scheme, shards })
    }

    /// Whether its queries and answers are another's.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        let shape = |shard: &Shard| (shard.layer, shard.extent);
        self.shards.iter().map(shape).eq(other.shards.iter().map(shape))
    }
}
