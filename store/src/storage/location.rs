//! Telling a local path from the URL of a bucket.

use std::path::PathBuf;

use crate::error::Error;

/// The path that a location names, or `None` if it is in a cloud.
pub(super) fn local_path(location: &str) -> Result<Option<PathBuf>, Error> {
    let unusable = |reason: &str| Error::Location { location: format!("{location:?}"), reason: reason.into() };
    match location.split_once("://") {
        None if location.is_empty() => Err(unusable("it is empty")),
        None => Ok(Some(location.into())),
        Some(("file", _)) => match url::Url::parse(location).map(|url| url.to_file_path()) {
            Ok(Ok(path)) => Ok(Some(path)),
            _ => Err(unusable("a file URL starts with file:///")),
        },
        // This message must not repeat the URL.
        Some((scheme, rest)) if has_credentials(rest) => Err(Error::Location {
            location: format!("this {scheme}:// URL"),
            reason: "credentials go in the environment, not in the URL".into(),
        }),
        Some(_) => Ok(None),
    }
}

/// Whether what follows a URL's `://` starts like `user:password@host`.
fn has_credentials(rest: &str) -> bool {
    rest.split('/').next().is_some_and(|host| host.contains(':') && host.contains('@'))
}

/// A location of the form `scheme://bucket/prefix`.
pub(super) struct CloudUrl<'a> {
    pub scheme: &'a str,
    pub bucket: &'a str,
    /// Empty for the whole bucket.
    pub prefix: &'a str,
}

impl<'a> CloudUrl<'a> {
    /// Splits a location for which [`local_path`] gave `None`.
    pub fn split(location: &'a str) -> Self {
        let (scheme, rest) = location.split_once("://").unwrap_or_default();
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        Self { scheme, bucket, prefix }
    }
}
