//! All that crosses a process or a release: the manifest, the stored objects, the form of keys and the gRPC protocol.
//!
//! Each format carries a version. `docs/formats.md` is the specification.

pub mod blind_file;
pub mod dial;
mod error;
mod ids;
pub mod index;
pub mod keys;
pub mod manifest;
pub mod objects;
mod partition;
pub mod paths;
mod signing;
mod summary;
mod version;
pub mod wire;

pub use error::FormatError;
pub use ids::{BlindKeyId, Digest, PublicKey, StoreId};
pub use manifest::{Manifest, Object};
pub use partition::Shard;
pub use signing::SigningKey;
pub use summary::{Sizes, Summary};
pub use version::Version;
