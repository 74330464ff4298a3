//! The client's side of a set-up: the turns of the stream around [`Shuffle`]'s two passes.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt, stream};
use sotto_pir::pai::{CopyKeys, Shuffle};
use sotto_schemas::wire::copies_client::CopiesClient;
use sotto_schemas::wire::{self, CopyName, SetUpRequest, SetUpResponse};
use sotto_schemas::{Digest, Shard, Version, objects};
use tonic::{Request, Streaming};

use super::journal::Lock;
use crate::client::{Shared, lock};
use crate::platform::within;
use crate::{Error, Event};

struct Turns<'a> {
    client: &'a Shared,
    journal: &'a Lock,
    incoming: Streaming<SetUpResponse>,
    outgoing: mpsc::Sender<SetUpRequest>,
    done: u64,
    total: u64,
}

pub(super) async fn run(
    client: &Shared,
    version: &Version,
    shuffle: Shuffle,
    name: CopyName,
    keys: Arc<CopyKeys>,
    journal: &Lock,
) -> Result<(), Error> {
    let (mut turns, mut table) =
        (Turns::open(client, journal, name, shuffle.traffic(version.manifest().keys)).await?, Verifier::new(version));
    for batch in 0..shuffle.batches() {
        let (bins, keys) = (turns.receive(shuffle.batch_bytes(batch)).await?, keys.clone());
        let scatter = move || table.add(&bins).and_then(|()| Ok((shuffle.scatter(&keys, batch, &bins)?, table)));
        let pieces;
        (pieces, table) = client.platform.compute(scatter).await??;
        turns.send(pieces).await?;
    }
    for bucket in 0..shuffle.buckets() {
        let (mut pieces, keys) = (Vec::new(), keys.clone());
        for _ in 0..shuffle.batches() {
            pieces.push(turns.receive(shuffle.piece_bytes()).await?);
        }
        turns.send(vec![client.platform.compute(move || shuffle.gather(&keys, bucket, pieces)).await??]).await?;
    }
    turns.next().await?.map_or(Ok(()), |_| Err(turns.damaged()))
}

impl<'a> Turns<'a> {
    async fn open(client: &'a Shared, journal: &'a Lock, name: CopyName, total: u64) -> Result<Self, Error> {
        // Each try has a stream of its own.
        let last = Mutex::new(None);
        let send = |transport, request: Request<SetUpRequest>| {
            let ((outgoing, rest), (mut metadata, extensions, first)) = (mpsc::channel(1), request.into_parts());
            *lock(&last) = Some(outgoing);
            // The limit is on silence, not on the whole set-up.
            metadata.remove("grpc-timeout");
            async move {
                CopiesClient::new(transport)
                    .set_up(Request::from_parts(metadata, extensions, stream::iter([first]).chain(rest)))
                    .await
            }
        };
        let incoming = client.daemon.call(SetUpRequest { start: Some(name), data: Bytes::new() }, true, send).await?;
        let outgoing = lock(&last).take().ok_or_else(|| Error::System("a stream was lost".into()))?;
        Ok(Self { client, journal, incoming, outgoing, done: 0, total })
    }

    fn damaged(&self) -> Error {
        Error::Damaged(format!("the set-up's stream from {}", self.client.daemon.url))
    }

    fn silent(&self) -> Error {
        Error::TimedOut { server: self.client.daemon.url.clone(), timeout: self.client.options.timeout }
    }

    fn advance(&mut self, bytes: usize) {
        self.done += bytes as u64;
        self.journal.show_life();
        lock(&self.client.traffic).set_up += bytes as u64;
        self.client.tell(Event::SetUp { done: self.done, total: self.total });
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let message =
            within(self.client.options.timeout, self.incoming.message()).await.ok_or_else(|| self.silent())?;
        Ok(message.map_err(|status| self.client.daemon.explain(&status))?.map(|message| message.data))
    }

    async fn receive(&mut self, length: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let data = self
                .next()
                .await?
                .filter(|data| (1..=length - bytes.len()).contains(&data.len()))
                .ok_or_else(|| self.damaged())?;
            bytes.extend_from_slice(&data);
            self.advance(data.len());
        }
        Ok(bytes)
    }

    /// Sends a whole turn. Messages are copies, so that none still on its way keeps a large buffer alive.
    async fn send(&mut self, parts: Vec<Vec<u8>>) -> Result<(), Error> {
        for part in parts {
            for data in part.chunks(wire::HINT_CHUNK) {
                self.send_one(Bytes::copy_from_slice(data)).await?;
                self.advance(data.len());
            }
        }
        self.send_one(Bytes::new()).await
    }

    async fn send_one(&mut self, data: Bytes) -> Result<(), Error> {
        match within(self.client.options.timeout, self.outgoing.send(SetUpRequest { start: None, data })).await {
            Some(Ok(())) => Ok(()),
            // The daemon has ended the call, and its status says why.
            Some(Err(_)) => self.next().await.and(Err(self.damaged())),
            None => Err(self.silent()),
        }
    }
}

/// Checks the table, as it streams by, against the manifest's digests.
struct Verifier {
    /// Those that haven't ended, last first.
    shards: Vec<Shard>,
    hasher: blake3::Hasher,
}

impl Verifier {
    fn new(version: &Version) -> Self {
        Self { shards: version.shards().iter().rev().cloned().collect(), hasher: blake3::Hasher::new() }
    }

    fn add(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        while let Some(shard) = self.shards.last().filter(|_| !bytes.is_empty()) {
            if self.hasher.count() == 0 {
                self.hasher.update(&objects::table_header(&shard.extent));
            }
            let own;
            (own, bytes) = bytes.split_at((shard.table.bytes - self.hasher.count()).min(bytes.len() as u64) as usize);
            if self.hasher.update(own).count() == shard.table.bytes {
                if Digest::from(std::mem::take(&mut self.hasher).finalize()) != shard.table.digest {
                    return Err(Error::Damaged("the table that the daemon sent".into()));
                }
                self.shards.pop();
            }
        }
        Ok(())
    }
}
