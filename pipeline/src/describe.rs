//! From a plan and its objects to a manifest.

use std::time::SystemTime;

use sotto_pir::Seed;
use sotto_pir::plan::Plan;
use sotto_pir::scheme::{Extent, Scheme};
use sotto_schemas::manifest::{self, Layer, LayerShard, Partition, Set};
use sotto_schemas::{BlindKeyId, Digest, Manifest, Object, StoreId, objects};

use crate::source::Encoding;
use crate::{Error, Options};

/// All that a manifest says but the objects of its newest layer.
pub(crate) struct Description<'a> {
    pub options: &'a Options,
    pub encoding: &'a Encoding,
    pub plan: Plan,
    pub below: &'a [Layer],
    pub keys: u64,
    pub set: Option<Set>,
    pub hash_seed: Seed,
    pub matrix_seed: Seed,
    pub snapshot: Option<String>,
}

/// The shards of a layer in all its partitions, and each partition's shard of level 1 if the scheme has one.
pub(crate) struct Written {
    pub shards: Vec<LayerShard>,
    pub seconds: Vec<LayerShard>,
}

impl Written {
    /// The objects with their real sizes, and digests that stand for nothing.
    pub fn planned(plan: &Plan, scheme: &dyn Scheme, band_seeds: impl Fn(u32) -> Vec<u32>) -> Self {
        let object = |bytes| Object { bytes, digest: Digest([0; 32]) };
        let shard = |extent: Extent, band_seeds, spill, index: Option<u64>| LayerShard {
            band_seeds,
            table: object(objects::table_len(&extent)),
            hint: (extent.hint_row_bytes > 0).then(|| object(objects::hint_len(&extent, spill))),
            index: index.map(object),
        };
        let first = |number: u32| {
            let spill = if number.is_multiple_of(plan.shards / plan.partitions) { plan.fullest_spill } else { 0 };
            Some(shard(
                scheme.extent(0, plan.bands_of(number).len() * plan.band_rows())?,
                band_seeds(number),
                spill,
                Some(0),
            ))
        };
        let seconds = (0..plan.partitions).filter_map(|_| Some(shard(scheme.extent(1, 0)?, Vec::new(), 0, None)));
        Self { shards: (0..plan.shards).filter_map(first).collect(), seconds: seconds.collect() }
    }
}

impl Description<'_> {
    /// Publishing fills in the store's id, the number and the time.
    pub fn manifest(&self, written: &Written) -> Result<Manifest, Error> {
        let Plan { geometry, lane_width, band_lanes, shards, partitions, method, .. } = self.plan;
        let partition = |(number, shards): (usize, &[LayerShard])| Partition {
            arity: geometry.arity() as u8,
            segment_length: geometry.segment_length(),
            segments: geometry.segments(),
            layers: self
                .below
                .iter()
                .cloned()
                .chain([Layer { lane_width, band_lanes, shards: shards.to_vec() }])
                .collect(),
            second: written.seconds.get(number).cloned(),
        };
        let all: Vec<Partition> =
            written.shards.chunks((shards / partitions) as usize).enumerate().map(partition).collect();
        let mut manifest = Manifest {
            format: manifest::FORMAT,
            requires: Vec::new(),
            store_id: StoreId([0; 16]),
            version: 1,
            created: SystemTime::UNIX_EPOCH.into(),
            restores: None,
            snapshot: self.snapshot.clone(),
            keys: self.keys,
            key: self.encoding.key.clone(),
            value: self.encoding.value.clone(),
            hash_seed: self.hash_seed.0,
            scheme: manifest::Scheme::new(method, self.matrix_seed),
            planned_for: self.options.planned_for(),
            blind_key: self.options.blind_key.as_ref().map(BlindKeyId::of),
            reveal_bits: self.options.goals.reveal_bits,
            set: self.set,
            partition: all.first().cloned().ok_or_else(|| Error::system("the plan has no shard"))?,
            directories: Vec::new(),
            lines: Vec::new(),
        };
        manifest.list_partitions(&all)?;
        Ok(manifest)
    }
}
