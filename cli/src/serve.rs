//! `sotto serve`.

use std::path::PathBuf;
use std::time::Duration;

use sotto_daemon::{Config, Daemon};

use crate::{output, parse};

#[derive(clap::Args)]
pub struct Args {
    /// The store: a folder, or an s3://, gs:// or az:// URL
    #[arg(required_unless_present = "table")]
    store: Option<String>,
    /// Serve a store under a name; may be repeated
    #[arg(long, value_name = "NAME=STORE", value_parser = named_store)]
    table: Vec<(String, String)>,
    /// Where to listen; port 0 picks one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50051")]
    listen: String,
    /// Tell clients to take hints from this URL of the store's public/ folder; {table} stands for the table's name
    #[arg(long, value_name = "URL", value_parser = parse::http_url)]
    hints_url: Option<String>,
    /// How often to look for a new version
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = parse::interval)]
    poll: Duration,
    /// Threads for scans [default: one a core]
    #[arg(long, value_name = "N", value_parser = parse::threads)]
    threads: Option<usize>,
    /// Keep the daemon's copy of the table here, across restarts [default: temporary files]
    #[arg(long, value_name = "DIR")]
    cache: Option<PathBuf>,
}

fn named_store(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once('=').filter(|(name, store)| !name.is_empty() && !store.is_empty());
    parts.map(|(name, store)| (name.into(), store.into())).ok_or("give NAME=STORE".into())
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let _ =
        tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false).try_init();
    let mut config =
        Config::new(args.store.map(|store| (String::new(), store)).into_iter().chain(args.table).collect());
    config.listen = args.listen;
    config.hints_url = args.hints_url;
    config.poll = args.poll;
    config.threads = args.threads;
    config.cache = args.cache;
    tokio::runtime::Runtime::new()?.block_on(async {
        let stop = stop_signal()?;
        let daemon = Daemon::bind(config).await?;
        let line = format!("listening on {}\n", daemon.address());
        Ok(daemon.serve(|| drop(output::result(line)), stop).await?)
    })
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
