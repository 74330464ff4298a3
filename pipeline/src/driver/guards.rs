//! What keeps an unattended build from publishing what wasn't meant.

use sotto_kernels::gpu::Device;
use sotto_pir::Feature;
use sotto_pir::form::Form;
use sotto_pir::plan::Goals;
use sotto_schemas::keys::KeyEncoding;
use sotto_schemas::manifest::{Set, ValueEncoding};
use sotto_schemas::{BlindKeyId, PublicKey, SigningKey, Summary, Version};
use sotto_store::Head;

use crate::source::Encoding;
use crate::{Error, Options, Split};

/// Refuses an option that can't be honoured.
pub(crate) fn check_options(options: &Options) -> Result<(), Error> {
    let (goals, usual) = (options.goals, Goals::default());
    // Each with whether it was given, what it needs of the scheme, and whether an audited set can have it.
    let flags = [
        ("--audit", goals.form == Form::Bits, Feature::Hint, true),
        ("--reveal-bits", goals.reveal_bits > 0, Feature::Hint, false),
        ("--changes", options.changes, Feature::Hint, false),
        ("--arity", goals.arity != usual.arity, Feature::Hint, false),
        ("--lookups", goals.lookups != usual.lookups, Feature::Hint, true),
        ("--device cuda", options.device == Device::Cuda, Feature::Hint, true),
        ("--split", options.split != Split::Auto, Feature::Hint, true),
        ("--layout frodo", goals.shape != usual.shape, Feature::RowHint, false),
        ("--max-traffic", goals.max_traffic.is_some(), Feature::Tuning, false),
        ("--chargeable", goals.chargeable, Feature::Copies, false),
    ];
    for (flag, _, feature, suits_audit) in flags.into_iter().filter(|(_, is_given, ..)| *is_given) {
        if !goals.scheme.has(feature) {
            let able: Vec<&str> = sotto_pir::SchemeName::ALL
                .iter()
                .filter(|(_, scheme)| scheme.has(feature))
                .map(|(name, _)| *name)
                .collect();
            return Err(Error::input(format!("--scheme {} can't honour {flag}", goals.scheme.name()))
                .help(format!("leave it out, or use --scheme {}", able.join(" or "))));
        } else if goals.form == Form::Bits && !suits_audit {
            return Err(Error::input(format!("--audit can't honour {flag}")).help("leave one of them out"));
        }
    }
    if options.is_set() && !options.value.is_empty() {
        Err(Error::input("--set stores no values, so it can't honour --value").help("leave one of them out"))
    } else if goals.chargeable && options.blind_key.is_none() {
        Err(Error::input("--chargeable needs --blind-key").help("make one with `sotto keygen --blind FILE`"))
    } else {
        Ok(())
    }
}

/// Checks the store's state, before any work is done.
pub(super) fn check_head(options: &Options, head: &Head) -> Result<(), Error> {
    if let Some(wanted) = options.if_version.filter(|wanted| *wanted != head.number) {
        let newest = if head.number == 0 { "has no version".into() } else { format!("is at version {}", head.number) };
        return Err(Error::input(format!("--if-version is {wanted}, but the store {newest}")));
    } else if let Some(damage) = head.damage.as_ref().filter(|_| !options.full || options.changes) {
        return Err(Error::input(damage.to_string()).help("roll back, or build from the whole source with --full"));
    } else if options.changes && head.version.is_none() {
        return Err(Error::input("--changes needs a version to change, and the store has none")
            .help("build the whole source first"));
    } else if options.changes
        && head
            .version
            .as_ref()
            .is_some_and(|old| !old.manifest().scheme.name().has(Feature::Hint) || old.layout().form() == Form::Bits)
    {
        return Err(Error::input("--changes can't read the records of the store's newest version")
            .help("build the whole source"));
    } else if options.deleted.is_some() && !options.changes {
        return Err(Error::input("--deleted is for a source of changes").help("pass --changes as well"));
    }
    Ok(())
}

