//! The server: it maps each table's newest versions, and answers queries without learning their keys.
//!
//! A call passes its `connection`'s limits and the `gate`, and is checked by the `service`. A query then waits for the
//! `scanner`, which reads a version in the `catalog`; a `watcher` keeps that up with the store. A `front` daemon has
//! none of the last four, and passes queries on to its parts. The `oprf` answers for key-blinded tables, `copies`
//! are the clients' own, and `accounts` count what is chargeable.

mod accounts;
mod catalog;
mod config;
mod connection;
mod copies;
mod front;
mod gate;
mod metrics;
mod oprf;
mod scanner;
mod server;
mod service;
mod watcher;

pub use accounts::{Usage, usage};
pub use config::{Config, Error, Limits, Share, Tls};
pub use server::Daemon;

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
