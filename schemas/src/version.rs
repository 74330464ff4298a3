//! A manifest that has been checked, with the scheme that it describes.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use sotto_kernels::{Kernel, Table};
use sotto_pir::fuse::Geometry;
use sotto_pir::scheme::{ScanClient, ScanScheme};
use sotto_pir::simple::Simple;
use sotto_pir::{KeyHash, Layout, Seed};

use crate::keys::KeyError;
use crate::manifest::{Latest, Partition, Scheme};
use crate::paths::Kind;
use crate::{Digest, FormatError, Manifest, Object, PublicKey, SigningKey, Sizes, manifest, objects};

/// The most bytes of hint that a version may ask a client to hold.
const MAX_HINT_BYTES: u64 = 16 << 30;

/// One shard of a version.
#[derive(Debug, Clone, Copy)]
pub struct Shard {
    /// Its layer, from 0 for the base.
    pub layer: usize,
    /// The number of its first band in that layer.
    pub first_band: usize,
    /// How many bands it has.
    pub bands: usize,
    /// Its rows.
    pub rows: usize,
    /// Its part of the table.
    pub table: Object,
    /// Its part of the hint.
    pub hint: Object,
    /// Its keys.
    pub index: Object,
}

/// A version whose manifest is whole and whose sizes agree and are bounded. Cheap to clone.
#[derive(Clone)]
pub struct Version(Arc<Checked>);

struct Checked {
    manifest: Manifest,
    signer: Option<PublicKey>,
    bytes: Bytes,
    digest: Digest,
    layout: Layout,
    scheme: Box<dyn ScanScheme>,
    shards: Vec<Shard>,
}

impl Scheme {
    /// The scheme's mathematics for a table. This is the one place that knows every scheme.
    pub fn for_layout(&self, layout: Layout) -> Result<Box<dyn ScanScheme>, sotto_pir::Error> {
        match self {
            Self::Simple { matrix_seed } => Ok(Box::new(Simple::new(layout, &Seed(*matrix_seed))?)),
        }
    }

    /// The name that `--scheme` takes.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Simple { .. } => "simple",
        }
    }
}

impl manifest::Layer {
    /// The layer without its objects.
    pub fn shape(&self) -> sotto_pir::Layer {
        let band_seeds = self.shards.iter().flat_map(|shard| &shard.band_seeds).copied().collect();
        sotto_pir::Layer { lane_width: self.lane_width, band_lanes: self.band_lanes, band_seeds }
    }
}

impl Partition {
    /// Where records lie in this partition.
    pub fn layout(&self) -> Result<Layout, sotto_pir::Error> {
        let geometry = Geometry::new(self.arity.try_into()?, self.segment_length, self.segments)?;
        Layout::new(geometry, self.layers.iter().map(manifest::Layer::shape).collect())
    }
}

impl Version {
    /// Checks a manifest's file. It allocates no more than a small multiple of the file's size.
    pub fn parse(bytes: Bytes) -> Result<Self, FormatError> {
        let invalid = |reason: &str| Err(FormatError::Invalid(reason.into()));
        let (manifest, signer) = Manifest::from_bytes(&bytes)?;
        let ([partition], 0) = (&manifest.partitions[..], manifest.reveal_bits) else {
            return Err(FormatError::Newer("the version is cut into partitions".into()));
        };
        if manifest.version == 0 || manifest.key.columns.is_empty() {
            return invalid("it has no number or no key");
        }
        let layout = partition.layout()?;
        let scheme = manifest.scheme.for_layout(layout.clone())?;

        let mut shards = Vec::new();
        let mut hint_bytes = 0u64;
        for (layer, (listed, shape)) in partition.layers.iter().zip(layout.layers()).enumerate() {
            let mut first_band = 0;
            for manifest::LayerShard { band_seeds, table, hint, index } in &listed.shards {
                let rows = band_seeds.len() * shape.band_rows();
                hint_bytes = hint_bytes.saturating_add(hint.bytes);
                if table.bytes != objects::table_len(rows, layout.geometry().columns()) {
                    return invalid("a shard's size doesn't fit its bands");
                } else if hint.bytes < objects::HEADER as u64 + rows as u64 * scheme.hint_row_bytes() as u64 {
                    return invalid("a hint's size doesn't fit its bands");
                } else if hint_bytes > MAX_HINT_BYTES {
                    return invalid("the hint is larger than 16 GiB");
                }
                let bands = band_seeds.len();
                shards.push(Shard { layer, first_band, bands, rows, table: *table, hint: *hint, index: *index });
                first_band += bands;
            }
        }
        Ok(Self(Arc::new(Checked { digest: Digest::of(&bytes), manifest, signer, bytes, layout, scheme, shards })))
    }

