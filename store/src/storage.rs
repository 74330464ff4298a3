//! Files under one folder or prefix, wherever it is.

use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutOptions, WriteMultipart,
};

use crate::Error;
use crate::cloud::Bucket;

/// Large files travel to and from a cloud in pieces of this size, a few at a time.
pub(crate) const PIECE: u64 = 8 << 20;
pub(crate) const PIECES_AT_ONCE: usize = 4;
/// S3 takes 10,000 parts.
const MAX_PARTS: u64 = 9_000;
/// How often a call starts again after what `object_store` doesn't retry: a conflict, a lost upload, or a cut in a
/// listing or in the body of an error.
const TRIES: u32 = 5;

/// How a file is written. In every case a reader sees all of it or none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Write {
    /// It need not survive a power cut.
    Scratch,
    /// It is synced.
    Durable,
    /// It is synced, and caches may keep it for good.
    Immutable,
    /// It is synced, and caches must soon ask again.
    Pointer,
}

/// A file in a listing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Its path, from the folder that was listed.
    pub name: String,
    /// Its length.
    pub bytes: u64,
    /// When it was written, by the storage's clock.
    pub modified: SystemTime,
    /// Its ETag, which changes when it does.
    pub tag: Option<String>,
}

impl Entry {
    fn new(name: &str, file: &ObjectMeta) -> Self {
        Self { name: name.into(), bytes: file.size, modified: file.last_modified.into(), tag: file.e_tag.clone() }
    }
}

/// A local folder, or a prefix in a bucket.
#[derive(Clone)]
pub struct Storage {
    location: String,
    synced: Arc<dyn ObjectStore>,
    unsynced: Arc<dyn ObjectStore>,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Folder(PathBuf),
    Cloud { prefix: Path, bucket: Bucket },
}

impl Storage {
    /// Opens a path or URL. A local folder must exist.
    pub fn open(location: &str) -> Result<Self, Error> {
        let unusable = |reason: String| Error::Location { location: location.into(), reason };
        if let Some(folder) = Self::local_path(location)? {
            let folder = folder.canonicalize().map_err(|error| match error.kind() {
                std::io::ErrorKind::NotFound => Error::NoFolder(location.into()),
                _ => unusable(error.to_string()),
            })?;
            if !folder.is_dir() {
                return Err(unusable("it is a file, not a folder".into()));
            }
            let files = LocalFileSystem::new_with_prefix(&folder).map_err(|error| unusable(error.to_string()))?;
            let (synced, unsynced) = (Arc::new(files.clone().with_fsync(true)), Arc::new(files));
            return Ok(Self { location: location.into(), synced, unsynced, place: Place::Folder(folder) });
        }
        let (scheme, rest) = location.split_once("://").unwrap_or_default();
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let prefix = Path::parse(prefix).map_err(|error| unusable(error.to_string()))?;
        let bucket = Bucket::connect(scheme, bucket).map_err(unusable)?;
        let (synced, unsynced) = (bucket.reader.clone(), bucket.reader.clone());
        Ok(Self { location: location.into(), synced, unsynced, place: Place::Cloud { prefix, bucket } })
    }

    /// Opens a path or URL, making a local folder if need be.
    pub fn create(location: &str) -> Result<Self, Error> {
        if let Some(folder) = Self::local_path(location)?.filter(|folder| !folder.exists()) {
            std::fs::create_dir_all(&folder).map_err(Error::io("make the folder", &folder))?;
        }
        Self::open(location)
    }

    /// The path that a location names, or `None` if it is in a cloud.
    pub fn local_path(location: &str) -> Result<Option<PathBuf>, Error> {
        let unusable = |reason: &str| Error::Location { location: format!("{location:?}"), reason: reason.into() };
        match location.split_once("://") {
            None if location.is_empty() => Err(unusable("it is empty")),
            None => Ok(Some(location.into())),
            Some(("file", _)) => {
                let path = url::Url::parse(location).ok().and_then(|url| url.to_file_path().ok());
                path.map(Some).ok_or_else(|| unusable("a file URL starts with file:///"))
            }
            Some((scheme, rest))
                if rest.split('/').next().is_some_and(|host| host.contains(':') && host.contains('@')) =>
            {
                let reason = "credentials go in the environment, not in the URL".into();
                Err(Error::Location { location: format!("this {scheme}:// URL"), reason })
            }
            Some(_) => Ok(None),
        }
    }

    /// The path or URL as it was given.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// A location that means the same in another working folder.
    pub fn absolute_location(&self) -> String {
        match &self.place {
            Place::Folder(folder) => folder.display().to_string(),
            Place::Cloud { .. } => self.location.clone(),
        }
    }

