//! The gRPC protocol: its generated types, its limits and its typed refusals.

use sotto_pir::scheme::ScanScheme;
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

use crate::Digest;

#[allow(missing_docs, clippy::all)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/sotto.v1.rs"));
}

pub use generated::*;

/// The most queries in one request.
pub const MAX_BATCH: usize = 32;
/// The most bytes of queries, or of answers, in one message. The largest query has 8 MiB and the largest answer 6.
pub const MAX_PAYLOAD: usize = 16 << 20;
/// The limit that both sides set on a message, in place of gRPC's 4 MiB.
pub const MAX_MESSAGE: usize = MAX_PAYLOAD + (64 << 10);
/// The most bytes of a hint in one message.
pub const HINT_CHUNK: usize = 1 << 20;
/// HTTP/2's flow-control window. The default throttles large messages on long links.
pub const WINDOW: u32 = 8 << 20;

/// How many queries of a version fit one request.
pub fn batch_limit(scheme: &dyn ScanScheme) -> usize {
    (MAX_PAYLOAD / scheme.query_bytes().max(scheme.answer_bytes()).max(1)).clamp(1, MAX_BATCH)
}

/// The digest that ties an answer to its version and query.
pub fn answer_digest(manifest: &Digest, query: &[u8], body: &[u8]) -> Digest {
    let mut hasher = blake3::Hasher::new_derive_key("sotto answer v1");
    hasher.update(&manifest.0).update(&(query.len() as u64).to_le_bytes()).update(query).update(body);
    hasher.finalize().into()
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
}

const TRAILER: &str = "sotto-reason";

impl Reason {
    const ALL: [Self; 6] = [
        Self::UnknownTable,
        Self::NoVersion,
        Self::UnknownVersion,
        Self::UnknownHint,
        Self::Malformed,
        Self::Overloaded,
    ];

    fn on_the_wire(self) -> (&'static str, Code) {
        match self {
            Self::UnknownTable => ("unknown-table", Code::NotFound),
            Self::NoVersion => ("no-version", Code::Unavailable),
            Self::UnknownVersion => ("unknown-version", Code::FailedPrecondition),
            Self::UnknownHint => ("unknown-hint", Code::NotFound),
            Self::Malformed => ("malformed", Code::InvalidArgument),
            Self::Overloaded => ("overloaded", Code::ResourceExhausted),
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
