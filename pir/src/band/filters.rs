//! A band whose lanes are fuse filters.
//!
//! A record is cut into chunks, which go into consecutive lanes and wrap around inside the band. In each of those lanes
//! the key has the same columns, and their *slots*, the lane's bytes in one column, add up to the chunk.

use chacha20::ChaCha12Rng;
use rand_core::Rng;

use super::{Band, Member};
use crate::fuse::{self, Columns, Peeler};

/// From this width on, a lane is given random bytes only where no chunk will overwrite them. Narrower slots aren't worth
/// picking out.
const WIDE_LANE: usize = 128;

/// One chunk of a member's record.
#[derive(Clone, Copy)]
struct Chunk {
    /// The member's index in the band.
    member: u32,
    /// The chunk's index in the record.
    number: u32,
    /// How many chunks the record has.
    count: u32,
}

/// A lane, with an order in which its chunks can be solved for.
struct PeeledLane<'a> {
    /// The lane's index in the band.
    number: usize,
    chunks: &'a [Chunk],
    /// The columns of each of `chunks`.
    columns: &'a [Columns],
    /// The result of [`Peeler::peel`]: each chunk's index, with the column that it owns.
    order: &'a [(u32, u32)],
}

/// Whether every lane of the band peels under this seed.
pub(super) fn peels(band: &Band<'_>, members: &[Member], seed: u32) -> bool {
    peel_lanes(band, members, seed, |_| ()).is_some()
}

/// Solves the band's lanes one after the other, and gives each to `write`. It is `None` if one of them doesn't peel.
pub(super) fn solve(
    band: &Band<'_>,
    members: &[Member],
    records: &[&[u8]],
    seed: u32,
    mut filler: ChaCha12Rng,
    mut write: impl FnMut(usize, &[u8]),
) -> Option<()> {
    let width = band.lane_width as usize;
    // These four are reused from lane to lane.
    let mut slots = band.empty_lane();
    let mut chunk_bytes = Vec::new();
    let mut own_columns = Vec::new();
    // For each column, the length of the chunk that owns it.
    let mut used = vec![0; band.geometry.columns()];

    peel_lanes(band, members, seed, |lane| {
        // Records are fetched in their own order, in loops whose steps don't wait for each other's cache misses.
        let bytes_of = |chunk: &Chunk| {
            let rest = &records[chunk.member as usize][chunk.number as usize * width..];
            &rest[..rest.len().min(width)]
        };
        chunk_bytes.clear();
        chunk_bytes.extend(lane.chunks.iter().map(bytes_of));
        own_columns.resize(chunk_bytes.len(), 0);
        used.fill(0);
        for (chunk, own) in lane.order {
            own_columns[*chunk as usize] = *own;
            used[*own as usize] = chunk_bytes[*chunk as usize].len();
        }

        // A slot that no chunk owns stays random, and so does the end of a slot whose chunk is short.
        if width < WIDE_LANE {
            filler.fill_bytes(&mut slots);
        } else {
            for (slot, used) in slots.chunks_mut(width).zip(&used) {
                filler.fill_bytes(&mut slot[*used..]);
            }
        }
        for (bytes, own) in chunk_bytes.iter().zip(&own_columns) {
            slots[*own as usize * width..][..bytes.len()].copy_from_slice(bytes);
        }

        // Each chunk's own slot becomes the chunk less its other slots, which are final by then.
        for (chunk, own) in lane.order.iter().rev() {
            let slot = |column: u32| column as usize * width..column as usize * width + used[*own as usize];
            for other in lane.columns[*chunk as usize].as_slice() {
                // This fails only for the chunk's own column, which is to be left out.
                if let Ok([own, other]) = slots.get_disjoint_mut([slot(*own), slot(*other)]) {
                    subtract(own, other);
                }
            }
        }
        write(lane.number * width, &slots);
    })
}

/// Peels lane after lane, and gives each to `on_lane`. It stops with `None` at the first that doesn't peel.
fn peel_lanes(band: &Band<'_>, members: &[Member], seed: u32, mut on_lane: impl FnMut(PeeledLane<'_>)) -> Option<()> {
    // The chunks of the lane at hand. Those that wrap around into the first lane are there from the start.
    let mut chunks = Vec::new();
    let mut first_chunks_by_lane = vec![Vec::new(); band.lanes as usize];
    let mut member_columns = Vec::with_capacity(members.len());
    for (member, Member { key, length }) in (0..).zip(members) {
        let count = u32::try_from(length.div_ceil(band.lane_width as usize)).ok()?;
        if count > band.lanes {
            return None;
        }
        let first_lane = fuse::first_lane(key, seed, band.lanes);
        if first_lane + count > band.lanes {
            chunks.push(Chunk { member, number: band.lanes - first_lane, count });
        }
        first_chunks_by_lane[first_lane as usize].push(Chunk { member, number: 0, count });
        member_columns.push(match band.base {
            Some(base) => base.columns_of(key),
            None => band.geometry.columns_of(key, seed),
        });
    }

    let mut peeler = Peeler::new(band.geometry.columns());
    let mut columns = Vec::new();
    for (number, mut first_chunks) in first_chunks_by_lane.into_iter().enumerate() {
        chunks.append(&mut first_chunks);
        columns.clear();
        columns.extend(chunks.iter().map(|chunk| member_columns[chunk.member as usize]));
        on_lane(PeeledLane { number, chunks: &chunks, columns: &columns, order: peeler.peel(&columns)? });
        // Each record that has more chunks goes on into the next lane.
        chunks.retain_mut(|chunk| {
            chunk.number += 1;
            chunk.number < chunk.count
        });
    }
    Some(())
}

/// Subtracts `bytes` from `from`, modulo 256. Slots are often short, so their ends are taken in ever smaller steps, and
/// not byte by byte.
#[inline]
fn subtract(from: &mut [u8], bytes: &[u8]) {
    /// Subtracts `N` bytes at a time, and returns what is left of both slices.
    fn in_steps_of<'a, const N: usize>(from: &'a mut [u8], bytes: &'a [u8]) -> (&'a mut [u8], &'a [u8]) {
        let (from_steps, from_rest) = from.as_chunks_mut::<N>();
        let (steps, rest) = bytes.as_chunks::<N>();
        for (from, step) in from_steps.iter_mut().zip(steps) {
            *from = std::array::from_fn(|index| from[index].wrapping_sub(step[index]));
        }
        (from_rest, rest)
    }
    let (from, bytes) = in_steps_of::<16>(from, bytes);
    let (from, bytes) = in_steps_of::<8>(from, bytes);
    let (from, bytes) = in_steps_of::<4>(from, bytes);
    in_steps_of::<1>(from, bytes);
}
