//! Times the crate `ipir-sp` on one thread, on a table of made-up numbers, and prints one JSON object.
//!
//! The arguments are a setting, `fastest` or `least-traffic`, and a scale, which is about the table's size in GiB.
//!
//! The peer looks up by index, and an answer holds one whole row. Its rows are therefore what Sotto calls columns.

use std::error::Error;

use ipir_native_client::{NativeParams, SecretDistribution};
use ipir_sp::native::{NativeProfile, NativePublicSetup, NativePublished, NativeRequest, NativeServer};
use sotto_peer_bench::{ROUNDS, median, print_figures, timed};

const USAGE: &str = "usage: sotto-ipir-sp-bench fastest|least-traffic SCALE";
/// The degree of the peer's polynomials. Both sides of its table must be multiples of it.
const DEGREE: usize = 2048;
/// The width of the peer's ciphertext modulus.
const MODULUS_BITS: u32 = 54;
/// How many blocks of columns the peer builds at a time. With one thread, more would only take memory.
const BLOCKS_AT_A_TIME: usize = 1;

/// The peer's parameters for a table of about 1 GiB.
struct Setting {
    /// How many rows a query chooses from.
    rows: usize,
    /// How many entries a row has.
    columns: usize,
    /// The width of an entry of the table.
    entry_bits: u32,
    /// How many digits a key switch cuts a coefficient into.
    digits: usize,
    /// The width of each digit of a key switch.
    digit_bits: u32,
    /// The bits of each coefficient that a client downloads once.
    hint_bits: usize,
    /// The bits that are sent of each coefficient of a query.
    query_bits: usize,
    /// The bits that are sent of each coefficient of an answer.
    answer_bits: usize,
}

/// The setting with which the peer answers soonest.
const FASTEST: Setting = Setting {
    rows: 32_768,
    columns: 16_384,
    entry_bits: 16,
    digits: 2,
    digit_bits: 19,
    hint_bits: 29,
    query_bits: 44,
    answer_bits: 22,
};

/// A slower setting, which has the narrowest query and answer that the peer accepts, and a larger hint.
const LEAST_TRAFFIC: Setting = Setting {
    rows: 20_480,
    columns: 53_248,
    entry_bits: 8,
    digits: 1,
    digit_bits: 27,
    hint_bits: 22,
    query_bits: 28,
    answer_bits: 10,
};

impl Setting {
    /// The same setting for a table of about `scale` times the size, with the same proportions.
    fn scaled(self, scale: f64) -> Self {
        let side = |length: usize| ((length as f64 * scale.sqrt()) as usize).max(1).next_multiple_of(DEGREE);
        Self { rows: side(self.rows), columns: side(self.columns), ..self }
    }

    /// What the server and a client each derive from the setting and a public seed.
    fn public_setup(&self) -> Result<NativePublicSetup, Box<dyn Error>> {
        let secrets = SecretDistribution::Gaussian;
        let ring = NativeParams::new(DEGREE, MODULUS_BITS, self.entry_bits, self.digit_bits, self.digits, secrets)?;
        let profile = NativeProfile::new(ring, self.rows, self.columns)?
            .with_two_mask_output()?
            .with_published_mask_bits(self.hint_bits)?
            .with_dithered_query_bits(self.query_bits)?
            .with_response_bits(self.answer_bits)?;
        let seed = [1; 32];
        let version_id = [2; 32];
        Ok(NativePublicSetup::new(profile, seed, version_id))
    }

    /// The table's entry at a place. It is a hash of the place, so an answer can be checked without a copy of the table.
    fn entry(&self, row: usize, column: usize) -> u16 {
        // 2^64 divided by the golden ratio, as in Fibonacci hashing.
        const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
        let product = ((column * self.rows + row) as u64).wrapping_mul(MULTIPLIER);
        let hash = (product ^ (product >> 32)).wrapping_mul(MULTIPLIER);
        (hash >> (u64::BITS - self.entry_bits)) as u16
    }

    /// Makes the table and the peer's server for it. Returns the server, and the seconds that the peer's part took.
    fn build(&self) -> Result<(NativeServer, f64), Box<dyn Error>> {
        let setup = self.public_setup()?;
        // The peer takes the entries column by column.
        let entries = (0..self.rows * self.columns).map(|place| self.entry(place % self.rows, place / self.rows));
        let (server, seconds) = if self.entry_bits <= u8::BITS {
            let table = entries.map(|entry| entry as u8).collect();
            timed(|| NativeServer::build_u8_with_concurrency(setup, table, BLOCKS_AT_A_TIME))
        } else {
            let table = entries.collect();
            timed(|| NativeServer::build_with_concurrency(setup, table, BLOCKS_AT_A_TIME))
        };
        Ok((server?, seconds))
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let setting = setting_from_arguments()?;
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global()?;

    let (server, build_seconds) = setting.build()?;
    // A client does this once for each version, so it is no part of a lookup's time.
    let setup = setting.public_setup()?;
    let hint = server.published().to_bytes();
    let decoder = NativePublished::from_bytes(&setup, &hint)?.prepare(&setup)?;

    let mut query_times = Vec::new();
    let mut answer_times = Vec::new();
    let mut decode_times = Vec::new();
    let mut lookup_bytes = 0;
    for round in 0..ROUNDS {
        let row = round * (setting.rows - 1) / (ROUNDS - 1);

        let (query, seconds) = timed(|| NativeRequest::generate(&setup, row));
        let query = query?;
        query_times.push(seconds);

        let (response, seconds) = timed(|| server.respond(query.bytes()));
        let (answer, _stage_times) = response?;
        answer_times.push(seconds);

        let (decoded, seconds) = timed(|| query.decode_prepared(&decoder, &answer));
        decode_times.push(seconds);

        let expected = (0..setting.columns).map(|column| u64::from(setting.entry(row, column)));
        if !expected.eq(decoded?) {
            return Err(format!("the peer returned wrong entries for row {row}").into());
        }
        lookup_bytes = query.bytes().len() + answer.len();
    }
    print_figures(&[
        ("table_bytes", server.database_bytes() as f64),
        ("build_seconds", build_seconds),
        ("query_seconds", median(query_times)),
        ("answer_seconds", median(answer_times)),
        ("decode_seconds", median(decode_times)),
        ("hint_bytes", hint.len() as f64),
        ("lookup_bytes", lookup_bytes as f64),
    ]);
    Ok(())
}

/// The setting that the command line names, at the scale that it gives.
fn setting_from_arguments() -> Result<Setting, Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, scale] = &arguments[..] else { return Err(USAGE.into()) };
    let setting = match name.as_str() {
        "fastest" => FASTEST,
        "least-traffic" => LEAST_TRAFFIC,
        _ => return Err(USAGE.into()),
    };
    match scale.parse() {
        Ok(scale) if scale > 0.0 && scale <= 2.0 => Ok(setting.scaled(scale)),
        _ => Err("SCALE must be above 0 and at most 2, since the peer holds no more than 2 GiB".into()),
    }
}
