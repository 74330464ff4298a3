//! Building on the version before: finding what has changed, and choosing between a layer and a new base.
//!
//! A whole source is first read for its digests alone, and then again for the rows that have changed. So an update
//! writes no more than it publishes.

use sotto_pir::Feature;
use sotto_pir::plan::{LAYER_TRIES, Lengths, Plan, layers_to_keep};
use sotto_schemas::{BlindKeyId, Version};

use super::layer::Draft;
use super::sort::Keep;
use super::{Driver, guards};
use crate::job::Job;
use crate::source::Source;
use crate::stages::compare::{Compare, changed_rows};
use crate::stages::merge::Merge;
use crate::work::{List, Runs};
use crate::{Change, Error};

/// What became of an update.
pub(super) enum Update {
    Unchanged(Version),
    Drafted(Box<Draft>),
    /// The whole source must be built.
    Anew,
}

/// The keys whose records differ from the parent's.
struct Changes {
    list: List,
    /// For each of the parent's layers, the records that stay the newest of their keys.
    live: Vec<Lengths>,
    /// Where the changed records are, once they have been stored.
    runs: Option<Runs>,
    /// For each of the source's splits, the parts of files that list its changed rows.
    rows: Vec<Vec<(String, std::ops::Range<u64>)>>,
    /// The same keys, with their places in `runs`, if those come from a second reading.
    reread: Option<List>,
    keys: u64,
}

