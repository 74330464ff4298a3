//! Checking this machine's kernels and GPUs on data of its own, and timing them.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use sotto_kernels::gpu::{Gpu, Rendezvous};
use sotto_kernels::{Factor, Kernel, ProductCheck, Table, TableWriter, Vectors, reference};
use sotto_pir::Seed;
use sotto_pir::simple::{DIMENSION, PublicMatrix};

use crate::Error;

/// The table of 2^20 values of 1 KiB.
const WIDE: (usize, usize) = (28_026, 45_056);
const NCCL_PATIENCE: Duration = Duration::from_secs(120);

/// A table in panel order.
struct Sample {
    bytes: Vec<u8>,
    rows: usize,
    columns: usize,
}

impl Sample {
    fn random((rows, columns): (usize, usize)) -> Self {
        let mut bytes = vec![0; Table::stored_len(rows, columns)];
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        Self { bytes, rows, columns }
    }

    fn table(&self) -> Result<Table<'_>, Error> {
        Ok(Table::new(&self.bytes, self.rows, self.columns)?)
    }
}

/// A table, some vectors and their product.
type Case = (Sample, Vec<Vec<u32>>, Vec<u32>);

/// Extreme bytes and limbs, over enough columns that even one limb's sum passes 2^31, with the plain loop's product.
fn wrapping() -> Result<Case, Error> {
    let (column, columns) = ([0x80, 0x7f, 0xff], 300_004);
    let numbers = [u32::MAX, 0x7f7f_7f80, 0x8000_8000, 0x7f7f_7f7f, 0x8080_8080];
    let mut bytes = vec![0; Table::stored_len(column.len(), columns)];
    TableWriter::new(&mut bytes, column.len(), columns)?.write_rows(0, &column.repeat(columns));
    let by_row = column.map(|byte| vec![byte; columns]).concat();
    let expected = reference::multiply(&by_row, &numbers.repeat(columns), column.len(), columns, numbers.len());
    Ok((Sample { bytes, rows: column.len(), columns }, numbers.map(|number| vec![number; columns]).into(), expected))
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}

fn expect(holds: bool, what: String, say: &dyn Fn(&str)) -> Result<(), Error> {
    holds.then(|| say(&format!("ok  {what}"))).ok_or_else(|| Error::system(format!("this is not so: {what}")))
}

/// Compares each kernel that the CPU has with a plain loop.
pub fn cpu(say: &dyn Fn(&str)) -> Result<(), Error> {
    let ((extreme, vectors, expected), sample, matrix) =
        (wrapping()?, Sample::random((1_000, 4_100)), PublicMatrix::new(&Seed([1; 32])));
    let hint =
        |kernel: Kernel| Ok::<_, Error>(kernel.multiply(&[sample.table()?], 0..sample.columns, &matrix).into_rows());
    let portable = hint(Kernel::named("portable")?)?;
    for kernel in Kernel::available() {
        let (name, product) =
            (kernel.name(), kernel.multiply(&[extreme.table()?], 0..extreme.columns, &Vectors(&vectors)));
        expect(product.into_rows() == expected, format!("{name}: sums that wrap equal a plain loop's"), say)?;
        let (product, seconds) = timed(|| hint(kernel));
        expect(
            product? == portable,
            format!("{name}: a hint of 1,000 rows equals the portable kernel's ({seconds:.3} s)"),
            say,
        )?;
    }
    Ok(())
}

/// Compares each GPU with the CPU, and then has all of them share one product through NCCL.
pub fn cuda(say: &dyn Fn(&str)) -> Result<(), Error> {
    let (count, kernel, matrix) = (Gpu::count()?, Kernel::detect()?, PublicMatrix::new(&Seed([1; 32])));
    let ((extreme, vectors, wrapped), small, wide) =
        (wrapping()?, Sample::random((333, 140_004)), Sample::random(WIDE));
    let small_hint = kernel.multiply(&[small.table()?], 0..small.columns, &matrix).into_rows();
    let mut stream = blake3::Hasher::new_keyed(&Seed::random()?.0).finalize_xof();
    let audit = ProductCheck::new(kernel, DIMENSION, |bytes| stream.fill(bytes));
    let (table, all) = (wide.table()?, 0..wide.columns);
    let (witness, audit_seconds) = timed(|| audit.witness(&[table], all.clone(), &matrix).into_rows());
    let query = |number: usize| {
        let mut numbers = vec![0; wide.columns];
        matrix.fill(100 * number, &mut numbers);
        numbers
    };
    let queries: Vec<_> = (0..32).map(query).collect();

    let mut gpus = Vec::new();
    for ordinal in 0..count {
        let (gpu, seconds) = timed(|| Gpu::open(ordinal));
        let gpu = gpu?;
        let expect = |holds, what: &str| expect(holds, format!("GPU {ordinal}: {what}"), say);
        say(&format!("    GPU {ordinal}: {}, started in {seconds:.2} s", gpu.name()));
        let product = gpu.multiply(&[extreme.table()?], 0..extreme.columns, &Vectors(&vectors))?;
        expect(product.into_rows() == wrapped, "sums that wrap equal a plain loop's")?;
        let product = gpu.multiply(&[small.table()?], 0..small.columns, &matrix)?;
        expect(product.into_rows() == small_hint, "a hint with A expanded on the device equals the CPU's")?;

        let (product, seconds) = timed(|| gpu.multiply(&[table], all.clone(), &matrix));
        let times = format!("{seconds:.3} s with copies; the check takes {audit_seconds:.3} s more");
        expect(
            audit.accepts(&product?.into_rows(), &witness),
            &format!("the hint of 2^20 × 1 KiB passes its check ({times})"),
        )?;
        let kept = gpu.keep(table)?;
        for queries in [&queries[..1], &queries[..]] {
            let (product, seconds) = timed(|| gpu.multiply_kept(&[&kept], wide.columns, &Vectors(queries)));
            let expected = kernel.multiply(&[table], all.clone(), &Vectors(queries)).into_rows();
            let what = format!(
                "a batch of {} over that table, kept on the device, equals the CPU's ({:.2} ms)",
                queries.len(),
                seconds * 1e3
            );
            expect(product?.into_rows() == expected, &what)?;
        }
        gpus.push(gpu);
    }
    let (sums, seconds) = timed(|| share(gpus, small, matrix));
    let what = format!("NCCL: a hint split by columns over {count} GPU(s) equals the CPU's ({seconds:.2} s)");
    expect(sums?.iter().all(|sums| *sums == small_hint), what, say)
}

/// Each rank's total. The ranks are threads that nobody joins, since NCCL hangs if one of them fails.
fn share(gpus: Vec<Gpu>, sample: Sample, matrix: PublicMatrix) -> Result<Vec<Vec<u32>>, Error> {
    let (at, ranks, shared, (report, totals)) =
        (Rendezvous::new()?, gpus.len(), Arc::new((sample, matrix)), mpsc::channel());
    for (rank, gpu) in gpus.into_iter().enumerate() {
        let (shared, report) = (shared.clone(), report.clone());
        let total = move || {
            let (sample, matrix) = &*shared;
            let mut sums = gpu
                .multiply(&[sample.table()?], crate::stages::hint::columns_of(rank, ranks, sample.columns), matrix)?
                .into_rows();
            gpu.sum_across(at, rank, ranks, &mut sums)?;
            Ok(sums)
        };
        std::thread::spawn(move || report.send(total()));
    }
    (0..ranks)
        .map(|_| totals.recv_timeout(NCCL_PATIENCE).unwrap_or_else(|_| Err(Error::system("NCCL didn't finish"))))
        .collect()
}
