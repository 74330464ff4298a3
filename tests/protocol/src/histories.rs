//! Long random series of updates, rollbacks and collections, against a plain map.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use sotto_client::{Client, Outcome, Refresh};
use sotto_pipeline::{Change, Options};
use sotto_pir::{SchemeName, Seed};
use sotto_store::{Reconfiguration, Retention};

use crate::fixture::{Lake, Rows, await_version, build, outcome};

/// Keys are drawn from this many, of which the first version has two thirds.
const KEYS: usize = 90_000;
/// How many versions the daemon holds.
const DAEMON_VERSIONS: usize = 4;
/// How many keys an update touches: one of these.
const UPDATE_SIZES: [usize; 5] = [1, 3, 40, 3_500, 4_000];
/// After each step, clients look up this many of the keys that it touched, and as many others.
const LOOKUPS: usize = 10;

/// What a version must hold.
type Map = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// What a step of a history turned out to be.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Rollback,
    Collection,
    Base,
    BaseFromChanges,
    LayerInTheSpill,
    LayerThatAbsorbs,
    LayerWithRows,
}

/// How many variants [`Step`] has.
const KINDS_OF_STEP: usize = 7;

/// What an update does besides changing random keys.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Twist {
    None,
    /// It gives a key a longer value than any before.
    LongestValue,
    /// It passes `--full`.
    Full,
}

struct Dice(TestRng);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }

    /// A value of this length, or once in 20 times a null.
    fn value(&mut self, length: usize) -> Option<Vec<u8>> {
        (self.below(20) > 0).then(|| (0..length).map(|_| self.0.next_u32() as u8).collect())
    }
}

fn key(number: usize) -> Vec<u8> {
    format!("key {number}").into_bytes()
}

fn rows(map: &Map) -> Rows {
    map.clone().into_iter().collect()
}

fn expected_outcome(map: &Map, key: &[u8]) -> Outcome {
    map.get(key).map_or(Outcome::Absent, outcome)
}

async fn connect(url: &str) -> Client {
    Client::options(url).refresh(Refresh::WhenGone).prepared(0).connect().await.unwrap()
}

/// A store, and what each of its versions must hold.
struct History {
    scheme: SchemeName,
    seed: u8,
    dice: Dice,
    lake: Lake,
    /// The contents of version 1 and each one after it.
    versions: Vec<Map>,
    /// How many of the first versions have been collected.
    collected: usize,
    /// The length of the longest value so far.
    longest: usize,
    steps_met: BTreeSet<Step>,
}

