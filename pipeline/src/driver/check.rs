//! The last look at a version before it is published.

use sotto_pir::Seed;
use sotto_schemas::paths::Kind;
use sotto_schemas::{Manifest, Version};
use sotto_store::Workspace;

use super::context::Context;
use super::guards;
use crate::error::Error;
use crate::job::Job;
use crate::stage::Stage;
use crate::stages::check::{Check, Probe};

/// The most keys that the check looks up, besides one that is absent.
const PROBES: usize = 7;

/// Checks the hint's size, stores the directories of partitions, and then makes real lookups: of keys from all over the
/// newest layer and, unless a set might take it for a member, of one that is absent.
pub(super) fn check_version(
    context: &Context<'_>,
    job: &Job,
    workspace: &Workspace,
    manifest: &Manifest,
    candidates: &[Probe],
) -> Result<(), Error> {
    let version = Version::new(manifest, None)?;
    guards::check_hint(context.options, &version)?;
    for directory in &manifest.lines {
        workspace.put(Kind::Hint, directory.clone())?;
    }

    let mut probes = Vec::new();
    if !job.kind.is_set() {
        probes.push(Probe::absent(Seed::random()?.hash_key(&[])));
    }
    probes.extend(candidates.iter().step_by(candidates.len().div_ceil(PROBES).max(1)));
    let by_partition = probes.chunk_by(|a, b| a.partition == b.partition);
    let tasks = by_partition.map(|probes| Check::new(job, &version, probes[0].partition, probes));
    context.schedule.run(Stage::Check, tasks)?;
    Ok(())
}
