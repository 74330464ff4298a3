//! The `pai` scheme: Pai, whose lookups take constant time after a set-up by each client.
//!
//! This module plans and stores its table of bins. [`crate::copies`] has the set-up and the lookups.

use std::ops::Range;

use sotto_kernels::{Kernel, PANEL_ROWS};

use crate::copies::{CopyProtocol, MAX_BIN_BYTES, MAX_VALUE, Shuffle};
use crate::error::Error;
use crate::form::Form;
use crate::fuse::{Arity, Geometry};
use crate::key::Seed;
use crate::layout::Layout;
use crate::plan::{BinDemand, Class, CostModel, Goals, LayerShape, Lengths, PlanError};
use crate::record;
use crate::scheme::{
    Body, Capabilities, Declaration, Derivation, HintProduct, LaneWriter, Origin, Protocol, Public, Scheme, ShardSpec,
};

/// A band aims at this many bytes, as far as that gives it between [`MIN_BAND_BINS`] and [`MAX_BAND_BINS`] bins.
const BAND_BYTES: f64 = (64 << 20) as f64;
const MIN_BAND_BINS: f64 = 256.0;
const MAX_BAND_BINS: f64 = 65_536.0;
/// A copy serves fewer lookups than it has bins. So that it lasts a while, a small table is given this many bins, as far
/// as they take no more than [`SMALL_TABLE_BYTES`].
const SMALL_TABLE_BINS: f64 = 768.0;
const SMALL_TABLE_BYTES: f64 = (1 << 20) as f64;

/// The settings of `pai`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Settings {
    /// Whether the daemon sees which lookups hit.
    pub chargeable: bool,
}

impl Declaration for Settings {
    const CAPABILITIES: Capabilities = Capabilities {
        fuse_filters: false,
        frodo_layout: false,
        spill: false,
        layers: false,
        readable_records: false,
        partitions: false,
        audited_sets: false,
        batch: false,
        gpu: false,
        traffic_limit: false,
        copies: true,
        charging: true,
    };

    const IS_EXPERIMENTAL: bool = false;

    const COST_MODEL: Option<&'static dyn CostModel> = None;

    fn plan(lengths: &Lengths, goals: &Goals, failures: u32) -> Result<(LayerShape, Self), PlanError> {
        let settings = Self { chargeable: goals.kind.is_chargeable() };
        let bin_bytes = settings.form().stored_length(lengths.longest().unwrap_or(record::MIN_LEN as u32));
        if bin_bytes > MAX_BIN_BYTES {
            return Err(PlanError::RecordTooLong { most: MAX_VALUE });
        }
        let arity = if settings.chargeable { Arity::One } else { Arity::Three };
        let demand = if settings.chargeable {
            BinDemand::one_each(lengths.records())
        } else {
            let classes: Vec<Class> = lengths.classes().collect();
            BinDemand::new(&classes, bin_bytes, arity as u32).ok_or(PlanError::TooLarge)?
        };

        let aimed_band_bins = (BAND_BYTES / f64::from(bin_bytes)).clamp(MIN_BAND_BINS, MAX_BAND_BINS);
        let bands = (demand.total() / aimed_band_bins).ceil().max(1.0) as u32;
        let least_bins = SMALL_TABLE_BINS.min(SMALL_TABLE_BYTES / f64::from(bin_bytes));
        let band_bins = demand.of_band(bands, failures).max(least_bins);
        // A bin is a row of its shard. With whole panels of them, a shard needs no rows to fill it up.
        let segment_length = ((band_bins / f64::from(arity as u8)).ceil() as u32).next_multiple_of(PANEL_ROWS as u32);
        let geometry = Geometry::new(arity, segment_length, arity as u32).map_err(|_| PlanError::TooLarge)?;

        let bins = bands.checked_mul(geometry.columns() as u32).ok_or(PlanError::TooLarge)?;
        if !Shuffle::new(bins, bin_bytes as usize, settings.chargeable).is_bounded() {
            return Err(PlanError::TooLarge);
        }
        let band_bytes = geometry.columns() as u64 * u64::from(bin_bytes);
        Ok((LayerShape::of_bins(settings.form(), geometry, bin_bytes, bands, band_bytes), settings))
    }

    fn form(self) -> Form {
        if self.chargeable { Form::LabelledBins } else { Form::Bins }
    }

    fn scheme(self, layout: Layout, _: &Seed) -> Result<Box<dyn Scheme>, Error> {
        let band_bins = layout.geometry().columns();
        Ok(Box::new(Pai { band_bins, copies: CopyProtocol::new(layout)? }))
    }
}

/// The scheme `pai`, set up for one table. Its shards hold the bins one after the other.
struct Pai {
    band_bins: usize,
    copies: CopyProtocol,
}

impl Scheme for Pai {
    fn query_bytes(&self) -> usize {
        self.copies.query_bytes()
    }

    fn answer_bytes(&self) -> usize {
        self.copies.answer_bytes()
    }

    fn shards(&self, layer: usize, band_shards: &[Range<usize>]) -> Result<Vec<ShardSpec>, Error> {
        // A band is as tall as a bin is long.
        let bin_bytes = self.copies.shuffle().bin_bytes();
        let shard = |rows: &Range<usize>| ShardSpec {
            layer,
            origin: Origin::Bands { rows: rows.clone() },
            body: Body::Opaque { rows: rows.len() / bin_bytes * self.band_bins, row_bytes: bin_bytes },
            public: Public::Nothing,
        };
        Ok(band_shards.iter().map(shard).collect())
    }

    fn writer<'a>(
        &'a self,
        _: Kernel,
        _: &ShardSpec,
        _: &'a [u8],
        body: &'a mut [u8],
    ) -> Result<LaneWriter<'a>, Error> {
        Ok(Box::new(move |first_row, band| body[first_row * self.band_bins..][..band.len()].copy_from_slice(band)))
    }

    fn hint_product(&self, _: &ShardSpec) -> Option<&dyn HintProduct> {
        None
    }

    fn derivation(&self, _: &ShardSpec) -> Option<&dyn Derivation> {
        None
    }

    fn protocol(&self) -> Protocol<'_> {
        Protocol::Copies(&self.copies)
    }
}
