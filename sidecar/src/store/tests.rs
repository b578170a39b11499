use std::{collections::BTreeMap, fs, ops::ControlFlow};

use weir_engine::{Blob, KeyRange, Keys, Lookup, Store, WriteSet};
use weir_plan::StoreKind;

use super::*;

const TOPIC: TopicId = TopicId(uuid::Uuid::from_u128(7));

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

/// The cache is tiny, so that reads reach every layer.
fn stores() -> Arc<Stores> {
    let budget = Budget { hot_keys: 1000, ..Budget::new(Some(0)) };
    Stores::new(&budget, FlushPolicy { max_records: u64::MAX, max_bytes: usize::MAX, max_age: Duration::MAX })
}

fn contents(store: &StateStore) -> Contents {
    let mut seen = Contents::new();
    let mut visit = |key: &[u8], value: &[u8]| {
        seen.insert(key.to_vec(), value.to_vec());
        ControlFlow::Continue(())
    };
    store.scan(&[], None, &mut visit).unwrap();
    seen
}

fn put(
    store: &StateStore,
    keys: &[&[u8]],
    expired_below: Option<&[u8]>,
    offset: i64,
) -> Result<(), StoreError> {
    let mut writes = WriteSet::new(true);
    for key in keys {
        writes.insert(key, Some(Blob::from_slice(b"value")));
    }
    store.apply(
        &writes,
        expired_below.map(Blob::from_slice).as_ref(),
        0,
        ChangelogPosition::at_end(offset, 0),
    )
}

#[test]
fn after_any_kill_a_store_holds_exactly_the_writes_below_its_checkpoint() {
    for seed in 0..4 {
        let (mut random, dir, stores) =
            (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap(), stores());
        let mut store = stores.open(dir.path(), TOPIC, seed % 2 == 0).unwrap();
        let mut history = vec![Contents::new()];
        for _ in 0..80 {
            let (mut writes, mut model) = (WriteSet::new(false), history.last().unwrap().clone());
            for _ in 0..5 {
                let key = vec![random.u8(0..12); random.usize(0..3)];
                assert_eq!(
                    store.get(&key).unwrap().as_deref(),
                    history.last().unwrap().get(&key).map(Vec::as_slice)
                );
                let value = random.bool().then(|| vec![random.u8(..); random.usize(0..1200)]);
                writes.insert(&key, value.as_deref().map(Blob::from_slice));
                match value {
                    Some(value) => model.insert(key, value),
                    None => model.remove(&key),
                };
            }
            store.apply(&writes, None, 0, ChangelogPosition::at_end(history.len() as i64, 0)).unwrap();
            history.push(model);
            match random.u8(0..12) {
                0..3 => store.flush().unwrap(),
                3 => {
                    store.abandon();
                    drop(store);
                    stores.close(dir.path());
                    store = stores.open(dir.path(), TOPIC, seed % 2 == 0).unwrap();
                    history.truncate(store.mark(0).map_or(0, |mark| mark.offset as usize) + 1);
                }
                _ => {}
            }
            assert_eq!(&contents(&store), history.last().unwrap(), "seed {seed}");
        }
    }
}

#[test]
fn expired_keys_leave_the_files() {
    let (dir, stores) = (tempfile::tempdir().unwrap(), stores());
    let store = stores.open(dir.path(), TOPIC, true).unwrap();
    put(&store, &[b"a", b"c"], None, 1).unwrap();
    store.flush().unwrap();
    put(&store, &[b"b", b"d"], Some(b"c"), 2).unwrap();
    store.flush().unwrap();
    assert_eq!(contents(&store).into_keys().collect::<Vec<_>>(), [b"c", b"d"]);
}

#[test]
fn after_a_failed_write_a_store_takes_no_more() {
    let (dir, stores) = (tempfile::tempdir().unwrap(), stores());
    let store = stores.open(dir.path(), TOPIC, false).unwrap();
    put(&store, &[b"a"], None, 1).unwrap();
    let obstacle = dir.path().join("incoming.tmp");
    fs::create_dir(&obstacle).unwrap();
    let failure = store.flush().unwrap_err();
    fs::remove_dir(&obstacle).unwrap();

    assert_eq!(put(&store, &[b"b"], None, 2), Err(failure.clone()));
    assert_eq!(store.flush(), Err(failure));
    drop(store);
    stores.close(dir.path());
    assert_eq!(stores.open(dir.path(), TOPIC, false).unwrap().mark(0), None);
}

