//! A manifest that has been checked.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use sotto_kernels::Kernel;
use sotto_pir::scheme::{ScanClient, Scheme, Stored};
use sotto_pir::{KeyHash, Layout, Seed};

use crate::manifest::{Latest, Partition, Set, directory_size};
use crate::partition::Checked;
use crate::paths::Kind;
use crate::{Digest, FormatError, Manifest, Object, PublicKey, Shard, SigningKey, Sizes, manifest, objects};

/// A version whose manifest is whole and whose sizes agree and are bounded. Cheap to clone.
///
/// It is turned to one of its partitions, at first to partition 0. Its layout, scheme and shards are that one's.
#[derive(Clone)]
pub struct Version(Arc<Whole>, Arc<Checked>);

struct Whole {
    manifest: Manifest,
    signer: Option<PublicKey>,
    file: Bytes,
    /// The file's first line.
    bytes: Bytes,
    digest: Digest,
    /// All of them, or only the first if the file has no directories.
    partitions: Vec<Arc<Checked>>,
}

/// The partitions in the directory of this number.
fn listed(manifest: &Manifest, directory: usize, bytes: &[u8]) -> Result<Vec<(u32, Partition)>, FormatError> {
    if manifest.directories.get(directory) != Some(&Object::of(bytes)) {
        return Err(FormatError::Damaged("a directory of partitions".into()));
    }
    let (size, all) = (directory_size(manifest.partitions()), manifest.partitions() as usize);
    let partitions: Vec<Partition> = serde_json::from_slice(bytes).map_err(manifest::invalid)?;
    if partitions.len() != size.min(all - directory * size) || directory == 0 && partitions[0] != manifest.partition {
        return Err(FormatError::Invalid("a directory doesn't list its partitions".into()));
    }
    Ok(((directory * size) as u32..).zip(partitions).collect())
}

fn alike(
    manifest: &Manifest,
    first: &Checked,
    (number, partition): &(u32, Partition),
) -> Result<Arc<Checked>, FormatError> {
    let checked = Some(Checked::new(manifest, *number, partition)?).filter(|checked| checked.has_shape_of(first));
    checked.map(Arc::new).ok_or_else(|| FormatError::Invalid("its partitions differ in shape".into()))
}

impl Version {
    /// Checks a manifest's file, or just its first line. It allocates no more than a small multiple of its size.
    pub fn parse(file: Bytes) -> Result<Self, FormatError> {
        let invalid = |reason: &str| Err(FormatError::Invalid(reason.into()));
        let mut lines = file.split_inclusive(|byte| *byte == b'\n').map(|line| file.slice_ref(line));
        let bytes = lines.next().unwrap_or_default();
        let (mut manifest, signer) = Manifest::from_bytes(&bytes)?;
        let count = manifest.partitions();
        let directories = if count == 1 { 0 } else { (count as usize).div_ceil(directory_size(count)) };
        if manifest.version == 0 || manifest.key.columns.is_empty() {
            return invalid("it has no number or no key");
        } else if manifest.directories.len() != directories
            || manifest.directories.iter().any(|one| one.bytes > manifest::MAX_BYTES as u64)
        {
            return invalid("its directories don't fit its partitions");
        } else if count > 1 && manifest.partition.layers.len() > 1
            || manifest.reveal_bits > 0 && count != 1 << manifest.reveal_bits.min(31)
        {
            return invalid("it can't have such partitions");
        } else if manifest.scheme.parts().0.form() == sotto_pir::form::Form::Labelled && manifest.blind_key.is_none() {
            return invalid("it is chargeable, but its keys aren't blinded");
        }
        manifest.lines = lines.take(directories + 1).collect();
        if ![0, directories].contains(&manifest.lines.len()) {
            return Err(FormatError::Damaged("the manifest".into()));
        }
        let first = Arc::new(Checked::new(&manifest, 0, &manifest.partition)?);
        let mut partitions = vec![first.clone()];
        for (directory, line) in manifest.lines.iter().enumerate() {
            for partition in listed(&manifest, directory, line)?.iter().filter(|(number, _)| *number > 0) {
                partitions.push(alike(&manifest, &first, partition)?);
            }
        }
        Ok(Self(Arc::new(Whole { digest: Digest::of(&bytes), manifest, signer, file, bytes, partitions }), first))
    }

    /// The number of the partition that it is turned to.
    pub fn partition(&self) -> u32 {
        self.1.number
    }

