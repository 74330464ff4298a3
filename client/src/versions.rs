//! Which version a client is at. It moves on when it is told to, on a schedule, or when its own is gone; never back.

use std::sync::{Arc, Weak};
use std::time::Duration;

use sotto_schemas::Version;

use crate::cache::Cache;
use crate::client::{Shared, lock};
use crate::daemon::Offer;
use crate::hinted::hints_of;
use crate::loaded::{Loaded, Reader};
use crate::{Error, Event, Refresh, platform};

/// What [`crate::Client::refresh`] would do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct RefreshCost {
    /// The version that it would move to.
    pub version: u64,
    /// The bytes of hint that it would download, or that a set-up would send and receive.
    pub bytes: u64,
}

/// The version that lookups ask for.
#[derive(Clone)]
pub(crate) struct Position {
    pub offer: Offer,
    /// That version's hint, once it is here.
    pub loaded: Option<Arc<Loaded>>,
}

impl Shared {
    /// Refuses a version that this client's user wouldn't have it use.
    pub fn admit(&self, version: &Version) -> Result<(), Error> {
        version.require_signer(&self.options.trusted)?;
        let (bits, allowed, sizes) =
            (version.manifest().reveal_bits, self.options.allow_reveal_bits, version.sizes(None));
        if bits > allowed {
            return Err(Error::Reveals { bits, allowed });
        } else if bits > 0 && self.options.refresh == Refresh::Manual {
            return Err(Error::Options(
                "a table with partitions can't honour manual refresh, since each key needs its own hint".into(),
            ));
        }
        let (bytes, limit) = (sizes.hint_bytes.max(sizes.answer_bytes), self.options.max_hint);
        if bytes > limit { Err(Error::HintTooLarge { bytes, limit }) } else { Ok(()) }
    }

    pub fn position(&self) -> Position {
        lock(&self.position).clone()
    }

    /// Moves from the daemon's first offer to the version in the cache, if that is later or must serve for now.
    pub async fn settle(&self) -> Result<(), Error> {
        let Offer { version: offered, hints_url } = self.position().offer;
        self.admit(&offered)?;
        let cached = Cache::list(self, offered.manifest().store_id).await.newest().await;
        if let Some(version) =
            cached.filter(|cached| self.options.refresh == Refresh::Manual || offered.is_before(cached))
        {
            lock(&self.position).offer = Offer { version, hints_url };
        }
        Ok(())
    }

    /// The daemon's offer, or the client's own version if that is later. Then also the number of the daemon's.
    pub async fn newest(&self) -> Result<(Offer, u64), Error> {
        let (offer, own) = (self.daemon.offer().await?, self.position().offer.version);
        self.admit(&offer.version)?;
        let offered = offer.version.number();
        Ok((if offer.version.is_before(&own) { Offer { version: own, ..offer } } else { offer }, offered))
    }

    pub async fn refresh_cost(&self) -> Result<RefreshCost, Error> {
        let version = self.newest().await?.0.version;
        let (held, cache) = (self.position().loaded, Cache::list(self, version.manifest().store_id).await);
        let one = held.as_ref().and_then(|held| held.one());
        let is_here = |hint: &_| cache.has(hint) || one.is_some_and(|one| one.hints.contains_key(hint));
        let bytes =
            match held.as_ref().filter(|held| held.version().digest() == version.digest()).map(|held| &held.reader) {
                Some(Reader::Copy(copy)) if !copy.is_ready(self).await => version.sizes(None).setup_bytes,
                Some(_) => 0,
                None => {
                    hints_of(&version).iter().filter(|hint| !is_here(hint)).map(|hint| hint.bytes).sum::<u64>()
                        + version.sizes(None).setup_bytes
                }
            };
        Ok(RefreshCost { version: version.number(), bytes })
    }

    /// Moves to the newest version, and returns it with the number that the daemon offered. Lookups go on meanwhile.
    pub async fn refresh(self: &Arc<Self>) -> Result<(Arc<Loaded>, u64), Error> {
        let _alone = self.moving.lock().await;
        let (offer, offered) = self.newest().await?;
        Ok((self.move_to(offer, true, true).await?, offered))
    }

    /// The client's version with its hint.
    pub async fn loaded(self: &Arc<Self>) -> Result<Arc<Loaded>, Error> {
        if let Some(loaded) = self.position().loaded {
            return Ok(loaded);
        }
        let _alone = self.moving.lock().await;
        self.move_to(self.position().offer, self.options.refresh != Refresh::Manual, false).await
    }

    async fn move_to(self: &Arc<Self>, offer: Offer, may_download: bool, sets_up: bool) -> Result<Arc<Loaded>, Error> {
        let loaded = match self.position().loaded {
            Some(loaded) if loaded.version().digest() == offer.version.digest() => loaded,
            before => Loaded::fetch(self, &offer, before, may_download).await?,
        };
        if let (true, Reader::Copy(copy)) = (sets_up, &loaded.reader) {
            copy.make_ready(self).await?;
        }
        *lock(&self.position) = Position { offer, loaded: Some(loaded.clone()) };
        Ok(loaded)
    }

    /// Refreshes on a schedule that no lookup affects, until the client is dropped.
    pub async fn keep_fresh(client: Weak<Self>, every: Duration) {
        loop {
            platform::sleep(platform::jittered(every)).await;
            let Some(client) = client.upgrade() else { return };
            // A client that has made no lookup downloads nothing.
            if client.position().loaded.is_some() {
                match client.refresh().await {
                    Ok((loaded, _)) => loaded.top_up(&client),
                    Err(error) => client.tell(Event::RefreshFailed(error.to_string())),
                }
            }
        }
    }
}
