//! The gRPC protocol: its generated types, its limits and its typed refusals.

use std::ops::Range;

use bytes::Bytes;
use sotto_pir::scheme::ScanScheme;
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
/// The most bytes of queries, or of answers, in one message. The largest query has 8 MiB and the largest answer 6.
pub const MAX_PAYLOAD: usize = 16 << 20;
/// The limit that both sides set on a message, in place of gRPC's 4 MiB.
pub const MAX_MESSAGE: usize = MAX_PAYLOAD + (64 << 10);
/// The most bytes of a hint in one message.
pub const HINT_CHUNK: usize = 256 << 10;
/// HTTP/2's flow-control window. The default throttles large messages on long links.
pub const WINDOW: u32 = 8 << 20;

/// How many queries of a version fit one request.
pub fn batch_limit(scheme: &dyn ScanScheme) -> usize {
    (MAX_PAYLOAD / scheme.query_bytes().max(scheme.answer_bytes()).max(1)).clamp(1, MAX_BATCH)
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
        let (scheme, first) = (version.scheme(), self.first_row as usize);
        let (limit, length, region) =
            (batch_limit(scheme), scheme.query_bytes(), first..first.saturating_add(self.rows as usize));
        let problem = if self.partition != 0 {
            "the version has only partition 0".into()
        } else if !(1..=limit).contains(&self.queries.len()) {
            format!("a request for this version holds 1 to {limit} queries")
        } else if let Some(query) = self.queries.iter().find(|query| query.len() != length) {
            format!("a query has {} bytes, but this version's have {length}", query.len())
        } else if region == (0..0) {
            return Ok(0..version.layout().rows());
        } else if scheme.region_bytes(&region).is_some() {
            return Ok(region);
        } else {
            "this version can't answer for those rows".into()
        };
        Err(Reason::Malformed.status(problem))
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
}

/// The trailer that holds the reason.
pub const TRAILER: &str = "sotto-reason";

impl Reason {
    const ALL: [Self; 9] = [
        Self::UnknownTable,
        Self::NoVersion,
        Self::UnknownVersion,
        Self::UnknownHint,
        Self::Malformed,
        Self::Overloaded,
        Self::Unauthenticated,
        Self::PartDown,
        Self::WrongRole,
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
