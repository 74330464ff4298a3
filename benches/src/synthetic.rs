//! Scans of tables that have a real plan's shape and made-up bytes. No scan's time depends on the bytes.

use serde_json::{Value, json};
use sotto_kernels::Kernel;
use sotto_pir::form::Form;
use sotto_pir::fuse::Arity;
use sotto_pir::plan::{Class, Goals, Plan, Shape};
use sotto_pir::record::Record;
use sotto_pir::scheme::{Scheme, Stored};
use sotto_pir::{SchemeName, Seed};
use sotto_schemas::objects;

use crate::{median, timed};

const ROUNDS: usize = 7;

/// A scheme, and each shard's level, rows and length.
type Planned = (Box<dyn Scheme>, Vec<(usize, std::ops::Range<usize>, usize)>);

fn plan(case: &Value) -> anyhow::Result<Planned> {
    let (count, value) =
        (case["keys"].as_u64().unwrap_or(0), vec![0; case["value_bytes"].as_u64().unwrap_or(0) as usize]);
    let longest = Record::Value(&value[..]).sealed_len() as u32;
    let goals = Goals {
        scheme: SchemeName::ALL
            .iter()
            .find(|(name, _)| case["scheme"] == *name)
            .map_or(SchemeName::Simple, |(_, scheme)| *scheme),
        shape: if case["layout"] == "frodo" { Shape::Frodo } else { Shape::Balanced },
        arity: if case["arity"] == 3 { Arity::Three } else { Arity::Four },
        max_traffic: case["max_traffic"].as_u64(),
        form: case["false_positive_bits"].as_u64().map_or(Form::Records, |bits| Form::Fingerprints(bits as u8 / 8)),
        ..Goals::default()
    };
    let plan = Plan::new(&[Class { longest, count, bytes: count * u64::from(longest) }].into_iter().collect(), &goals)?;
    let scheme = plan.method.scheme(plan.layout()?, &Seed([0; 32]))?;
    let rows = (0..plan.shards)
        .map(|shard| plan.bands_of(shard))
        .map(|bands| (0, bands.start as usize * plan.band_rows()..bands.end as usize * plan.band_rows()));
    let shard = |(level, rows): (usize, std::ops::Range<usize>)| {
        let extent = scheme.extent(level, rows.len())?;
        Some((
            level,
            if level == 0 { rows } else { 0..extent.rows },
            objects::table_len(&extent) as usize - objects::HEADER,
        ))
    };
    let shards = rows.chain([(1, 0..0)]).filter_map(shard).collect();
    Ok((scheme, shards))
}

/// The time of one query on one thread for each case of a JSON array. They take turns, in the same memory.
pub fn scans(cases: &str) -> anyhow::Result<Value> {
    let plans = serde_json::from_str::<Vec<Value>>(cases)?.iter().map(plan).collect::<anyhow::Result<Vec<_>>>()?;
    let bytes = |(_, shards): &Planned| shards.iter().map(|(.., length)| length).sum::<usize>();
    let mut memory = memmap2::MmapMut::map_anon(plans.iter().map(bytes).max().unwrap_or(1))?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    memory.fill(1);

    let (kernel, mut times) = (Kernel::detect()?, vec![Vec::new(); plans.len()]);
    for _ in 0..ROUNDS {
        for ((scheme, shards), times) in plans.iter().zip(&mut times) {
            let (mut rest, query, scanning) = (&memory[..], vec![0; scheme.query_bytes()], scheme.scanning()?);
            let stored = |(level, rows, length): &(usize, std::ops::Range<usize>, usize)| Stored {
                place: 0,
                level: *level,
                rows: rows.clone(),
                body: rest.split_off(..*length).unwrap_or_default(),
            };
            let shards: Vec<_> = shards.iter().map(stored).collect();
            timed(times, || scanning.answer(kernel, &shards, &[&query]))?;
        }
    }
    Ok(plans
        .iter()
        .zip(times)
        .map(|(planned, times)| json!({"table_bytes": bytes(planned), "scan_seconds": median(times)}))
        .collect())
}
