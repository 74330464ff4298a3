//! Lookups in the client's own copy of a table, which the daemon keeps for it.
//!
//! No position is ever asked for twice. The [`journal`] counts a lookup before it is sent, under a lock that all
//! processes share. A request that got no answer is sent again, byte for byte, only by the client that made it. To any
//! other the copy is then spent, and a new one is set up.

mod journal;
mod set_up;

use std::sync::Arc;

use bytes::Bytes;
use sotto_pir::Seed;
use sotto_pir::pai::{CopyKeys, Pai, Position};
use sotto_schemas::wire::copies_client::CopiesClient;
use sotto_schemas::wire::{self, CopyName, FetchRequest, Reason};
use sotto_schemas::{Digest, Version};

use self::journal::{Journal, Lock, Standing};
use crate::cache::JOURNAL;
use crate::client::Shared;
use crate::daemon::FRAMING;
use crate::sought::{Fetched, Sought};
use crate::{Error, Event, Refresh};

pub(crate) struct OwnCopy {
    version: Version,
    pai: Arc<Pai>,
    state: futures::lock::Mutex<State>,
}

struct State {
    journal: Journal,
    /// The keys of the journal's secret.
    keys: Option<(Seed, Arc<CopyKeys>)>,
}

impl OwnCopy {
    pub fn open(client: &Shared, version: &Version, pai: &Pai) -> Result<Self, Error> {
        // A copy is at one daemon, under one token.
        let owner = Digest::of(format!("{} {:?}", client.daemon.url, client.options.credentials.token).as_bytes());
        let name =
            format!("{}/{}-{}{JOURNAL}", version.manifest().store_id, version.digest(), &owner.to_string()[..16]);
        let kept = client.options.cache.as_ref().map(|cache| cache.join(name)).and_then(|path| {
            Journal::at(&path, pai)
                .inspect_err(|error| {
                    client.tell(Event::CacheTrouble(format!("can't write {}: {error}", path.display())))
                })
                .ok()
        });
        let journal = kept.map_or_else(|| Journal::unnamed(pai), Ok)?;
        Ok(Self { version: version.clone(), pai: Arc::new(pai.clone()), state: State { journal, keys: None }.into() })
    }

    /// Whether the next lookup needs no set-up.
    pub async fn is_ready(&self, client: &Shared) -> bool {
        self.state
            .lock()
            .await
            .journal
            .lock(client.options.timeout)
            .await
            .is_ok_and(|(_lock, standing)| standing != Standing::Spent)
    }

    pub async fn make_ready(&self, client: &Shared) -> Result<(), Error> {
        let state = &mut *self.state.lock().await;
        let (lock, standing) = state.journal.lock(client.options.timeout).await?;
        if standing == Standing::Spent { self.set_up(client, state, &lock).await } else { Ok(()) }
    }

    /// Looks up some of the first keys: as many as one request, and what is left of the copy's budget, take.
    pub async fn ask(&self, client: &Shared, keys: &[(usize, Sought)]) -> Result<Vec<Fetched>, Error> {
        let state = &mut *self.state.lock().await;
        let (lock, standing) = state.journal.lock(client.options.timeout).await?;
        let mut is_spent = standing == Standing::Spent
            || standing == Standing::Unanswered && !self.exchange(client, state).await?
            || state.journal.left() == 0;
        for _ in 0..2 {
            if is_spent && client.options.refresh == Refresh::Manual {
                return Err(Error::RefreshNeeded);
            } else if is_spent {
                self.set_up(client, state, &lock).await?;
            }
            let keys = &keys[..keys
                .len()
                .min(state.journal.left())
                .min(wire::fetch_limit(self.pai.shuffle().entry_bytes()) / self.pai.ways())];
            state.journal.promise(keys.iter().map(|(_, key)| key.hash), &self.pai)?;
            is_spent = !self.exchange(client, state).await?;
            if !is_spent {
                let fetched = |(_, key): &(usize, Sought)| {
                    let (pai, hash, bins) =
                        (self.pai.clone(), key.hash, state.journal.bins(&self.pai.positions(&key.hash))?);
                    Ok(key.fetched(move || pai.read(&hash, &bins)))
                };
                return keys.iter().map(fetched).collect();
            }
        }
        let message = "it has lost a copy that it has just made\n  help: send a client to one replica, or give all replicas one --state".into();
        Err(Error::Refused { reason: Some(Reason::UnknownCopy), message })
    }

    fn name(&self, client: &Shared, journal: &Journal) -> CopyName {
        let [manifest_digest, secret] =
            [self.version.digest().0, journal.name()].map(|bytes| Bytes::copy_from_slice(&bytes));
        CopyName { table: client.options.table.clone(), manifest_digest, secret }
    }

    async fn set_up(&self, client: &Shared, state: &mut State, lock: &Lock) -> Result<(), Error> {
        state.journal.spend()?;
        let secret = Seed::random()?;
        let keys = Arc::new(CopyKeys::new(self.pai.shuffle(), &secret));
        set_up::run(client, &self.version, *self.pai.shuffle(), self.name(client, &state.journal), keys, lock).await?;
        Ok(state.journal.begin(secret)?)
    }

    /// Sends the request that the journal has counted, and records its answers. `false` if the copy is gone.
    async fn exchange(&self, client: &Shared, state: &mut State) -> Result<bool, Error> {
        let (secret, positions) = (state.journal.secret(), state.journal.unanswered().to_vec());
        state.keys.take_if(|(own, _)| *own != secret);
        let keys =
            state.keys.get_or_insert_with(|| (secret, Arc::new(CopyKeys::new(self.pai.shuffle(), &secret)))).1.clone();
        let (is_long, (asking, asked)) = (positions.len() > self.pai.ways(), (keys.clone(), positions.clone()));
        let queries: Vec<Bytes> = client
            .compute(is_long, move || asked.iter().map(|position: &Position| asking.query(*position).into()).collect())
            .await?;

        let request = FetchRequest { copy: Some(self.name(client, &state.journal)), queries: queries.clone() };
        let limit = queries.len() * self.pai.shuffle().entry_bytes() + FRAMING;
        let send = |transport, request| async move {
            CopiesClient::new(transport).max_decoding_message_size(limit).fetch(request).await
        };
        let answers = match client.daemon.call(request, true, send).await {
            Err(Error::Refused { reason: Some(Reason::UnknownCopy), .. }) => {
                return Ok(state.journal.spend().map(|()| false)?);
            }
            reply => client.daemon.bodies(&self.version, &queries, reply?)?,
        };
        client.count(positions.len() / self.pai.ways(), &queries, &answers);
        let bins = positions
            .iter()
            .zip(&answers)
            .map(|(position, answer)| keys.open(*position, answer))
            .collect::<Result<Vec<_>, _>>();
        // A copy that is damaged stays so, and the next lookup makes another.
        let bins = bins.inspect_err(|_| drop(state.journal.spend()))?;
        state.journal.record(&bins)?;
        Ok(true)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::System(format!("can't keep the state of the client's copy: {error}"))
    }
}
