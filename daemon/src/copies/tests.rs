//! How copies age in their folder.

use std::time::Duration;

use sotto_clock::Clock;
use sotto_schemas::wire::Reason;
use tempfile::TempDir;

use super::folder::Folder;
use crate::caller::Caller;
use crate::config::Config;
use crate::fixture;

const ENTRY_BYTES: usize = 100;
const COPY_BYTES: u64 = 1_000;
const DAY: Duration = Duration::from_hours(24);

/// A folder with room for two copies, each of which stays for a week after its last use.
struct SmallFolder {
    state: TempDir,
    folder: Folder,
    clock: Clock,
}

impl SmallFolder {
    fn new() -> Self {
        let state = tempfile::tempdir().unwrap();
        let mut config = Config::new(Vec::new());
        config.state = Some(state.path().into());
        config.limits.copy_quota = 2 * COPY_BYTES;
        config.limits.copy_expiry = 7 * DAY;
        Self { state, folder: Folder::new(&config).unwrap(), clock: config.clock }
    }

    /// Leaves a copy as a set-up does, or returns the reason for refusing it.
    fn set_up(&self, name: &str) -> Result<(), Reason> {
        let room = self.folder.reserve(name, &fixture::version(1), Caller::Anonymous, COPY_BYTES, 0);
        let room = room.map_err(|status| Reason::of(&status).unwrap())?;
        room.file.persist(room.destination).unwrap();
        Ok(())
    }

    /// Opens a copy as a fetch does, or returns the reason for refusing that.
    fn fetch(&self, name: &str) -> Result<(), Reason> {
        self.folder.open(name, COPY_BYTES, ENTRY_BYTES).map(drop).map_err(|status| Reason::of(&status).unwrap())
    }

    fn has(&self, name: &str) -> bool {
        self.state.path().join("copies").join(name).exists()
    }
}

#[test]
fn a_copy_expires_a_week_after_its_last_use() {
    let copies = SmallFolder::new();
    copies.set_up("used").unwrap();
    copies.set_up("unused").unwrap();
    copies.clock.skip(6 * DAY);
    copies.fetch("used").unwrap();
    copies.folder.sweep(&[]);
    assert!(copies.has("unused"));

    copies.clock.skip(2 * DAY);
    assert_eq!(copies.fetch("unused"), Err(Reason::UnknownCopy));
    copies.folder.sweep(&[]);
    assert!(copies.has("used"));
    assert!(!copies.has("unused"));

    copies.clock.skip(6 * DAY);
    copies.folder.sweep(&[]);
    assert!(!copies.has("used"));
}

#[test]
fn a_copy_gives_way_to_a_new_one_only_after_an_idle_hour() {
    let copies = SmallFolder::new();
    copies.set_up("used").unwrap();
    copies.set_up("idle").unwrap();
    copies.clock.skip(Duration::from_mins(50));
    assert_eq!(copies.set_up("new"), Err(Reason::NoRoom));
    copies.fetch("used").unwrap();

    copies.clock.skip(Duration::from_mins(20));
    copies.set_up("new").unwrap();
    assert!(copies.has("used"));
    assert!(!copies.has("idle"));
}

#[test]
fn a_running_set_up_keeps_its_room_however_long_it_takes() {
    let copies = SmallFolder::new();
    let room = copies.folder.reserve("slow", &fixture::version(1), Caller::Anonymous, COPY_BYTES, COPY_BYTES).unwrap();
    copies.clock.skip(30 * DAY);
    assert_eq!(copies.set_up("new"), Err(Reason::NoRoom));
    drop(room);
    copies.set_up("new").unwrap();
}
