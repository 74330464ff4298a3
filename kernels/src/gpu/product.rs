//! Cutting a product into pieces that fit a device's memory.
//!
//! Rows go in passes whose sums stay on the device, columns in slices whose limbs do, and each slice of a pass in tiles
//! that take turns on the streams.

use std::ops::Range;
use std::sync::Arc;

use super::GpuError;
use super::backend::{Arguments, Backend, Buffer, Function, Gemm, MAX_DEPTH, Rows, STAGING_BYTES, STREAMS};
use crate::table::{Block, GROUP_COLUMNS, PANEL_ROWS};
use crate::{Factor, Product, Table, parallel};

/// Sizes that tensor cores want are multiples of this.
const ALIGN: usize = 16;

/// A table that stays in a GPU's memory, row by row.
pub struct Resident {
    buffer: Buffer,
    rows: usize,
    columns: usize,
}

/// A table in the host's memory or in the device's.
#[derive(Clone, Copy)]
pub(super) enum Operand<'a> {
    Host(Table<'a>),
    Device(&'a Resident),
}

impl Operand<'_> {
    fn shape(&self) -> (usize, usize) {
        match self {
            Self::Host(table) => (table.rows(), table.columns()),
            Self::Device(table) => (table.rows, table.columns),
        }
    }
}

impl Resident {
    pub(super) fn new(backend: &Arc<dyn Backend>, table: Table<'_>) -> Result<Self, GpuError> {
        let (rows, columns, stride) = (table.rows(), table.columns(), table.columns().next_multiple_of(ALIGN));
        let buffer = Buffer::new(backend, Table::stored_len(rows, stride))?;
        let panels: Vec<&[Block]> = table.panels().collect();
        // The widest table's panel is just the size of an upload.
        let step = (STAGING_BYTES / (PANEL_ROWS * columns)).max(1);
        let copied = Buffer::new(backend, step * PANEL_ROWS * columns)?;
        for (index, panels) in panels.chunks(step).enumerate() {
            let to =
                Rows { start: buffer.at(index * step * PANEL_ROWS * stride), count: panels.len() * PANEL_ROWS, stride };
            // SAFETY: `copied` has room for `step` panels, and `to` lies inside `buffer`.
            unsafe { send_panels(&**backend, 0, panels, 0..columns, &copied, to)? };
        }
        backend.wait()?;
        Ok(Self { buffer, rows, columns })
    }
}

/// Queues the copy of some panels' columns through `copied` into rows.
unsafe fn send_panels(
    backend: &dyn Backend,
    stream: usize,
    panels: &[&[Block]],
    columns: Range<usize>,
    copied: &Buffer,
    to: Rows,
) -> Result<(), GpuError> {
    let panel_bytes = PANEL_ROWS * columns.len();
    let groups = columns.start / GROUP_COLUMNS..columns.end / GROUP_COLUMNS;
    let fill = |staging: &mut [u8]| {
        parallel::for_each(staging.chunks_mut(panel_bytes).zip(panels), |(staging, panel)| {
            staging.copy_from_slice(panel[groups.clone()].as_flattened());
        });
    };
    let arguments = Arguments {
        from: copied.at(0),
        to: to.start,
        threads: (to.count * to.stride / 4) as u64,
        columns: columns.len() as u32,
        stride: to.stride as u32,
        ..Arguments::default()
    };
    // SAFETY: the caller's promise that both buffers have room.
    unsafe {
        backend.upload(stream, copied.at(0), panels.len() * panel_bytes, &fill)?;
        backend.launch(stream, Function::Unpanel, arguments)
    }
}

/// Consecutive panels of one table.
struct Tile<'a> {
    table: Operand<'a>,
    panels: Range<usize>,
}

impl Tile<'_> {
    fn rows(&self) -> usize {
        self.panels.len() * PANEL_ROWS
    }
}

/// One stream's buffers.
struct Lane {
    copied: Buffer,
    rows: Buffer,
    limb_sums: Buffer,
}

