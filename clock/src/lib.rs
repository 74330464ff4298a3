//! The source of the time. Code whose behaviour depends on the time is given a [`Clock`], so that a test can let an
//! hour pass without sleeping.
//!
//! This crate is internal to Sotto, and may change in any release.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

/// The system's clock, plus whatever a test has [skipped](Clock::skip). Clones show the same time.
///
/// It keeps running between skips, so its time can be compared with the times that a file system gives to files.
#[derive(Debug, Clone, Default)]
pub struct Clock {
    skipped_nanoseconds: Arc<AtomicU64>,
}

impl Clock {
    /// A clock that shows the system's time.
    pub fn system() -> Self {
        Self::default()
    }

    /// The date and time, for what is stored or compared between machines.
    pub fn now(&self) -> SystemTime {
        SystemTime::now() + self.skipped()
    }

    /// A reading that never goes back, for measuring how long something takes within one process.
    pub fn instant(&self) -> Instant {
        Instant::now() + self.skipped()
    }

    /// The time that has passed since an earlier [`Clock::instant`].
    pub fn since(&self, earlier: Instant) -> Duration {
        self.instant().saturating_duration_since(earlier)
    }

    /// How long ago `time` was. A time in the future, which another machine's clock may give, has the age zero.
    pub fn age_of(&self, time: SystemTime) -> Duration {
        self.now().duration_since(time).unwrap_or_default()
    }

    /// Moves this clock and all its clones forward at once. It is meant for tests.
    pub fn skip(&self, duration: Duration) {
        self.skipped_nanoseconds.fetch_add(duration.as_nanos() as u64, Ordering::SeqCst);
    }

    fn skipped(&self) -> Duration {
        Duration::from_nanos(self.skipped_nanoseconds.load(Ordering::SeqCst))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 3600);

    #[test]
    fn a_skip_moves_every_clone_and_no_other_clock() {
        let clock = Clock::system();
        let start = clock.instant();
        let date = clock.now();
        clock.clone().skip(2 * DAY);
        assert!(clock.since(start) >= 2 * DAY);
        assert!(clock.age_of(date) > DAY);
        assert!(Clock::system().since(start) < DAY);
    }

    #[test]
    fn a_time_in_the_future_has_no_age() {
        let clock = Clock::system();
        assert_eq!(clock.age_of(clock.now() + DAY), Duration::ZERO);
    }
}
