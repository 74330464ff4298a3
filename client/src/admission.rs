//! Which versions a client's user lets it use.

use sotto_schemas::{PartitionView, PublicKey, Version};

use crate::error::Error;
use crate::refresh::Refresh;

/// The limits that a version must keep before the client downloads or sends anything for it.
#[derive(Clone)]
pub(crate) struct Admission {
    /// One of these must have signed the version, unless there are none.
    pub trusted_keys: Vec<PublicKey>,
    /// The most bits of a key's hash that a lookup may show.
    pub max_reveal_bits: u8,
    /// The most bytes of a hint, and of an answer.
    pub max_hint_bytes: u64,
    /// When the client may download, which rules out some tables.
    pub refresh: Refresh,
}

impl Admission {
    /// Refuses a version that is beyond any of the limits.
    pub fn check(&self, version: &Version) -> Result<(), Error> {
        version.require_signer(&self.trusted_keys)?;

        let bits = version.manifest().reveal_bits;
        if bits > self.max_reveal_bits {
            return Err(Error::Reveals { bits, allowed: self.max_reveal_bits });
        }
        if bits > 0 && self.refresh == Refresh::Manual {
            return Err(Error::Options(
                "a table with partitions can't honour manual refresh, since each key needs its own hint".into(),
            ));
        }
        self.check_size(&version.first_partition())
    }

    /// Refuses a partition whose hint or answer is too large. Partitions have one shape, but their spills differ.
    pub fn check_size(&self, partition: &PartitionView) -> Result<(), Error> {
        let sizes = partition.sizes(None);
        let bytes = sizes.hint_bytes.max(sizes.answer_bytes);
        if bytes > self.max_hint_bytes {
            return Err(Error::HintTooLarge { bytes, limit: self.max_hint_bytes });
        }
        Ok(())
    }
}
