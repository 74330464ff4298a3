//! A browser can have no copy: gRPC-Web has no client streams.

use std::sync::Arc;

use sotto_pir::copies::CopyProtocol;
use sotto_schemas::Version;

use crate::cache::Cache;
use crate::daemon::Daemon;
use crate::error::Error;
use crate::keys::{DeferredDecode, ResolvedKey};
use crate::platform::Threads;
use crate::refresh::Refresh;
use crate::traffic::TrafficMeter;

/// Refuses to open any copy.
pub(crate) struct CopyOpener;

impl CopyOpener {
    pub fn new(_: &Arc<Daemon>, _: &Cache, _: &Threads, _: &TrafficMeter, _: Refresh) -> Self {
        Self
    }

    pub fn open(&self, _: &Version, _: &CopyProtocol) -> Result<OwnCopy, Error> {
        Err(Error::Options("a browser can't use the scheme pai, whose set-up streams to the daemon".into()))
    }
}

/// A type without values, so none of its methods can be called.
pub(crate) enum OwnCopy {}

impl OwnCopy {
    pub async fn is_ready(&self) -> bool {
        match *self {}
    }

    pub async fn make_ready(&self) -> Result<(), Error> {
        match *self {}
    }

    pub async fn ask(&self, _: &[ResolvedKey]) -> Result<Vec<DeferredDecode>, Error> {
        match *self {}
    }
}
