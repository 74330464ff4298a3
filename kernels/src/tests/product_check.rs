//! What a product check accepts, and what it catches.

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::case::{Case, total};
use crate::factor::Vectors;
use crate::kernel::Kernel;
use crate::product_check::ProductCheck;

#[test]
fn a_check_passes_the_product_and_catches_any_flipped_bit() {
    let case = Case::random(5, 200, 24);
    let bytes = case.stored(case.rows);
    let table = case.view(&bytes);
    let vectors = case.vectors();
    let sums = case.expected();
    let mut rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let check = ProductCheck::new(Kernel::detect().unwrap(), case.width, |bytes| rng.fill_bytes(bytes));
    let left_witness = check.witness(&[table], 0..68, &Vectors(&vectors)).into_rows();
    let right_witness = check.witness(&[table], 68..200, &Vectors(&vectors)).into_rows();
    let witness = total(&left_witness, &right_witness);

    assert!(check.accepts(&sums, &witness));
    assert!(!check.accepts(&sums, &left_witness), "a witness of only some columns");
    assert!(!check.accepts(&sums[case.width..], &witness), "a product without its first row");
    for index in 0..sums.len() {
        for bit in 0..u32::BITS {
            let mut damaged = sums.clone();
            damaged[index] ^= 1 << bit;
            assert!(!check.accepts(&damaged, &witness), "bit {bit} of sum {index}");
        }
    }
}
