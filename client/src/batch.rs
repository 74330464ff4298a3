//! Many keys for the price of few scans. [`sotto_pir::batch`] has the method.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use sotto_pir::batch::Schedule;
use sotto_pir::scheme::Retrieved;
use sotto_pir::{Feature, KeyHash, Seed};
use sotto_schemas::wire;

use crate::chase::Chase;
use crate::client::Shared;
use crate::hinted::Hinted;
use crate::{Client, Error, Event, Lookup};

impl Client {
    /// As [`Client::get_many`], but with far less work for the daemon and more to upload, if the keys are many: 1,024
    /// keys of a table of 1 GiB cost 91 scans' worth and 2,457 queries.
    ///
    /// What is sent follows from the number of keys alone. Once in 2^40 batches too many keys lie in one part of the
    /// table, which is [`Error::Overflow`]. Asking again would show that, so it is left to the caller.
    ///
    /// It takes a table of the scheme `simple`, in one partition.
    pub async fn get_batch(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Lookup>, Error> {
        let (keys, mut chase): (Vec<_>, _) =
            (keys.iter().map(AsRef::as_ref).enumerate().collect(), Chase::new(&self.0));
        loop {
            match self.0.batch(&keys).await {
                Err(error) => chase.follow(error).await?,
                lookups => return lookups,
            }
        }
    }
}

impl Shared {
    async fn batch(self: &Arc<Self>, keys: &[(usize, &[u8])]) -> Result<Vec<Lookup>, Error> {
        let manifest = self.position().offer.version.manifest().clone();
        let cause = if manifest.partitions() > 1 {
            "a table with partitions".into()
        } else {
            format!("the scheme {}", manifest.scheme.name().name())
        };
        let refusal = || Error::Options(format!("{cause} can't honour --batch\n  help: leave it out"));
        if !manifest.scheme.name().has(Feature::RowHint) || manifest.partitions() > 1 {
            return Err(refusal());
        }
        let (loaded, sought) = self.ready_for(keys).await?;
        let (hinted, hashes): (_, Vec<_>) =
            (loaded.one().ok_or_else(refusal)?.clone(), sought.iter().map(|key| key.hash).collect());
        let schedule = Schedule::new(hinted.version.layout(), keys.len());
        // Each key's chunk and round. A key that is given twice takes one place, but counts twice towards the rounds.
        let (mut places, mut filled) = (HashMap::new(), vec![0; schedule.chunks.len()]);
        let mut wanted = vec![vec![Seed::random()?.hash_key(&[]); schedule.rounds]; schedule.chunks.len()];
        for key in &hashes {
            let chunk = schedule.chunk_of(key);
            let (_, round) = *places.entry(*key).or_insert((chunk, filled[chunk]));
            filled[chunk] = filled[chunk].max(round + 1);
            wanted[chunk].get_mut(round).into_iter().for_each(|slot| *slot = *key);
        }

        let mut by_chunk = Vec::new();
        for (rows, wanted) in schedule.chunks.iter().zip(&wanted) {
            by_chunk.push(self.ask_region(&hinted, rows, wanted).await?.into_iter().map(Some).collect::<Vec<_>>());
            self.tell(Event::Asked { done: keys.len() * by_chunk.len() / schedule.chunks.len(), total: keys.len() });
        }
        let above = if schedule.layers.is_empty() {
            Vec::new()
        } else {
            self.ask_region(&hinted, &schedule.layers, &hashes).await?
        };

        let (mut fetched, mut first_of) = (Vec::new(), HashMap::new());
        for (index, key) in hashes.iter().enumerate() {
            let (chunk, round) = places[key];
            if let Some(mut retrieved) = by_chunk[chunk].get_mut(round).ok_or(Error::Overflow)?.take() {
                above.get(index).into_iter().for_each(|above| retrieved.join(above));
                first_of.insert(*key, fetched.len());
                fetched.push(hinted.fetched(&sought[index], retrieved));
            }
        }
        let lookups = self.decode(fetched).await?;
        Ok(hashes.iter().map(|key| lookups[first_of[key]].clone()).collect())
    }

    async fn ask_region(
        &self,
        hinted: &Arc<Hinted>,
        rows: &Range<usize>,
        keys: &[KeyHash],
    ) -> Result<Vec<Retrieved>, Error> {
        let mut retrieved = Vec::new();
        for keys in keys.chunks(wire::batch_limit(hinted.version.scheme())) {
            let (preparing, region, count) = (hinted.clone(), rows.clone(), keys.len());
            let queries = self.platform.compute(move || preparing.scheme.prepare_region(region, count)).await??;
            retrieved.extend(self.ask(hinted, queries, keys, Some(rows)).await?);
        }
        Ok(retrieved)
    }
}
