//! The unit in which files of every format are read.

use serde::{Deserialize, Serialize};

/// Rows that can be read without those before them.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct RowGroup {
    /// The group's place in its file, from 0.
    pub number: usize,
    /// How many rows the group has.
    pub rows: u64,
    /// The size of the rows before compression.
    pub bytes: u64,
    /// Where the group starts, if its file is text.
    pub text: Option<TextPosition>,
}

/// A place in a text file.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct TextPosition {
    /// The bytes that come before it, once the text is decompressed and in UTF-8.
    pub(super) offset: u64,
    /// The line that it is on, from 1.
    pub(super) line: u64,
}
