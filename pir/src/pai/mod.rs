//! The `pai` scheme: Pai, whose lookups take constant time after a set-up by each client.
//!
//! A client streams the table, and has the daemon store it [shuffled](Shuffle) and encrypted. It then fetches a bin of
//! that copy by its tag. So long as it never asks for one twice, the daemon sees only uniformly random ones.
//!
//! A key has three bins of a cuckoo table (the paper's section 5.2). In a chargeable table (its figure 5) it has one or
//! none, whose tag takes both the daemon's α and the client's β, so the daemon sees whether a lookup hit.

mod shuffle;
#[cfg(test)]
mod tests;

use std::ops::Range;

use aes::Aes256;
use aes::cipher::BlockCipherEncrypt;
use aes_gcm_siv::aead::Aead;
use aes_gcm_siv::{Aes256GcmSiv, KeyInit, Nonce};
use curve25519_dalek::Scalar;
pub use shuffle::Shuffle;
use sotto_kernels::{Kernel, PANEL_ROWS};
use zeroize::Zeroizing;

use crate::blind::{self, ELEMENT};
use crate::buckets::Demand;
use crate::form::Form;
use crate::fuse::{Arity, Geometry};
use crate::plan::{Class, Plan, PlanError};
use crate::record::{self, Record};
use crate::scheme::{Extent, LaneWriter, Scheme};
use crate::{Error, KeyHash, Layout, Method, Seed};

/// The length of the name under which a copy holds a bin.
pub const TAG: usize = 16;
/// What encryption adds to a bin.
pub const AUTHENTICATION: usize = 16;
/// The longest bin: that of a value of 4 MiB. Three of them fit one message.
const MAX_WIDTH: u32 = (4 << 20) + 128;
/// A band aims at no more bins, and bytes, than this.
const BAND_BINS: f64 = 65_536.0;
const BAND_BYTES: f64 = (64 << 20) as f64;
/// A small table has at least this many bins, as far as they take no more bytes than this, so that a copy lasts a while.
const LEAST: (f64, f64) = (768.0, (1 << 20) as f64);

/// What a client asks its copy for: a bin's number, or in a chargeable table a key's hash.
pub type Position = [u8; 16];

pub(crate) fn plan(classes: &[Class], chargeable: bool, failures: u32) -> Result<Plan, PlanError> {
    let method = Method::Pai { chargeable };
    let width = method.form().stored_length(classes.last().map_or(record::MIN_LEN as u32, |class| class.longest));
    if width > MAX_WIDTH {
        return Err(PlanError::RecordTooLong { most: 4 << 20 });
    }
    let (arity, demand) = match chargeable {
        true => (Arity::One, Demand::one_each(classes.iter().map(|class| class.count).sum())),
        false => (Arity::Three, Demand::new(classes, width, 3).ok_or(PlanError::TooLarge)?),
    };
    let bands = (demand.total() / (BAND_BYTES / f64::from(width)).clamp(256.0, BAND_BINS)).ceil().max(1.0) as u32;
    let bins = demand.of_band(bands, failures).max(LEAST.0.min(LEAST.1 / f64::from(width)));
    let length = ((bins / f64::from(arity as u8)).ceil() as u32).next_multiple_of(PANEL_ROWS as u32);
    let geometry = Geometry::new(arity, length, arity as u32).map_err(|_| PlanError::TooLarge)?;
    let fits = bands
        .checked_mul(geometry.columns() as u32)
        .is_some_and(|bins| Shuffle::new(bins, width as usize, chargeable).is_bounded());
    fits.then(|| Plan::of_buckets(method, geometry, width, bands, geometry.columns() as u64 * u64::from(width)))
        .ok_or(PlanError::TooLarge)
}

/// The scheme for one version. Its shards hold the bins one after the other.
#[derive(Clone)]
pub struct Pai {
    layout: Layout,
    shuffle: Shuffle,
}

impl Pai {
    pub(crate) fn new(layout: Layout) -> Result<Self, Error> {
        let (base, geometry, is_labelled) = (&layout.layers()[0], layout.geometry(), layout.form() == Form::Labelled);
        let bins = u32::try_from(base.band_seeds.len() as u64 * geometry.columns() as u64).ok();
        let is_usual = geometry.arity() == if is_labelled { Arity::One } else { Arity::Three }
            && geometry.columns().is_multiple_of(PANEL_ROWS)
            && (layout.form().stored_length(record::MIN_LEN as u32)..=MAX_WIDTH).contains(&base.lane_width);
        let shuffle = bins.filter(|_| is_usual).map(|bins| Shuffle::new(bins, base.lane_width as usize, is_labelled));
        Ok(Self {
            shuffle: shuffle
                .filter(Shuffle::is_bounded)
                .ok_or(Error::Layout("its bins are too many, too long or too short"))?,
            layout,
        })
    }

    /// The set-up.
    pub fn shuffle(&self) -> &Shuffle {
        &self.shuffle
    }

    /// Whether the daemon sees which lookups hit.
    pub fn is_chargeable(&self) -> bool {
        self.layout.form() == Form::Labelled
    }

