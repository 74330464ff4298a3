//! Tables that stay secret from their clients.

use sotto_client::{Client, Error, Reason};
use sotto_pipeline::{Change, Options};
use sotto_pir::blind::BlindKey;
use sotto_pir::record::{self, Record};
use sotto_pir::{KeyHash, Seed};
use sotto_schemas::index::Index;
use sotto_schemas::objects;
use sotto_schemas::paths::Kind;

use crate::fixture::{Lake, Rows, assert_holds, await_version, blind_key, build, numbered, try_build};

const SEED: Seed = Seed([8; 32]);

/// The options of a seeded build of the rows, under this blinding key or none.
fn blinded(lake: &Lake, rows: &Rows, key: Option<BlindKey>) -> Options {
    let mut options = lake.options(rows);
    options.blind_key = key;
    options.seed = Some(SEED);
    options
}

/// What someone who holds the whole store reads for a hash, from the table or the spill.
fn read_in_the_open(lake: &Lake, key: &KeyHash) -> Option<Vec<u8>> {
    let store = lake.store();
    let partition = store.newest().unwrap().unwrap().first_partition();
    let shard = &partition.shards()[0];
    let table = store.map(Kind::Table, shard.table).unwrap();
    let hint = store.map(Kind::Hint, shard.hint.unwrap()).unwrap();
    let spill = sotto_pir::spill::Spill::new([objects::read_hint(&hint, &shard.spec).unwrap().spill]).unwrap();
    let band = partition.layout().extract(
        key,
        partition.layout().layers()[0].band_rows(),
        0,
        0,
        &objects::read_table(&table, &shard.spec).unwrap(),
    );
    match record::open(key, spill.find(key).unwrap_or(&band.unwrap())).unwrap()? {
        Record::Value(value) => Some(value),
        _ => None,
    }
}

#[test]
fn the_whole_store_yields_no_value_and_no_keys_presence_without_the_oprf() {
    let mut rows = numbered(60, "a secret value ");
    rows[0].1 = Some(b"a secret value in the spill".repeat(400));
    let open = Lake::new();
    let lake = Lake::new();
    build(&blinded(&open, &rows, None));
    build(&blinded(&lake, &rows, Some(blind_key(1))));
    let version = lake.store().newest().unwrap().unwrap();
    let seed = version.hash_seed();
    let index = version.first_partition().shards()[0].index.unwrap();
    let index = Index::read(lake.store().map(Kind::Index, index).unwrap()).unwrap();
    for (key, value) in &rows {
        // The same reading gets everything from the table that isn't blinded.
        assert_eq!(read_in_the_open(&open, &seed.hash_key(key)), *value);
        let guesses = [blind_key(2), BlindKey::new(&SEED).unwrap()].map(|guess| guess.output(key).unwrap().hash(&seed));
        for guess in guesses.iter().chain([&seed.hash_key(key)]) {
            assert!(
                read_in_the_open(&lake, guess).is_none() && index.entries().iter().all(|entry| entry.key != *guess)
            );
        }
        // Even the private index, which has each record's place and mask, leads only to ciphertext.
        let output = blind_key(1).output(key).unwrap();
        let stored = read_in_the_open(&lake, &output.hash(&seed)).unwrap();
        assert!(!stored.windows(6).any(|bytes| bytes == b"secret") && output.decrypt(&stored).ok() == *value);
    }
    for file in lake.store().storage().list("").unwrap() {
        let bytes = std::fs::read(lake.path("store").join(&file.name)).unwrap();
        for secret in [vec![1; 32], "01".repeat(32).into(), "1,".repeat(31).into()] {
            assert!(!bytes.windows(secret.len()).any(|bytes| bytes == secret), "{}", file.name);
        }
    }
}

#[tokio::test]
async fn another_key_makes_a_new_base_and_none_takes_reconfigure() {
    let lake = Lake::new();
    let rows = numbered(50, "v");
    build(&blinded(&lake, &rows, Some(blind_key(1))));
    let with_old_key = lake.serve().await;
    let with_both_keys = lake.serve_with(|config| config.blind_keys.push(blind_key(2))).await;
    assert!(try_build(&blinded(&lake, &rows, None)).unwrap_err().message.contains("the blinding was on"));
    let mut changes = lake.changes(&[(b"new".into(), Some(None))].into());
    changes.blind_key = Some(blind_key(2));
    assert!(try_build(&changes).unwrap_err().message.contains("the blinding was on, with key"));

    assert_eq!(build(&blinded(&lake, &rows, Some(blind_key(2)))).work.change, Change::Base);
    await_version(&with_both_keys, 2).await;
    for (url, version) in [(with_both_keys, 2), (with_old_key, 1)] {
        let client = Client::connect(url).await.unwrap();
        assert_holds(&client, &rows).await;
        assert_eq!(client.version().number(), version);
    }
}

#[tokio::test]
async fn each_token_has_its_own_allowance_of_oprf_calls() {
    let lake = Lake::new();
    build(&blinded(&lake, &numbered(50, "v"), Some(blind_key(1))));
    std::fs::write(lake.path("tokens"), "one\ntwo\n").unwrap();
    let url = lake
        .serve_with(|config| {
            config.tokens = Some(lake.path("tokens"));
            config.limits.oprf_calls = 5;
        })
        .await;
    let ask = async |token: &str, count| {
        Client::options(&url).token(token).connect().await.unwrap().get_many(&vec!["key 1"; count]).await
    };
    assert!(ask("one", 3).await.is_ok());
    assert!(matches!(ask("one", 3).await, Err(Error::Refused { reason: Some(Reason::RateLimited), .. })));
    assert!(ask("one", 2).await.is_ok() && ask("two", 5).await.is_ok() && ask("two", 1).await.is_err());
}
