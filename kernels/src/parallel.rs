//! Work split over the caller's rayon pool, or done in turn without the `threads` feature.

/// The number of threads that [`for_each`] would use.
pub(crate) fn threads() -> usize {
    #[cfg(feature = "threads")]
    return rayon::current_num_threads();
    #[cfg(not(feature = "threads"))]
    1
}

/// Runs `work` on every item, in any order.
pub fn for_each<T: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) + Sync + Send) {
    #[cfg(feature = "threads")]
    {
        use rayon::prelude::*;
        items.into_iter().collect::<Vec<T>>().into_par_iter().with_max_len(1).for_each(work);
    }
    #[cfg(not(feature = "threads"))]
    items.into_iter().for_each(work);
}
