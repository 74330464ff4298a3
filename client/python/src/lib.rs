//! `sotto_client._native`. Every call runs on a runtime of the process's own and ends in a callback, so Python waits
//! in its own way, with or without asyncio. `_native.pyi` describes each function.

mod settings;

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use sotto_client::{Client, Error, Lookup, Options, Outcome};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::OnceCell;

/// A runtime's threads don't survive a fork, so a child starts another.
fn runtime() -> std::io::Result<&'static Runtime> {
    // Only threads that hold the GIL take this lock, so none holds it across a fork.
    static RUNTIME: Mutex<Option<(u32, &'static Runtime)>> = Mutex::new(None);
    let mut current = RUNTIME.lock().unwrap_or_else(PoisonError::into_inner);
    match *current {
        Some((process, runtime)) if process == std::process::id() => Ok(runtime),
        _ => {
            let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("sotto-io").enable_all().build()?;
            Ok(current.insert((std::process::id(), Box::leak(Box::new(runtime)))).1)
        }
    }
}

#[pyclass(frozen, module = "sotto_client._native")]
struct Call(tokio::task::AbortHandle);

#[pymethods]
impl Call {
    fn cancel(&self) {
        self.0.abort();
    }
}

#[pyclass(frozen, module = "sotto_client._native")]
struct Connection {
    options: Options,
    client: Arc<OnceCell<Client>>,
    process: u32,
}

impl Drop for Connection {
    fn drop(&mut self) {
        // In a child, dropping it could wait for a lock that one of the parent's threads held.
        if self.process != std::process::id() {
            std::mem::forget(self.client.clone());
        }
    }
}

impl Connection {
    fn start<T, F>(&self, done: Py<PyAny>, work: impl FnOnce(Client) -> F + Send + 'static) -> PyResult<Call>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = Result<T, Error>> + Send,
    {
        let (options, client) = (self.options.clone(), self.client.clone());
        let task = runtime()?.spawn(async move {
            let result = async { work(client.get_or_try_init(|| options.connect()).await?.clone()).await }.await;
            let deliver = move |py: Python<'_>| match result {
                Ok(value) => done.call1(py, (value.into_py_any(py)?, py.None())),
                Err(error) => done.call1(py, (py.None(), (error.code(), error.to_string()))),
            };
            // Waiting for the GIL must not hold up the network.
            tokio::task::spawn_blocking(|| {
                Python::try_attach(|py| deliver(py).map(drop).unwrap_or_else(|error| error.write_unraisable(py, None)))
            });
        });
        Ok(Call(task.abort_handle()))
    }
}

#[pymethods]
impl Connection {
    #[new]
    fn new(settings: settings::Settings) -> PyResult<Self> {
        Ok(Self { options: settings.options()?, client: Arc::default(), process: std::process::id() })
    }

    fn version(&self, done: Py<PyAny>) -> PyResult<Call> {
        self.start(done, async |client| Ok(client.version().number()))
    }

    fn look_up(&self, keys: Vec<Vec<u8>>, batch: bool, done: Py<PyAny>) -> PyResult<Call> {
        let plain = |Lookup { outcome, version, .. }| match outcome {
            Outcome::Value(value) => (true, Some(value), version),
            outcome => (outcome == Outcome::Null, None, version),
        };
        self.start(done, move |client| async move {
            let lookups = if batch { client.get_batch(&keys).await? } else { client.get_many(&keys).await? };
            Ok(lookups.into_iter().map(plain).collect::<Vec<_>>())
        })
    }

    fn refresh(&self, done: Py<PyAny>) -> PyResult<Call> {
        self.start(done, async |client| Ok(client.refresh().await?.number()))
    }

    fn refresh_cost(&self, done: Py<PyAny>) -> PyResult<Call> {
        self.start(done, async |client| client.refresh_cost().await.map(|cost| (cost.version, cost.bytes)))
    }

    fn prepare(&self, count: usize, done: Py<PyAny>) -> PyResult<Call> {
        self.start(done, move |client| async move { client.prepare(count).await.map(|()| client.prepared()) })
    }
}

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::{Call, Connection};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
