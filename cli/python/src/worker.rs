//! What a Ray worker calls. None of it holds the GIL while it works.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use sotto_kernels::gpu::{Gpu, Rendezvous};
use sotto_pipeline::{Error, with_threads};

use crate::errors::raise;

#[pyfunction]
pub fn run_task(py: Python<'_>, task: &str, threads: Option<usize>) -> PyResult<String> {
    py.detach(|| with_threads(threads, || sotto_pipeline::run_task(task))).map_err(raise)
}

#[pyfunction]
pub fn stage_part(py: Python<'_>, folder: &str, number: u64, parquet: PyBackedBytes) -> PyResult<()> {
    py.detach(|| sotto_pipeline::stage_part(folder, number, parquet.to_vec().into())).map_err(raise)
}

#[pyfunction]
pub fn gpu_name(py: Python<'_>) -> PyResult<&'static str> {
    py.detach(Gpu::first).map(Gpu::name).map_err(|error| raise(Error::input(error.to_string())))
}

#[pyfunction]
pub fn rendezvous() -> PyResult<[u8; 128]> {
    Ok(Rendezvous::new().map_err(|error| raise(Error::input(error.to_string()).help("or pass --split rows")))?.0)
}

#[pyclass(module = "sotto._native")]
pub struct Part(sotto_pipeline::Part);

#[pymethods]
impl Part {
    #[new]
    fn new(py: Python<'_>, task: &str, rank: usize, ranks: usize, threads: Option<usize>) -> PyResult<Self> {
        py.detach(|| with_threads(threads, || sotto_pipeline::run_part(task, rank, ranks))).map(Self).map_err(raise)
    }

    fn gather(&mut self, py: Python<'_>, rendezvous: &[u8], rank: usize, ranks: usize) -> PyResult<()> {
        let at = rendezvous.try_into().map(Rendezvous).map_err(|_| PyValueError::new_err("not a rendezvous"))?;
        py.detach(|| self.0.gather(at, rank, ranks)).map_err(raise)
    }

    fn export<'py>(&self, py: Python<'py>) -> (Bound<'py, PyBytes>, Bound<'py, PyBytes>) {
        [&self.0.sums, &self.0.witness].map(|numbers| PyBytes::new(py, bytemuck::cast_slice(numbers))).into()
    }
}

#[pyfunction]
pub fn finish_parts(py: Python<'_>, task: &str, parts: Vec<(PyBackedBytes, PyBackedBytes)>) -> PyResult<String> {
    let finish = || {
        let mut whole = sotto_pipeline::Part::default();
        for (sums, witness) in &parts {
            let [sums, witness] = [sums, witness].map(|bytes| bytemuck::pod_collect_to_vec(&bytes[..]));
            whole.add(&sotto_pipeline::Part { sums, witness });
        }
        sotto_pipeline::finish_parts(task, &whole)
    };
    py.detach(|| with_threads(None, finish)).map_err(raise)
}
