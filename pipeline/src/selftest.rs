//! Checking this machine's kernels and GPUs on data of its own, and timing them.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use sotto_kernels::gpu::{Gpu, Rendezvous};
use sotto_kernels::{Factor, Kernel, ProductCheck, Table, TableWriter, Vectors, reference};
use sotto_pir::Seed;
use sotto_pir::packed::RingMatrix;
use sotto_pir::scheme::HintProduct;
use sotto_pir::simple::{DIMENSION, PublicMatrix};

use crate::error::Error;
use crate::stages::hint::columns_of;

/// Rows in the table of 2^20 values of 1 KiB.
const LARGE_ROWS: usize = 28_026;
/// Columns in the table of 2^20 values of 1 KiB.
const LARGE_COLUMNS: usize = 45_056;
/// Queries in the batch that a GPU answers.
const BATCH_QUERIES: usize = 32;
/// The seed of the public matrix. Any would do.
const MATRIX_SEED: Seed = Seed([1; 32]);
/// How long to wait for each rank's total before taking NCCL to have hung.
const NCCL_PATIENCE: Duration = Duration::from_secs(120);

/// Compares each kernel that the CPU has with a plain loop. `say` gets a line for each check that passes.
pub fn cpu(say: &dyn Fn(&str)) -> Result<(), Error> {
    let wrapping = WrappingCase::new()?;
    let sample = Sample::random(1_000, 4_100);
    let matrix = PublicMatrix::new(&MATRIX_SEED);
    let portable_hint = sample.multiply_on_cpu(Kernel::named("portable")?, &matrix)?;
    let ring_matrix = RingMatrix::new(&MATRIX_SEED);
    let short_sample = Sample::random(20, 4_100);
    let packed_hints = short_sample.multiply_on_cpu(Kernel::named("portable")?, &ring_matrix)?;
    for kernel in Kernel::available() {
        let name = kernel.name();
        let sums = wrapping.sample.multiply_on_cpu(kernel, &Vectors(&wrapping.vectors))?;
        expect(sums == wrapping.expected, &format!("{name}: sums that wrap equal a plain loop's"), say)?;

        let (hint, seconds) = timed(|| sample.multiply_on_cpu(kernel, &matrix));
        let claim = format!("{name}: a hint of 1,000 rows equals the portable kernel's ({seconds:.3} s)");
        expect(hint? == portable_hint, &claim, say)?;

        let claim = format!("{name}: the row hints of packed by transforms equal the portable kernel's product");
        expect(short_sample.transform(kernel, &ring_matrix)? == packed_hints, &claim, say)?;
    }
    Ok(())
}

/// Compares each GPU with the CPU, and then has all of them share one product through NCCL. `say` gets a line for each
/// GPU, and for each check that passes.
pub fn cuda(say: &dyn Fn(&str)) -> Result<(), Error> {
    let count = Gpu::count()?;
    let cases = GpuCases::new()?;
    let mut gpus = Vec::new();
    for ordinal in 0..count {
        let (gpu, seconds) = timed(|| Gpu::open(ordinal));
        let gpu = gpu?;
        say(&format!("    GPU {ordinal}: {}, started in {seconds:.2} s", gpu.name()));
        cases.check(&gpu, ordinal, say)?;
        gpus.push(gpu);
    }

    let (totals, seconds) = timed(|| share_hint(gpus, cases.small, cases.matrix));
    let claim = format!("NCCL: a hint split by columns over {count} GPU(s) equals the CPU's ({seconds:.2} s)");
    expect(totals?.iter().all(|total| *total == cases.small_hint), &claim, say)
}

/// A table in panel order, which owns its bytes.
struct Sample {
    bytes: Vec<u8>,
    rows: usize,
    columns: usize,
}

impl Sample {
    /// A table of random bytes, which are the same in every run.
    fn random(rows: usize, columns: usize) -> Self {
        let mut bytes = vec![0; Table::stored_len(rows, columns)];
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        Self { bytes, rows, columns }
    }

