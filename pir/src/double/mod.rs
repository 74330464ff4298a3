//! The `double` scheme: DoublePIR (Henzinger et al., 2023, figure 14), whose hint doesn't grow with the table.
//!
//! The first level is `simple`, but the client has no hint for it. Of that it needs only the rows of its key's lane, and
//! a second level of `simple`, with its own matrix and secret, fetches them: its table is the first hint, with a column
//! for each lane.
//!
//! The paper passes the first answer through the second level too, which makes the server multiply by the second matrix
//! for every query. Rounded to 12 bits, that answer is smaller than the second query, so here it is sent whole.
//!
//! The second level returns the rounded hint exactly, so each level has `simple`'s noise at its own number of columns,
//! and a lookup fails at most as often as the two together.

mod client;

use std::ops::Range;

use sotto_kernels::{GROUP_COLUMNS, Kernel};

use crate::fuse::{Arity, Geometry};
use crate::scheme::{Engine, Extent, LaneWriter, ScanClient, ScanScheme, Scheme, ShardHint, Stored};
use crate::simple::{self, HINT_ROW_BYTES, Simple, noise};
use crate::{Error, Layer, Layout, Seed};

/// With a value any longer than about this, the second level would have too many rows.
pub(crate) const MAX_VALUE: u32 = 1536;

/// The rows and columns of the second level's table, over this many lanes of this width.
pub fn second_shape(lanes: usize, lane_width: u32) -> (usize, usize) {
    (lane_width as usize * HINT_ROW_BYTES, lanes.next_multiple_of(GROUP_COLUMNS))
}

/// Whether lookups in such a table meet [`noise::MAX_FAILURE_LOG2`].
pub fn is_within_bound(columns: usize, lanes: usize, lane_width: u32) -> bool {
    let (rows, second_columns) = second_shape(lanes, lane_width);
    let failures = [noise::failure_log2(columns, lane_width as usize), noise::failure_log2(second_columns, rows)];
    libm::log2(failures.map(libm::exp2).iter().sum()) <= noise::MAX_FAILURE_LOG2
}

/// The scheme for one version.
pub struct Double {
    first: Simple,
    second: Simple,
}

impl Double {
    /// Refuses a layout with layers, with bands of several lanes, or with too much noise.
    pub fn new(layout: Layout, matrix_seed: &Seed) -> Result<Self, Error> {
        let [Layer { lane_width, band_lanes: 1, band_seeds }] = layout.layers() else {
            return Err(Error::Layout("the double scheme has one layer, whose bands are one lane each"));
        };
        if !is_within_bound(layout.geometry().columns(), band_seeds.len(), *lane_width) {
            return Err(Error::Layout("too many columns or lanes for the noise bound"));
        }
        let (rows, columns) = second_shape(band_seeds.len(), *lane_width);
        let rows = u32::try_from(rows).map_err(|_| Error::Layout("too many rows"))?;
        let second = Layer { lane_width: rows, band_lanes: 1, band_seeds: vec![0] };
        let second = Layout::new(Geometry::new(Arity::One, columns as u32, 1)?, vec![second])?;
        let second = Simple::new(second, &matrix_seed.derive("sotto double second matrix v1"))?;
        if layout.rows() + second.rows() > crate::MAX_ROWS {
            return Err(Error::Layout("too many rows"));
        }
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

    fn extent(&self, level: usize, rows: usize) -> Option<Extent> {
        match level {
            0 => self.first.extent(0, rows).map(|extent| Extent { hint_row_bytes: 0, ..extent }),
            _ => self.second.extent(level - 1, self.second.rows()),
        }
    }

    fn writer<'a>(
        &'a self,
        kernel: Kernel,
        rows: Range<usize>,
        _: &'a [u8],
        body: &'a mut [u8],
    ) -> Result<LaneWriter<'a>, Error> {
        self.first.writer(kernel, rows, &[], body)
    }

    fn hinted(&self, level: usize) -> Option<&Simple> {
        [&self.first, &self.second].get(level).copied()
    }

    fn scanning(&self) -> Result<&dyn ScanScheme, Error> {
        Ok(self)
    }
}

impl ScanScheme for Double {
    fn rows(&self) -> usize {
        self.first.rows() + self.second.rows()
    }

    fn region_bytes(&self, _: &Range<usize>) -> Option<usize> {
        None
    }

    fn scan(
        &self,
        engine: &dyn Engine,
        shards: &[Stored<'_>],
        _: Range<usize>,
        queries: &[&[u8]],
    ) -> Result<Vec<Vec<u32>>, Error> {
        queries.iter().try_for_each(|query| self.check_query(query))?;
        let (firsts, seconds): (Vec<_>, Vec<_>) =
            queries.iter().map(|query| query.split_at(self.first.query_bytes())).unzip();
        let (first, second) = shards.split_at(shards.partition_point(|shard| shard.level == 0));
        let mut sums = self.first.scan(engine, first, 0..self.first.rows(), &firsts)?;
        let more = self.second.scan(engine, second, 0..self.second.rows(), &seconds)?;
        sums.iter_mut().zip(more).for_each(|(sums, more)| sums.extend(more));
        Ok(sums)
    }

    fn finish_answer(&self, kernel: Kernel, sums: &[u32]) -> Vec<u8> {
        self.first.finish_answer(kernel, sums)
    }

    fn client(&self, kernel: Kernel, hints: Vec<Vec<ShardHint>>) -> Result<Box<dyn ScanClient>, Error> {
        Ok(Box::new(client::Client::new(self, kernel, hints.concat())?))
    }
}
