//! The list of the schemes. No other crate tells them apart.

use crate::double::Double;
use crate::form::Form;
use crate::pai::Pai;
use crate::scheme::Scheme;
use crate::simple::Simple;
use crate::whispir::{Tuning, Whispir};
use crate::{Error, Layout, Seed};

/// A scheme as its user chooses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum SchemeName {
    /// See [`crate::simple`].
    #[default]
    Simple,
    /// See [`crate::double`].
    Double,
    /// See [`crate::whispir`].
    Whispir,
    /// See [`crate::pai`].
    Pai,
}

/// Something that only some schemes have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// A table of fuse filters with a hint: audits, partitions, a GPU's help, and records that a build can read back.
    Hint,
    /// A hint with a row for each of the table's: layers, FrodoPIR's layout, and batches over parts of the table.
    RowHint,
    /// A choice between traffic and the daemon's time.
    Tuning,
    /// A copy of the table for each client.
    Copies,
}

impl SchemeName {
    /// Each scheme, with the name that `--scheme` takes.
    pub const ALL: [(&'static str, Self); 4] =
        [("simple", Self::Simple), ("double", Self::Double), ("whispir", Self::Whispir), ("pai", Self::Pai)];

    /// The name that `--scheme` takes.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }

    /// Whether it has a feature.
    pub fn has(self, feature: Feature) -> bool {
        match feature {
            Feature::Hint => matches!(self, Self::Simple | Self::Double),
            Feature::RowHint => self == Self::Simple,
            Feature::Tuning => self == Self::Whispir,
            Feature::Copies => self == Self::Pai,
        }
    }
}

/// A scheme with what its planner has settled.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[allow(missing_docs)]
pub enum Method {
    Simple,
    Double,
    Whispir(Tuning),
    Pai { chargeable: bool },
}

impl Method {
    /// Its scheme.
    pub fn name(self) -> SchemeName {
        match self {
            Self::Simple => SchemeName::Simple,
            Self::Double => SchemeName::Double,
            Self::Whispir(_) => SchemeName::Whispir,
            Self::Pai { .. } => SchemeName::Pai,
        }
    }

    /// How it holds whole records.
    pub fn form(self) -> Form {
        match self {
            Self::Simple | Self::Double => Form::Records,
            Self::Pai { chargeable: true } => Form::Labelled,
            Self::Whispir(_) | Self::Pai { .. } => Form::Buckets,
        }
    }

    /// Its mathematics for a table. The seed is that of all its public randomness.
    pub fn scheme(self, layout: Layout, seed: &Seed) -> Result<Box<dyn Scheme>, Error> {
        if layout.form() != self.form() && !(layout.form().length().is_some() && self.name().has(Feature::Hint)) {
            return Err(Error::Layout("the scheme can't hold a set"));
        }
        Ok(match self {
            Self::Simple => Box::new(Simple::new(layout, seed)?),
            Self::Double => Box::new(Double::new(layout, seed)?),
            Self::Whispir(tuning) => Box::new(Whispir::new(layout, tuning, seed)?),
            Self::Pai { .. } => Box::new(Pai::new(layout)?),
        })
    }
}
