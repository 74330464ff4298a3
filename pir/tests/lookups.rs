//! Whole tables built in memory and read through real queries.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sotto_kernels::{Table, TableWriter};
use sotto_pir::band::Member;
use sotto_pir::fuse::Arity;
use sotto_pir::plan::{Class, Goals, Lengths, Plan, PlanError, Shape};
use sotto_pir::record::Record;
use sotto_pir::scheme::{ScanClient, ScanScheme, Scheme, ShardHint, Stored};
use sotto_pir::simple::{self, Simple};
use sotto_pir::{Error, Kernel, Layer, Layout, Seed, spill};

type Data = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

const SEED: Seed = Seed([9; 32]);

struct Built {
    plan: Plan,
    widened: usize,
    table: Vec<u8>,
    scheme: Simple,
    client: Box<dyn ScanClient>,
}

fn build(data: &Data, goals: &Goals, adjust: impl FnOnce(Plan) -> Plan) -> Built {
    let seal = |(key, value): (&Vec<u8>, &Option<Vec<u8>>)| {
        let (key, mut sealed) = (SEED.hash_key(key), Vec::new());
        value.as_deref().map_or(Record::Null, Record::Value).seal(&key, &mut sealed);
        (key, sealed)
    };
    let records: Vec<_> = data.iter().map(seal).collect();
    let lengths = Lengths::of(records.iter().map(|(_, sealed)| sealed.len() as u32));
    let mut plan = adjust(Plan::new(&lengths, goals).unwrap());

    let mut bands = vec![(Vec::new(), Vec::new()); plan.bands as usize];
    let mut spilled = Vec::new();
    for (key, sealed) in &records {
        if sealed.len() > plan.cut as usize {
            spill::append(&mut spilled, sealed);
        } else {
            let (members, records) = &mut bands[key.part_of(plan.bands as usize)];
            members.push(Member { key: *key, length: sealed.len() });
            records.push(&sealed[..]);
        }
    }
    assert_eq!(spilled.len() as u64, plan.spill_bytes);
    let mut widened = 0;
    let band_seeds = loop {
        match bands.iter().map(|(members, _)| plan.band(None).find_seed(members)).collect::<Option<Vec<u32>>>() {
            Some(seeds) => break seeds,
            None => (plan, widened) = (plan.widen().unwrap(), widened + 1),
        }
    };

    let (rows, columns) = (plan.rows(), plan.geometry.columns());
    let mut table = vec![0; Table::stored_len(rows, columns)];
    let mut writer = TableWriter::new(&mut table, rows, columns).unwrap();
    for (index, (members, records)) in bands.iter().enumerate() {
        let seeds = (band_seeds[index], Seed([index as u8; 32]));
        plan.band(None)
            .encode(members, records, seeds, |row, lane| writer.write_rows(index * plan.band_rows() + row, lane))
            .unwrap();
    }
    let layer = Layer { lane_width: plan.lane_width, band_lanes: plan.band_lanes, band_seeds };
    let scheme = Simple::new(Layout::new(plan.geometry, vec![layer]).unwrap(), &SEED).unwrap();
    let kernel = Kernel::detect().unwrap();
    let product = kernel.multiply(&[Table::new(&table, rows, columns).unwrap()], 0..columns, scheme.hint_factor());
    let mut hint = Vec::new();
    scheme.finish_hint(product.of_table(0), &mut hint);
    let client = scheme.client(kernel, vec![vec![ShardHint { rows: hint.into(), spill: spilled.into() }]]).unwrap();
    Built { plan, widened, table, scheme, client }
}

