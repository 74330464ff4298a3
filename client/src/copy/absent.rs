//! A browser can have no copy: gRPC-Web has no client streams.

use sotto_pir::pai::Pai;
use sotto_schemas::Version;

use crate::Error;
use crate::client::Shared;
use crate::sought::{Fetched, Sought};

pub(crate) enum OwnCopy {}

impl OwnCopy {
    pub fn open(_: &Shared, _: &Version, _: &Pai) -> Result<Self, Error> {
        Err(Error::Options("a browser can't use the scheme pai, whose set-up streams to the daemon".into()))
    }

    pub async fn is_ready(&self, _: &Shared) -> bool {
        match *self {}
    }

    pub async fn make_ready(&self, _: &Shared) -> Result<(), Error> {
        match *self {}
    }

    pub async fn ask(&self, _: &Shared, _: &[(usize, Sought)]) -> Result<Vec<Fetched>, Error> {
        match *self {}
    }
}
