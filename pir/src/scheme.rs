//! What the pipeline, the daemon and the clients need of a scheme that scans a shared table.
//!
//! A lookup goes `prepare → aim → (server) answer → receive → decode`. Each client step takes its input by value, so a
//! secret can't be used twice. Up to and including `receive`, the time taken doesn't depend on the key, so a caller can
//! send a whole batch before it decodes any of it.

use std::any::Any;
use std::ops::Range;

use bytes::Bytes;
use sotto_kernels::{Factor, Kernel, Table};
use zeroize::Zeroizing;

use crate::record::Record;
use crate::{Error, KeyHash};

/// A scheme, set up for one version of a table.
pub trait ScanScheme: Send + Sync {
    /// The length of every query.
    fn query_bytes(&self) -> usize;

    /// The length of every answer.
    fn answer_bytes(&self) -> usize;

    /// The length of the hint for one row of the table.
    fn hint_row_bytes(&self) -> usize;

    /// The matrix by which a shard is multiplied to make its hint. Products over ranges of columns add up.
    fn hint_factor(&self) -> &dyn Factor;

    /// Appends to `hint` the stored form of a shard's complete product.
    fn finish_hint(&self, sums: &[u32], hint: &mut Vec<u8>);

    /// Reads a query as the vector by which the table is multiplied.
    fn read_query(&self, query: &[u8]) -> Result<Vec<u32>, Error>;

    /// The length of an answer for only these rows, or `None` if they can't be asked for alone.
    fn region_bytes(&self, rows: &Range<usize>) -> Option<usize>;

    /// The answer, from the product of each row asked for with the query's vector.
    fn finish_answer(&self, sums: &[u32]) -> Result<Vec<u8>, Error>;

    /// The range of all columns.
    fn columns(&self) -> Range<usize>;

    /// A client, from each layer's hints in the order of their shards.
    fn client(&self, kernel: Kernel, hints: Vec<Vec<ShardHint>>) -> Result<Box<dyn ScanClient>, Error>;

    /// Answers the queries in one pass over all the shards, on the caller's thread pool.
    fn answer(&self, kernel: Kernel, shards: &[Table<'_>], queries: &[&[u8]]) -> Result<Vec<Vec<u8>>, Error> {
        let vectors = queries.iter().map(|query| self.read_query(query)).collect::<Result<Vec<_>, _>>()?;
        if shards.iter().any(|shard| shard.columns() != self.columns().end) {
            return Err(Error::Layout("a shard has the wrong number of columns"));
        }
        let product = kernel.multiply(shards, self.columns(), &sotto_kernels::Vectors(&vectors));
        product.by_vector().iter().map(|sums| self.finish_answer(sums)).collect()
    }
}

/// One shard's part of the hint download.
#[derive(Clone)]
pub struct ShardHint {
    /// The hint's rows.
    pub rows: Bytes,
    /// The shard's records that are too long for a band.
    pub spill: Bytes,
}

/// The client's side of a scheme, holding one version's hint.
pub trait ScanClient: Send + Sync {
    /// Does the costly part of `count` queries, which doesn't depend on their keys, in one pass.
    fn prepare(&self, count: usize) -> Result<Vec<Box<dyn PreparedQuery>>, Error>;

    /// As [`ScanClient::prepare`], for queries that ask for only these rows, which are whole bands.
    fn prepare_region(&self, rows: Range<usize>, count: usize) -> Result<Vec<Box<dyn PreparedQuery>>, Error>;

    /// Those of another version's unused queries that serve this one too, as they do when it has only other layers.
    fn adopt(&self, queries: Vec<Box<dyn PreparedQuery>>) -> Vec<Box<dyn PreparedQuery>>;

    /// The key's newest record, or `None` if it has none.
    fn decode(&self, retrieved: Retrieved) -> Result<Option<Record<Vec<u8>>>, Error>;
}

/// A query without a key yet. Using one twice would reveal both keys.
pub trait PreparedQuery: Any + Send {
    /// The bytes to send, and what will read the answer.
    fn aim(self: Box<Self>, key: &KeyHash) -> Result<(Vec<u8>, Box<dyn PendingAnswer>), Error>;
}

/// The secret of a query that is on its way.
pub trait PendingAnswer: Send {
    /// Decrypts the answer and keeps the part that may hold the key's record.
    fn receive(self: Box<Self>, answer: &[u8]) -> Result<Retrieved, Error>;
}

/// The decrypted bytes in which a key's record lies, if it has one.
pub struct Retrieved {
    pub(crate) key: KeyHash,
    pub(crate) bytes: Zeroizing<Vec<u8>>,
}

impl Retrieved {
    /// Adds what a query for other rows has retrieved for the same key.
    pub fn join(&mut self, other: &Self) {
        self.bytes.iter_mut().zip(other.bytes.iter()).for_each(|(own, other)| *own |= other);
    }
}
