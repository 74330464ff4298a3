//! Clients for S3, Google Cloud Storage and Azure, set up from each cloud's usual environment variables.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{BackoffConfig, ClientConfigKey, ObjectStore, RetryConfig};
use tokio::runtime::{Builder, Handle};

/// The clouds' settings in the environment.
type Settings = BTreeMap<String, String>;

/// One bucket.
#[derive(Clone)]
pub(crate) struct Bucket {
    /// Gives up on silence, but not on a slow link.
    pub reader: Arc<dyn ObjectStore>,
    /// The server is silent all through an upload, so this one has only a long limit on each part.
    pub uploader: Arc<dyn ObjectStore>,
    pub runtime: Handle,
    settings: Arc<Settings>,
}

#[derive(Clone, Copy)]
enum Patience {
    Probe,
    Read,
    Upload,
}

impl Patience {
    fn limits(self) -> (RetryConfig, &'static [(ClientConfigKey, &'static str)]) {
        use ClientConfigKey::{ConnectTimeout, ReadTimeout, Timeout};
        let (max_retries, timeouts): (_, &[_]) = match self {
            Self::Probe => (1, &[(ConnectTimeout, "1s"), (Timeout, "10s")]),
            Self::Read => (10, &[(ReadTimeout, "30s"), (Timeout, "1h")]),
            Self::Upload => (10, &[(Timeout, "15m")]),
        };
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
        (RetryConfig { backoff, max_retries, retry_timeout: Duration::from_secs(3600) }, timeouts)
    }
}

impl Bucket {
    /// The bucket at `scheme://name`. Every task opens its store, so connections and credentials are kept.
    pub fn connect(scheme: &str, name: &str) -> Result<Self, String> {
        type Key = (u32, String, Settings);
        static OPEN: LazyLock<Mutex<HashMap<Key, Bucket>>> = LazyLock::new(Mutex::default);
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let is_clouds = |name: &str| ["AWS_", "GOOGLE_", "AZURE_"].iter().any(|prefix| name.starts_with(prefix));
        let settings: Settings = std::env::vars_os().filter_map(text).filter(|(name, _)| is_clouds(name)).collect();
        let (process, url) = (std::process::id(), format!("{scheme}://{name}"));
        let key = (process, url.clone(), settings.clone());

        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(bucket) = open.get(&key) {
            return Ok(bucket.clone());
        }
        // A runtime's threads don't survive a fork, so each process has its own.
        let runtime = match open.iter().find(|(key, _)| key.0 == process) {
            Some((_, other)) => other.runtime.clone(),
            None => {
                let runtime =
                    Builder::new_multi_thread().worker_threads(2).thread_name("sotto-io").enable_all().build();
                Box::leak(Box::new(runtime.map_err(|error| error.to_string())?)).handle().clone()
            }
        };
        let client =
            |patience| client(scheme, &url, &settings, &runtime, patience).map_err(|error| redact(&error, &settings));
        client(Patience::Probe)?;
        let (reader, uploader) = (client(Patience::Read)?, client(Patience::Upload)?);
        Ok(open.entry(key).or_insert(Self { reader, uploader, runtime, settings: Arc::new(settings) }).clone())
    }

    /// What a cloud said, in a line, without secrets and with the way out.
    pub fn explain(&self, error: &object_store::Error) -> String {
        let said = redact(&error.to_string(), &self.settings);
        let between = |open, close| Some(said.split_once(open)?.1.split_once(close)?.0);
        // The rest of an XML body repeats the request, with its key's id and what was signed.
        let reason = match (between("<Code>", "</Code>"), between("<Message>", "</Message>")) {
            (Some(code), message) => format!("{code}: {}", message.unwrap_or_default()),
            (None, _) => {
                let cause = std::iter::successors(std::error::Error::source(error), |cause| cause.source()).last();
                let cause =
                    cause.map(|cause| redact(&cause.to_string(), &self.settings)).filter(|cause| !said.contains(cause));
                cause.map_or(said.clone(), |cause| format!("{said}: {cause}"))
            }
        };
        let help = if said.contains("NoSuchBucket") || said.contains("ContainerNotFound") {
            "check the bucket's name; Sotto doesn't make buckets"
        } else if said.contains("403 Forbidden") || said.contains("401 Unauthorized") {
            "check the credentials in the environment, and what they may do"
        } else if said.contains("builder error") || said.contains("BadScheme") {
            "an http:// endpoint needs AWS_ALLOW_HTTP=true"
        } else {
            return reason;
        };
        format!("{reason}\n  help: {help}")
    }
}

/// With [`Patience::Probe`], it also fetches credentials, so that their lack shows at once and by name.
fn client(
    scheme: &str,
    url: &str,
    settings: &Settings,
    runtime: &Handle,
    patience: Patience,
) -> Result<Arc<dyn ObjectStore>, String> {
    macro_rules! build {
        ($builder:ty, $key:ident, $prefix:literal, $help:literal) => {{
            let (retry, timeouts) = patience.limits();
            let mut builder = <$builder>::from_env().with_url(url).with_retry(retry);
            for (key, value) in timeouts {
                if !settings.contains_key(&format!("{}_{}", $prefix, key.as_ref().to_uppercase())) {
                    builder = builder.with_config($key::Client(*key), *value);
                }
            }
            let client = builder.build().map_err(|error| format!("{error}\n  help: {}", $help))?;
            let is_anonymous = settings.keys().any(|name| name.ends_with("SKIP_SIGNATURE"));
            if matches!(patience, Patience::Probe) && !is_anonymous {
                let _inside = runtime.enter();
                futures::executor::block_on(client.credentials().get_credential())
                    .map_err(|error| format!("found no credentials ({error})\n  help: {}", $help))?;
            }
            Ok(Arc::new(client))
        }};
    }
    match scheme {
        "s3" | "s3a" => build!(
            AmazonS3Builder,
            AmazonS3ConfigKey,
            "AWS",
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the machine a role"
        ),
        "gs" => build!(
            GoogleCloudStorageBuilder,
            GoogleConfigKey,
            "GOOGLE",
            "set GOOGLE_APPLICATION_CREDENTIALS, or give the machine a service account"
        ),
        "az" | "abfs" | "abfss" => build!(
            MicrosoftAzureBuilder,
            AzureConfigKey,
            "AZURE",
            "set AZURE_STORAGE_ACCOUNT_NAME, and AZURE_STORAGE_ACCOUNT_KEY or give the machine an identity"
        ),
        _ => Err(format!("{scheme}:// is not supported\n  help: give a path, or an s3://, gs:// or az:// URL")),
    }
}

/// Takes out the secrets of the environment, and the query of any URL, which may hold a signature.
fn redact(text: &str, settings: &Settings) -> String {
    let is_secret = |name: &str| ["KEY", "SECRET", "TOKEN", "SAS"].iter().any(|word| name.contains(word));
    // A value of a few letters would match parts of ordinary words.
    let secrets = settings.iter().filter(|(name, value)| is_secret(name) && value.len() >= 8);
    let text = secrets.fold(text.to_owned(), |text, (_, secret)| text.replace(secret, "(secret)"));
    let words = text
        .split(' ')
        .map(|word| word.split_once('?').filter(|(url, _)| url.contains("://")).map_or(word, |(url, _)| url));
    words.collect::<Vec<_>>().join(" ")
}
