//! Starting and stopping the daemon.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use sotto_kernels::Kernel;
use sotto_schemas::wire::{self, lookup_server::LookupServer};
use sotto_store::Cache;
use tokio::net::TcpListener;
use tokio::sync::{mpsc as async_mpsc, oneshot};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use crate::catalog::Catalog;
use crate::scanner::Scanner;
use crate::service::Service;
use crate::watcher::Watcher;

/// How long running calls may take to end once the daemon is told to stop.
const DRAIN: Duration = Duration::from_secs(5);
/// Calls at once on one connection.
const MAX_STREAMS: u32 = 64;

/// What a daemon serves, and how. Start from [`Config::new`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// Each table's name and store. One name may be empty.
    pub tables: Vec<(String, String)>,
    /// The host and port. Port 0 picks one.
    pub listen: String,
    /// Where clients find the store's `public/` folder. `{table}` stands for the table's name.
    pub hints_url: Option<String>,
    /// How often to look for a new version.
    pub poll: Duration,
    /// Threads for scans; by default one a core.
    pub threads: Option<usize>,
    /// Where to keep copies across restarts. Without it, they are temporary files.
    pub cache: Option<PathBuf>,
}

impl Config {
    /// The defaults, for these tables.
    pub fn new(tables: Vec<(String, String)>) -> Self {
        Self {
            tables,
            listen: "127.0.0.1:50051".into(),
            hints_url: None,
            poll: Duration::from_secs(10),
            threads: None,
            cache: None,
        }
    }
}

/// Why a daemon can't start or go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration contradicts itself.
    #[error("{0}")]
    Config(String),
    /// The address can't be had.
    #[error("can't listen on {address}: {reason}\n  help: choose another HOST:PORT with --listen")]
    Listen {
        /// The address asked for.
        address: String,
        /// What the system said.
        reason: std::io::Error,
    },
    /// A store, or its newest version, can't be used.
    #[error(transparent)]
    Store(#[from] sotto_store::Error),
    /// The kernel asked for isn't there.
    #[error(transparent)]
    Kernel(#[from] sotto_kernels::KernelError),
    /// The server or its threads failed.
    #[error("the server failed: {0}")]
    Server(String),
}

/// A daemon that has its port.
pub struct Daemon {
    listener: TcpListener,
    address: SocketAddr,
    service: Service,
    watchers: Vec<(Watcher, Arc<Catalog>)>,
    poll: Duration,
}

impl Daemon {
    /// Checks the configuration and takes the port.
    pub async fn bind(config: Config) -> Result<Self, Error> {
        let (mut tables, mut watchers) = (BTreeMap::new(), Vec::new());
        for (name, store) in config.tables {
            let catalog = Arc::new(Catalog::default());
            if !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter)) {
                return Err(Error::Config(format!("the table name {name:?} may hold only letters, digits, - and _")));
            } else if tables.insert(name.clone(), catalog.clone()).is_some() {
                return Err(Error::Config(format!("two tables are named {name:?}")));
            }
            let folder = config.cache.as_ref().map(|cache| cache.join(format!("table-{name}")));
            let cache = folder.map_or_else(|| Ok(Cache::unnamed()), Cache::in_folder)?;
            watchers.push((Watcher::new(store, cache, catalog.clone()), catalog));
        }
        let kernel = Kernel::detect()?;
        let scanner =
            Scanner::start(kernel, config.threads.unwrap_or(0)).map_err(|error| Error::Server(error.to_string()))?;
        let unavailable = |reason| Error::Listen { address: config.listen.clone(), reason };
        let listener = TcpListener::bind(&config.listen).await.map_err(unavailable)?;
        let address = listener.local_addr().map_err(unavailable)?;
        tracing::info!(%address, kernel = kernel.name(), "starting");
        let service = Service { tables, hints_url: config.hints_url.unwrap_or_default(), scanner };
        Ok(Self { listener, address, service, watchers, poll: config.poll })
    }

    /// The address that it has.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` resolves. Calls `ready` once every store has been read and some table can answer.
    ///
    /// A store whose newest version is damaged at the start is an error. Later, the last good version stays.
    pub async fn serve(self, ready: impl FnOnce(), stop: impl Future<Output = ()>) -> Result<(), Error> {
        let catalogs: Vec<_> = self.watchers.iter().map(|(_, catalog)| catalog.clone()).collect();
        let (news, mut heard) = async_mpsc::channel(1);
        // Dropping these at the end stops the watchers.
        let _watching: Vec<_> =
            self.watchers.into_iter().map(|(watcher, _)| watch(watcher, self.poll, news.clone())).collect();
        let readiness = async {
            let mut unread = catalogs.len();
            while let Some(news) = heard.recv().await {
                if let News::First(outcome) = news {
                    outcome?;
                    unread -= 1;
                }
                if unread == 0 && catalogs.iter().any(|catalog| catalog.newest().is_some()) {
                    break;
                }
            }
            drop(heard);
            ready();
            std::future::pending().await
        };

        let (drain, drained) = oneshot::channel();
        let service = LookupServer::new(self.service).max_decoding_message_size(wire::MAX_MESSAGE);
        let server = Server::builder()
            .initial_stream_window_size(wire::WINDOW)
            .initial_connection_window_size(wire::WINDOW)
            .max_concurrent_streams(MAX_STREAMS)
            .add_service(service)
            .serve_with_incoming_shutdown(TcpIncoming::from(self.listener).with_nodelay(Some(true)), async {
                let _ = drained.await;
            });
        let deadline = async {
            stop.await;
            let _ = drain.send(());
            tokio::time::sleep(DRAIN).await;
        };
        tokio::select! {
            failure = readiness => failure,
            served = server => served.map_err(|error| Error::Server(error.to_string())),
            () = deadline => Ok(()),
        }
    }
}

enum News {
    First(Result<(), sotto_store::Error>),
    Polled,
}

/// Runs a watcher on a thread of its own, until the handle is dropped.
fn watch(mut watcher: Watcher, poll: Duration, news: async_mpsc::Sender<News>) -> mpsc::Sender<()> {
    let (handle, dropped) = mpsc::channel();
    std::thread::spawn(move || {
        // Nobody listens once the daemon is ready.
        let _ = news.blocking_send(News::First(watcher.refresh()));
        while dropped.recv_timeout(poll) == Err(RecvTimeoutError::Timeout) {
            watcher.poll();
            let _ = news.blocking_send(News::Polled);
        }
    });
    handle
}
