//! The ring's arithmetic, on every kernel, against the schoolbook's.

use crate::kernel::Kernel;
use crate::ring::{DEGREE, LANES, Prime, Residues, Tile, substitution};

/// A prime just under 2^26.5.
const P: u32 = 94_904_321;
/// The prime, for arithmetic on products.
const WIDE_P: u64 = P as u64;
/// A root whose 4096th power is −1 modulo the prime.
const ROOT: u32 = 9_556_030;

/// Residues that look random, and differ with the salt.
fn scattered(salt: u64) -> Residues {
    std::array::from_fn(|index| ((index as u64 + salt).pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15) % WIDE_P) as u32)
}

/// The product of two polynomials, term by term.
fn schoolbook(left: &Residues, right: &Residues) -> Residues {
    let mut sums = [0u64; DEGREE];
    for (i, left) in left.iter().enumerate() {
        for (j, right) in right.iter().enumerate() {
            // X^4096 is −1, so a term that wraps round changes its sign.
            let right = if i + j < DEGREE { *right } else { P - right };
            sums[(i + j) % DEGREE] += u64::from(*left) * u64::from(right) % WIDE_P;
        }
    }
    sums.map(|sum| (sum % WIDE_P) as u32)
}

/// The tile of the residues `top`, `top - 1`, `top - 2` and so on.
fn descending_tile(top: u32) -> Tile {
    std::array::from_fn(|byte| (top - byte as u32 / 4).to_le_bytes()[byte % 4])
}

/// The inner product of two rows that each repeat one [`descending_tile`] `length` times.
fn inner_product(left_top: u32, right_top: u32, length: usize) -> [u32; LANES] {
    std::array::from_fn(|position| {
        let left = u64::from(left_top) - position as u64;
        let right = u64::from(right_top) - position as u64;
        (left * right % WIDE_P * length as u64 % WIDE_P) as u32
    })
}

#[test]
fn every_kernels_product_is_the_schoolbooks() {
    let prime = Prime::new(P, ROOT);
    for [left, right] in [[scattered(1), scattered(5_000)], [[P - 1; DEGREE]; 2]] {
        let expected = schoolbook(&left, &right);
        for kernel in Kernel::available() {
            let mut left_values = left;
            let mut right_values = right;
            kernel.to_values(&prime, &mut left_values);
            kernel.to_values(&prime, &mut right_values);
            let mut product = [0; DEGREE];
            kernel.add_product(&prime, &mut product, &left_values, &right_values);
            kernel.to_coefficients(&prime, &mut product);
            assert!(product == expected, "{kernel:?}");

            // Four times a polynomial less three times the same is itself.
            kernel.mix(&prime, &mut product, &expected, [P - 3, 4]);
            assert!(product == expected, "{kernel:?}");
        }
    }
}

#[test]
fn a_substitution_only_moves_the_values() {
    const EXPONENT: usize = 129;
    let kernel = Kernel::detect().unwrap();
    let prime = Prime::new(P, ROOT);
    let mut original = scattered(9);
    let mut expected = [0; DEGREE];
    for (power, coefficient) in original.iter().enumerate() {
        let new_power = power * EXPONENT % (2 * DEGREE);
        expected[new_power % DEGREE] = if new_power < DEGREE { *coefficient } else { P - coefficient };
    }
    kernel.to_values(&prime, &mut original);
    kernel.to_values(&prime, &mut expected);
    assert!(substitution(EXPONENT).iter().map(|place| original[usize::from(*place)]).eq(expected));
}

#[test]
fn inner_products_are_exact_past_the_length_that_fits_64_bits() {
    let prime = Prime::new(P, ROOT);
    let row_tops = [P - 1, 77];
    for kernel in Kernel::available() {
        for length in [1, 7, 2_048, 5_000] {
            let matrix = row_tops.map(|top| vec![descending_tile(top); length]).concat();
            let vector = vec![descending_tile(P - 1); length];
            // They start as rubbish, which must be overwritten.
            let mut products = [[9; LANES]; 2];
            kernel.tile_products(&prime, &matrix, &vector, &mut products);
            assert_eq!(products, row_tops.map(|top| inner_product(top, P - 1, length)), "{kernel:?}, {length}");
        }
    }
}
