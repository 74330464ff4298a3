//! Making a layer's derived shards: a task for each, which reads only the hints of its own rows.

use std::ops::Range;

use sotto_pir::scheme::{Origin, Scheme, ShardSpec};

use super::context::Context;
use super::draft::Draft;
use super::hints::Hints;
use crate::error::Error;
use crate::layer_plan::LayerShards;
use crate::needs::{Needs, Processor, Threads};
use crate::stage::Stage;
use crate::stages::derive::{Derive, HintExcerpt, derivation_of};
use crate::stages::outputs::StoredShard;

/// Makes the derived shards of one layer, in all its partitions. Its methods return `None` if the scheme finds the seed
/// unlucky for any of them.
pub(super) struct Deriver<'a> {
    pub context: &'a Context<'a>,
    pub draft: &'a Draft,
    pub scheme: &'a dyn Scheme,
    pub specs: &'a LayerShards,
}

impl Deriver<'_> {
    /// Makes the shards that follow from the seed alone: one for each partition in order, or none.
    pub fn derive_from_seed(&self) -> Result<Option<Vec<StoredShard>>, Error> {
        let mut tasks = Vec::new();
        for (partition, index, spec) in self.derived_shards() {
            if matches!(spec.origin, Origin::Seed { .. }) {
                tasks.push(self.task(partition, index, Vec::new())?);
            }
        }
        self.run(tasks)
    }

    /// Makes the shards that follow from the hints of the bands' rows.
    pub fn derive_from_row_hints(&self, hints: &Hints) -> Result<Option<Vec<StoredShard>>, Error> {
        let mut tasks = Vec::new();
        for (partition, index, spec) in self.derived_shards() {
            if let Origin::HintRows { rows } = &spec.origin {
                tasks.push(self.task(partition, index, self.hints_of_rows(hints, partition, rows)?)?);
            }
        }
        self.run(tasks)
    }

    /// Every derived shard: its partition, its index among that partition's derived shards, and its declaration.
    fn derived_shards(&self) -> impl Iterator<Item = (u32, usize, &ShardSpec)> {
        (0..self.specs.partitions).flat_map(|partition| {
            self.specs.derived.iter().enumerate().map(move |(index, spec)| (partition, index, spec))
        })
    }

    /// Where the hints of some rows of a partition are. They may lie in several of its shards of bands.
    fn hints_of_rows(&self, hints: &Hints, partition: u32, rows: &Range<usize>) -> Result<Vec<HintExcerpt>, Error> {
        let first_shard = partition * self.specs.with_bands.len() as u32;
        let mut excerpts = Vec::new();
        for (number, spec) in (first_shard..).zip(&self.specs.with_bands) {
            let shard_rows = spec.band_rows().unwrap_or_default();
            let start = rows.start.max(shard_rows.start);
            let end = rows.end.min(shard_rows.end);
            if start >= end {
                continue;
            }
            let Some((among, product)) = hints.of(number).zip(self.scheme.hint_product(spec)) else {
                return Err(Error::system("the scheme derives a shard from rows that have no hints"));
            };
            let offset_of = |row: usize| (row - shard_rows.start) as u64 * product.row_bytes() as u64;
            excerpts.push(HintExcerpt { among: among.clone(), bytes: offset_of(start)..offset_of(end) });
        }
        Ok(excerpts)
    }

    /// The task for one derived shard, and the stage to which its scheme says that it belongs.
    fn task(&self, partition: u32, index: usize, row_hints: Vec<HintExcerpt>) -> Result<(Stage, Derive), Error> {
        let spec = &self.specs.derived[index];
        let derivation = derivation_of(self.scheme, spec)?;
        let threads = if derivation.is_threaded() { Threads::OfMachine } else { Threads::One };
        let task = Derive {
            job: self.draft.job.clone(),
            layer: self.draft.layer.clone(),
            number: self.specs.derived_number(partition, index),
            spec: spec.clone(),
            row_hints,
            needs: Needs { memory: derivation.memory(spec), threads, processor: Processor::Cpu },
        };
        Ok((Stage::Derive(derivation.stage_name()), task))
    }

    /// Runs the tasks, as one stage for each name that they have.
    fn run(&self, mut tasks: Vec<(Stage, Derive)>) -> Result<Option<Vec<StoredShard>>, Error> {
        let mut shards = Vec::new();
        while let Some(&(stage, _)) = tasks.first() {
            let of_stage = tasks.extract_if(.., |(own, _)| *own == stage).map(|(_, task)| task);
            shards.extend(self.context.schedule.run(stage, of_stage)?);
        }
        Ok(shards.into_iter().collect())
    }
}
