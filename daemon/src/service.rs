//! The gRPC services of a daemon that has tables. They check each request before any work is done for it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use sotto_schemas::wire::lookup_server::Lookup;
use sotto_schemas::wire::part_server::Part;
use sotto_schemas::wire::{self, Answer, DescribeResponse, GetHintRequest, GetHintResponse, GetManifestRequest};
use sotto_schemas::wire::{EvaluateRequest, GetManifestResponse, QueryRequest, QueryResponse, Reason, ScanResponse};
use sotto_schemas::{Digest, Version};
use tonic::{Request, Response, Status};

use crate::Share;
use crate::catalog::{Catalog, Held};
use crate::copies::Folder;
use crate::gate::{Caller, Gate};
use crate::oprf::Oprf;
use crate::scanner::{Scan, Scanner};

pub(crate) struct Service {
    pub tables: BTreeMap<String, Arc<Catalog>>,
    pub share: Option<Share>,
    pub hints_url: String,
    pub scanner: Scanner,
    pub gate: Arc<Gate>,
    pub oprf: Arc<Oprf>,
    pub copies: Option<Arc<Folder>>,
    pub state: Option<std::path::PathBuf>,
}

pub(crate) type HintStream = BoxStream<'static, Result<GetHintResponse, Status>>;

pub(crate) fn digest(bytes: &[u8]) -> Result<Digest, Status> {
    bytes.try_into().map(Digest).map_err(|_| Reason::Malformed.status("a digest has 32 bytes"))
}

pub(crate) fn unknown_version() -> Status {
    Reason::UnknownVersion.status("the daemon doesn't hold this version")
}

/// Does work that computes or reads a disk, away from the async threads if it `is_long`.
pub(crate) async fn off_thread<T: Send + 'static>(
    is_long: bool,
    work: impl FnOnce() -> Result<T, Status> + Send + 'static,
) -> Result<T, Status> {
    if is_long {
        tokio::task::spawn_blocking(work).await.map_err(|error| Status::internal(error.to_string()))?
    } else {
        work()
    }
}

/// The request with the rows that it asks for, if it is a legal one.
pub(crate) async fn checked(request: QueryRequest, version: Version) -> Result<(QueryRequest, Range<usize>), Status> {
    // Only a ring's ciphertexts take more than a look at their length.
    off_thread(version.scheme().hinted(0).is_none(), move || request.check(&version).map(|rows| (request, rows))).await
}

pub(crate) fn no_version() -> Status {
    Reason::NoVersion.status("the table has no version yet, or its first is still being loaded")
}

impl Service {
    fn table(&self, name: &str) -> Result<(&String, &Arc<Catalog>), Status> {
        let only = self.tables.iter().next().filter(|_| name.is_empty() && self.tables.len() == 1);
        only.or_else(|| self.tables.get_key_value(name)).ok_or_else(|| {
            let names: Vec<&str> =
                self.tables.keys().map(|name| if name.is_empty() { "(unnamed)" } else { name }).collect();
            Reason::UnknownTable.status(format!("the daemon serves no such table; it has: {}", names.join(", ")))
        })
    }

    fn as_whole(&self) -> Result<(), Status> {
        let refuse = |Share { index, count }| {
            Err(Reason::WrongRole.status(format!("this daemon has only part {} of {count}; ask its front", index + 1)))
        };
        self.share.map_or(Ok(()), refuse)
    }

    fn as_part(&self) -> Result<(u32, u32), Status> {
        let share = self.share.ok_or_else(|| Reason::WrongRole.status("this daemon was started without --part"))?;
        Ok((share.index as u32, share.count as u32))
    }

    pub fn held(&self, table: &str, manifest: &[u8]) -> Result<Arc<Held>, Status> {
        self.table(table)?.1.find(&digest(manifest)?).ok_or_else(unknown_version)
    }

    async fn answers(&self, request: QueryRequest) -> Result<Vec<Answer>, Status> {
        let held = self.held(&request.table, &request.manifest_digest)?;
        let (QueryRequest { partition, queries, .. }, rows) = checked(request, held.version.clone()).await?;
        self.scanner.answer(Scan { held, partition, rows, queries, share: self.share }).await
    }
}

#[tonic::async_trait]
impl Lookup for Service {
    type GetHintStream = HintStream;

    async fn get_manifest(
        &self,
        request: Request<GetManifestRequest>,
    ) -> Result<Response<GetManifestResponse>, Status> {
        self.as_whole()?;
        let (name, catalog) = self.table(&request.get_ref().table)?;
        let manifest = catalog.newest().ok_or_else(no_version)?.version.bytes().clone();
        Ok(Response::new(GetManifestResponse { manifest, hints_url: self.hints_url.replace("{table}", name) }))
    }

    async fn get_hint(&self, request: Request<GetHintRequest>) -> Result<Response<HintStream>, Status> {
        let request = request.get_ref();
        let hint = self.table(&request.table)?.1.hint(&digest(&request.digest)?);
        let hint = hint.ok_or_else(|| Reason::UnknownHint.status("the daemon holds no such hint"))?;
        if request.offset > hint.len() as u64 {
            return Err(Reason::Malformed.status("the offset is past the hint's end"));
        }
        let starts = (request.offset as usize..hint.len()).step_by(wire::HINT_CHUNK);
        let chunk = move |start| GetHintResponse { data: hint.slice(start..hint.len().min(start + wire::HINT_CHUNK)) };
        self.gate.download(async { Ok(stream::iter(starts).map(chunk).map(Ok).boxed()) }).await.map(Response::new)
    }

    async fn evaluate(&self, request: Request<EvaluateRequest>) -> Result<Response<QueryResponse>, Status> {
        self.as_whole()?;
        let version = self.held(&request.get_ref().table, &request.get_ref().manifest_digest)?.version.clone();
        self.oprf.evaluate(version, Caller::of(&request), request.into_inner()).await.map(Response::new)
    }

    async fn query(&self, request: Request<QueryRequest>) -> Result<Response<QueryResponse>, Status> {
        self.as_whole()?;
        let manifest_digest = request.get_ref().manifest_digest.clone();
        Ok(Response::new(QueryResponse { answers: self.answers(request.into_inner()).await?, manifest_digest }))
    }
}

#[tonic::async_trait]
impl Part for Service {
    async fn describe(&self, request: Request<GetManifestRequest>) -> Result<Response<DescribeResponse>, Status> {
        let ((part, parts), (name, catalog)) = (self.as_part()?, self.table(&request.get_ref().table)?);
        let manifests = catalog.held().iter().map(|held| held.version.bytes().clone()).collect();
        Ok(Response::new(DescribeResponse { part, parts, manifests, table: name.clone() }))
    }

    async fn scan(&self, request: Request<QueryRequest>) -> Result<Response<ScanResponse>, Status> {
        let (part, parts) = self.as_part()?;
        Ok(Response::new(ScanResponse { part, parts, answers: self.answers(request.into_inner()).await? }))
    }
}
