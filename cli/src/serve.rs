//! `sotto serve`.

use std::path::PathBuf;
use std::time::Duration;

use sotto_daemon::{Config, Daemon, Limits, Share, Tls};
use sotto_kernels::gpu::Device;
use sotto_schemas::PublicKey;

use crate::connect::{read, read_token};
use crate::{keys, output, parse};

#[derive(clap::Args)]
pub struct Args {
    /// The store: a folder, or an s3://, gs:// or az:// URL
    #[arg(required_unless_present_any = ["table", "parts"], env = "SOTTO_STORE")]
    store: Option<String>,
    /// Serve a store under a name; may be repeated
    #[arg(long, value_name = "NAME=STORE", value_parser = named_store, value_delimiter = ',')]
    table: Vec<(String, String)>,
    /// Where to listen; port 0 picks one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50051")]
    listen: String,
    /// Tell clients to take hints from this URL of the store's public/ folder; {table} stands for the table's name
    #[arg(long, value_name = "URL", value_parser = parse::http_url)]
    hints_url: Option<String>,
    /// Let web pages of this origin call, or * for any; may be repeated
    #[arg(long, value_name = "ORIGIN", value_delimiter = ',')]
    allow_origin: Vec<String>,

    /// How often to look for a new version
    #[arg(long, help_heading = "Versions", value_name = "SECONDS", default_value = "10", value_parser = parse::interval)]
    poll: Duration,
    /// The most versions that answer at once
    #[arg(long, help_heading = "Versions", value_name = "N", default_value = "3", value_parser = parse::count)]
    keep: usize,
    /// How long a version goes on answering after a newer one has come
    #[arg(long, help_heading = "Versions", value_name = "DURATION", default_value = "1h", value_parser = parse::duration)]
    keep_for: Duration,
    /// Serve only versions that this key has signed: its .pub file or hex; may be repeated
    #[arg(long, help_heading = "Versions", value_name = "KEY", value_parser = keys::public, value_delimiter = ',')]
    trust_key: Vec<PublicKey>,
    /// Keep the daemon's copy of the table here, across restarts [default: temporary files]
    #[arg(long, help_heading = "Versions", value_name = "DIR")]
    cache: Option<PathBuf>,

    /// Keep clients' copies and accounts here [default: `state` in --cache, or else sotto in the user's state folder]
    #[arg(long, help_heading = "Resources", value_name = "DIR")]
    state: Option<PathBuf>,
    /// Where scans are made; a GPU must have room for the table
    #[arg(long, help_heading = "Resources", default_value = "cpu", value_parser = parse::device())]
    device: Device,
    /// Threads for scans [default: one a core]
    #[arg(long, help_heading = "Resources", value_name = "N", value_parser = parse::threads)]
    threads: Option<usize>,
    /// Serve only part I, from 1, of N of the shards, for a front daemon
    #[arg(long, help_heading = "Several machines", value_name = "I/N", value_parser = share)]
    part: Option<Share>,
    /// Be the front of the daemons at these URLs
    #[arg(long, help_heading = "Several machines", value_name = "URL,...", value_delimiter = ',',
        conflicts_with_all = ["store", "table", "part", "trust_key"])]
    parts: Vec<String>,
    /// The front's bearer token for its parts
    #[arg(long, help_heading = "Several machines", value_name = "FILE", requires = "parts")]
    parts_token_file: Option<PathBuf>,
    /// The authority of the parts' certificates; the front shows them its own --tls-cert
    #[arg(long, help_heading = "Several machines", value_name = "FILE", requires = "parts")]
    parts_tls_ca: Option<PathBuf>,

    /// Serve TLS with this certificate, in PEM
    #[arg(long, help_heading = "Access", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's key
    #[arg(long, help_heading = "Access", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Require of every caller a certificate from this authority
    #[arg(long, help_heading = "Access", value_name = "FILE", requires = "tls_cert")]
    tls_client_ca: Option<PathBuf>,
    /// Require one of the bearer tokens in this file, which has one to a line and is read again at each poll
    #[arg(long, help_heading = "Access", value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// The key of a key-blinded table; may be repeated, for several tables or an old key and a new one
    #[arg(long, help_heading = "Access", value_name = "FILE", value_delimiter = ',')]
    blind_key: Vec<PathBuf>,

    #[command(flatten, next_help_heading = "Limits")]
    limits: LimitArgs,

    /// Serve /metrics for Prometheus, and /ready, over plain HTTP here
    #[arg(long, help_heading = "Watching", value_name = "HOST:PORT")]
    metrics: Option<String>,
    /// The form of log lines
    #[arg(long, help_heading = "Watching", default_value = "text", value_parser = ["text", "json"])]
    log_format: String,
    /// The least level that is logged: error, warn, info or debug
    #[arg(long, help_heading = "Watching", value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

