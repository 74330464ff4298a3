//! A watcher's backoff, on a store whose shards are missing for a while.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use sotto_schemas::paths::Kind;
use tempfile::TempDir;

use super::Watcher;
use crate::accounts::Accounts;
use crate::admission::Admission;
use crate::catalog::Catalog;
use crate::config::Config;
use crate::fixture;
use crate::metrics::Metrics;
use crate::oprf::Oprf;

/// A watcher that has just failed for the first time to take up its store's newest version.
struct Outage {
    folder: TempDir,
    watcher: Watcher,
}

impl Outage {
    fn begin() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = folder.path().join("store");
        fixture::copy_store(&store);
        fs::rename(store.join(Kind::Table.folder()), folder.path().join("aside")).unwrap();

        let config = Config::new(Vec::new());
        let catalog = Arc::new(Catalog::new(&config, None));
        let admission = Admission::new(&config, Arc::new(Oprf::new(&config, Accounts::new(None))));
        let metrics = Arc::new(Metrics::new());
        let mut watcher = Watcher::new(&config, "", store.to_str().unwrap(), catalog, admission, metrics).unwrap();
        watcher.poll();
        Self { folder, watcher }
    }

    fn mend_store(&self) {
        let folder = self.folder.path();
        fs::rename(folder.join("aside"), folder.join("store").join(Kind::Table.folder())).unwrap();
    }

    /// Lets time pass, polls once, and says whether the table then answers.
    fn serves_after(&mut self, wait: Duration) -> bool {
        self.watcher.clock.skip(wait);
        self.watcher.poll();
        let is_serving = !self.watcher.is_empty();
        assert_eq!(self.watcher.metrics.store_trouble("").get(), i64::from(!is_serving));
        is_serving
    }
}

#[test]
fn a_failed_version_rests_for_as_long_as_it_has_been_failing() {
    let mut outage = Outage::begin();
    assert!(!outage.serves_after(Duration::from_mins(1)));
    assert!(!outage.serves_after(Duration::from_mins(2)));
    outage.mend_store();
    // The last try came three minutes after the first.
    assert!(!outage.serves_after(Duration::from_secs(150)));
    assert!(outage.serves_after(Duration::from_secs(90)));
}

#[test]
fn a_failed_version_rests_for_five_minutes_at_most() {
    let mut outage = Outage::begin();
    assert!(!outage.serves_after(Duration::from_hours(24)));
    outage.mend_store();
    assert!(!outage.serves_after(Duration::from_mins(4)));
    assert!(outage.serves_after(Duration::from_mins(1)));
}
