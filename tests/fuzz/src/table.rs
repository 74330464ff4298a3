//! One of the tables that the program `prepare` builds.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use bytes::Bytes;
use sotto_pir::blind::BlindKey;
use sotto_pir::record::Record;
use sotto_pir::scheme::{MappedShard, ScanClient};
use sotto_pir::{Kernel, KeyHash};
use sotto_schemas::paths::{self, Kind};
use sotto_schemas::{Object, PartitionView, Version, blind_file};

/// A key that every table has.
pub const KEY: &str = "7";
/// The value of [`KEY`].
pub const VALUE: &str = "seven";
/// The file, beside the stores, with the key of those that are blinded.
pub const BLIND_KEY_FILE: &str = "blind.key";

/// The table that this process fuzzes, from the store that `SOTTO_FUZZ_STORE` names.
pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let store = std::env::var_os("SOTTO_FUZZ_STORE");
    Table::open(Path::new(&store.expect("SOTTO_FUZZ_STORE must name a store in tests/fuzz/target/work/stores")))
});

/// The newest version of a store, with all that its daemon and its clients hold.
pub struct Table {
    /// The version's only partition.
    pub partition: PartitionView,
    /// The daemon's key, if the table is blinded.
    pub blind_key: Option<BlindKey>,
    /// The instructions that this machine computes with.
    pub kernel: Kernel,
    store: PathBuf,
    /// Each shard's table object.
    objects: Vec<Bytes>,
}

impl Table {
    /// Reads the store in a folder.
    pub fn open(store: &Path) -> Self {
        let manifests = (1..).map_while(|number| fs::read(store.join(paths::manifest(number))).ok());
        let version = Version::parse(manifests.last().expect("the store has no version").into()).unwrap();
        let blind_key = version.manifest().blind_key.map(|_| {
            let file = fs::read_to_string(store.with_file_name(BLIND_KEY_FILE)).unwrap();
            blind_file::read(&file).unwrap()
        });
        let partition = version.first_partition();
        let objects = partition.shards().iter().map(|shard| read(store, Kind::Table, shard.table)).collect();
        Self { partition, blind_key, kernel: Kernel::detect().unwrap(), store: store.into(), objects }
    }

    /// The table's version.
    pub fn version(&self) -> &Version {
        self.partition.version()
    }

    /// The table's shards as a daemon holds them.
    pub fn shards(&self) -> Vec<MappedShard<'_>> {
        self.objects.iter().enumerate().map(|(place, object)| self.partition.mapped(place, object).unwrap()).collect()
    }

    /// A client of a table that is scanned.
    pub fn client(&self) -> Box<dyn ScanClient> {
        let hints: Vec<Bytes> = self.partition.hints().map(|hint| read(&self.store, Kind::Hint, hint)).collect();
        self.partition.client(self.kernel, &hints).unwrap()
    }

    /// A daemon's answers for these rows of a table that is scanned.
    pub fn answer(&self, rows: Range<usize>, queries: &[&[u8]]) -> Vec<Vec<u8>> {
        let scheme = self.partition.scheme().scanning().unwrap();
        let sums = scheme.scan(&self.kernel, &self.shards(), rows, queries).unwrap();
        sums.iter().map(|sums| scheme.finish_answer(self.kernel, sums)).collect()
    }

    /// The hash by which a client asks for [`KEY`].
    pub fn key_hash(&self) -> KeyHash {
        let seed = self.version().hash_seed();
        match &self.blind_key {
            Some(blind_key) => blind_key.output(KEY.as_bytes()).unwrap().hash(&seed),
            None => seed.hash_key(KEY.as_bytes()),
        }
    }

    /// The value that a client makes of what it has found for [`KEY`], if it makes one.
    pub fn value_in<E>(&self, found: Result<Option<Record<Vec<u8>>>, E>) -> Option<Vec<u8>> {
        let Ok(Some(Record::Value(stored))) = found else { return None };
        match &self.blind_key {
            Some(blind_key) => blind_key.output(KEY.as_bytes()).unwrap().decrypt(&stored).ok(),
            None => Some(stored),
        }
    }
}

fn read(store: &Path, kind: Kind, object: Object) -> Bytes {
    fs::read(store.join(kind.path(&object.digest))).unwrap().into()
}