    /// A file's path or URL, for messages.
    pub fn describe(&self, name: &str) -> String {
        format!("{}/{name}", self.location.trim_end_matches('/'))
    }

    /// A whole small file, or `None` if there is none. One larger than `limit` is an error.
    pub fn read(&self, name: &str, limit: usize) -> Result<Option<Bytes>, Error> {
        let read = self.run("read", name, async |path| {
            let file = self.synced.get(&path).await?;
            if file.meta.size > limit as u64 { Ok(None) } else { file.bytes().await.map(Some) }
        });
        let too_large = || Error::Storage { verb: "read", path: self.describe(name), reason: "it is too large".into() };
        unless_missing(read)?.map(|bytes| bytes.ok_or_else(too_large)).transpose()
    }

    /// Exactly this range of a file. With a `tag`, it is an error if the file no longer has that one.
    pub fn read_range(&self, name: &str, range: Range<u64>, tag: Option<&str>) -> Result<Bytes, Error> {
        self.block_on(self.range(name, range, tag))
    }

    /// Exactly these ranges of these files, several at a time.
    pub fn read_ranges(&self, ranges: &[(String, Range<u64>)]) -> Result<Vec<Bytes>, Error> {
        let reads = stream::iter(ranges).map(|(name, range)| self.range(name, range.clone(), None));
        self.block_on(reads.buffered(4 * PIECES_AT_ONCE).try_collect())
    }

