//! A product's buffers on the device, and the work that is queued on them for each pass.

use std::ops::Range;
use std::sync::Arc;

use super::backend::{ALIGN, Arguments, Backend, Buffer, Function, Gemm, Rows, STREAMS};
use super::error::GpuError;
use super::operand::{Operand, send_panels};
use super::sizes::{CHACHA_BLOCK_NUMBERS, LIMBS, LimbSource, NUMBER_BYTES, Sizes};
use crate::factor::Factor;
use crate::table::{GROUP_COLUMNS, PANEL_ROWS};

/// Consecutive panels of one table.
pub(super) struct Tile<'a> {
    pub table: Operand<'a>,
    pub panels: Range<usize>,
}

impl Tile<'_> {
    /// The number of rows, with any that only fill up the table's last panel.
    pub fn rows(&self) -> usize {
        self.panels.len() * PANEL_ROWS
    }
}

/// A range of columns whose limbs are on the device.
struct Slice {
    columns: Range<usize>,
    limbs: Rows,
    sum_mode: SumMode,
}

/// What a slice's partial product does to the sums of its pass.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SumMode {
    /// The product replaces the sums. The first slice does so, since the buffer holds rubbish or the last pass's sums.
    Overwrite,
    /// The product is added to the sums.
    Add,
}

/// One stream's buffers, each with room for one tile of one slice.
struct StreamBuffers {
    /// The tile as it arrives from the host, in panel order.
    landing: Buffer,
    /// The tile row by row, as cuBLAS reads it.
    rows: Buffer,
    /// What cuBLAS writes: for each row of the tile, a sum for each row of limbs.
    limb_sums: Buffer,
}

impl StreamBuffers {
    fn new(backend: &Arc<dyn Backend>, sizes: Sizes) -> Result<Self, GpuError> {
        Ok(Self {
            landing: Buffer::new(backend, sizes.tile_panels * sizes.panel_bytes)?,
            rows: Buffer::new(backend, sizes.tile_panels * sizes.panel_bytes)?,
            limb_sums: Buffer::new(backend, sizes.tile_panels * PANEL_ROWS * sizes.limb_rows * NUMBER_BYTES)?,
        })
    }
}

/// The device's memory for one product.
pub(super) struct Workspace<'a> {
    backend: &'a dyn Backend,
    right: &'a dyn Factor,
    sizes: Sizes,
    /// One slice's rows of the right-hand matrix, if the host uploads them.
    numbers: Buffer,
    /// One slice's limbs.
    limbs: Buffer,
    /// One pass's sums, row by row.
    sums: Buffer,
    streams: Vec<StreamBuffers>,
}

impl<'a> Workspace<'a> {
    /// Allocates the buffers for a product with `right`, which is the matrix that `sizes` was chosen for.
    pub fn new(backend: &'a Arc<dyn Backend>, sizes: Sizes, right: &'a dyn Factor) -> Result<Self, GpuError> {
        let row_bytes = right.width() * NUMBER_BYTES;
        let uploaded_bytes = match sizes.limb_source {
            LimbSource::Upload => sizes.depth * row_bytes,
            LimbSource::Key(_) => 0,
        };
        let pass_rows = sizes.pass_tiles * sizes.tile_panels * PANEL_ROWS;
        Ok(Self {
            backend: &**backend,
            right,
            sizes,
            numbers: Buffer::new(backend, uploaded_bytes)?,
            limbs: Buffer::new(backend, sizes.limb_rows * sizes.depth)?,
            sums: Buffer::new(backend, pass_rows * row_bytes)?,
            streams: (0..STREAMS).map(|_| StreamBuffers::new(backend, sizes)).collect::<Result<_, _>>()?,
        })
    }

