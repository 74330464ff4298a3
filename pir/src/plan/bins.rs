//! How many bins it takes to hold some records whole.

use super::lengths::Class;

/// Each plan that has failed gives the next one this many times the bins.
const GROWTH_AFTER_FAILURE: f64 = 1.08;
/// The bound for padded bins depends on their number, and settles after this many rounds of putting that back in.
const REFINEMENTS: usize = 3;

/// How many bins some records need.
pub(crate) struct BinDemand {
    /// The expected number of bins in all bands.
    mean: f64,
    /// The variance of one band's need, times the number of bands.
    variance: f64,
}

impl BinDemand {
    /// The demand for bins of `bin_bytes`, which no record passes, if a key has a choice of `ways` bins. It is `None`
    /// if the records are too long for any number of such bins to be safe.
    pub fn new(classes: &[Class], bin_bytes: u32, ways: u32) -> Option<Self> {
        if ways > 1 { Some(Self::cuckoo(classes, bin_bytes, ways)) } else { Self::padded(classes, bin_bytes) }
    }

    /// The demand of records that each take a bin to themselves.
    pub fn one_each(records: u64) -> Self {
        Self { mean: records as f64, variance: records as f64 }
    }

    fn cuckoo(classes: &[Class], bin_bytes: u32, ways: u32) -> Self {
        let bins_for_one = |class: &Class| {
            let records_in_a_bin = f64::from(bin_bytes / class.longest);
            1.0 / (records_in_a_bin * cuckoo_load(ways, records_in_a_bin))
        };
        Self { mean: moment(classes, bins_for_one, 1.0), variance: moment(classes, bins_for_one, 2.0) }
    }

    /// Bernstein's bound on the fullest of T bins, solved for 1/√T. All sizes are in units of a bin.
    fn padded(classes: &[Class], bin_bytes: u32) -> Option<Self> {
        let size = |class: &Class| f64::from(class.longest) / f64::from(bin_bytes);
        let total = moment(classes, size, 1.0);
        let squares = moment(classes, size, 2.0);
        let largest = classes.last().map_or(0.0, size);
        let mut bins: f64 = 1.0;
        if total > 1.0 {
            for _ in 0..REFINEMENTS {
                let odds = libm::log(total.max(bins).max(8.0));
                let spread = (2.0 * squares * odds).sqrt();
                let room = 1.0 - largest * (odds / 3.0).max(1.0);
                if room <= 0.0 {
                    return None;
                }
                let root = ((spread * spread + 4.0 * total * room).sqrt() - spread) / (2.0 * total);
                bins = 1.0 / (root * root);
            }
        }
        Some(Self { mean: bins, variance: 0.0 })
    }

    /// The number of bins in all bands, without room for chance.
    pub fn total(&self) -> f64 {
        self.mean
    }

    /// The number of bins that the fullest of `bands` bands needs, with more room for each plan that has failed.
    pub fn of_band(&self, bands: u32, failures: u32) -> f64 {
        let bands = f64::from(bands);
        let deviations = 1.5 + (2.0 * libm::log(bands)).sqrt();
        let fullest = self.mean / bands + (self.variance / bands).sqrt() * deviations;
        fullest.max(1.0) * libm::pow(GROWTH_AFTER_FAILURE, failures.into())
    }
}

/// The sum over all records of their `weight` to some power.
fn moment(classes: &[Class], weight: impl Fn(&Class) -> f64, power: f64) -> f64 {
    classes.iter().map(|class| class.count as f64 * libm::pow(weight(class), power)).sum()
}

/// How full a cuckoo table can get if each bin holds this many records. The figures are a little under the known
/// thresholds, which for two ways are 0.5, 0.897, 0.959 and 0.980, and for three ways 0.918 and 0.988.
fn cuckoo_load(ways: u32, records_in_a_bin: f64) -> f64 {
    let loads: &[f64] = if ways == 2 { &[0.45, 0.85, 0.92, 0.95, 0.97, 0.98] } else { &[0.89, 0.96, 0.98] };
    loads[(records_in_a_bin as usize).min(loads.len()) - 1]
}
