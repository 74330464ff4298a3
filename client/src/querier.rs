//! One exchange with the daemon in a scheme that scans: queries out, and what they retrieved back.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use sotto_pir::KeyHash;
use sotto_pir::scheme::Retrieval;

use crate::daemon::Daemon;
use crate::daemon::connection::Retries;
use crate::error::Error;
use crate::partition_client::{PartitionClient, PreparedQueries};
use crate::platform::{Effort, Threads};
use crate::traffic::TrafficMeter;

/// Answers of up to this many bytes together are received without a change of thread.
const SMALL_ANSWER_BYTES: usize = 64 << 10;

/// Sends queries, and counts them.
pub(crate) struct Querier {
    pub daemon: Arc<Daemon>,
    pub threads: Threads,
    pub meter: TrafficMeter,
}

impl Querier {
    /// Aims a query at each key, and sends them in one request, for these `rows` or else all. It decodes no record.
    pub async fn ask(
        &self,
        client: &PartitionClient,
        prepared: PreparedQueries,
        keys: &[KeyHash],
        rows: Option<&Range<usize>>,
    ) -> Result<Vec<Retrieval>, Error> {
        let mut queries = Vec::new();
        let mut pending = Vec::new();
        for (prepared, key) in prepared.into_iter().zip(keys) {
            let (query, pending_answer) = prepared.aim(key)?;
            queries.push(Bytes::from(query));
            pending.push(pending_answer);
        }

        let answers = self.daemon.answers(&client.partition, &queries, rows, Retries::Automatic).await?;
        self.meter.count_lookups(queries.len(), &queries, &answers);

        let effort = Effort::of(answers.iter().map(Bytes::len).sum(), SMALL_ANSWER_BYTES);
        let receive = move || -> Result<Vec<Retrieval>, sotto_pir::Error> {
            pending.into_iter().zip(answers).map(|(pending, answer)| pending.receive(&answer)).collect()
        };
        Ok(effort.run(&self.threads, receive).await??)
    }
}