    fn table(&self) -> Result<Table<'_>, Error> {
        Ok(Table::new(&self.bytes, self.rows, self.columns)?)
    }

    /// The whole table times `right`, row by row, made by one of the CPU's kernels.
    fn multiply_on_cpu(&self, kernel: Kernel, right: &dyn Factor) -> Result<Vec<u32>, Error> {
        Ok(kernel.multiply(&[self.table()?], 0..self.columns, right).into_rows())
    }

    /// The whole table times the matrix of `packed`, row by row, made by the CPU's number-theoretic transforms.
    fn transform(&self, kernel: Kernel, matrix: &RingMatrix) -> Result<Vec<u32>, Error> {
        Ok(matrix.multiply(kernel, &[self.table()?], 0..self.columns)?)
    }

    /// The whole table times `right`, row by row, made by a GPU.
    fn multiply_on_gpu(&self, gpu: &Gpu, right: &dyn Factor) -> Result<Vec<u32>, Error> {
        Ok(gpu.multiply(&[self.table()?], 0..self.columns, right)?.into_rows())
    }
}

/// Extreme bytes and limbs, over enough columns that even one limb's sum passes 2^31.
struct WrappingCase {
    sample: Sample,
    vectors: Vec<Vec<u32>>,
    /// The product by the plain loop, row by row.
    expected: Vec<u32>,
}

impl WrappingCase {
    fn new() -> Result<Self, Error> {
        // Each row of the table repeats one of these bytes, and each vector one of these numbers.
        let row_bytes = [0x80, 0x7f, 0xff];
        let numbers = [u32::MAX, 0x7f7f_7f80, 0x8000_8000, 0x7f7f_7f7f, 0x8080_8080];
        let rows = row_bytes.len();
        let columns = 300_004;

        let mut bytes = vec![0; Table::stored_len(rows, columns)];
        TableWriter::new(&mut bytes, rows, columns)?.write_rows(0, &row_bytes.repeat(columns));
        let by_row = row_bytes.map(|byte| vec![byte; columns]).concat();
        Ok(Self {
            sample: Sample { bytes, rows, columns },
            vectors: numbers.map(|number| vec![number; columns]).into(),
            expected: reference::multiply(&by_row, &numbers.repeat(columns), rows, columns, numbers.len()),
        })
    }
}

/// The products that every GPU must make, with what the CPU knows of their results.
struct GpuCases {
    kernel: Kernel,
    matrix: PublicMatrix,
    wrapping: WrappingCase,
    /// A table whose hint the CPU can make quickly, with more columns than one call of cuBLAS takes.
    small: Sample,
    small_hint: Vec<u32>,
    /// A table of a realistic size, whose hint the CPU only checks.
    large: Sample,
    product_check: ProductCheck,
    /// What `product_check` compares the large table's hint with.
    witness: Vec<u32>,
    /// How long the CPU took to make `witness`.
    witness_seconds: f64,
    /// A batch of vectors for the large table.
    queries: Vec<Vec<u32>>,
}

impl GpuCases {
    fn new() -> Result<Self, Error> {
        let kernel = Kernel::detect()?;
        let matrix = PublicMatrix::new(&MATRIX_SEED);
        let wrapping = WrappingCase::new()?;
        let small = Sample::random(333, 140_004);
        let small_hint = small.multiply_on_cpu(kernel, &matrix)?;

        let large = Sample::random(LARGE_ROWS, LARGE_COLUMNS);
        let large_table = large.table()?;
        let mut stream = blake3::Hasher::new_keyed(&Seed::random()?.0).finalize_xof();
        let product_check = ProductCheck::new(kernel, DIMENSION, |bytes| stream.fill(bytes));
        let (witness, witness_seconds) =
            timed(|| product_check.witness(&[large_table], 0..large.columns, &matrix).into_rows());

        // Any random numbers will do as a query. These are stretches of the matrix, far enough apart not to overlap.
        let query = |index: usize| {
            let mut numbers = vec![0; large.columns];
            matrix.fill(100 * index, &mut numbers);
            numbers
        };
        let queries = (0..BATCH_QUERIES).map(query).collect();
        Ok(Self {
            kernel,
            matrix,
            wrapping,
            small,
            small_hint,
            large,
            product_check,
            witness,
            witness_seconds,
            queries,
        })
    }

