//! Tasks whose registry never blocks, and has not answered yet.

use std::sync::{Arc, Mutex};

use prost::Message;
use rstest::rstest;
use serde_json::json;
use weir_plan::control::QueryRecord;

use super::{NOW, Rig, input, program_in};
use crate::function::protocol::{Batch, Reply};
use crate::{Environment, Query, QueryOrder, QuerySet, TaskError};
use weir_format::{FormatError, MemoryRegistry, Pending, RegisteredSchema, SchemaRegistry};

/// Its one schema, a long, has the id 1.
struct SlowRegistry {
    schemas: MemoryRegistry,
    pending: Mutex<Option<Pending>>,
}

impl SlowRegistry {
    fn new() -> Arc<Self> {
        let registry = Self { schemas: MemoryRegistry::default(), pending: Mutex::default() };
        for subject in ["out-value", "q-value"] {
            registry.schemas.register(subject, r#""long""#).unwrap();
        }
        registry.hang(false);
        Arc::new(registry)
    }

    fn hang(&self, is_overdue: bool) {
        *self.pending.lock().unwrap() = Some(Pending { cause: "it hangs".into(), is_overdue });
    }

    fn answer(&self) {
        *self.pending.lock().unwrap() = None;
    }

    fn schemas(&self) -> Result<&MemoryRegistry, FormatError> {
        self.pending.lock().unwrap().clone().map_or(Ok(&self.schemas), |why| Err(FormatError::Pending(why)))
    }

    fn environment(self: &Arc<Self>) -> Environment {
        Environment { registry: Some(self.clone()), ..Environment::default() }
    }
}

impl SchemaRegistry for SlowRegistry {
    fn by_id(&self, id: u32, subject: &str) -> Result<RegisteredSchema, FormatError> {
        self.schemas()?.by_id(id, subject)
    }

    fn latest(&self, subject: &str) -> Result<RegisteredSchema, FormatError> {
        self.schemas()?.latest(subject)
    }

