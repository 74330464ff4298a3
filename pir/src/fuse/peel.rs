//! Peeling: repeatedly removing a key that has a column to itself.

use super::Columns;

/// The keys that use one column, and haven't been peeled yet.
#[derive(Clone, Copy, Default)]
struct Slot {
    /// The number of keys in the column.
    count: u32,
    /// The XOR of the numbers of the keys here, which is the key's own once it is alone.
    keys: u32,
}

/// Peels one lane after another, reusing its memory.
pub struct Peeler {
    slots: Vec<Slot>,
    /// Columns that may have just one key left, and are yet to be looked at.
    alone: Vec<u32>,
    /// The keys peeled so far, each with its own column.
    order: Vec<(u32, u32)>,
}

impl Peeler {
    /// A peeler for lanes of this many columns.
    pub fn new(columns: usize) -> Self {
        Self { slots: vec![Slot::default(); columns], alone: Vec::new(), order: Vec::new() }
    }

    /// Orders the keys so that each has a column of its own, which no later key uses. Returns each key's index in `keys`
    /// with that column, or `None` if there is no such order.
    ///
    /// Taken backwards, each key can then set its own column without disturbing those already set.
    pub fn peel(&mut self, keys: &[Columns]) -> Option<&[(u32, u32)]> {
        self.slots.fill(Slot::default());
        self.order.clear();
        for (key, columns) in (0..).zip(keys) {
            for column in columns.as_slice() {
                let slot = &mut self.slots[*column as usize];
                slot.count += 1;
                slot.keys ^= key;
            }
        }
        // Going along the columns and following each chain at once keeps the work in a few segments, and so in cache.
        for start in 0..self.slots.len() as u32 {
            if self.slots[start as usize].count == 1 {
                self.alone.push(start);
            }
            while let Some(own) = self.alone.pop() {
                let Slot { count: 1, keys: key } = self.slots[own as usize] else { continue };
                self.order.push((key, own));
                for column in keys[key as usize].as_slice() {
                    let slot = &mut self.slots[*column as usize];
                    slot.count -= 1;
                    slot.keys ^= key;
                    if slot.count == 1 && *column < start {
                        self.alone.push(*column);
                    }
                }
            }
        }
        (self.order.len() == keys.len()).then_some(&self.order)
    }
}
