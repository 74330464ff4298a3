//! Versions for this crate's tests, made from the store among the test vectors so that no test needs a build.

use std::fs;
use std::path::Path;

use bytes::Bytes;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Object, Version};
use sotto_store::Store;

const STORE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../schemas/vectors/v1/store");

/// The stored table as a version of this number.
pub fn version(number: u64) -> Version {
    let newest = Store::open(STORE).unwrap().newest().unwrap().unwrap();
    let mut manifest = newest.manifest().clone();
    manifest.version = number;
    Version::new(&manifest, None).unwrap()
}

/// An object of the stored table.
pub fn fetch(kind: Kind, object: Object) -> Result<Bytes, sotto_store::Error> {
    Store::open(STORE)?.map(kind, object)
}

/// Makes a store at `destination` that a test may change.
pub fn copy_store(destination: &Path) {
    copy_folder(Path::new(STORE), destination);
}

fn copy_folder(source: &Path, destination: &Path) {
    fs::create_dir_all(destination).unwrap();
    for entry in fs::read_dir(source).unwrap() {
        let entry = entry.unwrap();
        let target = destination.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}
