//! The reaper's rules, one at a time. The simulation tries them together.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use rstest::rstest;
use serde_json::json;
use weir_crds::reaper::OrphanKind::{self, Abandoned, Cleared, Released, Resurrected, Retained, Unmanaged};
use weir_plan::TopicId;

use super::limits::{self, Load};
use super::orphans::{self, Candidate};
use super::verdict::{Hold, Rules, Verdict, verdict};
use super::watch::{Sample, Watch};
use crate::ledger::{Claim, Deletion, DeletionState, Entry, LedgerState, Record, Trip};

const MINUTE: Duration = Duration::from_secs(60);
const HOUR_MS: i64 = 3_600_000;

fn id(number: u128) -> TopicId {
    TopicId(uuid::Uuid::from_u128(number))
}

fn append(ledger: &mut LedgerState, at: i64, record: Record) {
    let offset = ledger.last_own_offset().map_or(0, |last| last + 1);
    ledger.apply(offset, Entry { installation: "me".to_owned(), at, record });
}

/// A ledger with one deletion in each hour from time zero.
fn hourly_deletions(count: u8, orphan: OrphanKind) -> LedgerState {
    let mut ledger = LedgerState::new("me");
    for hour in 0..count {
        let (topic_id, topic, connection) = (id(hour.into()), format!("topic-{hour}"), "default".to_owned());
        let deletion =
            Deletion { topic_id, topic, state: DeletionState::Deleted, connection, orphan, returns: 0 };
        append(&mut ledger, i64::from(hour) * HOUR_MS, Record::Deletion(deletion));
    }
    ledger
}

/// The verdict on a topic that looks auto-created, and has been unused for so many minutes.
fn judge(ledger: &LedgerState, kind: OrphanKind, returns: u32, minutes: u32) -> Verdict {
    let candidate = Candidate { id: id(1), topic: "topic".to_owned(), kind, claim: None, returns };
    let mut watch = Watch::new(&candidate);
    watch.observe(Sample { looks_auto_created: true, ..Default::default() });
    watch.advance(MINUTE * minutes);
    verdict_on(&candidate, &watch, ledger, &[])
}

fn verdict_on(candidate: &Candidate, watch: &Watch, ledger: &LedgerState, delete: &[TopicId]) -> Verdict {
    let delete: Vec<_> = delete.iter().map(ToString::to_string).collect();
    let unmanaged = json!({"mode": "Delete", "match": [".*"], "idleFor": "2h"});
    let spec = serde_json::from_value(
        json!({"grace": "10m", "abandonedGrace": "1h", "unmanaged": unmanaged, "delete": delete}),
    )
    .unwrap();
    let rules =
        Rules { spec: &spec, cluster_uid: "here", keep_list: &HashSet::new(), planned: &HashMap::new() };
    verdict(candidate, watch, ledger, &rules)
}

#[rstest]
#[case(Released, 0, 9, Verdict::Waiting(MINUTE))]
#[case(Released, 0, 10, Verdict::Due)]
#[case(Abandoned, 0, 59, Verdict::Waiting(MINUTE))]
#[case(Unmanaged, 0, 119, Verdict::Unlisted(Some(MINUTE)))]
#[case(Unmanaged, 0, 120, Verdict::Due)]
#[case(Resurrected, 3, 39, Verdict::Waiting(MINUTE))]
#[case(Resurrected, 7, 10_000, Verdict::Held(Hold::KeepsReturning))]
#[case(Retained, 0, 10_000, Verdict::Held(Hold::Retained))]
fn each_kind_of_orphan_waits_its_own_time(
    #[case] kind: OrphanKind,
    #[case] returns: u32,
    #[case] minutes: u32,
    #[case] want: Verdict,
) {
    assert_eq!(judge(&LedgerState::new("me"), kind, returns, minutes), want);
}

#[test]
fn a_resurrected_topic_that_has_held_a_record_goes_only_on_request() {
    let candidate =
        Candidate { id: id(1), topic: "topic".to_owned(), kind: Resurrected, claim: None, returns: 1 };
    let (mut watch, ledger) = (Watch::new(&candidate), LedgerState::new("me"));
    watch.observe(Sample { looks_auto_created: true, written: true, ..Default::default() });
    watch.advance(MINUTE * 10_000);
    assert_eq!(verdict_on(&candidate, &watch, &ledger, &[]), Verdict::Held(Hold::HasRecords));
    assert_eq!(verdict_on(&candidate, &watch, &ledger, &[id(1)]), Verdict::Ordered);
}

