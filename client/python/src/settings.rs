//! The keyword arguments of `Client`, as its options.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use sotto_client::{Client, Options, PublicKey, Refresh};

#[derive(FromPyObject)]
enum Cache {
    Usual(bool),
    Folder(PathBuf),
}

#[derive(FromPyObject)]
enum When {
    Every(f64),
    Named(String),
}

/// The dataclass `Settings`.
#[derive(FromPyObject)]
pub struct Settings {
    url: String,
    table: String,
    hints_url: Option<String>,
    cache: Cache,
    timeout: f64,
    refresh: When,
    prepared: usize,
    threads: Option<usize>,
    max_hint: u64,
    allow_reveal_bits: u8,
    trust_keys: Vec<PathBuf>,
    token: Option<String>,
    tls_ca: Option<PathBuf>,
    tls_cert: Option<PathBuf>,
    tls_key: Option<PathBuf>,
}

fn seconds(name: &str, seconds: f64) -> PyResult<Duration> {
    let time = Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
    time.ok_or_else(|| PyValueError::new_err(format!("{name} must be a number of seconds above 0")))
}

fn read(path: PathBuf) -> std::io::Result<Vec<u8>> {
    std::fs::read(&path)
        .map_err(|error| std::io::Error::new(error.kind(), format!("can't read {}: {error}", path.display())))
}

impl Settings {
    pub fn options(self) -> PyResult<Options> {
        let refresh = match self.refresh {
            When::Every(interval) => Refresh::Every(seconds("refresh", interval)?),
            When::Named(name) if name == "manual" => Refresh::Manual,
            When::Named(name) if name == "when-gone" => Refresh::WhenGone,
            When::Named(_) => return Err(PyValueError::new_err("refresh must be seconds, 'when-gone' or 'manual'")),
        };
        let mut options =
            Client::options(self.url).table(self.table).timeout(seconds("timeout", self.timeout)?).refresh(refresh);
        options = options.prepared(self.prepared).threads(self.threads.unwrap_or(0)).max_hint(self.max_hint);
        options = options.allow_reveal_bits(self.allow_reveal_bits);
        let cache = match self.cache {
            Cache::Usual(wanted) => dirs::cache_dir().filter(|_| wanted).map(|folder| folder.join("sotto")),
            Cache::Folder(folder) => Some(folder),
        };
        options = cache.into_iter().fold(options, Options::cache);
        options = self.hints_url.into_iter().fold(options, Options::hints_url);
        options = self.token.into_iter().fold(options, Options::token);
        options = self.tls_ca.map(read).transpose()?.into_iter().fold(options, Options::tls_authority);
        for given in self.trust_keys {
            let in_file = || PublicKey::parse(&std::fs::read_to_string(&given).ok()?);
            let key = given.to_str().and_then(PublicKey::parse).or_else(in_file);
            options = options.trust_key(
                key.ok_or_else(|| PyValueError::new_err("a trusted key must be a .pub file or 64 hex digits"))?,
            );
        }
        match (self.tls_cert, self.tls_key) {
            (Some(certificate), Some(key)) => Ok(options.tls_identity(read(certificate)?, read(key)?)),
            (None, None) => Ok(options),
            _ => Err(PyValueError::new_err("tls_cert and tls_key go together")),
        }
    }
}
