//! The packing as plain loops over integers. The fast code must give the same bits.
//!
//! This is InspiRING, the ring packing of InsPIRe (ePrint 2025/1352), with a single digit. All polynomials are modulo
//! X^D + 1 and Q, and g runs over the D odd numbers under 2D.
//!
//! 1. Row r is masked by the constant term of h_r·s. Summing any f(X^g) over all g leaves D times its constant term. So
//!    the polynomial whose coefficient r is the mask of row r equals Σ_g c_g·s(X^g), where c_g = Σ_r X^r·h_r(X^g) / D.
//! 2. A client can't download all D of the c_g. But the packing key is STEP·s(X^5) − w·s, up to its error. So a term
//!    c·s(X^(5g)) is about d·key(X^g) + d·w(X^g)·s(X^g), where the *digit* d is c / STEP, rounded. That moves the term
//!    from 5g to g, at the price of a multiple of the key, which the daemon can take away.
//! 3. Every g is 5^i or −5^i. So two *chains* of such steps move all terms to g = 1 and g = −1, and leave c₊ and c₋.
//! 4. What the daemon must take away is Σ_g d_g·key(X^g), which is linear in the key's coefficients. The matrix of its
//!    negative holds the pack's *entries*.

use sotto_kernels::parallel;

use super::STEP;
use super::poly::{DEGREE, MODULUS};

/// A polynomial's coefficients.
type Coefficients = Vec<i64>;

/// A pack, before it is turned into bytes.
pub(super) struct Pack {
    /// c₊ and c₋, modulo Q.
    pub masks: [Coefficients; 2],
    /// For each coefficient of the key, its entry in each row.
    pub entries_by_column: Vec<Coefficients>,
}

/// Packs the hints of exactly D rows, which are modulo 2^32.
pub(super) fn pack(hints: &[[i32; DEGREE]], key_mask: &[i64]) -> Pack {
    // Polynomial k has coefficient k of every row's hint, as the nearest like fraction of Q.
    let lift = |number: i32| (i128::from(number) * i128::from(MODULUS) + (1 << 31)).div_euclid(1 << 32) as i64;
    let hints_by_column: Vec<Coefficients> =
        (0..DEGREE).map(|k| hints.iter().map(|hint| lift(hint[k])).collect()).collect();

    let mut chains = [Chain::starting_at(1), Chain::starting_at(2 * DEGREE - 1)];
    parallel::for_each(&mut chains, |chain| chain.run(&hints_by_column, key_mask));

    // In key(X^g), the key's coefficient k stands at X^(k g).
    let mut entries_by_column = vec![vec![0; DEGREE]; DEGREE];
    parallel::for_each(entries_by_column.iter_mut().enumerate(), |(k, entries)| {
        for (g, digit) in chains.iter().flat_map(|chain| &chain.digits) {
            // X^D is −1, so a further shift by D gives the negative.
            add_shifted(entries, digit, k * g + DEGREE);
        }
    });
    Pack { masks: chains.map(|chain| chain.carry), entries_by_column }
}

/// One of the two chains.
struct Chain {
    /// Each g of the chain. Each is five times the one before it.
    exponents: Vec<usize>,
    /// What multiplies s(X^g), for the lowest g that the chain has come down to.
    carry: Coefficients,
    /// Each g but the last, with the digit that multiplies key(X^g).
    digits: Vec<(usize, Coefficients)>,
}

impl Chain {
    fn starting_at(first: usize) -> Self {
        let exponents = std::iter::successors(Some(first), |g| Some(5 * g % (2 * DEGREE))).take(DEGREE / 2).collect();
        Self { exponents, carry: Vec::new(), digits: Vec::new() }
    }

    fn run(&mut self, hints_by_column: &[Coefficients], key_mask: &[i64]) {
        let (last, others) = self.exponents.split_last().unwrap();
        self.carry = mask_of(hints_by_column, *last);
        for &g in others.iter().rev() {
            let digit: Coefficients = self.carry.iter().map(|number| (number + STEP / 2).div_euclid(STEP)).collect();
            let moved = product(&digit, &substituted(key_mask, g));
            let own = mask_of(hints_by_column, g);
            self.carry = own.iter().zip(moved).map(|(own, moved)| centred((own + moved).into())).collect();
            self.digits.push((g, digit));
        }
    }
}

/// c_g, which is Σ_r X^r·h_r(X^g) / D.
fn mask_of(hints_by_column: &[Coefficients], g: usize) -> Coefficients {
    // Q is 1 modulo D, so this is the inverse of D.
    let inverse_degree = i128::from(MODULUS - (MODULUS - 1) / DEGREE as i64);
    let mut sum = vec![0; DEGREE];
    for (k, column) in hints_by_column.iter().enumerate() {
        add_shifted(&mut sum, column, k * g);
    }
    sum.into_iter().map(|number| centred(i128::from(number) * inverse_degree)).collect()
}

/// Adds X^`shift` times `poly` to `sum`, over the integers. D terms under Q can't overflow.
fn add_shifted(sum: &mut [i64], poly: &[i64], shift: usize) {
    let (wrapped, moved) = sum.split_at_mut(shift % DEGREE);
    let (to_move, to_wrap) = poly.split_at(moved.len());
    let add = |sums: &mut [i64], terms: &[i64]| sums.iter_mut().zip(terms).for_each(|(a, b)| *a = a.wrapping_add(*b));
    let take = |sums: &mut [i64], terms: &[i64]| sums.iter_mut().zip(terms).for_each(|(a, b)| *a = a.wrapping_sub(*b));
    if (shift / DEGREE).is_multiple_of(2) {
        add(moved, to_move);
        take(wrapped, to_wrap);
    } else {
        take(moved, to_move);
        add(wrapped, to_wrap);
    }
}

/// f(X^g).
fn substituted(poly: &[i64], g: usize) -> Coefficients {
    let mut result = vec![0; DEGREE];
    for (k, number) in poly.iter().enumerate() {
        let power = k * g % (2 * DEGREE);
        result[power % DEGREE] = if power < DEGREE { *number } else { -number };
    }
    result
}

/// The product of two polynomials, term by term.
fn product(left: &[i64], right: &[i64]) -> Coefficients {
    let dot = |left: &[i64], right: &[i64]| {
        let terms = left.iter().zip(right.iter().rev()).map(|(left, right)| i128::from(*left) * i128::from(*right));
        terms.fold(0, i128::wrapping_add)
    };
    // The terms whose powers add up to D more than the wanted one have the other sign.
    (1..=DEGREE).map(|end| centred(dot(&left[..end], &right[..end]) - dot(&left[end..], &right[end..]))).collect()
}

/// The number between −Q/2 and Q/2 that equals this one modulo Q.
fn centred(number: i128) -> i64 {
    (number + i128::from(MODULUS / 2)).rem_euclid(MODULUS.into()) as i64 - MODULUS / 2
}
