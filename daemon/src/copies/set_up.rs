//! The daemon's side of a set-up, which only moves bytes. If it ends early, its one file goes with it.

use std::io::SeekFrom;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use sotto_pir::pai::Shuffle;
use sotto_schemas::wire::{self, SetUpRequest, SetUpResponse};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use super::folder::{Room, failed};

struct SetUp {
    incoming: Streaming<SetUpRequest>,
    outgoing: mpsc::Sender<Result<SetUpResponse, Status>>,
    patience: Duration,
    file: File,
}

/// Runs a set-up of the table in `shards`, and holds `guards` until it ends.
pub(super) fn start(
    shuffle: Shuffle,
    shards: Vec<Bytes>,
    room: Room,
    incoming: Streaming<SetUpRequest>,
    patience: Duration,
    guards: impl Send + 'static,
) -> BoxStream<'static, Result<SetUpResponse, Status>> {
    let (outgoing, mut sent) = mpsc::channel(2);
    let running = tokio::spawn(async move {
        let (_guards, file) = (guards, File::from_std(room.file.as_file().try_clone().map_err(failed)?));
        SetUp { incoming, outgoing, patience, file }.run(&shuffle, shards, room).await
    });
    let end = stream::once(running)
        .filter_map(async |ended| ended.unwrap_or_else(|_| Err(Status::internal("the set-up failed"))).err().map(Err));
    stream::poll_fn(move |context| sent.poll_recv(context)).chain(end).boxed()
}

fn stalled<T>(_: T) -> Status {
    Status::deadline_exceeded("the set-up stalled")
}

impl SetUp {
    async fn run(mut self, shuffle: &Shuffle, shards: Vec<Bytes>, room: Room) -> Result<(), Status> {
        let (mut shards, mut shard) = (shards.into_iter(), Bytes::new());
        let piece_at = |batch: usize, bucket: usize| {
            room.copy_bytes + (batch * shuffle.buckets() + bucket) as u64 * shuffle.piece_bytes() as u64
        };
        for batch in 0..shuffle.batches() {
            let mut left = shuffle.batch_bytes(batch);
            while left > 0 {
                if shard.is_empty() {
                    shard = shards.next().ok_or_else(|| Status::internal("a shard is missing"))?;
                }
                let data = shard.split_to(left.min(shard.len()).min(wire::HINT_CHUNK));
                left -= data.len();
                self.send(data).await?;
            }
            if self.receive(piece_at(batch, 0), piece_at(batch + 1, 0)).await? < piece_at(batch + 1, 0) {
                return Err(wire::malformed("a batch's pieces are too short"));
            }
        }

        let mut end = 0;
        for bucket in 0..shuffle.buckets() {
            for batch in 0..shuffle.batches() {
                self.file.seek(SeekFrom::Start(piece_at(batch, bucket))).await.map_err(failed)?;
                for start in (0..shuffle.piece_bytes()).step_by(wire::HINT_CHUNK) {
                    let mut data = vec![0; wire::HINT_CHUNK.min(shuffle.piece_bytes() - start)];
                    self.file.read_exact(&mut data).await.map_err(failed)?;
                    self.send(data.into()).await?;
                }
            }
            end = self.receive(end, room.copy_bytes).await?;
        }
        if end < room.copy_bytes {
            return Err(wire::malformed("the copy is too short"));
        }
        self.file.set_len(end).await.map_err(failed)?;
        self.file.sync_all().await.map_err(failed)?;
        let folder = room.destination.parent().map(std::path::Path::to_owned).unwrap_or_default();
        room.file.persist(room.destination).map_err(|failure| failed(failure.error))?;
        File::open(folder).await.map_err(failed)?.sync_all().await.map_err(failed)
    }

    async fn send(&mut self, data: Bytes) -> Result<(), Status> {
        self.outgoing.send_timeout(Ok(SetUpResponse { data }), self.patience).await.map_err(stalled)
    }

    /// Writes a turn of the client's at `start`, no further than `limit`, and returns where it ends.
    async fn receive(&mut self, mut start: u64, limit: u64) -> Result<u64, Status> {
        self.file.seek(SeekFrom::Start(start)).await.map_err(failed)?;
        // A turn has a deadline that grows with its data, so that a client can't hold it by dripping bytes.
        let mut deadline = tokio::time::Instant::now() + self.patience;
        loop {
            let message = tokio::time::timeout_at(deadline, self.incoming.message()).await.map_err(stalled)??;
            let data = message.ok_or_else(|| Status::cancelled("the set-up was broken off"))?.data;
            start += data.len() as u64;
            deadline += self.patience.mul_f64(data.len() as f64 / wire::HINT_CHUNK as f64);
            deadline = deadline.min(tokio::time::Instant::now() + self.patience);
            if data.is_empty() {
                return self.file.flush().await.map(|()| start).map_err(failed);
            } else if start > limit {
                return Err(wire::malformed("the client has sent more than the set-up takes"));
            }
            self.file.write_all(&data).await.map_err(failed)?;
        }
    }
}
