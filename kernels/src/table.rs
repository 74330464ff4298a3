//! The order in which table bytes are stored, which is the order in which the kernels read them.
//!
//! Rows are cut into panels of 16 and columns into groups of 4. A block is the 64 bytes of one panel and one group,
//! row by row: one cache line, and one operand of `vpdpbusd`. A panel's blocks follow each other, so a scan reads
//! straight through memory. Rows that only fill up the last panel are zero.

use crate::isa::{interleave, prefetch};

/// Rows in a panel.
pub const PANEL_ROWS: usize = 16;
/// Columns in a group. A table's width is a multiple of this.
pub const GROUP_COLUMNS: usize = 4;

pub(crate) type Block = [u8; PANEL_ROWS * GROUP_COLUMNS];

/// The bytes given can't be a table of the shape given.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{bytes} bytes are not a table of {rows} rows and {columns} columns")]
pub struct ShapeError {
    bytes: usize,
    rows: usize,
    columns: usize,
}

fn check_shape(bytes: usize, rows: usize, columns: usize) -> Result<(), ShapeError> {
    let expected = rows.checked_next_multiple_of(PANEL_ROWS).and_then(|rows| rows.checked_mul(columns));
    if columns == 0 || !columns.is_multiple_of(GROUP_COLUMNS) || expected != Some(bytes) {
        return Err(ShapeError { bytes, rows, columns });
    }
    Ok(())
}

/// A borrowed matrix of signed bytes in panel order.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    blocks: &'a [Block],
    rows: usize,
    columns: usize,
}

impl<'a> Table<'a> {
    /// The number of bytes that a table of this shape takes.
    pub const fn stored_len(rows: usize, columns: usize) -> usize {
        rows.next_multiple_of(PANEL_ROWS) * columns
    }

    /// Views `bytes` as a table. Any alignment works; 64 bytes is fastest.
    pub fn new(bytes: &'a [u8], rows: usize, columns: usize) -> Result<Self, ShapeError> {
        check_shape(bytes.len(), rows, columns)?;
        Ok(Self { blocks: bytes.as_chunks().0, rows, columns })
    }

    /// The number of rows, without padding.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The table of the panels that hold these rows, and how many of its rows come before them.
    ///
    /// # Panics
    /// If the rows reach past the table's.
    pub fn panels_around(&self, rows: std::ops::Range<usize>) -> (Self, usize) {
        assert!(rows.start <= rows.end && rows.end <= self.rows);
        let (first, groups) = (rows.start / PANEL_ROWS, self.columns / GROUP_COLUMNS);
        let blocks = &self.blocks[first * groups..rows.end.div_ceil(PANEL_ROWS) * groups];
        (Self { blocks, rows: rows.end - first * PANEL_ROWS, columns: self.columns }, rows.start % PANEL_ROWS)
    }

    /// Adds one column's bytes from `first_row` on to `sums`, modulo 256.
    ///
    /// # Panics
    /// If they reach past the table's last panel.
    pub fn add_column(&self, column: usize, first_row: usize, sums: &mut [u8]) {
        let groups = self.columns / GROUP_COLUMNS;
        for (row, sum) in (first_row..).zip(sums) {
            let block = &self.blocks[row / PANEL_ROWS * groups + column / GROUP_COLUMNS];
            *sum = sum.wrapping_add(block[row % PANEL_ROWS * GROUP_COLUMNS + column % GROUP_COLUMNS]);
        }
    }

    pub(crate) fn panels(&self) -> impl Iterator<Item = &'a [Block]> + use<'a> {
        self.blocks.chunks_exact(self.columns / GROUP_COLUMNS)
    }
}

/// Writes a table in panel order, a run of rows at a time.
pub struct TableWriter<'a> {
    blocks: &'a mut [Block],
    columns: usize,
}

impl<'a> TableWriter<'a> {
    /// Takes `bytes`, which should be zero, as room for a table.
    pub fn new(bytes: &'a mut [u8], rows: usize, columns: usize) -> Result<Self, ShapeError> {
        check_shape(bytes.len(), rows, columns)?;
        Ok(Self { blocks: bytes.as_chunks_mut().0, columns })
    }

    /// Sets the rows from `first_row` on. `by_column` holds them column by column, the same number for each.
    ///
    /// # Panics
    /// If the rows reach past the table's last panel.
    pub fn write_rows(&mut self, first_row: usize, by_column: &[u8]) {
        // Few enough columns that their bytes stay in cache while each panel takes its share.
        const GROUPS_AT_ONCE: usize = 32;
        let height = by_column.len() / self.columns;
        let groups = self.columns / GROUP_COLUMNS;
        let end_row = first_row + height;
        if height == 0 {
            return;
        }
        for (step, source) in by_column.chunks(GROUPS_AT_ONCE * GROUP_COLUMNS * height).enumerate() {
            // The hardware can't follow so many columns and panels, so each block asks for a line of the next step's.
            let mut ahead = source.as_ptr_range().end;
            for panel in first_row / PANEL_ROWS..end_row.div_ceil(PANEL_ROWS) {
                let top = first_row.max(panel * PANEL_ROWS);
                let count = end_row.min((panel + 1) * PANEL_ROWS) - top;
                let blocks = &mut self.blocks[panel * groups + step * GROUPS_AT_ONCE..];
                for (block, group) in blocks.iter_mut().zip(source.chunks_exact(GROUP_COLUMNS * height)) {
                    let group = &group[top - first_row..];
                    if count == PANEL_ROWS {
                        prefetch(ahead.cast());
                        prefetch(block.as_ptr().wrapping_add(GROUPS_AT_ONCE * size_of::<Block>()).cast());
                        ahead = ahead.wrapping_add(size_of::<Block>());
                        *block = whole_block(group, height);
                    } else {
                        set_rows(&mut block.as_chunks_mut().0[top % PANEL_ROWS..][..count], group, height);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn whole_block(group: &[u8], height: usize) -> Block {
    let [a, b, c, d] = columns_of(group, height, PANEL_ROWS);
    interleave([a.as_chunks().0[0], b.as_chunks().0[0], c.as_chunks().0[0], d.as_chunks().0[0]])
}

#[inline(always)]
fn set_rows(rows: &mut [[u8; GROUP_COLUMNS]], group: &[u8], height: usize) {
    let [a, b, c, d] = columns_of(group, height, rows.len());
    for (index, row) in rows.iter_mut().enumerate() {
        *row = [a[index], b[index], c[index], d[index]];
    }
}

/// The first `count` bytes of four columns that start `height` apart.
#[inline(always)]
fn columns_of(group: &[u8], height: usize, count: usize) -> [&[u8]; GROUP_COLUMNS] {
    [&group[..count], &group[height..][..count], &group[2 * height..][..count], &group[3 * height..][..count]]
}
