//! `sotto._native`: the command and the pipeline's tasks, for Python. `_native.pyi` describes each function.

mod errors;
mod host;
mod worker;

use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use pyo3::prelude::*;
use sotto_cli::Bars;
use sotto_pipeline::{Error, ErrorKind, Progress, Silent, Stage, StageReport};

use self::host::PythonHost;

#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>, host: Py<PyAny>) -> u8 {
    py.detach(|| sotto_cli::run(arguments, &PythonHost(host)))
}

/// Stops a build at the end of its next task, once it has been told to.
struct Stoppable<'a> {
    shown: &'a dyn Progress,
    stop: &'a AtomicBool,
}

impl Progress for Stoppable<'_> {
    fn begin(&self, stage: Stage, tasks: usize) {
        self.shown.begin(stage, tasks);
    }

    fn advance(&self) -> Result<(), Error> {
        if self.stop.load(Ordering::Relaxed) {
            return Err(Error { kind: ErrorKind::Interrupted, message: "the build was interrupted".into() });
        }
        self.shown.advance()
    }

    fn end(&self, report: &StageReport) {
        self.shown.end(report);
    }

    fn note(&self, note: &str) {
        self.shown.note(note);
    }
}

#[pyfunction]
fn build(py: Python<'_>, arguments: Vec<OsString>, host: Py<PyAny>, progress: bool) -> PyResult<String> {
    let (stop, bars, host) = (AtomicBool::new(false), Bars::default(), PythonHost(host));
    let progress = Stoppable { shown: if progress { &bars } else { &Silent }, stop: &stop };
    // Python runs signal handlers only on its main thread, so that one waits and looks while another builds.
    let (report, signal) = py.detach(|| {
        std::thread::scope(|scope| {
            let (running, ended) = mpsc::channel::<()>();
            let builder = scope.spawn(|| {
                let _running = running;
                let report = sotto_cli::build(arguments, &host, &progress);
                host.close();
                report
            });
            let mut signal = Ok(());
            while signal.is_ok() && ended.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
                signal = Python::attach(|py| py.check_signals());
            }
            stop.store(true, Ordering::Relaxed);
            (builder.join(), signal)
        })
    });
    signal?;
    let as_pipelines =
        |error: anyhow::Error| error.downcast().unwrap_or_else(|other| Error::input(format!("{other:#}")));
    let report = report.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(as_pipelines);
    report.and_then(|report| Ok(serde_json::to_string(&report)?)).map_err(errors::raise)
}

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::worker::{Part, finish_parts, gpu_name, rendezvous, run_task, stage_part};
    #[pymodule_export]
    use super::{build, main};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
