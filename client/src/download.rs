//! Downloading hints, from a CDN or the daemon, and always against their digests.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use sotto_schemas::Object;

use crate::client::Shared;
use crate::platform::{BackOff, Opened, Refusal, within};
use crate::{Error, Event};

/// A download that brings less than this in a whole timeout counts as silent.
const PROGRESS: usize = 16 << 10;
/// How long a CDN may lack a file, or hold a stale one: a little more than the life of the store's pointer.
const MISSING: Duration = Duration::from_secs(15);
const STALE: Duration = Duration::from_secs(3);
/// How often a download may lose what it had and start again.
const MAX_RESTARTS: u32 = 8;

/// The download of the hints that a client lacks.
pub(crate) struct Download<'a> {
    client: &'a Shared,
    /// The URL of the store's `public/` folder, unless hints come from the daemon.
    public: Option<&'a str>,
    done: AtomicU64,
    total: u64,
}

/// How one try at a hint ended.
enum Setback {
    /// It may pass, and what has arrived is good.
    Passing(String),
    /// What has arrived is not the hint.
    Wrong,
    Final(Error),
}

impl<'a> Download<'a> {
    pub fn new(client: &'a Shared, public: Option<&'a str>, total: u64) -> Result<Self, Error> {
        if let Some(url) = public.filter(|url| !["http://", "https://"].iter().any(|scheme| url.starts_with(scheme))) {
            return Err(Error::Options(format!("the hints URL {url:?} must start with http:// or https://")));
        }
        Ok(Self { client, public: public.map(|url| url.trim_end_matches('/')), done: AtomicU64::new(0), total })
    }

    pub async fn get(&self, object: Object) -> Result<Bytes, Error> {
        let from =
            self.public.map_or(self.client.daemon.url.clone(), |public| format!("{public}/hints/{}", object.digest));
        let patience = |most: Duration| BackOff::new(most.min(self.client.options.timeout));
        // Only a CDN can be stale. The daemon's copy is verified.
        let (mut missing, mut stale) =
            (patience(MISSING), patience(if self.public.is_some() { STALE } else { Duration::ZERO }));
        let (mut bytes, mut fresh, mut restarts, mut furthest) = (Vec::new(), false, 0, 0);
        loop {
            let setback = match self.fetch(&from, object, &mut bytes, fresh, &mut restarts).await {
                Ok(()) => {
                    let arrived = Bytes::from(std::mem::take(&mut bytes));
                    match self
                        .client
                        .platform
                        .compute(move || (Object::of(&arrived) == object).then_some(arrived))
                        .await?
                    {
                        Some(hint) => return Ok(hint),
                        None => {
                            self.done.fetch_sub(object.bytes, Ordering::Relaxed);
                            Setback::Wrong
                        }
                    }
                }
                Err(setback) => setback,
            };
            match setback {
                Setback::Final(error) => return Err(error),
                Setback::Wrong if !stale.wait().await => return Err(Error::Damaged(format!("the hint from {from}"))),
                Setback::Wrong => {
                    self.discard(&mut bytes);
                    fresh = true;
                }
                Setback::Passing(_) if bytes.len() >= furthest + PROGRESS => {
                    (missing, furthest) = (patience(MISSING), bytes.len())
                }
                Setback::Passing(reason) if restarts > MAX_RESTARTS || !missing.wait().await => {
                    return Err(Error::Download { from, reason });
                }
                Setback::Passing(_) => {}
            }
        }
    }

    fn discard(&self, bytes: &mut Vec<u8>) {
        self.done.fetch_sub(bytes.len() as u64, Ordering::Relaxed);
        bytes.clear();
    }

    async fn open(&self, url: &str, object: Object, offset: u64, fresh: bool) -> Result<Opened, Setback> {
        if self.public.is_none() {
            return Ok((offset, self.client.daemon.hint(&object.digest, offset).await.map_err(Setback::Final)?));
        }
        let opened = within(self.client.options.timeout, self.client.platform.open(url, offset, fresh)).await;
        opened
            .ok_or_else(|| Setback::Final(Error::Download { from: url.into(), reason: "it doesn't answer".into() }))?
            .map_err(|refusal| match refusal {
                // S3 says 403 of a file that isn't there, unless the caller may list.
                Refusal::Status(status @ (403 | 404 | 408 | 409 | 429 | 500..)) => {
                    Setback::Passing(format!("HTTP status {status}"))
                }
                Refusal::Status(416) => Setback::Wrong,
                Refusal::Status(status) => {
                    Setback::Final(Error::Download { from: url.into(), reason: format!("HTTP status {status}") })
                }
                Refusal::Network(reason) => Setback::Passing(reason),
            })
    }

    /// Adds to `bytes` until it has the object's length.
    async fn fetch(
        &self,
        url: &str,
        object: Object,
        bytes: &mut Vec<u8>,
        fresh: bool,
        restarts: &mut u32,
    ) -> Result<(), Setback> {
        let length =
            usize::try_from(object.bytes).ok().filter(|length| bytes.try_reserve_exact(length - bytes.len()).is_ok());
        let length = length
            .ok_or_else(|| Setback::Final(Error::System(format!("no memory for a hint of {} bytes", object.bytes))))?;
        let (start, mut chunks) = self.open(url, object, bytes.len() as u64, fresh).await?;
        if start < bytes.len() as u64 {
            // The server ignores ranges.
            self.discard(bytes);
            *restarts += 1;
        }
        loop {
            let before = bytes.len();
            let step = async {
                while bytes.len() < before + PROGRESS {
                    match chunks.next().await {
                        None if bytes.len() == length => return Ok(true),
                        Some(Err(_)) if bytes.len() == length => return Ok(true),
                        Some(Err(reason)) => return Err(Setback::Passing(reason)),
                        Some(Ok(chunk)) if !chunk.is_empty() && chunk.len() <= length - bytes.len() => {
                            bytes.extend_from_slice(&chunk);
                            let done = self.done.fetch_add(chunk.len() as u64, Ordering::Relaxed) + chunk.len() as u64;
                            self.client.tell(Event::Download { done, total: self.total });
                        }
                        // An endless run of empty chunks must not keep the timeout from firing.
                        Some(Ok(chunk)) if chunk.is_empty() => crate::platform::sleep(Duration::from_millis(1)).await,
                        _ => return Err(Setback::Wrong),
                    }
                }
                Ok(false)
            };
            let stepped = within(self.client.options.timeout, step).await;
            match stepped {
                Some(Ok(false)) => {}
                Some(outcome) => return outcome.map(drop),
                // A connection that stalls after it has brought something is worth another.
                None if before as u64 >= start + PROGRESS as u64 => {
                    return Err(Setback::Passing("it has gone silent".into()));
                }
                None => {
                    return Err(Setback::Final(Error::Download {
                        from: url.into(),
                        reason: "it has gone silent".into(),
                    }));
                }
            }
        }
    }
}
