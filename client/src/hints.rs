//! Getting hints and directories from the nearest place that has them: memory, the cache or the network.

use std::collections::HashMap;

use bytes::Bytes;
use futures::stream::{self, StreamExt, TryStreamExt};
use sotto_schemas::{Object, PartitionView};

use crate::cache::Cache;
use crate::daemon::Offer;
use crate::download::Downloader;
use crate::error::Error;

/// How many objects are read from the cache, or downloaded, at once.
const OBJECTS_AT_ONCE: usize = 4;

/// The bytes of some public objects, each of which has been checked against its digest.
pub(crate) type PublicObjects = HashMap<Object, Bytes>;

/// Whether what the cache lacks may be downloaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Downloads {
    Allowed,
    /// A missing object is [`Error::RefreshNeeded`].
    Forbidden,
}

/// A partition's hints, each once.
pub(crate) fn distinct_hints(partition: &PartitionView) -> Vec<Object> {
    let mut hints: Vec<Object> = partition.hints().collect();
    hints.sort_unstable_by_key(|hint| (hint.digest, hint.bytes));
    hints.dedup();
    hints
}

/// The cache, with the network behind it.
pub(crate) struct HintSource {
    pub cache: Cache,
    pub downloader: Downloader,
}

impl HintSource {
    /// Gets every one of the `wanted` objects of the offered version. What it downloads, it adds to the cache.
    pub async fn gather(
        &self,
        offer: &Offer,
        wanted: Vec<Object>,
        in_memory: Option<&PublicObjects>,
        downloads: Downloads,
    ) -> Result<PublicObjects, Error> {
        let cache = &self.cache.of_store(&offer.version).await;
        let find = |object: Object| async move {
            let bytes = match in_memory.and_then(|objects| objects.get(&object)) {
                Some(bytes) => Some(bytes.clone()),
                None => cache.hint(object).await,
            };
            (object, bytes)
        };
        let findings: Vec<_> = stream::iter(wanted).map(find).buffered(OBJECTS_AT_ONCE).collect().await;

        let mut objects = PublicObjects::new();
        let mut lacking = Vec::new();
        for (object, bytes) in findings {
            if let Some(bytes) = bytes {
                objects.insert(object, bytes);
            } else {
                lacking.push(object);
            }
        }
        if lacking.is_empty() {
            return Ok(objects);
        }
        if downloads == Downloads::Forbidden {
            return Err(Error::RefreshNeeded);
        }

        let download = &self.downloader.start(offer, lacking.iter().map(|object| object.bytes).sum())?;
        let get = |object: Object| async move {
            let bytes = download.get(object).await?;
            cache.write(object.digest, bytes.clone()).await;
            Ok::<_, Error>((object, bytes))
        };
        let downloaded: Vec<_> = stream::iter(lacking).map(get).buffer_unordered(OBJECTS_AT_ONCE).try_collect().await?;
        objects.extend(downloaded);
        Ok(objects)
    }
}
