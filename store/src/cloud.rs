//! Clients for S3, Google Cloud Storage and Azure, set up from each cloud's usual environment variables.

use std::sync::{Arc, LazyLock};

use object_store::ObjectStore;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use tokio::runtime::{Builder, Runtime};

/// The runtime that drives every request to a cloud.
pub(crate) fn runtime() -> Result<&'static Runtime, String> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).thread_name("sotto-io").enable_all().build());
    RUNTIME.as_ref().map_err(ToString::to_string)
}

/// A client for the bucket at `scheme://bucket`.
pub(crate) fn connect(scheme: &str, bucket: &str) -> Result<Arc<dyn ObjectStore>, String> {
    let url = format!("{scheme}://{bucket}");
    let client: object_store::Result<Arc<dyn ObjectStore>> = match scheme {
        "s3" | "s3a" => AmazonS3Builder::from_env().with_url(url).build().map(|client| Arc::new(client) as _),
        "gs" => GoogleCloudStorageBuilder::from_env().with_url(url).build().map(|client| Arc::new(client) as _),
        "az" | "abfs" | "abfss" => {
            MicrosoftAzureBuilder::from_env().with_url(url).build().map(|client| Arc::new(client) as _)
        }
        _ => return Err(format!("{scheme}:// is not supported\n  help: give a path, or an s3://, gs:// or az:// URL")),
    };
    client.map_err(|error| error.to_string())
}
