//! What a scheme says about itself before there is a table.

use super::Scheme;
use crate::error::Error;
use crate::form::Form;
use crate::key::Seed;
use crate::layout::Layout;
use crate::plan::{CostModel, Goals, LayerShape, Lengths, PlanError};

/// What a scheme can do. An option that needs something more is refused by name.
///
/// It has no `Default`, so that each scheme must answer each question.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Capabilities {
    /// The table is made of fuse filters. So `--arity` and `--lookups` shape it, and a set holds only fingerprints.
    pub fuse_filters: bool,
    /// The table can have a single lane (`--layout frodo`).
    pub frodo_layout: bool,
    /// Records that are too long for a band can travel with the hint. A scheme over fuse filters has this unless it
    /// [needs single lanes](CostModel::needs_single_lanes).
    pub spill: bool,
    /// An update can add a layer, and need not make a new base. A layer may be all spill, so this takes `spill`.
    pub layers: bool,
    /// A build can read the records back from a stored table, as `--changes` needs.
    pub readable_records: bool,
    /// The table can be cut into partitions (`--reveal-bits`).
    pub partitions: bool,
    /// The table can be an audited set (`--audit`).
    pub audited_sets: bool,
    /// A query can ask for only some bands, as `get --batch` needs.
    pub batch: bool,
    /// GPUs can make the row hints, and workers can share that by rows or columns (`--device`, `--split`).
    pub gpu: bool,
    /// The plan can trade traffic against the daemon's time (`--max-traffic`).
    pub traffic_limit: bool,
    /// The daemon keeps a copy of the table for each client, and so can tell which lookups are one client's.
    pub copies: bool,
    /// The daemon can be let to see which lookups hit (`--chargeable`).
    pub charging: bool,
}

/// A scheme's entry in the list of schemes.
///
/// It is implemented by the scheme's *settings*: whatever its planner settles besides the table's shape. A manifest
/// records the settings, together with the seed of the scheme's public randomness.
pub trait Declaration: Copy {
    /// What the scheme can do.
    const CAPABILITIES: Capabilities;

    /// Whether its design lacks an outside review. `sotto plan` then shows it, but doesn't recommend it.
    const IS_EXPERIMENTAL: bool;

    /// What its tables cost, if they are made of fuse filters.
    const COST_MODEL: Option<&'static dyn CostModel>;

    /// Plans the base for records of these lengths. `failures` is the number of plans before it in which some band
    /// found no place for its keys, and each of them must give this plan more room.
    fn plan(lengths: &Lengths, goals: &Goals, failures: u32) -> Result<(LayerShape, Self), PlanError>;

    /// How the base stores whole records.
    fn form(self) -> Form;

    /// Sets the scheme up for a table. It must refuse a layout for which it would be insecure or too noisy, since a
    /// client takes the layout from a server.
    fn scheme(self, layout: Layout, seed: &Seed) -> Result<Box<dyn Scheme>, Error>;
}
