//! Starting and stopping the daemon.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use http::header::{AUTHORIZATION, CONTENT_TYPE, HeaderName};
use sotto_kernels::Kernel;
use sotto_schemas::Version;
use sotto_schemas::wire::copies_server::CopiesServer;
use sotto_schemas::wire::lookup_server::{self, Lookup, LookupServer};
use sotto_schemas::wire::part_server::PartServer;
use sotto_schemas::wire::{self, Reason};
use sotto_store::Cache;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tonic::service::Routes;
use tonic::transport::{Certificate, Identity, Server, ServerTlsConfig};
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tower_http::cors::{AllowOrigin, CorsLayer};

use crate::catalog::Catalog;
use crate::copies::Folder;
use crate::front::Front;
use crate::gate::Gate;
use crate::metrics::Metrics;
use crate::oprf::Oprf;
use crate::scanner::Scanner;
use crate::service::Service;
use crate::watcher::{Admit, Watcher};
use crate::{Config, Error, Share, connection};

/// How often a start or a stop looks whether it is done.
const TICK: Duration = Duration::from_millis(5);
/// Time for the last answers to leave, once no call is running.
const LINGER: Duration = Duration::from_millis(500);

/// A daemon that has its ports.
pub struct Daemon {
    config: Config,
    listener: (TcpListener, SocketAddr),
    metrics_listener: Option<(TcpListener, SocketAddr)>,
    metrics: Arc<Metrics>,
    gate: Arc<Gate>,
    routes: Routes,
    watchers: Vec<Watcher>,
    front: Option<Arc<Front>>,
}

async fn listen(address: &str) -> Result<(TcpListener, SocketAddr), Error> {
    let unavailable = |reason| Error::Listen { address: address.into(), reason };
    let listener = TcpListener::bind(address).await.map_err(unavailable)?;
    let address = listener.local_addr().map_err(unavailable)?;
    Ok((listener, address))
}

fn lookups<L: Lookup>(service: Arc<L>) -> Routes {
    Routes::new(LookupServer::from_arc(service).max_decoding_message_size(wire::MAX_MESSAGE))
}

fn failed(error: impl std::error::Error) -> Error {
    Error::Server(wire::root_cause(&error))
}

fn copies(config: &Config) -> Option<Arc<Folder>> {
    config.state.as_ref().map(|state| Arc::new(Folder::new(state, config.limits)))
}

fn admit(config: &Config, oprf: Arc<Oprf>) -> Admit {
    let (is_part, has_state, has_tokens) = (config.share.is_some(), config.state.is_some(), config.tokens.is_some());
    Arc::new(move |version: &Version| match (version.scheme().copying(), version.manifest().scheme.name().name()) {
        (Some(_), scheme) if is_part => Err(format!("the scheme {scheme} can't honour --part, since it scans nothing")),
        (Some(_), scheme) if !has_state => {
            Err(format!("the scheme {scheme} keeps a copy for each client\n  help: pass --state DIR"))
        }
        _ if is_part => Ok(()),
        _ => {
            if oprf.key(version)?.is_some() && !has_tokens {
                tracing::warn!("without --token-file, all callers share one limit and one account");
            }
            Ok(())
        }
    })
}

impl Daemon {
    /// Checks the configuration and takes the ports.
    pub async fn bind(config: Config) -> Result<Self, Error> {
        let metrics = Arc::new(Metrics::new());
        let gate = Arc::new(Gate::new(config.limits, config.tokens.clone(), metrics.clone())?);
        let (routes, watchers, front) = match (config.tables.is_empty(), config.parts.is_empty()) {
            (false, true) => {
                let (service, watchers) = Self::tables(&config, &gate, &metrics)?;
                let parts = PartServer::from_arc(service.clone()).max_decoding_message_size(wire::MAX_MESSAGE);
                let copies = CopiesServer::from_arc(service.clone()).max_decoding_message_size(2 << 20);
                (lookups(service).add_service(parts).add_service(copies), watchers, None)
            }
            (true, false) => {
                let front = Arc::new(Front::new(&config, gate.clone())?);
                (lookups(front.clone()), Vec::new(), Some(front))
            }
            _ => return Err(Error::Config("a daemon serves either tables or parts".into())),
        };
        let listener = listen(&config.listen).await?;
        let metrics_listener = match &config.metrics {
            Some(address) => Some(listen(address).await?),
            None => None,
        };
        tracing::info!(address = %listener.1, metrics = metrics_listener.as_ref().map(|(_, address)| address.to_string()), "starting");
        Ok(Self { config, listener, metrics_listener, metrics, gate, routes, watchers, front })
    }

