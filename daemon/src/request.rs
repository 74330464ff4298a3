//! Checking what a request holds, in the same way on a daemon with tables and on a front.

use std::ops::Range;

use sotto_schemas::wire::{QueryRequest, Reason};
use sotto_schemas::{Digest, Version};
use tonic::Status;

use crate::blocking::{self, Effort};

/// The digest in a request's field.
pub(crate) fn parse_digest(bytes: &[u8]) -> Result<Digest, Status> {
    bytes.try_into().map(Digest).map_err(|_| Reason::Malformed.status("a digest has 32 bytes"))
}

/// Returns the request with the rows that it asks for, if it is a legal one for the version.
pub(crate) async fn check_queries(
    request: QueryRequest,
    version: Version,
) -> Result<(QueryRequest, Range<usize>), Status> {
    // Only a ring's ciphertexts take more than a look at their length.
    let effort = if version.scheme().hinted(0).is_some() { Effort::Brief } else { Effort::Long };
    blocking::run(effort, move || {
        let rows = request.check(&version)?;
        Ok((request, rows))
    })
    .await
}

/// The refusal of a request that names a version which the daemon doesn't have.
pub(crate) fn unknown_version() -> Status {
    Reason::UnknownVersion.status("the daemon doesn't hold this version")
}

/// The refusal of a request for the newest version of a table that has none.
pub(crate) fn no_version() -> Status {
    Reason::NoVersion.status("the table has no version yet, or its first is still being loaded")
}
