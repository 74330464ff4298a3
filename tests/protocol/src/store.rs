use std::fs;
use std::time::{Duration, SystemTime};

use sotto_pipeline::{Done, Error, InProcess, NoImporter, Runner, Silent, Tasks};
use sotto_schemas::manifest::Latest;
use sotto_schemas::paths::{self, Kind};
use sotto_store::{Retention, Store};

use crate::fixture::{Lake, build, numbered};

const ONLY_NEWEST: Retention = Retention { versions: 1, min_age: Duration::ZERO };

#[test]
fn racing_writers_each_publish_a_whole_version() {
    let lake = Lake::new();
    let mut all: Vec<_> = (0..6).map(|writer| lake.options(&numbered(30, &format!("writer {writer}")))).collect();
    all.iter_mut().for_each(|options| options.full = true);
    let mut numbers: Vec<u64> = std::thread::scope(|scope| {
        let writers: Vec<_> = all.iter().map(|options| scope.spawn(|| build(options).summary.version)).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });
    numbers.sort_unstable();
    assert_eq!(numbers, [1, 2, 3, 4, 5, 6]);
    let store = lake.store();
    assert_eq!(store.verify().unwrap().whole, numbers);
    let latest: Latest = serde_json::from_slice(&fs::read(lake.path("store").join(paths::LATEST)).unwrap()).unwrap();
    assert_eq!(latest, store.version(6).unwrap().as_latest());
    assert!(numbers.iter().all(|number| store.version(*number).unwrap().manifest().store_id == latest.store_id));
}

/// Collects all that it may after every stage.
struct Collecting(Store);

impl Runner for Collecting {
    fn run(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        let outputs = InProcess::new(None, None).run(tasks, done);
        self.0.collect(ONLY_NEWEST).unwrap();
        outputs
    }
}

#[test]
fn gc_leaves_what_a_running_build_needs() {
    let lake = Lake::with(&numbered(30, "first"));
    lake.build(&numbered(30, "second"));
    sotto_pipeline::build(&lake.options(&numbered(30, "third")), &Collecting(lake.store()), &NoImporter, &Silent)
        .unwrap();
    let verified = lake.store().verify().unwrap();
    assert_eq!((verified.collected, verified.whole, verified.faults.len()), (vec![1], vec![2, 3], 0));
}

#[test]
fn gc_removes_a_dead_writers_files_but_no_manifest() {
    let lake = Lake::with(&numbered(30, "first"));
    lake.build(&numbered(30, "second"));
    let store = lake.store();
    let orphan = store.workspace("dead").put(Kind::Table, "never committed".into()).unwrap();
    let orphan_file = lake.path("store").join(Kind::Table.path(&orphan.digest));

    assert_eq!(store.collect(Retention { versions: 1, min_age: Duration::from_secs(3_600) }).unwrap().files, 0);
    assert!(store.collect(ONLY_NEWEST).unwrap().files > 0);
    assert!(orphan_file.exists(), "a writer that may be alive lost an object");
    let hold = fs::File::open(lake.path(format!("store/private/work/dead/holds/{}", orphan.digest))).unwrap();
    hold.set_modified(SystemTime::now() - Duration::from_secs(3_600)).unwrap();
    store.collect(ONLY_NEWEST).unwrap();
    assert!(!orphan_file.exists() && store.workspaces().unwrap().is_empty());

    assert_eq!(store.numbers().unwrap(), [1, 2]);
    assert!(matches!(store.rollback(1, None, false), Err(sotto_store::Error::Collected(1))));
    assert_eq!(store.rollback(2, None, false).unwrap().0.number(), 3);
}

#[test]
fn a_writer_waits_for_a_collector_that_announced_its_objects() {
    let lake = Lake::with(&numbered(30, "first"));
    let store = lake.store();
    let shard = store.version(1).unwrap().shards()[0].table.digest;
    let announcement = lake.path("store/private/gc/deleting/other");
    fs::create_dir_all(announcement.parent().unwrap()).unwrap();
    fs::write(&announcement, format!("{shard}\n")).unwrap();
    let outcome = std::thread::scope(|scope| {
        let writer = scope.spawn(|| store.rollback(1, None, false));
        std::thread::sleep(Duration::from_millis(500));
        fs::remove_file(lake.path("store").join(Kind::Table.path(&shard))).unwrap();
        fs::remove_file(&announcement).unwrap();
        writer.join().unwrap()
    });
    assert!(outcome.is_err());
    assert_eq!(store.numbers().unwrap(), [1]);
}
