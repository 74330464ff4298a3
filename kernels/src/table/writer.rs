//! Putting rows into panel order.

use super::interleave::interleave;
use super::{Block, GROUP_COLUMNS, PANEL_ROWS, ShapeError, check_shape};
use crate::prefetch::prefetch;

/// Groups of columns in one step of a write: few enough that their bytes stay in cache while each panel takes its
/// share.
const GROUPS_AT_ONCE: usize = 32;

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

    /// Sets one row to `bytes`, which has one for each column.
    ///
    /// # Panics
    /// If the row lies past the table's last panel.
    pub fn write_row(&mut self, row: usize, bytes: &[u8]) {
        let groups = self.columns / GROUP_COLUMNS;
        let panel = &mut self.blocks[row / PANEL_ROWS * groups..][..groups];
        for (block, group) in panel.iter_mut().zip(bytes.as_chunks::<GROUP_COLUMNS>().0) {
            block.as_chunks_mut().0[row % PANEL_ROWS] = *group;
        }
    }

    /// Sets the rows from `first_row` on. `by_column` holds them column by column, the same number for each.
    ///
    /// # Panics
    /// If the rows reach past the table's last panel.
    pub fn write_rows(&mut self, first_row: usize, by_column: &[u8]) {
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
                let top_row = first_row.max(panel * PANEL_ROWS);
                let row_count = end_row.min((panel + 1) * PANEL_ROWS) - top_row;
                let blocks = &mut self.blocks[panel * groups + step * GROUPS_AT_ONCE..];
                for (block, group) in blocks.iter_mut().zip(source.chunks_exact(GROUP_COLUMNS * height)) {
                    let group = &group[top_row - first_row..];
                    if row_count == PANEL_ROWS {
                        prefetch(ahead.cast());
                        prefetch(block.as_ptr().wrapping_add(GROUPS_AT_ONCE * size_of::<Block>()).cast());
                        ahead = ahead.wrapping_add(size_of::<Block>());
                        *block = whole_block(group, height);
                    } else {
                        set_rows(&mut block.as_chunks_mut().0[top_row % PANEL_ROWS..][..row_count], group, height);
                    }
                }
            }
        }
    }
}

/// The block of a whole panel's rows, from four columns that start `height` apart in `group`.
#[inline(always)]
fn whole_block(group: &[u8], height: usize) -> Block {
    let [a, b, c, d] = columns_of(group, height, PANEL_ROWS);
    interleave([a.as_chunks().0[0], b.as_chunks().0[0], c.as_chunks().0[0], d.as_chunks().0[0]])
}

/// Sets some rows of a block, from four columns that start `height` apart in `group`.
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
