//! The order of the stages, and the little that is decided between them.

use std::time::{Instant, SystemTime};

use bytesize::ByteSize;
use sotto_pir::plan::{Goals, Lengths, Plan, PlanError, Shape};
use sotto_pir::{KeyHash, Layer, Layout, Seed, simple};
use sotto_schemas::manifest::{self, LayerShard, Partition};
use sotto_schemas::{Manifest, Object, Sizes, StoreId, Summary, objects};
use sotto_store::{Lease, Store};

use crate::error::quote_key;
use crate::job::Job;
use crate::report::Input;
use crate::schedule::Schedule;
use crate::shard::ShardPlan;
use crate::source::{self, Source, Wanted};
use crate::stages::check::{Check, Probe};
use crate::stages::encode::{Encode, Encoded};
use crate::stages::hint::Hint;
use crate::stages::peel::Peel;
use crate::stages::shuffle::Shuffle;
use crate::stages::sift::Sift;
use crate::stages::survey::Survey;
use crate::{Error, OnDuplicate, Options, Progress, Report, Runner, Stage};

/// Files in one task of the survey.
const SURVEY_FILES: usize = 64;
/// A bucket aims at this many rows or bytes, whichever comes first: about half a shard.
const BUCKET_ROWS: u64 = 1 << 18;
const BUCKET_BYTES: u64 = 32 << 20;
const MAX_BUCKETS: u64 = 4096;
/// A hint task aims at this many rows, which makes expanding A a few percent of its time.
const HINT_ROWS: usize = 6144;
/// Keys that the check looks up, besides one that is absent.
const PROBES: usize = 7;

/// Builds a version from the source and publishes it. After an error, the store serves what it served before.
pub fn build(options: &Options, runner: &dyn Runner, progress: &dyn Progress) -> Result<Report, Error> {
    let start = Instant::now();
    sotto_kernels::Kernel::detect()?;
    let mut driver = Driver { options, schedule: Schedule::new(runner, progress), input: Input::default() };
    let newest = match Store::open(&options.store) {
        Err(sotto_store::Error::NoFolder(_)) => None,
        store => store?.newest()?,
    };
    let source = driver.survey()?;

    // A dry run sorts its hashes somewhere else, since it must not write to the store.
    let elsewhere = options.dry_run.then(tempfile::tempdir).transpose().map_err(Error::system)?;
    let store =
        Store::create(&elsewhere.as_ref().map_or(options.store.clone(), |folder| folder.path().display().to_string()))?;
    let job = Job {
        store: store.storage().absolute_location(),
        workspace: hex::encode(&Seed::random()?.0[..16]),
        seed: options.seed.map_or_else(Seed::random, Ok)?,
        buckets: source.rows().div_ceil(BUCKET_ROWS).max(source.bytes().div_ceil(BUCKET_BYTES)).clamp(1, MAX_BUCKETS)
            as usize,
    };
    let lease = store.workspace(&job.workspace).lease()?;
    let summary = driver.make_version(&job, &source, &lease, newest.map_or(0, |version| version.number()));
    lease.release();
    Ok(Report {
        summary: summary?,
        input: driver.input,
        seconds: start.elapsed().as_secs_f64(),
        stages: driver.schedule.reports,
    })
}

struct Driver<'a> {
    options: &'a Options,
    schedule: Schedule<'a>,
    input: Input,
}

/// The source's records, sorted by hash and with one for each key.
struct Sorted {
    runs: Vec<u64>,
    bucket_keys: Vec<u64>,
    lengths: Lengths,
}

/// A plan in which every band peels, shard by shard with the bands' seeds.
type Peeled = Vec<(ShardPlan, Vec<u32>)>;

