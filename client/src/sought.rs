//! From a key as the user gives it to its hash, through the daemon's OPRF if the table is blinded, and back to a value.

use std::sync::Arc;

use bytes::Bytes;
use sotto_pir::KeyHash;
use sotto_pir::blind::{Blinding, Output};
use sotto_pir::record::Record;
use sotto_schemas::{Version, wire};

use crate::client::Shared;
use crate::{Error, Lookup, Outcome};

/// What finds a key's record and opens it.
#[derive(Clone)]
pub(crate) struct Sought {
    pub hash: KeyHash,
    output: Option<Arc<Output>>,
    version: u64,
}

/// What will read a key's record, once everything has been sent.
pub(crate) type Fetched = Box<dyn FnOnce() -> Result<Lookup, Error> + Send>;

impl Sought {
    pub fn fetched(
        &self,
        read: impl FnOnce() -> Result<Option<Record<Vec<u8>>>, sotto_pir::Error> + Send + 'static,
    ) -> Fetched {
        let Self { output, version, .. } = self.clone();
        Box::new(move || {
            let outcome = match (read()?, output) {
                (Some(Record::Value(value)), Some(output)) => Outcome::Value(output.decrypt(&value)?),
                (Some(Record::Value(value)), None) => Outcome::Value(value),
                (Some(Record::Null), _) => Outcome::Null,
                (Some(Record::Deleted) | None, _) => Outcome::Absent,
            };
            Ok(Lookup { outcome, version })
        })
    }
}

/// The exact bytes of each key, which comes with its place among those given.
pub(crate) fn normalize(version: &Version, keys: &[(usize, &[u8])]) -> Result<Vec<Vec<u8>>, Error> {
    keys.iter()
        .map(|&(index, key)| {
            version.manifest().key.normalize(key).map_err(|reason| Error::InvalidKey { index, reason })
        })
        .collect()
}

impl Shared {
    pub async fn seek(&self, version: &Version, keys: Vec<Vec<u8>>) -> Result<Vec<Sought>, Error> {
        let (seed, number) = (version.hash_seed(), version.number());
        if version.manifest().blind_key.is_none() {
            return Ok(keys
                .iter()
                .map(|key| Sought { hash: seed.hash_key(key), output: None, version: number })
                .collect());
        }
        let mut sought = Vec::new();
        for keys in keys.chunks(wire::MAX_SMALL_BATCH).map(<[_]>::to_vec) {
            let is_long = keys.len() > 1;
            let blind = move || {
                keys.iter()
                    .map(|key| Blinding::new(key).map(|(element, state)| (Bytes::from(element.to_vec()), state)))
                    .collect()
            };
            let (queries, states): (Vec<_>, Vec<_>) = self.compute::<Result<_, _>>(is_long, blind).await??;
            let answers = self.daemon.evaluate(version, &queries).await?;
            self.count(0, &queries, &answers);
            let finish = move || {
                states
                    .into_iter()
                    .zip(answers)
                    .map(|(state, answer)| state.finish(&answer))
                    .collect::<Result<Vec<_>, _>>()
            };
            let outputs = self.compute(is_long, finish).await??.into_iter();
            sought.extend(outputs.map(|output| Sought {
                hash: output.hash(&seed),
                output: Some(Arc::new(output)),
                version: number,
            }));
        }
        Ok(sought)
    }
}
