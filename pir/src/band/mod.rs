//! Building one band: finding a seed under which all its keys have a place, and then writing its lanes.

mod bins;
mod filters;

use chacha20::ChaCha12Rng;
use rand_core::{Rng, SeedableRng};

use crate::error::Error;
use crate::form::{Form, bit_of};
use crate::fuse::Geometry;
use crate::key::{KeyHash, Seed};
use crate::layout::Layout;

/// How many seeds a band of fuse filters tries before its plan must widen. Most bands peel at the first.
const FILTER_SEEDS: u32 = 24;
/// How many seeds a band of bins tries. A try that fails is slow, and mostly fails for too many keys, which no seed mends.
const BIN_SEEDS: u32 = 6;

const NO_PLACE: Error = Error::Layout("a band's keys have no place under its seed");

/// A key that belongs in a band.
#[derive(Clone, Copy)]
pub struct Member {
    /// The key's hash.
    pub key: KeyHash,
    /// The number of bytes that the band stores for the key.
    pub length: usize,
}

/// The shape of a band.
#[derive(Debug, Clone, Copy)]
pub struct Band<'a> {
    /// The table's columns.
    pub geometry: Geometry,
    /// The number of rows in a lane.
    pub lane_width: u32,
    /// The number of lanes in the band.
    pub lanes: u32,
    /// How the band stores a key.
    pub form: Form,
    /// For a band above the base layer, the layout that has already given each key its columns.
    pub base: Option<&'a Layout>,
}

impl Band<'_> {
    /// The first seed under which every member has a place, if there is one among the few that are tried.
    pub fn find_seed(&self, members: &[Member]) -> Option<u32> {
        match self.form {
            Form::Bits => Some(0),
            Form::LabelledBins => (members.len() <= self.geometry.columns()).then_some(0),
            Form::Bins => (0..BIN_SEEDS).find(|seed| bins::place(self, members, *seed).is_some()),
            Form::Records | Form::Fingerprints(_) => {
                // Above the base a seed only moves records among lanes, which can't help a band of one lane.
                let seeds = if self.base.is_some() && self.lanes == 1 { 1 } else { FILTER_SEEDS };
                (0..seeds).find(|seed| filters::peels(self, members, *seed))
            }
        }
    }

    /// Makes the band's lanes under a `seed` from [`Band::find_seed`]. `records[i]` is what is stored for `members[i]`.
    ///
    /// `write` is given each lane's first row in the band, and the lane's bytes column by column. Free room is filled
    /// with random bytes from `filler`, which must differ from band to band.
    pub fn encode(
        &self,
        members: &[Member],
        records: &[&[u8]],
        seed: u32,
        filler: Seed,
        mut write: impl FnMut(usize, &[u8]),
    ) -> Result<(), Error> {
        let filler = ChaCha12Rng::from_seed(filler.0);
        let only_lane = match self.form {
            Form::Bits => self.bloom_filter(members, seed),
            Form::LabelledBins => self.labelled_bins(records, filler)?,
            Form::Bins => self.shared_bins(members, records, seed, filler)?,
            Form::Records | Form::Fingerprints(_) => {
                return filters::solve(self, members, records, seed, filler, write).ok_or(NO_PLACE);
            }
        };
        write(0, &only_lane);
        Ok(())
    }

    /// A lane of zeros, column by column.
    fn empty_lane(&self) -> Vec<u8> {
        vec![0; self.geometry.columns() * self.lane_width as usize]
    }

    fn bloom_filter(&self, members: &[Member], seed: u32) -> Vec<u8> {
        let mut lane = self.empty_lane();
        for Member { key, .. } in members {
            let column = self.geometry.columns_of(key, seed).as_slice()[0];
            lane[column as usize] |= bit_of(key);
        }
        lane
    }

    /// Gives each record the next bin. The bins that are left stay zero, since a label of zeros marks a free one.
    fn labelled_bins(&self, records: &[&[u8]], mut filler: ChaCha12Rng) -> Result<Vec<u8>, Error> {
        if records.len() > self.geometry.columns() {
            return Err(NO_PLACE);
        }
        let mut lane = self.empty_lane();
        for (bin, record) in lane.chunks_mut(self.lane_width as usize).zip(records) {
            let (used, free) = bin.split_at_mut(record.len());
            used.copy_from_slice(record);
            filler.fill_bytes(free);
        }
        Ok(lane)
    }

    /// Puts each record into one of its key's bins, after any others that share that bin.
    fn shared_bins(
        &self,
        members: &[Member],
        records: &[&[u8]],
        seed: u32,
        mut filler: ChaCha12Rng,
    ) -> Result<Vec<u8>, Error> {
        let members_by_bin = bins::place(self, members, seed).ok_or(NO_PLACE)?;
        let mut lane = self.empty_lane();
        for (mut free, bin_members) in lane.chunks_mut(self.lane_width as usize).zip(members_by_bin) {
            for member in bin_members {
                let record = records[member as usize];
                free.split_off_mut(..record.len()).ok_or(NO_PLACE)?.copy_from_slice(record);
            }
            filler.fill_bytes(free);
        }
        Ok(lane)
    }
}
