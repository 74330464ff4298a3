//! The `double` scheme: DoublePIR (Henzinger et al., 2023, figure 14), whose hint doesn't grow with the table.
//!
//! The first level is `simple`, but the client has no hint for it. Of that hint it needs only the rows of its key's lane.
//! A second level of `simple`, with its own matrix and secret, fetches them: its table is the first level's hint, with a
//! column for each lane.
//!
//! The paper passes the first answer through the second level too, which makes the server multiply by the second matrix
//! for every query. Rounded to 12 bits, that answer is smaller than the second query, so here it is sent whole.
//!
//! The second level returns the rounded hint exactly, so each level has `simple`'s noise at its own number of columns,
//! and a lookup fails at most as often as the two together.

mod client;
mod declaration;

use std::ops::Range;

pub use declaration::Settings;
use sotto_kernels::{GROUP_COLUMNS, Kernel, TableWriter};

use crate::error::{Error, check_length};
use crate::fuse::{Arity, Geometry};
use crate::key::Seed;
use crate::layout::{Layer, Layout};
use crate::limits::{MAX_FAILURE_LOG2, MAX_ROWS};
use crate::scheme::{
    Body, Derivation, Engine, HintProduct, LaneWriter, MappedShard, Origin, Protocol, Public, QueryCheck, ScanClient,
    ScanScheme, Scheme, ShardHint, ShardSpec, panels,
};
use crate::simple::{self, HINT_ROW_BYTES, Simple, noise};

/// The height of the second level's table: a row for each byte of the hint of one lane of the first.
fn second_rows(lane_width: u32) -> usize {
    lane_width as usize * HINT_ROW_BYTES
}

/// The width of the second level's table: a column for each lane of the first, filled up to a whole group.
fn second_columns(lanes: usize) -> usize {
    lanes.next_multiple_of(GROUP_COLUMNS)
}

/// Whether lookups fail at most once in 2^40 times if the first level has these columns and lanes.
fn is_within_bound(columns: usize, lanes: usize, lane_width: u32) -> bool {
    let first_failure = libm::exp2(noise::failure_log2(columns, lane_width as usize));
    let second_failure = libm::exp2(noise::failure_log2(second_columns(lanes), second_rows(lane_width)));
    libm::log2(first_failure + second_failure) <= MAX_FAILURE_LOG2
}

/// The scheme `double`, set up for one table.
pub struct Double {
    /// The level whose table holds the records.
    first: Simple,
    /// The level whose table holds the first level's hint.
    second: Simple,
}

impl Double {
    /// Sets the scheme up. It refuses a layout with layers, with bands of several lanes, or with too much noise.
    pub fn new(layout: Layout, matrix_seed: &Seed) -> Result<Self, Error> {
        let [Layer { lane_width, band_lanes: 1, band_seeds }] = layout.layers() else {
            return Err(Error::Layout("the double scheme has one layer, whose bands are one lane each"));
        };
        let lanes = band_seeds.len();
        // This is worked out in 64 bits, since the width comes from a server and wasm's `usize` could wrap.
        if layout.rows() as u64 + u64::from(*lane_width) * HINT_ROW_BYTES as u64 > MAX_ROWS as u64 {
            return Err(Error::Layout("too many rows"));
        }
        if !is_within_bound(layout.geometry().columns(), lanes, *lane_width) {
            return Err(Error::Layout("too many columns or lanes for the noise bound"));
        }
        let rows = second_rows(*lane_width) as u32;
        let geometry = Geometry::new(Arity::One, second_columns(lanes) as u32, 1)?;
        let second_layout =
            Layout::new(geometry, vec![Layer { lane_width: rows, band_lanes: 1, band_seeds: vec![0] }])?;
        let second = Simple::new(second_layout, &matrix_seed.derive("sotto double second matrix v1"))?;
        Ok(Self { first: Simple::new(layout, matrix_seed)?, second })
    }
}

impl Scheme for Double {
    fn query_bytes(&self) -> usize {
        self.first.query_bytes() + self.second.query_bytes()
    }

    fn answer_bytes(&self) -> usize {
        simple::answer_bytes(self.rows())
    }

