//! Choosing the one rotation that a query has a key for (the paper's section 3.2).
//!
//! Level i of the expansion's tree substitutes X^(n/2^i + 1) for X. That must be some power u of the key's rotation, and
//! then costs u key switches.

use std::sync::LazyLock;

use super::poly::{DEGREE, substitution};
use super::shape::{SPANS, Shape};

/// A rotation whose powers give every substitution that an expansion needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Generator {
    /// The rotation substitutes X to this power for X.
    pub exponent: usize,
    /// For each level of the tree, the power u of the rotation that it needs.
    pub powers: Vec<usize>,
}

impl Generator {
    /// The generator with the fewest rotations for expanding `span` coefficients in a ring of this degree.
    pub fn best(degree: usize, span: usize) -> Option<Self> {
        // The substitutions lie in the cyclic group of the exponents that are 1 modulo `step`. We try all its generators.
        let step = 2 * degree / span;
        let candidate = |exponent: usize| {
            let orbit: Vec<usize> = exponents(exponent, degree).take(span).collect();
            let power_for = |level| orbit.iter().position(|exponent| *exponent == (degree >> level) + 1);
            Some(Self { exponent, powers: (0..span.ilog2()).map(power_for).collect::<Option<_>>()? })
        };
        (1 + step..2 * degree).step_by(2 * step).filter_map(candidate).min_by_key(Self::rotations)
    }

    /// The best generator for a table's span.
    pub fn of(shape: &Shape) -> &'static Self {
        static BY_SPAN: LazyLock<Vec<Generator>> =
            LazyLock::new(|| SPANS.iter().filter_map(|span| Generator::best(DEGREE, *span as usize)).collect());
        &BY_SPAN[shape.settings.span.ilog2() as usize - 1]
    }

    /// How many rotations the expansion of one ciphertext takes in all. Level i has 2^i nodes.
    pub fn rotations(&self) -> usize {
        self.powers.iter().enumerate().map(|(level, power)| power << level).sum()
    }

    /// The [`substitution`] for each power of the rotation that some key switch uses, from the power 0 up.
    pub fn substitutions(&self) -> Vec<Vec<u16>> {
        let count = self.powers.iter().copied().max().unwrap_or(0);
        exponents(self.exponent, DEGREE).take(count).map(substitution).collect()
    }
}

/// The exponent of each power of a rotation, from the power 0 up, in a ring of this degree.
fn exponents(rotation: usize, degree: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1), move |exponent| Some(exponent * rotation % (2 * degree)))
}
