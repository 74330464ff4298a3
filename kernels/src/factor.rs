//! The right-hand matrix of a product.

/// The right-hand matrix: a row of `width` numbers for each column of the table. It is asked for a few rows at a time,
/// so it need not exist whole.
pub trait Factor: Sync {
    /// The number of vectors.
    fn width(&self) -> usize;

    /// Fills `rows` with whole rows, starting at row `first`.
    fn fill(&self, first: usize, rows: &mut [u32]);

    /// The key, if the matrix is ChaCha12's stream (64-bit counter, zero nonce) row after row. A GPU then expands the
    /// matrix itself.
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
            rows.copy_from_slice(&vector[first..][..rows.len()]);
            return;
        }
        for (index, vector) in self.0.iter().enumerate() {
            for (row, number) in rows.chunks_exact_mut(self.0.len()).zip(&vector[first..]) {
                row[index] = *number;
            }
        }
    }
}
