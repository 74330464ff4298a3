//! The client's side: two queries of `simple`, each with its own secret.

use std::sync::Arc;

use sotto_kernels::Kernel;
use zeroize::Zeroizing;

use super::Double;
use crate::error::check_length;
use crate::layout::mask_if_equal;
use crate::record::Record;
use crate::scheme::{PendingAnswer, PreparedQuery, Retrieved, ScanClient, ShardHint};
use crate::simple::{HINT_BITS, SCALE_BITS, answer_bytes, client as level, rounding};
use crate::{Error, KeyHash, Layout};

pub(super) struct Client {
    kernel: Kernel,
    layout: Arc<Layout>,
    second_rows: usize,
    first: level::Client,
    second: level::Client,
}

impl Client {
    pub fn new(Double { first, second }: &Double, kernel: Kernel, hint: Vec<ShardHint>) -> Result<Self, Error> {
        Ok(Self {
            kernel,
            layout: first.layout.clone(),
            second_rows: second.layout.rows(),
            first: level::Client::without_hint(kernel, first.layout.clone(), first.matrix.clone()),
            second: level::Client::new(kernel, second.layout.clone(), second.matrix.clone(), vec![hint])?,
        })
    }

    fn prepare_concrete(&self, count: usize) -> Result<impl Iterator<Item = Prepared>, Error> {
        let levels = self
            .first
            .prepare_concrete(0..0, count)?
            .into_iter()
            .zip(self.second.prepare_concrete(0..self.second_rows, count)?);
        Ok(levels.map(|(first, second)| Prepared {
            kernel: self.kernel,
            layout: self.layout.clone(),
            second_rows: self.second_rows,
            first,
            second,
        }))
    }
}

impl ScanClient for Client {
    fn prepare(&self, count: usize) -> Result<Vec<Box<dyn PreparedQuery>>, Error> {
        Ok(self.prepare_concrete(count)?.map(|prepared| Box::new(prepared) as _).collect())
    }

    fn decode(&self, retrieved: Retrieved) -> Result<Option<Record<Vec<u8>>>, Error> {
        self.layout.read(&retrieved.key, &retrieved.bytes, &[])
    }
}

struct Prepared {
    kernel: Kernel,
    layout: Arc<Layout>,
    second_rows: usize,
    first: level::Prepared,
    second: level::Prepared,
}

impl Prepared {
    fn aim_concrete(self, key: &KeyHash) -> Result<(Vec<u8>, Pending), Error> {
        let Self { kernel, layout, second_rows, first, second } = self;
        let (mut query, _, first_secret) = first.aim_at(layout.columns_of(key).as_slice(), key)?;
        let (rest, second, _) = second.aim_at(&[layout.band_of(key, 0) as u32], key)?;
        query.extend(rest);
        Ok((query, Pending { kernel, layout, second_rows, key: *key, first_secret, second }))
    }
}

impl PreparedQuery for Prepared {
    fn aim(self: Box<Self>, key: &KeyHash) -> Result<(Vec<u8>, Box<dyn PendingAnswer>), Error> {
        self.aim_concrete(key).map(|(query, pending)| (query, Box::new(pending) as _))
    }
}

struct Pending {
    kernel: Kernel,
    layout: Arc<Layout>,
    second_rows: usize,
    key: KeyHash,
    first_secret: level::Secret,
    second: level::Pending,
}

impl Pending {
    /// For each row of the key's lane, its byte times 2^24, plus noise. It touches every lane alike.
    fn unmask(&self, answer: &[u8]) -> Result<Zeroizing<Vec<u32>>, Error> {
        let (rows, width) = (self.layout.rows(), self.layout.layers()[0].band_rows());
        check_length("the answer", answer.len(), answer_bytes(rows + self.second_rows))?;
        let (hint, mut masks) = (self.second.decrypt(answer, rows)?, Zeroizing::new(vec![0; width]));
        self.kernel.add_dots_u16(hint.as_chunks().0, &self.first_secret, &mut masks);

        let mut numbers = Zeroizing::new(
            masks.iter().map(|mask| (u32::from(*mask) << (32 - HINT_BITS)).wrapping_neg()).collect::<Vec<_>>(),
        );
        let wanted = self.layout.band_of(&self.key, 0) as u32;
        for lane in 0..rows / width {
            let mask = std::hint::black_box(mask_if_equal(lane as u32, wanted));
            for (row, number) in (lane * width..).zip(numbers.iter_mut()) {
                *number = number.wrapping_add(rounding::answer_at(answer, row) & mask);
            }
        }
        Ok(numbers)
    }
}