    fn shards(&self, layer: usize, band_shards: &[Range<usize>]) -> Result<Vec<ShardSpec>, Error> {
        let mut shards = self.first.shards(layer, band_shards)?;
        for shard in &mut shards {
            shard.public = Public::Nothing;
        }
        shards.push(ShardSpec {
            layer,
            origin: Origin::HintRows { rows: 0..self.first.rows() },
            body: Body::Panels { rows: self.second.rows(), columns: self.second.columns() },
            public: Public::RowHints { row_bytes: HINT_ROW_BYTES },
        });
        Ok(shards)
    }

    fn writer<'a>(
        &'a self,
        _: Kernel,
        shard: &ShardSpec,
        _: &'a [u8],
        body: &'a mut [u8],
    ) -> Result<LaneWriter<'a>, Error> {
        panels::writer(shard, body)
    }

    fn hint_product(&self, shard: &ShardSpec) -> Option<&dyn HintProduct> {
        Some(if shard.is_derived() { &self.second } else { &self.first })
    }

    fn derivation(&self, _: &ShardSpec) -> Option<&dyn Derivation> {
        Some(&Transposition)
    }

    fn protocol(&self) -> Protocol<'_> {
        Protocol::Scan(self)
    }
}

/// Makes the second level's table, in which the hint of each lane of the first level is a column.
struct Transposition;

impl Derivation for Transposition {
    fn stage_name(&self) -> &'static str {
        "transpose"
    }

    fn is_threaded(&self) -> bool {
        false
    }

    fn memory(&self, shard: &ShardSpec) -> u64 {
        // The hints as they are read, the same joined, and the table.
        3 * shard.body.bytes()
    }

    fn derive(&self, _: Kernel, shard: &ShardSpec, row_hints: Vec<u8>, body: &mut [u8]) -> Result<Vec<u8>, Error> {
        let rows = shard.body.rows();
        let columns = shard.body.row_bytes();
        // One lane's hints follow each other, so the hints are already the table column by column.
        let mut by_column = row_hints;
        by_column.resize(rows * columns, 0);
        TableWriter::new(body, rows, columns)?.write_rows(0, &by_column);
        Ok(Vec::new())
    }
}

/// A query is the two levels' queries, and an answer has the two levels' rows.
impl ScanScheme for Double {
    fn rows(&self) -> usize {
        self.first.rows() + self.second.rows()
    }

    fn row_sums(&self) -> usize {
        1
    }

    fn region_bytes(&self, _: &Range<usize>) -> Option<usize> {
        None
    }

    fn check_query(&self, query: &[u8]) -> Result<(), Error> {
        check_length("a query", query.len(), self.query_bytes())
    }

    fn query_check(&self) -> QueryCheck {
        QueryCheck::Length
    }

    fn relative_scan_time(&self) -> f64 {
        1.0
    }

    fn scan(
        &self,
        engine: &dyn Engine,
        shards: &[MappedShard<'_>],
        _: Range<usize>,
        queries: &[&[u8]],
    ) -> Result<Vec<Vec<u32>>, Error> {
        queries.iter().try_for_each(|query| self.check_query(query))?;
        let (first_queries, second_queries): (Vec<_>, Vec<_>) =
            queries.iter().map(|query| query.split_at(self.first.query_bytes())).unzip();
        let mut sums = self.first.scan(engine, shards, 0..self.first.rows(), &first_queries)?;

        let all_rows = 0..self.second.rows();
        let second_shards =
            shards.iter().filter(|shard| shard.spec.is_derived()).map(|shard| (all_rows.clone(), shard));
        let second_sums = self.second.scan_shards(engine, second_shards, all_rows.clone(), &second_queries)?;
        for (sums, second_sums) in sums.iter_mut().zip(second_sums) {
            sums.extend(second_sums);
        }
        Ok(sums)
    }

    fn add_sums(&self, sums: &mut [u32], more: &[u32]) {
        panels::add_sums(sums, more);
    }

    fn finish_answer(&self, kernel: Kernel, sums: &[u32]) -> Vec<u8> {
        self.first.finish_answer(kernel, sums)
    }

    fn client(&self, kernel: Kernel, hints: Vec<Vec<ShardHint>>) -> Result<Box<dyn ScanClient>, Error> {
        Ok(Box::new(client::Client::new(self, kernel, hints.concat())?))
    }
}
