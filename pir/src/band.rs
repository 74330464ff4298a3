//! Building one band: finding a seed under which all its keys have a place, then writing its lanes.
//!
//! A record is cut into chunks that go into consecutive lanes, wrapping inside the band, at the same columns in each.

use chacha20::ChaCha12Rng;
use rand_core::{Rng, SeedableRng};

use crate::form::{Form, bit_of};
use crate::fuse::{self, Columns, Geometry, Peeler};
use crate::{Error, KeyHash, Layout, Seed, buckets};

/// Seeds that a band tries before its plan must widen. Most bands peel at the first.
const SEEDS: u32 = 24;
const WIDE_LANE: usize = 128;

/// A key of a band, and the length of its record.
#[derive(Clone, Copy)]
pub struct Member {
    /// The key.
    pub key: KeyHash,
    /// The bytes that it takes.
    pub length: usize,
}

/// The shape of a band.
#[derive(Debug, Clone, Copy)]
pub struct Band<'a> {
    /// The table's columns.
    pub geometry: Geometry,
    /// Rows in a lane.
    pub lane_width: u32,
    /// Lanes in the band.
    pub lanes: u32,
    /// What it holds for a key.
    pub form: Form,
    /// For a band above the base layer, the layout that has already given each key its columns.
    pub base: Option<&'a Layout>,
}

