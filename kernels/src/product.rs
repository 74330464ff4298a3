//! Cutting a product into pieces that fit the caches, and sharing them among threads.

use std::ops::Range;

use crate::isa::{Limbs, PanelSums, Pass, Tile};
use crate::table::{Block, GROUP_COLUMNS, PANEL_ROWS};
use crate::{Kernel, Table, parallel};

/// The most numbers of the right-hand matrix that a pass holds: 256 KiB, which stays in any second-level cache.
const PASS_NUMBERS: usize = 1 << 16;
/// The most vectors in a pass. A multiple of every tile's width.
const PASS_VECTORS: usize = 80;
/// The most panels in one thread's piece of work. A multiple of every tile's height.
const TASK_PANELS: usize = 48;

/// The right-hand matrix: a row of `width` numbers for each column of the table. It is asked for a few rows at a time,
/// so it need not exist whole.
pub trait Factor: Sync {
    /// The number of vectors.
    fn width(&self) -> usize;
    /// Fills `rows` with whole rows, starting at row `first`.
    fn fill(&self, first: usize, rows: &mut [u32]);
    /// The key, if the matrix is ChaCha12's stream (64-bit counter, zero nonce) row after row. A GPU then makes it itself.
    fn chacha12_key(&self) -> Option<[u8; 32]> {
        None
    }
}

/// Vectors held in memory, each with one number per column of the table.
pub struct Vectors<'a>(pub &'a [Vec<u32>]);

impl Factor for Vectors<'_> {
    fn width(&self) -> usize {
        self.0.len()
    }

    fn fill(&self, first: usize, rows: &mut [u32]) {
        if let [vector] = self.0 {
            return rows.copy_from_slice(&vector[first..][..rows.len()]);
        }
        for (index, vector) in self.0.iter().enumerate() {
            for (row, number) in rows.chunks_exact_mut(self.0.len()).zip(&vector[first..]) {
                row[index] = *number;
            }
        }
    }
}

/// The result of [`Kernel::multiply`].
pub struct Product {
    /// Row by row, with each table filled up to whole panels.
    pub(crate) sums: Vec<PanelSums>,
    tables: Vec<Range<usize>>,
    width: usize,
}

impl Product {
    pub(crate) fn zeroed(table_rows: impl Iterator<Item = usize>, width: usize) -> Self {
        let mut end = 0;
        let place = |rows: usize| {
            let start = end;
            end += rows.next_multiple_of(PANEL_ROWS) * width;
            start..start + rows * width
        };
        let tables = table_rows.map(place).collect();
        Self { sums: vec![[0; PANEL_ROWS]; end / PANEL_ROWS], tables, width }
    }

    /// For each row of each table in turn, a number per vector.
    pub fn into_rows(self) -> Vec<u32> {
        let (mut sums, mut end) = (self.sums.into_flattened(), 0);
        for table in self.tables {
            sums.copy_within(table.clone(), end);
            end += table.len();
        }
        sums.truncate(end);
        sums
    }

    /// For each vector, a number per row of each table in turn.
    pub fn by_vector(&self) -> Vec<Vec<u32>> {
        let rows = || (0..self.tables.len()).flat_map(|table| self.of_table(table).chunks_exact(self.width));
        (0..self.width).map(|vector| rows().map(|row| row[vector]).collect()).collect()
    }

    /// The product of one of the tables: for each of its rows, a number per vector.
    pub fn of_table(&self, table: usize) -> &[u32] {
        &self.sums.as_flattened()[self.tables[table].clone()]
    }
}

impl Kernel {
    /// Multiplies each table's `columns` by the same rows of `right`, on the caller's thread pool. Products over
    /// disjoint ranges of columns add up, modulo 2^32, to the whole one.
    ///
    /// # Panics
    /// If the ends of `columns` are not multiples of [`GROUP_COLUMNS`] inside every table.
    pub fn multiply(self, tables: &[Table<'_>], columns: Range<usize>, right: &dyn Factor) -> Product {
        assert!(columns.start.is_multiple_of(GROUP_COLUMNS) && columns.end.is_multiple_of(GROUP_COLUMNS));
        assert!(tables.iter().all(|table| columns.end <= table.columns()));
        let width = right.width();
        let panels: Vec<&[Block]> = tables.iter().flat_map(Table::panels).collect();
        let mut product = Product::zeroed(tables.iter().map(Table::rows), width);
        if !product.sums.is_empty() {
            let tile = if width == 1 { &self.0.scan } else { &self.0.batch };
            accumulate(tile, &panels, columns, right, &mut product.sums);
            if width > 1 {
                parallel::for_each(product.sums.chunks_mut(width), order_by_row);
            }
        }
        product
    }
}

fn accumulate(tile: &Tile, panels: &[&[Block]], columns: Range<usize>, right: &dyn Factor, sums: &mut [PanelSums]) {
    let width = right.width();
    let depth = (PASS_NUMBERS / width.min(PASS_VECTORS)).next_multiple_of(256).min(columns.len().max(1));
    // Several tasks a thread, so that a slow thread doesn't hold up the rest.
    let task_panels = panels.len().div_ceil(4 * parallel::threads()).next_multiple_of(tile.panels).min(TASK_PANELS);
    let mut numbers = vec![0; depth * width];
    let mut limbs = vec![Limbs::default(); depth / GROUP_COLUMNS * width];

    for first in columns.clone().step_by(depth) {
        let groups = first / GROUP_COLUMNS..columns.end.min(first + depth) / GROUP_COLUMNS;
        let numbers = &mut numbers[..groups.len() * GROUP_COLUMNS * width];
        let limbs = &mut limbs[..groups.len() * width];
        let pass_limbs = groups.len() * PASS_VECTORS;

        let rows_a_task = PASS_NUMBERS.div_ceil(width);
        parallel::for_each(numbers.chunks_mut(rows_a_task * width).enumerate(), |(task, rows)| {
            right.fill(first + task * rows_a_task, rows);
        });
        parallel::for_each(limbs.chunks_mut(pass_limbs).enumerate(), |(pass, limbs)| {
            tile.split(numbers, width, pass * PASS_VECTORS, limbs);
        });
        parallel::for_each(panels.chunks(task_panels).zip(sums.chunks_mut(task_panels * width)), |(panels, sums)| {
            for (pass, limbs) in limbs.chunks(pass_limbs).enumerate() {
                let sums = &mut sums[pass * PASS_VECTORS..];
                tile.multiply(Pass { panels, groups: groups.clone(), limbs, sums, width });
            }
        });
    }
}

/// Turns one panel's sums from vector by vector to row by row.
fn order_by_row(panel: &mut [PanelSums]) {
    let by_vector = panel.to_vec();
    for (row, sums) in panel.as_flattened_mut().chunks_exact_mut(by_vector.len()).enumerate() {
        for (sum, vector) in sums.iter_mut().zip(&by_vector) {
            *sum = vector[row];
        }
    }
}
