//! Scans of tables that have a real plan's shape and made-up bytes. No scan's time depends on the bytes.

use serde_json::{Value, json};
use sotto_kernels::Kernel;
use sotto_pir::fuse::Arity;
use sotto_pir::plan::{Goals, LayoutStyle, Lengths};
use sotto_pir::record::Record;
use sotto_pir::scheme::{MappedShard, Scheme, ShardSpec};
use sotto_pir::{Contents, SchemeName, Seed, TableKind};

use crate::timing::{median, timed};

/// How often each case is timed.
const ROUNDS: usize = 7;

/// A table as the planner would lay it out, without its bytes.
struct TableShape {
    scheme: Box<dyn Scheme>,
    shards: Vec<ShardSpec>,
}

impl TableShape {
    /// Plans the table that one JSON case describes.
    fn plan(case: &Value) -> anyhow::Result<Self> {
        let count = case["keys"].as_u64().unwrap_or(0);
        let value = vec![0; case["value_bytes"].as_u64().unwrap_or(0) as usize];
        let lengths = Lengths::uniform(count, Record::Value(&value[..]).sealed_len() as u32);
        let named = SchemeName::ALL.iter().copied().find(|scheme| case["scheme"] == scheme.name());
        let name = named.unwrap_or(SchemeName::DEFAULT);
        let plan = name.plan(&lengths, &goals(case, name), 0)?;
        let scheme = plan.settings.scheme(plan.shape.layout()?, &Seed([0; 32]))?;
        let shards = scheme.shards(0, &plan.shape.band_shards(0))?;
        Ok(Self { scheme, shards })
    }

    /// The length of all the shards' bodies.
    fn bytes(&self) -> usize {
        self.shards.iter().map(|shard| shard.body.bytes() as usize).sum()
    }

    /// The shards, with their bodies one after another at the start of `memory`.
    fn shards_in<'a>(&self, mut memory: &'a [u8]) -> Vec<MappedShard<'a>> {
        let mut shards = Vec::new();
        for (place, spec) in self.shards.iter().enumerate() {
            let body = memory.split_off(..spec.body.bytes() as usize).unwrap_or_default();
            shards.push(MappedShard { place, spec: spec.clone(), body });
        }
        shards
    }
}

/// What one JSON case asks of a scheme's planner. Its members are named like the flags of `sotto plan`.
fn goals(case: &Value, scheme: SchemeName) -> Goals {
    let contents = match case["false_positive_bits"].as_u64() {
        Some(bits) => Contents::Fingerprints { bytes: bits as u8 / 8 },
        None => Contents::Values,
    };
    Goals {
        kind: TableKind { contents, ..TableKind::default() },
        style: if case["layout"] == "frodo" { LayoutStyle::Frodo } else { LayoutStyle::Balanced },
        arity: if case["arity"] == 3 { Arity::Three } else { Arity::Four },
        lookups: scheme.default_lookups(),
        max_traffic: case["max_traffic"].as_u64(),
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
