//! What every scheme in the list declares must agree with itself. A new scheme is tested here without a further line.

use sotto_pir::plan::{Goals, HINT_HEADER, Lengths};
use sotto_pir::scheme::{Body, Origin, Protocol, Public, Scheme, ShardSpec};
use sotto_pir::{Plan, SchemeName, Seed};

/// A base for many short records, with its scheme and its shards.
fn base(name: SchemeName) -> (Plan, Box<dyn Scheme>, Vec<ShardSpec>) {
    let plan = name.plan(&Lengths::uniform(10_000_000, 20), &Goals::default(), 0).unwrap();
    let scheme = plan.settings.scheme(plan.shape.layout().unwrap(), &Seed([1; 32])).unwrap();
    let shards = scheme.shards(0, &plan.shape.band_shards(0)).unwrap();
    (plan, scheme, shards)
}

#[test]
fn a_schemes_name_reads_back() {
    for name in SchemeName::ALL {
        assert_eq!(name.name().parse(), Ok(*name));
    }
}

#[test]
fn the_shards_of_bands_come_first_and_every_other_can_be_made() {
    for name in SchemeName::ALL {
        let (plan, scheme, shards) = base(*name);
        let band_shards = plan.shape.band_shards(0);
        let (of_bands, derived) = shards.split_at(band_shards.len());
        assert_eq!(of_bands.iter().filter_map(ShardSpec::band_rows).collect::<Vec<_>>(), band_shards, "{name}");
        assert!(derived.iter().filter(|shard| shard.is_needed_by_every_scan()).count() <= 1, "{name}");
        for shard in derived {
            assert!(shard.is_derived() && scheme.derivation(shard).is_some(), "{name}");
            match &shard.origin {
                Origin::HintRows { rows } => {
                    assert!(rows.end <= plan.shape.rows(), "{name}");
                    assert!(of_bands.iter().all(|shard| scheme.hint_product(shard).is_some()), "{name}");
                }
                Origin::Seed { writers_need } => assert!(*writers_need as u64 <= shard.body.bytes(), "{name}"),
                Origin::Bands { .. } => panic!("{name} has bands among its derived shards"),
            }
        }
        for shard in &shards {
            let product = scheme.hint_product(shard);
            assert!(product.is_none() || matches!(shard.body, Body::Panels { .. }), "{name}");
            if let Public::RowHints { row_bytes } = shard.public {
                assert_eq!(product.map(|product| product.row_bytes()), Some(row_bytes), "{name}");
            }
        }
    }
}

#[test]
fn capabilities_agree_with_what_a_scheme_provides() {
    for name in SchemeName::ALL {
        let (plan, scheme, shards) = base(*name);
        let capabilities = name.capabilities();
        assert_eq!(capabilities.fuse_filters, plan.costs().is_some(), "{name}");
        assert_eq!(capabilities.fuse_filters, !plan.shape.form.has_bins(), "{name}");
        assert_eq!(capabilities.layers, name.layer_planner(plan.shape.geometry).is_some(), "{name}");
        assert_eq!(capabilities.spill, name.cost_model().is_some_and(|model| !model.needs_single_lanes()), "{name}");
        assert!(capabilities.spill || !capabilities.layers, "{name}");
        assert_eq!(capabilities.gpu, scheme.hint_product(&shards[0]).is_some(), "{name}");
        assert_eq!(capabilities.readable_records, matches!(shards[0].body, Body::Panels { .. }), "{name}");
        assert_eq!(capabilities.copies, matches!(scheme.protocol(), Protocol::Copies(_)), "{name}");
        if capabilities.batch {
            assert!(scheme.scanning().unwrap().region_bytes(&(0..plan.shape.band_rows())).is_some(), "{name}");
        }
    }
}

#[test]
fn a_cost_model_gives_the_sizes_that_the_scheme_has() {
    let mut compared = 0;
    for name in SchemeName::ALL {
        let (plan, scheme, shards) = base(*name);
        let Some(costs) = plan.costs() else { continue };
        let downloads = shards.iter().filter(|shard| shard.public != Public::Nothing);
        let hint_bytes: u64 = downloads.map(|shard| HINT_HEADER as u64 + shard.public_bytes()).sum();
        let table_bytes: usize = shards.iter().map(|shard| shard.body.rows() * shard.body.row_bytes()).sum();
        assert_eq!(costs.footprint.hint_bytes, hint_bytes, "{name}");
        assert_eq!(costs.footprint.table_bytes, table_bytes as u64, "{name}");
        assert_eq!(costs.message_bytes, (scheme.query_bytes() + scheme.answer_bytes()) as u64, "{name}");
        compared += 1;
    }
    assert!(compared >= 2);
}
