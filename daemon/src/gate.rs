//! What every call passes before its message is read: its token, room in the queue, and a deadline.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use futures::stream::StreamExt;
use sotto_clock::Clock;
use sotto_schemas::wire::{self, Reason};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tonic::Status;
use tonic::transport::server::TlsConnectInfo;

use crate::caller::Caller;
use crate::config::Limits;
use crate::connection::Activity;
use crate::metrics::{Cutoff, Metrics};
use crate::tokens::Tokens;

/// How the paths of Sotto's own services start.
const OWN_SERVICES: &str = "/sotto.";
/// The paths of the calls that carry queries.
const QUERY_PATHS: [&str; 4] =
    ["/sotto.v1.Lookup/Query", "/sotto.v1.Lookup/Evaluate", "/sotto.v1.Part/Scan", "/sotto.v1.Copies/Fetch"];

/// What the gate asks of a call.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CallKind {
    /// Health or reflection, which needs no token and never waits behind queries.
    Public,
    /// A call of Sotto's own that carries no query. It needs a token.
    Plain,
    /// A call that carries queries. It needs a token and a place in the queue.
    Query,
}

impl CallKind {
    fn of(path: &str) -> Self {
        if QUERY_PATHS.contains(&path) {
            Self::Query
        } else if path.starts_with(OWN_SERVICES) {
            Self::Plain
        } else {
            Self::Public
        }
    }
}

/// The state of the middleware [`Gate::pass`].
pub(crate) struct Gate {
    /// How long a call may take from its first byte.
    timeout: Duration,
    /// One permit for each call with queries that may be arriving, waiting or being answered.
    places: Semaphore,
    tokens: Option<Arc<Tokens>>,
    metrics: Arc<Metrics>,
    clock: Clock,
}

impl Gate {
    pub fn new(limits: &Limits, tokens: Option<Arc<Tokens>>, metrics: Arc<Metrics>, clock: Clock) -> Self {
        let places = Semaphore::new(limits.queue.min(Semaphore::MAX_PERMITS));
        Self { timeout: limits.timeout, places, tokens, metrics, clock }
    }

    /// Runs a call or refuses it, and counts how it ended. The services find its [`Caller`] and its connection's
    /// [`Activity`] among the request's extensions.
    pub async fn pass(State(gate): State<Arc<Self>>, mut request: Request, next: Next) -> Response {
        let start = gate.clock.instant();
        let kind = CallKind::of(request.uri().path());
        let activity = activity_of(&request);
        let _keeps_connection = activity.as_ref().map(Activity::call);
        let _counts_as_running = gate.metrics.call();
        if let Some(activity) = activity {
            request.extensions_mut().insert(activity);
        }

        let answer = async {
            match gate.admit(kind, &mut request) {
                Ok(_place) => next.run(request).await,
                Err(refusal) => {
                    discard(request).await;
                    refusal.into_http()
                }
            }
        };
        let response = timeout(gate.timeout, answer).await.unwrap_or_else(|_| {
            gate.metrics.cut_off(Cutoff::Timeout);
            Status::deadline_exceeded("the call passed the daemon's timeout").into_http()
        });

        // Only a call that failed has its status in the headers. That of an answer comes after the body.
        let headers = response.headers();
        if let Some(reason) = headers.get(wire::TRAILER).and_then(|reason| reason.to_str().ok()) {
            gate.metrics.refused(reason);
        } else if kind == CallKind::Query && !headers.contains_key("grpc-status") {
            gate.metrics.answered(gate.clock.since(start));
        }
        response
    }

    /// Notes the caller in the request, and returns the call's place in the queue if it needs one.
    fn admit(&self, kind: CallKind, request: &mut Request) -> Result<Option<SemaphorePermit<'_>>, Status> {
        let caller = match &self.tokens {
            Some(tokens) if kind != CallKind::Public => tokens.authenticate(request.headers())?,
            _ => Caller::Anonymous,
        };
        request.extensions_mut().insert(caller);
        if kind != CallKind::Query {
            return Ok(None);
        }
        let place = self.places.try_acquire().map_err(|_| Reason::Overloaded.status("the daemon's queue is full"))?;
        Ok(Some(place))
    }
}

/// The activity of a request's connection, with or without TLS.
fn activity_of(request: &Request) -> Option<Activity> {
    let extensions = request.extensions();
    let under_tls = || extensions.get::<TlsConnectInfo<Activity>>().map(TlsConnectInfo::get_ref);
    extensions.get::<Activity>().or_else(under_tls).cloned()
}

/// Reads a refused message without keeping it. Cutting many off would make HTTP/2 close the whole connection.
async fn discard(request: Request) {
    let mut frames = request.into_body().into_data_stream();
    let mut length = 0;
    while length <= wire::MAX_MESSAGE
        && let Some(Ok(frame)) = frames.next().await
    {
        length += frame.len();
    }
}
