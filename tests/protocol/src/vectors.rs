//! The stored test vectors, which the Python and browser clients share.

use serde_json::Value;
use sotto_client::{Client, Error, Outcome};
use sotto_pipeline::Change;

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