#[test]
fn a_file_that_is_cut_short_or_gone_reads_as_damage() {
    let damages: [fn(&Path); 2] = [
        |file| fs::File::options().write(true).open(file).unwrap().set_len(100).unwrap(),
        |file| fs::remove_file(file).unwrap(),
    ];
    for damage in damages {
        let (dir, stores) = (tempfile::tempdir().unwrap(), stores());
        put(&stores.open(dir.path(), TOPIC, false).unwrap(), &[b"a"], None, 1).unwrap();
        stores.close(dir.path());
        let mut files = fs::read_dir(dir.path()).unwrap().map(|entry| entry.unwrap().path());
        damage(&files.find(|path| path.extension().is_some_and(|extension| extension == "sst")).unwrap());
        assert!(matches!(stores.open(dir.path(), TOPIC, false), Err(StoreError::Corrupt(_))));
    }
}

/// Follows the excerpts to their end.
fn excerpts(store: &StateStore, lookup: &Lookup, entries: usize, bytes: usize) -> Vec<(Vec<u8>, Vec<u8>)> {
    let (mut seen, mut next) = (Vec::new(), Some(Blob::new()));
    while let Some(from) = next {
        let page = store.page(lookup, PageBounds { from: &from, entries, bytes }).unwrap();
        assert!(page.entries.len() <= entries && page.next.as_ref().is_none_or(|next| *next > from));
        seen.extend(page.entries.iter().map(|(key, value)| (key.to_vec(), value.to_vec())));
        next = page.next;
    }
    seen
}

#[test]
fn excerpts_show_each_selected_entry_once_whichever_layer_has_it() {
    for seed in 0..6 {
        let (mut random, dir, stores) =
            (fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap(), stores());
        let (kind, prefix) = match seed % 2 {
            0 => (StoreKind::KeyValue { ttl: None }, [].as_slice()),
            _ => (StoreKind::KeyValue { ttl: Some(1) }, [2].as_slice()),
        };
        let store = stores.open(dir.path(), TOPIC, !prefix.is_empty()).unwrap();
        let key =
            |random: &mut fastrand::Rng| (0..random.usize(0..4)).map(|_| random.u8(0..3)).collect::<Vec<_>>();
        let commit = |random: &mut fastrand::Rng, model: &mut Contents, round: u8| {
            let mut writes = WriteSet::new(false);
            for _ in 0..8 {
                let (key, kept) = ([prefix, &key(random)].concat(), random.u8(0..3) > 0);
                writes.insert(&key, kept.then(|| Blob::from_slice(&[round])));
                drop(if kept { model.insert(key, vec![round]) } else { model.remove(&key) });
            }
            store.apply(&writes, None, 0, ChangelogPosition::at_end(round.into(), 0)).unwrap();
            for keys in
                [Keys::One(key(random)), Keys::Within(vec![KeyRange::prefix(key(random))]), everything()]
            {
                let want = model.clone().into_iter().filter(|(key, _)| keys.contains(&key[prefix.len()..]));
                let lookup = Lookup::new(kind, keys.clone(), 0..=0).unwrap();
                let got = excerpts(&store, &lookup, random.usize(1..5), random.usize(1..30));
                assert_eq!(got, want.collect::<Vec<_>>(), "seed {seed}, round {round}");
            }
        };
        let mut model = Contents::new();
        for round in (0..30).step_by(2) {
            commit(&mut random, &mut model, round);
            store.flush_then(|| commit(&mut random, &mut model, round + 1)).unwrap();
        }
    }
}

fn everything() -> Keys {
    Keys::Within(vec![KeyRange::default()])
}

#[test]
fn an_excerpt_is_of_the_offset_that_it_names_while_commits_and_flushes_go_on() {
    const KEYS: u8 = 4;
    let (dir, stores) = (tempfile::tempdir().unwrap(), stores());
    let store = stores.open(dir.path(), TOPIC, false).unwrap();
    let lookup = Lookup::new(StoreKind::KeyValue { ttl: None }, everything(), 0..=0).unwrap();
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for offset in 1..60 {
                let mut writes = WriteSet::new(false);
                writes.insert(&[offset % KEYS], Some(Blob::from_slice(&[offset])));
                store.apply(&writes, None, 0, ChangelogPosition::at_end(offset.into(), 0)).unwrap();
                store.flush().unwrap();
            }
        });
        while !writer.is_finished() {
            let page = store.page(&lookup, PageBounds { from: &[], entries: 9, bytes: 99 }).unwrap();
            let offset = page.marks.get(&0).map_or(0, |mark| mark.offset as u8);
            let mut values: Vec<_> = page.entries.iter().map(|(_, value)| value[0]).collect();
            values.sort_unstable();
            assert_eq!(values, Vec::from_iter(offset.saturating_sub(KEYS) + 1..=offset));
        }
    });
}
