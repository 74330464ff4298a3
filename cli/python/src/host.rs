//! The driver's calls into Python: `sotto._host.Host`, and the `RayRunner` that it gives.

use pyo3::prelude::*;
use sotto_cli::Host;
use sotto_kernels::gpu::Device;
use sotto_pipeline::{Done, Error, HintPool, Import, Importer, Progress, Runner, Tasks};

use crate::errors::catch;

pub struct PythonHost(pub Py<PyAny>);

impl PythonHost {
    /// Ends a Ray that the host has started. Ray's processes die with the thread that started them, so that one calls it.
    pub fn close(&self) {
        let _ = catch(|py| self.0.call_method0(py, "close"));
    }
}

impl Host for PythonHost {
    fn ray(&self, address: &str, threads: Option<usize>, memory: Option<u64>) -> Result<Box<dyn Runner>, Error> {
        Ok(Box::new(Ray { runner: catch(|py| self.0.call_method1(py, "ray", (address, threads)))?, memory }))
    }

    fn importer(&self) -> &dyn Importer {
        self
    }
}

impl Importer for PythonHost {
    fn import(&self, import: &Import<'_>) -> Result<Option<String>, Error> {
        let import = serde_json::to_string(import)?;
        catch(|py| self.0.call_method1(py, "stage", (import,))?.extract(py))
    }
}

struct Ray {
    runner: Py<PyAny>,
    memory: Option<u64>,
}

impl Ray {
    /// `method` is a generator of each task's index and output, as they come.
    fn collect(&self, method: &str, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        let on_a_node = self.memory.map(|limit| tasks.fitting(limit)).transpose()?;
        let stage = (tasks.stage.to_string(), &tasks.tasks, tasks.memory, on_a_node);
        let results = catch(|py| self.runner.call_method1(py, method, stage))?;
        let next = |py: Python<'_>| {
            results.bind(py).try_iter()?.next().map(|result| result?.extract::<(usize, String)>()).transpose()
        };
        let mut outputs = Vec::new();
        let outcome = (|| {
            while let Some(output) = catch(next)? {
                outputs.push(output);
                done()?;
            }
            Ok(())
        })();
        // That waits for the tasks still running, which would otherwise write into a workspace that is being deleted.
        let closed = catch(|py| results.call_method0(py, "close"));
        outputs.sort_unstable();
        outcome.and(closed).map(|_| outputs.into_iter().map(|(_, output)| output).collect())
    }
}

impl Runner for Ray {
    fn run(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        self.collect("run", tasks, done)
    }

    fn run_split(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        self.collect("run_split", tasks, done)
    }

    fn hint_pool(&self, device: Device, progress: &dyn Progress) -> Result<HintPool, Error> {
        let device = format!("{device:?}").to_lowercase();
        let pool = |py: Python<'_>| self.runner.call_method1(py, "hint_pool", (device,))?.extract(py);
        let (workers, gpu, note): (_, _, Option<String>) = catch(pool)?;
        note.iter().for_each(|note| progress.note(note));
        Ok(HintPool { workers, gpu })
    }
}
