//! The product as a plain loop. Every kernel must give the same bits.

/// `table × right`, where `table` is `rows × columns` signed bytes and `right` is `columns × width`, all row by row.
pub fn multiply(table: &[u8], right: &[u32], rows: usize, columns: usize, width: usize) -> Vec<u32> {
    let mut sums = vec![0u32; rows * width];
    for row in 0..rows {
        for column in 0..columns {
            let byte = table[row * columns + column] as i8 as u32;
            for vector in 0..width {
                let sum = &mut sums[row * width + vector];
                *sum = sum.wrapping_add(byte.wrapping_mul(right[column * width + vector]));
            }
        }
    }
    sums
}
