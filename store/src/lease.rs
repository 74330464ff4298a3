//! A writer's own folder in the store, which also tells `gc` what to leave alone.
//!
//! ```text
//! private/work/ID/alive           rewritten every minute while the writer runs
//! private/work/ID/holds/DIGEST    an object that it wrote or will reuse
//! private/work/ID/...             its work files
//! ```

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Digest, Object};

use crate::{Error, Store, Write};

pub(crate) const WORK: &str = "private/work";
pub(crate) const HOLDS: &str = "holds";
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
        beat()?;
        let (stop, stopped) = mpsc::channel();
        let heart = std::thread::spawn(move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                // A missed beat only risks the lease, and the commit checks that every object is still there.
                let _ = beat();
            }
        });
        Ok(Lease { workspace: self, stop, heart })
    }
}

/// A running writer's claim on its workspace. If it is dropped and not released, it expires.
pub struct Lease {
    pub(crate) workspace: Workspace,
    stop: mpsc::Sender<()>,
    heart: JoinHandle<()>,
}

impl Lease {
    /// The workspace.
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// Ends the lease and deletes the workspace. What can't be deleted now is left for `gc`.
    pub fn release(self) {
        drop(self.stop);
        let _ = self.heart.join();
        let _ = self.workspace.store.storage.delete_folder(&self.workspace.folder);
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
