//! How a client is set up.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use sotto_schemas::PublicKey;
use sotto_schemas::dial::Credentials;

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
    /// The client's own copy of the table is being set up. The last such event has `done == total`.
    SetUp {
        /// Bytes sent and received so far.
        done: u64,
        /// Those of the whole set-up.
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
    /// A refresh in the background failed. The client stays at its version, and will try again.
    RefreshFailed(String),
    /// All that the daemon saw of one lookup.
    Exchanged {
        /// The encrypted query.
        query: Bytes,
        /// The encrypted answer.
        answer: Bytes,
    },
}

/// When a client moves to a newer version.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refresh {
    /// In the background at about this interval, and when its own version is gone. The default is every minute.
    Every(Duration),
    /// Only when its own version is gone.
    WhenGone,
    /// Only in [`Client::refresh`]. A lookup never starts a download, and gives [`Error::RefreshNeeded`] instead.
    Manual,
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
    pub(crate) refresh: Refresh,
    pub(crate) prepared: usize,
    #[cfg_attr(target_family = "wasm", allow(dead_code))]
    pub(crate) threads: usize,
    pub(crate) max_hint: u64,
    pub(crate) allow_reveal_bits: u8,
    pub(crate) trusted: Vec<PublicKey>,
    pub(crate) credentials: Credentials,
    pub(crate) on_event: Arc<dyn Fn(Event) + Send + Sync>,
}

impl Options {
    pub(crate) fn new(server: String) -> Self {
        Self {
            server,
            table: String::new(),
            hints_url: None,
            cache: None,
            timeout: Duration::from_secs(30),
            refresh: Refresh::Every(Duration::from_secs(60)),
            prepared: 8,
            threads: 0,
            max_hint: 1 << 30,
            allow_reveal_bits: 0,
            trusted: Vec::new(),
            credentials: Credentials::default(),
            on_event: Arc::new(|_| ()),
        }
    }

    /// Names the table, for a daemon that serves several.
    pub fn table(self, name: impl Into<String>) -> Self {
        Self { table: name.into(), ..self }
    }

    /// Takes hints from this URL of the store's `public/` folder, whatever the daemon names.
    pub fn hints_url(self, url: impl Into<String>) -> Self {
        Self { hints_url: Some(url.into()), ..self }
    }

    /// Keeps hints, and the state of copies, in this folder, which processes may share. Without one, each client downloads its own.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// How long a call with its retries, or a download that has gone silent, may take. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// When to move to a newer version.
    pub fn refresh(self, refresh: Refresh) -> Self {
        Self { refresh, ..self }
    }

    /// How many queries to keep ready in the background. The default is 8.
    pub fn prepared(self, count: usize) -> Self {
        Self { prepared: count, ..self }
    }

    /// Threads for preparing queries. The default is one a core.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Refuses a version whose hint has more bytes than this. The default is 1 GiB.
    pub fn max_hint(self, bytes: u64) -> Self {
        Self { max_hint: bytes, ..self }
    }

    /// Lets each lookup show the daemon and the CDN up to this many bits of its key's hash, as a table with partitions
    /// needs. The default is 0.
    pub fn allow_reveal_bits(self, bits: u8) -> Self {
        Self { allow_reveal_bits: bits, ..self }
    }

    /// Uses only versions that this key, or another one given here, has signed.
    pub fn trust_key(mut self, key: PublicKey) -> Self {
        self.trusted.push(key);
        self
    }

    /// Sends this bearer token to the daemon. It never goes to a CDN.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.credentials.token = Some(token.into());
        self
    }

    /// Trusts the authorities in this PEM for the daemon's certificate, in place of the system's.
    pub fn tls_authority(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.credentials.authority = Some(pem.into());
        self
    }

    /// Shows the daemon this certificate. Both are PEM.
    pub fn tls_identity(mut self, certificate: impl Into<Vec<u8>>, key: impl Into<Vec<u8>>) -> Self {
        self.credentials.identity = Some((certificate.into(), key.into()));
        self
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
