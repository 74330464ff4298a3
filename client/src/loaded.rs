//! A version with all that its lookups need.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use sotto_pir::Seed;
use sotto_schemas::Version;

use crate::Error;
use crate::cache::Cache;
use crate::client::{Shared, lock};
use crate::copy::OwnCopy;
use crate::daemon::Offer;
use crate::hinted::Hinted;

/// The most partitions in memory, as far as their hints are within the client's limit. The cache keeps the others.
const HELD_PARTITIONS: u64 = 16;

pub(crate) struct Loaded {
    pub offer: Offer,
    pub reader: Reader,
}

pub(crate) enum Reader {
    /// One partition serves every key.
    One(Arc<Hinted>),
    /// The key's hash chooses the partition. These were used last.
    ByKey(Mutex<VecDeque<Arc<Hinted>>>),
    Copy(Box<OwnCopy>),
}

impl Loaded {
    pub async fn fetch(
        client: &Shared,
        offer: &Offer,
        before: Option<Arc<Self>>,
        may_download: bool,
    ) -> Result<Arc<Self>, Error> {
        let (version, list) = (&offer.version, || Cache::list(client, offer.version.manifest().store_id));
        let partitions = version.manifest().partitions();
        if partitions > 1 {
            list().await.settle_on(version).await;
        }
        let reader = if let Some(pai) = version.scheme().copying() {
            Reader::Copy(Box::new(OwnCopy::open(client, version, pai)?))
        } else if version.manifest().reveal_bits > 0 {
            Reader::ByKey(Mutex::default())
        } else {
            // The partitions are an audited set's filters. One is drawn for each version, whatever the keys.
            let chooser = if partitions > 1 { list().await.chooser().await? } else { Seed([0; 32]) };
            let (chosen, before) = (
                chooser.hash_key(&version.digest().0).part_of(partitions as usize),
                before.and_then(|before| before.one().cloned()),
            );
            Reader::One(Hinted::fetch(client, offer, chosen as u32, before, may_download).await?)
        };
        if partitions == 1 {
            list().await.settle_on(version).await;
        }
        Ok(Arc::new(Self { offer: offer.clone(), reader }))
    }

    pub fn version(&self) -> &Version {
        &self.offer.version
    }

    /// The partition that serves every key, if one does. Only such a one has queries prepared ahead.
    pub fn one(&self) -> Option<&Arc<Hinted>> {
        if let Reader::One(hinted) = &self.reader { Some(hinted) } else { None }
    }

    /// What serves the keys whose hashes choose this partition.
    pub async fn partition(&self, client: &Shared, number: u32) -> Result<Arc<Hinted>, Error> {
        let held = match &self.reader {
            Reader::One(hinted) => return Ok(hinted.clone()),
            Reader::ByKey(held) => held,
            Reader::Copy(_) => return Err(self.cannot("a load test")),
        };
        let found = lock(held).iter().find(|hinted| hinted.version.partition() == number).cloned();
        let hinted = match found {
            Some(hinted) => hinted,
            None => Hinted::fetch(client, &self.offer, number, None, true).await?,
        };
        let mut held = lock(held);
        held.retain(|other| other.version.partition() != number);
        held.push_front(hinted.clone());
        held.truncate(
            (client.options.max_hint / hinted.version.sizes(None).hint_bytes.max(1)).clamp(1, HELD_PARTITIONS) as usize,
        );
        Ok(hinted)
    }

    pub fn cannot(&self, what: &str) -> Error {
        Error::Options(format!("the scheme {} can't honour {what}", self.version().manifest().scheme.name().name()))
    }

    pub fn top_up(&self, client: &Arc<Shared>) {
        self.one().into_iter().for_each(|hinted| hinted.top_up(client));
    }
}
