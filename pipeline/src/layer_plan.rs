//! The layer that a build writes, in its place among the layers that stay, and the shards that its scheme gives it.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use sotto_pir::plan::{LayoutStyle, Lengths, PlanError};
use sotto_pir::scheme::{Scheme, ShardSpec};
use sotto_pir::{Layer, Layout, Plan, Seed, TableKind};
use sotto_schemas::manifest::Set;

use crate::error::Error;
use crate::options::Options;

/// All that is settled about a new layer before its bands have seeds. Any worker can set the scheme up from it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LayerPlan {
    pub plan: Plan,
    pub kind: TableKind,
    /// What the manifest will say of a set, with an audited set's salt.
    pub set: Option<Set>,
    /// The layers that stay under it. A base has none.
    below: Vec<Layer>,
}

/// The shards of a layer. Every partition has the same ones.
///
/// Within a build a shard has a number: those with bands come first, partition by partition, and then the derived ones
/// in the same order.
pub(crate) struct LayerShards {
    /// The shards that hold one partition's bands, top to bottom.
    pub with_bands: Vec<ShardSpec>,
    /// One partition's derived shards, in the scheme's order.
    pub derived: Vec<ShardSpec>,
    pub partitions: u32,
}

impl LayerPlan {
    /// A base. Only an audited set uses the `salt`.
    pub fn base(plan: Plan, kind: TableKind, salt: [u8; 32]) -> Self {
        Self { plan, kind, set: Set::new(kind.contents, salt), below: Vec::new() }
    }

    /// A layer over these layers of a table.
    pub fn above(below: Vec<Layer>, plan: Plan, kind: TableKind, set: Option<Set>) -> Self {
        Self { plan, kind, set, below }
    }

    pub fn is_base(&self) -> bool {
        self.below.is_empty()
    }

    /// The scheme, set up for a partition of the new version. It fails if the table has no room for the layer.
    pub fn scheme(&self, matrix_seed: &Seed) -> Result<Box<dyn Scheme>, sotto_pir::Error> {
        let Plan { shape, settings } = self.plan;
        let layers = self.below.iter().cloned().chain([shape.unseeded_layer()]).collect();
        let form = self.kind.set_form().unwrap_or(settings.form());
        settings.scheme(Layout::of_form(shape.geometry, layers, form, 0)?, matrix_seed)
    }

    /// The shards that the scheme declares for the layer.
    pub fn shards(&self, scheme: &dyn Scheme) -> Result<LayerShards, Error> {
        let first_row = self.below.iter().map(Layer::rows).sum();
        let all = scheme.shards(self.below.len(), &self.plan.shape.band_shards(first_row))?;
        let (derived, with_bands) = all.into_iter().partition(ShardSpec::is_derived);
        Ok(LayerShards { with_bands, derived, partitions: self.plan.shape.partitions })
    }
}

impl LayerShards {
    /// What the scheme declares of the shard of bands with this number.
    pub fn band_shard(&self, number: u32) -> &ShardSpec {
        &self.with_bands[number as usize % self.with_bands.len()]
    }

    /// The number of the derived shard at this index of [`LayerShards::derived`] in a partition.
    pub fn derived_number(&self, partition: u32, index: usize) -> u32 {
        self.partitions * self.with_bands.len() as u32 + partition * self.derived.len() as u32 + index as u32
    }
}

/// Plans a base for records of these lengths, after `failures` plans in which some band found no place for its keys.
pub(crate) fn plan_base(options: &Options, lengths: &Lengths, failures: u32) -> Result<Plan, Error> {
    options.scheme.plan(lengths, &options.goals(), failures).map_err(|error| explain(error, options))
}

/// The planner's refusal, in terms of the flags that can mend it.
fn explain(error: PlanError, options: &Options) -> Error {
    let scheme = options.scheme;
    match error {
        PlanError::HintTooSmall { least } => Error::input(format!(
            "--max-hint is {} bytes, but this table's hint takes at least {least} bytes ({})",
            options.goals().max_hint,
            ByteSize(least).display().si()
        ))
        .help(format!("pass --max-hint {least} or more")),
        PlanError::TrafficTooLow { least } => {
            Error::input(format!("--max-traffic is too low: a lookup in this table takes at least {least} bytes"))
                .help(format!("pass --max-traffic {least} or more"))
        }
        PlanError::RecordTooLong { most } => Error::input(format!(
            "--scheme {scheme} takes values of at most {}",
            ByteSize(most.into())
        ))
        .help(format!("use --scheme {}, or cut the longest up under several keys", sotto_pir::SchemeName::DEFAULT)),
        PlanError::TooLarge if options.layout == Some(LayoutStyle::Frodo) => {
            Error::input("there are too many keys for --layout frodo, whose one lane holds about 1.8 million")
                .help("use --layout balanced")
        }
        PlanError::TooLarge => Error::input(format!("the source is too large for one table of --scheme {scheme}"))
            .help("compare the schemes with `sotto plan`, use --reveal-bits, or split it over several stores"),
    }
}