    /// The version turned to each partition that it knows: to all, if it was read from a store.
    pub fn partitions(&self) -> impl ExactSizeIterator<Item = Self> + '_ {
        self.0.partitions.iter().map(|partition| Self(self.0.clone(), partition.clone()))
    }

    /// The version turned to one partition, if it knows that.
    pub fn turned_to(&self, partition: u32) -> Option<Self> {
        Some(Self(self.0.clone(), self.0.partitions.get(partition as usize)?.clone()))
    }

    /// The directory that lists a partition, if there are several.
    pub fn directory_of(&self, partition: u32) -> Option<Object> {
        self.manifest().directories.get(partition as usize / directory_size(self.manifest().partitions())).copied()
    }

    /// The version turned to a partition, given the bytes of [`Version::directory_of`] it.
    pub fn turned_by(&self, partition: u32, directory: &[u8]) -> Result<Self, FormatError> {
        let listed =
            listed(self.manifest(), partition as usize / directory_size(self.manifest().partitions()), directory)?;
        let own = listed
            .iter()
            .find(|(number, _)| *number == partition)
            .ok_or_else(|| FormatError::Invalid("it has no such partition".into()))?;
        Ok(Self(self.0.clone(), alike(self.manifest(), &self.0.partitions[0], own)?))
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

    /// The manifest as a store keeps it.
    pub fn file(&self) -> &Bytes {
        &self.0.file
    }

    /// The manifest as a client gets it, which is the file's first line.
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

    /// Whether it is kept from clients as another is: under the same blinding key or none, and as chargeable.
    pub fn is_guarded_like(&self, other: &Self) -> bool {
        let guards = |version: &Self| {
            (version.manifest().blind_key, version.scheme().copying().is_some_and(|pai| pai.is_chargeable()))
        };
        guards(self) == guards(other)
    }

    /// The digest of [`Version::bytes`], by which queries name the version.
    pub fn digest(&self) -> Digest {
        self.0.digest
    }

    /// Where records lie.
    pub fn layout(&self) -> &Layout {
        &self.1.layout
    }

    /// The scheme.
    pub fn scheme(&self) -> &dyn Scheme {
        &*self.1.scheme
    }

    /// All shards, top to bottom and base first.
    pub fn shards(&self) -> &[Shard] {
        &self.1.shards
    }

    /// The hints of those that have one.
    pub fn hints(&self) -> impl Iterator<Item = Object> + Clone + '_ {
        self.shards().iter().filter_map(|shard| shard.hint)
    }

    /// Every object that the version needs, in all partitions. Directories are public, as hints are.
    pub fn objects(&self) -> impl Iterator<Item = (Kind, Object)> + '_ {
        let shards = self.0.partitions.iter().flat_map(|partition| &partition.shards);
        let own = shards
            .flat_map(|shard| [(Kind::Table, Some(shard.table)), (Kind::Hint, shard.hint), (Kind::Index, shard.index)]);
        let own = own.filter_map(|(kind, object)| Some((kind, object?)));
        own.chain(self.manifest().directories.iter().map(|directory| (Kind::Hint, *directory)))
    }

    /// The pointer to this version.
    pub fn as_latest(&self) -> Latest {
        let Manifest { store_id, version, .. } = *self.manifest();
        Latest { format: manifest::FORMAT, store_id, version, manifest: self.digest() }
    }

    /// The version's sizes: the table's in all partitions, and the rest in this one. A client that holds `before` needs
    /// only the hints that it lacks.
    pub fn sizes(&self, before: Option<&Self>) -> Sizes {
        let (held, hints): (std::collections::HashSet<_>, _) =
            (before.iter().flat_map(|before| before.hints()).collect(), self.hints());
        let oprf = if self.manifest().blind_key.is_some() { sotto_pir::blind::ELEMENT } else { 0 };
        Sizes {
            table_bytes: self.shards().iter().map(|shard| shard.table.bytes).sum::<u64>()
                * u64::from(self.manifest().partitions()),
            manifest_bytes: self.bytes().len() as u64 + self.directory_of(self.partition()).map_or(0, |one| one.bytes),
            hint_bytes: hints.clone().map(|hint| hint.bytes).sum(),
            new_hint_bytes: hints.filter(|hint| !held.contains(hint)).map(|hint| hint.bytes).sum(),
            setup_bytes: self.scheme().copying().map_or(0, |pai| pai.shuffle().traffic(self.manifest().keys)),
            query_bytes: (self.scheme().query_bytes() + oprf) as u64,
            answer_bytes: (self.scheme().answer_bytes() + oprf) as u64,
            rows: self.layout().rows() as u64,
            columns: self.layout().geometry().columns() as u64,
        }
    }

    /// The seed under which keys, or their OPRF outputs, are hashed.
    pub fn hash_seed(&self) -> Seed {
        Seed(self.manifest().hash_seed)
    }

    /// The hash by which this partition places a key.
    pub fn salted(&self, key: KeyHash) -> KeyHash {
        Set::salting(self.manifest().set, self.partition())(key)
    }

    /// The shard at this place of [`Version::shards`], from its object.
    pub fn stored<'a>(&self, place: usize, object: &'a [u8]) -> Result<Stored<'a>, FormatError> {
        let Shard { level, rows, extent, .. } = &self.shards()[place];
        Ok(Stored { place, level: *level, rows: rows.clone(), body: objects::table_body(object, extent)? })
    }

    /// A client from the `objects` of [`Version::hints`], whose digests the caller has checked.
    pub fn client(&self, kernel: Kernel, objects: &[Bytes]) -> Result<Box<dyn ScanClient>, FormatError> {
        let mut layers = vec![Vec::new(); self.layout().layers().len()];
        for (shard, bytes) in self.shards().iter().filter(|shard| shard.hint.is_some()).zip(objects) {
            layers[shard.layer].push(objects::read_hint(bytes, &shard.extent)?);
        }
        Ok(self.scheme().scanning()?.client(kernel, layers)?)
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Version({}, {})", self.number(), self.digest())
    }
}
