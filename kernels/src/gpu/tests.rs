//! All that can be checked without a GPU. `sotto selftest --device cuda` checks the rest.

use std::sync::Arc;

use chacha20::ChaCha12Rng;
use rand_core::{Rng, SeedableRng};

use super::backend::{Backend, FUNCTIONS};
use super::product::{self, Operand, Resident};
use super::stand_in::StandIn;
use crate::tests::Case;
use crate::{Factor, Table, Vectors};

fn device(memory: usize) -> (Arc<StandIn>, Arc<dyn Backend>) {
    let device = Arc::new(StandIn { memory, state: Default::default() });
    (device.clone(), device)
}

/// Checks the product from the host's memory and, if it fits, from the device's. Returns the first one's device.
fn check(case: &Case, memory: usize, right: &dyn Factor) -> Arc<StandIn> {
    let (bytes, expected) = (case.stored(7), case.expected());
    let table = Table::new(&bytes, case.rows, case.columns).unwrap();
    let ((stand_in, backend), (_, roomy)) = (device(memory), device(memory + 2 * bytes.len() + (32 << 20)));
    let kept = Resident::new(&roomy, table).unwrap();
    for (backend, operand) in [(&backend, Operand::Host(table)), (&roomy, Operand::Device(&kept))] {
        let product = product::multiply(backend, &[operand; 2], 0..case.columns, right).unwrap();
        assert!([0, 1].map(|table| product.of_table(table)) == [&expected; 2], "{} × {}", case.rows, case.columns);
    }
    assert_eq!(stand_in.state.lock().unwrap().used(), 0);
    stand_in
}

#[test]
fn awkward_sizes_match_the_plain_loop() {
    for (rows, columns, width) in
        [(0, 4, 1), (1, 4, 0), (1, 4, 1), (17, 60, 3), (33, 132, 4), (16, 16, 5), (49, 20, 33)]
    {
        let case = Case::random(rows, columns, width);
        check(&case, 1 << 30, &Vectors(&case.vectors()));
    }
}

#[test]
fn a_table_larger_than_the_device_is_tiled_and_copies_overlap() {
    let case = Case::random(700, 1_204, 9);
    let device = check(&case, 100_000, &Vectors(&case.vectors()));
    let state = device.state.lock().unwrap();
    assert!(state.gemms > 100 && state.overlaps > state.gemms / 2, "{} and {}", state.gemms, state.overlaps);
}

#[test]
fn no_call_is_long_enough_to_saturate() {
    let (rows, columns) = (2, 280_004);
    // Every limb of this number is -128.
    let (table, right) = ([vec![0x80; columns], vec![0x7f; columns]].concat(), vec![0x7f7f_7f80; columns]);
    let case = Case { rows, columns, width: 1, table, right };
    check(&case, 1 << 30, &Vectors(&case.vectors()));
}

struct Stream;

impl Factor for Stream {
    fn width(&self) -> usize {
        48
    }

    fn fill(&self, _: usize, _: &mut [u32]) {
        panic!("the host expanded the matrix")
    }

    fn chacha12_key(&self) -> Option<[u8; 32]> {
        Some(std::array::from_fn(|index| index as u8))
    }
}

fn streamed(rows: usize, columns: usize) -> Case {
    let mut stream = ChaCha12Rng::from_seed(Stream.chacha12_key().unwrap());
    Case { right: (0..columns * 48).map(|_| stream.next_u32()).collect(), ..Case::random(rows, columns, 48) }
}

#[test]
fn the_device_expands_the_same_stream_as_the_host() {
    for memory in [200_000, 1 << 30] {
        check(&streamed(40, 1_004), memory, &Stream);
    }
}

#[test]
fn ranks_copy_only_their_columns_and_add_up() {
    let case = streamed(21, 1_004);
    let bytes = case.stored(21);
    let table = Operand::Host(Table::new(&bytes, 21, 1_004).unwrap());
    let mut total = vec![0u32; 21 * 48];
    for columns in [0..332, 332..332, 332..668, 668..1_004] {
        let (stand_in, backend) = device(1 << 30);
        let part = product::multiply(&backend, &[table], columns.clone(), &Stream).unwrap();
        total.iter_mut().zip(part.of_table(0)).for_each(|(total, sum)| *total = total.wrapping_add(*sum));
        assert_eq!(stand_in.state.lock().unwrap().uploaded, 32 * columns.len());
    }
    assert_eq!(total, case.expected());
}

#[test]
fn a_full_device_is_an_error() {
    let (case, (stand_in, backend)) = (streamed(16, 64), device(5_000));
    let bytes = case.stored(16);
    let table = Operand::Host(Table::new(&bytes, 16, 64).unwrap());
    assert!(product::multiply(&backend, &[table], 0..64, &Stream).is_err());
    assert_eq!(stand_in.state.lock().unwrap().used(), 0);
}

#[test]
#[ignore = "needs libnvrtc, which `make test` installs"]
fn the_kernels_compile_for_ampere_and_hopper() {
    for capability in [(8, 0), (9, 0)] {
        let code = super::libraries::compile(capability).unwrap();
        assert!(code.starts_with(b"\x7fELF"));
        assert!(FUNCTIONS.iter().all(|name| code.windows(name.len()).any(|window| window == name.as_bytes())));
    }
    assert!(super::libraries::compile((1, 0)).unwrap_err().to_string().contains("sm_10"));
}
