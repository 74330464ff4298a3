//! A daemon with no table of its own, in front of parts that each have some of its shards.
//!
//! Every query goes to every part, so the split shows nothing of the key. An answer needs all of them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::future::try_join_all;
use sotto_kernels::Kernel;
use sotto_schemas::wire::lookup_client::LookupClient;
use sotto_schemas::wire::lookup_server::Lookup;
use sotto_schemas::wire::part_client::PartClient;
use sotto_schemas::wire::{self, Answer, GetHintRequest, GetManifestRequest, GetManifestResponse};
use sotto_schemas::wire::{EvaluateRequest, QueryRequest, QueryResponse, Reason, ScanResponse};
use sotto_schemas::{Digest, Version, dial};
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

use crate::gate::{Caller, Gate};
use crate::oprf::Oprf;
use crate::service::{HintStream, checked, digest, no_version, off_thread, unknown_version};
use crate::{Config, Error, lock};

/// A part's sums are up to this many times as long as the answer.
pub(crate) const MAX_PART_MESSAGE: usize = 4 * wire::MAX_MESSAGE;
/// A part that doesn't answer a ping for this long is down, whatever its machine says.
const PING: Duration = Duration::from_secs(5);

pub(crate) struct Front {
    parts: Vec<(String, Channel)>,
    authorization: Option<AsciiMetadataValue>,
    hints_url: String,
    gate: Arc<Gate>,
    oprf: Oprf,
    kernel: Kernel,
    /// For each table, the versions that all parts held when they were last asked.
    known: Mutex<HashMap<String, Vec<Version>>>,
    downloads: AtomicUsize,
}

fn part_down(url: &str, problem: impl std::fmt::Display) -> Status {
    Reason::PartDown.status(format!("the part at {url} failed: {problem}"))
}

/// What a part's refusal means for the caller.
fn blame(url: &str, status: &Status) -> Status {
    match Reason::of(status) {
        None | Some(Reason::Unauthenticated | Reason::WrongRole) if std::error::Error::source(status).is_some() => {
            part_down(url, wire::root_cause(status))
        }
        None | Some(Reason::Unauthenticated | Reason::WrongRole) => part_down(url, status.message()),
        Some(reason) => reason.status(status.message()),
    }
}

impl Front {
    pub fn new(config: &Config, gate: Arc<Gate>) -> Result<Self, Error> {
        let connect = |given: &String| {
            let endpoint = dial::url(given).and_then(|url| config.parts_credentials.endpoint(&url));
            let endpoint =
                endpoint.map_err(|reason| Error::Config(format!("can't use the part's URL {given:?}: {reason}")))?;
            Ok((given.clone(), endpoint.http2_keep_alive_interval(PING).keep_alive_timeout(PING).connect_lazy()))
        };
        Ok(Self {
            parts: config.parts.iter().map(connect).collect::<Result<_, Error>>()?,
            authorization: config.parts_credentials.authorization().map_err(Error::Config)?,
            hints_url: config.hints_url.clone().unwrap_or_default(),
            gate,
            oprf: Oprf::new(config),
            kernel: Kernel::detect()?,
            known: Mutex::default(),
            downloads: AtomicUsize::new(0),
        })
    }

    /// Makes one call of every part, and returns the replies in the order of their shares.
    async fn ask_all<Message: Clone, Reply, Call: Future<Output = Result<Response<Reply>, Status>>>(
        &self,
        message: &Message,
        send: impl Fn(PartClient<Channel>, Request<Message>) -> Call,
        share: fn(&Reply) -> (u32, u32),
    ) -> Result<Vec<(&str, Reply)>, Status> {
        let mut calls = Vec::new();
        for (url, channel) in &self.parts {
            let part = PartClient::new(channel.clone()).max_decoding_message_size(MAX_PART_MESSAGE);
            let call = send(part, dial::request(message.clone(), self.authorization.as_ref(), None));
            calls.push(async move {
                call.await.map(|reply| (&**url, reply.into_inner())).map_err(|status| blame(url, &status))
            });
        }
        let mut replies = try_join_all(calls).await?;
        replies.sort_by_key(|(_, reply)| share(reply));
        for (index, (url, reply)) in (0..).zip(&replies) {
            let ((part, parts), count) = (share(reply), replies.len());
            if (part, parts as usize) != (index, count) {
                let problem = format!(
                    "it is part {} of {parts}, but --parts must name each of {count} parts once",
                    u64::from(part) + 1
                );
                return Err(part_down(url, problem));
            }
        }
        Ok(replies)
    }

