//! Following a daemon from version to version in the middle of a call.

use std::sync::Arc;

use crate::client::Shared;
use crate::platform::BackOff;
use crate::{Error, Refresh};

/// Following a daemon that no longer holds the client's version, or doesn't yet.
pub(crate) struct Chase<'a> {
    client: &'a Arc<Shared>,
    back_off: BackOff,
    is_first: bool,
}

impl<'a> Chase<'a> {
    pub fn new(client: &'a Arc<Shared>) -> Self {
        Self { client, back_off: BackOff::new(client.options.timeout), is_first: true }
    }

    /// Readies another try after `error`, or returns the error to report.
    pub async fn follow(&mut self, mut error: Error) -> Result<(), Error> {
        let client = self.client;
        // A hint that a CDN lacks for good is one of a version that has been collected.
        let is_gone = matches!(error, Error::Download { .. })
            && self.is_first
            && client
                .refresh_cost()
                .await
                .is_ok_and(|newest| newest.version > client.position().offer.version.number());
        while error.is_outdated() || is_gone && self.is_first {
            let own = client.position().offer.version;
            let held = own.number();
            let offered = match client.options.refresh {
                Refresh::Manual => match client.newest().await? {
                    (offer, offered) if offer.version.digest() == own.digest() => Ok(offered),
                    _ => Err(Error::RefreshNeeded),
                },
                _ => client.refresh().await.map(|(_, offered)| offered),
            };
            let is_first = std::mem::take(&mut self.is_first);
            match offered {
                Ok(offered) if offered >= held && is_first => return Ok(()),
                Ok(offered) if offered < held => {
                    client.daemon.redial();
                    error = Error::Behind { offered, held };
                }
                Ok(_) => {}
                Err(other) if other.is_outdated() && self.back_off.wait().await => continue,
                Err(other) => return Err(other),
            }
            return if self.back_off.wait().await { Ok(()) } else { Err(error) };
        }
        Err(error)
    }
}
