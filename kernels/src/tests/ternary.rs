//! Rows times a ternary secret, on every kernel, against exact sums.

use super::case::Case;
use crate::kernel::Kernel;

const ROWS: usize = 7;
/// What each sum holds beforehand, which shows that the dot products are added to it.
const INITIAL_SUM: u16 = 9;

/// The dot product, which at these lengths can't overflow.
fn exact_dot(row: &[u32], secret: &[i16]) -> i64 {
    row.iter().zip(secret).map(|(number, entry)| i64::from(*number) * i64::from(*entry)).sum()
}

#[test]
fn dots_match_the_plain_loop() {
    for length in [1, 31, 1_280] {
        let case = Case::random(1, length, ROWS);
        let secret: Vec<i16> = case.table.iter().map(|byte| i16::from(byte % 3) - 1).collect();
        let rows = case.right;
        let narrow_rows: Vec<[u8; 2]> = rows.iter().map(|number| (*number as u16).to_le_bytes()).collect();
        let expected: Vec<i64> =
            rows.chunks(length).map(|row| i64::from(INITIAL_SUM) + exact_dot(row, &secret)).collect();
        for kernel in Kernel::available() {
            let mut sums = [u32::from(INITIAL_SUM); ROWS];
            kernel.add_dots_u32(&rows, &secret, &mut sums);
            assert!(sums.iter().zip(&expected).all(|(sum, exact)| *sum == *exact as u32), "{kernel:?}");

            let mut narrow_sums = [INITIAL_SUM; ROWS];
            kernel.add_dots_u16(&narrow_rows, &secret, &mut narrow_sums);
            assert!(narrow_sums.iter().zip(&expected).all(|(sum, exact)| *sum == *exact as u16), "{kernel:?}");
        }
    }
}