    /// Has one GPU make every product, and stops at the first that is wrong.
    fn check(&self, gpu: &Gpu, ordinal: usize, say: &dyn Fn(&str)) -> Result<(), Error> {
        let expect = |holds, claim: &str| expect(holds, &format!("GPU {ordinal}: {claim}"), say);

        let sums = self.wrapping.sample.multiply_on_gpu(gpu, &Vectors(&self.wrapping.vectors))?;
        expect(sums == self.wrapping.expected, "sums that wrap equal a plain loop's")?;

        let hint = self.small.multiply_on_gpu(gpu, &self.matrix)?;
        expect(hint == self.small_hint, "a hint with A expanded on the device equals the CPU's")?;

        let ring_matrix = RingMatrix::new(&MATRIX_SEED);
        let (hints, seconds) = timed(|| self.small.multiply_on_gpu(gpu, &ring_matrix));
        let claim = format!("the row hints of packed equal the CPU's transforms ({seconds:.3} s)");
        expect(hints? == self.small.transform(self.kernel, &ring_matrix)?, &claim)?;

        let table = self.large.table()?;
        let (hint, seconds) = timed(|| gpu.multiply(&[table], 0..table.columns(), &self.matrix));
        let times = format!("{seconds:.3} s with copies; the check takes {:.3} s more", self.witness_seconds);
        let claim = format!("the hint of 2^20 × 1 KiB passes its check ({times})");
        expect(self.product_check.accepts(&hint?.into_rows(), &self.witness), &claim)?;

        let resident = gpu.keep(table)?;
        for batch in [1, BATCH_QUERIES] {
            let queries = Vectors(&self.queries[..batch]);
            let (product, seconds) = timed(|| gpu.multiply_kept(&[&resident], table.columns(), &queries));
            let expected = self.large.multiply_on_cpu(self.kernel, &queries)?;
            let milliseconds = seconds * 1e3;
            let claim = format!(
                "a batch of {batch} over that table, kept on the device, equals the CPU's ({milliseconds:.2} ms)"
            );
            expect(product?.into_rows() == expected, &claim)?;
        }
        Ok(())
    }
}

/// Has each GPU multiply its share of a table's columns, and sums the partial products through NCCL. Returns the total
/// that each rank ends with.
///
/// The ranks are threads that nobody joins, since NCCL hangs if one of them fails.
fn share_hint(gpus: Vec<Gpu>, sample: Sample, matrix: PublicMatrix) -> Result<Vec<Vec<u32>>, Error> {
    let rendezvous = Rendezvous::new()?;
    let ranks = gpus.len();
    let operands = Arc::new((sample, matrix));
    let (sender, receiver) = mpsc::channel();
    for (rank, gpu) in gpus.into_iter().enumerate() {
        let operands = operands.clone();
        let sender = sender.clone();
        let total = move || -> Result<Vec<u32>, Error> {
            let (sample, matrix) = &*operands;
            let columns = columns_of(rank, ranks, sample.columns);
            let mut sums = gpu.multiply(&[sample.table()?], columns, matrix)?.into_rows();
            gpu.sum_across(rendezvous, rank, ranks, &mut sums)?;
            Ok(sums)
        };
        std::thread::spawn(move || sender.send(total()));
    }

    let mut totals = Vec::new();
    for _ in 0..ranks {
        let Ok(total) = receiver.recv_timeout(NCCL_PATIENCE) else {
            return Err(Error::system("NCCL didn't finish"));
        };
        totals.push(total?);
    }
    Ok(totals)
}

/// The result of `work`, and how many seconds it took.
fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    let result = work();
    (result, start.elapsed().as_secs_f64())
}

/// Says that a claim holds, or returns the error that it doesn't.
fn expect(holds: bool, claim: &str, say: &dyn Fn(&str)) -> Result<(), Error> {
    if !holds {
        return Err(Error::system(format!("this is not so: {claim}")));
    }
    say(&format!("ok  {claim}"));
    Ok(())
}
