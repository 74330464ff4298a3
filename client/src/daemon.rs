//! Calls to the daemon.

use std::time::Duration;

use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt};
use sotto_schemas::wire::lookup_client::LookupClient;
use sotto_schemas::wire::{self, GetHintRequest, GetManifestRequest, QueryRequest, Reason};
use sotto_schemas::{Digest, Version};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};

use crate::error::root_cause;
use crate::{Error, Options};

/// The waits before each further try of a call that the network or a full queue failed.
const BACK_OFF: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(250), Duration::from_secs(1)];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Daemon {
    calls: LookupClient<Channel>,
    pub url: String,
    table: String,
}

/// The version that a daemon offers, and where it says that hints are.
#[derive(Clone)]
pub(crate) struct Offer {
    pub version: Version,
    pub hints_url: Option<String>,
}

impl Daemon {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let url =
            if options.server.contains("://") { options.server.clone() } else { format!("http://{}", options.server) };
        let unusable =
            |reason: String| Error::Options(format!("can't use the server URL {:?}: {reason}", options.server));
        let mut endpoint = Endpoint::from_shared(url.clone()).map_err(|error| unusable(root_cause(&error)))?;
        match endpoint.uri().scheme_str() {
            Some("http") => {}
            Some("https") => {
                let tls = ClientTlsConfig::new().with_native_roots();
                endpoint = endpoint.tls_config(tls).map_err(|error| unusable(root_cause(&error)))?;
            }
            _ => return Err(unusable("it must start with http:// or https://".into())),
        }
        let channel = endpoint
            .connect_timeout(CONNECT_TIMEOUT.min(options.timeout))
            .timeout(options.timeout)
            .initial_stream_window_size(wire::WINDOW)
            .initial_connection_window_size(wire::WINDOW)
            .connect_lazy();
        let calls = LookupClient::new(channel).max_decoding_message_size(wire::MAX_MESSAGE);
        Ok(Self { calls, url, table: options.table.clone() })
    }

    pub async fn offer(&self) -> Result<Offer, Error> {
        let request = GetManifestRequest { table: self.table.clone() };
        let reply = self.call(request, |mut calls, request| async move { calls.get_manifest(request).await }).await?;
        Ok(Offer {
            version: Version::parse(reply.manifest)?,
            hints_url: Some(reply.hints_url).filter(|url| !url.is_empty()),
        })
    }

    pub async fn hint(&self, digest: &Digest, offset: u64) -> Result<BoxStream<'static, Result<Bytes, String>>, Error> {
        let request = GetHintRequest { table: self.table.clone(), digest: digest.0.to_vec().into(), offset };
        let chunks = self.call(request, |mut calls, request| async move { calls.get_hint(request).await }).await?;
        Ok(chunks.map(|chunk| chunk.map(|chunk| chunk.data).map_err(|status| root_cause(&status))).boxed())
    }

    /// The body of each query's answer, checked against its digest.
    pub async fn answers(&self, version: &Version, queries: Vec<Bytes>) -> Result<Vec<Bytes>, Error> {
        let manifest_digest = Bytes::copy_from_slice(&version.digest().0);
        let request =
            QueryRequest { table: self.table.clone(), manifest_digest, partition: 0, queries: queries.clone() };
        let reply = self.call(request, |mut calls, request| async move { calls.query(request).await }).await?;
        let is_whole = |(answer, query): (&wire::Answer, &Bytes)| {
            answer.digest[..] == wire::answer_digest(&version.digest(), query, &answer.body).0
        };
        let all_there = reply.manifest_digest[..] == version.digest().0 && reply.answers.len() == queries.len();
        if !all_there || !reply.answers.iter().zip(&queries).all(is_whole) {
            return Err(Error::Damaged(format!("an answer from {}", self.url)));
        }
        Ok(reply.answers.into_iter().map(|answer| answer.body).collect())
    }

    /// Makes a call. A retry sends the very same bytes, so it shows the daemon nothing new.
    async fn call<Request: Clone, Reply, Call: Future<Output = Result<tonic::Response<Reply>, Status>>>(
        &self,
        request: Request,
        send: impl Fn(LookupClient<Channel>, Request) -> Call,
    ) -> Result<Reply, Error> {
        let mut waits = BACK_OFF.into_iter();
        loop {
            let status = match send(self.calls.clone(), request.clone()).await {
                Ok(reply) => return Ok(reply.into_inner()),
                Err(status) => status,
            };
            let reason = Reason::of(&status);
            let is_transport = reason.is_none()
                && (status.code() == Code::Unavailable || std::error::Error::source(&status).is_some());
            let is_passing = reason == Some(Reason::Overloaded) || is_transport && status.code() != Code::Cancelled;
            match waits.next().filter(|_| is_passing) {
                Some(wait) => tokio::time::sleep(wait).await,
                None if is_transport => {
                    return Err(Error::Unreachable { server: self.url.clone(), reason: root_cause(&status) });
                }
                None if status.message().is_empty() => {
                    return Err(Error::Refused { reason, message: status.code().to_string() });
                }
                None => return Err(Error::Refused { reason, message: status.message().into() }),
            }
        }
    }
}