impl Band<'_> {
    /// The first seed under which every key has a place, if there is one among the few tried.
    pub fn find_seed(&self, members: &[Member]) -> Option<u32> {
        // Above the base a seed only moves records among lanes, which can't help a band of one lane.
        let seeds = if self.base.is_some() && self.lanes == 1 { 1 } else { SEEDS };
        match self.form {
            Form::Bits => Some(0),
            Form::Labelled => (members.len() <= self.geometry.columns()).then_some(0),
            Form::Buckets => (0..buckets::SEEDS).find(|seed| buckets::place(self, members, *seed).is_some()),
            Form::Records | Form::Fingerprints(_) => {
                (0..seeds).find(|seed| self.peel_lanes(members, *seed, |_| ()).is_some())
            }
        }
    }

    /// Gives `write` each lane's first row in the band and its bytes, column by column. `records[i]` is what is stored for
    /// `members[i]`. Free room gets bytes from `filler`, which must differ from band to band.
    pub fn encode(
        &self,
        members: &[Member],
        records: &[&[u8]],
        (seed, filler): (u32, Seed),
        mut write: impl FnMut(usize, &[u8]),
    ) -> Result<(), Error> {
        let width = self.lane_width as usize;
        let mut random = ChaCha12Rng::from_seed(filler.0);
        let mut slots = vec![0; self.geometry.columns() * width];
        let no_place = Error::Layout("a band's keys have no place under its seed");
        match self.form {
            Form::Bits => members.iter().for_each(|Member { key, .. }| {
                slots[self.geometry.columns_of(key, seed).as_slice()[0] as usize] |= bit_of(key)
            }),
            // A label of zeros marks a free column.
            Form::Labelled if members.len() > self.geometry.columns() => return Err(no_place),
            Form::Labelled => slots.chunks_mut(width).zip(records).for_each(|(slot, record)| {
                random.fill_bytes(&mut slot[record.len()..]);
                slot[..record.len()].copy_from_slice(record);
            }),
            Form::Buckets => {
                for (mut bucket, placed) in
                    slots.chunks_mut(width).zip(buckets::place(self, members, seed).ok_or(no_place)?)
                {
                    for record in placed.iter().map(|member| records[*member as usize]) {
                        bucket.split_off_mut(..record.len()).into_iter().for_each(|room| room.copy_from_slice(record));
                    }
                    random.fill_bytes(bucket);
                }
            }
            Form::Records | Form::Fingerprints(_) => {
                return self.solve(members, records, seed, (random, slots), write).ok_or(no_place);
            }
        }
        write(0, &slots);
        Ok(())
    }

    fn solve(
        &self,
        members: &[Member],
        records: &[&[u8]],
        seed: u32,
        (mut random, mut slots): (ChaCha12Rng, Vec<u8>),
        mut write: impl FnMut(usize, &[u8]),
    ) -> Option<()> {
        let width = self.lane_width as usize;
        let (mut owned, mut taken, mut pieces) = (Vec::new(), vec![0; self.geometry.columns()], Vec::new());
        let solve = |lane: PeeledLane<'_>| {
            // Records are fetched in their own order, in loops whose steps don't wait for each other's cache misses.
            let piece = |chunk: &Chunk| {
                let record = &records[chunk.member as usize][chunk.number as usize * width..];
                &record[..record.len().min(width)]
            };
            pieces.clear();
            pieces.extend(lane.chunks.iter().map(piece));
            owned.resize(pieces.len(), 0);
            taken.fill(0);
            for (index, own) in lane.order {
                (owned[*index as usize], taken[*own as usize]) = (*own, pieces[*index as usize].len());
            }
            // Most of a lane is about to be overwritten, but narrow slots aren't worth picking out. A short last chunk
            // leaves the end of its slot random.
            if width < WIDE_LANE {
                random.fill_bytes(&mut slots);
            } else {
                slots.chunks_mut(width).zip(&taken).for_each(|(slot, taken)| random.fill_bytes(&mut slot[*taken..]));
            }
            for (piece, own) in pieces.iter().zip(&owned) {
                slots[*own as usize * width..][..piece.len()].copy_from_slice(piece);
            }
            for (index, own) in lane.order.iter().rev() {
                let slot = |column: u32| column as usize * width..column as usize * width + taken[*own as usize];
                for other in lane.columns[*index as usize].as_slice() {
                    // Only the key's own column overlaps its slot.
                    if let Ok([own, other]) = slots.get_disjoint_mut([slot(*own), slot(*other)]) {
                        subtract(own, other);
                    }
                }
            }
            write(lane.number * width, &slots);
        };
        self.peel_lanes(members, seed, solve)
    }

    /// Peels lane after lane, until one fails.
    fn peel_lanes(&self, members: &[Member], seed: u32, mut on_lane: impl FnMut(PeeledLane<'_>)) -> Option<()> {
        // The chunks of the lane at hand. Those that wrap around into the first lane are there from the start.
        let mut chunks = Vec::new();
        let mut starting = vec![Vec::new(); self.lanes as usize];
        let mut columns_of = Vec::with_capacity(members.len());
        for (member, Member { key, length }) in (0..).zip(members) {
            let count = u32::try_from(length.div_ceil(self.lane_width as usize)).ok().filter(|n| *n <= self.lanes)?;
            let first = fuse::first_lane(key, seed, self.lanes);
            if first + count > self.lanes {
                chunks.push(Chunk { member, number: self.lanes - first, count });
            }
            starting[first as usize].push(Chunk { member, number: 0, count });
            columns_of.push(self.base.map_or_else(|| self.geometry.columns_of(key, seed), |base| base.columns_of(key)));
        }

        let mut peeler = Peeler::new(self.geometry.columns());
        let mut columns = Vec::new();
        for (number, mut starting) in starting.into_iter().enumerate() {
            chunks.append(&mut starting);
            columns.clear();
            columns.extend(chunks.iter().map(|chunk| columns_of[chunk.member as usize]));
            on_lane(PeeledLane { number, chunks: &chunks, columns: &columns, order: peeler.peel(&columns)? });
            chunks.retain_mut(|chunk| {
                chunk.number += 1;
                chunk.number < chunk.count
            });
        }
        Some(())
    }
}

/// Slots are often short, so their ends are taken in smaller steps and not byte by byte.
#[inline]
fn subtract(from: &mut [u8], bytes: &[u8]) {
    fn by<'a, const N: usize>((from, bytes): (&'a mut [u8], &'a [u8])) -> (&'a mut [u8], &'a [u8]) {
        let ((from, from_rest), (bytes, rest)) = (from.as_chunks_mut::<N>(), bytes.as_chunks::<N>());
        for (from, bytes) in from.iter_mut().zip(bytes) {
            *from = std::array::from_fn(|index| from[index].wrapping_sub(bytes[index]));
        }
        (from_rest, rest)
    }
    by::<1>(by::<4>(by::<8>(by::<16>((from, bytes)))));
}

/// Chunk `number` out of the `count` of a member's record.
#[derive(Clone, Copy)]
struct Chunk {
    member: u32,
    number: u32,
    count: u32,
}

struct PeeledLane<'a> {
    number: usize,
    chunks: &'a [Chunk],
    columns: &'a [Columns],
    order: &'a [(u32, u32)],
}