impl History {
    /// A history that has just its first version.
    fn new(scheme: SchemeName, seed: u8) -> Self {
        let mut dice = Dice(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]));
        let map: Map = (0..KEYS * 2 / 3).map(|number| (key(number), dice.value(3 + number % 2))).collect();
        let history = Self {
            scheme,
            seed,
            dice,
            lake: Lake::new(),
            versions: vec![map],
            collected: 0,
            longest: 8,
            steps_met: BTreeSet::new(),
        };
        build(&history.planned(history.lake.options(&rows(history.newest())), 0));
        history
    }

    fn newest(&self) -> &Map {
        self.versions.last().unwrap()
    }

    fn planned(&self, mut options: Options, step: usize) -> Options {
        // Few lookups make a wide table, in which a layer of a few thousand records is smaller with rows than without.
        options.lookups = Some(10);
        options.scheme = self.scheme;
        options.seed = Some(Seed([self.seed ^ step as u8; 32]));
        options
    }

    /// Takes a random step. If that publishes a version, it returns the keys that it touched.
    fn step(&mut self, step: usize) -> Option<Vec<Vec<u8>>> {
        match self.dice.below(12) {
            0 => Some(self.roll_back()),
            1 => {
                self.collect();
                None
            }
            2 => self.update(step, Twist::LongestValue),
            3 => self.update(step, Twist::Full),
            _ => self.update(step, Twist::None),
        }
    }

    fn roll_back(&mut self) -> Vec<Vec<u8>> {
        let index = self.collected + self.dice.below(self.versions.len() - self.collected);
        self.lake.store().rollback(index as u64 + 1, None, Reconfiguration::Refuse).unwrap();
        let restored = self.versions[index].clone();
        let differing = self.newest().iter().filter(|(key, value)| restored.get(*key) != Some(value));
        let touched = differing.map(|(key, _)| key.clone()).collect();
        self.versions.push(restored);
        self.steps_met.insert(Step::Rollback);
        touched
    }

    fn collect(&mut self) {
        self.lake.store().collect(Retention { versions: 1, min_age: Duration::ZERO }).unwrap();
        self.collected = self.versions.len() - 1;
        self.steps_met.insert(Step::Collection);
    }

    /// Changes and deletes random keys, and builds that from the whole source or from the changes alone.
    fn update(&mut self, step: usize, twist: Twist) -> Option<Vec<Vec<u8>>> {
        let mut map = self.newest().clone();
        let mut touched = Vec::new();
        for _ in 0..UPDATE_SIZES[self.dice.below(UPDATE_SIZES.len())] {
            let key = key(self.dice.below(KEYS));
            let length = self.dice.below(5);
            if self.dice.below(4) == 0 {
                map.remove(&key);
            } else {
                map.insert(key.clone(), self.dice.value(length));
            }
            touched.push(key);
        }
        if twist == Twist::LongestValue {
            self.longest += self.longest / 2;
            map.insert(touched[0].clone(), Some(vec![step as u8; self.longest]));
        }

        let options = match self.dice.below(2) {
            0 => self.lake.options(&rows(&map)),
            _ => self.lake.changes(&touched.iter().map(|key| (key.clone(), map.get(key).cloned())).collect()),
        };
        let mut options = self.planned(options, step);
        options.full = twist == Twist::Full;
        let layers_before = self.stored_layers().len();
        let report = build(&options);
        assert_eq!(report.summary.keys, map.len() as u64);
        assert_eq!(report.work.change == Change::None, map == *self.newest() && !options.full);

        let layers = self.stored_layers();
        self.steps_met.insert(match report.work.change {
            Change::None => return None,
            Change::Base if options.changes => Step::BaseFromChanges,
            Change::Base => Step::Base,
            _ if layers.last().unwrap().rows() == 0 => Step::LayerInTheSpill,
            _ if layers.len() <= layers_before => Step::LayerThatAbsorbs,
            _ => Step::LayerWithRows,
        });
        self.versions.push(map);
        Some(touched)
    }

    /// The layers of the store's newest version.
    fn stored_layers(&self) -> Vec<sotto_pir::Layer> {
        self.lake.store().newest().unwrap().unwrap().first_partition().layout().layers().to_vec()
    }
}

/// Checks one random history after every step, and returns the kinds of step that it met.
async fn check_history(scheme: SchemeName, seed: u8, steps: usize) -> BTreeSet<Step> {
    let mut history = History::new(scheme, seed);
    let url = history.lake.serve_with(|config| config.keep = DAEMON_VERSIONS).await;
    let mut clients = vec![connect(&url).await];
    for step in 1..=steps {
        let Some(mut keys) = history.step(step) else { continue };
        let newest = history.versions.len();
        await_version(&url, newest as u64).await;

        // There is a client at every lag that the daemon holds, and one beyond.
        clients.push(connect(&url).await);
        clients.drain(..clients.len().saturating_sub(DAEMON_VERSIONS + 1));
        keys.truncate(LOOKUPS);
        keys.extend((0..LOOKUPS).map(|_| key(history.dice.below(KEYS))));
        for (lag, client) in clients.iter().rev().enumerate() {
            let version = if lag < DAEMON_VERSIONS { newest - lag } else { newest };
            for (key, lookup) in keys.iter().zip(client.get_many(&keys).await.unwrap()) {
                assert_eq!(lookup.version, version as u64);
                let expected = expected_outcome(&history.versions[version - 1], key);
                assert!(lookup.outcome == expected, "seed {seed}, step {step}, lag {lag}");
            }
        }
    }
    let sample: Vec<_> = (0..KEYS).step_by(223).map(key).collect();
    let found = connect(&url).await.get_batch(&sample).await.unwrap();
    assert!(sample.iter().zip(found).all(|(key, lookup)| lookup.outcome == expected_outcome(history.newest(), key)));
    assert!(history.lake.store().verify().unwrap().faults.is_empty());
    history.steps_met
}

#[tokio::test(flavor = "multi_thread")]
async fn random_histories_match_a_plain_map() {
    let mut met = BTreeSet::new();
    for seed in [1, 2] {
        met.extend(check_history(SchemeName::Simple, seed, 40).await);
    }
    assert_eq!(met.len(), KINDS_OF_STEP, "{met:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_random_history_of_packed_matches_a_plain_map() {
    let met = check_history(SchemeName::Packed, 1, 40).await;
    assert_eq!(met.len(), KINDS_OF_STEP, "{met:?}");
}
