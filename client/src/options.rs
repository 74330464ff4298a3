//! How a client is set up.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::{Client, Error};

/// Something that an application may want to show.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A hint is being downloaded. The last such event has `done == total`.
    Download {
        /// Bytes so far.
        done: u64,
        /// Bytes that the cache lacked.
        total: u64,
    },
    /// Some of a batch's keys have been asked for.
    Asked {
        /// Keys so far.
        done: usize,
        /// Keys in the batch.
        total: usize,
    },
    /// The cache held a damaged file or can't be written. The lookup goes on without it.
    CacheTrouble(String),
}

/// A client's settings. Start from [`Client::options`].
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) server: String,
    pub(crate) table: String,
    pub(crate) hints_url: Option<String>,
    pub(crate) cache: Option<PathBuf>,
    pub(crate) timeout: Duration,
    pub(crate) on_event: Arc<dyn Fn(Event) + Send + Sync>,
}

impl Options {
    pub(crate) fn new(server: String) -> Self {
        let on_event = Arc::new(|_| ());
        Self { server, table: String::new(), hints_url: None, cache: None, timeout: Duration::from_secs(60), on_event }
    }

    /// Names the table, for a daemon that serves several.
    pub fn table(self, name: impl Into<String>) -> Self {
        Self { table: name.into(), ..self }
    }

    /// Takes hints from this URL of the store's `public/` folder, whatever the daemon names.
    pub fn hints_url(self, url: impl Into<String>) -> Self {
        Self { hints_url: Some(url.into()), ..self }
    }

    /// Keeps hints in this folder. Without one, each client downloads its own.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// How long a call, or a download that has gone silent, may take. The default is a minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Calls `on_event` with progress and warnings.
    pub fn on_event(self, on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { on_event: Arc::new(on_event), ..self }
    }

    /// Connects and fetches the manifest. The hint is fetched at the first lookup.
    pub async fn connect(self) -> Result<Client, Error> {
        Client::start(self).await
    }
}
