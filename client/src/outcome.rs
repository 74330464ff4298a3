//! What a lookup returns.

/// What a table holds for a key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// The key is not in the table.
    Absent,
    /// The key is there, and its value is null.
    Null,
    /// The key's value.
    Value(Vec<u8>),
}

/// The result of one lookup.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lookup {
    /// What the table holds for the key.
    pub outcome: Outcome,
    /// The number of the version that answered.
    pub version: u64,
}