    fn tables(
        config: &Config,
        gate: &Arc<Gate>,
        metrics: &Arc<Metrics>,
    ) -> Result<(Arc<Service>, Vec<Watcher>), Error> {
        let (kernel, share) = (Kernel::detect()?, config.share.unwrap_or(Share::WHOLE));
        let gpu = config.device.gpu(|error| tracing::warn!("using the CPU, since {error}")).map_err(Error::Gpu)?;
        tracing::info!(kernel = kernel.name(), gpu = gpu.map(|gpu| gpu.name()), "scanning with");
        if share.index >= share.count {
            return Err(Error::Config("a part's number must be within the number of parts".into()));
        }
        let (mut tables, mut watchers, oprf) = (BTreeMap::new(), Vec::new(), Arc::new(Oprf::new(config)));
        for (name, location) in config.tables.iter().cloned() {
            let catalog = Arc::new(Catalog::new(config.keep, config.keep_for, share, gpu));
            if !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter)) {
                return Err(Error::Config(format!("the table name {name:?} may hold only letters, digits, - and _")));
            } else if tables.insert(name.clone(), catalog.clone()).is_some() {
                return Err(Error::Config(format!("two tables are named {name:?}")));
            }
            let part = config.share.map(|share| format!(".part-{}", share.index + 1)).unwrap_or_default();
            let folder = config.cache.as_ref().map(|cache| cache.join(format!("table-{name}{part}")));
            let cache = folder.map_or_else(|| Ok(Cache::unnamed()), Cache::in_folder)?;
            let (trusted, metrics, troubles) = (config.trusted.clone(), metrics.clone(), Default::default());
            watchers.push(Watcher {
                name,
                location,
                cache,
                catalog,
                trusted,
                admit: admit(config, oprf.clone()),
                metrics,
                troubles,
            });
        }
        let scanner = Scanner::start(kernel, gpu, config.threads.unwrap_or(0), config.limits.queue, metrics.clone())?;
        let hints_url = config.hints_url.clone().unwrap_or_default();
        Ok((
            Arc::new(Service {
                tables,
                share: config.share,
                hints_url,
                scanner,
                gate: gate.clone(),
                oprf,
                copies: copies(config),
                state: config.state.clone(),
            }),
            watchers,
        ))
    }

    /// The address that it has.
    pub fn address(&self) -> SocketAddr {
        self.listener.1
    }

    /// The address of its metrics.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_listener.as_ref().map(|(_, address)| *address)
    }

    /// Serves until `stop` resolves. Calls `ready` once every store has been read and some table can answer.
    ///
    /// A store that can't be used at the start is an error, unless the cache has a version of it.
    pub async fn serve(self, ready: impl FnOnce(), stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { config, listener, metrics_listener, metrics, gate, routes, watchers, front } = self;
        let (reporter, health_service) = tonic_health::server::health_reporter();
        let health = Health { reporter, metrics: metrics.clone() };
        health.set(false).await;
        let reflection = || {
            let builder =
                tonic_reflection::server::Builder::configure().register_encoded_file_descriptor_set(wire::DESCRIPTORS);
            builder.register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let routes = routes.add_service(health_service).add_service(reflection().build_v1().map_err(failed)?);
        let routes = routes.add_service(reflection().build_v1alpha().map_err(failed)?).into_axum_router();
        let routes = Routes::from(routes.layer(axum::middleware::from_fn_with_state(gate.clone(), Gate::pass)));

        let (close, closed) = oneshot::channel();
        let incoming = connection::accept(listener.0, config.limits, metrics.clone());
        let mut server = transport(&config)?.layer(cors(&config.origins)?).layer(tonic_web::GrpcWebLayer::new());
        let server = server.add_routes(routes).serve_with_incoming_shutdown(incoming, async { drop(closed.await) });

        let catalogs: Vec<_> = watchers.iter().map(|watcher| (watcher.name.clone(), watcher.catalog.clone())).collect();
        let scraped = async {
            let Some((listener, _)) = metrics_listener else { return std::future::pending().await };
            axum::serve(listener, metrics.clone().routes(catalogs.clone())).await.map_err(failed)
        };
        // Dropping the handles at the end stops the threads.
        let (_handles, started): (Vec<_>, Vec<_>) =
            watchers.into_iter().map(|watcher| watch(watcher, config.poll)).unzip();
        let running = async {
            futures::future::try_join_all(started.into_iter().map(async |started| started.await.map_err(failed)?))
                .await?;
            let (mut ready, mut said) = (Some(ready), String::new());
            loop {
                let can_answer = match &front {
                    Some(front) => are_parts_up(front, &mut said).await,
                    None => catalogs.iter().any(|(_, catalog)| catalog.newest().is_some()),
                };
                health.set(can_answer).await;
                ready.take_if(|_| can_answer).into_iter().for_each(|ready| ready());
                tokio::time::sleep(if ready.is_some() { config.poll.min(40 * TICK) } else { config.poll }).await;
                gate.reload_tokens();
                let oldest: Vec<_> =
                    catalogs.iter().filter_map(|(_, catalog)| Some(catalog.held().first()?.version.clone())).collect();
                if let Some(folder) = copies(&config) {
                    tokio::task::spawn_blocking(move || folder.sweep(&oldest)).await.map_err(failed)?;
                }
            }
        };
        let life = async {
            tokio::select! {
                failure = running => return failure,
                () = stop => {}
            }
            tracing::info!("stopping");
            health.set(false).await;
            tokio::time::sleep(config.limits.drain_delay).await;
            let _ = close.send(());
            // A peer that ignores the goodbye must not hold up the exit.
            let calls_end = async {
                while metrics.calls.get() > 0 || gate.is_sending() {
                    tokio::time::sleep(TICK).await;
                }
                tokio::time::sleep(LINGER).await;
            };
            let _ = tokio::time::timeout(config.limits.shutdown, calls_end).await;
            Ok(())
        };
        tokio::select! {
            ended = life => ended,
            served = server => served.map_err(failed),
            failure = scraped => failure,
        }
    }
}

