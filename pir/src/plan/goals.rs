//! What the owner of a table asks of its plan, and why that may be refused.

use crate::fuse::Arity;
use crate::kind::TableKind;

/// The overall proportions of a table of fuse filters. Its name in lower case is what `--layout` takes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, strum::Display, strum::EnumString)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[strum(serialize_all = "lowercase")]
pub enum LayoutStyle {
    /// The table has as many lanes as make traffic least.
    #[default]
    Balanced,
    /// The table has one lane, as in FrodoPIR. That gives the smallest hint and the largest query.
    Frodo,
}

/// What the owner of a table asks of its plan. A scheme ignores the goals for which it has no capability.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Goals {
    /// What the table holds, who can read it, and its partitions.
    pub kind: TableKind,
    /// The table's overall proportions.
    pub style: LayoutStyle,
    /// How many columns a key has.
    pub arity: Arity,
    /// How many lookups a client is expected to make for each hint that it downloads.
    pub lookups: u64,
    /// The most bytes that a partition's hint may have, spill included.
    pub max_hint: u64,
    /// The most bytes that a query and its answer may have together.
    pub max_traffic: Option<u64>,
}

impl Default for Goals {
    fn default() -> Self {
        Self {
            kind: TableKind::default(),
            style: LayoutStyle::default(),
            arity: Arity::default(),
            lookups: 500,
            max_hint: 512 << 20,
            max_traffic: None,
        }
    }
}

/// The reason why no plan meets the goals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    /// The hint can't be as small as asked.
    #[error("the hint takes at least {least} bytes")]
    HintTooSmall {
        /// The least [`Goals::max_hint`] that can be met.
        least: u64,
    },
    /// The traffic can't be as low as asked.
    #[error("a lookup takes at least {least} bytes")]
    TrafficTooLow {
        /// The least [`Goals::max_traffic`] that can be met.
        least: u64,
    },
    /// A record is longer than the scheme can fetch.
    #[error("a record may have at most {most} bytes")]
    RecordTooLong {
        /// The length of the longest value that the scheme takes.
        most: u32,
    },
    /// The records need more rows or columns than a table may have.
    #[error("the records don't fit one table")]
    TooLarge,
}
