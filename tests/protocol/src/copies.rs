//! The clients' own copies: what a client remembers, and what the daemon keeps.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use sotto_client::{Client, Error, Event, Reason, Refresh};
use sotto_pir::SchemeName;
use sotto_schemas::wire::copies_client::CopiesClient;
use sotto_schemas::wire::{CopyName, FetchRequest, SetUpRequest};

use crate::fixture::{Lake, Rows, assert_holds, await_version, blind_key, build, eventually, numbered};

fn publish(lake: &Lake, rows: &Rows, chargeable: bool) -> u64 {
    let mut options = lake.options(rows);
    (options.goals.scheme, options.goals.chargeable, options.blind_key) =
        (SchemeName::Pai, chargeable, chargeable.then(|| blind_key(1)));
    build(&options).summary.sizes.setup_bytes
}

fn files(folder: PathBuf, suffix: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().ends_with(suffix)).collect()
}

fn copies(lake: &Lake) -> Vec<PathBuf> {
    files(lake.path("state/copies"), "")
}

fn journal(lake: &Lake) -> PathBuf {
    files(files(lake.path("cache"), "").remove(0), ".copy").remove(0)
}

fn daemon_at(url: String) -> CopiesClient<tonic::transport::Channel> {
    CopiesClient::new(tonic::transport::Endpoint::from_shared(url).unwrap().connect_lazy())
}

fn from<T>(token: &str, message: T) -> tonic::Request<T> {
    sotto_schemas::dial::request(message, Some(&format!("Bearer {token}").parse().unwrap()), None)
}

