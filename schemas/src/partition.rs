//! Checking one partition of a manifest against what its scheme declares.

use std::ops::Range;

use sotto_pir::fuse::Geometry;
use sotto_pir::scheme::{Scheme, ShardSpec};
use sotto_pir::{Capabilities, Layout};

use crate::error::FormatError;
use crate::manifest::{self, LayerShard, Manifest, Object, Partition};
use crate::objects;

/// The most bytes of hint that a partition may ask a client to hold.
const MAX_HINT_BYTES: u64 = 16 << 30;

/// One shard of a version: what its scheme declares, and the objects that hold it.
#[derive(Debug, Clone)]
pub struct Shard {
    /// The shard's layer, its origin and how it is stored.
    pub spec: ShardSpec,
    /// The shard's bands within its layer. The range is empty for a derived shard.
    pub bands: Range<usize>,
    /// The object with the shard's private bytes.
    pub table: Object,
    /// The object that clients download for the shard, if there is one.
    pub hint: Option<Object>,
    /// The object with the index of the shard's keys, if it has keys of its own.
    pub index: Option<Object>,
}

/// A partition whose sizes are bounded and agree with its scheme.
pub(crate) struct ValidPartition {
    pub number: u32,
    pub layout: Layout,
    pub scheme: Box<dyn Scheme>,
    /// Layer by layer from the base up: the shards of its bands, and then its derived shards.
    pub shards: Vec<Shard>,
}

impl ValidPartition {
    /// Checks the partition with this number, which `manifest` or one of its directories describes.
    pub fn new(manifest: &Manifest, number: u32, partition: &Partition) -> Result<Self, FormatError> {
        let settings = manifest.scheme.settings();
        let geometry = Geometry::new(partition.arity.try_into()?, partition.segment_length, partition.segments)?;
        let layers = partition.layers.iter().map(manifest::Layer::shape).collect();
        let form = manifest.kind().set_form().unwrap_or(settings.form());
        let layout = Layout::of_form(geometry, layers, form, manifest.reveal_bits)?;
        let scheme = settings.scheme(layout.clone(), &manifest.scheme.seed())?;
        let shards = list_shards(partition, &layout, &*scheme)?;
        check_sizes(&shards, settings.name().capabilities())?;
        Ok(Self { number, layout, scheme, shards })
    }

    /// Whether the two partitions have shards of the same shapes, and so queries and answers of the same lengths.
    pub fn has_shape_of(&self, other: &Self) -> bool {
        self.shards.iter().map(|shard| &shard.spec).eq(other.shards.iter().map(|shard| &shard.spec))
    }
}

/// Pairs each shard that the partition lists with the scheme's declaration of it.
fn list_shards(partition: &Partition, layout: &Layout, scheme: &dyn Scheme) -> Result<Vec<Shard>, FormatError> {
    let mut shards = Vec::new();
    let mut layer_top = 0;
    for (number, (layer, shape)) in partition.layers.iter().zip(layout.layers()).enumerate() {
        let bands = band_ranges(layer);
        let row_of = |band: usize| layer_top + band * shape.band_rows();
        let rows: Vec<_> = bands.iter().map(|bands| row_of(bands.start)..row_of(bands.end)).collect();
        let specs = scheme.shards(number, &rows)?;

        let second = if number == 0 { partition.second.as_ref() } else { None };
        let listed: Vec<&LayerShard> = layer.shards.iter().chain(&layer.derived).chain(second).collect();
        if listed.len() != specs.len() {
            return Err(FormatError::invalid("its shards are not its scheme's"));
        }
        for (place, (spec, listed)) in specs.into_iter().zip(listed).enumerate() {
            let bands = bands.get(place).cloned().unwrap_or(0..0);
            shards.push(Shard { spec, bands, table: listed.table, hint: listed.hint, index: listed.index });
        }
        layer_top += shape.rows();
    }
    Ok(shards)
}

/// The bands that each of a layer's shards of bands holds.
fn band_ranges(layer: &manifest::Layer) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    let mut first_band = 0;
    for shard in &layer.shards {
        ranges.push(first_band..first_band + shard.band_seeds.len());
        first_band += shard.band_seeds.len();
    }
    ranges
}

/// Checks that each object is as long as its shard says, and that the hint as a whole is bounded.
fn check_sizes(shards: &[Shard], capabilities: Capabilities) -> Result<(), FormatError> {
    let mut hint_bytes = 0u64;
    for Shard { spec, table, hint, .. } in shards {
        if table.bytes != objects::table_len(spec) {
            return Err(FormatError::invalid("a shard's size doesn't fit its bands"));
        }
        let may_spill = capabilities.spill && !spec.is_derived();
        let must_have_hint = objects::has_hint(spec, false);
        let hint_fits = match hint {
            Some(hint) if may_spill => hint.bytes >= objects::hint_len(spec, 0),
            Some(hint) => must_have_hint && hint.bytes == objects::hint_len(spec, 0),
            None => !must_have_hint,
        };
        if !hint_fits {
            return Err(FormatError::invalid("a hint's size doesn't fit its bands"));
        }
        hint_bytes = hint_bytes.saturating_add(hint.map_or(0, |hint| hint.bytes));
        if hint_bytes > MAX_HINT_BYTES {
            return Err(FormatError::invalid("the hint is larger than 16 GiB"));
        }
    }
    Ok(())
}
