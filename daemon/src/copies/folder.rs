//! The copies on disk, under their quota and expiry.
//!
//! A copy is the file `copies/STORE_ID-VERSION-CLIENT-NAME`: its entries in order of tag. All that the daemon knows of
//! them is in the folder, so they outlive it, and replicas may share one.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sotto_pir::pai::TAG;
use sotto_schemas::wire::Reason;
use sotto_schemas::{Digest, Version};
use tempfile::NamedTempFile;
use tonic::Status;

use crate::Limits;
use crate::gate::Caller;

/// A set-up's file, which is locked for as long as that runs.
const PARTIAL: &str = ".partial-";
/// A copy's time of last use is kept to within this, or a tenth of the expiry.
const TOUCH: Duration = Duration::from_secs(60);
/// A copy that has gone unused for this long gives way to a new one, if there is no other room.
const IDLE: Duration = Duration::from_secs(3600);
/// Tags are uniform, so a few guesses find one. After this many the search halves, in case a client's aren't.
const GUESSES: usize = 8;

pub(crate) struct Folder {
    path: PathBuf,
    pub limits: Limits,
}

/// The file of a set-up that is under way. The copy comes first in it, and the pieces after. Dropping it removes it.
pub(crate) struct Room {
    pub file: NamedTempFile,
    pub copy_bytes: u64,
    pub destination: PathBuf,
}

pub(super) fn name(version: &Version, caller: Caller, secret: &Digest) -> String {
    let own = Digest::of(&[version.digest().0, secret.0].concat());
    format!("{}-{}-{}-{own}", version.manifest().store_id, version.number(), caller.name())
}

/// Whether a file is a copy of an earlier version of the same store.
fn is_before(name: &str, version: &Version) -> bool {
    let number = name
        .strip_prefix(&version.manifest().store_id.to_string())
        .and_then(|rest| rest.split('-').nth(1)?.parse().ok());
    number.is_some_and(|number: u64| number < version.number())
}

pub(super) fn failed(error: io::Error) -> Status {
    tracing::error!("can't use the folder of copies: {error}");
    Status::internal("the daemon can't use its folder of copies")
}

impl Folder {
    pub fn new(state: &Path, limits: Limits) -> Self {
        Self { path: state.join("copies"), limits }
    }

    /// Removes what has expired, what a killed daemon left, and the copies of versions before the `oldest` of each table.
    /// Returns each other file's time of last use, name and length, oldest first.
    pub fn sweep(&self, oldest: &[Version]) -> Vec<(SystemTime, String, u64)> {
        let keep = |entry: fs::DirEntry| {
            let (name, file) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
            let is_over = match name.starts_with(PARTIAL) {
                // A new one has no length until it is locked.
                true => {
                    (file.len() > 0 || self.has_expired(&file)) && File::open(entry.path()).ok()?.try_lock().is_ok()
                }
                false => self.has_expired(&file) || oldest.iter().any(|version| is_before(&name, version)),
            };
            (!is_over || fs::remove_file(entry.path()).is_err()).then_some((file.modified().ok()?, name, file.len()))
        };
        let mut kept: Vec<_> = fs::read_dir(&self.path).into_iter().flatten().flatten().filter_map(keep).collect();
        kept.sort();
        kept
    }

    fn has_expired(&self, file: &fs::Metadata) -> bool {
        age(file) > self.limits.copy_expiry
    }

