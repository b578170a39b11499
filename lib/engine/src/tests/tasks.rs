//! The order of inputs, positions, and what depends on commits.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{NOW, Rig, chain, input, program};
use crate::{Blob, Position, Store, StoreError, Task, TaskError, Visit};

const LOOKUP: &str = "
- {name: t, from: {topic: rows}, steps: [{table: {store: t}}]}
- {name: j, from: {topic: in}, steps: [{join: {table: t, type: Left, value: right}}], to: {topic: out}}";

#[test]
fn a_record_waits_until_the_other_input_cannot_bring_an_earlier_one() {
    let mut rig = Rig::new(program(LOOKUP));
    let (stream, table) = (rig.input_of("in"), rig.input_of("rows"));
    rig.offer(0, &input("in", "k", "v", 10)).unwrap();
    rig.offer(1, &input("in", "k", "v", 30)).unwrap();
    rig.task.reached_end(stream, 3, NOW).unwrap();
    assert_eq!((rig.commit().len(), rig.offset(stream)), (0, 0));

    for (offset, (row, time)) in [("old", 5), ("tied", 10), ("new", 20)].into_iter().enumerate() {
        rig.offer(offset as i64, &input("rows", "k", row, time)).unwrap();
    }
    assert_eq!((rig.commit(), rig.offset(stream)), (vec!["k=tied@10".to_owned()], 1));
    rig.task.reached_end(table, 3, NOW).unwrap();
    assert_eq!((rig.commit(), rig.offset(stream)), (vec!["k=new@30".to_owned()], 3));
    assert_eq!(rig.task.queued_bytes(stream), 0);
}

#[test]
fn inputs_take_turns_by_the_time_in_their_values() {
    let from = |topic| format!("- {{name: {topic}, from: {{topic: {topic}, timestamp: int(value)}}}}\n");
    let mut rig = Rig::new(program(
        &(from("a") + &from("b") + "- {name: m, from: {pipelines: [a, b]}, to: {topic: out}}"),
    ));
    rig.offer(0, &input("a", "k", "20", 1)).unwrap();
    rig.offer(0, &input("b", "k", "10", 2)).unwrap();
    assert_eq!(rig.commit(), ["k=10@10"]);
}

#[test]
fn nobody_waits_for_an_input_that_lacks_the_partition() {
    let mut rig = Rig::resume(program(LOOKUP), vec![Some(Position::default()), None], Vec::new());
    rig.offer(0, &input("in", "k", "v", 1)).unwrap();
    assert_eq!((rig.commit(), &rig.positions[1]), (vec!["k=null@1".to_owned()], &None));
}

#[test]
fn markers_alone_move_the_position_and_its_metadata_is_that_of_java() {
    let mut rig = Rig::new(program(&chain("")));
    rig.offer(0, &input("in", "k", "v", 1000)).unwrap();
    rig.commit();
    rig.task.reached_end(0, 1, NOW).unwrap();
    assert!(!rig.task.has_uncommitted());
    rig.task.reached_end(0, 2, NOW).unwrap();
    assert!(rig.task.has_uncommitted());
    rig.commit();
    assert_eq!(rig.positions, [Some(Position { offset: 2, metadata: "AgAAAAAAAAPo".into() })]);
}

#[test]
fn a_task_rests_once_all_is_read_and_sealed_unless_it_has_a_timer() {
    let closing = "{count: {store: s, emit: Final, window: {grace: 0s, tumbling: {size: 10ms}}}}";
    for (step, rests) in [("{count: {store: s}}", true), (closing, false)] {
        let mut rig = Rig::new(program(&chain(step)));
        rig.offer(0, &input("in", "k", "v", 1)).unwrap();
        rig.commit();
        assert!(!rig.task.is_at_rest(), "more input may be waiting");
        rig.task.reached_end(0, 2, NOW).unwrap();
        assert!(!rig.task.is_at_rest(), "its position has moved");
        rig.commit();
        assert_eq!(rig.task.is_at_rest(), rests, "{step}");
    }
}

#[test]
fn clocks_that_kafka_streams_carried_along_are_brought_up_to_date() {
    let mut rig =
        Rig::new(program(&chain("{count: {store: s, window: {grace: 0s, tumbling: {size: 10ms}}}}")));
    rig.offer(0, &input("in", "k", "v", 1)).unwrap();
    rig.commit();
    let stale = rig.positions[0].clone().unwrap().metadata;
    rig.offer(1, &input("in", "k", "v", 1000)).unwrap();
    rig.commit();
    // The first twelve characters are the version and the partition's time.
    rig.positions[0].as_mut().unwrap().metadata.replace_range(12.., &stale[12..]);
    rig = rig.crash();
    rig.offer(2, &input("in", "k", "late", 2)).unwrap();
    assert_eq!(rig.commit(), ["k=late@2"]);
    assert_eq!(rig.log.last().unwrap().topic.name, "app-late");
}