impl PendingAnswer for Pending {
    fn receive(self: Box<Self>, answer: &[u8]) -> Result<Retrieved, Error> {
        let bytes =
            self.unmask(answer)?.iter().map(|number| rounding::top_bits(*number, 32 - SCALE_BITS) as u8).collect();
        Ok(Retrieved { key: self.key, bytes: Zeroizing::new(bytes) })
    }
}

#[cfg(test)]
mod tests {
    use chacha20::ChaCha12Rng;
    use rand_core::{Rng, SeedableRng};
    use sotto_kernels::{Table, TableWriter};

    use super::*;
    use crate::fuse::{Arity, Geometry};
    use crate::scheme::{ScanScheme, Scheme, Stored};
    use crate::simple::{Simple, noise};
    use crate::{Layer, Seed};

    #[test]
    fn each_levels_noise_matches_its_bound_and_the_levels_share_nothing() {
        let (kernel, width, lanes, columns) = (Kernel::detect().unwrap(), 4, 256, 256);
        let layer = Layer { lane_width: width as u32, band_lanes: 1, band_seeds: vec![0; lanes] };
        let double =
            Double::new(Layout::new(Geometry::new(Arity::Four, 64, 4).unwrap(), vec![layer]).unwrap(), &Seed([1; 32]))
                .unwrap();
        let hint = |scheme: &Simple, table: Table<'_>| {
            let mut hint = Vec::new();
            scheme
                .finish_hint(kernel.multiply(&[table], scheme.columns(), scheme.hint_factor()).of_table(0), &mut hint);
            hint
        };
        let (mut bytes, mut transposed) = (vec![0; width * lanes * columns], vec![0; width * 2_560 * lanes]);
        ChaCha12Rng::from_seed([2; 32]).fill_bytes(&mut bytes);
        let first = Table::new(&bytes, width * lanes, columns).unwrap();
        TableWriter::new(&mut transposed, width * 2_560, lanes).unwrap().write_rows(0, &hint(&double.first, first));
        let second = Table::new(&transposed, width * 2_560, lanes).unwrap();
        let client = Client::new(
            &double,
            kernel,
            vec![ShardHint { rows: hint(&double.second, second).into(), spill: Default::default() }],
        );

        let mut noises = [Vec::new(), Vec::new()];
        for (number, prepared) in (0u32..).zip(client.unwrap().prepare_concrete(600).unwrap()) {
            let key = Seed([3; 32]).hash_key(&number.to_le_bytes());
            let (query, pending) = prepared.aim_concrete(&key).unwrap();
            let shards = [(0, &bytes), (1, &transposed)].map(|(level, body)| Stored {
                place: level,
                level,
                rows: 0..body.len() / 256,
                body,
            });
            let answer = double.answer(kernel, &shards, &[&query]).unwrap().remove(0);
            noises[0].extend(pending.unmask(&answer).unwrap().iter().copied());
            noises[1].extend(pending.second.unmask(&answer, width * lanes).take(20));
            let expected = pending.layout.extract(&key, width, 0, 0, &first).unwrap();
            assert_eq!(*Box::new(pending).receive(&answer).unwrap().bytes, expected);
            // With one secret and one matrix, the levels' numbers would differ by only their errors.
            let (one, other) = query.split_at(double.first.query_bytes());
            let [one, other] = [one, other].map(|query| double.first.read_query(query).unwrap());
            assert!(
                one.iter().zip(other).filter(|(a, b)| (a.wrapping_sub(*b) as i32).unsigned_abs() < 1 << 10).count() < 4
            );
        }
        for noises in noises {
            let square = noises.iter().map(|number| f64::from((number << 8) as i32 >> 8).powi(2)).sum::<f64>()
                / noises.len() as f64;
            // Seven standard errors.
            assert!((square.sqrt() / noise::deviation(256) - 1.0).abs() < 0.1, "{}", square.sqrt());
        }
        assert!(
            !crate::double::is_within_bound(1 << 20, 1 << 22, 1) && crate::double::is_within_bound(1 << 20, 1 << 20, 4)
        );
    }
}
