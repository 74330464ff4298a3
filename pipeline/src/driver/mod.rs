//! The order of the stages, and the little that is decided between them.

mod guards;
mod layer;
mod resume;
mod schedule;
mod sort;
mod update;

use std::time::{Instant, SystemTime};

use sotto_kernels::Kernel;
use sotto_schemas::manifest::{self, Partition};
use sotto_schemas::{Manifest, StoreId, Summary, Version};
use sotto_store::{Head, Lease, Store};

use self::layer::Draft;
use self::resume::Resume;
use self::schedule::Schedule;
use self::sort::Keep;
use self::update::Update;
use crate::job::Job;
use crate::source::{self, Encoding, Found, Source, SourceFile, Wanted};
use crate::stages::check::Check;
use crate::stages::survey::Survey;
use crate::{Change, Error, HintPool, Importer, Options, Progress, Report, Runner, Stage, Work};

/// A task of the survey takes at most this many files, and ends after this many bytes.
const SURVEY_FILES: usize = 256;
const SURVEY_BYTES: u64 = 256 << 20;

/// Builds a version from the source and publishes it. After an error, the store serves what it served before.
pub fn build(
    options: &Options,
    runner: &dyn Runner,
    importer: &dyn Importer,
    progress: &dyn Progress,
) -> Result<Report, Error> {
    let start = Instant::now();
    let kernel = Kernel::detect()?;
    let pool = runner.hint_pool(options.device, progress)?;
    let device = if pool.gpu.is_some() { "cuda" } else { "cpu" };
    let work = Work { device, processor: pool.gpu.clone().unwrap_or(kernel.name().into()), ..Work::default() };
    let head = match Store::open(&options.store) {
        Err(sotto_store::Error::NoFolder(_)) => Head::default(),
        store => store?.head()?,
    };
    guards::check_head(options, &head)?;

    // A dry run keeps its work files somewhere else, since it must not write to the store.
    let elsewhere = options.dry_run.then(tempfile::tempdir).transpose().map_err(Error::system)?;
    let scratch = elsewhere.as_ref().map_or(options.store.clone(), |folder| folder.path().display().to_string());
    let mut driver =
        Driver { options, head, pool, scratch, schedule: Schedule::new(runner, progress), work, snapshot: None };
    let summary = match source::discover(&options.sources)? {
        Found::Files(_) if options.snapshot.is_some() => {
            Err(Error::input("--snapshot is for Delta Lake and Iceberg tables, and the source is neither"))
        }
        Found::Files(files) => driver.build(files, false),
        Found::Table(format, location) => {
            let staging = Store::create(&driver.scratch)?.workspace(&resume::random_name()?).lease()?;
            let import = || {
                let wanted = Wanted::new(options)?;
                source::import((format, &location), options.snapshot.as_deref(), &wanted, importer, staging.workspace())
            };
            let summary = driver.schedule.here(Stage::Import, import).and_then(|(files, snapshot)| {
                driver.snapshot = snapshot;
                driver.build(files, true)
            });
            staging.release();
            summary
        }
    }?;
    Ok(Report { summary, work: driver.work, seconds: start.elapsed().as_secs_f64(), stages: driver.schedule.reports })
}

struct Driver<'a> {
    options: &'a Options,
    /// What the store held when the build began.
    head: Head,
    pool: HintPool,
    /// The store that takes the work files.
    scratch: String,
    schedule: Schedule<'a>,
    work: Work,
    snapshot: Option<String>,
}

