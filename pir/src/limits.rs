//! The limits that every table and every scheme keeps to.

/// The most columns that a table may have. A query of `simple` then has 8 MiB.
pub const MAX_COLUMNS: usize = 1 << 21;

/// The most rows that a table of fuse filters may have, over all its layers. A hint of `simple` then has 10.7 GB.
pub const MAX_ROWS: usize = 1 << 22;

/// The most layers of a version. Each costs a lookup a little time, and a client of `packed` some memory.
pub const MAX_LAYERS: usize = 32;

/// The most bits of a key's hash that may choose its partition.
pub const MAX_PARTITION_BITS: u8 = 16;

/// Noise may make a lookup fail with a probability of at most 2 to this power.
pub const MAX_FAILURE_LOG2: f64 = -40.0;
