//! Comparing the schemes for some data, without a build.

use serde::Serialize;
use sotto_pir::blind::VALUE_OVERHEAD;
use sotto_pir::form::Form;
use sotto_pir::plan::{Class, Goals, Lengths, Plan};
use sotto_pir::record::{MAX_VALUE, Record};
use sotto_pir::{Feature, SchemeName, Seed};
use sotto_schemas::keys::{KeyColumn, KeyEncoding, KeyFormat, KeyType};
use sotto_schemas::manifest::{ValueEncoding, ValueForm};
use sotto_schemas::{Sizes, Version};

use crate::describe::{Description, Written};
use crate::driver::{check_options, explain};
use crate::source::Encoding;
use crate::{Error, Options};

/// What the estimates take a daemon's core to read, and a client to encrypt, in bytes a second.
const SCAN_SPEED: f64 = 20e9;
const SET_UP_SPEED: f64 = 500e6;

/// All that a plan needs to know of a source.
pub struct Data {
    pub(crate) encoding: Encoding,
    pub(crate) lengths: Lengths,
}

impl Data {
    /// This many keys, whose values all have this length.
    pub fn uniform(keys: u64, value_bytes: u64, options: &Options) -> Result<Self, Error> {
        if value_bytes > MAX_VALUE as u64 {
            return Err(Error::input(format!("a value may have at most {} MiB", MAX_VALUE >> 20)));
        }
        let value = vec![
            0;
            value_bytes as usize
                + if options.blind_key.is_some() && !options.is_set() { VALUE_OVERHEAD } else { 0 }
        ];
        let longest = Record::Value(&value[..]).sealed_len() as u32;
        let key = KeyEncoding {
            columns: vec![KeyColumn { name: "key".into(), kind: KeyType::String }],
            format: KeyFormat::Exact,
        };
        let encoding =
            Encoding { key, value: ValueEncoding { columns: vec!["value".into()], form: ValueForm::Binary } };
        let class = Class { longest, count: keys, bytes: keys.saturating_mul(longest.into()) };
        Ok(Self { encoding, lengths: (keys > 0).then_some(class).into_iter().collect() })
    }
}

/// What one scheme would cost.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// The scheme.
    pub scheme: &'static str,
    /// What a build would report, unless the scheme can't be used.
    #[serde(flatten)]
    pub sizes: Option<Sizes>,
    /// Why not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// A client's traffic for one version.
    pub traffic_bytes: u64,
    /// An estimate of the time that a lookup takes one of the daemon's cores.
    pub daemon_seconds: f64,
    /// An estimate of the time that all of a client's lookups of one version take, with its downloads.
    pub total_seconds: f64,
    /// What the daemon learns besides who asks and when.
    pub reveals: String,
}

/// The schemes side by side.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The keys in the data.
    pub keys: u64,
    /// A client's lookups of each version.
    pub lookups: u64,
    /// Each scheme.
    pub schemes: Vec<Candidate>,
    /// The one with the least time in all, of those whose daemon keeps nothing for a client if there are any.
    pub recommended: Option<&'static str>,
}

fn version(data: &Data, options: &Options) -> Result<Version, Error> {
    check_options(options)?;
    let (plan, seed) =
        (Plan::new(&data.lengths, &options.goals).map_err(|error| explain(error, &options.goals))?, Seed([0; 32]));
    let written = Written::planned(&plan, &*plan.method.scheme(plan.layout()?, &seed)?, |shard| {
        vec![0; plan.bands_of(shard).len()]
    });
    let (encoding, keys, set) = (&data.encoding, data.lengths.records(), crate::job::set_of(&options.goals));
    let description = Description {
        options,
        encoding,
        plan,
        below: &[],
        keys,
        set,
        hash_seed: seed,
        matrix_seed: seed,
        snapshot: None,
    };
    Ok(Version::new(&description.manifest(&written)?, None)?)
}

/// Plans every scheme with these options, for clients on a link of `link_speed` bytes a second.
pub fn compare(data: &Data, options: &Options, link_speed: f64) -> Comparison {
    let (goals, lookups) = (options.goals, options.goals.lookups);
    let candidate = |(name, scheme): (&'static str, SchemeName)| {
        // A flag that only tunes one scheme doesn't rule out the others.
        let max_traffic = goals.max_traffic.filter(|_| scheme.has(Feature::Tuning));
        let own = Goals {
            scheme,
            max_traffic,
            lookups: if scheme.has(Feature::Hint) { lookups } else { Goals::default().lookups },
            ..goals
        };
        let reveals = match (scheme.has(Feature::Copies), goals.reveal_bits) {
            (true, _) if goals.chargeable => "which lookups are one client's, and which hit".into(),
            _ if goals.form == Form::Bits => "which filter a client has drawn".into(),
            (true, _) => "which lookups are one client's".into(),
            (_, 0) => "nothing".into(),
            (_, bits) => format!("{bits} bits of the key's hash"),
        };
        let blank = Candidate {
            scheme: name,
            sizes: None,
            refusal: None,
            traffic_bytes: 0,
            daemon_seconds: 0.0,
            total_seconds: 0.0,
            reveals,
        };
        let version = match version(data, &Options { goals: own, ..options.clone() }) {
            Ok(version) => version,
            Err(error) => return Candidate { refusal: error.message.lines().next().map(String::from), ..blank },
        };
        let (sizes, partitions, copying) =
            (version.sizes(None), u64::from(version.manifest().partitions()), version.scheme().copying());
        let set_ups = copying.map_or(0, |pai| lookups.div_ceil(pai.budget() as u64)).saturating_mul(sizes.setup_bytes);
        let hints = if goals.form == Form::Bits { 1 } else { partitions.min(lookups) };
        let traffic_bytes = (sizes.manifest_bytes + hints * sizes.hint_bytes)
            .saturating_add(set_ups)
            .saturating_add(lookups.saturating_mul(sizes.query_bytes + sizes.answer_bytes));
        let daemon_seconds = if copying.is_some() { 0.0 } else { (sizes.table_bytes / partitions) as f64 / SCAN_SPEED };
        let total_seconds =
            traffic_bytes as f64 / link_speed + set_ups as f64 / SET_UP_SPEED + lookups as f64 * daemon_seconds;
        Candidate { sizes: Some(sizes), traffic_bytes, daemon_seconds, total_seconds, ..blank }
    };
    let schemes: Vec<Candidate> = SchemeName::ALL.into_iter().map(candidate).collect();
    let rank = |one: &Candidate| Some(((one.sizes?.setup_bytes > 0, one.total_seconds.to_bits()), one.scheme));
    let recommended = schemes.iter().filter_map(rank).min().map(|(_, scheme)| scheme);
    Comparison { keys: data.lengths.records(), lookups, schemes, recommended }
}
