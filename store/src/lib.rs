//! Versions of a table in object storage: publishing, fetching, caching, verifying and collecting.
//!
//! The calls block, since their callers are threads that compute. Requests to a cloud run on one shared runtime.

mod cache;
mod cloud;
mod collect;
mod error;
mod fetch;
mod lease;
mod publish;
mod storage;
mod versions;

pub use cache::Cache;
pub use collect::{Collected, Retention};
pub use error::Error;
pub use fetch::Verified;
pub use lease::{Lease, Workspace};
pub use storage::{Entry, Storage, Write};
pub use versions::{Head, Store};