struct Health {
    reporter: HealthReporter,
    metrics: Arc<Metrics>,
}

impl Health {
    async fn set(&self, is_serving: bool) {
        // Watchers of the service hear of every report, so only changes are reported once it serves.
        if self.metrics.ready.set(is_serving.into()) == 0 || !is_serving {
            for service in ["", lookup_server::SERVICE_NAME] {
                let status = if is_serving { ServingStatus::Serving } else { ServingStatus::NotServing };
                self.reporter.set_service_status(service, status).await;
            }
        }
    }
}

/// `said` is the last trouble that was logged.
async fn are_parts_up(front: &Front, said: &mut String) -> bool {
    let trouble = match front.versions("").await {
        Ok((_, versions)) if versions.is_empty() => "the parts have no version in common yet".into(),
        // Parts with several tables need a name.
        Err(status) if Reason::of(&status) != Some(Reason::UnknownTable) => status.message().into(),
        _ => String::new(),
    };
    if trouble != *said && !trouble.is_empty() {
        tracing::warn!("{trouble}");
    }
    *said = trouble;
    said.is_empty()
}

fn transport(config: &Config) -> Result<Server, Error> {
    let server = Server::builder()
        .accept_http1(true)
        .initial_stream_window_size(wire::WINDOW)
        .initial_connection_window_size(wire::WINDOW)
        .max_frame_size(256 << 10)
        .max_concurrent_streams(config.limits.streams);
    let Some(tls) = &config.tls else { return Ok(server) };
    let mut settings =
        ServerTlsConfig::new().identity(Identity::from_pem(&tls.certificate, &tls.key)).timeout(config.limits.timeout);
    if let Some(authority) = &tls.client_authority {
        settings = settings.client_ca_root(Certificate::from_pem(authority));
    }
    server
        .tls_config(settings)
        .map_err(|error| Error::Config(format!("can't use the TLS files: {}", wire::root_cause(&error))))
}

fn cors(origins: &[String]) -> Result<CorsLayer, Error> {
    let parse = |origin: &String| {
        let value = origin.trim_end_matches('/').parse().ok().filter(|_| origin.contains("://"));
        value.ok_or_else(|| Error::Config(format!("{origin:?} is not an origin, such as https://example.com")))
    };
    let allowed = match origins.iter().any(|origin| origin == "*") {
        true => AllowOrigin::any(),
        false => AllowOrigin::list(origins.iter().map(parse).collect::<Result<Vec<_>, _>>()?),
    };
    let [web, agent, timeout] = ["x-grpc-web", "x-user-agent", "grpc-timeout"].map(HeaderName::from_static);
    Ok(CorsLayer::new()
        .allow_origin(allowed)
        .allow_methods([http::Method::POST])
        .allow_headers([AUTHORIZATION, CONTENT_TYPE, web, agent, timeout])
        .expose_headers(["grpc-status", "grpc-message", wire::TRAILER].map(HeaderName::from_static))
        .max_age(Duration::from_secs(7200)))
}

/// Runs a watcher on a thread of its own, until the handle is dropped. The other half hears how its start went.
fn watch(mut watcher: Watcher, poll: Duration) -> (mpsc::Sender<()>, oneshot::Receiver<Result<(), Error>>) {
    let ((handle, dropped), (report, started)) = (mpsc::channel(), oneshot::channel());
    std::thread::spawn(move || {
        let _ = report.send(watcher.start());
        while dropped.recv_timeout(poll) == Err(RecvTimeoutError::Timeout) {
            watcher.poll();
        }
    });
    (handle, started)
}
