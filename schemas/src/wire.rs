//! The gRPC protocol: its generated types, its limits and its typed refusals.

use std::ops::Range;

use bytes::Bytes;
use sotto_pir::scheme::{ScanScheme, Scheme};
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use crate::{Digest, Version};

#[allow(missing_docs, clippy::all)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/sotto.v1.rs"));
}

pub use generated::*;

/// The protocol as gRPC reflection describes it.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The most queries in one request.
pub const MAX_BATCH: usize = 32;
/// The most queries in a request that needs no scan.
pub const MAX_SMALL_BATCH: usize = 1024;
/// The most bytes of queries, or of answers, in one message. A longer answer is asked for in [`pieces`].
pub const MAX_PAYLOAD: usize = 16 << 20;
/// The limit that both sides set on a message, in place of gRPC's 4 MiB.
pub const MAX_MESSAGE: usize = MAX_PAYLOAD + (64 << 10);
/// The bytes of a hint, or of a set-up, in one message.
pub const HINT_CHUNK: usize = 256 << 10;
/// HTTP/2's flow-control window. The default throttles large messages on long links.
pub const WINDOW: u32 = 8 << 20;

/// How many queries of a version fit one request.
pub fn batch_limit(scheme: &dyn Scheme) -> usize {
    (MAX_PAYLOAD / scheme.query_bytes().max(scheme.answer_bytes()).max(1)).clamp(1, MAX_BATCH)
}

/// The rows of the requests that a lookup makes with the same query, if its answer is too long for one.
pub fn pieces(scheme: &dyn ScanScheme) -> Option<Vec<Range<usize>>> {
    let step = (MAX_PAYLOAD / scheme.region_bytes(&(0..1)).filter(|_| scheme.answer_bytes() > MAX_PAYLOAD)?).max(1);
    Some((0..scheme.rows()).step_by(step).map(|first| first..scheme.rows().min(first + step)).collect())
}

/// How many entries of a copy, of this length, fit one answer.
pub fn fetch_limit(entry_bytes: usize) -> usize {
    (MAX_PAYLOAD / entry_bytes).min(MAX_SMALL_BATCH)
}

/// The refusal of a request that holds something other than the version takes.
pub fn malformed(problem: impl ToString) -> Status {
    Reason::Malformed.status(problem.to_string())
}

/// The digest that ties an answer to its version and query.
fn answer_digest(manifest: &Digest, query: &[u8], body: &[u8]) -> Digest {
    let mut hasher = blake3::Hasher::new_derive_key("sotto answer v1");
    hasher.update(&manifest.0).update(&(query.len() as u64).to_le_bytes()).update(query).update(body);
    hasher.finalize().into()
}

impl QueryRequest {
    /// The rows that it asks for, if it is a legal request for this version.
    pub fn check(&self, version: &Version) -> Result<Range<usize>, Status> {
        let (scheme, first) = (version.scheme().scanning().map_err(malformed)?, self.first_row as usize);
        let (limit, length, region) =
            (batch_limit(scheme), scheme.query_bytes(), first..first.saturating_add(self.rows as usize));
        let problem = if self.partition >= version.manifest().partitions() {
            "the version has no such partition".into()
        } else if !(1..=limit).contains(&self.queries.len()) {
            format!("a request for this version holds 1 to {limit} queries")
        } else if let Some(query) = self.queries.iter().find(|query| query.len() != length) {
            format!("a query has {} bytes, but this version's have {length}", query.len())
        } else if let Some(error) = self.queries.iter().find_map(|query| scheme.check_query(query).err()) {
            error.to_string()
        } else if region == (0..0) && scheme.answer_bytes() <= MAX_PAYLOAD {
            return Ok(0..scheme.rows());
        } else if scheme.region_bytes(&region).is_some_and(|bytes| bytes <= MAX_PAYLOAD) {
            return Ok(region);
        } else {
            "this version can't answer for those rows".into()
        };
        Err(malformed(problem))
    }
}

impl Answer {
    /// An answer with its digest.
    pub fn new(manifest: &Digest, query: &[u8], body: Vec<u8>) -> Self {
        Self { digest: answer_digest(manifest, query, &body).0.to_vec().into(), body: body.into() }
    }

    /// Whether there is an answer for each query, and each fits its digest.
    pub fn are_whole(answers: &[Self], manifest: &Digest, queries: &[Bytes]) -> bool {
        let is_whole =
            |(answer, query): (&Self, &Bytes)| answer.digest[..] == answer_digest(manifest, query, &answer.body).0;
        answers.len() == queries.len() && answers.iter().zip(queries).all(is_whole)
    }
}

/// The innermost cause of a failed call, which is the one that says what happened.
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

/// Why a daemon refused a call. This is the one place that maps refusals to status codes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// It serves no table of that name.
    UnknownTable,
    /// The table's store has no version yet.
    NoVersion,
    /// It doesn't hold that version.
    UnknownVersion,
    /// No version that it holds has that hint.
    UnknownHint,
    /// A field has the wrong length or is out of range.
    Malformed,
    /// Its queue is full.
    Overloaded,
    /// The call has no token that it knows.
    Unauthenticated,
    /// It can't get an answer from one of its parts.
    PartDown,
    /// It is a part and was asked as a whole, or the other way round.
    WrongRole,
    /// The caller has used up its OPRF calls for now.
    RateLimited,
    /// It has no such copy for this caller.
    UnknownCopy,
    /// Another copy would pass its quota.
    NoRoom,
}

/// The trailer that holds the reason.
pub const TRAILER: &str = "sotto-reason";

impl Reason {
    const ALL: [Self; 12] = [
        Self::UnknownTable,
        Self::NoVersion,
        Self::UnknownVersion,
        Self::UnknownHint,
        Self::Malformed,
        Self::Overloaded,
        Self::Unauthenticated,
        Self::PartDown,
        Self::WrongRole,
        Self::RateLimited,
        Self::UnknownCopy,
        Self::NoRoom,
    ];

    fn on_the_wire(self) -> (&'static str, Code) {
        match self {
            Self::UnknownTable => ("unknown-table", Code::NotFound),
            Self::NoVersion => ("no-version", Code::Unavailable),
            Self::UnknownVersion => ("unknown-version", Code::FailedPrecondition),
            Self::UnknownHint => ("unknown-hint", Code::NotFound),
            Self::Malformed => ("malformed", Code::InvalidArgument),
            Self::Overloaded => ("overloaded", Code::ResourceExhausted),
            Self::Unauthenticated => ("unauthenticated", Code::Unauthenticated),
            Self::PartDown => ("part-down", Code::Unavailable),
            Self::WrongRole => ("wrong-role", Code::FailedPrecondition),
            Self::RateLimited => ("rate-limited", Code::ResourceExhausted),
            Self::UnknownCopy => ("unknown-copy", Code::NotFound),
            Self::NoRoom => ("no-room", Code::ResourceExhausted),
        }
    }

    /// The status for this reason.
    pub fn status(self, message: impl Into<String>) -> Status {
        let (name, code) = self.on_the_wire();
        let mut status = Status::new(code, message);
        status.metadata_mut().insert(TRAILER, MetadataValue::from_static(name));
        status
    }

    /// The reason in a status, if a daemon gave one.
    pub fn of(status: &Status) -> Option<Self> {
        let name = status.metadata().get(TRAILER)?;
        Self::ALL.into_iter().find(|reason| name == reason.on_the_wire().0)
    }
}
