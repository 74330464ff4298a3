//! What the pipeline, the daemon and the clients need of a scheme.
//!
//! Where the daemon scans a shared table, a lookup goes `prepare → aim → (server) scan → receive → decode`. Each client
//! step takes its input by value, so a secret can't be used twice. Up to and including `receive`, the time taken doesn't
//! depend on the key, so a caller can send a whole batch before it decodes any of it.

use std::any::Any;
use std::ops::Range;

use bytes::Bytes;
use sotto_kernels::{Kernel, Product};
use zeroize::Zeroizing;

use crate::pai::Pai;
use crate::record::Record;
use crate::simple::Simple;
use crate::{Error, KeyHash};

/// A scheme, set up for one version of a table.
///
/// The shards of level 0 hold the bands. A scheme may have one more shard, of level 1: either a table made from the first
/// level's hint, or something that it precomputes from its seed.
pub trait Scheme: Send + Sync {
    /// The bytes that every lookup sends.
    fn query_bytes(&self) -> usize;

    /// The bytes that a lookup receives.
    fn answer_bytes(&self) -> usize;

    /// How a shard of this many of the layout's rows is stored. `None` if there is no such level.
    fn extent(&self, level: usize, rows: usize) -> Option<Extent>;

    /// What writes the shard whose bands have these rows into `body`, which is zero. `precomputed` is the first
    /// [`Extent::needed_by_writers`] bytes of level 1.
    fn writer<'a>(
        &'a self,
        kernel: Kernel,
        rows: Range<usize>,
        precomputed: &'a [u8],
        body: &'a mut [u8],
    ) -> Result<LaneWriter<'a>, Error>;

    /// Writes a level 1 that [is precomputed](Extent::is_precomputed).
    fn precompute(&self, _kernel: Kernel, _body: &mut [u8]) {}

    /// What makes the hint of a level's shards, if they have one.
    fn hinted(&self, _level: usize) -> Option<&Simple> {
        None
    }

    /// The scheme as one that scans a shared table.
    fn scanning(&self) -> Result<&dyn ScanScheme, Error> {
        Err(Error::Layout("this scheme doesn't scan"))
    }

    /// The scheme as one that keeps a copy of the table for each client.
    fn copying(&self) -> Option<&Pai> {
        None
    }
}

/// Takes a lane's first row in the shard, and its bytes column by column.
pub type LaneWriter<'a> = Box<dyn FnMut(usize, &[u8]) + 'a>;

/// The stored form of a shard.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Extent {
    /// Its rows. They are stored filled up to a multiple of 16.
    pub rows: usize,
    /// The bytes in each.
    pub columns: usize,
    /// The bytes of hint that a client downloads for each, or 0 if it downloads none.
    pub hint_row_bytes: usize,
    /// If it follows from the seed alone, how many of its first bytes the writers of other shards need.
    pub needed_by_writers: usize,
}

impl Extent {
    /// Whether it follows from the seed alone. Every scan then needs it, whichever other shards it has.
    pub fn is_precomputed(&self) -> bool {
        self.needed_by_writers > 0
    }
}

/// A shard in a server's memory.
#[derive(Clone)]
pub struct Stored<'a> {
    /// Its place among its partition's shards.
    pub place: usize,
    /// Its level.
    pub level: usize,
    /// Its rows of that level's layout.
    pub rows: Range<usize>,
    /// Its bytes, after the header.
    pub body: &'a [u8],
}

/// Where a scan's arithmetic runs.
pub trait Engine: Sync {
    /// The CPU's instructions.
    fn kernel(&self) -> Kernel;

    /// The product with the shards at these places, if an accelerator holds them all.
    fn multiply_kept(&self, _places: &[usize], _vectors: &[Vec<u32>]) -> Option<Result<Product, Error>> {
        None
    }
}

impl Engine for Kernel {
    fn kernel(&self) -> Kernel {
        *self
    }
}

/// A scheme whose server scans a table that all clients share.
///
/// An answer has rows. It is made from sums, to which every shard adds its part, so shards can be scanned anywhere.
pub trait ScanScheme: Scheme {
    /// The rows of a whole answer.
    fn rows(&self) -> usize;

    /// The length of an answer for only these rows, or `None` if they can't be asked for alone.
    fn region_bytes(&self, rows: &Range<usize>) -> Option<usize>;

    /// Refuses what no client would send. It costs little beside a scan.
    fn check_query(&self, query: &[u8]) -> Result<(), Error> {
        crate::error::check_length("a query", query.len(), self.query_bytes())
    }

    /// Each query's sums for these rows over some shards, in one pass on the caller's thread pool.
    fn scan(
        &self,
        engine: &dyn Engine,
        shards: &[Stored<'_>],
        rows: Range<usize>,
        queries: &[&[u8]],
    ) -> Result<Vec<Vec<u32>>, Error>;

    /// How many sums a row has.
    fn row_sums(&self) -> usize {
        1
    }

    /// Adds the sums over other shards.
    fn add_sums(&self, sums: &mut [u32], more: &[u32]) {
        sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.wrapping_add(*more));
    }

    /// The answer, from the sums over all shards.
    fn finish_answer(&self, kernel: Kernel, sums: &[u32]) -> Vec<u8>;

    /// A client, from each layer's hints in the order of their shards.
    fn client(&self, kernel: Kernel, hints: Vec<Vec<ShardHint>>) -> Result<Box<dyn ScanClient>, Error>;

    /// Answers the queries from all the shards.
    fn answer(&self, kernel: Kernel, shards: &[Stored<'_>], queries: &[&[u8]]) -> Result<Vec<Vec<u8>>, Error> {
        Ok(self
            .scan(&kernel, shards, 0..self.rows(), queries)?
            .iter()
            .map(|sums| self.finish_answer(kernel, sums))
            .collect())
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
    fn prepare_region(&self, rows: Range<usize>, count: usize) -> Result<Vec<Box<dyn PreparedQuery>>, Error> {
        let _ = (rows, count);
        Err(Error::Layout("this scheme reads only the whole table"))
    }

    /// Those of another version's unused queries that serve this one too, as they do when it has only other layers.
    fn adopt(&self, _queries: Vec<Box<dyn PreparedQuery>>) -> Vec<Box<dyn PreparedQuery>> {
        Vec::new()
    }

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
