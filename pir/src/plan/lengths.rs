//! A histogram of record lengths, which is all that the planner knows of the data.

use std::collections::BTreeMap;

use crate::form::Form;

/// Lengths fall into one class if they agree in this many leading bits.
const CLASS_BITS: u32 = 11;

/// Records of nearly the same length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Class {
    /// The length of the longest record in the class.
    pub longest: u32,
    /// The number of records in the class.
    pub count: u64,
    /// The sum of the records' lengths.
    pub bytes: u64,
}

/// A histogram of lengths, which is exact up to 2,048 and within 0.1% above that.
///
/// The histograms of disjoint sets of records add up to that of their union, in any order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lengths(BTreeMap<u32, Class>);

impl Lengths {
    /// The histogram of these lengths.
    pub fn of(lengths: impl IntoIterator<Item = u32>) -> Self {
        let mut histogram = Self::default();
        // Most records are short, and counting those in an array is many times as fast as in the tree.
        let mut short_counts = [0u64; 1 << CLASS_BITS];
        for length in lengths {
            match short_counts.get_mut(length as usize) {
                Some(count) => *count += 1,
                None => histogram.add(Class { longest: length, count: 1, bytes: length.into() }),
            }
        }
        for (longest, count) in (0..).zip(short_counts).filter(|(_, count)| *count > 0) {
            histogram.add(Class { longest, count, bytes: count * u64::from(longest) });
        }
        histogram
    }

    /// The histogram of `count` records that all have this length.
    pub fn uniform(count: u64, length: u32) -> Self {
        [Class { longest: length, count, bytes: count.saturating_mul(length.into()) }].into_iter().collect()
    }

    /// The lengths that the same keys take in a base of this form. In a set they are all the same.
    pub(crate) fn as_stored(&self, form: Form) -> Self {
        match form.fixed_length() {
            Some(length) => Self::uniform(self.records(), length),
            None => self.clone(),
        }
    }

    /// Adds the records of a class from another histogram.
    pub fn add(&mut self, class: Class) {
        let dropped_bits = (u32::BITS - class.longest.leading_zeros()).saturating_sub(CLASS_BITS);
        let leading_bits = class.longest >> dropped_bits << dropped_bits;
        let own = self.0.entry(leading_bits).or_insert(Class { longest: 0, count: 0, bytes: 0 });
        own.longest = own.longest.max(class.longest);
        own.count += class.count;
        own.bytes += class.bytes;
    }

    /// The classes, shortest first.
    pub fn classes(&self) -> impl Iterator<Item = Class> + '_ {
        self.0.values().copied()
    }

    /// The length of the longest record, if there are any.
    pub(crate) fn longest(&self) -> Option<u32> {
        self.0.last_key_value().map(|(_, class)| class.longest)
    }

    /// The number of records.
    pub fn records(&self) -> u64 {
        self.classes().map(|class| class.count).sum()
    }

    /// The sum of the records' lengths.
    pub fn bytes(&self) -> u64 {
        self.classes().map(|class| class.bytes).sum()
    }
}

impl FromIterator<Class> for Lengths {
    fn from_iter<I: IntoIterator<Item = Class>>(classes: I) -> Self {
        let mut lengths = Self::default();
        classes.into_iter().for_each(|class| lengths.add(class));
        lengths
    }
}