impl Driver<'_> {
    fn make_version(&mut self, job: &Job, source: &Source, lease: &Lease, newest: u64) -> Result<Summary, Error> {
        let sorted = self.sort(job, source)?;
        let plan =
            Plan::new(&sorted.lengths, &self.options.goals).map_err(|error| explain(error, &self.options.goals))?;
        let (plan, peeled) = self.peel(job, plan, &sorted)?;
        let keys = sorted.lengths.records();
        if self.options.dry_run {
            let (scheme, sizes) = (job.scheme().name().into(), planned_sizes(&plan, &peeled));
            return Ok(Summary {
                version: newest + 1,
                published: false,
                created: None,
                restores: None,
                scheme,
                keys,
                sizes,
            });
        }

        let encode = |(shard, seeds): &(ShardPlan, Vec<u32>)| Encode {
            shard: shard.clone(),
            band_seeds: seeds.clone(),
            runs: sorted.runs.clone(),
        };
        let shards = self.schedule.run(peeled.iter().map(encode))?;
        let hints = self.hint(job, layout(&plan, &peeled)?, &shards)?;
        let manifest = manifest(job, source, keys, partition(&plan, peeled, &shards, hints));
        self.schedule.run([Check { job: job.clone(), manifest: manifest.clone(), probes: probes(&shards)? }])?;
        let (version, before) =
            self.schedule.here(Stage::Publish, || lease.publish(manifest, |_| Ok::<_, Error>(())))?;
        Ok(Summary::new(&version, before.as_ref()))
    }

    fn survey(&mut self) -> Result<Source, Error> {
        let wanted = Wanted::new(&self.options.key, &self.options.value)?;
        let files = source::discover(&self.options.sources)?;
        let tasks = files.chunks(SURVEY_FILES).map(|files| Survey { files: files.to_vec(), wanted: wanted.clone() });
        let surveys = self.schedule.run(tasks)?.concat();
        Source::new(&files, &surveys, &wanted, self.options.key_format)
    }

    fn sort(&mut self, job: &Job, source: &Source) -> Result<Sorted, Error> {
        let Options { on_null_key, on_duplicate, dry_run, .. } = *self.options;
        let shuffle = |pieces| Shuffle {
            job: job.clone(),
            pieces,
            encoding: source.encoding.clone(),
            on_null_key,
            index_only: dry_run,
        };
        let shuffled = self.schedule.run(source.splits().into_iter().map(shuffle))?;
        let runs = || shuffled.iter().flat_map(|output| &output.runs);

        let sift = |bucket: usize| {
            let runs = runs().map(|run| (run.first_row, run.fences[bucket].into()..run.fences[bucket + 1].into()));
            Sift { job: job.clone(), bucket, runs: runs.filter(|(_, range)| !range.is_empty()).collect(), on_duplicate }
        };
        let sifted = self.schedule.run((0..job.buckets).map(sift))?;
        let lengths: Lengths = sifted.iter().flat_map(|bucket| bucket.lengths.iter().copied()).collect();
        self.input = Input {
            source_files: source.files,
            source_rows: source.rows(),
            null_keys: shuffled.iter().map(|output| output.null_keys).sum(),
            duplicates: sifted.iter().map(|bucket| bucket.duplicates).sum(),
            record_bytes: lengths.bytes(),
        };

        let duplicate = sifted.iter().filter_map(|bucket| bucket.first_duplicate).min();
        if let Some(rows) = duplicate.filter(|_| on_duplicate == OnDuplicate::Error) {
            let (key, first, second) =
                (quote_key(&source.key_at(rows.first)?), source.place(rows.first), source.place(rows.second));
            let all = self.input.duplicates;
            let others = if all > 1 { format!(" ({all} rows repeat a key in all)") } else { String::new() };
            return Err(Error::input(format!("key {key} appears twice: {first}, {second}{others}"))
                .help("keep one with --on-duplicate first or --on-duplicate last"));
        } else if lengths.records() == 0 && !self.options.allow_empty {
            return Err(
                Error::input("the source has no rows with a key").help("publish an empty table with --allow-empty")
            );
        }
        let bucket_keys = sifted.iter().map(|bucket| bucket.keys).collect();
        Ok(Sorted { runs: runs().map(|run| run.first_row).collect(), bucket_keys, lengths })
    }

    /// Widens the plan until every band peels, so that a build never fails for bad luck.
    fn peel(&mut self, job: &Job, mut plan: Plan, sorted: &Sorted) -> Result<(Plan, Peeled), Error> {
        loop {
            let shards = ShardPlan::all(job, plan, &sorted.bucket_keys);
            let seeds = self.schedule.run(shards.iter().map(|shard| Peel { shard: shard.clone() }))?;
            match seeds.into_iter().collect::<Option<Vec<_>>>() {
                Some(seeds) => return Ok((plan, shards.into_iter().zip(seeds).collect())),
                None => plan = plan.widen().map_err(|error| explain(error, &self.options.goals))?,
            }
        }
    }

    fn hint(&mut self, job: &Job, layout: Layout, shards: &[Encoded]) -> Result<Vec<Object>, Error> {
        let count = layout
            .rows()
            .div_ceil(HINT_ROWS)
            .next_multiple_of(self.schedule.runner.hint_workers().max(1))
            .min(shards.len());
        let task = |index: usize| {
            let shards = shards[shards.len() * index / count..shards.len() * (index + 1) / count].to_vec();
            Hint { job: job.clone(), layout: layout.clone(), shards }
        };
        Ok(self.schedule.run((0..count).map(task))?.concat())
    }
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

