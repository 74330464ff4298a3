//! The result of a product.

use std::ops::Range;

use crate::isa::PanelSums;
use crate::table::PANEL_ROWS;

/// The result of [`crate::Kernel::multiply`].
pub struct Product {
    /// Row by row, with each table filled up to whole panels.
    pub(crate) sums: Vec<PanelSums>,
    /// Where each table's numbers lie in the flattened `sums`, without the rows that fill up its last panel.
    tables: Vec<Range<usize>>,
}

impl Product {
    /// A product of all zeros, for tables with these numbers of rows and `width` vectors.
    pub(crate) fn zeroed(table_rows: impl Iterator<Item = usize>, width: usize) -> Self {
        let mut end = 0;
        let place = |rows: usize| {
            let start = end;
            end += rows.next_multiple_of(PANEL_ROWS) * width;
            start..start + rows * width
        };
        let tables = table_rows.map(place).collect();
        Self { sums: vec![[0; PANEL_ROWS]; end / PANEL_ROWS], tables }
    }

    /// All the sums, without padding: for each row of each table in turn, a number per vector.
    pub fn into_rows(self) -> Vec<u32> {
        let mut sums = self.sums.into_flattened();
        let mut end = 0;
        for table in self.tables {
            sums.copy_within(table.clone(), end);
            end += table.len();
        }
        sums.truncate(end);
        sums
    }

    /// The product of one of the tables: for each of its rows, a number per vector.
    pub fn of_table(&self, table: usize) -> &[u32] {
        &self.sums.as_flattened()[self.tables[table].clone()]
    }
}
