//! Cutting a product into passes that fit the caches, and sharing them among threads.
//!
//! The columns go in ranges, and the vectors in passes whose limbs for one range stay in cache. A task takes some
//! panels through every pass of a range.

use std::ops::Range;

use crate::factor::Factor;
use crate::isa::{Limbs, PanelSums, Pass, Routines, Tile};
use crate::parallel;
use crate::product::Product;
use crate::table::{Block, GROUP_COLUMNS, Table};

/// The most numbers of the right-hand matrix that a pass holds: 256 KiB, which stays in any second-level cache.
const PASS_NUMBERS: usize = 1 << 16;
/// The most vectors in a pass. A multiple of every tile's width.
const PASS_VECTORS: usize = 80;
/// The most panels in one thread's task. A multiple of every tile's height.
const TASK_PANELS: usize = 48;
/// Each thread gets several tasks, so that a slow thread doesn't hold up the rest.
const TASKS_PER_THREAD: usize = 4;
/// Every range of columns but the last is a multiple of this, and so of whole groups.
const DEPTH_STEP: usize = 256;

/// Multiplies each table's `columns` by the same rows of `right`, with one instruction set's routines.
pub(crate) fn multiply(
    routines: &Routines,
    tables: &[Table<'_>],
    columns: Range<usize>,
    right: &dyn Factor,
) -> Product {
    assert!(columns.start.is_multiple_of(GROUP_COLUMNS) && columns.end.is_multiple_of(GROUP_COLUMNS));
    assert!(tables.iter().all(|table| columns.end <= table.columns()));
    let width = right.width();
    let panels: Vec<&[Block]> = tables.iter().flat_map(Table::panels).collect();
    let mut product = Product::zeroed(tables.iter().map(Table::rows), width);
    if !product.sums.is_empty() {
        let tile = if width == 1 { &routines.scan } else { &routines.batch };
        accumulate(tile, &panels, columns, right, &mut product.sums);
        if width > 1 {
            parallel::for_each(product.sums.chunks_mut(width), order_by_row);
        }
    }
    product
}

/// Adds the product of the panels' `columns` and `right` to `sums`, where each panel has one entry for each vector.
fn accumulate(tile: &Tile, panels: &[&[Block]], columns: Range<usize>, right: &dyn Factor, sums: &mut [PanelSums]) {
    let width = right.width();
    // The number of columns in a range.
    let depth = (PASS_NUMBERS / width.min(PASS_VECTORS)).next_multiple_of(DEPTH_STEP).min(columns.len().max(1));
    let tasks = TASKS_PER_THREAD * parallel::threads();
    let task_panels = panels.len().div_ceil(tasks).next_multiple_of(tile.panels).min(TASK_PANELS);
    let mut numbers = vec![0; depth * width];
    let mut limbs = vec![Limbs::default(); depth / GROUP_COLUMNS * width];

    for first in columns.clone().step_by(depth) {
        let groups = first / GROUP_COLUMNS..columns.end.min(first + depth) / GROUP_COLUMNS;
        let numbers = &mut numbers[..groups.len() * GROUP_COLUMNS * width];
        let limbs = &mut limbs[..groups.len() * width];
        let pass_limbs = groups.len() * PASS_VECTORS;

        // Fetch the range's rows of the right-hand matrix.
        let task_rows = PASS_NUMBERS.div_ceil(width);
        parallel::for_each(numbers.chunks_mut(task_rows * width).enumerate(), |(task, rows)| {
            right.fill(first + task * task_rows, rows);
        });
        // Split them into limbs, pass by pass.
        parallel::for_each(limbs.chunks_mut(pass_limbs).enumerate(), |(pass, limbs)| {
            tile.split(numbers, width, pass * PASS_VECTORS, limbs);
        });
        // Multiply every panel by the limbs of every pass.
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
