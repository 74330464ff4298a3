//! All that can be checked without a GPU. `sotto selftest --device cuda` checks the rest.

use std::sync::Arc;

use chacha20::ChaCha12Rng;
use rand_core::{Rng, SeedableRng};
use strum::VariantNames;

use super::backend::{Function, STAGING_BYTES};
use super::operand::{Operand, Resident};
use super::stand_in::StandIn;
use super::{libraries, product};
use crate::factor::{Factor, Vectors};
use crate::table::PANEL_ROWS;
use crate::tests::case::Case;

/// More memory than any of these products needs.
const AMPLE_MEMORY: usize = 1 << 30;
/// The number of vectors in a [`KeyedMatrix`]: three blocks of the stream to a row.
const KEYED_WIDTH: usize = 48;

/// A matrix that has only a key, so that the device must expand it.
struct KeyedMatrix;

impl Factor for KeyedMatrix {
    fn width(&self) -> usize {
        KEYED_WIDTH
    }

    fn fill(&self, _: usize, _: &mut [u32]) {
        panic!("the host expanded the matrix")
    }

    fn chacha12_key(&self) -> Option<[u8; 32]> {
        Some(std::array::from_fn(|index| index as u8))
    }
}

/// A random table, with [`KeyedMatrix`] as the `chacha20` crate expands it.
fn keyed_case(rows: usize, columns: usize) -> Case {
    let mut stream = ChaCha12Rng::from_seed(KeyedMatrix.chacha12_key().unwrap());
    let right = (0..columns * KEYED_WIDTH).map(|_| stream.next_u32()).collect();
    Case { right, ..Case::random(rows, columns, KEYED_WIDTH) }
}

/// Checks the product of a table in the host's memory, on a device with `memory` bytes, and of one that a larger device
/// keeps. Returns the first device.
fn check(case: &Case, memory: usize, right: &dyn Factor) -> Arc<StandIn> {
    let bytes = case.stored(7);
    let table = case.view(&bytes);
    let expected = case.expected();
    let device = StandIn::new(memory);
    let larger_device = StandIn::new(memory + 2 * bytes.len() + STAGING_BYTES);
    let resident = Resident::new(&larger_device.backend(), table).unwrap();
    for (device, operand) in [(&device, Operand::Host(table)), (&larger_device, Operand::Device(&resident))] {
        let product = product::multiply(&device.backend(), &[operand; 2], 0..case.columns, right).unwrap();
        for index in 0..2 {
            assert!(product.of_table(index) == expected, "{} × {}", case.rows, case.columns);
        }
    }
    assert_eq!(device.state.lock().used(), 0);
    device
}

#[test]
fn awkward_sizes_match_the_plain_loop() {
    let shapes = [(0, 4, 1), (1, 4, 0), (1, 4, 1), (17, 60, 3), (33, 132, 4), (16, 16, 5), (49, 20, 33)];
    for (rows, columns, width) in shapes {
        let case = Case::random(rows, columns, width);
        check(&case, AMPLE_MEMORY, &Vectors(&case.vectors()));
    }
}

#[test]
fn a_table_larger_than_the_device_is_tiled_and_copies_overlap() {
    let case = Case::random(700, 1_204, 9);
    let device = check(&case, 100_000, &Vectors(&case.vectors()));
    let state = device.state.lock();
    assert!(state.gemms > 100, "{} products", state.gemms);
    assert!(state.overlaps > state.gemms / 2, "{} overlaps in {} products", state.overlaps, state.gemms);
}

#[test]
fn a_matrix_as_wide_as_that_of_packed_is_uploaded_in_slices() {
    let case = Case::random(17, 132, 2_048);
    let device = check(&case, 4 << 20, &Vectors(&case.vectors()));
    // Each of the two tables has two panels, so more products than four mean several slices.
    assert!(device.state.lock().gemms > 4);
}

#[test]
fn no_call_is_long_enough_to_saturate() {
    // Every limb of this number is -128.
    let case = Case::extreme(280_004, 1, 0x7f7f_7f80);
    check(&case, AMPLE_MEMORY, &Vectors(&case.vectors()));
}

#[test]
fn the_device_expands_the_same_stream_as_the_host() {
    for memory in [200_000, AMPLE_MEMORY] {
        check(&keyed_case(40, 1_004), memory, &KeyedMatrix);
    }
}

#[test]
fn ranks_copy_only_their_columns_and_add_up() {
    let case = keyed_case(21, 1_004);
    let bytes = case.stored(case.rows);
    let table = Operand::Host(case.view(&bytes));
    let mut totals = vec![0u32; case.rows * case.width];
    for columns in [0..332, 332..332, 332..668, 668..1_004] {
        let device = StandIn::new(AMPLE_MEMORY);
        let partial_product = product::multiply(&device.backend(), &[table], columns.clone(), &KeyedMatrix).unwrap();
        for (total, sum) in totals.iter_mut().zip(partial_product.of_table(0)) {
            *total = total.wrapping_add(*sum);
        }
        // The 21 rows take two panels.
        assert_eq!(device.state.lock().uploaded, 2 * PANEL_ROWS * columns.len());
    }
    assert_eq!(totals, case.expected());
}

#[test]
fn a_full_device_is_an_error() {
    let case = keyed_case(16, 64);
    let bytes = case.stored(case.rows);
    let table = Operand::Host(case.view(&bytes));
    let device = StandIn::new(5_000);
    assert!(product::multiply(&device.backend(), &[table], 0..case.columns, &KeyedMatrix).is_err());
    assert_eq!(device.state.lock().used(), 0);
}

#[test]
#[ignore = "needs libnvrtc, which `make test` installs"]
fn the_kernels_compile_for_ampere_and_hopper() {
    for capability in [(8, 0), (9, 0)] {
        let code = libraries::compile(capability).unwrap();
        assert!(code.starts_with(b"\x7fELF"));
        for name in Function::VARIANTS {
            assert!(code.windows(name.len()).any(|window| window == name.as_bytes()), "{name}");
        }
    }
    assert!(libraries::compile((1, 0)).unwrap_err().to_string().contains("sm_10"));
}
