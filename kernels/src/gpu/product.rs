//! Cutting a product into passes, slices and tiles that fit a device's memory.
//!
//! Rows go in passes whose sums stay on the device, columns in slices whose limbs do, and each slice of a pass in tiles
//! that take turns on the streams.

use std::ops::Range;
use std::sync::Arc;

use super::backend::Backend;
use super::error::GpuError;
use super::operand::Operand;
use super::sizes::Sizes;
use super::workspace::{Tile, Workspace};
use crate::factor::Factor;
use crate::product::Product;
use crate::table::GROUP_COLUMNS;

/// Multiplies each table's `columns` by the same rows of `right`, on a device.
///
/// # Panics
/// If the ends of `columns` are not multiples of [`GROUP_COLUMNS`] inside every table, or if a resident table is on
/// another device or isn't multiplied whole.
pub(super) fn multiply(
    backend: &Arc<dyn Backend>,
    tables: &[Operand<'_>],
    columns: Range<usize>,
    right: &dyn Factor,
) -> Result<Product, GpuError> {
    assert!(columns.start.is_multiple_of(GROUP_COLUMNS) && columns.end.is_multiple_of(GROUP_COLUMNS));
    assert!(tables.iter().all(|table| match table {
        Operand::Host(table) => columns.end <= table.columns(),
        Operand::Device(table) => columns == (0..table.columns()) && table.is_on(backend),
    }));
    let mut product = Product::zeroed(tables.iter().map(Operand::rows), right.width());
    if product.sums.is_empty() || columns.is_empty() {
        return Ok(product);
    }

    let sizes = Sizes::new(backend.free_memory()?, tables, columns.len(), right);
    let workspace = Workspace::new(backend, sizes, right)?;
    let mut remaining_sums = product.sums.as_flattened_mut();
    for pass in cut_into_tiles(tables, sizes.tile_panels).chunks(sizes.pass_tiles) {
        let rows: usize = pass.iter().map(Tile::rows).sum();
        let (sums, later_sums) = remaining_sums.split_at_mut(rows * right.width());
        workspace.multiply_pass(pass, columns.clone(), sums)?;
        remaining_sums = later_sums;
    }
    Ok(product)
}

/// Each table's tiles in turn. All but a table's last have `tile_panels` panels.
fn cut_into_tiles<'a>(tables: &[Operand<'a>], tile_panels: usize) -> Vec<Tile<'a>> {
    let mut tiles = Vec::new();
    for table in tables {
        let panels = table.panel_count();
        let tile = |first| Tile { table: *table, panels: first..panels.min(first + tile_panels) };
        tiles.extend((0..panels).step_by(tile_panels).map(tile));
    }
    tiles
}
