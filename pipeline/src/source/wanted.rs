//! The columns that the user's flags ask for.

use serde::{Deserialize, Serialize};

use super::columns::FileColumns;
use crate::error::Error;
use crate::options::Options;

/// The columns that the user named, and how to find them in a text file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct WantedColumns {
    /// The columns of `--key`.
    pub key: Vec<String>,
    /// The columns of `--value`. Empty for all but the key's.
    pub value: Vec<String>,
    /// Whether the table is a set, which has no value at all.
    pub is_set: bool,
    /// The column of `--order-by`, which orders rows with the same key.
    pub order_by: Option<String>,
    /// The column of `--deleted`, which marks the rows that delete their key.
    pub deleted: Option<String>,
    /// The delimiter of text files, if it isn't to be found out.
    pub delimiter: Option<u8>,
    /// The columns of text files that have no header. Empty if they have one.
    pub text_columns: Vec<String>,
}

impl WantedColumns {
    /// Takes the columns from a build's options. There must be a key, and no flag may name a column twice.
    pub fn new(options: &Options) -> Result<Self, Error> {
        require_distinct("--key", &options.key)?;
        require_distinct("--value", &options.value)?;
        require_distinct("--columns", &options.columns)?;
        if options.key.is_empty() {
            return Err(Error::input("no key column was named").help("pass --key COLUMN"));
        }
        Ok(Self {
            key: options.key.clone(),
            value: options.value.clone(),
            is_set: options.is_set(),
            order_by: options.order_by.clone(),
            deleted: options.deleted.clone(),
            delimiter: options.delimiter,
            text_columns: options.columns.clone(),
        })
    }

    /// Whether columns that no flag names are read too.
    pub fn takes_all(&self) -> bool {
        self.value.is_empty() && !self.is_set
    }

    /// Every column that a flag names.
    pub fn named(&self) -> impl Iterator<Item = &String> {
        self.key.iter().chain(&self.value).chain(&self.order_by).chain(&self.deleted)
    }

    /// The indexes of the columns to read from a file, rising. Every column that a flag names must be there.
    pub(super) fn select(&self, file: FileColumns<'_>) -> Result<Vec<usize>, Error> {
        let mut indexes = self.named().map(|name| file.find(name)).collect::<Result<Vec<_>, _>>()?;
        if self.takes_all() {
            return Ok((0..file.columns.len()).collect());
        }
        indexes.sort_unstable();
        indexes.dedup();
        Ok(indexes)
    }
}

/// Refuses a flag that names a column twice.
fn require_distinct(flag: &str, names: &[String]) -> Result<(), Error> {
    for (index, name) in names.iter().enumerate() {
        if names[..index].contains(name) {
            return Err(Error::input(format!("{flag} names the column {name:?} twice")));
        }
    }
    Ok(())
}
