//! The order of the stages, and the little that is decided between them.

mod guards;
mod layer;
mod resume;
mod schedule;
mod sort;
mod update;
mod write;

use std::time::Instant;

use sotto_kernels::Kernel;
use sotto_kernels::gpu::Device;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Manifest, Summary, Version};
use sotto_store::{Head, Lease, Store};

pub(crate) use self::guards::check_options;
use self::layer::Draft;
pub(crate) use self::layer::explain;
use self::resume::Resume;
use self::schedule::Schedule;
use self::sort::Keep;
use self::update::Update;
use crate::describe::{Description, Written};
use crate::job::Job;
use crate::source::{self, Encoding, Found, Source, SourceFile, Wanted};
use crate::stages::survey::Survey;
use crate::{Change, Data, Error, HintPool, Importer, Options, Progress, Report, Runner, Stage, Work};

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
    check_options(options)?;
    let head = match Store::open(&options.store) {
        Err(sotto_store::Error::NoFolder(_)) => Head::default(),
        store => store?.head()?,
    };
    guards::check_head(options, &head)?;
    let mut driver = Driver::new(options, head, runner, progress)?;
    let summary = driver.with_source(importer, Driver::make_version)?;
    Ok(Report { summary, work: driver.work, seconds: start.elapsed().as_secs_f64(), stages: driver.schedule.reports })
}

/// Reads the source as a build would, for [`crate::compare`]. It uses no store.
pub fn measure(
    options: &Options,
    runner: &dyn Runner,
    importer: &dyn Importer,
    progress: &dyn Progress,
) -> Result<Data, Error> {
    let options = &Options { dry_run: true, ..options.clone() };
    Driver::new(options, Head::default(), runner, progress)?.with_source(importer, |driver, source, resume| {
        let job = Job::new(options, resume.lease().workspace(), resume.seed, source, 0);
        Ok(Data { encoding: source.encoding.clone(), lengths: driver.sort(&job, source, Keep::Hashes)?.list.lengths })
    })
}

struct Driver<'a> {
    options: &'a Options,
    /// What the store held when the build began.
    head: Head,
    pool: HintPool,
    /// The store that takes the work files.
    scratch: String,
    /// That of a dry run, which must not write to the real one.
    _elsewhere: Option<tempfile::TempDir>,
    progress: &'a dyn Progress,
    schedule: Schedule<'a>,
    work: Work,
    snapshot: Option<String>,
}

impl<'a> Driver<'a> {
    fn new(
        options: &'a Options,
        head: Head,
        runner: &'a dyn Runner,
        progress: &'a dyn Progress,
    ) -> Result<Self, Error> {
        let needs_gpu = !options.dry_run && options.goals.scheme.has(sotto_pir::Feature::Hint);
        let (kernel, pool) =
            (Kernel::detect()?, runner.hint_pool(if needs_gpu { options.device } else { Device::Cpu }, progress)?);
        let device = if pool.gpu.is_some() { "cuda" } else { "cpu" };
        let work = Work { device, processor: pool.gpu.clone().unwrap_or(kernel.name().into()), ..Work::default() };
        let elsewhere = options.dry_run.then(tempfile::tempdir).transpose().map_err(Error::system)?;
        let scratch = elsewhere.as_ref().map_or(options.store.clone(), |folder| folder.path().display().to_string());
        let schedule = Schedule::new(runner, progress);
        Ok(Self { options, head, pool, scratch, _elsewhere: elsewhere, progress, schedule, work, snapshot: None })
    }

    /// Finds and surveys the source, and does `work` on it in a workspace.
    fn with_source<T>(
        &mut self,
        importer: &dyn Importer,
        work: impl FnOnce(&mut Self, &Source, &Resume) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let options = self.options;
        let on_files = |driver: &mut Self, files, is_staged| {
            let mut source = driver.survey(files)?;
            source.is_staged = is_staged;
            guards::check_configuration(options, &source.encoding, &driver.head)?;
            let resume = Resume::start(&Store::create(&driver.scratch)?, options, &source, &driver.head)?;
            let outcome = work(driver, &source, &resume);
            resume.end(outcome.as_ref().err());
            outcome
        };
        match source::discover(&options.sources)? {
            Found::Files(_) if options.snapshot.is_some() => {
                Err(Error::input("--snapshot is for Delta Lake and Iceberg tables, and the source is neither"))
            }
            Found::Files(files) => on_files(self, files, false),
            Found::Table(format, location) => {
                let staging = Store::create(&self.scratch)?.workspace(&resume::random_name()?).lease()?;
                let import = || {
                    source::import(
                        (format, &location),
                        options.snapshot.as_deref(),
                        &Wanted::new(options)?,
                        importer,
                        staging.workspace(),
                    )
                };
                let outcome = self.schedule.here(Stage::Import, import).and_then(|(files, snapshot)| {
                    self.snapshot = snapshot;
                    on_files(self, files, true)
                });
                staging.release();
                outcome
            }
        }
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
        let job = Job::new(options, resume.lease().workspace(), resume.seed, source, parent_keys);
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
                self.draft_base(&job.salted(&sorted.digests), sorted.list, sorted.runs)?
            }
        };
        if self.options.dry_run {
            let manifest =
                Manifest { version: self.head.number + 1, ..self.manifest(source, &draft, &draft.planned()?)? };
            let mut summary =
                Summary::new(&Version::new(&manifest, self.options.sign_key.as_ref())?, self.head.version.as_ref());
            summary.created = None;
            return Ok(summary.unpublished());
        }

        let (written, probes) = self.write(&draft, resume)?;
        let manifest = self.manifest(source, &draft, &written)?;
        guards::check_hint(options, &Version::new(&manifest, None)?)?;
        for directory in &manifest.lines {
            resume.lease().workspace().put(Kind::Hint, directory.clone())?;
        }
        self.check(&draft.job, &manifest, probes)?;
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
        Ok(Summary::new(version, Some(version)).unpublished())
    }

    fn manifest(&self, source: &Source, draft: &Draft, written: &Written) -> Result<Manifest, Error> {
        let (&Draft { plan, keys, ref below, .. }, Job { set, hash_seed, matrix_seed, .. }) =
            (draft, draft.job.clone());
        let (options, encoding, snapshot) = (self.options, &source.encoding, self.snapshot.clone());
        Description { options, encoding, plan, below, keys, set, hash_seed, matrix_seed, snapshot }.manifest(written)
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
