//! Calls to the daemon.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use sotto_schemas::wire::lookup_client::LookupClient;
use sotto_schemas::wire::{
    self, Answer, EvaluateRequest, GetHintRequest, GetManifestRequest, QueryRequest, QueryResponse, Reason, root_cause,
};
use sotto_schemas::{Digest, Version, dial, manifest};
use tonic::metadata::AsciiMetadataValue;
use tonic::{Code, Request, Response, Status};

use crate::client::lock;
use crate::platform::{self, BackOff, Chunks, Transport, within};
use crate::{Error, Options};

/// How long a call waits in all for a daemon that can't be reached. One that is busy gets the whole timeout.
const UNREACHABLE: Duration = Duration::from_secs(2);
/// What a message may have beyond its payload.
pub(crate) const FRAMING: usize = 64 << 10;

pub(crate) struct Daemon {
    transport: Mutex<Transport>,
    authorization: Option<AsciiMetadataValue>,
    options: Options,
    pub url: String,
}

/// A version that a daemon offers, and where it says that hints are.
#[derive(Clone)]
pub(crate) struct Offer {
    pub version: Version,
    pub hints_url: Option<String>,
}

/// Calls whose replies may hold `payload` bytes.
fn lookups(transport: Transport, payload: usize) -> LookupClient<Transport> {
    LookupClient::new(transport).max_decoding_message_size(payload + FRAMING)
}