fn cached(lake: &Lake, url: &str) -> sotto_client::Options {
    Client::options(url).cache(lake.path("cache")).refresh(Refresh::WhenGone)
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_that_share_a_cache_never_ask_for_a_position_twice() {
    let (lake, rows) = (Lake::new(), numbered(300, "v"));
    let set_up = publish(&lake, &rows, false);
    let (url, sent) = (lake.serve().await, Arc::new(Mutex::new(Vec::<Bytes>::new())));
    let run = |number: usize| {
        let (sent, rows) = (sent.clone(), rows.clone());
        let options = cached(&lake, &url).on_event(move |event| {
            if let Event::Exchanged { query, .. } = event {
                sent.lock().unwrap().push(query);
            }
        });
        tokio::spawn(async move {
            let client = options.connect().await.unwrap();
            for round in 0..50 {
                assert_holds(&client, &vec![rows[round * number % 20].clone()]).await;
            }
            client.traffic().set_up
        })
    };
    let traffic: u64 = futures::future::try_join_all((0..3).map(run)).await.unwrap().iter().sum();
    let (sent, version) = (sent.lock().unwrap(), lake.store().newest().unwrap().unwrap());
    assert_eq!((sent.len(), sent.iter().collect::<HashSet<_>>().len()), (3 * 450, 3 * 450));
    // Set-up runs again each time that the budget is spent, and each copy takes the last one's place.
    let set_ups = 450usize.div_ceil(version.scheme().copying().unwrap().budget());
    assert_eq!((traffic, set_ups, copies(&lake).len()), (set_ups as u64 * set_up, 3, 1));
}

#[tokio::test]
async fn a_copy_is_used_again_unless_its_journal_is_in_doubt() {
    let (lake, rows) = (Lake::new(), numbered(300, "v"));
    publish(&lake, &rows, false);
    let url = lake.serve().await;
    let sets_up = async || {
        let client = cached(&lake, &url).connect().await.unwrap();
        assert_holds(&client, &rows[..2].to_vec()).await;
        client.traffic().set_up > 0
    };
    assert!(sets_up().await && !sets_up().await);
    let damages: [fn(&mut Vec<u8>); 4] =
        [|file| file.truncate(file.len() - 1), |file| file.truncate(104), |file| file[50] ^= 1, |file| file[110] ^= 1];
    for damage in damages {
        let mut file = std::fs::read(journal(&lake)).unwrap();
        damage(&mut file);
        std::fs::write(journal(&lake), file).unwrap();
        assert!(sets_up().await && !sets_up().await);
    }
    // A header that was left unsynced in another boot of the machine.
    let mut file = std::fs::read(journal(&lake)).unwrap();
    assert_eq!(file[80..96], [0; 16]);
    file[80] = 1;
    let checksum = sotto_schemas::Digest::of(&file[..96]);
    file[96..104].copy_from_slice(&checksum.0[..8]);
    std::fs::write(journal(&lake), file).unwrap();
    assert!(sets_up().await);

    // A lookup that is cut off is on disk by then. Its own client may send it again, and any other starts anew.
    for is_same_client in [true, false] {
        let client = cached(&lake, &url).connect().await.unwrap();
        client.get("key 5").await.unwrap();
        assert!(client.get("key 6").now_or_never().is_none());
        assert!(!is_same_client || client.contains("key 6").await.unwrap() && client.traffic().set_up == 0);
        assert_eq!(sets_up().await, !is_same_client);
    }
    copies(&lake)
        .iter()
        .for_each(|copy| std::fs::File::options().write(true).open(copy).unwrap().set_len(500).unwrap());
    assert!(sets_up().await);
    copies(&lake).iter().for_each(|copy| std::fs::remove_file(copy).unwrap());
    assert!(sets_up().await);

    let stopped = std::fs::File::open(journal(&lake)).unwrap();
    stopped.lock().unwrap();
    let client = cached(&lake, &url).timeout(Duration::from_secs(1)).connect().await.unwrap();
    assert!(client.get("key 1").await.unwrap_err().to_string().contains("another process holds"));
}

#[tokio::test]
async fn in_manual_mode_only_a_refresh_sets_up() {
    let lake = Lake::new();
    let bytes = publish(&lake, &numbered(30, "v"), false);
    let client = Client::options(lake.serve().await).refresh(Refresh::Manual).connect().await.unwrap();
    assert!(matches!(client.get("key 1").await, Err(Error::RefreshNeeded)));
    assert_eq!(client.refresh_cost().await.unwrap().bytes, bytes);
    client.refresh().await.unwrap();
    assert!(client.contains("key 1").await.unwrap());
    assert_eq!((client.traffic().set_up, client.refresh_cost().await.unwrap().bytes), (bytes, 0));
}

#[tokio::test]
async fn a_copy_is_its_owners_alone_and_a_broken_set_up_leaves_nothing() {
    let lake = Lake::new();
    publish(&lake, &numbered(300, "v"), false);
    std::fs::write(lake.path("tokens"), "one\ntwo\n").unwrap();
    let url = lake.serve_with(|config| config.tokens = Some(lake.path("tokens"))).await;
    let owner = cached(&lake, &url).token("one").connect().await.unwrap();
    owner.get("key 1").await.unwrap();
    let (before, secret) = (copies(&lake), Bytes::from(std::fs::read(journal(&lake)).unwrap()).slice(8..40));
    let name = |secret| {
        Some(CopyName { manifest_digest: owner.version().digest().0.to_vec().into(), secret, ..CopyName::default() })
    };
    let daemon = daemon_at(url);

    for (token, secret, length, expected) in [
        ("one", secret.clone(), 16, None),
        ("one", secret.clone(), 15, Some(Reason::Malformed)),
        ("two", secret.clone(), 16, Some(Reason::UnknownCopy)),
        ("one", vec![0; 32].into(), 16, Some(Reason::UnknownCopy)),
    ] {
        let request = FetchRequest { copy: name(secret), queries: vec![vec![0; length].into()] };
        assert_eq!(
            daemon.clone().fetch(from(token, request)).await.err().map(|status| Reason::of(&status).unwrap()),
            expected
        );
    }
    // One that hangs up, one that sends too little, and one that sends too much.
    for turn in [vec![], vec![9, 0], vec![1 << 20]] {
        let rest = turn.iter().map(|length| SetUpRequest { start: None, data: vec![0; *length].into() });
        let messages: Vec<_> =
            [SetUpRequest { start: name(secret.clone()), data: Bytes::new() }].into_iter().chain(rest).collect();
        let replies = daemon.clone().set_up(from("two", stream::iter(messages))).await.unwrap().into_inner();
        assert!(replies.any(async |reply| reply.is_err()).await);
        eventually(|| copies(&lake) == before).await;
    }
    let set_up = owner.traffic().set_up;
    assert!(owner.contains("key 2").await.unwrap() && owner.traffic().set_up == set_up);
}

#[tokio::test]
async fn copies_stay_within_their_quota_and_go_when_they_are_old() {
    let lake = Lake::new();
    publish(&lake, &numbered(300, "v"), false);
    let version = lake.store().newest().unwrap().unwrap();
    let shuffle = version.scheme().copying().unwrap().shuffle();
    let ask = async |url: &str| Client::options(url).token("one").connect().await.unwrap().get("key 1").await;
    let url =
        lake.serve_with(|config| config.limits.copy_quota = 2 * shuffle.copy_bytes(300) + shuffle.pieces_bytes()).await;
    assert!(ask(&url).await.is_ok() && ask(&url).await.is_ok());
    assert!(matches!(ask(&url).await, Err(Error::Refused { reason: Some(Reason::NoRoom), .. })));

    let age = |hours: u64| {
        let time = std::time::SystemTime::now() - Duration::from_secs(hours * 3_600);
        std::fs::File::open(&copies(&lake)[0]).unwrap().set_modified(time).unwrap();
    };
    age(2);
    assert!(ask(&url).await.is_ok() && copies(&lake).len() == 2);
    age(8 * 24);
    eventually(|| copies(&lake).len() == 1).await;

    std::fs::write(lake.path("tokens"), "one").unwrap();
    let url = lake
        .serve_with(|config| {
            (config.tokens, config.limits.copies_each, config.keep) = (Some(lake.path("tokens")), 2, 1)
        })
        .await;
    for _ in 0..4 {
        ask(&url).await.unwrap();
    }
    assert_eq!(copies(&lake).len(), 1 + 2);
    publish(&lake, &numbered(301, "v"), false);
    await_version(&url, 2).await;
    eventually(|| copies(&lake).is_empty()).await;
}

#[tokio::test]
async fn a_chargeable_table_counts_each_clients_hits_and_oprf_calls() {
    let lake = Lake::new();
    publish(&lake, &numbered(300, "v"), true);
    std::fs::write(lake.path("tokens"), "one\ntwo\n").unwrap();
    let serve = || lake.serve_with(|config| config.tokens = Some(lake.path("tokens")));
    // A key that the client has read before comes from its journal, and the daemon sees a miss.
    for (token, keys) in
        [("one", &["key 1", "absent", "key 1", "key 2"][..]), ("two", &["absent"]), ("one", &["key 3"])]
    {
        let found = Client::options(serve().await).token(token).connect().await.unwrap().get_many(keys).await.unwrap();
        assert!(
            found
                .iter()
                .zip(keys)
                .all(|(lookup, key)| (lookup.outcome == sotto_client::Outcome::Absent) == (*key == "absent"))
        );
    }
    // A fetch that is sent again, after other requests, counts once.
    let url = serve().await;
    let (seen, client) = (Arc::new(Mutex::new(None)), cached(&lake, &url).token("two"));
    let log = seen.clone();
    let note = move |event| {
        if let Event::Exchanged { query, .. } = event {
            log.lock().unwrap().get_or_insert(query);
        }
    };
    let client = client.on_event(note).connect().await.unwrap();
    assert!(client.contains("key 1").await.unwrap() && !client.contains("absent").await.unwrap());
    let secret = Bytes::from(std::fs::read(journal(&lake)).unwrap()).slice(8..40);
    let copy =
        Some(CopyName { manifest_digest: client.version().digest().0.to_vec().into(), secret, ..CopyName::default() });
    let again = FetchRequest { copy, queries: seen.lock().unwrap().iter().cloned().collect() };
    assert!(!daemon_at(url).fetch(from("two", again)).await.unwrap().get_ref().answers[0].body.is_empty());

    let mut counts: Vec<_> = sotto_daemon::usage(&lake.path("state"))
        .unwrap()
        .iter()
        .map(|one| (one.lookups, one.hits, one.oprf_calls))
        .collect();
    counts.sort_unstable();
    assert_eq!(counts, [(3, 1, 3), (5, 3, 5)]);
}
