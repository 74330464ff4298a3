//! The version in the test vectors, for the targets to decode against.

use std::sync::LazyLock;

use bytes::Bytes;
use sotto_schemas::paths::{self, Kind};
use sotto_schemas::{Shard, Version};

fn read(path: &str) -> Bytes {
    std::fs::read(format!("{}/../../schemas/vectors/v1/store/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap().into()
}

fn objects(path: fn(&Shard) -> String) -> Vec<Bytes> {
    VERSION.shards().iter().map(|shard| read(&path(shard))).collect()
}

pub static VERSION: LazyLock<Version> = LazyLock::new(|| Version::parse(read(&paths::manifest(2))).unwrap());
pub static TABLES: LazyLock<Vec<Bytes>> = LazyLock::new(|| objects(|shard| Kind::Table.path(&shard.table.digest)));
pub static HINTS: LazyLock<Vec<Bytes>> = LazyLock::new(|| objects(|shard| Kind::Hint.path(&shard.hint.digest)));
