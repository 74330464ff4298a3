//! The `whispir` scheme: WhisPIR (de Castro, Lewi and Suh), which needs no hint.
//!
//! A query is one rotation key and a few BGV ciphertexts that hold a one-hot vector for each dimension of the table. The
//! server [expands](expansion) them into a ciphertext for each entry, multiplies the buckets of each band by those of
//! the first dimension and the bands by those of the second, and returns the result at degree two, without
//! relinearising. A bucket is several polynomials, which are the paper's chunks. A key has one bucket, or one in each
//! half of its band.
//!
//! Every uniform polynomial comes from the version's seed, so all that depends only on those is computed by the build.
//!
//! The parameters are constants: n = 4096, q under 2^106, a ternary secret and an error of deviation 3.24, which the
//! lattice estimator puts at 128.9 bits. Ciphertexts are kept divided by the plaintext modulus p = 2^16, so one of m
//! evaluates at the secret to m/p + e modulo q, and rounding it adds plain noise.
//!
//! Unlike the paper, we also switch to a smaller modulus between the dimensions. That lets a coefficient hold 16 bits
//! where the paper's holds 8, and so halves the table and the time of a scan.

mod client;
pub mod expansion;
mod message;
mod noise;
mod plan;
mod poly;
mod table;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use plan::plan;
use sotto_kernels::Kernel;
use sotto_kernels::ring::DEGREE;

use self::poly::{PRIMES, Poly, RESIDUE_BYTES};
use crate::scheme::{Engine, Extent, LaneWriter, ScanClient, ScanScheme, Scheme, ShardHint, Stored};
use crate::{Error, Layout, Seed};

/// The bits of the table in one coefficient.
const PLAIN_BITS: u32 = 16;
/// The bytes of the table in one polynomial.
const CHUNK_BYTES: usize = DEGREE * PLAIN_BITS as usize / 8;
/// The error is this many coin flips less as many again: a deviation of 3.24.
const ETA: u32 = 21;
const SPANS: [u32; 9] = [2, 4, 8, 16, 32, 64, 128, 256, 512];
const DIGITS: std::ops::RangeInclusive<u32> = 4..=12;
/// The most ciphertexts of the index, which keeps a query inside one message.
const MAX_CIPHERTEXTS: usize = 256;
/// The most chunks of a bucket: twice the longest record.
const MAX_CHUNKS: usize = 16_400;
/// Shards are stored as rows of this length.
const ROW_BYTES: usize = 1024;

/// What the planner settles besides the layout. It affects speed and noise, and not security.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Tuning {
    /// How many entries of the index one ciphertext holds: the paper's d.
    pub span: u32,
    /// The parts of the rotation key: the paper's w.
    pub digits: u32,
}

/// The numbers from which all sizes follow.
#[derive(Debug, Clone, Copy)]
struct Shape {
    /// A key's buckets.
    ways: usize,
    /// The buckets among which each is chosen: the first dimension.
    width: usize,
    /// The second dimension.
    bands: usize,
    /// Polynomials in a bucket.
    chunks: usize,
    tuning: Tuning,
}

impl Shape {
    /// The buckets in a band. They have the first entries of the index, and the bands the next.
    fn columns(&self) -> usize {
        self.ways * self.width
    }

    /// Entry i of the index is coefficient i / c of ciphertext i % c, where c is this.
    fn ciphertexts(&self) -> usize {
        (self.columns() + self.bands).div_ceil(self.tuning.span as usize)
    }

    /// A digit's bits. The lowest bits have no digit, since leaving them out adds about as much noise as one does.
    fn digit_bits(&self) -> u32 {
        104u32.div_ceil(self.tuning.digits + 1)
    }

    /// The power of two by which a digit counts.
    fn digit_place(&self, digit: u32) -> u32 {
        poly::MODULUS_BITS - (self.tuning.digits - digit) * self.digit_bits()
    }

    /// The low bits of the index that are rounded off. The noise of rotations would drown them.
    fn dropped_bits(&self) -> u32 {
        self.digit_bits() + 8
    }

    fn is_usable(&self) -> bool {
        SPANS.contains(&self.tuning.span)
            && DIGITS.contains(&self.tuning.digits)
            && self.ways <= 2
            && self.chunks <= MAX_CHUNKS
            && self.ciphertexts() <= MAX_CIPHERTEXTS
            && noise::is_within_bound(self)
    }
}

/// The scheme for one version.
#[derive(Clone)]
pub struct Whispir {
    layout: Arc<Layout>,
    shape: Shape,
    seed: Seed,
}

impl Whispir {
    /// Refuses a layout in which lookups would fail more often than once in 2^40.
    pub(crate) fn new(layout: Layout, tuning: Tuning, seed: &Seed) -> Result<Self, Error> {
        let (base, geometry) = (&layout.layers()[0], layout.geometry());
        let (ways, width, chunks) =
            (geometry.arity() as usize, geometry.segment_length() as usize, base.band_rows() / CHUNK_BYTES);
        let shape = Shape { ways, width, bands: base.band_seeds.len(), chunks, tuning };
        if !base.band_rows().is_multiple_of(CHUNK_BYTES) || !shape.is_usable() {
            return Err(Error::Layout("its buckets or its tuning pass a limit or the noise bound"));
        }
        // The label is fixed here, so a server can't choose the stream's key.
        Ok(Self { layout: Arc::new(layout), shape, seed: seed.derive("sotto whispir polynomials v1") })
    }