    /// The table's name, and the versions of it that all parts hold, oldest first.
    pub async fn versions(&self, table: &str) -> Result<(String, Vec<Version>), Status> {
        let send = |mut part: PartClient<_>, request| async move { part.describe(request).await };
        let replies =
            self.ask_all(&GetManifestRequest { table: table.into() }, send, |reply| (reply.part, reply.parts)).await?;
        let ((url, first), mut known) = (&replies[0], lock(&self.known));
        let common = first
            .manifests
            .iter()
            .filter(|manifest| replies.iter().all(|(_, reply)| reply.manifests.contains(manifest)));
        let parse = |manifest: &bytes::Bytes| match known
            .get(table)
            .into_iter()
            .flatten()
            .find(|version| version.bytes() == manifest)
        {
            Some(version) => Ok(version.clone()),
            None => Version::parse(manifest.to_vec().into()).map_err(|error| part_down(url, error)),
        };
        let versions = common.map(parse).collect::<Result<Vec<_>, _>>()?;
        known.insert(table.into(), versions.clone());
        Ok((first.table.clone(), versions))
    }

    async fn version(&self, table: &str, digest: Digest) -> Result<Version, Status> {
        let find = |versions: &Vec<Version>| versions.iter().find(|version| version.digest() == digest).cloned();
        let known = lock(&self.known).get(table).and_then(find);
        match known {
            Some(version) => Ok(version),
            None => find(&self.versions(table).await?.1).ok_or_else(unknown_version),
        }
    }
}

/// Adds up the parts' sums, and finishes the answers.
fn combine(
    kernel: Kernel,
    version: &Version,
    request: &QueryRequest,
    rows: &Range<usize>,
    replies: &[(String, ScanResponse)],
) -> Result<Vec<Answer>, Status> {
    let scheme = version.scheme().scanning().map_err(wire::malformed)?;
    let mut all = vec![vec![0; rows.len() * scheme.row_sums()]; request.queries.len()];
    for (url, reply) in replies {
        if !Answer::are_whole(&reply.answers, &version.digest(), &request.queries)
            || reply.answers.iter().any(|answer| answer.body.len() != 4 * all[0].len())
        {
            return Err(part_down(url, "its answer is damaged"));
        }
        for (sums, answer) in all.iter_mut().zip(&reply.answers) {
            scheme.add_sums(
                sums,
                &answer.body.as_chunks().0.iter().map(|sum| u32::from_le_bytes(*sum)).collect::<Vec<_>>(),
            );
        }
    }
    Ok(request
        .queries
        .iter()
        .zip(all)
        .map(|(query, sums)| Answer::new(&version.digest(), query, scheme.finish_answer(kernel, &sums)))
        .collect())
}

#[tonic::async_trait]
impl Lookup for Front {
    type GetHintStream = HintStream;

    async fn get_manifest(
        &self,
        request: Request<GetManifestRequest>,
    ) -> Result<Response<GetManifestResponse>, Status> {
        let (name, versions) = self.versions(&request.get_ref().table).await?;
        let manifest = versions.last().ok_or_else(no_version)?.bytes().clone();
        Ok(Response::new(GetManifestResponse { manifest, hints_url: self.hints_url.replace("{table}", &name) }))
    }

    /// Every part has every hint, so they take turns.
    async fn get_hint(&self, request: Request<GetHintRequest>) -> Result<Response<HintStream>, Status> {
        let (url, channel) = &self.parts[self.downloads.fetch_add(1, Ordering::Relaxed) % self.parts.len()];
        let request = dial::request(request.into_inner(), self.authorization.as_ref(), None);
        let open = async {
            let chunks = LookupClient::new(channel.clone()).get_hint(request).await;
            Ok(chunks.map_err(|status| blame(url, &status))?.into_inner().boxed())
        };
        self.gate.download(open).await.map(Response::new)
    }

    async fn query(&self, request: Request<QueryRequest>) -> Result<Response<QueryResponse>, Status> {
        let request = request.into_inner();
        let version = self.version(&request.table, digest(&request.manifest_digest)?).await?;
        let ((request, rows), kernel) = (checked(request, version.clone()).await?, self.kernel);
        let send = |mut part: PartClient<_>, request| async move { part.scan(request).await };
        let replies = self.ask_all(&request, send, |reply| (reply.part, reply.parts)).await?;
        let replies: Vec<_> = replies.into_iter().map(|(url, reply)| (url.to_owned(), reply)).collect();
        let respond = move || {
            Ok(QueryResponse {
                answers: combine(kernel, &version, &request, &rows, &replies)?,
                manifest_digest: request.manifest_digest,
            })
        };
        off_thread(true, respond).await.map(Response::new)
    }

    async fn evaluate(&self, request: Request<EvaluateRequest>) -> Result<Response<QueryResponse>, Status> {
        let version = self.version(&request.get_ref().table, digest(&request.get_ref().manifest_digest)?).await?;
        self.oprf.evaluate(version, Caller::of(&request), request.into_inner()).await.map(Response::new)
    }
}
