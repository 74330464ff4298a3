//! What a daemon serves, and how.

use std::path::PathBuf;
use std::time::Duration;

use sotto_kernels::gpu::Device;
use sotto_pir::blind::BlindKey;
use sotto_schemas::dial::Credentials;
use sotto_schemas::{PublicKey, Shard};

/// A daemon's settings. Start from [`Config::new`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// Each table's name and store. One name may be empty.
    pub tables: Vec<(String, String)>,
    /// The shards of them that this daemon has, if it is a part.
    pub share: Option<Share>,
    /// The URLs of its parts, if it is a front. It then has no tables of its own.
    pub parts: Vec<String>,
    /// How it calls them.
    pub parts_credentials: Credentials,
    /// The host and port. Port 0 picks one.
    pub listen: String,
    /// The host and port for metrics and readiness, over plain HTTP.
    pub metrics: Option<String>,
    /// Where clients find the store's `public/` folder. `{table}` stands for the table's name.
    pub hints_url: Option<String>,
    /// How often to look for a new version, and for new tokens.
    pub poll: Duration,
    /// The most versions of a table that answer at once.
    pub keep: usize,
    /// How long a version goes on answering after a newer one has come.
    pub keep_for: Duration,
    /// If there are any, only versions that one of them has signed are served.
    pub trusted: Vec<PublicKey>,
    /// Where scans are made.
    pub device: Device,
    /// Threads for scans; by default one a core.
    pub threads: Option<usize>,
    /// Where to keep copies across restarts. Without it, they are temporary files.
    pub cache: Option<PathBuf>,
    /// The keys of key-blinded tables. A part needs none.
    pub blind_keys: Vec<BlindKey>,
    /// Where to keep clients' copies and accounts. Without it, tables that have those aren't served.
    pub state: Option<PathBuf>,
    /// Serves TLS.
    pub tls: Option<Tls>,
    /// A file of bearer tokens, one of which every call must have.
    pub tokens: Option<PathBuf>,
    /// The origins of web pages that may call, or `*`.
    pub origins: Vec<String>,
    /// What it refuses.
    pub limits: Limits,
}

/// Part `index`, from 0, of `count`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Share {
    /// Which part.
    pub index: usize,
    /// Of how many.
    pub count: usize,
}

impl Share {
    pub(crate) const WHOLE: Self = Self { index: 0, count: 1 };

    /// Whether it has the shard at this place in a partition. A base's shards stay where they are as layers come and go.
    pub(crate) fn has(self, partition: u32, place: usize, shard: &Shard) -> bool {
        shard.extent.is_precomputed() || (partition as usize + place) % self.count == self.index
    }
}

/// Certificates and a key, as PEM.
#[derive(Clone)]
pub struct Tls {
    /// The daemon's certificate, with its chain.
    pub certificate: Vec<u8>,
    /// Its key.
    pub key: Vec<u8>,
    /// If there is one, every caller needs a certificate from this authority.
    pub client_authority: Option<Vec<u8>>,
}

impl std::fmt::Debug for Tls {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Tls(..)")
    }
}

/// The bounds on what callers can make a daemon hold.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Limits {
    /// Queries that are arriving, waiting or being answered.
    pub queue: usize,
    /// Hint downloads and set-ups at once.
    pub downloads: usize,
    /// OPRF evaluations an hour for each token, or for all callers together if there are no tokens.
    pub oprf_calls: usize,
    /// The bytes of all clients' copies.
    pub copy_quota: u64,
    /// The copies of one token. A further one takes the place of the one that was used longest ago.
    pub copies_each: usize,
    /// How long a copy stays after its last use.
    pub copy_expiry: Duration,
    /// Open connections.
    pub connections: usize,
    /// Calls at once on one connection.
    pub streams: u32,
    /// How long a call may take from its first byte, and a download may stall.
    pub timeout: Duration,
    /// How long a connection may go without a call.
    pub idle: Duration,
    /// How long it goes on taking calls once told to stop, so that a load balancer can notice first.
    pub drain_delay: Duration,
    /// How long running calls may take to end after that.
    pub shutdown: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let (oprf_calls, copy_quota, copies_each) = (100_000, 16 << 30, 16);
        let [timeout, idle, drain_delay, shutdown, copy_expiry] = [30, 120, 0, 10, 7 * 86_400].map(Duration::from_secs);
        Self {
            queue: 256,
            downloads: 16,
            connections: 1024,
            streams: 64,
            oprf_calls,
            copy_quota,
            copies_each,
            copy_expiry,
            timeout,
            idle,
            drain_delay,
            shutdown,
        }
    }
}

impl Config {
    /// The defaults, for these tables.
    pub fn new(tables: Vec<(String, String)>) -> Self {
        Self {
            tables,
            share: None,
            parts: Vec::new(),
            parts_credentials: Credentials::default(),
            listen: "127.0.0.1:50051".into(),
            metrics: None,
            hints_url: None,
            poll: Duration::from_secs(10),
            keep: 3,
            keep_for: Duration::from_secs(3600),
            trusted: Vec::new(),
            device: Device::Cpu,
            threads: None,
            cache: None,
            blind_keys: Vec::new(),
            state: None,
            tls: None,
            tokens: None,
            origins: Vec::new(),
            limits: Limits::default(),
        }
    }
}

/// Why a daemon can't start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration can't be used.
    #[error("{0}")]
    Config(String),
    /// The address can't be had.
    #[error("can't listen on {address}: {reason}\n  help: choose another HOST:PORT")]
    Listen {
        /// The address asked for.
        address: String,
        /// What the system said.
        reason: std::io::Error,
    },
    /// A store, or a version in it, can't be used.
    #[error(transparent)]
    Store(#[from] sotto_store::Error),
    /// The kernel asked for isn't there.
    #[error(transparent)]
    Kernel(#[from] sotto_kernels::KernelError),
    /// The GPU isn't there, or has no room.
    #[error("{0}\n  help: serve with --device cpu")]
    Gpu(sotto_kernels::gpu::GpuError),
    /// The server or its threads failed.
    #[error("the server failed: {0}")]
    Server(String),
}
