//! Following a daemon from version to version in the middle of a call.
//!
//! Whether and when a call is tried again depends only on what the daemon says of its versions.

use crate::error::Error;
use crate::timing::BackOff;
use crate::tracker::VersionTracker;

/// The retries of one call to a daemon that no longer holds the client's version, or doesn't yet.
pub(crate) struct VersionRetry<'a> {
    tracker: &'a VersionTracker,
    back_off: BackOff,
    /// The first retry needs no wait, since a version that has just been replaced is nothing unusual.
    is_first: bool,
}

impl<'a> VersionRetry<'a> {
    pub fn new(tracker: &'a VersionTracker) -> Self {
        Self { tracker, back_off: BackOff::new(tracker.daemon().connection().timeout()), is_first: true }
    }

    /// Readies another try after `error`, or returns the error to report.
    pub async fn recover_from(&mut self, mut error: Error) -> Result<(), Error> {
        let is_hint_collected = self.is_hint_collected(&error).await;
        while error.is_outdated() || (is_hint_collected && self.is_first) {
            let held = self.tracker.version().number();
            let offered = self.catch_up().await;
            let is_first = std::mem::replace(&mut self.is_first, false);
            let offered = match offered {
                Ok(offered) => offered,
                // The daemon has moved on again while the client was loading.
                Err(other) if other.is_outdated() && self.back_off.wait().await => continue,
                Err(other) => return Err(other),
            };
            if offered < held {
                self.tracker.daemon().connection().redial();
                error = Error::Behind { offered, held };
            } else if is_first {
                return Ok(());
            }
            return if self.back_off.wait().await { Ok(()) } else { Err(error) };
        }
        Err(error)
    }

    /// A hint that a CDN lacks for good, while the daemon has a later version, is one that has been collected.
    async fn is_hint_collected(&self, error: &Error) -> bool {
        matches!(error, Error::Download { .. })
            && self.is_first
            && self.tracker.refresh_cost().await.is_ok_and(|newest| newest.version > self.tracker.version().number())
    }

    /// Moves to the daemon's newest version if the client may, and returns the number that the daemon offered.
    async fn catch_up(&self) -> Result<u64, Error> {
        if !self.tracker.is_manual() {
            return Ok(self.tracker.refresh().await?.daemons_number);
        }
        let own = self.tracker.version();
        let destination = self.tracker.destination().await?;
        if destination.offer.version.digest() != own.digest() {
            return Err(Error::RefreshNeeded);
        }
        Ok(destination.daemons_number)
    }
}
