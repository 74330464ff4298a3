//! The list of the schemes, and a plan for any one of them.

use crate::error::Error;
use crate::form::Form;
use crate::fuse::Geometry;
use crate::key::Seed;
use crate::kind::{Contents, TableKind};
use crate::layout::Layout;
use crate::plan::{CostModel, Costs, Goals, LayerPlanner, LayerShape, Lengths, PlanError};
use crate::scheme::{Capabilities, Declaration, Scheme};
use crate::{double, packed, pai, simple, whispir};

/// Defines [`SchemeName`] and [`SchemeSettings`], with a variant for each scheme, and passes their methods on to that
/// scheme's [`Declaration`].
macro_rules! schemes {
    ($($(#[$doc:meta])* $variant:ident => $settings:ty,)*) => {
        /// A scheme, as its user chooses it.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[strum(serialize_all = "lowercase")]
        pub enum SchemeName {
            $($(#[$doc])* $variant,)*
        }

        /// A scheme, with what its planner has settled besides the table's shape.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        pub enum SchemeSettings {
            $($(#[$doc])* $variant($settings),)*
        }

        impl SchemeName {
            /// Every scheme, in the order in which `sotto plan` shows them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// What the scheme can do.
            pub fn capabilities(self) -> Capabilities {
                match self {
                    $(Self::$variant => <$settings>::CAPABILITIES,)*
                }
            }

            /// Whether the scheme's design lacks an outside review.
            pub fn is_experimental(self) -> bool {
                match self {
                    $(Self::$variant => <$settings>::IS_EXPERIMENTAL,)*
                }
            }

            /// What the scheme's tables cost, if they are made of fuse filters.
            pub fn cost_model(self) -> Option<&'static dyn CostModel> {
                match self {
                    $(Self::$variant => <$settings>::COST_MODEL,)*
                }
            }

            /// Plans the base for records of these lengths. `failures` is the number of plans before it in which some
            /// band found no place for its keys. Each of them gives this plan more room.
            pub fn plan(self, lengths: &Lengths, goals: &Goals, failures: u32) -> Result<Plan, PlanError> {
                match self {
                    $(Self::$variant => {
                        let (shape, settings) = <$settings>::plan(lengths, goals, failures)?;
                        Ok(Plan { shape, settings: SchemeSettings::$variant(settings) })
                    })*
                }
            }
        }

        impl SchemeSettings {
            /// The scheme that these settings are for.
            pub fn name(self) -> SchemeName {
                match self {
                    $(Self::$variant(_) => SchemeName::$variant,)*
                }
            }

            /// How the base stores whole records.
            pub fn form(self) -> Form {
                match self {
                    $(Self::$variant(settings) => settings.form(),)*
                }
            }

            fn instantiate(self, layout: Layout, seed: &Seed) -> Result<Box<dyn Scheme>, Error> {
                match self {
                    $(Self::$variant(settings) => settings.scheme(layout, seed),)*
                }
            }
        }
    };
}

schemes! {
    /// SimplePIR: the fastest scan, after a large hint. See [`crate::simple`].
    Simple => simple::Settings,
    /// DoublePIR: a hint that doesn't grow with the table. See [`crate::double`].
    Double => double::Settings,
    /// WhisPIR: no hint, and a slower scan. See [`crate::whispir`].
    Whispir => whispir::Settings,
    /// Pai: no scan, after a set-up by each client. See [`crate::pai`].
    Pai => pai::Settings,
    /// The scan of `simple`, with a hint of kilobytes. See [`crate::packed`].
    Packed => packed::Settings,
}

impl SchemeName {
    /// The scheme of a build that names none. Released clients must read what such a build makes, so it can't change.
    pub const DEFAULT: Self = Self::Simple;

    /// The scheme that answers about as fast as the default one, but with a far smaller hint.
    pub const WITH_SMALL_HINT: Self = Self::Packed;

    /// The name that `--scheme` takes.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The kind of table that this scheme builds when it is asked for `kind`. They differ only in that a scheme without
    /// fuse filters holds a set as whole records.
    pub fn stored_kind(self, kind: TableKind) -> TableKind {
        match kind.contents {
            Contents::Fingerprints { .. } if !self.capabilities().fuse_filters => {
                TableKind { contents: Contents::NullRecords, ..kind }
            }
            _ => kind,
        }
    }

    /// How many lookups a client is expected to make for each download, unless the table's owner says.
    pub fn default_lookups(self) -> u64 {
        self.cost_model().map_or(Goals::default().lookups, CostModel::default_lookups)
    }

    /// The planner of layers over a base with these columns, or `None` if the scheme has no layers.
    pub fn layer_planner(self, geometry: Geometry) -> Option<LayerPlanner> {
        if self.capabilities().layers { Some(LayerPlanner::new(self.cost_model()?, geometry)) } else { None }
    }
}

impl Default for SchemeName {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl SchemeSettings {
    /// Sets the scheme up for a table. `seed` is the source of all its public randomness.
    pub fn scheme(self, layout: Layout, seed: &Seed) -> Result<Box<dyn Scheme>, Error> {
        let capabilities = self.name().capabilities();
        let can_hold = match layout.form() {
            Form::Fingerprints(_) => capabilities.fuse_filters,
            Form::Bits => capabilities.audited_sets,
            whole_records => whole_records == self.form(),
        };
        if !can_hold {
            return Err(Error::Layout("the scheme can't hold a set"));
        }
        self.instantiate(layout, seed)
    }
}

/// All that a build has decided about a layer before it writes any of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Plan {
    /// The layer's columns, bands and shards.
    pub shape: LayerShape,
    /// The scheme. A layer above the base has the base's settings.
    pub settings: SchemeSettings,
}

impl Plan {
    /// What a table with this base costs, or `None` if the scheme has no fuse filters.
    pub fn costs(&self) -> Option<Costs> {
        Some(self.settings.name().cost_model()?.costs(&self.shape))
    }

    /// The default scheme's plan for the same records, if that takes less traffic than this plan does.
    pub fn cheaper_default(&self, lengths: &Lengths, goals: &Goals) -> Option<Self> {
        if self.settings.name() == SchemeName::DEFAULT {
            return None;
        }
        let own_traffic = self.costs()?.traffic(goals.lookups);
        let default = SchemeName::DEFAULT.plan(lengths, goals, 0).ok()?;
        (default.costs()?.traffic(goals.lookups) < own_traffic).then_some(default)
    }
}
