//! Whole tables built in memory and read through real queries.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sotto_kernels::{Table, TableWriter};
use sotto_pir::band::Member;
use sotto_pir::fuse::Arity;
use sotto_pir::plan::{Goals, LayerShape, LayoutStyle, Lengths, PlanError};
use sotto_pir::record::Record;
use sotto_pir::scheme::{HintProduct, MappedShard, ScanClient, ScanScheme, Scheme, ShardHint};
use sotto_pir::simple::{self, Simple};
use sotto_pir::{Contents, Error, Kernel, Layer, Layout, Plan, SchemeName, Seed, TableKind, spill};

type Data = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

const SEED: Seed = Seed([9; 32]);

/// A table of `simple` in memory, with a client.
struct Sample {
    plan: LayerShape,
    widened: usize,
    table: Vec<u8>,
    scheme: Simple,
    client: Box<dyn ScanClient>,
}

fn build(data: &Data, goals: &Goals, adjust: impl FnOnce(LayerShape) -> LayerShape) -> Sample {
    let seal = |(key, value): (&Vec<u8>, &Option<Vec<u8>>)| {
        let key = SEED.hash_key(key);
        let mut sealed = Vec::new();
        value.as_deref().map_or(Record::Null, Record::Value).seal(&key, &mut sealed);
        (key, sealed)
    };
    let records: Vec<_> = data.iter().map(seal).collect();
    let lengths = Lengths::of(records.iter().map(|(_, sealed)| sealed.len() as u32));
    let mut plan = adjust(plan_simple(&lengths, goals).unwrap().shape);

    let mut bands = vec![(Vec::new(), Vec::new()); plan.bands as usize];
    let mut spilled = Vec::new();
    for (key, sealed) in &records {
        if sealed.len() > plan.cut as usize {
            spill::append(&mut spilled, sealed);
        } else {
            let (members, records) = &mut bands[key.range_of(plan.bands as usize)];
            members.push(Member { key: *key, length: sealed.len() });
            records.push(&sealed[..]);
        }
    }
    assert_eq!(spilled.len() as u64, plan.spill_bytes);
    let mut widened = 0;
    let band_seeds = loop {
        match bands.iter().map(|(members, _)| plan.band(None).find_seed(members)).collect::<Option<Vec<u32>>>() {
            Some(seeds) => break seeds,
            None => plan = plan.wider().unwrap(),
        }
        widened += 1;
    };

    let rows = plan.rows();
    let columns = plan.geometry.columns();
    let mut table = vec![0; Table::stored_len(rows, columns)];
    let mut writer = TableWriter::new(&mut table, rows, columns).unwrap();
    for (index, (members, records)) in bands.iter().enumerate() {
        let filler = Seed([index as u8; 32]);
        plan.band(None)
            .encode(members, records, band_seeds[index], filler, |row, lane| {
                writer.write_rows(index * plan.band_rows() + row, lane)
            })
            .unwrap();
    }
    let layer = Layer { lane_width: plan.lane_width, band_lanes: plan.band_lanes, band_seeds };
    let scheme = Simple::new(Layout::new(plan.geometry, vec![layer]).unwrap(), &SEED).unwrap();
    let kernel = Kernel::detect().unwrap();
    let product = scheme.multiply(kernel, &[Table::new(&table, rows, columns).unwrap()], 0..columns).unwrap();
    let mut hint = Vec::new();
    scheme.finish(&product, &mut hint);
    let client = scheme.client(kernel, vec![vec![ShardHint { rows: hint.into(), spill: spilled.into() }]]).unwrap();
    Sample { plan, widened, table, scheme, client }
}

impl Sample {
    fn get(&self, keys: &[&[u8]]) -> Vec<Result<Option<Record<Vec<u8>>>, Error>> {
        let prepared = self.client.prepare(keys.len()).unwrap();
        let aimed = prepared.into_iter().zip(keys).map(|(prepared, key)| prepared.aim(&SEED.hash_key(key)).unwrap());
        let (queries, pending): (Vec<_>, Vec<_>) = aimed.unzip();
        let spec = self.scheme.shards(0, std::slice::from_ref(&(0..self.plan.rows()))).unwrap().remove(0);
        let table = MappedShard { place: 0, spec, body: &self.table };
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
    let goals = |style| [Arity::Three, Arity::Four].map(|arity| Goals { style, arity, ..Goals::default() });
    [LayoutStyle::Balanced, LayoutStyle::Frodo].into_iter().flat_map(goals)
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
        let sample = build(&data, &goals, |plan| plan);
        assert!(sample.plan.spill_bytes >= 6 * 9_000);
        sample.check(&data, 1);
    }
}

