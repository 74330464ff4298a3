//! What differs between a program and a web page: the transport, downloads, storage, timers and threads.

#[cfg_attr(not(target_family = "wasm"), path = "native.rs")]
#[cfg_attr(target_family = "wasm", path = "web.rs")]
mod this;

use std::time::Duration;

use futures::future::{Either, select};
#[cfg(target_family = "wasm")]
pub use this::{Browser, set_browser};
pub(crate) use this::{Chunks, Platform, Transport, chunks, dial, sleep, spawn};

/// A download's bytes, and the offset at which they start.
pub(crate) type Opened = (u64, Chunks);

/// Why a download didn't start.
pub(crate) enum Refusal {
    /// The HTTP status.
    Status(u16),
    Network(String),
}

/// The work's result, or `None` if it took too long.
pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    match select(std::pin::pin!(work), std::pin::pin!(sleep(limit))).await {
        Either::Left((result, _)) => Some(result),
        Either::Right(_) => None,
    }
}

/// Waits that double from 50 ms to 2 s, each stretched at random so that clients don't all come back at once.
pub(crate) struct BackOff {
    next: Duration,
    left: Duration,
}

impl BackOff {
    /// It gives up once it has waited for `patience` in all.
    pub fn new(patience: Duration) -> Self {
        Self { next: Duration::from_millis(50), left: patience }
    }

    /// Waits, unless it has given up.
    pub async fn wait(&mut self) -> bool {
        let wait = jittered(self.next).min(self.left);
        (self.next, self.left) = ((2 * self.next).min(Duration::from_secs(2)), self.left - wait);
        sleep(wait).await;
        !wait.is_zero()
    }
}

/// Between three quarters and five quarters of `time`.
pub(crate) fn jittered(time: Duration) -> Duration {
    (time / 512).saturating_mul(384 + sotto_pir::Seed::random().map_or(128, |seed| u32::from(seed.0[0])))
}
