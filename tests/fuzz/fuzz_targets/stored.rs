//! The version in the test vectors, for the targets to decode against.

use std::sync::LazyLock;

use bytes::Bytes;
use sotto_schemas::Version;
use sotto_schemas::paths::{self, Kind};

fn read(path: &str) -> Bytes {
    std::fs::read(format!("{}/../../schemas/vectors/v1/store/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap().into()
}

pub static VERSION: LazyLock<Version> = LazyLock::new(|| Version::parse(read(&paths::manifest(2))).unwrap());
pub static HINTS: LazyLock<Vec<Bytes>> =
    LazyLock::new(|| VERSION.hints().map(|hint| read(&Kind::Hint.path(&hint.digest))).collect());
static TABLES: LazyLock<Vec<Bytes>> =
    LazyLock::new(|| VERSION.shards().iter().map(|shard| read(&Kind::Table.path(&shard.table.digest))).collect());

pub fn answer(queries: &[&[u8]]) -> Vec<Vec<u8>> {
    let shards: Vec<_> =
        TABLES.iter().enumerate().map(|(place, object)| VERSION.stored(place, object).unwrap()).collect();
    VERSION.scheme().scanning().unwrap().answer(sotto_pir::Kernel::detect().unwrap(), &shards, queries).unwrap()
}