#[test]
fn every_size_at_the_published_filters_bad_spot_builds() {
    let mut data = numbered(11_399, |_| 2);
    for count in 11_400..=11_600 {
        data.insert(format!("new {count}").into_bytes(), Some(vec![count as u8, 0]));
        for style in [LayoutStyle::Frodo, LayoutStyle::Balanced] {
            let sample = build(&data, &Goals { style, arity: Arity::Three, ..Goals::default() }, |plan| plan);
            assert_eq!(sample.widened, 0, "{count} keys");
            sample.check(&data, 997);
        }
    }
}

#[test]
fn a_plan_that_is_too_narrow_widens_until_it_peels() {
    let data = numbered(2_000, |n| n % 40);
    let narrow = |plan: LayerShape| {
        let old = plan.geometry;
        let length = (old.segment_length() * 3 / 4).next_multiple_of(4);
        LayerShape { geometry: sotto_pir::fuse::Geometry::new(old.arity(), length, old.segments()).unwrap(), ..plan }
    };
    let sample = build(&data, &Goals::default(), narrow);
    assert!(sample.widened > 0);
    sample.check(&data, 3);
}

#[test]
fn a_bit_flipped_in_the_mapped_table_never_changes_a_result() {
    let data = numbered(20, |_| 6);
    let mut sample = build(&data, &Goals { style: LayoutStyle::Frodo, ..Goals::default() }, |plan| plan);
    let mut errors = 0;
    for index in (0..sample.table.len()).step_by(7) {
        sample.table[index] ^= 1 << (index % 8);
        match sample.get(&[b"3"]).remove(0) {
            Ok(found) => assert_eq!(found, data[&b"3"[..]].clone().map(Record::Value)),
            Err(_) => errors += 1,
        }
        sample.table[index] ^= 1 << (index % 8);
    }
    assert!(errors > 50, "{errors}");
}

fn plan_simple(lengths: &Lengths, goals: &Goals) -> Result<Plan, PlanError> {
    SchemeName::Simple.plan(lengths, goals, 0)
}

fn hint_bytes(plan: Plan) -> u64 {
    plan.costs().unwrap().footprint.hint_bytes
}

#[test]
fn the_plan_for_a_million_kibibytes_is_small() {
    let wide = Lengths::uniform(1 << 20, 1_038);
    let plan = plan_simple(&wide, &Goals::default()).unwrap();
    assert!(plan.shape.rows() * plan.shape.geometry.columns() <= (1 << 30) / 4 * 5, "{plan:?}");
    assert!(hint_bytes(plan) <= 75_000_000, "{plan:?}");
    assert!(
        simple::query_bytes(plan.shape.geometry.columns()) + simple::answer_bytes(plan.shape.rows()) <= 230_000,
        "{plan:?}"
    );
    let frodo = plan_simple(&wide, &Goals { style: LayoutStyle::Frodo, ..Goals::default() }).unwrap();
    assert_eq!((frodo.shape.bands, frodo.shape.band_lanes), (1, 1));
    assert!(hint_bytes(frodo) <= 3_000_000);
    let once = plan_simple(&wide, &Goals { lookups: 1, ..Goals::default() }).unwrap();
    assert!(hint_bytes(once) < hint_bytes(plan) / 10);
}

#[test]
fn frodo_refuses_more_keys_than_one_lane_holds() {
    let goals = Goals { style: LayoutStyle::Frodo, ..Goals::default() };
    assert_eq!(plan_simple(&Lengths::uniform(1 << 22, 46), &goals), Err(PlanError::TooLarge));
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
        let lengths: Lengths = classes.iter().flat_map(|(length, count)| Lengths::uniform(*count, *length).classes().next()).collect();
        let plan = |max_hint| plan_simple(&lengths, &Goals { max_hint, ..all_goals().nth(goals).unwrap() });
        let Err(PlanError::HintTooSmall { least }) = plan(0) else { panic!("{:?}", plan(0)) };
        prop_assert_eq!(hint_bytes(plan(least).unwrap()), least);
        prop_assert_eq!(plan(least - 1), Err(PlanError::HintTooSmall { least }));
    }
}

#[test]
fn the_plans_for_very_large_sets_are_small() {
    let set = |bytes| Goals {
        kind: TableKind { contents: Contents::Fingerprints { bytes }, ..TableKind::default() },
        ..Goals::default()
    };
    for bytes in [1, 2, 4] {
        let plan = plan_simple(&Lengths::uniform(1 << 24, 13), &set(bytes)).unwrap();
        assert!(plan.shape.rows() * plan.shape.geometry.columns() <= (usize::from(bytes) << 24) / 10 * 13, "{plan:?}");
    }
    let double = |keys| SchemeName::Double.plan(&Lengths::uniform(keys, 13), &set(1), 0).unwrap();
    let one = double(900_000_000);
    let ten = double(9_000_000_000);
    assert!(
        one.shape.rows() * one.shape.geometry.columns() > 1_000_000_000
            && one.costs().unwrap().traffic(u64::MAX) <= 345_000,
        "{one:?}"
    );
    assert!(hint_bytes(one) <= 6_600_000 && hint_bytes(ten) <= 6_600_000);
}
