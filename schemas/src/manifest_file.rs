//! A manifest as a file: one line of JSON that ends with a signature and a checksum, and then its directories.

use serde::Deserialize;

use crate::error::FormatError;
use crate::features::Feature;
use crate::ids::{Digest, PublicKey};
use crate::manifest::{FORMAT, MAX_BYTES, Manifest};
use crate::signing::{Signature, SigningKey};

/// The members that every format of the manifest has. They are read first, to see whether the rest can be.
#[derive(Deserialize)]
struct Preamble {
    format: u32,
    #[serde(default)]
    requires: Vec<String>,
    signature: Option<Signature>,
}

/// The line's last member, which is the digest of all `before` it. Nothing else guards an unsigned manifest, and a
/// flipped bit in a seed would make every key absent.
fn checksum_member(before: &[u8]) -> String {
    format!(",\"checksum\":\"{}\"}}\n", Digest::of(before))
}

/// The member before the checksum. The signature covers all before it, the store's id and the version's number included.
fn signature_member(signature: &Signature) -> Result<String, FormatError> {
    Ok(format!(",\"signature\":{}", serde_json::to_string(signature).map_err(FormatError::invalid)?))
}

/// The file that holds a manifest, signed if there is a key.
pub(crate) fn write(manifest: &Manifest, key: Option<&SigningKey>) -> Result<Vec<u8>, FormatError> {
    let mut file = serde_json::to_vec(manifest).map_err(FormatError::invalid)?;
    // More members follow, so the closing brace goes.
    file.pop();
    if let Some(key) = key {
        file.extend(signature_member(&key.sign(&file))?.into_bytes());
    }
    file.extend(checksum_member(&file).into_bytes());
    for line in &manifest.lines {
        file.extend_from_slice(line);
    }
    Ok(file)
}

/// Reads a file's first line. Returns the manifest, and the key whose valid signature it bears, if any.
pub(crate) fn read(line: &[u8]) -> Result<(Manifest, Option<PublicKey>), FormatError> {
    if line.len() > MAX_BYTES {
        return Err(FormatError::Invalid(format!("it is larger than {MAX_BYTES} bytes")));
    }
    let damaged = || FormatError::Damaged("the manifest".into());
    let preamble: Preamble = serde_json::from_slice(line).map_err(|_| damaged())?;
    let (before_checksum, checksum) = line.split_at(line.len().saturating_sub(checksum_member(&[]).len()));
    if checksum != checksum_member(before_checksum).as_bytes() {
        return Err(damaged());
    }
    if preamble.format != FORMAT {
        return Err(FormatError::Newer(format!("the manifest has format {}", preamble.format)));
    }
    if let Some(signature) = &preamble.signature {
        let signed = before_checksum.strip_suffix(signature_member(signature)?.as_bytes());
        if !signed.is_some_and(|signed| signature.is_on(signed)) {
            return Err(FormatError::Damaged("the manifest's signature".into()));
        }
    }
    if let Some(unknown) = preamble.requires.iter().find(|name| name.parse::<Feature>().is_err()) {
        return Err(FormatError::Newer(format!("the version uses the feature {unknown:?}")));
    }

    let manifest: Manifest = serde_json::from_slice(line).map_err(FormatError::invalid)?;
    // Such a manifest would pass for one that an older reader can read, so no build may publish it.
    if let Some(unnamed) = manifest.features().iter().find(|feature| !manifest.requires.contains(&feature.to_string()))
    {
        return Err(FormatError::Invalid(format!("it uses the feature \"{unnamed}\", but doesn't require it")));
    }
    Ok((manifest, preamble.signature.map(|signature| signature.key)))
}
