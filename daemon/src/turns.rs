//! The turns that hint downloads and set-ups take, since only a few of those long transfers may run at once.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use sotto_schemas::wire::{GetHintResponse, Reason};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;
use tonic::Status;

use crate::config::Limits;

/// How long a transfer waits for its turn before its client is told to come back.
const MAX_WAIT: Duration = Duration::from_secs(2);

/// The messages of a hint's download.
pub(crate) type HintStream = BoxStream<'static, Result<GetHintResponse, Status>>;

/// A daemon's turns. Clones share them.
#[derive(Clone)]
pub(crate) struct Turns {
    free: Arc<Semaphore>,
    count: usize,
    /// How long a download may stall.
    patience: Duration,
}

impl Turns {
    pub fn new(limits: &Limits) -> Self {
        let free = Arc::new(Semaphore::new(limits.downloads.min(Semaphore::MAX_PERMITS)));
        Self { free, count: limits.downloads, patience: limits.timeout }
    }

    /// Whether a download or a set-up is under way.
    pub fn is_any_taken(&self) -> bool {
        self.free.available_permits() < self.count
    }

    /// Waits a little for a turn, which lasts until the permit is dropped.
    pub async fn take(&self) -> Result<OwnedSemaphorePermit, Status> {
        // The refusal must come before the call's own timeout.
        let wait = MAX_WAIT.min(self.patience / 2);
        match timeout(wait, self.free.clone().acquire_owned()).await {
            Ok(Ok(turn)) => Ok(turn),
            _ => Err(Reason::Overloaded.status("too many downloads are under way")),
        }
    }

    /// Opens and sends a hint when it is its turn, and gives the turn up if either end stalls.
    pub async fn download(&self, open: impl Future<Output = Result<HintStream, Status>>) -> Result<HintStream, Status> {
        let turn = self.take().await?;
        let messages = open.await?;
        let patience = self.patience;
        // Nothing polls the stream of a client that has stopped reading, so only a task can notice that.
        let (sender, mut receiver) = mpsc::channel(1);
        let sending = tokio::spawn(async move {
            let _turn = turn;
            forward(messages, sender, patience).await
        });
        let failure = stream::once(sending).filter_map(async |outcome| match outcome {
            Ok(Ok(())) => None,
            _ => Some(Err(Status::deadline_exceeded("the download stalled"))),
        });
        Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).chain(failure).boxed())
    }
}

/// One end of a download took too long over a message, or went away.
struct Stall;

async fn forward(
    mut messages: HintStream,
    sender: mpsc::Sender<Result<GetHintResponse, Status>>,
    patience: Duration,
) -> Result<(), Stall> {
    while let Some(message) = timeout(patience, messages.next()).await.map_err(|_| Stall)? {
        sender.send_timeout(message, patience).await.map_err(|_| Stall)?;
    }
    Ok(())
}
