//! A front's calls to its parts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::future::try_join_all;
use sotto_schemas::dial::{self, Credentials};
use sotto_schemas::wire::lookup_client::LookupClient;
use sotto_schemas::wire::part_client::PartClient;
use sotto_schemas::wire::{self, DescribeResponse, GetHintRequest, GetManifestRequest};
use sotto_schemas::wire::{QueryRequest, Reason, ScanResponse};
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

use crate::error::ConfigError;
use crate::share::Share;
use crate::turns::HintStream;

/// The longest message that a front takes from a part, whose sums are up to four times as long as the answer.
const MAX_PART_MESSAGE: usize = 4 * wire::MAX_MESSAGE;
/// The keep-alive interval. A part that doesn't answer a ping for this long is down, whatever its machine says.
const PING: Duration = Duration::from_secs(5);

/// The connections to all of a front's parts, of which there is at least one.
pub(super) struct Parts {
    parts: Vec<Part>,
    /// The header that carries the front's token.
    authorization: Option<AsciiMetadataValue>,
    /// How many downloads have been asked for, which says whose turn the next one is.
    downloads: AtomicUsize,
}

struct Part {
    url: Arc<str>,
    channel: Channel,
}

/// A part's reply, with the URL by which to blame that part.
pub(super) struct Reply<Message> {
    pub url: Arc<str>,
    pub message: Message,
}

/// The refusal of a call that the part at `url` has let down.
pub(super) fn part_down(url: &str, problem: impl std::fmt::Display) -> Status {
    Reason::PartDown.status(format!("the part at {url} failed: {problem}"))
}

impl Part {
    /// Prepares a connection, which is made at the first call.
    fn new(url: &str, credentials: &Credentials) -> Result<Self, ConfigError> {
        let endpoint = dial::url(url)
            .and_then(|url| credentials.endpoint(&url))
            .map_err(|reason| ConfigError::PartUrl { url: url.into(), reason })?;
        let channel = endpoint.http2_keep_alive_interval(PING).keep_alive_timeout(PING).connect_lazy();
        Ok(Self { url: url.into(), channel })
    }

    /// What this part's refusal means for the front's caller, who can't mend the front's own token or list of parts.
    fn blame(&self, status: &Status) -> Status {
        match Reason::of(status) {
            None | Some(Reason::Unauthenticated | Reason::WrongRole) => {
                if std::error::Error::source(status).is_some() {
                    part_down(&self.url, wire::root_cause(status))
                } else {
                    part_down(&self.url, status.message())
                }
            }
            Some(reason) => reason.status(status.message()),
        }
    }
}

impl Parts {
    pub fn new(urls: &[String], credentials: &Credentials) -> Result<Self, ConfigError> {
        Ok(Self {
            parts: urls.iter().map(|url| Part::new(url, credentials)).collect::<Result<_, _>>()?,
            authorization: credentials.authorization().map_err(ConfigError::PartsToken)?,
            downloads: AtomicUsize::new(0),
        })
    }

    /// Asks every part which versions of a table it holds.
    pub async fn describe(&self, table: &str) -> Result<Vec<Reply<DescribeResponse>>, Status> {
        let send = |mut client: PartClient<_>, request| async move { client.describe(request).await };
        let share_of = |reply: &DescribeResponse| Share { index: reply.part as usize, count: reply.parts as usize };
        self.ask_all(&GetManifestRequest { table: table.into() }, send, share_of).await
    }

    /// Asks every part for its sums for a request's queries.
    pub async fn scan(&self, request: &QueryRequest) -> Result<Vec<Reply<ScanResponse>>, Status> {
        let send = |mut client: PartClient<_>, request| async move { client.scan(request).await };
        let share_of = |reply: &ScanResponse| Share { index: reply.part as usize, count: reply.parts as usize };
        self.ask_all(request, send, share_of).await
    }

    /// A future that opens a hint's download from one part. Every part has every hint, so they take turns.
    pub fn open_hint(&self, request: GetHintRequest) -> impl Future<Output = Result<HintStream, Status>> {
        let part = &self.parts[self.downloads.fetch_add(1, Ordering::Relaxed) % self.parts.len()];
        let request = self.authorize(request);
        async move {
            let response = LookupClient::new(part.channel.clone()).get_hint(request).await;
            Ok(response.map_err(|status| part.blame(&status))?.into_inner().boxed())
        }
    }

    /// A request that bears the front's token.
    fn authorize<Message>(&self, message: Message) -> Request<Message> {
        dial::request(message, self.authorization.as_ref(), None)
    }

    /// Makes one call of every part, and returns the replies in the order of their shares. It fails unless those shares
    /// make up the whole.
    async fn ask_all<Question: Clone, Message, Call: Future<Output = Result<Response<Message>, Status>>>(
        &self,
        question: &Question,
        send: impl Fn(PartClient<Channel>, Request<Question>) -> Call,
        share_of: fn(&Message) -> Share,
    ) -> Result<Vec<Reply<Message>>, Status> {
        let mut calls = Vec::new();
        for part in &self.parts {
            let client = PartClient::new(part.channel.clone()).max_decoding_message_size(MAX_PART_MESSAGE);
            let call = send(client, self.authorize(question.clone()));
            calls.push(async move {
                match call.await {
                    Ok(response) => Ok(Reply { url: part.url.clone(), message: response.into_inner() }),
                    Err(status) => Err(part.blame(&status)),
                }
            });
        }
        let mut replies = try_join_all(calls).await?;
        replies.sort_by_key(|reply| {
            let share = share_of(&reply.message);
            (share.index, share.count)
        });

        let count = replies.len();
        for (index, reply) in replies.iter().enumerate() {
            let share = share_of(&reply.message);
            if share != (Share { index, count }) {
                let claim = format!("it is part {} of {}", share.index as u64 + 1, share.count);
                return Err(part_down(
                    &reply.url,
                    format!("{claim}, but --parts must name each of {count} parts once"),
                ));
            }
        }
        Ok(replies)
    }
}