impl Daemon {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let unusable = |reason| Error::Options(format!("can't use the server URL {:?}: {reason}", options.server));
        let url = dial::url(&options.server).map_err(unusable)?;
        let transport = Mutex::new(platform::dial(&url, options).map_err(unusable)?);
        let authorization = options.credentials.authorization().map_err(Error::Options)?;
        Ok(Self { transport, authorization, options: options.clone(), url })
    }

    /// Later calls use a new connection, which a load balancer may pass to another replica.
    pub fn redial(&self) {
        if let Ok(transport) = platform::dial(&self.url, &self.options) {
            *lock(&self.transport) = transport;
        }
    }

    pub async fn offer(&self) -> Result<Offer, Error> {
        let request = GetManifestRequest { table: self.options.table.clone() };
        let send =
            |transport, request| async move { lookups(transport, manifest::MAX_BYTES).get_manifest(request).await };
        let reply = self.call(request, true, send).await?;
        Ok(Offer {
            version: Version::parse(reply.manifest)?,
            hints_url: Some(reply.hints_url).filter(|url| !url.is_empty()),
        })
    }

    pub async fn hint(&self, digest: &Digest, offset: u64) -> Result<Chunks, Error> {
        let request = GetHintRequest { table: self.options.table.clone(), digest: digest.0.to_vec().into(), offset };
        let send = |transport, mut request: Request<_>| async move {
            // The limit is on silence, not on the whole download.
            request.metadata_mut().remove("grpc-timeout");
            lookups(transport, 1 << 20).get_hint(request).await
        };
        let chunks = self.call(request, true, send).await?;
        Ok(platform::chunks(chunks.map(|chunk| chunk.map(|chunk| chunk.data).map_err(|status| root_cause(&status)))))
    }

    /// The body of each query's answer, for these rows or all, checked against its digest.
    pub async fn answers(
        &self,
        version: &Version,
        queries: &[Bytes],
        rows: Option<&Range<usize>>,
        retries: bool,
    ) -> Result<Vec<Bytes>, Error> {
        let Some(pieces) = wire::pieces(version.scheme().scanning()?).filter(|_| rows.is_none()) else {
            return self.query(version, queries, rows, retries).await;
        };
        let mut answers = vec![Vec::new(); queries.len()];
        for rows in &pieces {
            answers
                .iter_mut()
                .zip(self.query(version, queries, Some(rows), retries).await?)
                .for_each(|(answer, piece)| answer.extend(piece));
        }
        Ok(answers.into_iter().map(Bytes::from).collect())
    }

    async fn query(
        &self,
        version: &Version,
        queries: &[Bytes],
        rows: Option<&Range<usize>>,
        retries: bool,
    ) -> Result<Vec<Bytes>, Error> {
        let request = QueryRequest {
            table: self.options.table.clone(),
            manifest_digest: Bytes::copy_from_slice(&version.digest().0),
            partition: version.partition(),
            queries: queries.to_vec(),
            first_row: rows.map_or(0, |rows| rows.start as u32),
            rows: rows.map_or(0, |rows| rows.len() as u32),
        };
        let payload = (queries.len() * version.scheme().answer_bytes()).min(wire::MAX_PAYLOAD);
        let send = |transport, request| async move { lookups(transport, payload).query(request).await };
        self.bodies(version, queries, self.call(request, retries, send).await?)
    }

    /// The OPRF of each blinded element.
    pub async fn evaluate(&self, version: &Version, queries: &[Bytes]) -> Result<Vec<Bytes>, Error> {
        let request = EvaluateRequest {
            table: self.options.table.clone(),
            manifest_digest: Bytes::copy_from_slice(&version.digest().0),
            queries: queries.to_vec(),
        };
        let send = |transport, request| async move { lookups(transport, FRAMING).evaluate(request).await };
        self.bodies(version, queries, self.call(request, true, send).await?)
    }

    /// The answers in a reply, if they are whole and are those to these queries.
    pub fn bodies(&self, version: &Version, queries: &[Bytes], reply: QueryResponse) -> Result<Vec<Bytes>, Error> {
        if reply.manifest_digest[..] != version.digest().0
            || !Answer::are_whole(&reply.answers, &version.digest(), queries)
        {
            return Err(Error::Damaged(format!("an answer from {}", self.url)));
        }
        Ok(reply.answers.into_iter().map(|answer| answer.body).collect())
    }

    pub fn explain(&self, status: &Status) -> Error {
        let (server, has_cause) = (self.url.clone(), std::error::Error::source(status).is_some());
        match (Reason::of(status), status.code()) {
            (None, Code::DeadlineExceeded | Code::Cancelled) if status.message().to_lowercase().contains("time") => {
                Error::TimedOut { server, timeout: self.options.timeout }
            }
            (None, code) if code == Code::Unavailable || has_cause => {
                Error::Unreachable { server, reason: root_cause(status) }
            }
            (reason, code) if status.message().is_empty() => Error::Refused { reason, message: code.to_string() },
            (reason, _) => Error::Refused { reason, message: status.message().into() },
        }
    }

    /// Makes a call. A retry sends the very same bytes, so it shows nothing new.
    pub async fn call<Message: Clone, Reply, Call: Future<Output = Result<Response<Reply>, Status>>>(
        &self,
        message: Message,
        retries: bool,
        send: impl Fn(Transport, Request<Message>) -> Call,
    ) -> Result<Reply, Error> {
        let (timeout, server) = (self.options.timeout, || self.url.clone());
        let mut last = None;
        let tries = async {
            let (mut busy, mut unreachable) = (BackOff::new(Duration::MAX), BackOff::new(UNREACHABLE));
            loop {
                let transport = lock(&self.transport).clone();
                let status =
                    match send(transport, dial::request(message.clone(), self.authorization.as_ref(), Some(timeout)))
                        .await
                    {
                        Ok(reply) => return Ok(reply.into_inner()),
                        Err(status) => status,
                    };
                let error = self.explain(&status);
                let back_off = match last.insert(error.clone()) {
                    Error::Refused { reason: Some(Reason::Overloaded), .. } => &mut busy,
                    Error::Unreachable { .. } => &mut unreachable,
                    _ => return Err(error),
                };
                if !retries || !back_off.wait().await {
                    return Err(error);
                }
            }
        };
        let outcome = within(timeout, tries).await;
        outcome.unwrap_or_else(|| Err(last.unwrap_or(Error::TimedOut { server: server(), timeout })))
    }
}