    /// The positions that a lookup asks for.
    pub fn ways(&self) -> usize {
        self.layout.geometry().arity() as usize
    }

    /// The lookups that a copy serves: the paper's Õ(√n), as √n ln n, which bounds what a client must remember.
    pub fn budget(&self) -> usize {
        let bins = f64::from(self.shuffle.bins());
        (bins.sqrt() * libm::log(bins)).min(bins / self.ways() as f64) as usize
    }

    /// Where a key's record may be.
    pub fn positions(&self, key: &KeyHash) -> Vec<Position> {
        let first = self.layout.band_of(key, 0) * self.layout.geometry().columns();
        let position = |bin: &u32| if self.is_chargeable() { key.0 } else { position_of(first as u32 + bin) };
        self.layout.columns_of(key).as_slice().iter().map(position).collect()
    }

    /// What to ask for a key: each of its positions that `claim` grants, and for any other a random one that it does. It
    /// must grant each position once, and the budget leaves some to grant.
    pub fn choose(&self, key: &KeyHash, mut claim: impl FnMut(Position) -> bool) -> Result<Vec<Position>, Error> {
        let mut chosen = self.positions(key);
        let granted: Vec<bool> = chosen.iter().map(|position| claim(*position)).collect();
        for (position, mut is_granted) in chosen.iter_mut().zip(granted) {
            // Drawn whether it is needed or not, so that a repeated key takes about as long as a new one.
            let mut random = Seed::random()?.hash_key(&[]);
            while !is_granted {
                *position = if self.is_chargeable() {
                    random.0
                } else {
                    position_of(random.part_of(self.shuffle.bins() as usize) as u32)
                };
                (is_granted, random) = (claim(*position), Seed(bytemuck::cast([random.0; 2])).hash_key(&[]));
            }
        }
        Ok(chosen)
    }

    /// The key's record, from the bins at its positions.
    pub fn read(&self, key: &KeyHash, bins: &[u8]) -> Result<Option<Record<Vec<u8>>>, Error> {
        self.layout.form().read(key, bins)
    }
}

/// The position of a bin.
pub fn position_of(bin: u32) -> Position {
    u128::from(bin).to_le_bytes()
}

impl Scheme for Pai {
    fn query_bytes(&self) -> usize {
        if self.is_chargeable() { ELEMENT } else { self.ways() * TAG }
    }

    fn answer_bytes(&self) -> usize {
        self.ways() * (self.shuffle.entry_bytes() - TAG)
    }

    fn extent(&self, level: usize, rows: usize) -> Option<Extent> {
        let columns = self.shuffle.bin_bytes();
        (level == 0).then(|| Extent {
            rows: rows / columns * self.layout.geometry().columns(),
            columns,
            ..Extent::default()
        })
    }

    fn writer<'a>(
        &'a self,
        _: Kernel,
        _: Range<usize>,
        _: &'a [u8],
        body: &'a mut [u8],
    ) -> Result<LaneWriter<'a>, Error> {
        let bins = self.layout.geometry().columns();
        Ok(Box::new(move |first_row, band| body[first_row * bins..][..band.len()].copy_from_slice(band)))
    }

    fn copying(&self) -> Option<&Pai> {
        Some(self)
    }
}

/// The keys of one copy. They must never serve another set-up.
pub struct CopyKeys {
    permutation: Aes256,
    exponent: Zeroizing<Scalar>,
    first_pass: Aes256GcmSiv,
    stored: Aes256GcmSiv,
    is_labelled: bool,
}

impl CopyKeys {
    /// The keys that follow from a secret.
    pub fn new(shuffle: &Shuffle, secret: &Seed) -> Self {
        Self {
            permutation: Aes256::new(&secret.derive("sotto pai permutation v1").0.into()),
            exponent: blind::exponent("sotto pai exponent v1", &secret.0),
            first_pass: Aes256GcmSiv::new(&secret.derive("sotto pai first pass v1").0.into()),
            stored: Aes256GcmSiv::new(&secret.derive("sotto pai copy v1").0.into()),
            is_labelled: shuffle.is_labelled,
        }
    }

    fn tag(&self, position: Position) -> [u8; TAG] {
        let mut block = position.into();
        self.permutation.encrypt_block(&mut block);
        block.into()
    }

    /// Binds a bin to its tag. A client never learns the tag that goes with a label, and there the record names its key.
    fn nonce(&self, tag: &[u8; TAG]) -> Nonce {
        std::array::from_fn(|index| if self.is_labelled { 0 } else { tag[index] }).into()
    }

    /// What to send for a position: its tag, or H(k)^β.
    pub fn query(&self, position: Position) -> Vec<u8> {
        if self.is_labelled {
            blind::raise_key(&KeyHash(position), &self.exponent).into()
        } else {
            self.tag(position).into()
        }
    }

    /// The bin in an answer, or nothing for a chargeable table's miss.
    pub fn open(&self, position: Position, answer: &[u8]) -> Result<Vec<u8>, Error> {
        if self.is_labelled && answer.is_empty() {
            return Ok(Vec::new());
        }
        self.stored.decrypt(&self.nonce(&self.tag(position)), answer).map_err(|_| Error::Undecryptable)
    }
}
