//! The planner: from the lengths of the records to the shape of the table.
//!
//! Each scheme plans its own tables with what is here. A scheme over fuse filters gives its [`CostModel`] to
//! [`filters`], and to a [`LayerPlanner`] for updates. A scheme with bins sizes them with a [`BinDemand`].

mod bins;
mod candidates;
mod costs;
mod goals;
mod layer;
mod lengths;
mod search;
mod shape;

pub(crate) use bins::BinDemand;
pub use costs::{CostModel, Costs, Excess, Footprint, Prices, RowCosts};
pub use goals::{Goals, LayoutStyle, PlanError};
pub use layer::{LAYER_TRIES, LayerPlanner};
pub use lengths::{Class, Lengths};
pub(crate) use search::filters;
pub use shape::LayerShape;

/// The length of a stored object's header. Those of hints count towards [`Goals::max_hint`].
pub const HINT_HEADER: usize = 64;
