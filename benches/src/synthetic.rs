//! Scans of tables that have a real plan's shape and made-up bytes. No scan's time depends on the bytes.

use std::ops::Range;

use serde_json::{Value, json};
use sotto_kernels::Kernel;
use sotto_pir::form::Form;
use sotto_pir::fuse::Arity;
use sotto_pir::plan::{Class, Goals, Plan, Shape};
use sotto_pir::record::Record;
use sotto_pir::scheme::{Scheme, Stored};
use sotto_pir::{SchemeName, Seed};
use sotto_schemas::objects;

use crate::timing::{median, timed};

/// How often each case is timed.
const ROUNDS: usize = 7;

/// A table as the planner would lay it out, without its bytes.
struct TableShape {
    scheme: Box<dyn Scheme>,
    shards: Vec<ShardShape>,
}

/// What a scan needs to know of one shard, besides its bytes.
struct ShardShape {
    level: usize,
    rows: Range<usize>,
    /// The length of the shard's object, without its header.
    body_bytes: usize,
}

impl TableShape {
    /// Plans the table that one JSON case describes.
    fn plan(case: &Value) -> anyhow::Result<Self> {
        let count = case["keys"].as_u64().unwrap_or(0);
        let value = vec![0; case["value_bytes"].as_u64().unwrap_or(0) as usize];
        let longest = Record::Value(&value[..]).sealed_len() as u32;
        let lengths = [Class { longest, count, bytes: count * u64::from(longest) }].into_iter().collect();
        let plan = Plan::new(&lengths, &goals(case))?;
        let scheme = plan.method.scheme(plan.layout()?, &Seed([0; 32]))?;

        let body_bytes = |extent| objects::table_len(&extent) as usize - objects::HEADER;
        let mut shards = Vec::new();
        for shard in 0..plan.shards {
            let bands = plan.bands_of(shard);
            let rows = bands.start as usize * plan.band_rows()..bands.end as usize * plan.band_rows();
            if let Some(extent) = scheme.extent(0, rows.len()) {
                shards.push(ShardShape { level: 0, rows, body_bytes: body_bytes(extent) });
            }
        }
        if let Some(extent) = scheme.extent(1, 0) {
            shards.push(ShardShape { level: 1, rows: 0..extent.rows, body_bytes: body_bytes(extent) });
        }
        Ok(Self { scheme, shards })
    }

    /// The length of all the shards' bodies.
    fn bytes(&self) -> usize {
        self.shards.iter().map(|shard| shard.body_bytes).sum()
    }

    /// The shards, with their bodies one after another at the start of `memory`.
    fn shards_in<'a>(&self, mut memory: &'a [u8]) -> Vec<Stored<'a>> {
        let stored = |shard: &ShardShape| Stored {
            place: 0,
            level: shard.level,
            rows: shard.rows.clone(),
            body: memory.split_off(..shard.body_bytes).unwrap_or_default(),
        };
        self.shards.iter().map(stored).collect()
    }
}

/// What one JSON case asks of the planner. Its members are named like the flags of `sotto plan`.
fn goals(case: &Value) -> Goals {
    let scheme = SchemeName::ALL.iter().find(|(name, _)| case["scheme"] == *name);
    Goals {
        scheme: scheme.map_or(SchemeName::Simple, |(_, scheme)| *scheme),
        shape: if case["layout"] == "frodo" { Shape::Frodo } else { Shape::Balanced },
        arity: if case["arity"] == 3 { Arity::Three } else { Arity::Four },
        max_traffic: case["max_traffic"].as_u64(),
        form: case["false_positive_bits"].as_u64().map_or(Form::Records, |bits| Form::Fingerprints(bits as u8 / 8)),
        ..Goals::default()
    }
}

/// The time of one query on one thread for each case of a JSON array. They take turns, in the same memory.
pub fn scans(cases: &str) -> anyhow::Result<Value> {
    let cases: Vec<Value> = serde_json::from_str(cases)?;
    let tables = cases.iter().map(TableShape::plan).collect::<anyhow::Result<Vec<_>>>()?;
    let mut memory = memmap2::MmapMut::map_anon(tables.iter().map(TableShape::bytes).max().unwrap_or(1))?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    memory.fill(1);

    let kernel = Kernel::detect()?;
    let mut times = vec![Vec::new(); tables.len()];
    for _ in 0..ROUNDS {
        for (table, times) in tables.iter().zip(&mut times) {
            let query = vec![0; table.scheme.query_bytes()];
            let scanning = table.scheme.scanning()?;
            let shards = table.shards_in(&memory);
            timed(times, || scanning.answer(kernel, &shards, &[&query]))?;
        }
    }
    let report =
        |(table, times): (&TableShape, _)| json!({"table_bytes": table.bytes(), "scan_seconds": median(times)});
    Ok(tables.iter().zip(times).map(report).collect())
}
