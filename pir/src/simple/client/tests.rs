use chacha20::ChaCha12Rng;
use rand_core::{Rng, SeedableRng};
use sotto_kernels::Table;

use super::*;
use crate::fuse::{Arity, Geometry};
use crate::key::{KeyHash, Seed};
use crate::layout::Layer;
use crate::lwe;
use crate::scheme::{HintProduct, MappedShard, ScanScheme, Scheme};
use crate::simple::{Simple, noise};

/// A table of uniform bytes, as masking leaves a real one, with its scheme and client.
fn uniform_table(rows: usize, columns: usize) -> (Vec<u8>, Simple, Client) {
    let kernel = Kernel::detect().unwrap();
    let geometry = Geometry::new(Arity::Four, columns as u32 / 4, 4).unwrap();
    let layer = Layer { lane_width: rows as u32, band_lanes: 1, band_seeds: vec![0] };
    let scheme = Simple::new(Layout::new(geometry, vec![layer]).unwrap(), &Seed([1; 32])).unwrap();
    let mut bytes = vec![0; Table::stored_len(rows, columns)];
    ChaCha12Rng::from_seed([2; 32]).fill_bytes(&mut bytes);
    let product = scheme.multiply(kernel, &[Table::new(&bytes, rows, columns).unwrap()], 0..columns).unwrap();
    let mut hint = Vec::new();
    scheme.finish(&product, &mut hint);
    let hints = vec![vec![ShardHint { rows: hint.into(), spill: Default::default() }]];
    let client = Client::new(kernel, scheme.layout.clone(), scheme.matrix.clone(), hints).unwrap();
    (bytes, scheme, client)
}

/// The whole table as a single shard.
fn one_shard<'a>(scheme: &Simple, body: &'a [u8]) -> MappedShard<'a> {
    let spec = scheme.shards(0, std::slice::from_ref(&(0..scheme.rows()))).unwrap().remove(0);
    MappedShard { place: 0, spec, body }
}

#[test]
fn measured_noise_matches_the_bound() {
    // At the second size the table's own term is a fifth of the variance, so leaving out the error would show.
    for (rows, columns, queries) in [(1_024, 4_608, 32), (160, 400_000, 64)] {
        let (bytes, scheme, client) = uniform_table(rows, columns);
        let mut noises = Vec::new();
        for prepared in client.blank_queries(0..rows, queries).unwrap() {
            let (query, answer_key) = prepared.pick_key(&KeyHash([5; 16])).unwrap();
            let answer = scheme.answer(client.kernel, &[one_shard(&scheme, &bytes)], &[&query]).unwrap().remove(0);
            noises.extend(answer_key.unmask(&answer, 0).map(|number| f64::from(lwe::noise_in(number))));
        }
        let measured = (noises.iter().map(|noise| noise * noise).sum::<f64>() / noises.len() as f64).sqrt();
        let mean = noises.iter().sum::<f64>() / noises.len() as f64;
        // Secrets are never seeded. Both limits are more than six standard errors away.
        assert!((measured / noise::deviation(columns) - 1.0).abs() < 0.05, "{columns} columns: {measured}");
        assert!(mean.abs() < 0.1 * measured, "{columns} columns: mean {mean}");
    }
}

#[test]
fn the_bound_ends_near_two_million_columns() {
    assert!(noise::is_within_bound(1 << 21, 1_038));
    assert!(!noise::is_within_bound(1 << 21, 1 << 20));
    assert!(!noise::is_within_bound(3 << 20, 16));
    let geometry = Geometry::new(Arity::Four, 1 << 19, 4).unwrap();
    let layer = Layer { lane_width: 1 << 20, band_lanes: 1, band_seeds: vec![0] };
    assert!(Simple::new(Layout::new(geometry, vec![layer]).unwrap(), &Seed([0; 32])).is_err());
}

#[test]
fn a_prepared_query_from_another_process_is_refused() {
    let (_, _, client) = uniform_table(16, 16);
    let mut prepared = client.blank_queries(0..16, 1).unwrap().remove(0);
    prepared.process += 1;
    assert!(matches!(prepared.pick_key(&KeyHash([0; 16])), Err(Error::Forked)));
}

#[test]
fn two_queries_for_one_key_share_nothing() {
    let (_, scheme, client) = uniform_table(16, 8_192);
    let aim = |prepared: BlankQuery| scheme.read_query(&prepared.pick_key(&KeyHash([5; 16])).unwrap().0).unwrap();
    let together = client.blank_queries(0..16, 2).unwrap();
    let queries: Vec<_> = together.into_iter().chain(client.blank_queries(0..16, 1).unwrap()).map(aim).collect();
    for other in &queries[1..] {
        // With a shared secret, the difference would be just the small difference of the errors.
        let differences = queries[0].iter().zip(other).map(|(a, b)| a.wrapping_sub(*b));
        let ones: Vec<usize> = (0..32).map(|bit| differences.clone().filter(|d| d >> bit & 1 == 1).count()).collect();
        assert!(ones.iter().all(|count| count.abs_diff(4_096) < 350), "{ones:?}");
        assert!(differences.filter(|d| (*d as i32).unsigned_abs() < 1 << 12).count() < 8);
    }
}

#[test]
fn the_answer_to_another_query_is_an_error_and_not_a_miss() {
    let (bytes, scheme, client) = uniform_table(512, 64);
    // The second and third queries are made from the matrix that the client has kept.
    let aim = || client.prepare(1).unwrap().remove(0).aim(&KeyHash([5; 16])).unwrap();
    let (first, right) = aim();
    let (_, wrong) = aim();
    let (third, from_kept_matrix) = aim();
    let answers = scheme.answer(client.kernel, &[one_shard(&scheme, &bytes)], &[&first, &third]).unwrap();
    assert!(right.receive(&answers[0]).is_ok() && from_kept_matrix.receive(&answers[1]).is_ok());
    assert!(matches!(wrong.receive(&answers[0]), Err(Error::Undecryptable)));
}
