//! The variance of the noise that a finished pack adds to each of its rows.
//!
//! Given the pack, that noise is linear in the secret s and in the packing key's error. This works out both sets of
//! factors from the bytes that will be stored, and from nothing else that the packing has computed. So it also checks
//! the packing against the row hints: a wrong bit of an entry, or of c₊ or c₋ above their lowest few, makes some
//! variance far too large.

use sotto_kernels::{Kernel, Table};

use super::poly::{DEGREE, Poly, coefficient, fraction_of_modulus};
use super::public::PublicPolys;
use super::{EXTRA_COLUMNS, STEP, message, noise};
use crate::error::Error;

/// For each row of a pack, the variance of what the pack adds to its noise, in units of 2^-32 of the modulus.
pub(super) fn row_variances(
    kernel: Kernel,
    public: &PublicPolys,
    hints: &[[i32; DEGREE]],
    extra: &Table<'_>,
    pack_hint: &[u8],
) -> Result<Vec<f64>, Error> {
    let [plus, minus] = message::read_pack_hint(pack_hint)?.map(|mask| mask.map(i64::from));
    let mut conjugate_key_mask = Poly::from_wide(kernel, public.key_mask());
    conjugate_key_mask.conjugate();

    let mut variances = Vec::new();
    let mut bytes = vec![0; EXTRA_COLUMNS];
    for (row, hint) in hints.iter().enumerate() {
        extra.read_row(row, 0, &mut bytes);
        let entries: [i64; DEGREE] = std::array::from_fn(|index| message::entry_of(bytes.as_chunks().0[index]));
        let hint = hint.map(i64::from);
        let mut through_mask = Poly::ZERO;
        through_mask.add_product(kernel, &Poly::from_wide(kernel, entries), &conjugate_key_mask);

        // The noise is (h·s)[0] + entries·key − (c₊·s)[row] − (c₋·s(X^−1))[row], where key is STEP·s(X^5) − w·s + e′.
        let row = row as isize;
        let mut secret_squares = 0.0;
        for (power, through_mask) in (0..).zip(through_mask.take_coefficients(kernel)) {
            let through_key = fraction_of_modulus(STEP * coefficient(&entries, 5 * power) - through_mask) >> 32;
            let unmasked =
                coefficient(&hint, -power) - coefficient(&plus, row - power) - coefficient(&minus, row + power);
            // All but the rounding cancels, modulo 2^32.
            let factor = f64::from((unmasked + through_key as i64) as i32);
            secret_squares += factor * factor;
        }
        let entry_squares: f64 = entries.iter().map(|entry| (entry * entry) as f64).sum();
        variances.push(noise::pack_variance(secret_squares, entry_squares));
    }
    Ok(variances)
}