    /// Checks a manifest that is about to be published, and signs it if there is a key.
    pub fn new(manifest: &Manifest, key: Option<&SigningKey>) -> Result<Self, FormatError> {
        Self::parse(manifest.to_bytes(key)?.into())
    }

    /// The key whose signature the manifest bears.
    pub fn signer(&self) -> Option<PublicKey> {
        self.0.signer
    }

    /// Refuses a version that none of `keys` has signed, unless there are none.
    pub fn require_signer(&self, keys: &[PublicKey]) -> Result<(), FormatError> {
        let problem = match self.signer() {
            signer if keys.is_empty() || signer.is_some_and(|key| keys.contains(&key)) => return Ok(()),
            Some(key) => format!("is signed by the key {key}, which is not trusted"),
            None => "is not signed".into(),
        };
        Err(FormatError::Untrusted(format!("version {} {problem}", self.number())))
    }

    /// The manifest.
    pub fn manifest(&self) -> &Manifest {
        &self.0.manifest
    }

    /// The manifest's file.
    pub fn bytes(&self) -> &Bytes {
        &self.0.bytes
    }

    /// The version's number.
    pub fn number(&self) -> u64 {
        self.0.manifest.version
    }

    /// Whether it is an earlier version of the same store.
    pub fn is_before(&self, other: &Self) -> bool {
        self.manifest().store_id == other.manifest().store_id && self.number() < other.number()
    }

    /// The digest of the manifest's file, by which queries name the version.
    pub fn digest(&self) -> Digest {
        self.0.digest
    }

    /// Where records lie.
    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    /// The scheme.
    pub fn scheme(&self) -> &dyn ScanScheme {
        &*self.0.scheme
    }

    /// All shards, top to bottom and base first.
    pub fn shards(&self) -> &[Shard] {
        &self.0.shards
    }

    /// Every object that the version needs.
    pub fn objects(&self) -> impl Iterator<Item = (Kind, Object)> + '_ {
        self.shards()
            .iter()
            .flat_map(|shard| [(Kind::Table, shard.table), (Kind::Hint, shard.hint), (Kind::Index, shard.index)])
    }

    /// The pointer to this version.
    pub fn as_latest(&self) -> Latest {
        let Manifest { store_id, version, .. } = *self.manifest();
        Latest { format: manifest::FORMAT, store_id, version, manifest: self.digest() }
    }

    /// The version's sizes. A client that holds `before` needs only the hints that it lacks.
    pub fn sizes(&self, before: Option<&Self>) -> Sizes {
        let held: std::collections::HashSet<_> = before.iter().flat_map(|v| v.shards()).map(|s| s.hint).collect();
        let hints = self.shards().iter().map(|shard| shard.hint);
        Sizes {
            table_bytes: self.shards().iter().map(|shard| shard.table.bytes).sum(),
            hint_bytes: hints.clone().map(|hint| hint.bytes).sum(),
            new_hint_bytes: hints.filter(|hint| !held.contains(hint)).map(|hint| hint.bytes).sum(),
            query_bytes: self.scheme().query_bytes() as u64,
            answer_bytes: self.scheme().answer_bytes() as u64,
            rows: self.layout().rows() as u64,
            columns: self.layout().geometry().columns() as u64,
        }
    }

    /// The hash of a key as a user gives it, or the reason why no key of this table can look like that.
    pub fn hash_key(&self, key: &[u8]) -> Result<KeyHash, KeyError> {
        Ok(Seed(self.manifest().hash_seed).hash_key(&self.manifest().key.normalize(key)?))
    }

    /// The tables in `objects`, which are those of [`Version::shards`].
    pub fn tables<'a>(&self, objects: &'a [Bytes]) -> Result<Vec<Table<'a>>, FormatError> {
        let columns = self.layout().geometry().columns();
        self.shards()
            .iter()
            .zip(objects)
            .map(|(shard, bytes)| objects::read_table(bytes, shard.rows, columns))
            .collect()
    }

    /// A client from the hint `objects` of [`Version::shards`], whose digests the caller has checked.
    pub fn client(&self, kernel: Kernel, objects: &[Bytes]) -> Result<Box<dyn ScanClient>, FormatError> {
        let mut layers = vec![Vec::new(); self.layout().layers().len()];
        for (shard, bytes) in self.shards().iter().zip(objects) {
            layers[shard.layer].push(objects::read_hint(bytes, shard.rows, self.scheme().hint_row_bytes())?);
        }
        Ok(self.scheme().client(kernel, layers)?)
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Version({}, {})", self.number(), self.digest())
    }
}