    /// Makes room for a set-up. The copy that it replaces goes first, since its client has given that up.
    pub fn reserve(
        &self,
        name: String,
        version: &Version,
        caller: Caller,
        copy_bytes: u64,
        pieces_bytes: u64,
    ) -> Result<Room, Status> {
        fs::create_dir_all(&self.path).map_err(failed)?;
        let alone = File::open(&self.path).map_err(failed)?;
        alone.lock().map_err(failed)?;
        let _ = fs::remove_file(self.path.join(&name));
        let (files, client, needed) = (self.sweep(&[]), caller.name(), copy_bytes + pieces_bytes);
        let is_own = |name: &str| caller.0.is_some() && name.split('-').nth(2) == Some(&client);
        let surplus =
            files.iter().filter(|(_, name, _)| is_own(name)).rev().skip(self.limits.copies_each.saturating_sub(1));
        let spare = files.iter().filter(|(used, name, _)| {
            !name.starts_with(PARTIAL) && (is_before(name, version) || used.elapsed().is_ok_and(|time| time > IDLE))
        });

        let (mut used, mut going) = (files.iter().map(|(.., length)| length).sum::<u64>(), Vec::new());
        for ((_, name, length), must_go) in surplus.map(|file| (file, true)).chain(spare.map(|file| (file, false))) {
            if (must_go || used + needed > self.limits.copy_quota) && !going.contains(&name) {
                used -= length;
                going.push(name);
            }
        }
        if used + needed > self.limits.copy_quota {
            tracing::warn!(used, needed, "refusing a set-up, which would pass --copy-quota");
            return Err(Reason::NoRoom
                .status(format!("a set-up needs {needed} bytes, which would pass the daemon's quota for copies")));
        }
        going.into_iter().for_each(|name| drop(fs::remove_file(self.path.join(name))));
        let file = tempfile::Builder::new().prefix(PARTIAL).tempfile_in(&self.path).map_err(failed)?;
        file.as_file().lock().and_then(|()| file.as_file().set_len(needed)).map_err(failed)?;
        Ok(Room { file, copy_bytes, destination: self.path.join(name) })
    }

    pub fn open(&self, name: &str, copy_bytes: u64, entry_bytes: usize) -> Result<Copy, Status> {
        let unknown = || Reason::UnknownCopy.status("the daemon has no such copy");
        let file = File::open(self.path.join(name))
            .map_err(|error| if error.kind() == io::ErrorKind::NotFound { unknown() } else { failed(error) })?;
        // In one that has been cut short, a key would pass for absent.
        let metadata = Some(file.metadata().map_err(failed)?)
            .filter(|file| file.len() == copy_bytes && !self.has_expired(file))
            .ok_or_else(unknown)?;
        if age(&metadata) > TOUCH.min(self.limits.copy_expiry / 10) {
            file.set_modified(SystemTime::now()).map_err(failed)?;
        }
        Ok(Copy { file, entries: metadata.len() / entry_bytes as u64, entry_bytes })
    }
}

fn age(file: &fs::Metadata) -> Duration {
    file.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

pub(crate) struct Copy {
    file: File,
    entries: u64,
    entry_bytes: usize,
}

impl Copy {
    fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), Status> {
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_exact_at(&self.file, bytes, offset).map_err(failed);
        #[cfg(not(unix))]
        io::Seek::seek(&mut &self.file, io::SeekFrom::Start(offset))
            .and_then(|_| io::Read::read_exact(&mut &self.file, bytes))
            .map_err(failed)
    }

    /// The entry with this tag, without it.
    pub fn find(&self, tag: [u8; TAG]) -> Result<Option<Vec<u8>>, Status> {
        let (wanted, mut places, mut tags, mut guesses) =
            (u128::from_be_bytes(tag), 0..self.entries, 0..u128::MAX, 0..GUESSES);
        while !places.is_empty() {
            let share = guesses
                .next()
                .map_or(0.5, |_| wanted.saturating_sub(tags.start) as f64 / tags.end.saturating_sub(tags.start) as f64);
            let (place, mut found) = (
                (places.start + ((places.end - places.start) as f64 * share.min(1.0)) as u64).min(places.end - 1),
                [0; TAG],
            );
            self.read(place * self.entry_bytes as u64, &mut found)?;
            match u128::from_be_bytes(found) {
                found if found < wanted => (places.start, tags.start) = (place + 1, found),
                found if found > wanted => (places.end, tags.end) = (place, found),
                _ => {
                    let mut entry = vec![0; self.entry_bytes - TAG];
                    return self.read(place * self.entry_bytes as u64 + TAG as u64, &mut entry).map(|()| Some(entry));
                }
            }
        }
        Ok(None)
    }
}
