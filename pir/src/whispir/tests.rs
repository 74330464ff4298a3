use chacha20::ChaCha12Rng;
use rand_core::{Rng, SeedableRng};

use super::client::Client;
use super::expansion::Generator;
use super::*;
use crate::Layer;
use crate::form::Form;
use crate::fuse::{Arity, Geometry};
use crate::plan::{Class, PlanError};
use crate::scheme::PendingAnswer;

#[test]
fn the_generators_and_rotations_are_those_of_the_papers_table_1() {
    let published = [
        (4_096, [(2_269, 386_048), (5_513, 113_664), (5_777, 20_736), (7_713, 7_168), (65, 2_496), (129, 192)]),
        (8_192, [(9_193, 506_880), (13_969, 91_136), (14_881, 22_784), (14_401, 5_120), (129, 448), (257, 192)]),
    ];
    for (degree, row) in published {
        let ours = [2_048, 1_024, 512, 256, 128, 64].map(|span| Generator::best(degree, span).unwrap());
        assert_eq!(ours.map(|generator| (generator.exponent, generator.rotations())), row);
    }
}

/// Random buckets, in two shards, with the rotations last.
struct Built {
    scheme: Whispir,
    buckets: Vec<Vec<u8>>,
    shards: Vec<(usize, Range<usize>, Vec<u8>)>,
}

impl Built {
    fn new(arity: Arity, [width, bands, chunks, span, digits]: [u32; 5]) -> Self {
        let (kernel, height) = (Kernel::detect().unwrap(), chunks as usize * CHUNK_BYTES);
        let layer = Layer { lane_width: height as u32, band_lanes: 1, band_seeds: vec![0; bands as usize] };
        let layout =
            Layout::of_form(Geometry::new(arity, width, arity as u32).unwrap(), vec![layer], Form::Buckets, 0).unwrap();
        let (shape, seed) = (
            Shape {
                ways: arity as usize,
                width: width as usize,
                bands: bands as usize,
                chunks: chunks as usize,
                tuning: Tuning { span, digits },
            },
            Seed([1; 32]),
        );
        // Not through `new`, so that a shape can be too noisy for it.
        let scheme = Whispir { layout: Arc::new(layout), shape, seed };
        let room = |level, rows| {
            scheme
                .extent(level, rows)
                .map(|extent| (vec![0; extent.rows * extent.columns], extent.needed_by_writers))
                .unwrap()
        };
        let (mut rotations, needed) = room(1, 0);
        scheme.precompute(kernel, &mut rotations);

        let (mut buckets, mut random) =
            (vec![vec![0; shape.columns() * height]; shape.bands], ChaCha12Rng::from_seed([2; 32]));
        buckets.iter_mut().for_each(|band| random.fill_bytes(band));
        let shard = |bands: Range<usize>| {
            let (rows, mut body) = (bands.start * height..bands.end * height, room(0, bands.len() * height).0);
            let mut write = scheme.writer(kernel, rows.clone(), &rotations[..needed], &mut body).unwrap();
            buckets[bands].iter().enumerate().for_each(|(band, buckets)| write(band * height, buckets));
            drop(write);
            (0, rows, body)
        };
        let shards = [shard(0..1), shard(1..shape.bands)].into_iter().chain([(1, 0..0, rotations)]).collect();
        Self { scheme, buckets, shards }
    }

    fn stored(&self) -> Vec<Stored<'_>> {
        self.shards
            .iter()
            .map(|(level, rows, body)| Stored { place: 0, level: *level, rows: rows.clone(), body })
            .collect()
    }

    fn ask(&self, kernel: Kernel, number: u8) -> (Vec<u8>, client::Pending, Vec<u8>) {
        let (key, layout) = (Seed([3; 32]).hash_key(&[number]), &self.scheme.layout);
        let (query, pending) =
            Client::new(kernel, self.scheme.clone()).prepare_concrete().unwrap().aim_concrete(&key).unwrap();
        let band: Vec<_> =
            self.buckets[layout.band_of(&key, 0)].chunks(self.scheme.shape.chunks * CHUNK_BYTES).collect();
        (
            query,
            pending,
            layout.columns_of(&key).as_slice().iter().flat_map(|bucket| band[*bucket as usize]).copied().collect(),
        )
    }
}

