//! The ledgers that releases have written, from e2e/samples.

use std::{collections::BTreeSet, fs, path::Path};

use serde_json::{Value, json};

use super::{Entry, LedgerState, Record};

/// The key and the value of each record.
fn ledgers() -> Vec<Vec<(String, Value)>> {
    let samples = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("e2e/samples")).unwrap();
    let folders = samples.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let record = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        (line["key"].as_str().unwrap().to_owned(), line["value"].clone())
    };
    folders
        .map(|it| fs::read_to_string(it.join("ledger.jsonl")).unwrap().lines().map(record).collect())
        .collect()
}

fn fold(records: &[(String, Value)]) -> LedgerState {
    let mut state = LedgerState::new(records[0].1["installation"].as_str().unwrap());
    for (offset, (key, value)) in (0..).zip(records) {
        state.read(offset, key.as_bytes(), value.to_string().as_bytes());
    }
    state
}

#[test]
fn every_record_is_read_whole_and_would_be_written_under_the_same_key() {
    let mut kinds = BTreeSet::new();
    for (key, value) in ledgers().concat() {
        let entry = Entry::decode(value.to_string().as_bytes()).unwrap();
        assert_eq!((entry.key(), json!(entry)), (key, value.clone()));
        kinds.insert(value["kind"].as_str().unwrap().to_owned());
    }
    assert_eq!(Vec::from_iter(kinds), ["breaker", "claim", "deletion", "intent"]);
}

#[test]
fn a_record_from_a_newer_release_is_never_read_and_holds_what_it_may_be_about() {
    for records in ledgers() {
        let before = fold(&records);
        let topics: Vec<_> = before.own_claims().map(|claim| claim.record.topic_id).collect();
        assert!(!topics.is_empty() && !topics.iter().any(|id| before.is_in_doubt(*id)));
        for (key, value) in &records {
            let mut newer = value.clone();
            newer["version"] = json!(2);
            let mut state = before.clone();
            state.read(1 << 20, key.as_bytes(), newer.to_string().as_bytes());
            assert_eq!(state.last_own_offset(), before.last_own_offset(), "{key} was read");
            let about = match Entry::decode(value.to_string().as_bytes()).unwrap().record {
                Record::Claim(claim) => Some(claim.topic_id),
                Record::Deletion(deletion) => Some(deletion.topic_id),
                Record::Intent(_) | Record::Breaker(_) => None,
            };
            for id in &topics {
                assert_eq!(state.is_in_doubt(*id), about.is_none_or(|about| about == *id), "{key} and {id}");
            }
        }
    }
}
