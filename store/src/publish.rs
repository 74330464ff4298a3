//! Committing a version. The create-only write of its manifest is the commit.

use std::time::{Duration, SystemTime};

use sotto_schemas::paths::Kind;
use sotto_schemas::{FormatError, Manifest, PublicKey, SigningKey, StoreId, Version, manifest, paths};

use crate::lease::random_id;
use crate::{Error, Head, Lease, Store, Write};

/// How often a writer tries again when others keep taking the next number.
const TRIES: u32 = 10;

impl Lease {
    /// Publishes a manifest whose objects this lease holds, as the store's next version, and returns it with the version
    /// before. The store's id, the number and the time are filled in here.
    ///
    /// `accept` sees the version that this one would follow, again after every lost race, and may refuse.
    pub fn publish<E: From<Error>>(
        &self,
        mut manifest: Manifest,
        key: Option<&SigningKey>,
        mut accept: impl FnMut(&Head) -> Result<(), E>,
    ) -> Result<(Version, Option<Version>), E> {
        let store = &self.workspace.store;
        for attempt in 0..TRIES {
            let head = store.head()?;
            accept(&head)?;
            let before = head.version;
            manifest.store_id = before.as_ref().map_or(StoreId(random_id()?), |before| before.manifest().store_id);
            manifest.version = head.number.saturating_add(1);
            manifest.created = sotto_schemas::manifest::whole_seconds(SystemTime::now());
            let path = store.storage.describe(&paths::manifest(manifest.version));
            let version = Version::new(&manifest, key).map_err(|problem| Error::Format { path, problem })?;
            store.await_collectors(&version)?;
            store.require_objects(&version)?;
            if store.commit(&version)? {
                store.point_at_newest()?;
                return Ok((version, before));
            }
            std::thread::sleep(Duration::from_millis(20 << attempt.min(6)));
        }
        Err(Error::Conflict("other writers kept taking the next version number".into()).into())
    }
}

impl Store {
    /// Publishes an old version's objects as a new version, once they have been verified. Returns it with the one before.
    ///
    /// Unless `reconfigure` is set, `key` must be the one that signed both the old version and the newest, and
    /// those must be blinded alike.
    pub fn rollback(
        &self,
        number: u64,
        key: Option<&SigningKey>,
        reconfigure: bool,
    ) -> Result<(Version, Option<Version>), Error> {
        let old = self.version(number)?;
        let is_alike = |head: &Head| {
            if head.version.as_ref().is_some_and(|newest| !reconfigure && !old.is_guarded_like(newest)) {
                return Err(Error::Unlike(format!(
                    "version {number} differs from the newest in its --blind-key or --chargeable"
                )));
            }
            let (ours, signed) = (key.map(SigningKey::public), |key: Option<PublicKey>| {
                key.map_or("unsigned".into(), |key| format!("signed by {key}"))
            });
            match head.version.iter().chain([&old]).find(|version| !reconfigure && version.signer() != ours) {
                Some(other) => Err(Error::Signer(format!(
                    "version {} is {}, but the rollback would be {}",
                    other.number(),
                    signed(other.signer()),
                    signed(ours)
                ))),
                None => Ok(()),
            }
        };
        let lease = self.workspace(&hex::encode(random_id()?)).lease()?;
        let published = (|| {
            old.objects().try_for_each(|(_, object)| lease.workspace.hold(&object.digest))?;
            match self.verify_version(&old) {
                Err(Error::Missing(_)) if number < self.oldest_kept()? => Err(Error::Collected(number)),
                verified => verified,
            }?;
            lease.publish(Manifest { restores: Some(number), ..old.manifest().clone() }, key, is_alike)
        })();
        lease.release();
        published
    }

    fn require_objects(&self, version: &Version) -> Result<(), Error> {
        for kind in Kind::ALL {
            let stored = self.storage.list(kind.folder())?;
            for (_, object) in version.objects().filter(|(own, _)| *own == kind) {
                let found = stored.binary_search_by(|file| file.name.cmp(&object.digest.to_string()));
                if !found.is_ok_and(|index| stored[index].bytes == object.bytes) {
                    let path = self.storage.describe(&kind.path(&object.digest));
                    return Err(Error::Conflict(format!("{path} went missing")));
                }
            }
        }
        Ok(())
    }

    /// Whether the version's number is now this version's.
    fn commit(&self, version: &Version) -> Result<bool, Error> {
        let path = paths::manifest(version.number());
        let written = self.storage.write_new(&path, version.file().clone());
        if matches!(written, Ok(true)) {
            return written;
        }
        // The write may have arrived and only its reply been lost, so that the retry met our own manifest.
        match self.storage.read(&path, manifest::MAX_FILE_BYTES)? {
            Some(stored) => Ok(stored == version.file()),
            None => written,
        }
    }

    /// Writes `latest.json`, and again if a newer version came meanwhile, so that racing writers end at the newest.
    pub fn point_at_newest(&self) -> Result<(), Error> {
        let mut written = None;
        while let Some(newest) = self.newest()?.filter(|newest| Some(newest.number()) != written) {
            let problem = |error: serde_json::Error| FormatError::Invalid(error.to_string());
            let pointer = serde_json::to_vec(&newest.as_latest()).map_err(problem);
            let pointer = pointer.map_err(|problem| Error::Format { path: paths::LATEST.into(), problem })?;
            if self.storage.read(paths::LATEST, manifest::MAX_BYTES)?.is_none_or(|stored| stored != pointer) {
                self.storage.write(paths::LATEST, pointer.into(), Write::Pointer)?;
            }
            written = Some(newest.number());
        }
        Ok(())
    }
}