    /// The uniform halves of the key's parts, and then of the index's ciphertexts. No two are the same.
    fn uniform(&self) -> Vec<Poly> {
        (0..self.shape.tuning.digits as usize + self.shape.ciphertexts())
            .map(|number| Poly::uniform(&self.seed, number))
            .collect()
    }

    fn bands_of(&self, rows: &Range<usize>) -> Range<usize> {
        rows.start / (self.shape.chunks * CHUNK_BYTES)..rows.end / (self.shape.chunks * CHUNK_BYTES)
    }
}

impl Scheme for Whispir {
    fn query_bytes(&self) -> usize {
        message::query_bytes(&self.shape)
    }

    fn answer_bytes(&self) -> usize {
        self.shape.ways * self.shape.chunks * message::CHUNK_ANSWER_BYTES
    }

    fn extent(&self, level: usize, rows: usize) -> Option<Extent> {
        let (residues, needed) = match level {
            0 => (table::residues(&self.shape, self.bands_of(&(0..rows)).len()), 0),
            1 => (expansion::residues(&self.shape), expansion::leaf_residues(&self.shape)),
            _ => return None,
        };
        let rows = u32::try_from(residues * (RESIDUE_BYTES / ROW_BYTES) as u64).ok()? as usize;
        Some(Extent {
            rows,
            columns: ROW_BYTES,
            hint_row_bytes: 0,
            needed_by_writers: (needed as usize).saturating_mul(RESIDUE_BYTES),
        })
    }

    fn writer<'a>(
        &'a self,
        kernel: Kernel,
        rows: Range<usize>,
        precomputed: &'a [u8],
        body: &'a mut [u8],
    ) -> Result<LaneWriter<'a>, Error> {
        let mut writer = table::Writer::new(kernel, self.shape, self.bands_of(&rows), precomputed, body)?;
        Ok(Box::new(move |first_row, buckets| writer.write(self.bands_of(&(0..first_row)).end, buckets)))
    }

    fn precompute(&self, kernel: Kernel, body: &mut [u8]) {
        expansion::precompute(kernel, &self.shape, self.uniform(), body);
    }

    fn scanning(&self) -> Result<&dyn ScanScheme, Error> {
        Ok(self)
    }
}

/// An answer's rows are the chunks.
impl ScanScheme for Whispir {
    fn rows(&self) -> usize {
        self.shape.chunks
    }

    fn region_bytes(&self, rows: &Range<usize>) -> Option<usize> {
        (!rows.is_empty() && rows.end <= self.shape.chunks)
            .then(|| self.shape.ways * rows.len() * message::CHUNK_ANSWER_BYTES)
    }

    fn check_query(&self, query: &[u8]) -> Result<(), Error> {
        message::read_query(&self.shape, query).map(drop)
    }

    fn scan(
        &self,
        engine: &dyn Engine,
        shards: &[Stored<'_>],
        rows: Range<usize>,
        queries: &[&[u8]],
    ) -> Result<Vec<Vec<u32>>, Error> {
        // An expanded query takes tens of megabytes, and beyond a few at once arithmetic is the limit anyway.
        const QUERIES_AT_ONCE: usize = 4;
        let (precomputed, shards) = shards
            .split_last()
            .filter(|(last, _)| last.level == 1)
            .ok_or(Error::Layout("the rotations are missing"))?;
        let (kernel, mut sums) = (engine.kernel(), Vec::new());
        let shards: Vec<_> = shards.iter().map(|shard| (self.bands_of(&shard.rows), shard.body)).collect();
        for queries in queries.chunks(QUERIES_AT_ONCE) {
            let expand = |query: &&[u8]| {
                expansion::expand(kernel, &self.shape, precomputed.body, message::read_query(&self.shape, query)?)
            };
            let selectors = queries.iter().map(expand).collect::<Result<Vec<_>, _>>()?;
            sums.extend(table::scan(kernel, &self.shape, precomputed.body, &shards, rows.clone(), &selectors)?);
        }
        Ok(sums)
    }

    fn row_sums(&self) -> usize {
        self.shape.ways * message::CHUNK_SUMS
    }

    fn add_sums(&self, sums: &mut [u32], more: &[u32]) {
        for ((sums, more), prime) in
            sums.chunks_mut(DEGREE).zip(more.chunks(DEGREE)).zip(PRIMES[..poly::SWITCHED].iter().cycle())
        {
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.wrapping_add(*more) % prime);
        }
    }

    fn finish_answer(&self, kernel: Kernel, sums: &[u32]) -> Vec<u8> {
        message::write_answer(kernel, sums)
    }

    fn client(&self, kernel: Kernel, _: Vec<Vec<ShardHint>>) -> Result<Box<dyn ScanClient>, Error> {
        Ok(Box::new(client::Client::new(kernel, self.clone())))
    }
}
