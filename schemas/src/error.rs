/// A manifest or a stored object can't be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// It was written by a later release.
    #[error("{0}, which this release of Sotto doesn't know\n  help: upgrade Sotto")]
    Newer(String),
    /// It is not what was written.
    #[error("{0} is damaged")]
    Damaged(String),
    /// It is whole, but makes no sense.
    #[error("the manifest is not valid: {0}")]
    Invalid(String),
    /// No key that the reader trusts has signed it.
    #[error("{0}\n  help: check the keys given to --trust-key, and to the build's --sign-key")]
    Untrusted(String),
}

impl From<sotto_pir::Error> for FormatError {
    fn from(error: sotto_pir::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}
