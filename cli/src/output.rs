//! Results go to standard output, and all else to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Context;
use bytesize::ByteSize;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};

/// How often a bar is drawn again while nothing moves it, so that its time keeps running.
const BAR_TICK: Duration = Duration::from_millis(200);

/// Writes results to standard output. A reader that has had enough, like `head`, is no error.
pub fn result(bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes.as_ref()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("can't write to standard output"),
    }
}

/// Writes a result to standard output as one line of JSON.
pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    result(serde_json::to_string(value)? + "\n")
}

/// Writes a line to standard error, if that can be done.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// A size in decimal units, as in "1.5 MB".
pub fn size(bytes: u64) -> String {
    ByteSize(bytes).display().si().to_string()
}

/// A number with its noun, as in "1 file" and "1,024 rows".
pub fn count(number: u64, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", HumanCount(number))
}

/// A bar on standard error, which is drawn only on a terminal.
///
/// `counter` is the template for the figures after the bar, such as `{pos}/{len}`.
pub fn bar(label: impl Display, total: u64, counter: &str) -> ProgressBar {
    let template = format!("{{msg:>10}} [{{bar:32}}] {counter} {{elapsed}}");
    let style = ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(total).with_style(style.progress_chars("=> ")).with_message(label.to_string());
    if !bar.is_hidden() {
        bar.enable_steady_tick(BAR_TICK);
    }
    bar
}
