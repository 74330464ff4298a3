//! What a daemon tells Prometheus. Nothing here depends on a key.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, SystemTime};

use axum::routing::get;
use http::StatusCode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::catalog::Catalog;

type Label = [(&'static str, String); 1];

pub(crate) struct Metrics {
    registry: Registry,
    pub ready: Gauge,
    pub queue: Gauge,
    pub connections: Gauge,
    pub calls: Gauge,
    latency: Histogram,
    batch: Histogram,
    scanned: Counter,
    refusals: Family<Label, Counter>,
    behind: Family<Label, Gauge>,
    version: Family<Label, Gauge>,
    held: Family<Label, Gauge>,
    age: Family<Label, Gauge<f64, AtomicU64>>,
}

/// A call that is running.
pub(crate) struct Call(Gauge);

impl Drop for Call {
    fn drop(&mut self) {
        self.0.dec();
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn table(name: &str) -> Label {
    [("table", name.into())]
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("sotto");
        let all = &mut registry;
        let (latency, batch) = (exponential_buckets(0.001, 2.0, 16), exponential_buckets(1.0, 2.0, 9));
        Self {
            ready: add(all, "ready", "Whether the daemon reports that it is serving", Gauge::default()),
            queue: add(all, "queue_queries", "Queries waiting or being answered", Gauge::default()),
            connections: add(all, "connections", "Open connections", Gauge::default()),
            calls: add(all, "calls", "Calls that are running", Gauge::default()),
            latency: add(all, "query_seconds", "From a request's first byte to its answer", Histogram::new(latency)),
            batch: add(all, "batch_queries", "Queries in each pass over a table", Histogram::new(batch)),
            scanned: add(all, "scanned_bytes", "Bytes of table read", Counter::default()),
            refusals: add(all, "refusals", "Calls and connections refused", Family::default()),
            behind: add(
                all,
                "store_trouble",
                "Whether the store, or its newest version, can't be used",
                Family::default(),
            ),
            version: add(all, "version", "The newest version served", Family::default()),
            held: add(all, "versions_held", "Versions that can answer", Family::default()),
            age: add(
                all,
                "version_age_seconds",
                "Time since the newest version served was published",
                Family::default(),
            ),
            registry,
        }
    }

    pub fn call(&self) -> Call {
        self.calls.inc();
        Call(self.calls.clone())
    }

    pub fn answered(&self, time: Duration) {
        self.latency.observe(time.as_secs_f64());
    }

    pub fn scanned(&self, queries: usize, bytes: usize) {
        self.batch.observe(queries as f64);
        self.scanned.inc_by(bytes as u64);
    }

    pub fn refused(&self, reason: &str) {
        self.refusals.get_or_create(&[("reason", reason.into())]).inc();
    }

    pub fn set_behind(&self, name: &str, is_behind: bool) {
        self.behind.get_or_create(&table(name)).set(is_behind.into());
    }

    fn render(&self, catalogs: &[(String, Arc<Catalog>)]) -> String {
        for (name, catalog) in catalogs {
            let held = catalog.held();
            self.held.get_or_create(&table(name)).set(held.len() as i64);
            if let Some(newest) = held.last().map(|held| held.version.manifest()) {
                let age = SystemTime::from(newest.created).elapsed().unwrap_or_default();
                self.version.get_or_create(&table(name)).set(newest.version as i64);
                self.age.get_or_create(&table(name)).set(age.as_secs_f64());
            }
        }
        let mut text = String::new();
        // Writing to a string can't fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    /// `/metrics`, and `/ready` for probes that can't speak the daemon's TLS.
    pub fn routes(self: Arc<Self>, catalogs: Vec<(String, Arc<Catalog>)>) -> axum::Router {
        let gauge = self.ready.clone();
        let ready = async move || if gauge.get() > 0 { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        let kind = [(http::header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
        axum::Router::new()
            .route("/ready", get(ready))
            .route("/metrics", get(move || std::future::ready((kind, self.render(&catalogs)))))
    }
}
