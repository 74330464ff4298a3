//! How unevenly items can fall into places at random.

/// Some place may get more items than [`most_in_one_place`] says with a probability of at most 2 to this power.
const OVERFLOW_LOG2: f64 = -40.0;

/// The room that each of `places` places needs, if each of `items` items falls into a given place with probability
/// `share`.
///
/// It is the least number r for which `places` times the chance that a binomial count passes r is within 2^-40.
pub(crate) fn most_in_one_place(items: usize, share: f64, places: usize) -> usize {
    let n = items as f64;
    let allowed = libm::exp2(OVERFLOW_LOG2) / places as f64;
    let chance_of_exactly = |count: f64| {
        let log_ways = libm::lgamma(n + 1.0) - libm::lgamma(count + 1.0) - libm::lgamma(n - count + 1.0);
        libm::exp(log_ways + count * libm::log(share) + (n - count) * libm::log1p(-share))
    };
    // No count that is further above the mean than this is as likely as 2^-140.
    let highest = (n * share + 20.0 * (n * share).sqrt() + 70.0) as usize;

    let mut chance_of_at_least = 0.0;
    for count in (0..=items.min(highest)).rev() {
        chance_of_at_least += chance_of_exactly(count as f64);
        if share >= 1.0 || chance_of_at_least > allowed {
            return count;
        }
    }
    0
}

#[cfg(test)]
#[test]
fn the_room_follows_the_binomial_tail() {
    // This figure is from exact arithmetic.
    assert_eq!(most_in_one_place(1_024, 1.0 / 27.0, 27), 91);
    // In these, having all items in one place is likelier than the bound.
    assert_eq!(most_in_one_place(5, 0.5, 2), 5);
    assert_eq!(most_in_one_place(9, 1.0, 1), 9);
    assert_eq!(most_in_one_place(0, 0.5, 2), 0);
}