#[rstest]
#[case::an_apps_own_topic_goes_at_once(false, true, Verdict::Ordered)]
#[case::another_waits_while_it_is_read(true, true, Verdict::Waiting(MINUTE * 10))]
#[case::and_goes_once_it_is_unused(true, false, Verdict::Due)]
fn a_wipe_waits_unless_the_topic_is_internal(
    #[case] when_unused: bool,
    #[case] has_live_reader: bool,
    #[case] want: Verdict,
) {
    let claim = json!({
        "topicId": id(1), "topic": "topic", "state": "Cleared", "policy": "Delete", "connection": "default",
        "owner": {"namespace": "shop", "name": "topic", "uid": "1"}, "clusterUid": "here",
    });
    let claim = Claim { when_unused, ..serde_json::from_value(claim).unwrap() };
    let candidate = Candidate {
        id: id(1),
        topic: "topic".to_owned(),
        kind: Cleared,
        claim: Some((claim, 0)),
        returns: 0,
    };
    let mut watch = Watch::new(&candidate);
    watch.observe(Sample::default());
    watch.advance(MINUTE * 10);
    watch.observe(Sample { has_live_reader, ..Default::default() });
    assert_eq!(verdict_on(&candidate, &watch, &LedgerState::new("me"), &[]), want);
    assert_eq!(limits::holds(Trip::LedgerRestored, &candidate), when_unused);
}

#[test]
fn a_record_that_cannot_be_read_protects_its_topic_only() {
    let mut ledger = LedgerState::new("me");
    ledger.read(0, format!("{}/claim/newer", id(2)).as_bytes(), br#"{"kind": "lease"}"#);
    ledger.read(1, b"\xff", b"");
    assert_eq!(judge(&ledger, Released, 0, 10), Verdict::Due);
    ledger.read(2, format!("{}/claim/newer", id(1)).as_bytes(), br#"{"kind": "lease"}"#);
    assert_eq!(judge(&ledger, Released, 0, 10), Verdict::Held(Hold::UnreadableRecord));
}

#[rstest]
#[case::a_trickle_adds_up(Abandoned, 10, 20, 23, true)]
#[case::ten_are_not_too_many(Abandoned, 9, 20, 23, false)]
#[case::nor_is_a_tenth(Unmanaged, 10, 100, 23, false)]
#[case::a_day_later_the_first_no_longer_counts(Abandoned, 10, 20, 24, false)]
#[case::releases_do_not_count(Released, 20, 20, 23, false)]
fn the_breaker_counts_what_is_pending_and_the_last_day(
    #[case] kind: OrphanKind,
    #[case] deleted: u8,
    #[case] topics: usize,
    #[case] hour: i64,
    #[case] opens: bool,
) {
    let load = Load { connection: "default", pending: &BTreeSet::from([id(999)]), topics };
    let change = limits::breaker_change(&hourly_deletions(deleted, kind), &load, None, hour * HOUR_MS);
    assert_eq!(change.and_then(|breaker| breaker.open), opens.then_some(Trip::TooManyDeletions));
}

#[test]
fn a_token_confirms_only_what_was_pending() {
    let (first, later): (BTreeSet<_>, BTreeSet<_>) = ((0..11).map(id).collect(), (0..22).map(id).collect());
    let mut ledger = LedgerState::new("me");
    let mut token_after = |pending, confirm: Option<&str>| {
        let load = Load { connection: "default", pending, topics: 22 };
        if let Some(change) = limits::breaker_change(&ledger, &load, confirm, 0) {
            append(&mut ledger, 0, Record::Breaker(change));
        }
        limits::open_breaker(&ledger, &load).map(|(_, token)| token)
    };
    let token = token_after(&first, None).unwrap();
    assert_eq!(token_after(&first, Some(&token)), None);
    assert_eq!(token_after(&first, Some(&token)), None);
    assert!(token_after(&later, Some(&token)).is_some());
    assert!(token_after(&later, Some(&token)).is_some());
}

#[test]
fn old_deletions_are_forgotten() {
    let mut ledger = hourly_deletions(2, Released);
    ledger.forget_deletions_before(HOUR_MS);
    assert!(ledger.deleted_name("topic-0").is_none() && ledger.deleted_name("topic-1").is_some());
}

#[test]
fn a_pattern_matches_whole_names_only() {
    let patterns = orphans::patterns(&["query-1|x".to_owned()]).unwrap();
    assert!(patterns.is_match("query-1") && !patterns.is_match("query-12") && !patterns.is_match("ax"));
    assert!(orphans::patterns(&["a)|(.*".to_owned()]).is_err());
}
