//! The server: it maps each table's newest versions, and answers queries without learning their keys.

mod catalog;
mod scanner;
mod server;
mod service;
mod watcher;

pub use server::{Config, Daemon, Error};
