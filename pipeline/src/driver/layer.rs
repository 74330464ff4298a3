//! From a list of records to a layer: planning, peeling, encoding and hints.

use bytesize::ByteSize;
use sotto_pir::plan::{Goals, Plan, PlanError, Shape};
use sotto_pir::{Layer, Layout, Seed, simple};
use sotto_schemas::manifest::{self, LayerShard};
use sotto_schemas::{Digest, Object, objects};

use super::Driver;
use super::resume::Resume;
use crate::job::Job;
use crate::shard::ShardPlan;
use crate::stages::check::Probe;
use crate::stages::encode::{Encode, Encoded};
use crate::stages::hint::Hint;
use crate::stages::peel::Peel;
use crate::work::{List, Runs};
use crate::{Error, Split};

/// A hint task on a CPU aims at this many rows, which makes expanding A a few percent of its time.
const CPU_HINT_ROWS: usize = 8192;
/// On a GPU a task also pays for starting the device, so it takes more.
const GPU_HINT_ROWS: usize = 65_536;
/// A hint task's shards may have to be copied to its worker's disk, so they aim at no more than this.
const HINT_TASK_BYTES: u64 = 8 << 30;
/// A smaller table is done before a gang of workers has started.
const MIN_SPLIT_BYTES: u64 = 32 << 20;
/// Keys that the check looks up, besides one that is absent.
const PROBES: usize = 7;

/// A layer in which every band peels, before any of it is written.
pub(super) struct Draft {
    pub job: Job,
    pub plan: Plan,
    /// Each shard with its bands' seeds.
    shards: Vec<(ShardPlan, Vec<u32>)>,
    pub runs: Runs,
    /// The layers that stay under it.
    pub below: Vec<manifest::Layer>,
    /// The keys that the version will have.
    pub keys: u64,
}

impl Draft {
    /// The layer with its real sizes, and digests that stand for nothing.
    pub fn planned(&self) -> manifest::Layer {
        let object = |bytes| Object { bytes, digest: Digest([0; 32]) };
        let shard = |(shard, _): &(ShardPlan, _)| {
            let spill = if shard.number == 0 { self.plan.spill_bytes } else { 0 };
            let hint = (objects::HEADER + shard.rows() * simple::HINT_ROW_BYTES) as u64 + spill;
            [objects::table_len(shard.rows(), self.plan.geometry.columns()), hint, 0].map(object)
        };
        self.layer(self.shards.iter().map(shard))
    }

    fn layer(&self, objects: impl Iterator<Item = [Object; 3]>) -> manifest::Layer {
        let shard = |((_, seeds), [table, hint, index]): (&(_, Vec<u32>), [Object; 3])| LayerShard {
            band_seeds: seeds.clone(),
            table,
            hint,
            index,
        };
        let shards = self.shards.iter().zip(objects).map(shard).collect();
        manifest::Layer { lane_width: self.plan.lane_width, band_lanes: self.plan.band_lanes, shards }
    }

    /// The whole version's layout, unless it has too many rows.
    pub fn layout(&self) -> Result<Layout, sotto_pir::Error> {
        let layers: Vec<Layer> = self.below.iter().chain([&self.planned()]).map(manifest::Layer::shape).collect();
        Layout::new(self.plan.geometry, layers)
    }
}

