use std::{collections::BTreeMap, fs, ops::ControlFlow};

use weir_engine::{Blob, Store, WriteSet};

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
    store.apply(&writes, expired_below.map(Blob::from_slice).as_ref(), 0, Mark::at_end(offset, 0))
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
            store.apply(&writes, None, 0, Mark::at_end(history.len() as i64, 0)).unwrap();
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
