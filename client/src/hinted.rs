//! One partition of a version with its hint, and the queries prepared for it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::stream::{self, StreamExt, TryStreamExt};
use sotto_pir::scheme::{PreparedQuery, Retrieved, ScanClient};
use sotto_schemas::{Object, Version};

use crate::cache::Cache;
use crate::client::{Shared, lock};
use crate::daemon::Offer;
use crate::download::Download;
use crate::sought::{Fetched, Sought};
use crate::{Error, platform};

const AT_ONCE: usize = 4;

pub(crate) struct Hinted {
    pub version: Version,
    pub scheme: Box<dyn ScanClient>,
    pub hints: HashMap<Object, Bytes>,
    pool: Mutex<Vec<Box<dyn PreparedQuery>>>,
    is_filling: AtomicBool,
}

/// A version's hints, each once.
pub(crate) fn hints_of(version: &Version) -> Vec<Object> {
    let mut hints: Vec<Object> = version.hints().collect();
    hints.sort_unstable_by_key(|hint| (hint.digest, hint.bytes));
    hints.dedup();
    hints
}

/// Takes each public object from those `held`, from the cache or, if it may, from the network.
async fn gather(
    client: &Shared,
    offer: &Offer,
    wanted: Vec<Object>,
    held: Option<&HashMap<Object, Bytes>>,
    may_download: bool,
) -> Result<HashMap<Object, Bytes>, Error> {
    let cache = &Cache::list(client, offer.version.manifest().store_id).await;
    let find = |object: Object| {
        let held = held.and_then(|held| held.get(&object)).cloned();
        async move { (object, if held.is_some() { held } else { cache.hint(object).await }) }
    };
    let found: Vec<_> = stream::iter(wanted).map(find).buffered(AT_ONCE).collect().await;
    let lacking: Vec<Object> = found.iter().filter(|(_, bytes)| bytes.is_none()).map(|(object, _)| *object).collect();
    let mut objects: HashMap<_, _> = found.into_iter().filter_map(|(object, bytes)| Some((object, bytes?))).collect();

    if !lacking.is_empty() {
        if !may_download {
            return Err(Error::RefreshNeeded);
        }
        let public = client.options.hints_url.as_deref().or(offer.hints_url.as_deref());
        let download = &Download::new(client, public, lacking.iter().map(|object| object.bytes).sum())?;
        let get = |object: Object| async move {
            let bytes = download.get(object).await?;
            cache.write(object.digest, bytes.clone()).await;
            Ok::<_, Error>((object, bytes))
        };
        objects.extend(stream::iter(lacking).map(get).buffer_unordered(AT_ONCE).try_collect::<Vec<_>>().await?);
    }
    Ok(objects)
}

impl Hinted {
    /// A partition of the offered version. What it shares with the one `before` is used again.
    pub async fn fetch(
        client: &Shared,
        offer: &Offer,
        partition: u32,
        before: Option<Arc<Self>>,
        may_download: bool,
    ) -> Result<Arc<Self>, Error> {
        let mut version = offer.version.clone();
        if let Some(directory) = version.directory_of(partition) {
            version = version
                .turned_by(partition, &gather(client, offer, vec![directory], None, may_download).await?[&directory])?;
            client.admit(&version)?;
        }
        let hints =
            gather(client, offer, hints_of(&version), before.as_ref().map(|before| &before.hints), may_download)
                .await?;

        let kernel = client.kernel;
        let assemble = move || {
            let in_order: Vec<Bytes> = version.hints().map(|hint| hints[&hint].clone()).collect();
            let scheme = version.client(kernel, &in_order)?;
            let pool = scheme.adopt(before.map(|before| std::mem::take(&mut *lock(&before.pool))).unwrap_or_default());
            Ok::<_, Error>(Arc::new(Self {
                version,
                scheme,
                hints,
                pool: Mutex::new(pool),
                is_filling: AtomicBool::new(false),
            }))
        };
        client.platform.compute(assemble).await?
    }

    pub fn fetched(self: &Arc<Self>, key: &Sought, retrieved: Retrieved) -> Fetched {
        let hinted = self.clone();
        key.fetched(move || hinted.scheme.decode(retrieved))
    }

    pub fn prepared(&self) -> usize {
        lock(&self.pool).len()
    }

    /// Queries from the pool, and as many new ones as that lacks.
    pub async fn take(self: &Arc<Self>, client: &Shared, count: usize) -> Result<Vec<Box<dyn PreparedQuery>>, Error> {
        let mut queries = {
            let mut pool = lock(&self.pool);
            let rest = pool.len().saturating_sub(count);
            pool.split_off(rest)
        };
        if let lacking @ 1.. = count - queries.len() {
            let hinted = self.clone();
            queries.extend(client.platform.compute(move || hinted.scheme.prepare(lacking)).await??);
        }
        Ok(queries)
    }

    /// Fills the pool up to `size`.
    pub async fn fill(self: &Arc<Self>, client: &Shared, size: usize) -> Result<(), Error> {
        if let lacking @ 1.. = size.saturating_sub(self.prepared()) {
            let hinted = self.clone();
            let queries = client.platform.compute(move || hinted.scheme.prepare(lacking)).await??;
            lock(&self.pool).extend(queries);
        }
        Ok(())
    }

    /// Fills the pool in the background once it is half empty, since queries cost much less when made together.
    pub fn top_up(self: &Arc<Self>, client: &Arc<Shared>) {
        let size = client.options.prepared;
        if size > 0 && self.prepared() <= size / 2 && !self.is_filling.swap(true, Ordering::Relaxed) {
            let (hinted, client) = (self.clone(), client.clone());
            platform::spawn(async move {
                // In a browser's one thread, the lookup that has just ended is delivered first.
                platform::sleep(std::time::Duration::from_millis(1)).await;
                // A lookup that finds the pool empty meets the same error, and reports it.
                let _ = hinted.fill(&client, size).await;
                hinted.is_filling.store(false, Ordering::Relaxed);
            });
        }
    }
}
