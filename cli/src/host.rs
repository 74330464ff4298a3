//! What the Python package adds to the command.

use sotto_pipeline::{Error, Importer, NoImporter, Runner};

/// The program that the command runs in.
pub trait Host: Sync {
    /// A runner on the Ray cluster at `address`, or on a private one for `local`. It uses at most `threads` CPUs in all,
    /// and `memory` bytes on each node.
    fn ray(&self, address: &str, threads: Option<usize>, memory: Option<u64>) -> Result<Box<dyn Runner>, Error>;

    /// What reads tables that aren't plain files.
    fn importer(&self) -> &dyn Importer;
}

/// The host of the plain binary, which has no Python, and so neither Ray nor an importer.
pub struct Standalone;

impl Host for Standalone {
    fn ray(&self, _: &str, _: Option<usize>, _: Option<u64>) -> Result<Box<dyn Runner>, Error> {
        Err(Error::input("--ray needs Ray, which this binary doesn't have")
            .help("run the `sotto` command of the Python package, from pip install \".[ray]\""))
    }

    fn importer(&self) -> &dyn Importer {
        &NoImporter
    }
}
