//! The client's lock.

use std::sync::{MutexGuard, PoisonError};

/// The standard library's mutex, without poisoning.
///
/// The rest of Sotto uses `parking_lot`, which keeps waiting threads in one table for the whole process. The child of a
/// fork inherits that table, perhaps locked by a thread that the child lacks, so even a new client could hang there.
/// The standard mutex shares no state with any other.
#[derive(Default)]
pub(crate) struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    /// Waits for the lock. No lock of the client guards anything that a panic could leave half changed.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
