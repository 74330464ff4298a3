//! Every kernel that this CPU has, bit for bit against the plain loop.

mod ring;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, RngSeed, TestRng};

use crate::{Kernel, ProductCheck, Table, TableWriter, Vectors, reference};

pub struct Case {
    pub rows: usize,
    pub columns: usize,
    pub width: usize,
    pub table: Vec<u8>,
    pub right: Vec<u32>,
}

impl Case {
    pub fn random(rows: usize, columns: usize, width: usize) -> Self {
        let mut rng = TestRng::deterministic_rng(RngAlgorithm::XorShift);
        let table = (0..rows * columns).map(|_| rng.next_u32() as u8).collect();
        let right = (0..columns * width).map(|_| rng.next_u32()).collect();
        Self { rows, columns, width, table, right }
    }

    /// The table in panel order, written `height` rows at a time.
    pub fn stored(&self, height: usize) -> Vec<u8> {
        let mut bytes = vec![0; Table::stored_len(self.rows, self.columns)];
        let mut writer = TableWriter::new(&mut bytes, self.rows, self.columns).unwrap();
        for first in (0..self.rows).step_by(height) {
            let rows = first..self.rows.min(first + height);
            let column = |column| rows.clone().map(move |row| self.table[row * self.columns + column]);
            writer.write_rows(first, &(0..self.columns).flat_map(column).collect::<Vec<_>>());
        }
        bytes
    }

    pub fn vectors(&self) -> Vec<Vec<u32>> {
        (0..self.width).map(|vector| self.right.iter().skip(vector).step_by(self.width).copied().collect()).collect()
    }

    pub fn expected(&self) -> Vec<u32> {
        reference::multiply(&self.table, &self.right, self.rows, self.columns, self.width)
    }

    fn check(&self, height: usize) {
        let (bytes, vectors, expected) = (self.stored(height), self.vectors(), self.expected());
        let table = Table::new(&bytes, self.rows, self.columns).unwrap();
        for kernel in Kernel::available() {
            let product = kernel.multiply(&[table], 0..self.columns, &Vectors(&vectors));
            assert!(product.of_table(0) == expected, "{kernel:?}: {} × {} × {}", self.rows, self.columns, self.width);
        }
    }
}

#[test]
fn the_cpus_kernels_are_all_tested() {
    let names: Vec<_> = Kernel::available().map(Kernel::name).collect();
    println!("kernels under test: {names:?}");
    assert!(names.contains(&"portable"));
    // Set where a kernel must be there, so that a run under an emulator can't pass by skipping it.
    if let Ok(required) = std::env::var("SOTTO_KERNEL") {
        assert!(Kernel::detect().unwrap().name().starts_with(&required));
    }
}

#[test]
fn awkward_sizes_match_the_plain_loop() {
    for rows in [0, 1, 15, 16, 17, 47, 49, 65, 113] {
        for columns in [4, 8, 60, 132] {
            for width in [0, 1, 2, 3, 4, 5, 7, 11] {
                Case::random(rows, columns, width).check(23);
            }
        }
    }
}

#[test]
fn sizes_past_each_cache_block_match_the_plain_loop() {
    for (rows, columns, width) in [(17, 65_540, 1), (33, 1_028, 81), (3, 2_052, 163), (6_161, 8, 3), (1, 260, 1_280)] {
        Case::random(rows, columns, width).check(1_038);
    }
}

#[test]
fn extreme_sums_wrap_and_never_saturate() {
    // Long enough that the sum of even one byte limb passes 2^31.
    let (rows, columns) = (2, 140_000);
    for number in [u32::MAX, 0x8000_8000, 0x7fff_7fff, 0x8080_8080, 0x7f7f_7f80] {
        for width in [1, 4] {
            let table = [vec![0x80; columns], vec![0x7f; columns]].concat();
            Case { rows, columns, width, table, right: vec![number; columns * width] }.check(2);
        }
    }
}

#[test]
fn several_tables_and_column_ranges_add_up() {
    let case = Case::random(21, 96, 5);
    let (bytes, vectors) = (case.stored(21), case.vectors());
    let table = Table::new(&bytes, 21, 96).unwrap();
    for kernel in Kernel::available() {
        let [left, empty, right] = [0..36, 36..36, 36..96].map(|c| kernel.multiply(&[table; 3], c, &Vectors(&vectors)));
        for index in 0..3 {
            let sums = left.of_table(index).iter().zip(right.of_table(index)).map(|(a, b)| a.wrapping_add(*b));
            assert_eq!(sums.collect::<Vec<_>>(), case.expected());
            assert_eq!(empty.of_table(index), [0; 21 * 5]);
        }
    }
}

#[test]
fn dots_match_the_plain_loop() {
    for length in [1, 31, 1_280] {
        let case = Case::random(1, length, 7);
        let secret: Vec<i16> = case.table.iter().map(|byte| i16::from(byte % 3) - 1).collect();
        let dot = |row: &[u32]| row.iter().zip(&secret).map(|(a, s)| i64::from(*a) * i64::from(*s)).sum::<i64>() + 9;
        let expected: Vec<i64> = case.right.chunks(length).map(dot).collect();
        let halves: Vec<[u8; 2]> = case.right.iter().map(|number| (*number as u16).to_le_bytes()).collect();
        for kernel in Kernel::available() {
            let (mut wide, mut narrow) = ([9u32; 7], [9u16; 7]);
            kernel.add_dots_u32(&case.right, &secret, &mut wide);
            kernel.add_dots_u16(&halves, &secret, &mut narrow);
            assert!(wide.iter().zip(&expected).all(|(got, want)| *got == *want as u32), "{kernel:?}");
            assert!(narrow.iter().zip(&expected).all(|(got, want)| *got == *want as u16), "{kernel:?}");
        }
    }
}

#[test]
fn an_audit_passes_the_product_and_catches_any_flipped_bit() {
    let (case, kernel) = (Case::random(5, 200, 24), Kernel::detect().unwrap());
    let (bytes, vectors, sums) = (case.stored(5), case.vectors(), case.expected());
    let table = Table::new(&bytes, 5, 200).unwrap();
    let mut rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let audit = ProductCheck::new(kernel, 24, |bytes| rng.fill_bytes(bytes));
    let [left, right] =
        [0..68, 68..200].map(|columns| audit.witness(&[table], columns, &Vectors(&vectors)).into_rows());
    let witness: Vec<u32> = left.iter().zip(&right).map(|(a, b)| a.wrapping_add(*b)).collect();
    assert!(audit.accepts(&sums, &witness));
    assert!(!audit.accepts(&sums, &left) && !audit.accepts(&sums[24..], &witness));
    for bit in 0..32 * sums.len() {
        let mut damaged = sums.clone();
        damaged[bit / 32] ^= 1 << (bit % 32);
        assert!(!audit.accepts(&damaged, &witness), "bit {bit}");
    }
}

#[test]
fn wrong_shapes_and_names_are_errors() {
    assert!(Table::new(&[0; 64], 17, 4).is_err());
    assert!(Table::new(&[0; 96], 16, 6).is_err());
    assert!(Table::new(&[], 1, 0).is_err());
    assert!(Table::new(&[], usize::MAX, 4).is_err());
    assert!(Kernel::named("sse9").unwrap_err().to_string().contains("portable"));
    assert_eq!(Kernel::named("Portable").unwrap().name(), "portable");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_shape_matches_the_plain_loop(rows in 1..150usize, groups in 1..80usize, width in 1..20usize, height in 1..70usize) {
        Case::random(rows, groups * 4, width).check(height);
    }
}
