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
//! Nothing that a client sends, and no retry or download, depends on a key or on what an answer held.

mod cache;
mod client;
mod daemon;
mod error;
mod hints;
mod options;

pub use client::{Client, Lookup, Outcome};
pub use error::Error;
pub use options::{Event, Options};
pub use sotto_schemas::Version;
