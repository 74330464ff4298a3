use sotto_schemas::FormatError;
use sotto_schemas::keys::KeyError;
use sotto_schemas::wire::Reason;

/// Why a lookup failed. A key that is absent is no error. No message holds a key.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option can't be used.
    #[error("{0}")]
    Options(String),
    /// No key of this table can look like one that was given. Nothing was sent for it.
    #[error("not a key of this table: {reason}")]
    InvalidKey {
        /// Its place among the keys given.
        index: usize,
        /// What keys look like.
        reason: KeyError,
    },
    /// The daemon can't be reached.
    #[error(
        "can't reach the daemon at {server}: {reason}\n  help: check the URL, and that `sotto serve` is running there"
    )]
    Unreachable {
        /// Its URL.
        server: String,
        /// What went wrong.
        reason: String,
    },
    /// The daemon refused a call.
    #[error("the daemon refused: {message}")]
    Refused {
        /// Why, if it said.
        reason: Option<Reason>,
        /// Its message.
        message: String,
    },
    /// A hint can't be downloaded.
    #[error("can't download the hint from {from}: {reason}")]
    Download {
        /// Where it was asked for.
        from: String,
        /// What went wrong.
        reason: String,
    },
    /// A manifest, hint, answer or record is not what was written or sent.
    #[error("{0} is damaged\n  help: try again; if it stays so, run `sotto verify` on the store")]
    Damaged(String),
    /// The version can't be used by this client.
    #[error(transparent)]
    Version(FormatError),
    /// This machine failed: no memory, no randomness or no threads.
    #[error("{0}")]
    System(String),
}

impl From<FormatError> for Error {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::Damaged(what) => Self::Damaged(what),
            error => Self::Version(error),
        }
    }
}

impl From<sotto_pir::Error> for Error {
    fn from(error: sotto_pir::Error) -> Self {
        match error {
            sotto_pir::Error::DamagedRecord => Self::Damaged("a record in the answer".into()),
            sotto_pir::Error::Length { .. } => Self::Damaged("an answer".into()),
            error => Self::System(error.to_string()),
        }
    }
}

impl Error {
    /// Whether the daemon has moved on from the client's version.
    pub(crate) fn is_outdated(&self) -> bool {
        matches!(self, Self::Refused { reason: Some(Reason::UnknownVersion | Reason::UnknownHint), .. })
    }
}

/// The innermost cause, which is the one that says what happened.
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

/// Runs work that computes or touches the disk, off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::System(error.to_string()))
}