impl Built {
    fn get(&self, keys: &[&[u8]]) -> Vec<Result<Option<Record<Vec<u8>>>, Error>> {
        let prepared = self.client.prepare(keys.len()).unwrap();
        let aimed = prepared.into_iter().zip(keys).map(|(prepared, key)| prepared.aim(&SEED.hash_key(key)).unwrap());
        let (queries, pending): (Vec<_>, Vec<_>) = aimed.unzip();
        let table = Stored { place: 0, level: 0, rows: 0..self.plan.rows(), body: &self.table };
        let queries: Vec<&[u8]> = queries.iter().map(Vec::as_slice).collect();
        let answers = self.scheme.answer(Kernel::detect().unwrap(), &[table], &queries).unwrap();
        assert!(queries.iter().all(|query| query.len() == self.scheme.query_bytes()));
        assert!(answers.iter().all(|answer| answer.len() == self.scheme.answer_bytes()));
        pending
            .into_iter()
            .zip(answers)
            .map(|(pending, answer)| self.client.decode(pending.receive(&answer)?))
            .collect()
    }

    /// Looks up every `step`th key, and some that are absent.
    fn check(&self, data: &Data, step: usize) {
        let absent: Vec<Vec<u8>> = (0..8u8).map(|n| [b"\xffabsent key", &[n][..]].concat()).collect();
        let keys: Vec<&[u8]> = data.keys().step_by(step).chain(&absent).map(Vec::as_slice).collect();
        for keys in keys.chunks(256) {
            for (key, found) in keys.iter().zip(self.get(keys)) {
                let expected = data.get(*key).map(|value| value.clone().map_or(Record::Null, Record::Value));
                assert!(found == Ok(expected), "key {key:?} in {:?}", self.plan);
            }
        }
    }
}

fn numbered(count: usize, length: impl Fn(usize) -> usize) -> Data {
    let value = |n: usize| (0..length(n)).map(|index| (n * 31 + index * (n % 5)) as u8).collect();
    (0..count).map(|n| (n.to_string().into_bytes(), Some(value(n)))).collect()
}

fn all_goals() -> impl Iterator<Item = Goals> {
    let goals = |shape| [Arity::Three, Arity::Four].map(|arity| Goals { shape, arity, ..Goals::default() });
    [Shape::Balanced, Shape::Frodo].into_iter().flat_map(goals)
}

#[test]
fn tiny_tables_return_exactly_their_values() {
    for goals in all_goals() {
        for count in 0..=12 {
            let data = numbered(count, |n| n * 3);
            build(&data, &goals, |plan| plan).check(&data, 1);
        }
    }
}

#[test]
fn every_key_of_an_uneven_table_is_found() {
    let data = numbered(3_000, |n| if n % 500 == 7 { 9_000 } else { n * n % 211 });
    for goals in all_goals() {
        let built = build(&data, &goals, |plan| plan);
        assert!(built.plan.spill_bytes >= 6 * 9_000);
        built.check(&data, 1);
    }
}

#[test]
fn every_size_at_the_published_filters_bad_spot_builds() {
    let mut data = numbered(11_399, |_| 2);
    for count in 11_400..=11_600 {
        data.insert(format!("new {count}").into_bytes(), Some(vec![count as u8, 0]));
        for shape in [Shape::Frodo, Shape::Balanced] {
            let built = build(&data, &Goals { shape, arity: Arity::Three, ..Goals::default() }, |plan| plan);
            assert_eq!(built.widened, 0, "{count} keys");
            built.check(&data, 997);
        }
    }
}

#[test]
fn a_plan_that_is_too_narrow_widens_until_it_peels() {
    let data = numbered(2_000, |n| n % 40);
    let narrow = |plan: Plan| {
        let old = plan.geometry;
        let length = (old.segment_length() * 3 / 4).next_multiple_of(4);
        Plan { geometry: sotto_pir::fuse::Geometry::new(old.arity(), length, old.segments()).unwrap(), ..plan }
    };
    let built = build(&data, &Goals::default(), narrow);
    assert!(built.widened > 0);
    built.check(&data, 3);
}

#[test]
fn a_bit_flipped_in_the_mapped_table_never_changes_a_result() {
    let data = numbered(20, |_| 6);
    let mut built = build(&data, &Goals { shape: Shape::Frodo, ..Goals::default() }, |plan| plan);
    let mut errors = 0;
    for index in (0..built.table.len()).step_by(7) {
        built.table[index] ^= 1 << (index % 8);
        match built.get(&[b"3"]).remove(0) {
            Ok(found) => assert_eq!(found, data[&b"3"[..]].clone().map(Record::Value)),
            Err(_) => errors += 1,
        }
        built.table[index] ^= 1 << (index % 8);
    }
    assert!(errors > 50, "{errors}");
}

