//! From a list of records to a layer in which every key has a place.

use bytesize::ByteSize;
use sotto_pir::Layout;
use sotto_pir::plan::{Goals, Plan, PlanError, Shape};
use sotto_pir::scheme::Scheme;
use sotto_schemas::manifest::{self, Set};

use super::Driver;
use crate::Error;
use crate::describe::Written;
use crate::job::Job;
use crate::shard::ShardPlan;
use crate::stages::peel::Peel;
use crate::work::{List, Runs};

/// A layer in which every band peels, before any of it is written.
pub(super) struct Draft {
    pub job: Job,
    pub plan: Plan,
    /// Each shard with its bands' seeds.
    pub shards: Vec<(ShardPlan, Vec<u32>)>,
    pub runs: Runs,
    /// The layers that stay under it.
    pub below: Vec<manifest::Layer>,
    /// The keys that the version will have.
    pub keys: u64,
}

impl Draft {
    /// The layout of a partition of the whole version, without this layer's seeds, unless it has too many rows.
    pub fn layout(&self) -> Result<Layout, sotto_pir::Error> {
        let Plan { geometry, lane_width, band_lanes, bands, form, .. } = self.plan;
        let own =
            sotto_pir::Layer { lane_width, band_lanes, band_seeds: vec![0; (bands / self.plan.partitions) as usize] };
        Layout::of_form(
            geometry,
            self.below.iter().map(manifest::Layer::shape).chain([own]).collect(),
            self.job.set.and_then(Set::form).unwrap_or(form),
            0,
        )
    }

    pub fn scheme(&self) -> Result<Box<dyn Scheme>, sotto_pir::Error> {
        self.plan.method.scheme(self.layout()?, &self.job.matrix_seed)
    }

    pub fn planned(&self) -> Result<Written, Error> {
        Ok(Written::planned(&self.plan, &*self.scheme()?, |shard| self.shards[shard as usize].1.clone()))
    }
}

impl Driver<'_> {
    /// Widens the plan until every band peels, so that a build never fails for bad luck.
    pub(super) fn draft_base(&mut self, job: &Job, list: List, runs: Runs) -> Result<Draft, Error> {
        let (goals, mut failures) = (&self.options.goals, 0);
        loop {
            let plan = Plan::after(failures, &list.lengths, goals).map_err(|error| explain(error, goals))?;
            if let Some(draft) = self.peel(job, plan, &list, false)? {
                self.advise(&plan, &list);
                return Ok(Draft { runs, ..draft });
            }
            failures += 1;
        }
    }

    fn advise(&mut self, plan: &Plan, list: &List) {
        let goals = &self.options.goals;
        if goals.reveal_bits > 0 && u64::from(plan.partitions) > list.lengths.records() {
            self.progress.note(&format!(
                "note: {}",
                self.work.advice.insert("there are more partitions than keys, so --reveal-bits could be lower".into())
            ));
        } else if let Some(simpler) = plan.simpler(&list.lengths, goals) {
            let [theirs, own] = [simpler, *plan].map(|plan| ByteSize(plan.traffic(goals.lookups)).display().si());
            let advice = format!(
                "--scheme simple would be cheaper: {theirs} a lookup and not {own}, with the hint shared among {} lookups",
                goals.lookups
            );
            self.progress.note(&format!("note: {}", self.work.advice.insert(advice)));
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
}

pub(crate) fn explain(error: PlanError, goals: &Goals) -> Error {
    match error {
        PlanError::HintTooSmall { least } => Error::input(format!(
            "--max-hint is {} bytes, but this table's hint takes at least {least} bytes ({})",
            goals.max_hint,
            ByteSize(least).display().si()
        ))
        .help(format!("pass --max-hint {least} or more")),
        PlanError::TrafficTooLow { least } => {
            Error::input(format!("--max-traffic is too low: a lookup in this table takes at least {least} bytes"))
                .help(format!("pass --max-traffic {least} or more"))
        }
        PlanError::RecordTooLong { most } => {
            Error::input(format!("--scheme {} takes values of at most {}", goals.scheme.name(), ByteSize(most.into())))
                .help("use --scheme simple, or cut the longest up under several keys")
        }
        PlanError::TooLarge if goals.shape == Shape::Frodo => {
            Error::input("there are too many keys for --layout frodo, whose one lane holds about 1.8 million")
                .help("use --layout balanced")
        }
        PlanError::TooLarge => {
            Error::input(format!("the source is too large for one table of --scheme {}", goals.scheme.name()))
                .help("compare the schemes with `sotto plan`, use --reveal-bits, or split it over several stores")
        }
    }
}
