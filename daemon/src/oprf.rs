//! The OPRF of key-blinded tables. Each evaluation lets a client read one key, so they are rationed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Instant;

use sotto_pir::blind::{BlindKey, ELEMENT};
use sotto_schemas::wire::{self, Answer, EvaluateRequest, QueryResponse, Reason};
use sotto_schemas::{BlindKeyId, Version};
use tonic::Status;

use crate::gate::Caller;
use crate::{Config, accounts, lock};

const HOUR: f64 = 3600.0;

pub(crate) struct Oprf {
    keys: Vec<(BlindKeyId, BlindKey)>,
    hourly: f64,
    /// What each caller had left, and when. It comes back evenly, up to an hour's worth.
    allowances: Mutex<HashMap<Caller, (f64, Instant)>>,
    state: Option<PathBuf>,
}

impl Oprf {
    pub fn new(config: &Config) -> Self {
        let keys = config.blind_keys.iter().map(|key| (BlindKeyId::of(key), key.clone())).collect();
        Self {
            keys,
            hourly: config.limits.oprf_calls as f64,
            allowances: Mutex::default(),
            state: config.state.clone(),
        }
    }

    /// A version's key if it has one, or why the daemon can't serve it.
    pub fn key(&self, version: &Version) -> Result<Option<&BlindKey>, String> {
        let find = |wanted| self.keys.iter().find(|(id, _)| *id == wanted).map(|(_, key)| key).ok_or(wanted);
        version.manifest().blind_key.map(find).transpose().map_err(|id| {
            format!("version {} is blinded with the key {id}, which the daemon lacks\n  help: pass the build's file to --blind-key", version.number())
        })
    }

    fn spend(&self, caller: Caller, count: usize) -> Result<(), Status> {
        let (mut allowances, now) = (lock(&self.allowances), Instant::now());
        let (left, then) = allowances.entry(caller).or_insert((self.hourly, now));
        (*left, *then) = ((*left + (now - *then).as_secs_f64() * self.hourly / HOUR).min(self.hourly), now);
        if *left < count as f64 {
            return Err(Reason::RateLimited.status(format!(
                "this caller may look up {} keys an hour, and has {} left",
                self.hourly,
                left.floor()
            )));
        }
        *left -= count as f64;
        Ok(())
    }

    pub async fn evaluate(
        &self,
        version: Version,
        caller: Caller,
        request: EvaluateRequest,
    ) -> Result<QueryResponse, Status> {
        let key = self
            .key(&version)
            .map_err(Status::failed_precondition)?
            .ok_or_else(|| wire::malformed("the version's keys aren't blinded"))?
            .clone();
        let (count, queries, digest) = (request.queries.len(), request.queries, version.digest());
        if !(1..=wire::MAX_SMALL_BATCH).contains(&count) || queries.iter().any(|query| query.len() != ELEMENT) {
            return Err(wire::malformed(format!(
                "a request holds 1 to {} elements of {ELEMENT} bytes",
                wire::MAX_SMALL_BATCH
            )));
        }
        self.spend(caller, count)?;
        accounts::charge(&self.state, &version, caller, &queries, move |usage| usage.oprf_calls += count as u64)
            .await?;
        let evaluate = move || {
            queries
                .iter()
                .map(|query| Ok(Answer::new(&digest, query, key.evaluate(query).map_err(wire::malformed)?.into())))
                .collect()
        };
        Ok(QueryResponse {
            answers: crate::service::off_thread(count > 1, evaluate).await?,
            manifest_digest: request.manifest_digest,
        })
    }
}
