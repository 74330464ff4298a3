//! The set-up: a uniformly random order of the bins, in two passes and bounded memory.
//!
//! The copy is sorted by tag, and tags are pseudorandom. Pass 1 reads a batch of bins at a time, and sends each bucket of
//! tags one encrypted piece, of a fixed size. Pass 2 reads a bucket's pieces, and sends its bins sorted and encrypted
//! anew. The daemon thus sees nothing of the order until the end, and then only the tags.
//!
//! The paper permutes rows and then columns, which shows which queries share a row or a column of the source.

use aes_gcm_siv::{AeadInOut, Nonce};
use sotto_kernels::parallel;

use super::{AUTHENTICATION, CopyKeys, TAG, position_of};
use crate::blind::{self, ELEMENT};
use crate::error::check_length;
use crate::{Error, KeyHash};

/// The size of a batch and of a bucket, of which a client holds about three at a time. It grows past the first only to
/// keep this many bins in a piece, since padding doubles a smaller one.
const STEP_BYTES: [u64; 2] = [18 << 20, 256 << 20];
const PIECE_BINS: u64 = 100;
/// A piece ends with the number of its bins.
const COUNT: usize = 4;
/// Bins in one thread's piece of work.
const TASK: usize = 1024;

/// The sizes of a set-up, which both sides work out alike. By itself it serves lookups by index.
#[derive(Debug, Clone, Copy)]
pub struct Shuffle {
    bins: u32,
    bin_bytes: usize,
    pub(super) is_labelled: bool,
    batch_bins: usize,
    buckets: usize,
    /// The most bins in a piece.
    room: usize,
}

impl Shuffle {
    /// For this many bins of this length, which start with a label or don't.
    pub fn new(bins: u32, bin_bytes: usize, is_labelled: bool) -> Self {
        let entry = (bin_bytes + TAG + AUTHENTICATION) as u64;
        let batches = (u64::from(bins) * entry)
            .div_ceil((entry * (PIECE_BINS * u64::from(bins)).isqrt()).clamp(STEP_BYTES[0], STEP_BYTES[1]));
        // Two of each at least, so that no table is too small to take the path of the large ones.
        let (batch_bins, buckets) = (u64::from(bins).div_ceil(batches.max(2)).max(1) as usize, batches.max(2) as usize);
        let room = crate::batch::fullest(batch_bins, 1.0 / buckets as f64, buckets.saturating_mul(buckets));
        Self { bins, bin_bytes, is_labelled, batch_bins, buckets, room }
    }

    /// The number of bins.
    pub fn bins(&self) -> u32 {
        self.bins
    }

    /// The length of a bin of the table.
    pub fn bin_bytes(&self) -> usize {
        self.bin_bytes
    }

    /// The length of a bin without its label.
    pub fn content_bytes(&self) -> usize {
        self.bin_bytes - if self.is_labelled { ELEMENT } else { 0 }
    }

    /// The length of an entry of the copy: a tag, and a bin's content encrypted.
    pub fn entry_bytes(&self) -> usize {
        TAG + self.content_bytes() + AUTHENTICATION
    }

    /// In a piece, a bin goes with its number, or with its tag where that costs an exponentiation.
    fn name_bytes(&self) -> usize {
        if self.is_labelled { TAG } else { 4 }
    }

    /// The length of a piece.
    pub fn piece_bytes(&self) -> usize {
        COUNT + self.room * (self.name_bytes() + self.content_bytes()) + AUTHENTICATION
    }

    /// The number of batches.
    pub fn batches(&self) -> usize {
        (self.bins as usize).div_ceil(self.batch_bins)
    }

    /// The length of a batch of the table.
    pub fn batch_bytes(&self, batch: usize) -> usize {
        self.batch_bins.min(self.bins as usize - batch * self.batch_bins) * self.bin_bytes
    }

    /// The number of buckets.
    pub fn buckets(&self) -> usize {
        self.buckets
    }

    /// Whether a client can hold a batch's pieces, as it can unless the table is huge.
    pub(super) fn is_bounded(&self) -> bool {
        self.buckets as u64 * self.room as u64 * self.entry_bytes() as u64 <= 4 * STEP_BYTES[1]
    }

    /// The length of all pieces, which the daemon holds between the passes.
    pub fn pieces_bytes(&self) -> u64 {
        self.batches() as u64 * self.buckets as u64 * self.piece_bytes() as u64
    }

    /// The length of the copy of a table of this many keys. Bins without a label are left out.
    pub fn copy_bytes(&self, keys: u64) -> u64 {
        (if self.is_labelled { keys.min(self.bins.into()) } else { self.bins.into() }) * self.entry_bytes() as u64
    }