    /// Multiplies one pass's tiles over all of `columns`, slice by slice, and copies their sums to the host.
    pub fn multiply_pass(&self, tiles: &[Tile<'_>], columns: Range<usize>, sums: &mut [u32]) -> Result<(), GpuError> {
        for first in columns.clone().step_by(self.sizes.depth) {
            let slice_columns = first..columns.end.min(first + self.sizes.depth);
            let limbs = self.make_limbs(slice_columns.clone())?;
            let sum_mode = if first == columns.start { SumMode::Overwrite } else { SumMode::Add };
            let slice = Slice { columns: slice_columns, limbs, sum_mode };
            // Both streams read the limbs, so they must be whole first.
            self.backend.wait()?;
            let mut row_in_pass = 0;
            for (index, tile) in tiles.iter().enumerate() {
                self.multiply_tile(index % STREAMS, tile, &slice, row_in_pass)?;
                row_in_pass += tile.rows();
            }
            // The next slice overwrites the limbs.
            self.backend.wait()?;
        }
        // SAFETY: the buffer has room for the sums of a whole pass.
        unsafe { self.backend.download(self.sums.at(0), sums) }
    }

    /// Queues, on the first stream, the making of the limbs for one slice's columns. Returns where they will be.
    fn make_limbs(&self, columns: Range<usize>) -> Result<Rows, GpuError> {
        let width = self.right.width();
        let stride = columns.len().next_multiple_of(ALIGN);
        let groups = stride / GROUP_COLUMNS;
        let padded_vectors = self.sizes.limb_rows / LIMBS;
        let arguments = Arguments {
            from: self.numbers.at(0),
            to: self.limbs.at(0),
            first_column: columns.start as u64,
            columns: columns.len() as u32,
            stride: stride as u32,
            width: width as u32,
            ..Arguments::default()
        };
        match self.sizes.limb_source {
            LimbSource::Key(key) => {
                let threads = (padded_vectors / CHACHA_BLOCK_NUMBERS * groups) as u64;
                // SAFETY: a slice has at most `depth` columns, for which `limbs` has room.
                unsafe { self.backend.launch(0, Function::Expand, Arguments { threads, key, ..arguments })? };
            }
            LimbSource::Upload => {
                let threads = (padded_vectors * groups) as u64;
                let fill = |staging: &mut [u8]| {
                    let mut numbers = vec![0; columns.len() * width];
                    self.right.fill(columns.start, &mut numbers);
                    for (bytes, number) in staging.as_chunks_mut().0.iter_mut().zip(numbers) {
                        *bytes = number.to_le_bytes();
                    }
                };
                // SAFETY: a slice has at most `depth` columns, for which `numbers` and `limbs` have room.
                unsafe {
                    self.backend.upload(0, self.numbers.at(0), columns.len() * width * NUMBER_BYTES, &fill)?;
                    self.backend.launch(0, Function::Split, Arguments { threads, ..arguments })?;
                }
            }
        }
        Ok(Rows { start: self.limbs.at(0), count: self.sizes.limb_rows, stride })
    }

    /// Queues one tile's product with one slice. Its sums go to those of the pass, from `row_in_pass` on.
    fn multiply_tile(&self, stream: usize, tile: &Tile<'_>, slice: &Slice, row_in_pass: usize) -> Result<(), GpuError> {
        let buffers = &self.streams[stream];
        let width = self.right.width();
        let table = match tile.table {
            Operand::Device(table) => table.rows_of(tile.panels.clone(), slice.columns.start),
            Operand::Host(table) => {
                let panels: Vec<_> = table.panels().skip(tile.panels.start).take(tile.panels.len()).collect();
                let rows = Rows { start: buffers.rows.at(0), count: tile.rows(), stride: slice.limbs.stride };
                // SAFETY: a stream's buffers have room for one tile of one slice.
                unsafe { send_panels(self.backend, stream, &panels, slice.columns.clone(), &buffers.landing, rows)? };
                rows
            }
        };
        let gemm = Gemm { table, limbs: slice.limbs, depth: slice.limbs.stride, to: buffers.limb_sums.at(0) };
        let recombination = Arguments {
            from: buffers.limb_sums.at(0),
            to: self.sums.at(row_in_pass * width * NUMBER_BYTES),
            threads: (tile.rows() * width) as u64,
            stride: self.sizes.limb_rows as u32,
            width: width as u32,
            add: u32::from(slice.sum_mode == SumMode::Add),
            ..Arguments::default()
        };
        // SAFETY: the stream has room for a tile's limb sums and `sums` for a pass. A resident table's slices start at
        // multiples of 16, so with their padding they end inside its stride.
        unsafe {
            self.backend.gemm(stream, gemm)?;
            self.backend.launch(stream, Function::Recombine, recombination)
        }
    }
}