/// The sizes and buffers of one product.
struct Tiling<'a> {
    backend: &'a dyn Backend,
    right: &'a dyn Factor,
    /// The right-hand matrix's key, if the device can expand it.
    key: Option<[u32; 8]>,
    limb_rows: usize,
    depth: usize,
    tile_panels: usize,
    pass_tiles: usize,
    numbers: Buffer,
    limbs: Buffer,
    sums: Buffer,
    lanes: Vec<Lane>,
}

pub(super) fn multiply(
    backend: &Arc<dyn Backend>,
    tables: &[Operand<'_>],
    columns: Range<usize>,
    right: &dyn Factor,
) -> Result<Product, GpuError> {
    assert!(columns.start.is_multiple_of(GROUP_COLUMNS) && columns.end.is_multiple_of(GROUP_COLUMNS));
    assert!(tables.iter().all(|table| match table {
        Operand::Host(table) => columns.end <= table.columns(),
        Operand::Device(table) => columns == (0..table.columns) && Arc::ptr_eq(&table.buffer.backend, backend),
    }));
    let mut product = Product::zeroed(tables.iter().map(|table| table.shape().0), right.width());
    if product.sums.is_empty() || columns.is_empty() {
        return Ok(product);
    }
    let tiling = Tiling::new(backend, tables, columns.len(), right)?;
    let mut tiles = Vec::new();
    for table in tables {
        let panels = table.shape().0.div_ceil(PANEL_ROWS);
        let tile = |first| Tile { table: *table, panels: first..panels.min(first + tiling.tile_panels) };
        tiles.extend((0..panels).step_by(tiling.tile_panels).map(tile));
    }
    let mut rest = product.sums.as_flattened_mut();
    for pass in tiles.chunks(tiling.pass_tiles) {
        let sums;
        (sums, rest) = rest.split_at_mut(pass.iter().map(Tile::rows).sum::<usize>() * right.width());
        tiling.pass(pass, columns.clone(), sums)?;
    }
    Ok(product)
}

impl<'a> Tiling<'a> {
    fn new(
        backend: &'a Arc<dyn Backend>,
        tables: &[Operand<'_>],
        columns: usize,
        right: &'a dyn Factor,
    ) -> Result<Self, GpuError> {
        // A fifth of the memory each for the limbs, the numbers, the tiles and the sums. The rest is cuBLAS's.
        let (share, width) = (backend.free_memory()? / 5, right.width());
        let key = right.chacha12_key().filter(|_| width.is_multiple_of(16));
        let key = key.map(|key| std::array::from_fn(|word| u32::from_le_bytes(key.as_chunks().0[word])));
        let limb_rows = (4 * width).next_multiple_of(ALIGN);
        let for_limbs = if key.is_some() { share } else { share.min(STAGING_BYTES) };
        let most_depth = (for_limbs / limb_rows.max(2 * STREAMS * PANEL_ROWS)).clamp(ALIGN, MAX_DEPTH);
        let depth = columns.next_multiple_of(ALIGN).min(most_depth / ALIGN * ALIGN);

        let panels = || tables.iter().map(|table| table.shape().0.div_ceil(PANEL_ROWS));
        let is_copied = tables.iter().any(|table| matches!(table, Operand::Host(_)));
        let panel_bytes = if is_copied { PANEL_ROWS * depth } else { 0 };
        let fitting = share / (STREAMS * (2 * panel_bytes + PANEL_ROWS * limb_rows * 4));
        let tile_panels = fitting.min(STAGING_BYTES / panel_bytes.max(1)).min(panels().max().unwrap_or(1)).max(1);
        let tile_sums = tile_panels * PANEL_ROWS * width * 4;
        let pass_tiles = (share / tile_sums).min(panels().map(|panels| panels.div_ceil(tile_panels)).sum()).max(1);
        let lane = |_| {
            Ok(Lane {
                copied: Buffer::new(backend, tile_panels * panel_bytes)?,
                rows: Buffer::new(backend, tile_panels * panel_bytes)?,
                limb_sums: Buffer::new(backend, tile_panels * PANEL_ROWS * limb_rows * 4)?,
            })
        };
        Ok(Self {
            numbers: Buffer::new(backend, if key.is_some() { 0 } else { depth * width * 4 })?,
            limbs: Buffer::new(backend, limb_rows * depth)?,
            sums: Buffer::new(backend, pass_tiles * tile_sums)?,
            lanes: (0..STREAMS).map(lane).collect::<Result<_, GpuError>>()?,
            backend: &**backend,
            right,
            key,
            limb_rows,
            depth,
            tile_panels,
            pass_tiles,
        })
    }

    fn pass(&self, tiles: &[Tile<'_>], columns: Range<usize>, sums: &mut [u32]) -> Result<(), GpuError> {
        for first in columns.clone().step_by(self.depth) {
            let slice = first..columns.end.min(first + self.depth);
            let limbs = self.make_limbs(slice.clone())?;
            // Both streams read the limbs, and the next slice overwrites them.
            self.backend.wait()?;
            let mut row = 0;
            for (index, tile) in tiles.iter().enumerate() {
                self.multiply_tile(index % STREAMS, tile, (slice.clone(), limbs), row, first > columns.start)?;
                row += tile.rows();
            }
            self.backend.wait()?;
        }
        // SAFETY: the buffer has room for the sums of a whole pass.
        unsafe { self.backend.download(self.sums.at(0), sums) }
    }

    fn make_limbs(&self, slice: Range<usize>) -> Result<Rows, GpuError> {
        let (width, stride) = (self.right.width(), slice.len().next_multiple_of(ALIGN));
        let arguments = Arguments {
            from: self.numbers.at(0),
            to: self.limbs.at(0),
            threads: (self.limb_rows / if self.key.is_some() { 64 } else { 4 } * stride / 4) as u64,
            first_column: slice.start as u64,
            columns: slice.len() as u32,
            stride: stride as u32,
            width: width as u32,
            add: 0,
            key: self.key.unwrap_or_default(),
        };
        let fill = |staging: &mut [u8]| {
            let mut numbers = vec![0; slice.len() * width];
            self.right.fill(slice.start, &mut numbers);
            staging.as_chunks_mut().0.iter_mut().zip(numbers).for_each(|(bytes, number)| *bytes = number.to_le_bytes());
        };
        // SAFETY: a slice has at most `depth` columns, for which both buffers have room.
        unsafe {
            if self.key.is_some() {
                self.backend.launch(0, Function::Expand, arguments)?;
            } else {
                self.backend.upload(0, self.numbers.at(0), slice.len() * width * 4, &fill)?;
                self.backend.launch(0, Function::Split, arguments)?;
            }
        }
        Ok(Rows { start: self.limbs.at(0), count: self.limb_rows, stride })
    }

    fn multiply_tile(
        &self,
        stream: usize,
        tile: &Tile<'_>,
        (slice, limbs): (Range<usize>, Rows),
        row_in_pass: usize,
        add: bool,
    ) -> Result<(), GpuError> {
        let (lane, width) = (&self.lanes[stream], self.right.width());
        let table = match tile.table {
            Operand::Device(table) => {
                let stride = table.columns.next_multiple_of(ALIGN);
                let start = table.buffer.at(tile.panels.start * PANEL_ROWS * stride + slice.start);
                Rows { start, count: tile.rows(), stride }
            }
            Operand::Host(table) => {
                let panels: Vec<_> = table.panels().skip(tile.panels.start).take(tile.panels.len()).collect();
                let rows = Rows { start: lane.rows.at(0), count: tile.rows(), stride: limbs.stride };
                // SAFETY: a lane's buffers have room for one tile of one slice.
                unsafe { send_panels(self.backend, stream, &panels, slice, &lane.copied, rows)? };
                rows
            }
        };
        let arguments = Arguments {
            from: lane.limb_sums.at(0),
            to: self.sums.at(row_in_pass * width * 4),
            threads: (tile.rows() * width) as u64,
            stride: self.limb_rows as u32,
            width: width as u32,
            add: add.into(),
            ..Arguments::default()
        };
        // SAFETY: the lane has room for a tile's limb sums and `sums` for a pass. A resident table's slices start at
        // multiples of 16, so with their padding they end inside its stride.
        unsafe {
            self.backend.gemm(stream, Gemm { table, limbs, depth: limbs.stride, to: lane.limb_sums.at(0) })?;
            self.backend.launch(stream, Function::Recombine, arguments)
        }
    }
}
