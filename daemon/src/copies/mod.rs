//! The clients' own copies of a table: setting one up, and fetching from it.

mod folder;
mod set_up;

use std::sync::Arc;

pub(crate) use folder::Folder;
use futures::stream::BoxStream;
use sotto_pir::blind::ELEMENT;
use sotto_pir::pai::{Pai, TAG};
use sotto_schemas::wire::copies_server::Copies;
use sotto_schemas::wire::{self, Answer, CopyName, FetchRequest, QueryResponse, SetUpRequest, SetUpResponse};
use tonic::{Request, Response, Status, Streaming};

use crate::accounts;
use crate::catalog::Held;
use crate::connection::Activity;
use crate::gate::Caller;
use crate::service::{Service, digest, off_thread};

fn copying(held: &Held) -> Result<&Pai, Status> {
    held.version.scheme().copying().ok_or_else(|| wire::malformed("this version's scheme has no copies"))
}

impl Service {
    /// The version of a copy, its folder, and its file's name.
    fn copy(&self, name: Option<CopyName>, caller: Caller) -> Result<(Arc<Held>, Arc<Folder>, String), Status> {
        let name = name.ok_or_else(|| wire::malformed("the request names no copy"))?;
        let held = self.held(&name.table, &name.manifest_digest)?;
        let folder = self.copies.clone().ok_or_else(|| wire::malformed("the daemon keeps no copies"))?;
        let file = folder::name(&held.version, caller, &digest(&name.secret)?);
        Ok((held, folder, file))
    }
}

#[tonic::async_trait]
impl Copies for Service {
    type SetUpStream = BoxStream<'static, Result<SetUpResponse, Status>>;

    async fn set_up(&self, request: Request<Streaming<SetUpRequest>>) -> Result<Response<Self::SetUpStream>, Status> {
        let (caller, call) = (Caller::of(&request), request.extensions().get().map(Activity::call));
        let mut incoming = request.into_inner();
        let (held, folder, name) = self.copy(incoming.message().await?.and_then(|first| first.start), caller)?;
        let (shuffle, turn) = (*copying(&held)?.shuffle(), self.gate.turn().await?);
        let (copy_bytes, limits, version) =
            (shuffle.copy_bytes(held.version.manifest().keys), folder.limits, held.version.clone());
        let room = off_thread(true, move || folder.reserve(name, &version, caller, copy_bytes, shuffle.pieces_bytes()))
            .await?;
        // Between its turns a client has much to compute.
        Ok(Response::new(set_up::start(
            shuffle,
            held.bodies(),
            room,
            incoming,
            limits.timeout.saturating_mul(4),
            (turn, call),
        )))
    }

    async fn fetch(&self, request: Request<FetchRequest>) -> Result<Response<QueryResponse>, Status> {
        let (caller, FetchRequest { copy, queries }) = (Caller::of(&request), request.into_inner());
        let (held, folder, name) = self.copy(copy, caller)?;
        let (pai, manifest, count) = (copying(&held)?, held.version.digest(), queries.len());
        let (entry_bytes, length) = (pai.shuffle().entry_bytes(), if pai.is_chargeable() { ELEMENT } else { TAG });
        if !(1..=wire::fetch_limit(entry_bytes)).contains(&count) || queries.iter().any(|query| query.len() != length) {
            return Err(wire::malformed(format!(
                "a request for this version holds 1 to {} queries of {length} bytes",
                wire::fetch_limit(entry_bytes)
            )));
        }
        let (key, asked) =
            (self.oprf.key(&held.version).ok().flatten().filter(|_| pai.is_chargeable()).cloned(), queries.clone());
        let copy_bytes = pai.shuffle().copy_bytes(held.version.manifest().keys);
        let fetch = move || {
            let copy = folder.open(&name, copy_bytes, entry_bytes)?;
            let answer = |query: &bytes::Bytes| {
                let tag =
                    key.as_ref().map_or_else(|| Ok(std::array::from_fn(|index| query[index])), |key| key.tag(query));
                Ok(Answer::new(&manifest, query, copy.find(tag.map_err(wire::malformed)?)?.unwrap_or_default()))
            };
            asked.iter().map(answer).collect::<Result<Vec<_>, Status>>()
        };
        // One small lookup takes less time than handing it to another thread would.
        let answers = off_thread(count > pai.ways() || entry_bytes > 16 << 10, fetch).await?;
        let hits = answers.iter().filter(|answer| !answer.body.is_empty()).count() as u64;
        let add = move |usage: &mut accounts::Usage| {
            (usage.lookups, usage.hits) = (usage.lookups + count as u64, usage.hits + hits)
        };
        accounts::charge(&self.state, &held.version, caller, &queries, add).await?;
        Ok(Response::new(QueryResponse { answers, manifest_digest: manifest.0.to_vec().into() }))
    }
}
