//! A program's platform: tokio, HTTP/2, a pool of threads and a folder.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, panic};

use bytes::Bytes;
use futures::stream::{BoxStream, Stream, StreamExt, TryStreamExt};
use reqwest::header::{CACHE_CONTROL, RANGE};
use sotto_schemas::wire::root_cause;

use super::{Opened, Refusal};
use crate::{Error, Options};

const PARTIAL: &str = ".partial-";

pub(crate) type Transport = tonic::transport::Channel;
pub(crate) type Chunks = BoxStream<'static, Result<Bytes, String>>;

pub(crate) fn chunks(stream: impl Stream<Item = Result<Bytes, String>> + Send + 'static) -> Chunks {
    stream.boxed()
}

pub(crate) fn dial(url: &str, options: &Options) -> Result<Transport, String> {
    Ok(options.credentials.endpoint(url)?.connect_lazy())
}

pub(crate) async fn sleep(time: Duration) {
    tokio::time::sleep(time).await;
}

pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) {
    tokio::spawn(work);
}

pub(crate) struct Platform {
    /// The client's own, since a process-wide pool would be dead in the child of a fork.
    threads: rayon::ThreadPool,
    http: OnceLock<Result<reqwest::Client, String>>,
    cache: Option<PathBuf>,
}

impl Platform {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let threads =
            rayon::ThreadPoolBuilder::new().num_threads(options.threads).thread_name(|n| format!("sotto-client-{n}"));
        let threads = threads.build().map_err(|error| Error::System(error.to_string()))?;
        Ok(Self { threads, http: OnceLock::new(), cache: options.cache.clone() })
    }

    /// Runs work that computes or touches the disk, off the async threads.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
        let (reply, result) = tokio::sync::oneshot::channel();
        self.threads
            .spawn(move || drop(panic::catch_unwind(panic::AssertUnwindSafe(work)).map(|result| reply.send(result))));
        result.await.map_err(|_| Error::System("a thread of the client failed".into()))
    }

    /// With `fresh`, caches on the way are asked not to answer from what they hold.
    pub async fn open(&self, url: &str, offset: u64, fresh: bool) -> Result<Opened, Refusal> {
        let http = self.http.get_or_init(|| reqwest::Client::builder().build().map_err(|error| root_cause(&error)));
        let mut request = http.as_ref().map_err(|error| Refusal::Network(error.clone()))?.get(url);
        if offset > 0 {
            request = request.header(RANGE, format!("bytes={offset}-"));
        }
        if fresh {
            request = request.header(CACHE_CONTROL, "no-cache");
        }
        let reply = request.send().await.map_err(|error| Refusal::Network(root_cause(&error.without_url())))?;
        let start = match reply.status().as_u16() {
            200 => 0,
            206 => offset,
            status => return Err(Refusal::Status(status)),
        };
        Ok((start, chunks(reply.bytes_stream().map_err(|error| root_cause(&error)))))
    }

    pub fn has_cache(&self) -> bool {
        self.cache.is_some()
    }

    pub fn describe(&self, name: &str) -> String {
        self.cache.clone().unwrap_or_default().join(name).display().to_string()
    }

    async fn at<T: Send + 'static>(
        &self,
        name: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        let path = self.cache.as_ref().ok_or("there is no cache")?.join(name);
        self.compute(move || work(&path)).await.map_err(|error| error.to_string())?.map_err(|error| error.to_string())
    }

    pub async fn read(&self, name: &str) -> Result<Bytes, String> {
        self.at(name, |path| fs::read(path).map(Bytes::from)).await
    }

    /// The file appears whole or not at all.
    pub async fn write(&self, name: &str, bytes: Bytes) -> Result<(), String> {
        let write = move |path: &Path| {
            let folder = path.parent().unwrap_or(path);
            fs::create_dir_all(folder)?;
            let mut file = tempfile::Builder::new().prefix(PARTIAL).tempfile_in(folder)?;
            file.write_all(&bytes)?;
            file.persist(path).map(drop).map_err(|failure| failure.error)
        };
        self.at(name, write).await
    }

    /// Each file's name and length. On the way, it removes what a crash left half written.
    pub async fn list(&self, folder: &str) -> Vec<(String, u64)> {
        let describe = |entry: fs::DirEntry| {
            let (name, file) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
            if name.starts_with(PARTIAL) && file.modified().ok()?.elapsed().ok()? > Duration::from_secs(600) {
                fs::remove_file(entry.path()).ok()?;
            }
            Some((name, file.len()))
        };
        self.at(folder, move |path| Ok(fs::read_dir(path)?.flatten().filter_map(describe).collect()))
            .await
            .unwrap_or_default()
    }

    /// What can't be removed stays.
    pub async fn remove(&self, name: &str) {
        let _ = self.at(name, |path| fs::remove_file(path)).await;
    }
}
