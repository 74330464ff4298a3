//! From a draft to its objects: encoding, hints and the check.

use sotto_pir::Seed;
use sotto_schemas::manifest::LayerShard;
use sotto_schemas::{Manifest, Object, Version};

use super::Driver;
use super::layer::Draft;
use super::resume::Resume;
use crate::describe::Written;
use crate::job::Job;
use crate::shard::ShardPlan;
use crate::stages::check::{Check, Probe};
use crate::stages::encode::{Encode, Encoded};
use crate::stages::hint::Hint;
use crate::stages::second::{Precompute, Transpose};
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

impl Driver<'_> {
    /// Writes the layer's objects, but for those that a killed build has left. Returns them with keys to check them by.
    pub(super) fn write(&mut self, draft: &Draft, resume: &Resume) -> Result<(Written, Vec<Probe>), Error> {
        let (job, plan, second) = (&draft.job, draft.plan, draft.scheme()?.extent(1, 0));
        let mut seconds = match second.filter(|extent| extent.is_precomputed()) {
            Some(extent) => self.schedule.run([Precompute { job: job.clone(), plan, extent }])?,
            None => Vec::new(),
        };

        let found = (0..plan.shards).map(|shard| resume.encoded(shard)).collect::<Result<Vec<_>, _>>()?;
        self.work.reused_shards = found.iter().flatten().count();
        let scheme = draft.scheme()?;
        let encode = |(shard, seeds): &(ShardPlan, Vec<u32>)| Encode {
            shard: shard.clone(),
            extent: scheme.extent(0, shard.rows().len()).unwrap_or_default(),
            band_seeds: seeds.clone(),
            runs: draft.runs.clone(),
            precomputed: seconds.first().cloned(),
        };
        let made = self.schedule.run(lacking(&draft.shards, &found).map(encode))?;
        let shards = fill(found, made)?;
        let hints = self.hints(draft, resume, 0, &shards)?;

        if let Some(extent) = second.filter(|extent| !extent.is_precomputed()) {
            let partitions = (plan.shards..).zip(shards.chunks((plan.shards / plan.partitions) as usize));
            seconds = self.schedule.run(partitions.map(|(number, shards)| Transpose {
                job: job.clone(),
                number,
                extent,
                shards: shards.to_vec(),
            }))?;
        }
        let second_hints = self.hints(draft, resume, 1, &seconds)?;
        let listed = |((shard, hint), band_seeds): ((&Encoded, _), _)| LayerShard {
            band_seeds,
            table: shard.table,
            hint,
            index: shard.index,
        };
        let written = Written {
            shards: shards
                .iter()
                .zip(hints)
                .zip(draft.shards.iter().map(|(_, seeds)| seeds.clone()))
                .map(listed)
                .collect(),
            seconds: seconds.iter().zip(second_hints).zip(std::iter::repeat(Vec::new())).map(listed).collect(),
        };
        Ok((written, shards.into_iter().flat_map(|shard| shard.probes).collect()))
    }

    /// Makes the hints of a level that has them. Returns those that clients download.
    fn hints(
        &mut self,
        draft: &Draft,
        resume: &Resume,
        level: usize,
        shards: &[Encoded],
    ) -> Result<Vec<Option<Object>>, Error> {
        if draft.scheme()?.hinted(level).is_none() {
            return Ok(vec![None; shards.len()]);
        }
        let found = shards.iter().map(|shard| resume.hint(shard)).collect::<Result<Vec<_>, _>>()?;
        self.work.reused_hints += found.iter().flatten().count();
        let made = self.multiply(draft, level, lacking(shards, &found).cloned().collect())?;
        Ok(shards
            .iter()
            .zip(fill(found, made)?)
            .map(|(shard, hint)| (shard.extent.hint_row_bytes > 0).then_some(hint))
            .collect())
    }

    fn multiply(&mut self, draft: &Draft, level: usize, shards: Vec<Encoded>) -> Result<Vec<Object>, Error> {
        let (workers, on_gpu) = (self.pool.workers.max(1), self.pool.gpu.is_some());
        let (rows, bytes) =
            (shards.iter().map(|s| s.extent.rows).sum::<usize>(), shards.iter().map(|s| s.table.bytes).sum::<u64>());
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
        let task = || Hint {
            job: draft.job.clone(),
            method: draft.plan.method,
            layout: layout.clone(),
            level,
            shards: Vec::new(),
            on_gpu,
        };
        let (mut tasks, mut above): (Vec<Hint>, _) = (std::iter::repeat_with(task).take(count).collect(), 0);
        for shard in shards {
            above += shard.extent.rows;
            tasks[(2 * above - shard.extent.rows) * count / (2 * rows + 1)].shards.push(shard);
        }
        tasks.retain(|task| !task.shards.is_empty());
        Ok(if by_columns { self.schedule.run_split(tasks)? } else { self.schedule.run(tasks)? }.concat())
    }

    /// Looks up keys from all over the layer and, unless a set might take it for a member, one that is absent.
    pub(super) fn check(&mut self, job: &Job, manifest: &Manifest, probes: Vec<Probe>) -> Result<(), Error> {
        let absent = Probe { partition: 0, key: Seed::random()?.hash_key(&[]), record: None };
        let spread = probes.iter().step_by(probes.len().div_ceil(PROBES).max(1)).copied();
        let probes: Vec<Probe> = job.set.is_none().then_some(absent).into_iter().chain(spread).collect();
        let version = Version::new(manifest, None)?;
        let tasks = probes.chunk_by(|a, b| a.partition == b.partition).map(|probes| Check::new(job, &version, probes));
        self.schedule.run(tasks).map(drop)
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