    fn register(&self, subject: &str, schema: &str) -> Result<u32, FormatError> {
        self.schemas()?.register(subject, schema)
    }
}

fn start(pipelines: &str) -> (Rig, Arc<SlowRegistry>) {
    let registry = SlowRegistry::new();
    (Rig::new(program_in(pipelines, registry.environment())), registry)
}

/// A number below 64, in Avro.
fn avro(number: u8) -> String {
    format!("\0\0\0\0\x01{}", char::from(2 * number))
}

#[test]
fn a_record_waits_for_its_schema_and_what_came_before_is_committed() {
    let (mut rig, registry) = start(
        "[{name: main, from: {topic: in, valueFormat: avro}, onError: {action: Skip}, to: {topic: out, valueFormat: json}}]",
    );
    for (offset, value) in (0..).zip(["null", &avro(7), "null"]) {
        rig.offer(offset, &input("in", "k", value, 1)).unwrap();
    }
    rig.task.reached_end(0, 4, NOW).unwrap();
    rig.task.tick(NOW).unwrap();
    assert_eq!((rig.commit(), rig.offset(0)), (vec!["k=null@1".to_owned()], 1));
    assert!(rig.task.pending_schema().is_some() && rig.task.queued_bytes(0) > 0 && !rig.task.is_at_rest());

    registry.answer();
    rig.task.tick(NOW).unwrap();
    assert_eq!(rig.commit(), ["k=7@1", "k=null@1"]);
    assert_eq!((rig.offset(0), rig.task.pending_schema()), (4, None));
}

#[test]
fn records_whose_time_needs_a_schema_keep_their_order_among_the_inputs() {
    let (mut rig, registry) = start(
        "
- {name: a, from: {topic: a, valueFormat: avro, timestamp: value}, steps: [{map: {value: string(value)}}]}
- {name: b, from: {topic: b}}
- {name: both, from: {pipelines: [a, b]}, to: {topic: out}}",
    );
    let (a, b) = (rig.input_of("a"), rig.input_of("b"));
    // One of them is offered twice.
    for (offset, time) in [(0, 10), (1, 30), (1, 30)] {
        rig.offer(offset, &input("a", "a", &avro(time), 99)).unwrap();
    }
    rig.offer(0, &input("b", "b", "20", 20)).unwrap();
    rig.task.reached_end(a, 3, NOW).unwrap();
    rig.task.reached_end(b, 1, NOW).unwrap();
    rig.task.tick(NOW).unwrap();
    assert_eq!((rig.commit().len(), rig.offset(a), rig.offset(b)), (0, 0, 0));
    assert!(rig.task.queued_bytes(a) > 0);

    registry.answer();
    rig.task.tick(NOW).unwrap();
    assert_eq!(rig.commit(), ["a=10@10", "b=20@20", "a=30@30"]);
    assert_eq!((rig.offset(a), rig.offset(b), rig.task.queued_bytes(a)), (3, 1, 0));
}

#[test]
fn a_seal_that_lacks_a_schema_commits_nothing_takes_no_room_and_recovers() {
    let (mut rig, registry) = start(
        "[{name: main, from: {topic: in}, steps: [{count: {store: s, emit: Latest}}], to: {topic: out, valueFormat: avro}}]",
    );
    rig.offer(0, &input("in", "k", "v", 1)).unwrap();
    assert!(rig.task.buffered_bytes() > 0);
    rig.commit();
    assert_eq!((rig.log.len(), rig.offset(0), rig.task.buffered_bytes()), (0, 0, 0));
    rig.offer(1, &input("in", "k", "v", 2)).unwrap();
    rig.task.tick(NOW).unwrap();
    assert!(rig.task.queued_bytes(0) > 0 && !rig.task.has_uncommitted() && !rig.task.is_at_rest());

    registry.answer();
    rig.task.tick(NOW).unwrap();
    assert!(rig.task.has_uncommitted());
    assert_eq!(rig.commit(), [format!("k={}@1", avro(1)), format!("k={}@2", avro(2))]);
    assert_eq!(rig.offset(0), 2);
}

/// Answers the task's calls with no outputs, and gives the number of events that they had.
fn serve_calls(rig: &mut Rig) -> usize {
    let mut events = 0;
    rig.task.tick(NOW).unwrap();
    while let Some(call) = rig.task.next_call(NOW) {
        let handled = Batch::decode(call.request).unwrap().timestamps.len() as u32;
        let reply = Reply { handled, ..Reply::default() };
        events += rig.task.take_reply(reply.encode_to_vec().into(), NOW).unwrap();
        rig.task.tick(NOW).unwrap();
    }
    events
}

#[test]
fn a_rehearsal_ends_at_a_record_that_lacks_its_schema_and_no_event_is_sent_twice() {
    let (mut rig, registry) = start(
        "[{name: main, from: {topic: in, valueFormat: avro}, steps: [{function: {name: f}}], to: {topic: out}}]",
    );
    for (offset, value) in (0..).zip(["null", &avro(7), "null"]) {
        rig.offer(offset, &input("in", "k", value, 1)).unwrap();
    }
    assert_eq!((serve_calls(&mut rig), rig.task.offset(0)), (1, Some(1)));
    registry.answer();
    assert_eq!((serve_calls(&mut rig), rig.task.offset(0)), (2, Some(3)));
}

const EVENTS: &str = "{name: events, from: {topic: in, valueFormat: json}, attachable: true}";

fn add_query(rig: &mut Rig, registry: &Arc<SlowRegistry>, format: &str) {
    let spec =
        json!({"from": {"app": "app", "pipeline": "events"}, "to": {"topic": "q", "valueFormat": format}});
    let plan =
        weir_plan::compile_query(&serde_json::from_value(spec).unwrap(), rig.program.plan(), None).unwrap();
    let (id, topic_id) = (format!("{:032x}", 1).parse().unwrap(), "AAAAAAAAAAAAAAAAAAAAAQ".parse().unwrap());
    let query = Query::new(&QueryRecord { id, revision: 1, plan, topic_id }, 100, &registry.environment());
    let order = QueryOrder { id, revision: 1, query: Ok(query.unwrap().into()) };
    rig.task.set_queries(&QuerySet::new([("events", order)]));
}

#[rstest]
#[case::a_first_fetch_loses_nothing(true, (1, None))]
#[case::an_outage_parks_it_and_frees_the_pipeline(false, (0, Some("DependencyUnavailable")))]
fn a_query_waits_for_a_schema_only_briefly(#[case] answers: bool, #[case] want: (u64, Option<&str>)) {
    let (mut rig, registry) = start(&format!("[{EVENTS}]"));
    add_query(&mut rig, &registry, "avro");
    rig.offer(0, &input("in", "k", "7", 1)).unwrap();
    assert_eq!(rig.task.offset(0), Some(0));

    if answers {
        registry.answer()
    } else {
        registry.hang(true)
    }
    rig.task.tick(NOW).unwrap();
    let progress = rig.task.seal().queries.pop().unwrap().1.unwrap();
    assert_eq!((progress.matched, progress.parked.as_ref().map(|why| why.reason.as_str())), want);
    assert_eq!(rig.task.offset(0), Some(1));
}

#[test]
fn outputs_of_a_removed_query_that_miss_their_transaction_are_never_committed() {
    let counts = "{name: counts, from: {pipelines: [events]}, steps: [{count: {store: s, emit: Latest}}], \
                  to: {topic: out, valueFormat: avro}}";
    let (mut rig, registry) = start(&format!("[{EVENTS}, {counts}]"));
    add_query(&mut rig, &registry, "json");
    rig.offer(0, &input("in", "k", "7", 1)).unwrap();
    rig.task.set_queries(&QuerySet::default());
    assert!(rig.task.seal().outputs.is_empty());

    registry.answer();
    assert!(matches!(rig.task.tick(NOW), Err(TaskError::Pending(_))));
    assert!(rig.task.seal().outputs.is_empty());
}
