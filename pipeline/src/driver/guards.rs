//! What keeps an unattended build from publishing what wasn't meant.

use sotto_schemas::keys::KeyEncoding;
use sotto_schemas::manifest::ValueEncoding;
use sotto_schemas::{PublicKey, SigningKey};
use sotto_store::Head;

use crate::source::Encoding;
use crate::{Error, Options};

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
    let settings = [
        ("key", key(&old.key), key(&encoding.key)),
        ("value", value(&old.value), value(&encoding.value)),
        ("scheme", old.scheme.name().into(), options.scheme.name().into()),
        ("signing key", signer(version.signer()), signer(options.sign_key.as_ref().map(SigningKey::public))),
    ];
    let differences = |settings: &[(&str, String, String)]| -> String {
        let differing = settings.iter().filter(|(_, old, new)| old.to_lowercase() != new.to_lowercase());
        differing.map(|(name, old, new)| format!("\n  the {name} was {old}, and would be {new}")).collect()
    };
    let refuse =
        |differences| Error::input(format!("this build differs from version {}:{differences}", version.number()));
    match (differences(&settings[..2]), differences(&settings)) {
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

fn key(key: &KeyEncoding) -> String {
    let columns: Vec<String> =
        key.columns.iter().map(|column| format!("{:?} ({})", column.name, column.kind)).collect();
    format!("{} in the format {}", columns.join(", "), format!("{:?}", key.format).to_lowercase())
}

fn value(value: &ValueEncoding) -> String {
    let columns: Vec<String> = value.columns.iter().map(|name| format!("{name:?}")).collect();
    format!("{} as {}", columns.join(", "), format!("{:?}", value.form).to_lowercase())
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
