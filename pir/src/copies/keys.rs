//! The secret keys of one client's copy, which name and encrypt its bins.

use aes::Aes256;
use aes::cipher::BlockCipherEncrypt;
use aes_gcm_siv::aead::Aead;
use aes_gcm_siv::{Aes256GcmSiv, KeyInit, Nonce};
use curve25519_dalek::Scalar;
use zeroize::Zeroizing;

use crate::blind;
use crate::error::Error;
use crate::key::{KeyHash, Seed};

/// The length of a *tag*, which is the name under which a copy holds a bin.
pub const TAG: usize = 16;
/// The number of bytes that encryption adds to a bin.
pub const AUTHENTICATION: usize = 16;

/// What a client asks its copy for: a bin's number or, in a chargeable table, a key's hash.
pub type Position = [u8; 16];

/// The position of the bin with this number.
pub fn position_of(bin: u32) -> Position {
    u128::from(bin).to_le_bytes()
}

/// The keys of one copy. They must never serve another set-up. [`super::Shuffle::keys`] makes them.
pub struct CopyKeys {
    /// Turns a position into its tag.
    permutation: Aes256,
    /// The client's exponent β, which takes the permutation's place in a chargeable table.
    pub(super) exponent: Zeroizing<Scalar>,
    /// Encrypts the pieces that the daemon holds between the two passes of the set-up.
    pub(super) piece_cipher: Aes256GcmSiv,
    /// Encrypts the bins of the finished copy.
    pub(super) bin_cipher: Aes256GcmSiv,
    is_labelled: bool,
}

impl CopyKeys {
    /// Derives the keys from a secret, for a table whose bins have labels or don't.
    pub(super) fn derive(secret: &Seed, is_labelled: bool) -> Self {
        Self {
            permutation: Aes256::new(&secret.derive("sotto pai permutation v1").0.into()),
            exponent: blind::exponent("sotto pai exponent v1", &secret.0),
            piece_cipher: Aes256GcmSiv::new(&secret.derive("sotto pai first pass v1").0.into()),
            bin_cipher: Aes256GcmSiv::new(&secret.derive("sotto pai copy v1").0.into()),
            is_labelled,
        }
    }

    /// The tag of a position in a table without labels.
    pub(super) fn tag(&self, position: Position) -> [u8; TAG] {
        let mut block = position.into();
        self.permutation.encrypt_block(&mut block);
        block.into()
    }

    /// The nonce that binds a bin to its tag. With labels it is zero: a client never learns the tag that goes with a
    /// label, and the record names its own key.
    pub(super) fn nonce(&self, tag: &[u8; TAG]) -> Nonce {
        std::array::from_fn(|index| if self.is_labelled { 0 } else { tag[index] }).into()
    }

    /// The bytes to send for a position: its tag or, in a chargeable table, H(k)^β.
    pub fn query(&self, position: Position) -> Vec<u8> {
        if self.is_labelled {
            blind::raise_key(&KeyHash(position), &self.exponent).into()
        } else {
            self.tag(position).into()
        }
    }

    /// Decrypts the bin in the answer for a position. A chargeable table's miss gives no bytes.
    pub fn open(&self, position: Position, answer: &[u8]) -> Result<Vec<u8>, Error> {
        if self.is_labelled && answer.is_empty() {
            return Ok(Vec::new());
        }
        self.bin_cipher.decrypt(&self.nonce(&self.tag(position)), answer).map_err(|_| Error::Undecryptable)
    }
}
