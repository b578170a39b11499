use std::slice;

use super::*;
use crate::admin::all;
use crate::{CommittedOffset, ErrorKind, KafkaError, OffsetSpec};

fn offset(admin: &Admin, partition: &TopicPartition, spec: OffsetSpec) -> i64 {
    admin.list_offsets(slice::from_ref(partition), spec).unwrap()[partition]
}

/// Recent enough for the default retention to keep.
fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis().try_into().unwrap()
}

#[test]
fn the_high_watermark_lies_past_an_open_transaction() {
    let (admin, name, now) = (admin(), unique(), now());
    let (partition, _) = create(&admin, &name);
    let _producer = open_transaction(&name, &name, &[now, now + 10]);

    assert_eq!(offset(&admin, &partition, OffsetSpec::HighWatermark), 2);
    assert_eq!(offset(&admin, &partition, OffsetSpec::LastStable), 0);
    let producers = all(admin.describe_producers(slice::from_ref(&partition)).unwrap()).unwrap();
    let seen: Vec<_> =
        producers[&partition].iter().map(|state| (state.last_timestamp, state.open_transaction)).collect();
    assert_eq!(seen, [(now + 10, Some(0))]);
}

#[test]
fn a_time_finds_its_record_or_the_end_and_a_purge_moves_the_start() {
    let (admin, name, now) = (admin(), unique(), now());
    let (partition, _) = create(&admin, &name);
    open_transaction(&name, &name, &[now - 20, now - 10]).commit_transaction(PATIENCE).unwrap();
    eventually("the marker", || (offset(&admin, &partition, OffsetSpec::LastStable) == 3).then_some(()));

    let at = |time| offset(&admin, &partition, OffsetSpec::Time(time));
    assert_eq!([-1, now - 15, now + 3_600_000].map(at), [0, 1, 3]);
    assert!(admin.log_sizes(slice::from_ref(&partition)).unwrap()[&partition].values().sum::<u64>() > 0);

    for (below, start) in [(-1, 0), (1, 1)] {
        all(admin.delete_records(&[(partition.clone(), below)].into()).unwrap()).unwrap();
        assert_eq!(offset(&admin, &partition, OffsetSpec::Start), start);
    }
}

#[test]
fn committed_offsets_are_not_given_while_a_transaction_holds_them() {
    let (admin, name) = (admin(), unique());
    let partitions = [create(&admin, &name).0];
    let producer = open_transaction(&name, &name, &[]);

    let hasty = admin.with_timeout(Duration::from_millis(500));
    assert!(hasty.committed_offsets(&name, &partitions).unwrap_err().is_transient());

    producer.commit_transaction(PATIENCE).unwrap();
    let offsets = admin.committed_offsets(&name, &partitions).unwrap();
    assert_eq!(offsets[&partitions[0]], CommittedOffset { offset: 7, metadata: "clock".to_owned() });
    assert_eq!(admin.group_offsets(&name), Ok(offsets));
}

#[test]
fn a_fence_aborts_the_open_transaction_and_refuses_its_commit() {
    let (admin, name) = (admin(), unique());
    let (partition, _) = create(&admin, &name);
    let producer = open_transaction(&name, &name, &[now()]);

    admin.fence(&name).unwrap();

    assert_eq!(offset(&admin, &partition, OffsetSpec::LastStable), 2);
    assert!(admin.committed_offsets(&name, &[partition]).unwrap().is_empty());
    assert_eq!(
        KafkaError::from(producer.commit_transaction(PATIENCE).unwrap_err()).kind(),
        ErrorKind::Fenced
    );
}
