//! How many columns it takes for every lane of a band to peel.
//!
//! A band peels only if all its lanes do, so the published sizes, made for one filter, are too tight. The constants
//! here come from simulation. Only `libm` and exactly rounded operations are used, so every machine plans alike.

use super::{Arity, Geometry};

impl Geometry {
    /// The narrowest geometry in which bands of `band_lanes` lanes peel, mostly at the first try, when each of the
    /// table's `lanes` lanes holds `mean` chunks on average. `None` if that takes more than the most columns.
    pub fn for_load(arity: Arity, mean: f64, band_lanes: usize, lanes: usize) -> Option<Self> {
        let load = Load::new(arity, mean, band_lanes, lanes);
        let fused = (4..=16).map(|bits| f64::from(1u32 << bits)).map(|length| (length, load.segments(length)));
        // The casts saturate, and `new` then refuses.
        let build = |(length, segments): (f64, f64)| Self::new(arity, length as u32, segments as u32).ok();
        fused.chain([(load.plain_length(), f64::from(arity as u8))]).filter_map(build).min_by_key(Self::columns)
    }

    /// The narrowest geometry for `lanes` bands of one lane, which each hold `mean` keys on average.
    ///
    /// It takes the published sizes where those are narrower than [`Geometry::for_load`]'s. They are made for one filter,
    /// as such a band is, and the band's seeds get it past the numbers of keys at which they often fail.
    pub fn for_single_lanes(arity: Arity, mean: f64, lanes: usize) -> Option<Self> {
        let keys = Load::new(arity, mean, 1, lanes).fullest;
        let safe = Self::for_load(arity, mean, 1, lanes);
        if arity != Arity::Four || keys < 1000.0 {
            return safe;
        }
        let length = libm::exp2((libm::log(keys) / libm::log(2.91) - 0.5).floor());
        let columns = keys * (0.77 + 0.305 * libm::log(6e5) / libm::log(keys)).max(1.075);
        let published = Self::new(arity, length as u32, (columns / length).ceil() as u32).ok();
        safe.into_iter().chain(published).min_by_key(Self::columns)
    }

    /// Whether bands of `band_lanes` lanes peel in this geometry, when each of `lanes` lanes holds `mean` chunks on average.
    pub fn holds(&self, mean: f64, band_lanes: usize, lanes: usize) -> bool {
        let load = Load::new(self.arity, mean, band_lanes, lanes);
        let length = f64::from(self.segment_length);
        if self.segments == self.arity as u32 {
            length >= load.plain_length()
        } else {
            length >= 16.0 && f64::from(self.segments) >= load.segments(length)
        }
    }
}

/// How many chunks a band's lanes must hold.
struct Load {
    arity: Arity,
    /// The expected number of chunks in the table's fullest lane.
    fullest: f64,
    /// Two chunks at the same columns never peel. With this many choices of columns, a band has such a pair about one
    /// time in five.
    choices: f64,
}

impl Load {
    fn new(arity: Arity, mean: f64, band_lanes: usize, lanes: usize) -> Self {
        let fullest = mean + (2.0 * mean * libm::log(lanes as f64)).sqrt();
        Self { arity, fullest, choices: 2.5 * band_lanes as f64 * mean * mean }
    }

    /// The length that segments need if there are only `arity` of them.
    fn plain_length(&self) -> f64 {
        let rule = Rule::of(self.arity);
        let k = f64::from(self.arity as u8);
        let length = (rule.plain_columns * self.fullest + rule.plain_slack * self.fullest.sqrt()) / k;
        (length.max(libm::pow(self.choices, 1.0 / k)).max(1.0) / 4.0).ceil() * 4.0
    }

    /// The number of segments needed if they have this length, at least 16.
    fn segments(&self, length: f64) -> f64 {
        let rule = Rule::of(self.arity);
        let for_load = self.fullest / (rule.threshold - rule.length_loss / length.sqrt()) / length;
        let for_pairs = self.choices / (0..self.arity as u8).fold(1.0, |power, _| power * length);
        f64::from(self.arity as u8) - 1.0 + for_load.max(for_pairs).max(1.0).ceil()
    }
}

/// The constants that simulation gave for one arity.
struct Rule {
    /// The load up to which a fuse filter with long segments peels.
    threshold: f64,
    /// Segments of length L lower that load by this over √L.
    length_loss: f64,
    /// With only `arity` segments, n chunks take `plain_columns × n + plain_slack × √n` columns.
    plain_columns: f64,
    /// See [`Rule::plain_columns`].
    plain_slack: f64,
}

impl Rule {
    fn of(arity: Arity) -> Self {
        match arity {
            Arity::One | Arity::Two | Arity::Three => {
                Self { threshold: 0.918, length_loss: 1.6, plain_columns: 1.23, plain_slack: 2.0 }
            }
            Arity::Four => Self { threshold: 0.977, length_loss: 1.6, plain_columns: 1.3, plain_slack: 2.0 },
        }
    }
}
