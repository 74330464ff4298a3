//! The gRPC service. It checks each request before any work is done for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use sotto_schemas::Digest;
use sotto_schemas::wire::lookup_server::Lookup;
use sotto_schemas::wire::{self, GetHintRequest, GetHintResponse, GetManifestRequest, GetManifestResponse};
use sotto_schemas::wire::{QueryRequest, QueryResponse, Reason};
use tonic::{Request, Response, Status};

use crate::catalog::Catalog;
use crate::scanner::Scanner;

pub(crate) struct Service {
    pub tables: BTreeMap<String, Arc<Catalog>>,
    pub hints_url: String,
    pub scanner: Scanner,
}

impl Service {
    fn table(&self, name: &str) -> Result<&Catalog, Status> {
        let only = self.tables.values().next().filter(|_| name.is_empty() && self.tables.len() == 1);
        only.or_else(|| self.tables.get(name)).map(|catalog| &**catalog).ok_or_else(|| {
            let names: Vec<&str> =
                self.tables.keys().map(|name| if name.is_empty() { "(unnamed)" } else { name }).collect();
            Reason::UnknownTable.status(format!("the daemon serves no such table; it has: {}", names.join(", ")))
        })
    }
}

fn digest(bytes: &[u8]) -> Result<Digest, Status> {
    bytes.try_into().map(Digest).map_err(|_| Reason::Malformed.status("a digest has 32 bytes"))
}

#[tonic::async_trait]
impl Lookup for Service {
    type GetHintStream = BoxStream<'static, Result<GetHintResponse, Status>>;

    async fn get_manifest(
        &self,
        request: Request<GetManifestRequest>,
    ) -> Result<Response<GetManifestResponse>, Status> {
        let table = &request.get_ref().table;
        let newest =
            self.table(table)?.newest().ok_or_else(|| Reason::NoVersion.status("the table has no version yet"))?;
        let name =
            if table.is_empty() && self.tables.len() == 1 { self.tables.keys().next().unwrap_or(table) } else { table };
        let hints_url = self.hints_url.replace("{table}", name);
        Ok(Response::new(GetManifestResponse { manifest: newest.version.bytes().clone(), hints_url }))
    }

    async fn get_hint(&self, request: Request<GetHintRequest>) -> Result<Response<Self::GetHintStream>, Status> {
        let request = request.get_ref();
        let hint = self.table(&request.table)?.hint(&digest(&request.digest)?);
        let hint = hint.ok_or_else(|| Reason::UnknownHint.status("the daemon holds no such hint"))?;
        if request.offset > hint.len() as u64 {
            return Err(Reason::Malformed.status("the offset is past the hint's end"));
        }
        let starts = (request.offset as usize..hint.len()).step_by(wire::HINT_CHUNK);
        let chunk = move |start| GetHintResponse { data: hint.slice(start..hint.len().min(start + wire::HINT_CHUNK)) };
        Ok(Response::new(stream::iter(starts).map(chunk).map(Ok).boxed()))
    }

    async fn query(&self, request: Request<QueryRequest>) -> Result<Response<QueryResponse>, Status> {
        let QueryRequest { table, manifest_digest, partition, queries } = request.into_inner();
        let held = self.table(&table)?.find(&digest(&manifest_digest)?);
        let held = held.ok_or_else(|| Reason::UnknownVersion.status("the daemon doesn't hold this version"))?;
        let (limit, length) = (wire::batch_limit(held.version.scheme()), held.version.scheme().query_bytes());
        if partition != 0 {
            return Err(Reason::Malformed.status("the version has only partition 0"));
        } else if !(1..=limit).contains(&queries.len()) {
            return Err(Reason::Malformed.status(format!("a request for this version holds 1 to {limit} queries")));
        } else if let Some(query) = queries.iter().find(|query| query.len() != length) {
            return Err(Reason::Malformed
                .status(format!("a query has {} bytes, but this version's have {length}", query.len())));
        }
        Ok(Response::new(QueryResponse { manifest_digest, answers: self.scanner.answer(held, queries).await? }))
    }
}