impl Driver<'_> {
    pub(super) fn update(&mut self, job: &Job, source: &Source) -> Result<Update, Error> {
        let Some(parent) = self.head.version.clone() else {
            self.work.reason = "it is the store's first version".into();
            return Ok(Update::Anew);
        };
        let mut reason = self.reason_for_base(&parent);
        if reason.is_none() || self.options.changes {
            let job = job.on_top_of(&self.options.store, &parent)?;
            let mut changes = self.compare(&job, source, &parent)?;
            guards::check_size(self.options, changes.keys, &self.head)?;
            if reason.is_none() && changes.list.lengths.records() == 0 {
                return Ok(Update::Unchanged(parent));
            } else if reason.is_none()
                && (!self.options.goals.scheme.has(Feature::RowHint) || self.options.goals.partitions() > 1)
            {
                reason = Some("such a table has no layers".into());
            } else if reason.is_none() {
                match self.draft_layer(&job, source, &parent, &mut changes)? {
                    Ok(draft) => return Ok(Update::Drafted(Box::new(draft))),
                    Err(why_not) => reason = Some(why_not.into()),
                }
            }
            if self.options.changes {
                // There is no lake to read, so the new base takes its other records from the old table.
                self.work.reason = reason.unwrap_or_default();
                let list = self.merge(&job, &changes, 0)?;
                let draft = self.draft_base(&job.with_new_matrix(), list, changes.runs.unwrap_or_default())?;
                return Ok(Update::Drafted(Box::new(draft)));
            }
        }
        self.work.reason = reason.unwrap_or_default();
        Ok(Update::Anew)
    }

    fn reason_for_base(&self, parent: &Version) -> Option<String> {
        let (old, new) = (&parent.manifest().planned_for, self.options.planned_for());
        if self.options.full {
            Some("--full was given".into())
        } else if self.options.reconfigure {
            Some("--reconfigure was given".into())
        } else if parent.manifest().blind_key != self.options.blind_key.as_ref().map(BlindKeyId::of) {
            Some("--blind-key is another".into())
        } else if *old != new {
            Some(format!("the old base was planned for {old}, not {new}"))
        } else {
            (parent.sizes(None).hint_bytes > self.options.goals.max_hint).then(|| "the hint passed --max-hint".into())
        }
    }

    fn compare(&mut self, job: &Job, source: &Source, parent: &Version) -> Result<Changes, Error> {
        let is_whole = !self.options.changes;
        let sorted =
            self.sort(job, source, if is_whole || self.options.dry_run { Keep::Hashes } else { Keep::Records })?;
        let splits: Vec<u64> = source.splits().iter().map(|pieces| pieces[0].row_in_source).collect();
        let folder = self.scratch_folder();
        let compare = |bucket| Compare {
            job: job.clone(),
            bucket,
            source: sorted.list.part(bucket),
            parent_keys: parent.manifest().keys,
            whole_in: is_whole.then(|| splits.clone()),
            folder: folder.clone(),
        };
        let compared = self.schedule.run((0..job.buckets).map(compare))?;
        let work = &mut self.work;
        (work.added, work.changed, work.deleted) =
            compared.iter().fold((0, 0, 0), |(a, c, d), b| (a + b.added, c + b.changed, d + b.deleted));

        let rows = |split: usize| {
            let parts = compared
                .iter()
                .enumerate()
                .map(|(number, bucket)| (number, bucket.fences[split]..bucket.fences[split + 1]));
            parts
                .filter(|(_, range)| !range.is_empty())
                .map(|(number, range)| (changed_rows(&folder, number), range))
                .collect()
        };
        let live = |layer: usize| compared.iter().flat_map(|bucket| &bucket.live[layer]).copied().collect();
        Ok(Changes {
            list: List::new(folder.clone(), compared.iter().map(|bucket| &bucket.list)),
            live: (0..parent.layout().layers().len()).map(live).collect(),
            rows: (0..if is_whole { splits.len() } else { 0 }).map(rows).collect(),
            runs: (!is_whole || self.options.dry_run || job.set.is_some()).then_some(sorted.runs),
            reread: None,
            keys: (parent.manifest().keys + work.added).saturating_sub(work.deleted),
        })
    }

    /// The layer, or why there must be a new base instead.
    fn draft_layer(
        &mut self,
        job: &Job,
        source: &Source,
        parent: &Version,
        changes: &mut Changes,
    ) -> Result<Result<Draft, &'static str>, Error> {
        let (geometry, layers) = (parent.layout().geometry(), &parent.manifest().partition.layers);
        let hint_bytes = |kept: usize| {
            parent
                .shards()
                .iter()
                .filter(|shard| shard.layer < kept)
                .filter_map(|shard| Some(shard.hint?.bytes))
                .sum::<u64>()
        };
        // Absorbed layers can keep a layer from peeling, so the later tries go without them.
        let absorbing = layers_to_keep(&changes.list.lengths, &changes.live, geometry);
        let alone = layers.len().min(sotto_pir::plan::MAX_LAYERS - 1);
        let tries = (absorbing < alone)
            .then_some((absorbing, 0))
            .into_iter()
            .chain((0..LAYER_TRIES).map(|failures| (alone, failures)));
        for (kept, failures) in tries {
            let lengths: Lengths =
                changes.live[kept..].iter().chain([&changes.list.lengths]).flat_map(Lengths::classes).collect();
            let plan = Plan::layer(&lengths, geometry, failures);
            let all = hint_bytes(kept) + plan.hint_bytes();
            if all - hint_bytes(1) > hint_bytes(1) / 4 {
                return Ok(Err("the layers would have passed a quarter of the base"));
            } else if all > self.options.goals.max_hint {
                return Ok(Err("a layer would have passed --max-hint"));
            }
            if changes.runs.is_none() {
                let sorted = self.sort(job, source, Keep::Rows(&changes.rows))?;
                (changes.runs, changes.reread) = (Some(sorted.runs), Some(sorted.list));
            }
            let list = self.merge(job, changes, kept)?;
            let Some(mut draft) = self.peel(job, plan, &list, true)? else { continue };
            (draft.runs, draft.below, draft.keys) =
                (changes.runs.clone().unwrap_or_default(), layers[..kept].to_vec(), changes.keys);
            if draft.scheme().is_err() {
                return Ok(Err("the table has no room for another layer"));
            }
            self.work.change = Change::Layer;
            self.work.reason = match layers.len() - kept {
                0 => "the changes are few".into(),
                absorbed => format!("the changes are few, and it absorbs {absorbed} of the earlier layers"),
            };
            return Ok(Ok(draft));
        }
        Ok(Err("no layer over the old base's columns would peel"))
    }

    /// The changes together with what is live in all but the lowest `kept` layers.
    fn merge(&mut self, job: &Job, changes: &Changes, kept: usize) -> Result<List, Error> {
        let folder = self.scratch_folder();
        let absorbed: u64 = changes.live[kept..].iter().map(Lengths::records).sum();
        let merge = |bucket| Merge {
            job: job.clone(),
            bucket,
            changes: changes.list.part(bucket),
            reread: changes.reread.as_ref().map(|list| list.part(bucket)),
            kept,
            absorbed,
            folder: folder.clone(),
        };
        let merged = self.schedule.run((0..job.buckets).map(merge))?;
        Ok(List::new(folder, merged.iter()))
    }
}