impl Driver<'_> {
    /// Widens the plan until every band peels, so that a build never fails for bad luck.
    pub(super) fn draft_base(&mut self, job: &Job, list: List, runs: Runs) -> Result<Draft, Error> {
        let goals = &self.options.goals;
        let mut plan = Plan::new(&list.lengths, goals).map_err(|error| explain(error, goals))?;
        loop {
            match self.peel(job, plan, &list, false)? {
                Some(draft) => return Ok(Draft { runs, ..draft }),
                None => plan = plan.widen().map_err(|error| explain(error, goals))?,
            }
        }
    }

    /// A draft with no runs and nothing below it yet, or `None` if some band doesn't peel.
    pub(super) fn peel(&mut self, job: &Job, plan: Plan, list: &List, is_above: bool) -> Result<Option<Draft>, Error> {
        let shards = ShardPlan::all(job, plan, list, is_above);
        let seeds = self.schedule.run(shards.iter().map(|shard| Peel { shard: shard.clone() }))?;
        Ok(seeds.into_iter().collect::<Option<Vec<_>>>().map(|seeds| Draft {
            job: job.clone(),
            plan,
            shards: shards.into_iter().zip(seeds).collect(),
            runs: Runs::default(),
            below: Vec::new(),
            keys: list.lengths.records(),
        }))
    }

    /// Writes the layer's objects, but for those that a killed build has left. Returns it with keys to check it by.
    pub(super) fn write(&mut self, draft: &Draft, resume: &Resume) -> Result<(manifest::Layer, Vec<Probe>), Error> {
        let found = (0..draft.plan.shards).map(|shard| resume.encoded(shard)).collect::<Result<Vec<_>, _>>()?;
        self.work.reused_shards = found.iter().flatten().count();
        let encode = |(shard, seeds): &(ShardPlan, Vec<u32>)| Encode {
            shard: shard.clone(),
            band_seeds: seeds.clone(),
            runs: draft.runs.clone(),
        };
        let made = self.schedule.run(lacking(&draft.shards, &found).map(encode))?;
        let shards = fill(found, made)?;

        let found = shards.iter().map(|shard| resume.hint(shard)).collect::<Result<Vec<_>, _>>()?;
        self.work.reused_hints = found.iter().flatten().count();
        let made = self.hint(draft, lacking(&shards, &found).cloned().collect())?;
        let objects = shards.iter().zip(fill(found, made)?).map(|(shard, hint)| [shard.table, hint, shard.index]);
        Ok((draft.layer(objects), probes(&shards)?))
    }

    fn hint(&mut self, draft: &Draft, shards: Vec<Encoded>) -> Result<Vec<Object>, Error> {
        let (workers, on_gpu) = (self.pool.workers.max(1), self.pool.gpu.is_some());
        let (rows, bytes) =
            (shards.iter().map(|s| s.rows).sum::<usize>(), shards.iter().map(|s| s.table.bytes).sum::<u64>());
        let by_columns = match self.options.split {
            Split::Auto => shards.len() < workers && bytes >= MIN_SPLIT_BYTES,
            split => split == Split::Columns,
        };
        let count = rows
            .div_ceil(if on_gpu { GPU_HINT_ROWS } else { CPU_HINT_ROWS })
            .max(bytes.div_ceil(HINT_TASK_BYTES) as usize);
        let count = count.max(1).next_multiple_of(if by_columns { 1 } else { workers });

        // A shard goes to the task in whose share of the rows its middle lies.
        let layout = draft.layout()?;
        let task = || Hint { job: draft.job.clone(), layout: layout.clone(), shards: Vec::new(), on_gpu };
        let (mut tasks, mut above): (Vec<Hint>, _) = (std::iter::repeat_with(task).take(count).collect(), 0);
        for shard in shards {
            above += shard.rows;
            tasks[(2 * above - shard.rows) * count / (2 * rows + 1)].shards.push(shard);
        }
        tasks.retain(|task| !task.shards.is_empty());
        Ok(if by_columns { self.schedule.run_split(tasks)? } else { self.schedule.run(tasks)? }.concat())
    }
}

fn lacking<'a, T, U>(items: &'a [T], found: &'a [Option<U>]) -> impl Iterator<Item = &'a T> {
    items.iter().zip(found).filter(|(_, found)| found.is_none()).map(|(item, _)| item)
}

fn fill<T>(found: Vec<Option<T>>, made: Vec<T>) -> Result<Vec<T>, Error> {
    let mut made = made.into_iter();
    let all: Option<_> = found.into_iter().map(|found| found.or_else(|| made.next())).collect();
    all.ok_or_else(|| Error::system("the runner lost a task's output"))
}

fn explain(error: PlanError, goals: &Goals) -> Error {
    match error {
        PlanError::HintTooSmall { least } => Error::input(format!(
            "--max-hint is {} bytes, but this table's hint takes at least {least} bytes ({})",
            goals.max_hint,
            ByteSize(least).display().si()
        ))
        .help(format!("pass --max-hint {least} or more")),
        PlanError::TooLarge if goals.shape == Shape::Frodo => {
            Error::input("there are too many keys for --layout frodo, whose one lane holds about 1.8 million")
                .help("use --layout balanced")
        }
        PlanError::TooLarge => {
            Error::input("the source is too large for one table").help("split it over several stores")
        }
    }
}

/// Keys from all over the layer, and a random hash, which is absent.
fn probes(shards: &[Encoded]) -> Result<Vec<Probe>, Error> {
    let all: Vec<Probe> = shards.iter().flat_map(|shard| &shard.probes).copied().collect();
    let spread = all.iter().step_by(all.len().div_ceil(PROBES).max(1)).copied();
    Ok(spread.chain([Probe { key: Seed::random()?.hash_key(&[]), record: None }]).collect())
}
