//! Time limits, and exponential backoff between tries.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use sotto_pir::Seed;

use crate::platform::sleep;

const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// The work's result, or `None` if it took longer than `limit`.
pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    match select(pin!(work), pin!(sleep(limit))).await {
        Either::Left((result, _)) => Some(result),
        Either::Right(_) => None,
    }
}

/// Waits that double from 50 ms to 2 s, each stretched at random so that clients don't all come back at once.
pub(crate) struct BackOff {
    next_wait: Duration,
    patience_left: Duration,
}

impl BackOff {
    /// A backoff that gives up once it has waited for `patience` in all.
    pub fn new(patience: Duration) -> Self {
        Self { next_wait: FIRST_WAIT, patience_left: patience }
    }

    /// A backoff that never gives up.
    pub fn endless() -> Self {
        Self::new(Duration::MAX)
    }

    /// Waits before another try. Returns `false` if it has given up.
    pub async fn wait(&mut self) -> bool {
        let wait = jittered(self.next_wait).min(self.patience_left);
        self.next_wait = (2 * self.next_wait).min(LONGEST_WAIT);
        self.patience_left -= wait;
        sleep(wait).await;
        !wait.is_zero()
    }
}

/// A random time between three quarters and five quarters of `time`.
pub(crate) fn jittered(time: Duration) -> Duration {
    // In 512ths of the time, three quarters are 384, and a random byte adds up to a half.
    let random_byte = Seed::random().map_or(128, |seed| seed.0[0]);
    (time / 512).saturating_mul(384 + u32::from(random_byte))
}
