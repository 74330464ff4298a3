//! Reading objects, always against their digests.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;

use bytes::Bytes;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, FormatError, Object, Version};

use crate::storage::{PIECE, PIECES_AT_ONCE};
use crate::{Error, Store};

/// What [`Store::verify`] found.
#[derive(Debug, Default)]
pub struct Verified {
    /// Versions whose objects are all whole.
    pub whole: Vec<u64>,
    /// Versions that `gc` has retired.
    pub collected: Vec<u64>,
    /// Bytes read.
    pub bytes: u64,
    /// Each fault, with the first version that it spoils.
    pub faults: Vec<(u64, Error)>,
}

impl Store {
    /// Copies an object to `sink`, the file at `sink_path`. After an error, what was written must not be used.
    pub(crate) fn copy(
        &self,
        kind: Kind,
        object: Object,
        sink: &mut impl Write,
        sink_path: &Path,
    ) -> Result<(), Error> {
        let path = kind.path(&object.digest);
        match self.storage.length(&path)? {
            None => return Err(Error::Missing(self.storage.describe(&path))),
            Some(length) if length != object.bytes => return Err(self.damaged(kind, object)),
            Some(_) => {}
        }
        let starts = (0..object.bytes).step_by(PIECE as usize);
        let ranges: Vec<_> = starts.map(|start| (path.clone(), start..object.bytes.min(start + PIECE))).collect();
        let mut hasher = blake3::Hasher::new();
        for ranges in ranges.chunks(PIECES_AT_ONCE) {
            for piece in self.storage.read_ranges(ranges)? {
                hasher.update(&piece);
                sink.write_all(&piece).map_err(Error::io("write", sink_path))?;
            }
        }
        (Digest::from(hasher.finalize()) == object.digest).then_some(()).ok_or_else(|| self.damaged(kind, object))
    }

    /// Maps an object: a local one in place, and one in a cloud from a temporary copy. A daemon, which must outlive
    /// whatever happens to the store, uses a [`crate::Cache`] instead.
    pub fn map(&self, kind: Kind, object: Object) -> Result<Bytes, Error> {
        let path = kind.path(&object.digest);
        let Some(file) = self.storage.local_file(&path)? else {
            return crate::Cache::unnamed().fetch(Some(self), kind, object);
        };
        let bytes = map_file(&file).map_err(Error::io("map", Path::new(&self.storage.describe(&path))))?;
        (Object::of(&bytes) == object).then_some(bytes).ok_or_else(|| self.damaged(kind, object))
    }

    /// Checks that each of a version's objects is whole.
    pub fn verify_version(&self, version: &Version) -> Result<(), Error> {
        version.objects().try_for_each(|(kind, object)| self.check(kind, object))
    }

    /// Checks every manifest, and every object of the versions that `gc` hasn't retired.
    pub fn verify(&self) -> Result<Verified, Error> {
        let numbers = self.numbers()?;
        if numbers.is_empty() {
            return Err(Error::Empty(self.storage.location().into()));
        }
        let oldest_kept = self.oldest_kept()?;
        let mut report = Verified::default();
        let (mut seen, mut bad) = (HashSet::new(), HashSet::new());
        for number in numbers {
            match self.version(number) {
                Err(fault) => report.faults.push((number, fault)),
                Ok(_) if number < oldest_kept => report.collected.push(number),
                Ok(version) => {
                    for (kind, object) in version.objects().filter(|object| seen.insert(*object)) {
                        report.bytes += object.bytes;
                        if let Err(fault) = self.check(kind, object) {
                            report.faults.push((number, fault));
                            bad.insert(object);
                        }
                    }
                    report.whole.extend(version.objects().all(|(_, object)| !bad.contains(&object)).then_some(number));
                }
            }
        }
        Ok(report)
    }

    fn check(&self, kind: Kind, object: Object) -> Result<(), Error> {
        self.copy(kind, object, &mut std::io::sink(), Path::new(""))
    }

    fn damaged(&self, kind: Kind, object: Object) -> Error {
        let problem = FormatError::Damaged(format!("the {}", kind.noun()));
        Error::Format { path: self.storage.describe(&kind.path(&object.digest)), problem }
    }
}

#[allow(unsafe_code)]
pub(crate) fn map_file(file: &File) -> std::io::Result<Bytes> {
    // A process may have only about 65,000 mappings, and a table as many small partitions.
    if file.metadata()?.len() < 1 << 20 {
        let (mut bytes, mut file) = (Vec::new(), file);
        return file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes.into());
    }
    // SAFETY: a mapped file must not change. Sotto writes a file under another name or none, and never again once it
    // is whole; removing or replacing it leaves the mapping as it was.
    let mapping = unsafe { memmap2::Mmap::map(file)? };
    #[cfg(target_os = "linux")]
    for advice in [memmap2::Advice::HugePage, memmap2::Advice::PopulateRead] {
        // Both only save page faults, and older kernels refuse them.
        let _ = mapping.advise(advice);
    }
    Ok(Bytes::from_owner(mapping))
}
