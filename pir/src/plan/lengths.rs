//! A histogram of record lengths: all that the planner knows of the data.

use std::collections::BTreeMap;

/// Records of nearly the same length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Class {
    /// The length of the longest of them.
    pub longest: u32,
    /// How many they are.
    pub count: u64,
    /// The sum of their lengths.
    pub bytes: u64,
}

/// Lengths, exact up to 2,048 and within 0.1% above. Histograms of parts add up to that of the whole, in any order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Lengths(BTreeMap<u32, Class>);

impl Lengths {
    /// The histogram of these lengths.
    pub fn of(lengths: impl IntoIterator<Item = u32>) -> Self {
        // Most records are short, and counting those in an array is many times as fast as in the tree.
        let (mut all, mut short) = (Self::default(), [0u64; 2048]);
        for length in lengths {
            match short.get_mut(length as usize) {
                Some(count) => *count += 1,
                None => all.add(Class { longest: length, count: 1, bytes: length.into() }),
            }
        }
        for (longest, count) in (0..).zip(short).filter(|(_, count)| *count > 0) {
            all.add(Class { longest, count, bytes: count * u64::from(longest) });
        }
        all
    }

    /// Counts a class of another histogram.
    pub fn add(&mut self, class: Class) {
        let dropped_bits = (u32::BITS - class.longest.leading_zeros()).saturating_sub(11);
        let own = self.0.entry(class.longest >> dropped_bits << dropped_bits);
        let own = own.or_insert(Class { longest: 0, count: 0, bytes: 0 });
        own.longest = own.longest.max(class.longest);
        own.count += class.count;
        own.bytes += class.bytes;
    }

    /// The classes, shortest first.
    pub fn classes(&self) -> impl Iterator<Item = Class> + '_ {
        self.0.values().copied()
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