fn offer_all(rig: &mut Rig, first: i64, records: &[(&str, &str)]) {
    for (offset, (key, value)) in (first..).zip(records) {
        rig.offer(offset, &input("in", key, value, offset)).unwrap();
    }
}

#[test]
fn latest_gives_each_key_once_in_a_commit_and_so_does_the_changelog() {
    let mut rig = Rig::new(program(&chain("{count: {store: s, emit: Latest}}")));
    offer_all(&mut rig, 0, &[("a", "v"), ("b", "v"), ("a", "v")]);
    assert_eq!(rig.commit(), ["b=1@1", "a=2@2"]);
    assert_eq!(rig.log.len(), 4);
    offer_all(&mut rig, 3, &[("a", "v")]);
    assert_eq!(rig.commit(), ["a=3@3"]);
}

#[test]
fn latest_changes_from_what_was_last_sent() {
    let mut rig =
        Rig::new(program(&chain("{reduce: {store: s, add: value, emit: Latest}}, {filter: value == 'in'}")));
    offer_all(&mut rig, 0, &[("a", "in"), ("b", "in"), ("b", "out")]);
    assert_eq!(rig.commit(), ["a=in@0"]);
    offer_all(&mut rig, 3, &[("a", "out"), ("a", "out")]);
    assert_eq!(rig.commit(), ["a=null@4"]);
}

#[test]
fn latest_hides_the_sessions_that_merged_within_a_commit() {
    let mut rig = Rig::new(program(&chain(
        "{count: {store: s, emit: Latest, window: {grace: 0s, session: {gap: 1s}}}}",
    )));
    offer_all(&mut rig, 0, &[("a", "v"), ("a", "v")]);
    assert_eq!(rig.commit(), ["a[0,1]=2@1"]);
    offer_all(&mut rig, 2, &[("a", "v"), ("a", "v")]);
    assert_eq!(rig.commit(), ["a[0,1]=null@1", "a[0,3]=4@3"]);
}

#[test]
fn one_latest_can_feed_another() {
    let steps = "{count: {store: s, emit: Latest}}, {toStream: {}}, {reduce: {store: sum, add: acc + value, emit: Latest}}";
    let mut rig = Rig::new(program(&chain(steps)));
    offer_all(&mut rig, 0, &[("a", "v"), ("a", "v")]);
    assert_eq!(rig.commit(), ["a=2@1"]);
}

#[test]
fn a_held_update_that_fails_keeps_its_records_from_being_committed() {
    let mut rig = Rig::new(program(&chain(
        "{reduce: {store: s, add: value, emit: Latest}}, {map: {value: int(value)}}",
    )));
    offer_all(&mut rig, 0, &[("a", "1")]);
    rig.commit();
    offer_all(&mut rig, 1, &[("b", "2"), ("a", "bad")]);
    assert_eq!((rig.commit().len(), rig.offset(0), rig.log.len()), (0, 1, 2));
    assert!(matches!(rig.task.tick(0), Err(TaskError::Record { .. })));
    assert!(rig.offer(3, &input("in", "a", "1", 3)).is_err() && !rig.task.has_uncommitted());
}

struct Failing(AtomicBool);

impl Store for Failing {
    fn get(&self, _: &[u8]) -> Result<Option<Blob>, StoreError> {
        if self.0.swap(false, Ordering::Relaxed) {
            Err(StoreError::Other("unplugged".into()))
        } else {
            Ok(None)
        }
    }

    fn scan(&self, _: &[u8], _: Option<&[u8]>, _: &mut Visit<'_>) -> Result<(), StoreError> {
        Ok(())
    }
}

#[test]
fn a_store_that_fails_is_not_the_fault_of_the_record() {
    let program =
        program(&chain("{count: {store: s}}").replace("name: main", "name: main, onError: {action: Skip}"));
    let (id, store) = (program.plan().subtopologies[0].id.task(0), Arc::new(Failing(true.into())));
    let mut task =
        Task::new(program, id, vec![store], Vec::new(), vec![Some(Position::default())], &|_| 1, 0).unwrap();
    let record = input("in", "k", "v", 1);
    let mut offer = || record.with_record(0, |record| task.offer(0, record, 0));
    assert!(matches!(offer(), Err(TaskError::Store(_))));
    assert_eq!([offer(), offer()], [Ok(()), Ok(())]);
    let stats = task.seal().stats;
    assert_eq!((stats.processed, stats.skipped), (1, 0));
}
