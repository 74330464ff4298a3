//! How many columns it takes for every lane of a band to peel.
//!
//! A band peels only if all its lanes do, so the published sizes, made for one filter, are too tight. The constants
//! here come from simulation. Only `libm` and exactly rounded operations are used, so every machine plans alike.

use super::{Arity, Geometry};

impl Geometry {
    /// The narrowest geometry in which bands of `band_lanes` lanes peel, mostly at the first try, when each of the
    /// table's `lanes` lanes holds `mean` chunks on average. `None` if that takes more than the most columns.
    pub fn for_load(arity: Arity, mean: f64, band_lanes: usize, lanes: usize) -> Option<Self> {
        let rule = Rule::of(arity);
        let fullest = mean + (2.0 * mean * libm::log(lanes as f64)).sqrt();
        // Two chunks at the same columns never peel. With this many choices of columns, a band has such a pair about
        // one time in five.
        let choices = 2.5 * band_lanes as f64 * mean * mean;
        let k = f64::from(arity as u8);

        let plain = (rule.plain_columns * fullest + rule.plain_slack * fullest.sqrt()) / k;
        let plain = (plain.max(libm::pow(choices, 1.0 / k)).max(1.0) / 4.0).ceil() * 4.0;
        let fused = (4..=16).map(|bits| {
            let length = f64::from(1u32 << bits);
            let for_load = fullest / (rule.threshold - rule.length_loss / length.sqrt()) / length;
            let for_pairs = choices / (0..arity as u8).fold(1.0, |power, _| power * length);
            (length, k - 1.0 + for_load.max(for_pairs).max(1.0).ceil())
        });
        // The casts saturate, and `new` then refuses.
        let build = |(length, segments): (f64, f64)| Self::new(arity, length as u32, segments as u32).ok();
        fused.chain([(plain, k)]).filter_map(build).min_by_key(Self::columns)
    }
}

struct Rule {
    /// The load up to which a fuse filter with long segments peels.
    threshold: f64,
    /// Segments of length L lower that load by this over √L.
    length_loss: f64,
    /// With only `arity` segments, n chunks take `plain_columns × n + plain_slack × √n` columns.
    plain_columns: f64,
    plain_slack: f64,
}

impl Rule {
    fn of(arity: Arity) -> Self {
        match arity {
            Arity::Three => Self { threshold: 0.918, length_loss: 1.6, plain_columns: 1.23, plain_slack: 2.0 },
            Arity::Four => Self { threshold: 0.977, length_loss: 1.6, plain_columns: 1.3, plain_slack: 2.0 },
        }
    }
}
