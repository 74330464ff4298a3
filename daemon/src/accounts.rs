//! What each client of a chargeable table has used. A count is on disk before its answer leaves.
//!
//! An account is the file `accounts/STORE_ID/CLIENT`: one line of JSON, padded to one sector and written in place.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sotto_schemas::{Digest, Version};
use tonic::Status;

use crate::gate::Caller;

const FOLDER: &str = "accounts";
const SECTOR: usize = 512;
const RECENT: usize = 12;

/// One client's use of one table, over all its versions.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// The id of the table's store.
    pub store_id: String,
    /// The first 32 hex digits of the BLAKE3 digest of the client's token, or `anonymous`.
    pub client: String,
    /// Its lookups.
    pub lookups: u64,
    /// Those that found a key.
    pub hits: u64,
    /// Its OPRF evaluations, each of which could let a dishonest client read a value without a lookup.
    pub oprf_calls: u64,
}

#[derive(Serialize, Deserialize)]
struct Account {
    format: u32,
    #[serde(flatten)]
    usage: Usage,
    /// The last requests that were counted, so that a retry of one isn't.
    recent: Vec<String>,
}

fn read(file: &mut File) -> io::Result<Option<Account>> {
    let mut line = Vec::new();
    file.read_to_end(&mut line)?;
    Ok((!line.is_empty()).then(|| serde_json::from_slice(&line)).transpose()?)
}

/// Every account in a daemon's state folder.
pub fn usage(state: &Path) -> io::Result<Vec<Usage>> {
    let (mut all, folder) = (Vec::new(), state.join(FOLDER));
    for store in
        fs::metadata(state).map(|_| folder.exists())?.then(|| fs::read_dir(folder)).transpose()?.into_iter().flatten()
    {
        for entry in fs::read_dir(store?.path())? {
            let mut file = File::open(entry?.path())?;
            file.lock_shared()?;
            all.extend(read(&mut file)?.map(|account| account.usage));
        }
    }
    all.sort_by(|a, b| (&a.store_id, &a.client).cmp(&(&b.store_id, &b.client)));
    Ok(all)
}

/// Changes a caller's account, if the version is chargeable. A request that can't be counted isn't answered.
pub(crate) async fn charge(
    state: &Option<PathBuf>,
    version: &Version,
    caller: Caller,
    queries: &[bytes::Bytes],
    add: impl FnOnce(&mut Usage) + Send + 'static,
) -> Result<(), Status> {
    let Some(state) = state.clone().filter(|_| version.scheme().copying().is_some_and(|pai| pai.is_chargeable()))
    else {
        return Ok(());
    };
    let (store_id, request) =
        (version.manifest().store_id.to_string(), Digest::of(&queries.concat()).to_string()[..16].to_owned());
    let write = move || {
        let folder = state.join(FOLDER).join(&store_id);
        fs::create_dir_all(&folder)?;
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(folder.join(caller.name()))?;
        file.lock()?;
        let found = read(&mut file)?;
        if found.is_none() {
            folder.ancestors().take(3).try_for_each(|folder| File::open(folder)?.sync_all())?;
        }
        let mut account = found.unwrap_or(Account {
            format: 1,
            usage: Usage { store_id, client: caller.name(), ..Usage::default() },
            recent: Vec::new(),
        });
        if !account.recent.contains(&request) {
            account.recent.truncate(RECENT - 1);
            account.recent.insert(0, request);
            add(&mut account.usage);
        }
        file.rewind()?;
        file.write_all(format!("{:1$}\n", serde_json::to_string(&account)?, SECTOR - 1).as_bytes())?;
        file.sync_data()
    };
    tokio::task::spawn_blocking(write).await.map_err(io::Error::other).flatten().map_err(|error| {
        tracing::error!("can't write an account: {error}");
        Status::internal("the daemon can't write its accounts")
    })
}