    /// After a cut, `object_store` asks again for the rest of the range.
    async fn range(&self, name: &str, range: Range<u64>, tag: Option<&str>) -> Result<Bytes, Error> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let (path, length) = (self.path(name)?, range.end - range.start);
        let options = GetOptions { range: Some(range.into()), if_match: tag.map(Into::into), ..GetOptions::default() };
        let bytes = async { self.synced.get_opts(&path, options).await?.bytes().await }.await;
        let bytes = bytes.map_err(|error| self.failure("read", name, error))?;
        let short = || Error::Storage { verb: "read", path: self.describe(name), reason: "it ends early".into() };
        (bytes.len() as u64 == length).then_some(bytes).ok_or_else(short)
    }

    /// A file's entry, or `None` if there is none.
    pub fn find(&self, name: &str) -> Result<Option<Entry>, Error> {
        unless_missing(self.run("find", name, async |path| Ok(Entry::new(name, &self.synced.head(&path).await?))))
    }

    /// A file's length, or `None` if there is none.
    pub fn length(&self, name: &str) -> Result<Option<u64>, Error> {
        Ok(self.find(name)?.map(|file| file.bytes))
    }

    /// The folder, if this storage is local.
    pub(crate) fn folder(&self) -> Option<&std::path::Path> {
        if let Place::Folder(folder) = &self.place { Some(folder) } else { None }
    }

    /// The open file, if this storage is local.
    pub fn local_file(&self, name: &str) -> Result<Option<File>, Error> {
        let Place::Folder(folder) = &self.place else { return Ok(None) };
        File::open(folder.join(name)).map(Some).map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => Error::Missing(self.describe(name)),
            _ => Error::io("read", &folder.join(name))(error),
        })
    }

    /// Writes a file, replacing any that is there.
    pub fn write(&self, name: &str, bytes: Bytes, how: Write) -> Result<(), Error> {
        self.run("write", name, async |path| self.put(&path, bytes.clone(), how).await)
    }

    async fn put(&self, path: &Path, bytes: Bytes, how: Write) -> object_store::Result<()> {
        let files = match &self.place {
            Place::Cloud { bucket, .. } if bytes.len() > 64 << 10 => &bucket.uploader,
            _ if how == Write::Scratch => &self.unsynced,
            _ => &self.synced,
        };
        if self.folder().is_some() || bytes.len() as u64 <= 2 * PIECE {
            return files.put_opts(path, bytes.into(), self.attributes(how).into()).await.map(drop);
        }
        let part = part_size(bytes.len() as u64) as usize;
        let upload = files.put_multipart_opts(path, self.attributes(how).into()).await?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, part);
        for start in (0..bytes.len()).step_by(part) {
            if let Err(error) = upload.wait_for_capacity(PIECES_AT_ONCE).await {
                // The first error is the one worth reporting.
                let _ = upload.abort().await;
                return Err(error);
            }
            upload.put(bytes.slice(start..bytes.len().min(start + part)));
        }
        upload.finish().await.map(drop)
    }

    /// Writes a small immutable file unless one is there, and says whether it did.
    pub fn write_new(&self, name: &str, bytes: Bytes) -> Result<bool, Error> {
        let options = PutOptions { mode: PutMode::Create, ..self.attributes(Write::Immutable).into() };
        self.run("write", name, async |path| {
            match self.synced.put_opts(&path, bytes.clone().into(), options.clone()).await {
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                result => result.map(|_| true),
            }
        })
    }

    /// Every file under a folder, by name.
    pub fn list(&self, folder: &str) -> Result<Vec<Entry>, Error> {
        self.run("list", folder, async |path| {
            let entry = |file: ObjectMeta| {
                Entry::new(file.location.as_ref()[path.as_ref().len()..].trim_start_matches('/'), &file)
            };
            let mut entries: Vec<Entry> = self.synced.list(Some(&path)).map_ok(entry).try_collect().await?;
            entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            Ok(entries)
        })
    }

    /// Deletes a file, if it is there.
    pub fn delete(&self, name: &str) -> Result<(), Error> {
        unless_missing(self.run("delete", name, async |path| self.unsynced.delete(&path).await)).map(drop)
    }

    /// Deletes a folder and all in it, if it is there.
    pub fn delete_folder(&self, name: &str) -> Result<(), Error> {
        if let Place::Folder(folder) = &self.place {
            return match std::fs::remove_dir_all(folder.join(name)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
                result => result.map_err(Error::io("delete", &folder.join(name))),
            };
        }
        self.run("delete", name, async |path| {
            let files = self.synced.list(Some(&path)).map_ok(|file| file.location).boxed();
            self.synced.delete_stream(files).try_for_each(async |_| Ok(())).await
        })
    }

    fn attributes(&self, how: Write) -> Attributes {
        let cache_control = match (&self.place, how) {
            (Place::Cloud { .. }, Write::Immutable) => Some("public, max-age=31536000, immutable"),
            (Place::Cloud { .. }, Write::Pointer) => Some("public, max-age=10"),
            _ => None,
        };
        cache_control.map(|value| (Attribute::CacheControl, value)).into_iter().collect()
    }

    fn path(&self, name: &str) -> Result<Path, Error> {
        let path = match &self.place {
            Place::Folder(_) => Path::parse(name),
            Place::Cloud { prefix, .. } => Path::parse(format!("{prefix}/{name}").trim_matches('/')),
        };
        path.map_err(|error| Error::Location { location: self.describe(name), reason: error.to_string() })
    }

    fn run<T>(
        &self,
        verb: &'static str,
        name: &str,
        call: impl AsyncFn(Path) -> object_store::Result<T>,
    ) -> Result<T, Error> {
        let (path, mut tries) = (self.path(name)?, 1);
        let may_pass = |error: &object_store::Error| match error {
            object_store::Error::AlreadyExists { .. } | object_store::Error::NotFound { .. } => verb == "write",
            error => error.to_string().contains("response body"),
        };
        loop {
            match self.block_on(call(path.clone())) {
                Err(error) if tries < TRIES && self.folder().is_none() && may_pass(&error) => tries += 1,
                result => return result.map_err(|error| self.failure(verb, name, error)),
            }
        }
    }

    /// Outside a runtime, `object_store` does local I/O on the calling thread, which is what a stage wants.
    fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        let _inside = match &self.place {
            Place::Folder(_) => None,
            Place::Cloud { bucket, .. } => Some(bucket.runtime.enter()),
        };
        // Called from inside a task, the work would otherwise wait for that task to yield, which it never does.
        futures::executor::block_on(tokio::task::unconstrained(work))
    }

    fn failure(&self, verb: &'static str, name: &str, error: object_store::Error) -> Error {
        let path = self.describe(name);
        match (error, &self.place) {
            (object_store::Error::NotFound { .. }, _) if verb != "write" && verb != "list" => Error::Missing(path),
            (object_store::Error::Precondition { .. }, _) if verb == "read" => Error::Changed(path),
            (error, Place::Cloud { bucket, .. }) => Error::Storage { verb, path, reason: bucket.explain(&error) },
            (error, Place::Folder(_)) => Error::Storage { verb, path, reason: error.to_string() },
        }
    }
}

/// Parts are equal, as some stores demand, and few enough for any object.
fn part_size(object: u64) -> u64 {
    PIECE.max(object.div_ceil(MAX_PARTS))
}

fn unless_missing<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Missing(_)) => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
#[test]
fn parts_suit_s3_for_any_object() {
    for object in [17 << 20, 100_000_000_000, 5 << 40] {
        assert!((5 << 20..=5 << 30).contains(&part_size(object)) && object.div_ceil(part_size(object)) <= 10_000);
    }
}
