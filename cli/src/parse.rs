//! The values that flags take.

use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use sotto_kernels::gpu::Device;
use sotto_pir::Seed;

/// One of some named values.
pub fn choice<T: Copy + Default + Send + Sync + 'static>(
    choices: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| *name))
        .map(|chosen| choices.iter().find(|(name, _)| *name == chosen).map(|(_, value)| *value).unwrap_or_default())
}

pub fn size(text: &str) -> Result<u64, String> {
    text.parse::<bytesize::ByteSize>()
        .map(|size| size.0)
        .map_err(|_| "give a size such as 500000, 75MB or 512MiB".into())
}

pub fn seed(text: &str) -> Result<Seed, String> {
    hex::FromHex::from_hex(text).map(Seed).map_err(|_| "a seed is 64 hex digits".into())
}

/// Seconds, or a number with its unit.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    // No clock can count further than that.
    let duration =
        seconds.or_else(|| humantime::parse_duration(text).ok()).map(|time| time.min(Duration::from_secs(1 << 32)));
    duration.ok_or("give a number of seconds, or a time such as 500ms, 10m or 2h".into())
}

pub fn count(text: &str) -> Result<usize, String> {
    text.parse().ok().filter(|count| (1..1 << 30).contains(count)).ok_or("give a number from 1 to a billion".into())
}

pub fn interval(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|interval| !interval.is_zero()).ok_or("give more than 0 seconds".into())
}

pub fn threads(text: &str) -> Result<usize, String> {
    text.parse().ok().filter(|threads| (1..=4096).contains(threads)).ok_or("give a number from 1 to 4096".into())
}

pub fn http_url(text: &str) -> Result<String, String> {
    let has_host =
        ["http://", "https://"].iter().any(|scheme| text.strip_prefix(scheme).is_some_and(|rest| !rest.is_empty()));
    has_host.then(|| text.into()).ok_or("give a URL that starts with http:// or https://".into())
}

pub fn device() -> impl TypedValueParser<Value = Device> {
    choice(&[("auto", Device::Auto), ("cpu", Device::Cpu), ("cuda", Device::Cuda)])
}

pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').or((text == "0").then_some(text)).and_then(|number| number.trim().parse().ok());
    number
        .filter(|number| (0.0..=100.0).contains(number))
        .ok_or("give a percentage from 0% to 100%, with its sign".into())
}

pub fn delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [letter] if !b"\"\r\n".contains(letter) => Ok(*letter),
        _ => Err("give one ASCII character other than a quote, or `tab`".into()),
    }
}