    /// All that a set-up sends and receives.
    pub fn traffic(&self, keys: u64) -> u64 {
        u64::from(self.bins) * self.bin_bytes as u64 + 2 * self.pieces_bytes() + self.copy_bytes(keys)
    }

    /// Pass 1: a batch's piece for each bucket.
    pub fn scatter(&self, keys: &CopyKeys, batch: usize, bins: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        check_length("a batch", bins.len(), self.batch_bytes(batch))?;
        let (bins, first): (Vec<&[u8]>, _) = (bins.chunks(self.bin_bytes).collect(), batch * self.batch_bins);
        let mut tags = vec![Ok(None); bins.len()];
        parallel::for_each(tags.chunks_mut(TASK).enumerate(), |(task, tags)| {
            for (index, tag) in (task * TASK..).zip(tags) {
                *tag = match bins[index].split_first_chunk::<ELEMENT>().filter(|_| self.is_labelled) {
                    None => Ok(Some(keys.tag(position_of((first + index) as u32)))),
                    Some((label, _)) if *label == [0; ELEMENT] => Ok(None),
                    Some((label, _)) => blind::tag_of(label, &keys.exponent).map(Some),
                };
            }
        });

        let stride = self.name_bytes() + self.content_bytes();
        let mut pieces: Vec<Vec<u8>> = (0..self.buckets).map(|_| Vec::with_capacity(self.piece_bytes())).collect();
        for ((number, bin), tag) in (first as u32..).zip(bins).zip(tags) {
            let Some(tag) = tag? else { continue };
            let piece = &mut pieces[KeyHash(tag).part_of(self.buckets)];
            piece.extend(&(if self.is_labelled { tag } else { position_of(number) })[..self.name_bytes()]);
            piece.extend(&bin[self.bin_bytes - self.content_bytes()..]);
        }
        if pieces.iter().any(|piece| piece.len() > self.room * stride) {
            return Err(Error::Overflow);
        }
        parallel::for_each(pieces.iter_mut().enumerate(), |(bucket, piece)| {
            let count = (piece.len() / stride) as u32;
            piece.resize(self.room * stride, 0);
            piece.extend(count.to_le_bytes());
            // Only 64 GiB are too much to encrypt, and the daemon would refuse a piece without its tag.
            keys.first_pass.encrypt_in_place(&nonce(batch, bucket), &[], piece).unwrap_or_else(|_| piece.clear());
        });
        Ok(pieces)
    }

    /// Pass 2: a bucket's entries, from its piece of each batch.
    pub fn gather(&self, keys: &CopyKeys, bucket: usize, mut pieces: Vec<Vec<u8>>) -> Result<Vec<u8>, Error> {
        parallel::for_each(pieces.iter_mut().enumerate(), |(batch, piece)| {
            keys.first_pass.decrypt_in_place(&nonce(batch, bucket), &[], piece).unwrap_or_else(|_| piece.clear());
        });
        let mut bins = Vec::new();
        for piece in &pieces {
            let (listed, count) = piece.split_last_chunk().ok_or(Error::Undecryptable)?;
            for bin in
                listed.chunks_exact(self.name_bytes() + self.content_bytes()).take(u32::from_le_bytes(*count) as usize)
            {
                let ((name, content), mut tag) = (bin.split_at(self.name_bytes()), [0; TAG]);
                tag[..name.len()].copy_from_slice(name);
                bins.push((u128::from_be_bytes(if self.is_labelled { tag } else { keys.tag(tag) }), content));
            }
        }
        bins.sort_unstable_by_key(|(tag, _)| *tag);

        let mut entries = vec![0; bins.len() * self.entry_bytes()];
        parallel::for_each(bins.chunks(TASK).zip(entries.chunks_mut(TASK * self.entry_bytes())), |(bins, entries)| {
            for ((tag, content), entry) in bins.iter().zip(entries.chunks_mut(self.entry_bytes())) {
                let (tag, (text, authentication)) = (tag.to_be_bytes(), entry.split_at_mut(TAG + content.len()));
                text[..TAG].copy_from_slice(&tag);
                text[TAG..].copy_from_slice(content);
                match keys.stored.encrypt_inout_detached(&keys.nonce(&tag), &[], (&mut text[TAG..]).into()) {
                    Ok(made) => authentication.copy_from_slice(&made),
                    Err(_) => text.fill(0),
                }
            }
        });
        Ok(entries)
    }
}

fn nonce(batch: usize, bucket: usize) -> Nonce {
    bytemuck::cast::<_, [u8; 12]>([batch as u32, bucket as u32, 0].map(u32::to_le_bytes)).into()
}
