//! Telling load balancers and probes whether the daemon can answer.

use prometheus_client::metrics::gauge::Gauge;
use sotto_schemas::wire::lookup_server;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

/// The name by which gRPC's health service means the server as a whole.
const WHOLE_SERVER: &str = "";

/// Keeps gRPC's health service and the metric of readiness in step.
pub(crate) struct Health {
    pub reporter: HealthReporter,
    pub ready: Gauge,
}

impl Health {
    /// Reports whether the daemon is serving.
    pub async fn report(&self, status: ServingStatus) {
        let is_serving = status == ServingStatus::Serving;
        let was_serving = self.ready.set(is_serving.into()) != 0;
        // Watchers of the service hear of every report, so only changes are reported once it serves.
        if was_serving && is_serving {
            return;
        }
        for service in [WHOLE_SERVER, lookup_server::SERVICE_NAME] {
            self.reporter.set_service_status(service, status).await;
        }
    }
}
