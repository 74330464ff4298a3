//! Private lookups against a Sotto daemon.
//!
//! ```no_run
//! # async fn example() -> Result<(), sotto_client::Error> {
//! use sotto_client::{Client, Outcome};
//!
//! let client = Client::connect("http://127.0.0.1:50051").await?;
//! if let Outcome::Value(description) = client.get("E11.9").await?.outcome {
//!     println!("{}", String::from_utf8_lossy(&description));
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Nothing that a client sends, and no retry or download, depends on a key or on what an answer held, but for the
//! bits that [`Options::allow_reveal_bits`] allows and the hits in a chargeable table.
//!
//! It needs a tokio runtime. The Python and browser clients are this same code.

mod batch;
mod cache;
mod chase;
mod client;
#[cfg_attr(target_family = "wasm", path = "copy/absent.rs")]
mod copy;
mod daemon;
mod download;
mod error;
mod hinted;
#[cfg(not(target_family = "wasm"))]
pub mod load;
mod loaded;
mod options;
mod platform;
mod sought;
mod versions;

pub use client::{Client, Lookup, Outcome, Traffic};
pub use error::Error;
pub use options::{Event, Options, Refresh};
#[cfg(target_family = "wasm")]
pub use platform::{Browser, set_browser};
pub use sotto_schemas::wire::Reason;
pub use sotto_schemas::{PublicKey, Version};
pub use versions::RefreshCost;
