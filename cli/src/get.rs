//! `sotto get`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use indicatif::ProgressBar;
use serde::Serialize;
use sotto_client::{Error, Event, Lookup, Outcome};

use crate::{connect, keys_file, output};

#[derive(clap::Args)]
pub struct Args {
    /// The keys; the parts of a composite key are joined by a tab
    #[arg(value_name = "KEY", required_unless_present = "keys_file", allow_negative_numbers = true)]
    keys: Vec<OsString>,
    /// Also take keys from a file, one to a line; - is standard input
    #[arg(long, value_name = "FILE")]
    keys_file: Option<PathBuf>,
    /// For many keys: far less work for the daemon, and more to upload
    #[arg(long)]
    batch: bool,
    /// The keys are given in hex
    #[arg(long)]
    hex: bool,
    /// Print a JSON object for each key
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: connect::Args,
}

/// A key as the user gave it.
struct Given {
    text: Vec<u8>,
    /// Where, if in a file.
    place: Option<String>,
}

impl Given {
    fn name(&self) -> String {
        let place = self.place.as_ref().map(|place| format!(" ({place})")).unwrap_or_default();
        format!("{:?}{place}", String::from_utf8_lossy(&self.text))
    }
}

/// Returns whether every key was found.
pub fn run(args: Args) -> anyhow::Result<bool> {
    let mut given: Vec<Given> =
        args.keys.iter().map(|key| Given { text: key.as_encoded_bytes().into(), place: None }).collect();
    if let Some(path) = &args.keys_file {
        let from_file = |(line, text)| Given { text, place: Some(format!("{} line {line}", path.display())) };
        given.extend(keys_file::read(path)?.into_iter().map(from_file));
    }
    let display = Arc::new(Display::default());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let lookups = runtime.block_on(look_up(&args, &given, display.clone()));
    display.clear();

    let (mut out, mut all_found) = (Vec::new(), true);
    let (lookups, is_set) = lookups?;
    for (key, lookup) in given.iter().zip(lookups) {
        match &lookup.outcome {
            _ if args.json => serde_json::to_writer(&mut out, &Line::new(key, &lookup, is_set))?,
            outcome if is_set => out.extend((*outcome != Outcome::Absent).to_string().bytes()),
            Outcome::Value(value) => out.extend(value),
            Outcome::Null => output::note(format_args!("{}: the value is null", key.name())),
            Outcome::Absent => output::note(format_args!("{}: not found", key.name())),
        }
        out.push(b'\n');
        all_found &= lookup.outcome != Outcome::Absent;
    }
    output::result(out).map(|()| all_found)
}

/// Also returns whether the table is a set.
async fn look_up(args: &Args, given: &[Given], display: Arc<Display>) -> anyhow::Result<(Vec<Lookup>, bool)> {
    let decode =
        |key: &Given| hex::decode(&key.text).with_context(|| format!("{} is not hex, but --hex was given", key.name()));
    let decoded = args.hex.then(|| given.iter().map(decode).collect::<Result<Vec<_>, _>>()).transpose()?;

    let client = args.connect.options()?.on_event(move |event| display.show(event)).connect().await?;
    let is_hex_already = client.version().manifest().key.is_hex_of_bytes();
    let keys =
        decoded.filter(|_| !is_hex_already).unwrap_or_else(|| given.iter().map(|key| key.text.clone()).collect());
    let lookups = if args.batch { client.get_batch(&keys).await } else { client.get_many(&keys).await };
    if args.batch && lookups.is_ok() {
        let traffic = client.traffic();
        let (sent, received) = (output::size(traffic.sent), output::size(traffic.received));
        output::note(format_args!("{} queries: {sent} up, {received} down", indicatif::HumanCount(traffic.queries)));
    }
    lookups.map(|lookups| (lookups, client.version().manifest().set.is_some())).map_err(|error| match error {
        Error::InvalidKey { index, reason } => {
            anyhow!("{} can't be a key of this table: {reason}", given[index].name())
        }
        error => error.into(),
    })
}

/// A line of `--json`. What isn't UTF-8 comes in Base64, under another name.
#[derive(Serialize)]
struct Line<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_base64: Option<String>,
    found: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Option<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value_base64: Option<String>,
    version: u64,
}

impl<'a> Line<'a> {
    fn new(key: &'a Given, lookup: &'a Lookup, is_set: bool) -> Self {
        let text_or_base64 = |bytes: &'a [u8]| match str::from_utf8(bytes) {
            Ok(text) => (Some(text), None),
            Err(_) => (None, Some(BASE64_STANDARD.encode(bytes))),
        };
        let (key, key_base64) = text_or_base64(&key.text);
        let (value, value_base64) = match &lookup.outcome {
            Outcome::Value(value) => {
                let (text, base64) = text_or_base64(value);
                (text.map(Some), base64)
            }
            Outcome::Null if !is_set => (Some(None), None),
            _ => (None, None),
        };
        Self { key, key_base64, found: lookup.outcome != Outcome::Absent, value, value_base64, version: lookup.version }
    }
}

/// The bar of the download or the batch that is under way.
#[derive(Default)]
struct Display(Mutex<Option<ProgressBar>>);

impl Display {
    fn show(&self, event: Event) {
        let (label, counter, done, total) = match event {
            Event::Download { done, total } => ("hint", "{decimal_bytes}/{decimal_total_bytes}", done, total),
            Event::SetUp { done, total } => ("set-up", "{decimal_bytes}/{decimal_total_bytes}", done, total),
            Event::Asked { done, total } => ("keys", "{pos}/{len}", done as u64, total as u64),
            Event::CacheTrouble(trouble) => return output::note(format_args!("warning: {trouble}")),
            _ => return,
        };
        if done < total {
            let mut bar = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            bar.take_if(|bar| bar.message() != label).into_iter().for_each(|bar| bar.finish_and_clear());
            return bar.get_or_insert_with(|| output::bar(label, total, counter)).set_position(done);
        }
        self.clear();
        if label == "hint" {
            output::note(format_args!("downloaded {} of hint", output::size(total)));
        } else if label == "set-up" {
            output::note(format_args!(
                "set up this client's copy of the table, with {} of traffic",
                output::size(total)
            ));
        }
    }

    fn clear(&self) {
        if let Some(bar) = self.0.lock().unwrap_or_else(PoisonError::into_inner).take() {
            bar.finish_and_clear();
        }
    }
}
