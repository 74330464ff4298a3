//! A writer's own folder in the store, which also tells `gc` what to leave alone.
//!
//! ```text
//! private/work/ID/alive           rewritten every minute while the writer runs
//! private/work/ID/lock            on a local disk, locked while the writer runs
//! private/work/ID/holds/DIGEST    an object that it wrote or will reuse
//! private/work/ID/...             its work files
//! ```

use std::fs::File;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Object};

use crate::{Error, Store, Write};

pub(crate) const WORK: &str = "private/work";
pub(crate) const HOLDS: &str = "holds";
const LOCK: &str = "lock";
const HEARTBEAT: Duration = Duration::from_secs(60);
/// A writer or collector that has been silent for this long is taken for dead.
pub(crate) const EXPIRY: Duration = Duration::from_secs(15 * 60);

/// A writer's folder. Every task of a build has one of these.
#[derive(Clone)]
pub struct Workspace {
    pub(crate) store: Store,
    folder: String,
}

impl Store {
    /// The folder of the writer with this id.
    pub fn workspace(&self, id: &str) -> Workspace {
        Workspace { store: self.clone(), folder: format!("{WORK}/{id}") }
    }
}

impl Workspace {
    /// Its name among the store's workspaces.
    pub fn id(&self) -> &str {
        &self.folder[WORK.len() + 1..]
    }

    /// Whether a local disk lacks it, as another machine's would.
    pub fn is_absent(&self) -> bool {
        self.store.storage.folder().is_some_and(|root| !root.join(&self.folder).is_dir())
    }

    /// Whether the writer is known to have ended, which only a local disk can tell. Elsewhere its lease must expire.
    pub fn is_abandoned(&self) -> bool {
        let lock = self.store.storage.local_file(&self.path(LOCK));
        lock.is_ok_and(|lock| lock.is_some_and(|lock| lock.try_lock_shared().is_ok()))
    }

    /// Deletes it. What can't be deleted now is left for `gc`.
    pub fn delete(&self) {
        // The lock goes last, so that what a kill in the middle leaves is still known to be abandoned.
        let inside = self.store.storage.folder().and_then(|root| root.join(&self.folder).read_dir().ok());
        for entry in inside.into_iter().flatten().flatten().filter(|entry| entry.file_name() != LOCK) {
            let _ = std::fs::remove_dir_all(entry.path()).or_else(|_| std::fs::remove_file(entry.path()));
        }
        let _ = self.store.storage.delete_folder(&self.folder);
    }

    /// `None` in a cloud, or on a disk without locks.
    fn lock(&self) -> Option<File> {
        let folder = self.store.storage.folder()?.join(&self.folder);
        std::fs::create_dir_all(&folder).ok()?;
        // It gets its name only once it is locked, so that nobody takes a writer that is starting for one that has ended.
        let file = tempfile::NamedTempFile::new_in(&folder).ok()?;
        file.as_file().try_lock().ok()?;
        file.persist(folder.join(LOCK)).ok()
    }

    /// The store that this is in.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The path in the store of a work file.
    pub fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }

    /// Keeps `gc` from an object for as long as the lease runs.
    pub fn hold(&self, digest: &Digest) -> Result<(), Error> {
        self.store.storage.write(&self.path(&format!("{HOLDS}/{digest}")), Bytes::new(), Write::Scratch)
    }

    /// Writes an object under its digest, and holds it.
    pub fn put(&self, kind: Kind, bytes: Bytes) -> Result<Object, Error> {
        let object = Object::of(&bytes);
        self.hold(&object.digest)?;
        let how = if kind == Kind::Hint { Write::Immutable } else { Write::Durable };
        self.store.storage.write(&kind.path(&object.digest), bytes, how)?;
        Ok(object)
    }

    /// Starts telling `gc` that this writer is alive.
    pub fn lease(self) -> Result<Lease, Error> {
        let (storage, path) = (self.store.storage.clone(), self.path("alive"));
        let beat = move || storage.write(&path, Bytes::new(), Write::Scratch);
        let lock = self.lock();
        beat().inspect_err(|_| self.delete())?;
        let (stop, stopped) = mpsc::channel();
        let heart = std::thread::spawn(move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                // A missed beat only risks the lease, and the commit checks that every object is still there.
                let _ = beat();
            }
        });
        Ok(Lease { _lock: lock, workspace: self, stop, heart })
    }
}

/// A running writer's claim on its workspace. If it is dropped and not released, it expires.
pub struct Lease {
    pub(crate) workspace: Workspace,
    stop: mpsc::Sender<()>,
    heart: JoinHandle<()>,
    _lock: Option<File>,
}

impl Lease {
    /// The workspace.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// Ends the lease and deletes the workspace.
    pub fn release(self) {
        drop(self.stop);
        let _ = self.heart.join();
        self.workspace.delete();
    }
}

/// 16 random bytes, for ids.
pub(crate) fn random_id() -> Result<[u8; 16], Error> {
    let mut id = [0; 16];
    let failure = |error: getrandom::Error| Error::Storage {
        verb: "draw",
        path: "a random id".into(),
        reason: error.to_string(),
    };
    getrandom::fill(&mut id).map_err(failure)?;
    Ok(id)
}
