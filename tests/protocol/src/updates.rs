//! Layers, against a plain map.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use sotto_client::{Client, Event, Outcome, Refresh};
use sotto_pipeline::{Change, Done, Error, InProcess, NoImporter, Options, Runner, Silent, Stage, Tasks};
use sotto_store::Retention;

use crate::fixture::{Lake, Rows, assert_holds, await_version, build, numbered, outcome};

type Map = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

const ONLY_NEWEST: Retention = Retention { versions: 1, min_age: Duration::ZERO };

fn rows(map: &Map) -> Rows {
    map.clone().into_iter().collect()
}

struct Dice(TestRng);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }

    fn value(&mut self, length: usize) -> Option<Vec<u8>> {
        (self.below(20) > 0).then(|| (0..length).map(|_| self.0.next_u32() as u8).collect())
    }
}

/// One random history. Returns how often it met each kind of step.
async fn history(seed: u8, steps: usize, met: &mut BTreeMap<&'static str, usize>) {
    const KEYS: usize = 90_000;
    const HELD: usize = 4;
    let (lake, mut dice) = (Lake::new(), Dice(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32])));
    let key = |number: usize| format!("key {number}").into_bytes();
    let mut map: Map = (0..KEYS * 2 / 3).map(|number| (key(number), dice.value(3 + number % 2))).collect();
    let plan = |mut options: Options, step: usize| {
        // Few lookups make a wide table, in which a layer of a few thousand records is smaller with rows than without.
        (options.goals.lookups, options.seed) = (10, Some(sotto_pir::Seed([seed ^ step as u8; 32])));
        options
    };
    build(&plan(lake.options(&rows(&map)), 0));
    let url = lake.serve_with(|config| config.keep = HELD).await;
    let connect = || Client::options(&url).refresh(Refresh::WhenGone).prepared(0).connect();
    let (mut versions, mut clients, mut longest, mut collected) =
        (vec![map.clone()], vec![connect().await.unwrap()], 8, 0);

    for step in 1..=steps {
        let before = lake.store().newest().unwrap().unwrap();
        let mut touched: Vec<Vec<u8>> = Vec::new();
        match dice.below(12) {
            0 => {
                let number = collected + dice.below(versions.len() - collected);
                lake.store().rollback(number as u64 + 1, None, false).unwrap();
                touched.extend(
                    map.iter()
                        .filter(|(key, value)| versions[number].get(*key) != Some(value))
                        .map(|(key, _)| key.clone()),
                );
                map = versions[number].clone();
                *met.entry("rollback").or_default() += 1;
            }
            1 => {
                lake.store().collect(ONLY_NEWEST).unwrap();
                collected = versions.len() - 1;
                *met.entry("collect").or_default() += 1;
                continue;
            }
            kind => {
                let old = map.clone();
                for _ in 0..[1, 3, 40, 3_500, 4_000][dice.below(5)] {
                    let (number, length) = (dice.below(KEYS), dice.below(5));
                    touched.push(key(number));
                    drop(if dice.below(4) == 0 {
                        map.remove(&key(number))
                    } else {
                        map.insert(key(number), dice.value(length))
                    });
                }
                if kind == 2 {
                    longest += longest / 2;
                    map.insert(touched[0].clone(), Some(vec![step as u8; longest]));
                }
                let mut options = match dice.below(2) {
                    0 => lake.options(&rows(&map)),
                    _ => lake.changes(&touched.iter().map(|key| (key.clone(), map.get(key).cloned())).collect()),
                };
                options.full = kind == 3;
                let (changes, report) = (options.changes, build(&plan(options, step)));
                assert_eq!(report.summary.keys, map.len() as u64);
                assert_eq!(report.work.change == Change::None, map == old && kind != 3);
                let layers = lake.store().newest().unwrap().unwrap().layout().layers().to_vec();
                let what = match report.work.change {
                    Change::None => continue,
                    Change::Base if changes => "base from changes",
                    Change::Base => "base",
                    _ if layers.last().unwrap().rows() == 0 => "layer in the spill",
                    _ if layers.len() <= before.layout().layers().len() => "layer that absorbs",
                    _ => "layer with rows",
                };
                *met.entry(what).or_default() += 1;
            }
        }
        versions.push(map.clone());
        await_version(&url, versions.len() as u64).await;

        // There is a client at every lag that the daemon holds, and one beyond.
        clients.push(connect().await.unwrap());
        clients.drain(..clients.len().saturating_sub(HELD + 1));
        touched.truncate(10);
        touched.extend((0..10).map(|_| key(dice.below(KEYS))));
        for (lag, client) in clients.iter().rev().enumerate() {
            let expected = if lag < HELD { versions.len() - lag } else { versions.len() };
            for (key, lookup) in touched.iter().zip(client.get_many(&touched).await.unwrap()) {
                assert_eq!(lookup.version, expected as u64);
                assert!(
                    lookup.outcome == versions[expected - 1].get(key).map_or(Outcome::Absent, outcome),
                    "seed {seed}, step {step}, lag {lag}"
                );
            }
        }
    }
    let all: Vec<_> = (0..KEYS).step_by(223).map(key).collect();
    let found = connect().await.unwrap().get_batch(&all).await.unwrap();
    assert!(all.iter().zip(found).all(|(key, lookup)| lookup.outcome == map.get(key).map_or(Outcome::Absent, outcome)));
    assert!(lake.store().verify().unwrap().faults.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn random_histories_match_a_plain_map() {
    let mut met = BTreeMap::new();
    for seed in [1, 2] {
        history(seed, 40, &mut met).await;
    }
    assert_eq!(met.len(), 7, "{met:?}");
}

#[tokio::test]
async fn a_client_downloads_only_the_new_layer_and_keeps_its_queries() {
    let mut rows = numbered(5_000, "v");
    let lake = Lake::with(&rows);
    let (url, downloaded) = (lake.serve().await, Arc::new(AtomicU64::new(0)));
    let total = downloaded.clone();
    let on_event = move |event| {
        if let Event::Download { total: bytes, .. } = event {
            total.store(bytes, Ordering::Relaxed);
        }
    };
    let client =
        Client::options(&url).cache(lake.path("cache")).prepared(0).on_event(on_event).connect().await.unwrap();
    client.prepare(3).await.unwrap();
    let cached =
        || std::fs::read_dir(lake.path(format!("cache/{}", client.version().manifest().store_id))).unwrap().count();

    for version in 2..=3 {
        rows[version].1 = Some(b"changed".into());
        let report = build(&lake.options(&rows));
        await_version(&url, version as u64).await;
        assert_eq!(client.refresh_cost().await.unwrap().bytes, report.summary.sizes.new_hint_bytes);
        client.refresh().await.unwrap();
        assert!(
            downloaded.load(Ordering::Relaxed) == report.summary.sizes.new_hint_bytes
                && report.summary.sizes.new_hint_bytes < 200
        );
        // The manifest, the base and one layer, which has absorbed the one before.
        assert_eq!((cached(), client.prepared()), (3, 5 - version));
        assert_eq!(client.get(&rows[version].0).await.unwrap().outcome, Outcome::Value(b"changed".into()));
    }
    lake.build(&rows);
    await_version(&url, 4).await;
    client.refresh().await.unwrap();
    assert_eq!((cached(), client.prepared()), (2, 0), "a query for the old matrix was kept");
}

/// Publishes another update while its own build is between stages.
struct Racing(Mutex<Option<Options>>);

impl Runner for Racing {
    fn run(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        if tasks.stage == Stage::Check {
            build(&self.0.lock().unwrap().take().unwrap());
        }
        InProcess::new(None, None).run(tasks, done)
    }
}

#[tokio::test]
async fn a_layer_is_never_published_over_another_parent() {
    for (winner_is_base, loser_is_base) in [(false, false), (true, false), (false, true)] {
        let (rows, mut won) = (numbered(2_000, "v"), numbered(2_000, "v"));
        let lake = Lake::with(&rows);
        won[1].1 = Some(b"won".into());
        let (mut winner, mut loser) = (lake.options(&won), lake.changes(&[(b"key 2".to_vec(), None)].into()));
        (winner.full, loser.full) = (winner_is_base, loser_is_base);
        let error = sotto_pipeline::build(&loser, &Racing(Mutex::new(Some(winner))), &NoImporter, &Silent).unwrap_err();
        assert!(error.message.contains("another writer published version 2"), "{error}");
        assert_eq!(lake.store().numbers().unwrap(), [1, 2]);
        assert_holds(&Client::connect(lake.serve().await).await.unwrap(), &won[..4].to_vec()).await;
    }
}

#[test]
fn a_deleted_value_is_gone_after_a_full_build_and_gc() {
    // So long a record lies whole in the spill, where it can be searched for as it was sealed.
    let (mut rows, secret) = (numbered(2_000, "v"), vec![7; 20_000]);
    rows[5].1 = Some(secret.clone());
    let lake = Lake::with(&rows);
    let (hash, mut sealed) = (lake.store().version(1).unwrap().hash_seed().hash_key(&rows[5].0), Vec::new());
    sotto_pir::record::Record::Value(&secret[..]).seal(&hash, &mut sealed);
    let is_stored = || {
        let files = lake.store().storage().list("").unwrap();
        files.iter().any(|file| {
            std::fs::read(lake.path("store").join(&file.name))
                .unwrap()
                .windows(64)
                .any(|bytes| bytes == &sealed[100..164])
        })
    };
    let mut options = lake.changes(&[(rows[5].0.clone(), None)].into());
    assert_eq!(build(&options).work.change, Change::Layer);
    lake.store().collect(ONLY_NEWEST).unwrap();
    assert!(is_stored());
    options.full = true;
    assert_eq!(build(&options).work.change, Change::Base);
    lake.store().collect(ONLY_NEWEST).unwrap();
    assert!(!is_stored());
    let objects = lake
        .store()
        .storage()
        .list("")
        .unwrap()
        .into_iter()
        .filter(|file| file.bytes > 0 && !file.name.ends_with(".json"));
    assert_eq!(objects.count(), lake.store().newest().unwrap().unwrap().objects().count());
}

#[test]
fn many_small_updates_leave_few_layers() {
    let lake = Lake::new();
    let mut options = lake.options(&numbered(100_000, "a value of some length, so that the base is large "));
    options.goals.lookups = 1_000_000;
    build(&options);
    for day in 0..36u8 {
        let mut options = lake.changes(&[(vec![day], Some(Some(vec![day; 40_000])))].into());
        options.goals.lookups = 1_000_000;
        let report = build(&options);
        assert_eq!((report.work.change, report.summary.layers), (Change::Layer, usize::from(day + 2).min(32)));
    }
}
