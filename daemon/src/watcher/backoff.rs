//! When a version that failed to load is tried again.

use std::time::{Duration, Instant};

use sotto_schemas::Digest;

/// The longest that a version is left alone between two tries.
const MAX_REST: Duration = Duration::from_mins(5);

/// The exponential backoff of one version. Each try may download much, so the version is left alone for as long as it
/// has been failing, up to [`MAX_REST`].
#[derive(Clone, Copy)]
pub(super) struct Backoff {
    /// The digest of the version's manifest.
    pub version: Digest,
    /// When the first try began.
    pub first_try: Instant,
    /// When the latest try ended.
    pub last_failure: Instant,
}

impl Backoff {
    /// Whether it is still too early for another try.
    pub fn is_resting(&self, now: Instant) -> bool {
        let rest = (self.last_failure - self.first_try).min(MAX_REST);
        now - self.last_failure < rest
    }
}
