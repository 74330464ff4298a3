//! Getting a version's hints: from memory, the cache, a CDN or the daemon, and always against their digests.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use sotto_schemas::{Digest, Object};

use crate::cache::Cache;
use crate::daemon::{Daemon, Offer};
use crate::error::{blocking, root_cause};
use crate::{Error, Event, Options};

const DOWNLOADS_AT_ONCE: usize = 4;

pub(crate) type Hints = HashMap<Object, Bytes>;

/// Every hint of the offered version. Those in `held` are used again.
pub(crate) async fn fetch(offer: &Offer, held: &Hints, daemon: &Daemon, options: &Options) -> Result<Hints, Error> {
    let wanted: HashSet<Object> = offer.version.shards().iter().map(|shard| shard.hint).collect();
    let cache = options.cache.as_ref().map(|root| Cache::new(root, offer.version.manifest().store_id));
    let find = |object: Object| {
        let (held, cache) = (held.get(&object).cloned(), cache.clone());
        async move {
            Ok::<_, Error>((object, if held.is_some() { held } else { read_cached(cache, object, options).await? }))
        }
    };
    let found: Vec<_> = stream::iter(wanted.clone()).map(find).buffered(DOWNLOADS_AT_ONCE).try_collect().await?;
    let lacking: Vec<Object> = found.iter().filter(|(_, bytes)| bytes.is_none()).map(|(object, _)| *object).collect();
    let mut hints: Hints = found.into_iter().filter_map(|(object, bytes)| Some((object, bytes?))).collect();

    if !lacking.is_empty() {
        let origin = Origin::new(options.hints_url.as_ref().or(offer.hints_url.as_ref()), daemon, options)?;
        let total = lacking.iter().map(|object| object.bytes).sum();
        let download = Download { origin, options, cache: cache.clone(), done: AtomicU64::new(0), total };
        let downloads = stream::iter(lacking).map(|object| download.get(object)).buffer_unordered(DOWNLOADS_AT_ONCE);
        hints.extend(downloads.try_collect::<Vec<_>>().await?);
    }
    if let Some(cache) = cache {
        blocking(move || cache.keep_only(&wanted.iter().map(|object| object.digest).collect())).await?;
    }
    Ok(hints)
}

async fn read_cached(cache: Option<Cache>, object: Object, options: &Options) -> Result<Option<Bytes>, Error> {
    let Some(cache) = cache else { return Ok(None) };
    let path = cache.path(&object.digest);
    Ok(blocking(move || cache.read(object)).await?.unwrap_or_else(|error| {
        (options.on_event)(Event::CacheTrouble(format!("can't use {}: {error}; downloading it again", path.display())));
        None
    }))
}

enum Origin<'a> {
    Daemon(&'a Daemon),
    Cdn { http: reqwest::Client, public: String },
}

impl<'a> Origin<'a> {
    fn new(url: Option<&String>, daemon: &'a Daemon, options: &Options) -> Result<Self, Error> {
        let Some(url) = url else { return Ok(Self::Daemon(daemon)) };
        if !url::Url::parse(url).is_ok_and(|url| ["http", "https"].contains(&url.scheme())) {
            return Err(Error::Options(format!("the hints URL {url:?} must start with http:// or https://")));
        }
        let http = reqwest::Client::builder().connect_timeout(options.timeout).build();
        Ok(Self::Cdn {
            http: http.map_err(|error| Error::System(root_cause(&error)))?,
            public: url.trim_end_matches('/').into(),
        })
    }

    fn name(&self, digest: &Digest) -> String {
        match self {
            Self::Daemon(daemon) => daemon.url.clone(),
            Self::Cdn { public, .. } => format!("{public}/hints/{digest}"),
        }
    }

    async fn open(&self, digest: &Digest) -> Result<BoxStream<'static, Result<Bytes, String>>, Error> {
        let http = match self {
            Self::Daemon(daemon) => return daemon.hint(digest, 0).await,
            Self::Cdn { http, .. } => http,
        };
        let reply = http.get(self.name(digest)).send().await.and_then(reqwest::Response::error_for_status);
        let reply = reply
            .map_err(|error| Error::Download { from: self.name(digest), reason: root_cause(&error.without_url()) })?;
        Ok(reply.bytes_stream().map_err(|error| root_cause(&error)).boxed())
    }
}

struct Download<'a> {
    origin: Origin<'a>,
    options: &'a Options,
    cache: Option<Cache>,
    done: AtomicU64,
    total: u64,
}

impl Download<'_> {
    async fn get(&self, object: Object) -> Result<(Object, Bytes), Error> {
        let from = self.origin.name(&object.digest);
        let failed = |reason: String| Error::Download { from: from.clone(), reason };
        let silent = |_| failed("it has gone silent".into());
        let damaged = || Error::Damaged(format!("the hint from {from}"));

        let mut bytes = Vec::new();
        let length = usize::try_from(object.bytes).ok().filter(|length| bytes.try_reserve_exact(*length).is_ok());
        let length = length.ok_or_else(|| Error::System(format!("no memory for a hint of {} bytes", object.bytes)))?;
        let mut chunks =
            tokio::time::timeout(self.options.timeout, self.origin.open(&object.digest)).await.map_err(silent)??;
        while let Some(chunk) = tokio::time::timeout(self.options.timeout, chunks.next()).await.map_err(silent)? {
            let chunk = chunk.map_err(failed)?;
            if chunk.len() > length - bytes.len() {
                return Err(damaged());
            }
            bytes.extend_from_slice(&chunk);
            let done = self.done.fetch_add(chunk.len() as u64, Ordering::Relaxed) + chunk.len() as u64;
            (self.options.on_event)(Event::Download { done, total: self.total });
        }

        let (cache, on_event) = (self.cache.clone(), self.options.on_event.clone());
        let keep = move || {
            let bytes = Some(Bytes::from(bytes)).filter(|bytes| Object::of(bytes) == object)?;
            if let Some(cache) = cache
                && let Err(error) = cache.write(&object.digest, &bytes)
            {
                on_event(Event::CacheTrouble(format!("can't write {}: {error}", cache.path(&object.digest).display())));
            }
            Some((object, bytes))
        };
        blocking(keep).await?.ok_or_else(damaged)
    }
}