/// Checks that clients would see the same kind of table as before.
pub(super) fn check_configuration(options: &Options, encoding: &Encoding, head: &Head) -> Result<(), Error> {
    let Some(version) = &head.version else { return Ok(()) };
    let old = version.manifest();
    let signer = |key: Option<PublicKey>| key.map_or("none".into(), |key| key.to_string());
    // Another key only makes a new base, unless that would have to come from the old one's records.
    let blinding = |key: Option<BlindKeyId>| {
        key.map_or("off".into(), |key| if options.changes { format!("on, with key {key}") } else { "on".into() })
    };
    let charging = |chargeable| if chargeable { "on".into() } else { "off".into() };
    let settings = [
        ("key", key(&old.key), key(&encoding.key)),
        ("value", value(&old.value), value(&encoding.value)),
        ("blinding", blinding(old.blind_key), blinding(options.blind_key.as_ref().map(BlindKeyId::of))),
        ("scheme", old.scheme.name().name().into(), options.goals.scheme.name().into()),
        ("table", table(old.set), table(crate::job::set_of(&options.goals))),
        ("number of revealed bits", old.reveal_bits.to_string(), options.goals.reveal_bits.to_string()),
        ("charging", charging(version.layout().form() == Form::Labelled), charging(options.goals.chargeable)),
        ("signing key", signer(version.signer()), signer(options.sign_key.as_ref().map(SigningKey::public))),
    ];
    let differences = |settings: &[(&str, String, String)]| -> String {
        let differing = settings.iter().filter(|(_, old, new)| old.to_lowercase() != new.to_lowercase());
        differing.map(|(name, old, new)| format!("\n  the {name} was {old}, and would be {new}")).collect()
    };
    let refuse =
        |differences| Error::input(format!("this build differs from version {}:{differences}", version.number()));
    match (differences(&settings[..3]), differences(&settings)) {
        (of_rows, _) if options.changes && !of_rows.is_empty() => {
            Err(refuse(of_rows)
                .help("give the changes the table's columns, or build the whole source with --reconfigure"))
        }
        (_, all) if !options.reconfigure && !all.is_empty() => {
            Err(refuse(all).help("if that is meant, pass --reconfigure"))
        }
        _ => Ok(()),
    }
}

fn table(set: Option<Set>) -> String {
    match set {
        Some(Set::Records) => "a set".into(),
        Some(Set::Fingerprints { bytes }) => format!("a set with fingerprints of {} bits", 8 * u32::from(bytes)),
        Some(Set::Audit { .. }) => "an audited set".into(),
        None => "one of values".into(),
    }
}

fn key(key: &KeyEncoding) -> String {
    let columns: Vec<String> =
        key.columns.iter().map(|column| format!("{:?} ({})", column.name, column.kind)).collect();
    format!("{} in the format {}", columns.join(", "), format!("{:?}", key.format).to_lowercase())
}

fn value(value: &ValueEncoding) -> String {
    let columns: Vec<String> = value.columns.iter().map(|name| format!("{name:?}")).collect();
    format!(
        "{} as {}",
        if columns.is_empty() { "none".into() } else { columns.join(", ") },
        format!("{:?}", value.form).to_lowercase()
    )
}

/// Checks the largest hint, which the plan could only estimate if a spill is spread over partitions.
pub(super) fn check_hint(options: &Options, version: &Version) -> Result<(), Error> {
    match Summary::new(version, None).sizes.hint_bytes {
        bytes if bytes <= options.goals.max_hint => Ok(()),
        bytes => Err(Error::input(format!("a partition's hint has {bytes} bytes, which is over --max-hint"))
            .help("raise that, or run the build again")),
    }
}

/// Checks the number of keys that the new version would have.
pub(super) fn check_size(options: &Options, keys: u64, head: &Head) -> Result<(), Error> {
    let before = head.version.as_ref().map_or(0, |version| version.manifest().keys);
    let lost = 100.0 * before.saturating_sub(keys) as f64 / before.max(1) as f64;
    if keys == 0 && !options.allow_empty {
        let cause = if options.changes { "the changes delete every key" } else { "the source has no rows with a key" };
        Err(Error::input(cause).help("publish an empty table with --allow-empty"))
    } else if lost > options.max_shrink {
        Err(Error::input(format!(
            "the table would shrink from {before} keys to {keys}, by {lost:.1}%, but --max-shrink is {}%",
            options.max_shrink
        ))
        .help(format!("check the source; if that is meant, pass --max-shrink {}%", lost.ceil())))
    } else {
        Ok(())
    }
}
