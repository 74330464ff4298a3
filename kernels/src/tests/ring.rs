use crate::kernel::Kernel;
use crate::ring::*;

const P: u32 = 94_904_321;
const WIDE: u64 = P as u64;

fn prime() -> Prime {
    Prime::new(P, 9_556_030)
}

fn scattered(salt: u64) -> Residues {
    std::array::from_fn(|index| ((index as u64 + salt).pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15) % WIDE) as u32)
}

fn schoolbook(left: &Residues, right: &Residues) -> Residues {
    let mut sums = [0u64; DEGREE];
    for (i, left) in left.iter().enumerate() {
        for (j, right) in right.iter().enumerate() {
            let right = if i + j < DEGREE { *right } else { P - right };
            sums[(i + j) % DEGREE] += u64::from(*left) * u64::from(right) % WIDE;
        }
    }
    sums.map(|sum| (sum % WIDE) as u32)
}

#[test]
fn every_kernels_product_is_the_schoolbooks() {
    for factors in [[scattered(1), scattered(5_000)], [[P - 1; DEGREE]; 2]] {
        let expected = schoolbook(&factors[0], &factors[1]);
        for kernel in Kernel::available() {
            let (mut values, mut product, prime) = (factors, [0; DEGREE], prime());
            values.iter_mut().for_each(|factor| kernel.to_values(&prime, factor));
            kernel.add_product(&prime, &mut product, &values[0], &values[1]);
            kernel.to_coefficients(&prime, &mut product);
            assert!(product == expected, "{kernel:?}");
            kernel.mix(&prime, &mut product, &expected, [P - 3, 4]);
            assert!(product == expected, "{kernel:?}");
        }
    }
}

#[test]
fn a_substitution_only_moves_the_values() {
    let (kernel, prime, mut original, mut expected) = (Kernel::detect().unwrap(), prime(), scattered(9), [0; DEGREE]);
    for (power, coefficient) in original.iter().enumerate() {
        expected[power * 129 % DEGREE] =
            if power * 129 % (2 * DEGREE) < DEGREE { *coefficient } else { P - coefficient };
    }
    [&mut original, &mut expected].into_iter().for_each(|residues| kernel.to_values(&prime, residues));
    assert!(substitution(129).iter().map(|place| original[usize::from(*place)]).eq(expected));
}

#[test]
fn inner_products_are_exact_past_the_length_that_fits_64_bits() {
    let tile =
        |residue: u32| -> Tile { std::array::from_fn(|byte| (residue - byte as u32 / 4).to_le_bytes()[byte % 4]) };
    for (kernel, length) in Kernel::available().flat_map(|kernel| [1, 7, 2_048, 5_000].map(|length| (kernel, length))) {
        let mut products = [[9; LANES]; 2];
        let matrix = [vec![tile(P - 1); length], vec![tile(77); length]].concat();
        kernel.tile_products(&prime(), &matrix, &vec![tile(P - 1); length], &mut products);
        let expected = |top: u64| {
            std::array::from_fn(|lane| {
                ((top - lane as u64) * (WIDE - 1 - lane as u64) % WIDE * length as u64 % WIDE) as u32
            })
        };
        assert_eq!(products, [WIDE - 1, 77].map(expected), "{kernel:?}, {length}");
    }
}