fn layout(plan: &Plan, peeled: &Peeled) -> Result<Layout, Error> {
    let band_seeds = peeled.iter().flat_map(|(_, seeds)| seeds).copied().collect();
    Ok(Layout::new(
        plan.geometry,
        vec![Layer { lane_width: plan.lane_width, band_lanes: plan.band_lanes, band_seeds }],
    )?)
}

fn planned_sizes(plan: &Plan, peeled: &Peeled) -> Sizes {
    let columns = plan.geometry.columns();
    Sizes {
        table_bytes: peeled.iter().map(|(shard, _)| objects::table_len(shard.rows(), columns)).sum(),
        hint_bytes: plan.hint_bytes(),
        new_hint_bytes: plan.hint_bytes(),
        query_bytes: simple::query_bytes(columns) as u64,
        answer_bytes: simple::answer_bytes(plan.rows()) as u64,
        rows: plan.rows() as u64,
        columns: columns as u64,
    }
}

fn partition(plan: &Plan, peeled: Peeled, shards: &[Encoded], hints: Vec<Object>) -> Partition {
    let shard =
        |(((_, band_seeds), shard), hint): (((_, _), &Encoded), _)| LayerShard { band_seeds, table: shard.table, hint };
    let shards = peeled.into_iter().zip(shards).zip(hints).map(shard).collect();
    Partition {
        arity: plan.geometry.arity() as u8,
        segment_length: plan.geometry.segment_length(),
        segments: plan.geometry.segments(),
        layers: vec![manifest::Layer { lane_width: plan.lane_width, band_lanes: plan.band_lanes, shards }],
    }
}

/// Publishing fills in the store's id, the number and the time.
fn manifest(job: &Job, source: &Source, keys: u64, partition: Partition) -> Manifest {
    Manifest {
        format: manifest::FORMAT,
        requires: Vec::new(),
        store_id: StoreId([0; 16]),
        version: 1,
        created: SystemTime::UNIX_EPOCH.into(),
        restores: None,
        keys,
        key: source.encoding.key.clone(),
        value: source.encoding.value.clone(),
        hash_seed: job.hash_seed().0,
        scheme: job.scheme(),
        reveal_bits: 0,
        partitions: vec![partition],
    }
}

/// Keys from all over the table, and a random hash, which is absent.
fn probes(shards: &[Encoded]) -> Result<Vec<Probe>, Error> {
    let all: Vec<Probe> = shards.iter().flat_map(|shard| &shard.probes).copied().collect();
    let absent: KeyHash = Seed::random()?.hash_key(&[]);
    let spread = all.iter().step_by(all.len().div_ceil(PROBES).max(1)).copied();
    Ok(spread.chain([Probe { key: absent, record: None }]).collect())
}
