//! `sotto keygen`, and reading the files that it writes.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use sotto_pir::Seed;
use sotto_pir::blind::BlindKey;
use sotto_schemas::{BlindKeyId, PublicKey, SigningKey, blind_file};

use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the secret key, for --sign-key; the public key, for --trust-key, goes to FILE.pub
    file: PathBuf,
    /// Write a key for --blind-key instead, which has no public half
    #[arg(long)]
    blind: bool,
}

pub fn generate(args: Args) -> anyhow::Result<()> {
    let (key, public_file) = (SigningKey::generate()?, args.file.with_added_extension("pub"));
    let (secret, public) = key.to_pem().context("can't encode the key")?;
    if let Some(taken) =
        [&args.file, &public_file].into_iter().take(if args.blind { 1 } else { 2 }).find(|path| path.exists())
    {
        bail!("{} exists, and a key is never overwritten\n  help: choose another name", taken.display());
    }
    if args.blind {
        let key = BlindKey::new(&Seed::random()?)?;
        write_new(&args.file, &blind_file::write(&key), 0o600)?;
        output::note(format_args!("wrote the blinding key to {}; give it to `build` and `serve`", args.file.display()));
        return output::result(format!("{}\n", BlindKeyId::of(&key)));
    }
    write_new(&args.file, &secret, 0o600)?;
    write_new(&public_file, &public, 0o644)?;
    output::note(format_args!(
        "wrote the secret key to {} and the public key to {}",
        args.file.display(),
        public_file.display()
    ));
    output::result(format!("{}\n", key.public()))
}

fn write_new(path: &Path, text: &str, _mode: u32) -> anyhow::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, _mode);
    let write = |mut file: fs::File| file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    options
        .write(true)
        .create_new(true)
        .open(path)
        .and_then(write)
        .with_context(|| format!("can't write {}", path.display()))
}

/// The value of `--sign-key`. It isn't read by the parser, which would repeat a key given in place of its file.
pub fn signing(path: Option<&Path>) -> anyhow::Result<Option<SigningKey>> {
    let read = |path: &Path| {
        let text = fs::read_to_string(path).context("can't read the file of --sign-key")?;
        SigningKey::from_pem(&text).with_context(|| {
            format!("{} is not an Ed25519 secret key\n  help: make one with `sotto keygen`", path.display())
        })
    };
    path.map(read).transpose()
}

/// A value of `--blind-key`, which no message repeats unless it is a file's name.
pub fn blind(path: &Path) -> anyhow::Result<BlindKey> {
    let bytes = fs::read(path).context("can't read the file of --blind-key")?;
    blind_file::read(&String::from_utf8_lossy(&bytes)).with_context(|| {
        format!("{} is not a blinding key\n  help: make one with `sotto keygen --blind FILE`", path.display())
    })
}

/// A value of `--trust-key`.
pub fn public(text: &str) -> Result<PublicKey, String> {
    let in_file = || match fs::read_to_string(text) {
        Ok(content) if content.contains("PRIVATE KEY") => Err("that is a secret key; give its .pub file".into()),
        Ok(content) => PublicKey::parse(&content).ok_or("the file holds no Ed25519 public key".into()),
        Err(error) => Err(format!("it is neither 64 hex digits nor a file that can be read ({error})")),
    };
    PublicKey::parse(text).map_or_else(in_file, Ok)
}
