//! Catching the panics of a decoder that isn't ours.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    /// Whether a panic on this thread would be caught by [`catch`].
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the panics that a build turns into errors off standard error. Every other panic is reported as before.
///
/// The Parquet decoder panics on some damaged files. A build catches that and returns an error, but by then the panic
/// hook has printed its own report. The hook belongs to the whole process, so it is for a program to call this at its
/// start, after setting any hook of its own. Further calls do nothing.
pub fn silence_caught_panics() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let previous_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_CATCHING.get() {
                previous_hook(info);
            }
        }));
    });
}

/// The result of `work`, or `None` if it panicked. What it was changing must not be used after that.
pub(super) fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    IS_CATCHING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(false);
    outcome.ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_panic_that_is_caught_counts_as_one_to_silence() {
        assert_eq!(catch(|| IS_CATCHING.get()), Some(true));
        assert_eq!(catch(|| panic!("a damaged page")), None::<()>);
        assert!(!IS_CATCHING.get());
    }
}
