//! Peeling: repeatedly removing a key that has a column to itself.

use super::Columns;

#[derive(Clone, Copy, Default)]
struct Slot {
    count: u32,
    /// The XOR of the numbers of the keys here, which is the key's own once it is alone.
    keys: u32,
}

/// Peels one lane after another, reusing its memory.
pub struct Peeler {
    slots: Vec<Slot>,
    alone: Vec<u32>,
    order: Vec<(u32, u32)>,
}

impl Peeler {
    /// A peeler for lanes of this many columns.
    pub fn new(columns: usize) -> Self {
        Self { slots: vec![Slot::default(); columns], alone: Vec::new(), order: Vec::new() }
    }

    /// Each key's index in `keys` with a column that no later key in the list uses, or `None` if there is no such order.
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