#[test]
fn every_kernel_reads_a_keys_buckets_whole_in_parts_and_in_regions() {
    let built = Built::new(Arity::Two, [6, 5, 3, 8, 5]);
    let (scheme, shards) = (&built.scheme, built.stored());
    for kernel in Kernel::available() {
        let asked: Vec<_> = (0..5).map(|number| built.ask(kernel, number)).collect();
        let queries: Vec<&[u8]> = asked.iter().map(|(query, ..)| &query[..]).collect();
        let answers = scheme.answer(kernel, &shards, &queries).unwrap();
        let part = |shard: usize, rows| {
            scheme.scan(&kernel, &[shards[shard].clone(), shards[2].clone()], rows, &queries[..1]).unwrap().remove(0)
        };
        let region = |rows: Range<usize>| {
            let mut sums = part(0, rows.clone());
            scheme.add_sums(&mut sums, &part(1, rows));
            scheme.finish_answer(kernel, &sums)
        };
        assert!([region(0..1), region(1..3)].concat() == answers[0]);
        for ((_, pending, expected), answer) in asked.into_iter().zip(&answers) {
            assert!(*Box::new(pending).receive(answer).unwrap().bytes == expected, "{kernel:?}");
        }
        assert!(matches!(Box::new(built.ask(kernel, 0).1).receive(&answers[0]), Err(Error::Undecryptable)));
    }
}

#[test]
fn measured_noise_is_within_the_bound_and_near_it() {
    // In the first the rounding of the answer is all the noise, and in the others the product is much of it.
    let kernel = Kernel::detect().unwrap();
    for (numbers, least) in
        [([4, 2, 1, 2, 6], 0.9), ([32, 16, 1, 32, 4], 0.6), ([32, 32, 1, 64, 4], 0.6), ([64, 32, 1, 128, 5], 0.6)]
    {
        let (built, mut squares) = (Built::new(Arity::One, numbers), Vec::new());
        for number in 0..6 {
            let (query, pending, _) = built.ask(kernel, number);
            let answer = built.scheme.answer(kernel, &built.stored(), &[&query]).unwrap().remove(0);
            squares.extend(pending.evaluate(&answer).iter().map(|number| f64::from(*number as i16).powi(2)));
        }
        let (measured, bound) =
            ((squares.iter().sum::<f64>() / squares.len() as f64).sqrt(), noise::deviation(&built.scheme.shape));
        assert!((least..1.05).contains(&(measured / bound)), "{numbers:?}: {measured} of {bound}");
        assert!(least > 0.8 || (2_300.0..13_000.0).contains(&bound), "{numbers:?}: {bound}");
    }
}

#[test]
fn queries_share_no_secret_and_ciphertexts_no_uniform_half() {
    let (built, kernel) = (Built::new(Arity::One, [4, 2, 1, 2, 5]), Kernel::detect().unwrap());
    let read = || message::read_query(&built.scheme.shape, &built.ask(kernel, 1).0).unwrap();
    let polys = [read(), read()].concat();
    // With the same of both, two ciphertexts would differ by little in nearly every coefficient.
    for (index, one) in polys.iter().enumerate() {
        assert!(polys[..index].iter().all(|other| one.iter().zip(other).all(|(a, b)| a.abs_diff(*b) > 1 << 40)));
    }
}

#[test]
fn a_malformed_query_is_refused() {
    let built = Built::new(Arity::One, [4, 2, 1, 2, 5]);
    let (query, ..) = built.ask(Kernel::detect().unwrap(), 0);
    assert_eq!(built.scheme.check_query(&query), Ok(()));
    assert!(
        built.scheme.check_query(&query[1..]).is_err()
            && built.scheme.check_query(&[&query[..], &[0]].concat()).is_err()
    );
    for start in [0, query.len() - 16] {
        let mut bad = query.clone();
        bad[start..start + 16].fill(0xff);
        assert_eq!(built.scheme.check_query(&bad), Err(Error::Malformed("a ciphertext")));
    }
}

#[test]
fn the_plan_for_a_gibibyte_takes_under_a_megabyte_and_traffic_trades_against_time() {
    for (count, longest) in [(1 << 20, 1_038), (1 << 25, 46)] {
        let sizes = |most| {
            let plan = plan(&[Class { longest, count, bytes: count * u64::from(longest) }], most, 0)?;
            let scheme = plan.method.scheme(plan.layout().unwrap(), &Seed([0; 32])).unwrap();
            let stored: usize =
                [0, 1].map(|level| scheme.extent(level, plan.rows()).unwrap().rows * ROW_BYTES).iter().sum();
            Ok((scheme.query_bytes() + scheme.answer_bytes(), stored))
        };
        let Err(PlanError::TrafficTooLow { least }) = sizes(Some(0)) else { panic!() };
        let (usual, lean) = (sizes(None).unwrap(), sizes(Some(least)).unwrap());
        assert!(usual.0 <= 1_000_000 && usual.1 as u64 <= 11 * count * u64::from(longest), "{usual:?}");
        assert!(lean.0 as u64 == least && lean.0 < usual.0 && lean.1 > usual.1, "{lean:?}");
    }
}
