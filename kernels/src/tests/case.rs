//! The operands of a product under test, in the forms that the kernels and the plain loop take.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::reference;
use crate::table::Table;
use crate::table::writer::TableWriter;

/// A table and a right-hand matrix to multiply it by.
pub struct Case {
    pub rows: usize,
    pub columns: usize,
    /// The number of vectors.
    pub width: usize,
    /// `rows × columns` signed bytes, row by row.
    pub table: Vec<u8>,
    /// `columns × width` numbers, row by row.
    pub right: Vec<u32>,
}

impl Case {
    /// Random operands, which are the same in every run.
    pub fn random(rows: usize, columns: usize, width: usize) -> Self {
        let mut rng = TestRng::deterministic_rng(RngAlgorithm::XorShift);
        let table = (0..rows * columns).map(|_| rng.next_u32() as u8).collect();
        let right = (0..columns * width).map(|_| rng.next_u32()).collect();
        Self { rows, columns, width, table, right }
    }

    /// A row of the least signed byte and a row of the greatest, times a matrix that is all `number`.
    pub fn extreme(columns: usize, width: usize, number: u32) -> Self {
        let table = [vec![0x80; columns], vec![0x7f; columns]].concat();
        Self { rows: 2, columns, width, table, right: vec![number; columns * width] }
    }

    /// The table in panel order, written `height` rows at a time.
    pub fn stored(&self, height: usize) -> Vec<u8> {
        let mut bytes = vec![0; Table::stored_len(self.rows, self.columns)];
        let mut writer = TableWriter::new(&mut bytes, self.rows, self.columns).unwrap();
        for first in (0..self.rows).step_by(height) {
            let rows = first..self.rows.min(first + height);
            let mut by_column = Vec::new();
            for column in 0..self.columns {
                by_column.extend(rows.clone().map(|row| self.table[row * self.columns + column]));
            }
            writer.write_rows(first, &by_column);
        }
        bytes
    }

    /// Views what [`Case::stored`] returned as a table.
    pub fn view<'a>(&self, stored: &'a [u8]) -> Table<'a> {
        Table::new(stored, self.rows, self.columns).unwrap()
    }

    /// The right-hand matrix, vector by vector.
    pub fn vectors(&self) -> Vec<Vec<u32>> {
        (0..self.width).map(|vector| self.right.iter().skip(vector).step_by(self.width).copied().collect()).collect()
    }

    /// The product by the plain loop, row by row.
    pub fn expected(&self) -> Vec<u32> {
        reference::multiply(&self.table, &self.right, self.rows, self.columns, self.width)
    }
}

/// The total of two partial products, modulo 2^32.
pub fn total(left: &[u32], right: &[u32]) -> Vec<u32> {
    left.iter().zip(right).map(|(left, right)| left.wrapping_add(*right)).collect()
}