#[derive(clap::Args)]
struct LimitArgs {
    /// Queries that may be arriving, waiting or running; more are shed
    #[arg(long, value_name = "N", default_value_t = Limits::default().queue, value_parser = parse::count)]
    queue: usize,
    /// Hint downloads and set-ups at once
    #[arg(long, value_name = "N", default_value_t = Limits::default().downloads, value_parser = parse::count)]
    max_downloads: usize,
    /// Keys that one token may look up in key-blinded tables in an hour
    #[arg(long, value_name = "N", default_value_t = Limits::default().oprf_calls, value_parser = parse::count)]
    oprf_limit: usize,
    /// The disk that clients' copies may take in all
    #[arg(long, value_name = "SIZE", default_value = "16GiB", value_parser = parse::size)]
    copy_quota: u64,
    /// Copies of one token; a further one replaces the one used longest ago
    #[arg(long, value_name = "N", default_value_t = Limits::default().copies_each, value_parser = parse::count)]
    max_copies: usize,
    /// How long a copy stays after its last use
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = parse::interval)]
    copy_expiry: Duration,
    /// Open connections
    #[arg(long, value_name = "N", default_value_t = Limits::default().connections, value_parser = parse::count)]
    max_connections: usize,
    /// Calls at once on one connection
    #[arg(long, value_name = "N", default_value_t = Limits::default().streams as usize, value_parser = parse::count)]
    max_streams: usize,
    /// How long a call may take, and a download may stall
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse::interval)]
    timeout: Duration,
    /// How long a connection may go without a call
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = parse::interval)]
    idle_timeout: Duration,
    /// How long to go on taking calls after SIGTERM, while reporting not serving
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = parse::duration)]
    drain_delay: Duration,
    /// How long running calls may then take to end
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse::duration)]
    shutdown_timeout: Duration,
}

fn named_store(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once('=').filter(|(name, store)| !name.is_empty() && !store.is_empty());
    parts.map(|(name, store)| (name.into(), store.into())).ok_or("give NAME=STORE".into())
}

fn share(text: &str) -> Result<Share, String> {
    let numbers =
        text.split_once('/').and_then(|(index, count)| parse::count(index).ok().zip(parse::count(count).ok()));
    let share = numbers.filter(|(index, count)| index <= count).map(|(index, count)| Share { index: index - 1, count });
    share.ok_or("give I/N, with I from 1 to N".into())
}

impl Args {
    fn config(self) -> anyhow::Result<Config> {
        let mut config =
            Config::new(self.store.map(|store| (String::new(), store)).into_iter().chain(self.table).collect());
        config.listen = self.listen;
        config.hints_url = self.hints_url;
        config.origins = self.allow_origin;
        (config.poll, config.keep, config.keep_for) = (self.poll, self.keep, self.keep_for);
        let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("sotto"));
        config.state = self.state.or_else(|| Some(self.cache.as_ref()?.join("state"))).or_else(usual);
        config.blind_keys = self.blind_key.iter().map(|path| keys::blind(path)).collect::<Result<_, _>>()?;
        (config.trusted, config.cache) = (self.trust_key, self.cache);
        (config.device, config.threads) = (self.device, self.threads);
        (config.share, config.parts) = (self.part, self.parts);
        (config.tokens, config.metrics) = (self.token_file, self.metrics);
        if let Some((certificate, key)) = read(&self.tls_cert)?.zip(read(&self.tls_key)?) {
            config.tls = Some(Tls { certificate, key, client_authority: read(&self.tls_client_ca)? });
        }
        let calling = &mut config.parts_credentials;
        (calling.token, calling.authority) = (read_token(&self.parts_token_file)?, read(&self.parts_tls_ca)?);
        calling.identity =
            config.tls.clone().filter(|_| calling.authority.is_some()).map(|tls| (tls.certificate, tls.key));

        let (given, limits) = (self.limits, &mut config.limits);
        (limits.queue, limits.downloads) = (given.queue, given.max_downloads);
        (limits.connections, limits.streams) = (given.max_connections, given.max_streams as u32);
        (limits.oprf_calls, limits.copy_quota) = (given.oprf_limit, given.copy_quota);
        (limits.copies_each, limits.copy_expiry) = (given.max_copies, given.copy_expiry);
        (limits.timeout, limits.idle) = (given.timeout, given.idle_timeout);
        (limits.drain_delay, limits.shutdown) = (given.drain_delay, given.shutdown_timeout);
        Ok(config)
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let logs = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_max_level(args.log_level);
    let _ = if args.log_format == "json" {
        logs.json().flatten_event(true).try_init()
    } else {
        logs.with_target(false).try_init()
    };
    let (config, runtime) = (args.config()?, tokio::runtime::Runtime::new()?);
    let served = runtime.block_on(async {
        let stop = stop_signal()?;
        let daemon = Daemon::bind(config).await?;
        let metrics = daemon.metrics_address().map(|address| format!("metrics on {address}\n")).unwrap_or_default();
        let lines = format!("listening on {}\n{metrics}", daemon.address());
        Ok(daemon.serve(|| drop(output::result(lines)), stop).await?)
    });
    runtime.shutdown_background();
    served
}

#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
