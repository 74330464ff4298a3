//! What every call passes before its message is read: its token, room in the queue, and a deadline.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use futures::stream::{self, StreamExt};
use sotto_schemas::Digest;
use sotto_schemas::wire::{self, Reason};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;
use tonic::Status;
use tonic::transport::server::TlsConnectInfo;

use crate::connection::Activity;
use crate::metrics::Metrics;
use crate::service::HintStream;
use crate::{Error, Limits, lock};

/// How long a download waits for its turn before its client is told to come back.
const DOWNLOAD_WAIT: Duration = Duration::from_secs(2);

/// Who makes a call: the digest of its token, if the daemon has tokens.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Caller(pub Option<Digest>);

impl Caller {
    pub fn of<T>(request: &tonic::Request<T>) -> Self {
        request.extensions().get().copied().unwrap_or(Self(None))
    }

    /// Its name in files and reports.
    pub fn name(self) -> String {
        self.0.map_or("anonymous".into(), |token| token.to_string()[..32].into())
    }
}

pub(crate) struct Gate {
    limits: Limits,
    queries: Semaphore,
    downloads: Arc<Semaphore>,
    /// The file, and the digests of its tokens. Comparing those shows nothing of a token by its time.
    tokens: Option<(PathBuf, Mutex<HashSet<Digest>>)>,
    metrics: Arc<Metrics>,
}

fn read_tokens(path: &Path) -> Result<HashSet<Digest>, Error> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| Error::Config(format!("can't read {}: {error}", path.display())))?;
    Ok(sotto_schemas::dial::tokens(&text).map(|token| Digest::of(token.as_bytes())).collect())
}

impl Gate {
    pub fn new(limits: Limits, tokens: Option<PathBuf>, metrics: Arc<Metrics>) -> Result<Self, Error> {
        let read = |path: PathBuf| match read_tokens(&path)? {
            tokens if tokens.is_empty() => Err(Error::Config(format!("{} holds no token", path.display()))),
            tokens => Ok((path, Mutex::new(tokens))),
        };
        let [queries, downloads] =
            [limits.queue, limits.downloads].map(|count| Semaphore::new(count.min(Semaphore::MAX_PERMITS)));
        Ok(Self { limits, queries, downloads: Arc::new(downloads), tokens: tokens.map(read).transpose()?, metrics })
    }

    /// If the file can't be read, the tokens stay as they were.
    pub fn reload_tokens(&self) {
        if let Some((path, tokens)) = &self.tokens {
            match read_tokens(path) {
                Ok(new) => *lock(tokens) = new,
                Err(error) => tracing::warn!("{error}"),
            }
        }
    }

    /// Whether a hint is being sent.
    pub fn is_sending(&self) -> bool {
        self.downloads.available_permits() < self.limits.downloads
    }

    fn authenticate(&self, request: &Request) -> Result<Caller, Status> {
        let Some((_, tokens)) = &self.tokens else { return Ok(Caller(None)) };
        let header = request.headers().get(http::header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        match header
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| Digest::of(token.trim().as_bytes()))
        {
            Some(token) if lock(tokens).contains(&token) => Ok(Caller(Some(token))),
            Some(_) => Err(Reason::Unauthenticated.status("it doesn't know this token")),
            None => Err(Reason::Unauthenticated.status("it needs a bearer token")),
        }
    }

    /// Health and reflection need no token, and never wait behind queries.
    pub async fn pass(State(gate): State<Arc<Self>>, mut request: Request, next: Next) -> Response {
        let (start, extensions, path) = (Instant::now(), request.extensions(), request.uri().path());
        let activity = extensions
            .get::<Activity>()
            .or_else(|| extensions.get::<TlsConnectInfo<Activity>>().map(TlsConnectInfo::get_ref));
        let activity = activity.cloned();
        let _call = (activity.as_ref().map(Activity::call), gate.metrics.call());
        let is_query =
            ["/sotto.v1.Lookup/Query", "/sotto.v1.Lookup/Evaluate", "/sotto.v1.Part/Scan", "/sotto.v1.Copies/Fetch"]
                .contains(&path);
        let room = || gate.queries.try_acquire().map_err(|_| Reason::Overloaded.status("the daemon's queue is full"));
        let allowed = if path.starts_with("/sotto.") { gate.authenticate(&request) } else { Ok(Caller(None)) };
        request.extensions_mut().insert(allowed.as_ref().map_or(Caller(None), |caller| *caller));
        activity.map(|activity| request.extensions_mut().insert(activity));
        let answer = async {
            match allowed.and_then(|_| is_query.then(room).transpose()) {
                Ok(_place) => next.run(request).await,
                Err(refusal) => {
                    discard(request).await;
                    refusal.into_http()
                }
            }
        };
        let response = timeout(gate.limits.timeout, answer).await.unwrap_or_else(|_| {
            gate.metrics.refused("timeout");
            Status::deadline_exceeded("the call passed the daemon's timeout").into_http()
        });
        match response.headers().get(wire::TRAILER).and_then(|reason| reason.to_str().ok()) {
            Some(reason) => gate.metrics.refused(reason),
            None if is_query && !response.headers().contains_key("grpc-status") => {
                gate.metrics.answered(start.elapsed())
            }
            None => {}
        }
        response
    }

    /// Waits for a download's or a set-up's turn.
    pub async fn turn(&self) -> Result<OwnedSemaphorePermit, Status> {
        let turn = timeout(DOWNLOAD_WAIT.min(self.limits.timeout / 2), self.downloads.clone().acquire_owned()).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| Reason::Overloaded.status("too many downloads are under way"))
    }

    /// Sends a hint when it is its turn, and gives that up if the client stops reading.
    pub async fn download(&self, open: impl Future<Output = Result<HintStream, Status>>) -> Result<HintStream, Status> {
        let turn = self.turn().await?;
        let (mut chunks, (sender, mut receiver), patience) = (open.await?, mpsc::channel(1), self.limits.timeout);
        let sending = tokio::spawn(async move {
            let _turn = turn;
            while let Some(chunk) = timeout(patience, chunks.next()).await.ok()? {
                sender.send_timeout(chunk, patience).await.ok()?;
            }
            Some(())
        });
        let end = stream::once(sending).filter_map(async |sent| {
            (!matches!(sent, Ok(Some(())))).then(|| Err(Status::deadline_exceeded("the download stalled")))
        });
        Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).chain(end).boxed())
    }
}

/// Reads a refused message without keeping it. Cutting many off would make HTTP/2 close the whole connection.
async fn discard(request: Request) {
    let (mut frames, mut length) = (request.into_body().into_data_stream(), 0);
    while length <= wire::MAX_MESSAGE
        && let Some(Ok(frame)) = frames.next().await
    {
        length += frame.len();
    }
}
