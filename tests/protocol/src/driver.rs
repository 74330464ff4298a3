//! What the build's driver does between the stages, seen through runners that watch it or mislead it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use sotto_client::Client;
use sotto_clock::Clock;
use sotto_pipeline::{Done, Error, InProcess, NoImporter, Options, Report, Runner, Silent, Stage, Tasks, Threads};
use sotto_pir::{SchemeName, Seed};

use crate::fixture::{Lake, Rows, assert_holds, blind_key, build, numbered};

fn build_on(runner: &dyn Runner, options: &Options) -> Report {
    sotto_pipeline::build(options, runner, &NoImporter, &Silent).unwrap()
}

fn run_honestly(tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
    InProcess::new(Some(2), None).run(tasks, done)
}

/// A runner on which the first plan's last shard never peels, however often the driver tries that plan.
#[derive(Default)]
struct BadLuck {
    /// That shard's task, which has the plan in it.
    doomed_task: OnceLock<String>,
    failures: AtomicUsize,
}

impl Runner for BadLuck {
    fn run(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        /// A small table may have room to spare for several tries, but not for this many.
        const MAX_FAILURES: usize = 200;

        let mut outputs = run_honestly(tasks, done)?;
        if tasks.stage == Stage::Peel {
            let task = tasks.tasks.last().unwrap();
            if task == self.doomed_task.get_or_init(|| task.clone()) {
                assert!(self.failures.fetch_add(1, Ordering::Relaxed) < MAX_FAILURES, "the plan never widens");
                *outputs.last_mut().unwrap() = serde_json::Value::Null.to_string();
            }
        }
        Ok(outputs)
    }
}

/// Asserts that a build whose first plan fails makes a larger table, in which every key is found.
async fn assert_widens(rows: &Rows, adjust: impl FnOnce(&mut Options)) {
    let lake = Lake::new();
    let mut options = lake.options(rows);
    options.seed = Some(Seed([5; 32]));
    adjust(&mut options);

    options.dry_run = true;
    let first_plan = build(&options).summary.sizes;
    options.dry_run = false;
    let runner = BadLuck::default();
    let built = build_on(&runner, &options).summary.sizes;

    assert!(runner.failures.into_inner() > 0);
    assert!(built.rows * built.columns > first_plan.rows * first_plan.columns, "{built:?} after {first_plan:?}");
    assert_holds(&Client::connect(lake.serve().await).await.unwrap(), rows).await;
}

#[tokio::test]
async fn bad_luck_widens_a_table_of_fuse_filters() {
    assert_widens(&numbered(1_000, "v"), |_| ()).await;
}

#[tokio::test]
async fn bad_luck_widens_both_levels_of_double() {
    let rows = numbered(60, "").into_iter().map(|(key, _)| (key, Some(vec![1]))).collect();
    assert_widens(&rows, |options| options.scheme = SchemeName::Double).await;
}

#[tokio::test]
async fn bad_luck_widens_a_packed_table() {
    assert_widens(&numbered(200, "v"), |options| options.scheme = SchemeName::Packed).await;
}

#[tokio::test]
async fn bad_luck_widens_the_bins_of_whispir() {
    assert_widens(&numbered(60, &"v".repeat(1_000)), |options| options.scheme = SchemeName::Whispir).await;
}

#[tokio::test]
async fn bad_luck_widens_the_bins_of_pai() {
    assert_widens(&numbered(700, "v"), |options| options.scheme = SchemeName::Pai).await;
}

#[tokio::test]
async fn bad_luck_widens_the_bins_of_a_chargeable_table() {
    let chargeable = |options: &mut Options| {
        options.scheme = SchemeName::Pai;
        options.blind_key = Some(blind_key(1));
        options.chargeable = true;
    };
    assert_widens(&numbered(700, "v"), chargeable).await;
}

/// A runner that reports the name of each stage, and how many threads its tasks can use.
struct Observer(Sender<(String, Threads)>);

impl Runner for Observer {
    fn run(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        self.0.send((tasks.stage.to_string(), tasks.needs.threads)).unwrap();
        run_honestly(tasks, done)
    }
}

#[test]
fn a_runner_is_told_how_many_threads_each_stage_can_use() {
    use Threads::{OfMachine, OfPoolWorker, One};
    let of_double = [("encode", One), ("hint", OfPoolWorker), ("transpose", One), ("hint", OfPoolWorker)];
    for (scheme, writing) in [
        (SchemeName::Simple, &[("encode", One), ("hint", OfPoolWorker)][..]),
        (SchemeName::Double, &of_double),
        (SchemeName::Whispir, &[("precompute", OfMachine), ("encode", One)]),
        (SchemeName::Pai, &[("encode", One)]),
        (SchemeName::Packed, &[("encode", One), ("hint", OfPoolWorker), ("pack", One)]),
    ] {
        let lake = Lake::new();
        let mut options = lake.options(&numbered(2, ""));
        options.scheme = scheme;
        options.seed = Some(Seed([5; 32]));
        let (sender, receiver) = mpsc::channel();
        build_on(&Observer(sender), &options);

        let seen: Vec<_> = receiver.iter().collect();
        let seen: Vec<_> = seen.iter().map(|(name, threads)| (name.as_str(), *threads)).collect();
        let reading = [("survey", One), ("shuffle", One), ("sift", One), ("peel", One)];
        assert_eq!(seen, [&reading, writing, &[("check", OfMachine)]].concat(), "{scheme}");
    }
}

const DAY: Duration = Duration::from_secs(24 * 3600);

/// A runner on which encoding takes a day by this clock.
struct SlowEncoder(Clock);

impl Runner for SlowEncoder {
    fn run(&self, tasks: &Tasks, done: Done<'_>) -> Result<Vec<String>, Error> {
        if tasks.stage == Stage::Encode {
            self.0.skip(DAY);
        }
        run_honestly(tasks, done)
    }
}

#[test]
fn a_stages_time_counts_for_it_alone_and_for_the_build() {
    let lake = Lake::new();
    let options = lake.options(&numbered(10, "v"));
    let report = build_on(&SlowEncoder(options.clock.clone()), &options);
    let slow = report.stages.iter().filter(|stage| stage.seconds >= DAY.as_secs_f64());
    assert_eq!(slow.map(|stage| stage.stage).collect::<Vec<_>>(), [Stage::Encode]);
    assert!(report.seconds >= DAY.as_secs_f64());
}
