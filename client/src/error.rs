use std::time::Duration;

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
    /// The daemon didn't answer in time.
    #[error("the daemon at {server} didn't answer within {timeout:?}")]
    TimedOut {
        /// Its URL.
        server: String,
        /// The client's timeout.
        timeout: Duration,
    },
    /// In manual mode: the client has no hint yet, or its version is gone. [`crate::Client::refresh`] mends that.
    #[error("the client has no hint for a version that the daemon holds\n  help: call refresh")]
    RefreshNeeded,
    /// The daemon offers only an older version than this client, or one that shares its cache, has had.
    #[error(
        "the daemon offers version {offered}, but this client has had version {held}\n  help: wait for the daemon; to go back on purpose, clear the client's cache"
    )]
    Behind {
        /// The daemon's newest.
        offered: u64,
        /// The client's.
        held: u64,
    },
    /// No trusted key has signed the version.
    #[error("{0}")]
    Untrusted(String),
    /// The version's hint, or one answer, is larger than the client will hold.
    #[error(
        "the hint, or an answer, has {bytes} bytes, over this client's limit of {limit}\n  help: if that is expected, raise the limit (--max-hint)"
    )]
    HintTooLarge {
        /// Its size.
        bytes: u64,
        /// The limit.
        limit: u64,
    },
    /// The table's lookups show more of a key's hash than the client's user allows. Nothing was sent.
    #[error(
        "each lookup in this table shows {bits} bits of its key's hash, and this client allows {allowed}\n  help: if that is acceptable, pass --allow-reveal-bits {bits}"
    )]
    Reveals {
        /// What the table needs.
        bits: u8,
        /// What is allowed.
        allowed: u8,
    },
    /// Too many keys of a batch lie in one part of the table.
    #[error("too many keys of the batch lie in one part of the table\n  help: look them up in the ordinary way")]
    Overflow,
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
            FormatError::Untrusted(_) => Self::Untrusted(error.to_string()),
            error => Self::Version(error),
        }
    }
}

impl From<sotto_pir::Error> for Error {
    fn from(error: sotto_pir::Error) -> Self {
        match error {
            sotto_pir::Error::DamagedRecord => Self::Damaged("a record in the answer".into()),
            sotto_pir::Error::Length { .. } | sotto_pir::Error::Malformed(_) | sotto_pir::Error::Undecryptable => {
                Self::Damaged("an answer".into())
            }
            error => Self::System(error.to_string()),
        }
    }
}

impl Error {
    /// A name for the variant that stays the same from release to release, as the other languages' clients give it.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Options(_) => "options",
            Self::InvalidKey { .. } => "invalid-key",
            Self::Unreachable { .. } => "unreachable",
            Self::TimedOut { .. } => "timed-out",
            Self::RefreshNeeded => "refresh-needed",
            Self::Behind { .. } => "behind",
            Self::Untrusted(_) => "untrusted",
            Self::HintTooLarge { .. } => "hint-too-large",
            Self::Reveals { .. } => "reveals",
            Self::Overflow => "overflow",
            Self::Refused { .. } => "refused",
            Self::Download { .. } => "download",
            Self::Damaged(_) => "damaged",
            Self::Version(_) => "version",
            Self::System(_) => "system",
        }
    }

    /// Whether the daemon has moved on from the client's version.
    pub(crate) fn is_outdated(&self) -> bool {
        matches!(self, Self::Refused { reason: Some(Reason::UnknownVersion | Reason::UnknownHint), .. })
    }
}
