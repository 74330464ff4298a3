//! What the search for a base and the policy for layers ask of a scheme over fuse filters.

use super::shape::LayerShape;

/// What a scheme's tables of fuse filters cost.
///
/// The search tries many thousands of shapes. It ranks them by [`CostModel::prices`] and rules most of them out by
/// [`CostModel::row_costs`], so both must be quick. It asks the other methods only about shapes that might win.
pub trait CostModel: Sync {
    /// Whether every record must lie whole in one lane. A band is then one lane, and there is no spill.
    fn needs_single_lanes(&self) -> bool;

    /// How many lookups a client is expected to make for each download, unless the table's owner says.
    fn default_lookups(&self) -> u64;

    /// What each column, row and lane adds to a lookup's cost, if a client makes `lookups` lookups for each download.
    fn prices(&self, lookups: u64) -> Prices;

    /// What a layer with this many rows costs whatever its columns, or `None` if the scheme can't have so many rows.
    /// No cost may fall as the rows rise.
    fn row_costs(&self, rows: u64, lane_width: u32) -> Option<RowCosts>;

    /// Whether lookups in a base of this shape fail for noise at most once in 2^40 times.
    fn is_within_noise_bound(&self, shape: &LayerShape) -> bool;

    /// The exact costs of one partition of a layer.
    fn costs(&self, shape: &LayerShape) -> Costs;

    /// The number that the planner of a layer makes least. Its unit is a byte that every client downloads.
    fn layer_price(&self, footprint: Footprint) -> u64;

    /// Why a new base is better than all the `layers` above this `base` together, if it is.
    fn excess(&self, base: Footprint, layers: Footprint) -> Option<Excess>;
}

/// The way in which layers have outgrown their base.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Excess {
    /// In what matters most for their scheme, they take more than a quarter of what the base does.
    QuarterOfBase,
    /// Their hint is larger than the base's.
    DoubledHint,
}

impl Excess {
    /// [`Excess::QuarterOfBase`], if layers of this size pass a quarter of a base of that size.
    pub(crate) fn over_a_quarter(base_bytes: u64, layer_bytes: u64) -> Option<Self> {
        (layer_bytes > base_bytes / 4).then_some(Self::QuarterOfBase)
    }
}

/// What one more of each thing adds to the cost of a lookup. The unit is a byte of traffic.
#[derive(Debug, Clone, Copy)]
pub struct Prices {
    /// The price of a column.
    pub column: f64,
    /// The price of a row.
    pub row: f64,
    /// The price of a lane, besides that of its rows.
    pub lane: f64,
    /// The price of a byte of [`RowCosts::hint_bytes`]. It is for a hint that grows in steps: one that grows evenly is
    /// part of the price of a row.
    pub hint_byte: f64,
    /// The price of a byte in the spill.
    pub spill_byte: f64,
}

/// The costs that follow from a layer's rows alone.
#[derive(Debug, Clone, Copy)]
pub struct RowCosts {
    /// The bytes that a client downloads, without headers or the spill.
    pub hint_bytes: u64,
    /// The bytes of the derived shards, without headers.
    pub derived_bytes: u64,
}

/// The room that some layers take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Footprint {
    /// The bytes that a client downloads, spill included.
    pub hint_bytes: u64,
    /// The bytes that a daemon downloads, maps and scans.
    pub table_bytes: u64,
}

/// The exact costs of one partition of a layer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Costs {
    /// The room that it takes. The hint's bytes include the objects' headers and the fullest partition's spill.
    pub footprint: Footprint,
    /// The bytes of a query and its answer together, if the layer is the only one.
    pub message_bytes: u64,
}

impl Costs {
    /// The bytes that one lookup sends and receives, with its share of a hint that serves `lookups` lookups.
    pub fn traffic(&self, lookups: u64) -> u64 {
        self.message_bytes + self.footprint.hint_bytes / lookups.max(1)
    }
}
