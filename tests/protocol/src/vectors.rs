//! The stored test vectors, which the Python and browser clients share.

use serde_json::Value;
use sotto_client::{Client, Error, Outcome};
use sotto_pipeline::Change;
use sotto_pir::Kernel;
use sotto_schemas::objects;
use sotto_schemas::paths::Kind;

use crate::fixture::{Lake, build};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../schemas/vectors/v1");

async fn assert_answers(lake: &Lake, vectors: &Value, client: &Client) {
    assert!(lake.store().verify().unwrap().faults.is_empty());
    for case in vectors["lookups"].as_array().unwrap() {
        let expected = match (case["found"].as_bool().unwrap(), case["value"].as_str()) {
            (_, Some(value)) => Outcome::Value(hex::decode(value).unwrap()),
            (found, None) => [Outcome::Absent, Outcome::Null][usize::from(found)].clone(),
        };
        assert!(client.get(case["key"].as_str().unwrap()).await.unwrap().outcome == expected, "{}", case["key"]);
    }
    for key in vectors["invalid_keys"].as_array().unwrap() {
        assert!(matches!(client.get(key.as_str().unwrap()).await, Err(Error::InvalidKey { .. })), "{key}");
    }
}

#[tokio::test]
async fn a_stored_store_opens_answers_and_can_be_built_on() {
    let vectors: Value = serde_json::from_slice(&std::fs::read(format!("{FOLDER}/lookups.json")).unwrap()).unwrap();
    let lake = Lake::new();
    assert!(
        std::process::Command::new("cp")
            .args(["-R", &format!("{FOLDER}/store"), &lake.location()])
            .status()
            .unwrap()
            .success()
    );
    let signer = vectors["signer"].as_str().unwrap().parse().unwrap();
    assert_answers(&lake, &vectors, &Client::options(lake.serve().await).trust_key(signer).connect().await.unwrap())
        .await;

    // A row that is stored already counts as unchanged, and a new base reads every other record from the old table.
    let mut options = lake.options_for(vec![
        ("country", std::sync::Arc::new(arrow_array::StringArray::from(vec!["de"]))),
        ("number", std::sync::Arc::new(arrow_array::Int32Array::from(vec![7]))),
        ("value", std::sync::Arc::new(arrow_array::BinaryArray::from_vec(vec![b"seven"]))),
    ]);
    (options.key, options.key_format) =
        (vec!["country".into(), "number".into()], sotto_schemas::keys::KeyFormat::Lowercase);
    (options.changes, options.reconfigure) = (true, true);
    let work = build(&options).work;
    assert_eq!((work.change, work.added, work.changed), (Change::Base, 0, 0));
    assert_answers(&lake, &vectors, &Client::connect(lake.serve().await).await.unwrap()).await;
}

/// Hints follow from the shards and would be most of the archive, so they are made again here, and must match their digests.
fn restore_hints(store: &sotto_store::Store) {
    let workspace = store.workspace("vectors");
    for version in store.newest().unwrap().unwrap().partitions() {
        for shard in version.shards().iter().filter(|shard| shard.hint.is_some()) {
            let (object, scheme) =
                (store.map(Kind::Table, shard.table).unwrap(), version.scheme().hinted(shard.level).unwrap());
            let table = objects::read_table(&object, &shard.extent).unwrap();
            let (product, mut hint) = (
                Kernel::detect().unwrap().multiply(&[table], scheme.columns(), scheme.hint_factor()),
                objects::hint_header(&shard.extent, 0).to_vec(),
            );
            scheme.finish_hint(product.of_table(0), &mut hint);
            assert_eq!(workspace.put(Kind::Hint, hint.into()).ok(), shard.hint);
        }
    }
}

#[tokio::test]
async fn a_stored_store_of_every_scheme_opens_and_answers() {
    let unpacked = Lake::new();
    assert!(
        std::process::Command::new("tar")
            .args(["-xzf", &format!("{FOLDER}/schemes.tar.gz"), "-C"])
            .arg(unpacked.path(""))
            .status()
            .unwrap()
            .success()
    );
    let key = sotto_schemas::blind_file::read(&std::fs::read_to_string(unpacked.path("blind.key")).unwrap()).unwrap();
    for name in ["set", "audit", "double", "partitions", "blinded", "whispir", "pai", "chargeable"] {
        let lake = Lake::new();
        std::fs::rename(unpacked.path(name), lake.location()).unwrap();
        restore_hints(&lake.store());
        assert!(lake.store().verify().unwrap().faults.is_empty());
        let url = lake.serve_with(|config| config.blind_keys = vec![key.clone()]).await;
        let client = Client::options(url).allow_reveal_bits(2).connect().await.unwrap();
        let is_set = client.version().manifest().set.is_some();
        for (number, lookup) in client
            .get_many(&(0..21).map(|number| number.to_string()).collect::<Vec<_>>())
            .await
            .unwrap()
            .into_iter()
            .enumerate()
        {
            let expected = [Outcome::Value(format!("value {number}").into()), Outcome::Null, Outcome::Absent]
                [if number == 20 { 2 } else { is_set.into() }]
            .clone();
            assert!(lookup.outcome == expected || (name, number) == ("audit", 20), "{name}: {number}");
        }
    }
    let account = sotto_daemon::usage(&unpacked.path("state")).unwrap().remove(0);
    assert_eq!((account.lookups, account.hits, account.oprf_calls), (2, 1, 2));
}