impl Driver<'_> {
    fn build(&mut self, files: Vec<SourceFile>, is_staged: bool) -> Result<Summary, Error> {
        let mut source = self.survey(files)?;
        source.is_staged = is_staged;
        guards::check_configuration(self.options, &source.encoding, &self.head)?;
        let resume = Resume::start(&Store::create(&self.scratch)?, self.options, &source, &self.head)?;
        let summary = self.make_version(&source, &resume);
        resume.end(summary.as_ref().err());
        summary
    }

    fn survey(&mut self, files: Vec<SourceFile>) -> Result<Source, Error> {
        let wanted = Wanted::new(self.options)?;
        let mut tasks: Vec<Survey> = Vec::new();
        for file in &files {
            let has_room = |task: &&mut Survey| {
                task.files.len() < SURVEY_FILES && task.files.iter().map(|file| file.bytes).sum::<u64>() < SURVEY_BYTES
            };
            match tasks.last_mut().filter(has_room) {
                Some(task) => task.files.push(file.clone()),
                None => tasks.push(Survey { files: vec![file.clone()], wanted: wanted.clone() }),
            }
        }
        let surveys = self.schedule.run(tasks)?.concat();
        let usual = self
            .head
            .version
            .as_ref()
            .filter(|_| !self.options.reconfigure)
            .map(|version| Encoding::of(version.manifest()));
        Source::new(files, &surveys, wanted, self.options.key_format, usual.as_ref())
    }

    fn make_version(&mut self, source: &Source, resume: &Resume) -> Result<Summary, Error> {
        let options = self.options;
        let require_unchanged =
            || if source.is_staged { Ok(()) } else { source::require_unchanged(&options.sources, &source.files) };
        let parent_keys = self.head.version.as_ref().map_or(0, |version| version.manifest().keys);
        let job = Job::new(resume.lease().workspace(), resume.seed, source, parent_keys);
        let draft = match self.update(&job, source)? {
            Update::Drafted(draft) => *draft,
            Update::Unchanged(version) => {
                require_unchanged()?;
                return self.keep(&version);
            }
            Update::Anew => {
                let sorted =
                    self.sort(&job, source, if self.options.dry_run { Keep::Hashes } else { Keep::Records })?;
                self.work.added = sorted.list.lengths.records();
                (self.work.changed, self.work.deleted) = (0, 0);
                guards::check_size(self.options, sorted.list.lengths.records(), &self.head)?;
                self.draft_base(&job, sorted.list, sorted.runs)?
            }
        };
        if self.options.dry_run {
            let manifest = Manifest { version: self.head.number + 1, ..self.manifest(source, &draft, draft.planned()) };
            let version = Version::new(&manifest, self.options.sign_key.as_ref())?;
            return Ok(Summary {
                published: false,
                created: None,
                ..Summary::new(&version, self.head.version.as_ref())
            });
        }

        let (layer, probes) = self.write(&draft, resume)?;
        let manifest = self.manifest(source, &draft, layer);
        self.schedule.run([Check { job: draft.job.clone(), manifest: manifest.clone(), probes }])?;
        require_unchanged()?;
        self.publish(resume.lease(), manifest, source)
    }

    /// The end of a build that has nothing to publish.
    fn keep(&mut self, version: &Version) -> Result<Summary, Error> {
        (self.work.change, self.work.reason) = (Change::None, "the source is unchanged".into());
        if !self.options.dry_run {
            // The last build may have been killed between its commit and this.
            Store::open(&self.options.store)?.point_at_newest()?;
        }
        Ok(Summary { published: false, ..Summary::new(version, Some(version)) })
    }

    /// Publishing fills in the store's id, the number and the time.
    fn manifest(&self, source: &Source, draft: &Draft, layer: manifest::Layer) -> Manifest {
        let geometry = draft.plan.geometry;
        let partition = Partition {
            arity: geometry.arity() as u8,
            segment_length: geometry.segment_length(),
            segments: geometry.segments(),
            layers: draft.below.iter().cloned().chain([layer]).collect(),
        };
        Manifest {
            format: manifest::FORMAT,
            requires: Vec::new(),
            store_id: StoreId([0; 16]),
            version: 1,
            created: SystemTime::UNIX_EPOCH.into(),
            restores: None,
            snapshot: self.snapshot.clone(),
            keys: draft.keys,
            key: source.encoding.key.clone(),
            value: source.encoding.value.clone(),
            hash_seed: draft.job.hash_seed.0,
            scheme: draft.job.scheme.clone(),
            planned_for: self.options.planned_for(),
            reveal_bits: 0,
            partitions: vec![partition],
        }
    }

    fn publish(&mut self, lease: &Lease, manifest: Manifest, source: &Source) -> Result<Summary, Error> {
        let (options, keys, parent) = (self.options, manifest.keys, self.head.number);
        let needs_parent = self.work.change == Change::Layer || options.changes;
        let parent_digest = self.head.version.as_ref().map(Version::digest);
        // Another build may have come in between, so the guards look again at what this one would follow.
        let accept = |head: &Head| {
            if needs_parent && (head.number, head.version.as_ref().map(Version::digest)) != (parent, parent_digest) {
                let race = format!(
                    "another writer published version {} while this update of version {parent} was built",
                    head.number
                );
                return Err(sotto_store::Error::Conflict(race).into());
            }
            guards::check_head(options, head)?;
            guards::check_configuration(options, &source.encoding, head)?;
            guards::check_size(options, keys, head)
        };
        let (version, before) =
            self.schedule.here(Stage::Publish, || lease.publish(manifest, options.sign_key.as_ref(), accept))?;
        Ok(Summary::new(&version, before.as_ref()))
    }
}