fn uniform(count: u64, longest: u32) -> Lengths {
    [Class { longest, count, bytes: count * u64::from(longest) }].into_iter().collect()
}

#[test]
fn the_plan_for_a_million_kibibytes_is_small() {
    let wide = uniform(1 << 20, 1_038);
    let plan = Plan::new(&wide, &Goals::default()).unwrap();
    assert!(plan.rows() * plan.geometry.columns() <= (1 << 30) / 4 * 5, "{plan:?}");
    assert!(plan.hint_bytes() <= 75_000_000, "{plan:?}");
    assert!(simple::query_bytes(plan.geometry.columns()) + simple::answer_bytes(plan.rows()) <= 230_000, "{plan:?}");
    let frodo = Plan::new(&wide, &Goals { shape: Shape::Frodo, ..Goals::default() }).unwrap();
    assert_eq!((frodo.bands, frodo.band_lanes), (1, 1));
    assert!(frodo.hint_bytes() <= 3_000_000);
    let once = Plan::new(&wide, &Goals { lookups: 1, ..Goals::default() }).unwrap();
    assert!(once.hint_bytes() < plan.hint_bytes() / 10);
}

#[test]
fn frodo_refuses_more_keys_than_one_lane_holds() {
    let goals = Goals { shape: Shape::Frodo, ..Goals::default() };
    assert_eq!(Plan::new(&uniform(1 << 22, 46), &goals), Err(PlanError::TooLarge));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(2), ..ProptestConfig::default() })]

    #[test]
    fn any_map_reads_back(
        data in prop::collection::btree_map(
            prop::collection::vec(any::<u8>(), 0..6),
            prop::option::weighted(0.9, prop_oneof![
                20 => prop::collection::vec(prop_oneof![Just(0u8), any::<u8>()], 0..40),
                1 => prop::collection::vec(any::<u8>(), 0..6_000),
            ]),
            0..150,
        ),
        goals in 0..4usize,
        lookups in prop_oneof![Just(1), Just(500), Just(1_000_000)],
    ) {
        build(&data, &Goals { lookups, ..all_goals().nth(goals).unwrap() }, |plan| plan).check(&data, 1);
    }

    #[test]
    fn the_least_hint_named_is_the_least(
        classes in prop::collection::vec((13..200_000u32, 1..300_000u64), 1..4),
        goals in 0..4usize,
    ) {
        let lengths: Lengths = classes.iter().flat_map(|(length, count)| uniform(*count, *length).classes().next()).collect();
        let plan = |max_hint| Plan::new(&lengths, &Goals { max_hint, ..all_goals().nth(goals).unwrap() });
        let Err(PlanError::HintTooSmall { least }) = plan(0) else { panic!("{:?}", plan(0)) };
        prop_assert_eq!(plan(least).unwrap().hint_bytes(), least);
        prop_assert_eq!(plan(least - 1), Err(PlanError::HintTooSmall { least }));
    }
}

#[test]
fn the_plans_for_very_large_sets_are_small() {
    let set = |bytes| Goals { form: sotto_pir::form::Form::Fingerprints(bytes), ..Goals::default() };
    for bytes in [1, 2, 4] {
        let plan = Plan::new(&uniform(1 << 24, 13), &set(bytes)).unwrap();
        assert!(plan.rows() * plan.geometry.columns() <= (usize::from(bytes) << 24) / 10 * 13, "{plan:?}");
    }
    let double =
        |keys| Plan::new(&uniform(keys, 13), &Goals { scheme: sotto_pir::SchemeName::Double, ..set(1) }).unwrap();
    let (one, ten) = (double(900_000_000), double(9_000_000_000));
    assert!(one.rows() * one.geometry.columns() > 1_000_000_000 && one.traffic(u64::MAX) <= 345_000, "{one:?}");
    assert!(one.hint_bytes() <= 6_600_000 && ten.hint_bytes() <= 6_600_000);
}
